"""`needs_input`, with real prompts."""

import pytest

from support import Actor, Box
from support.shell import Shell

NODE = """node -e 'const lines = require("readline").createInterface({input: process.stdin, output: process.stdout});
lines.question("Name? ", (name) => { console.log("got " + name); process.exit(); })'"""
POLL = "import select; p = select.poll(); p.register(0, select.POLLIN); print('Name? ', end='', flush=True); p.poll()"
THREAD = "import threading; threading.Thread(target=lambda: print('got', input('Name? '))).start()"
PROMPTS = {
    "read": "printf 'Name? '; read name; echo got $name",
    "read with a timeout": "printf 'Name? '; read -t 600 name; echo got $name",
    "a pipeline": "printf 'Name? '; head -1 | sed 's/^/got /'",
    "input": """python3 -c 'print("got", input("Name? "))'""",
    "input with readline": """python3 -c 'import readline; print("got", input("Name? "))'""",
    "poll": f'''python3 -c "{POLL}; print('got', input())"''',
    "a thread": f'python3 -c "{THREAD}"',
    "node": NODE,
}


@pytest.mark.parametrize("kind", ["pipe", "terminal"])
@pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.needs("node")) for name in PROMPTS])
def test_a_prompt_returns_and_can_be_answered(box: Box, name: str, kind: str) -> None:
    shell = Shell(box)
    asked = shell.run(PROMPTS[name], f"--input {kind}")
    assert (asked["status"], asked["code"], asked["output"].rstrip()) == ("needs_input", None, "Name?")
    box.tenure("send --enter", asked["job"], "Ada")
    result = shell.wait(asked["job"])
    assert (result["status"], result["code"]) == ("exited", 0)
    assert result["output"].endswith("got Ada\n")


def test_each_prompt_is_its_own_result(box: Box) -> None:
    shell = Shell(box)
    asked = box.tenure("shell run --input pipe", "for n in 1 2 3; do echo -n $n?; read a$n; done", code=75)
    (job,) = (id for id in box.jobs() if id in asked.err)
    assert asked.out == "1?" and "needs input" in asked.err
    assert shell.wait(job)["status"] == "needs_input"
    for answer, status, output in ("x", "needs_input", "2?"), ("y", "needs_input", "3?"), ("z", "exited", ""):
        box.tenure("send --enter", job, answer)
        result = shell.wait(job)
        assert (result["status"], result["output"]) == (status, output)
    assert shell.ok("echo $a1$a2$a3") == "xyz\n"


def test_a_password_from_the_terminal_is_not_echoed(box: Box) -> None:
    shell = Shell(box)
    asked = shell.run("python3 -c 'import getpass; print(len(getpass.getpass()))' </dev/null", "--input terminal")
    assert (asked["status"], asked["output"].rstrip()) == ("needs_input", "Password:")
    box.tenure("send --enter", asked["job"], "hunter2")
    assert shell.wait(asked["job"])["output"] == "\n7\n"

    asked = shell.run("read -t 600 word </dev/tty", "--input terminal")
    assert asked["status"] == "needs_input"
    box.tenure("send --key ctrl-c", asked["job"])
    assert shell.wait(asked["job"])["code"] == 130


@pytest.mark.needs("git", "busybox")
def test_git_commit_waits_in_its_editor(box: Box) -> None:
    shell = Shell(box, "-w repository")
    shell.ok("git init -q -b main; git config user.name a; git config user.email a@b; export EDITOR='busybox vi'")
    asked = shell.run("git commit -q --allow-empty", "--input terminal")
    assert asked["status"] == "needs_input"
    box.tenure("screen --until 'commit message'", asked["job"])
    box.tenure("send --key escape", asked["job"], "iTyped in vi")
    assert shell.wait(asked["job"])["status"] == "needs_input"
    box.tenure("send --enter", asked["job"], ":wq")
    assert shell.wait(asked["job"])["code"] == 0
    assert shell.ok("git log --format=%s") == "Typed in vi\n"


@pytest.mark.parametrize("kind", ["pipe", "terminal"])
def test_silence_is_not_waiting_for_input(box: Box, kind: str) -> None:
    shell = Shell(box)
    download = (
        "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname()).recv(1)"
    )
    quiet = [
        "sleep 600",
        "sleep 600 | cat",
        f'python3 -c "{download}"',
        "python3 -c 'import asyncio; asyncio.run(asyncio.sleep(600))'",
        "python3 -c 'import select; select.select([], [], [0])'",
        "while :; do read -t 0; done",
        "actor ready",
    ]
    # Each has the job's input as its own.
    job = shell.run(
        "echo -n 'Name? '; " + "".join(f"({one}) <&0 & " for one in quiet) + "wait", f"--input {kind} --yield-after 0"
    )["job"]
    Actor("ready")
    assert shell.wait(job, "--yield-after 700ms")["status"] == "running"
    shell.close()


def test_without_input_a_read_gets_the_end_at_once(box: Box) -> None:
    assert Shell(box).ok("read; echo $?; cat; test -t 1 || echo no terminal") == "1\nno terminal\n"
