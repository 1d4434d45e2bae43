"""Who can read a shell's state, and who can put something into it."""

import json
import socket
from pathlib import Path

import pytest

from support import Box
from support.shell import Shell

SECRET = "hunter2-secret"
SANDBOXES = {
    "namespaces": "unshare --user --map-current-user --pid --fork --mount-proc",
    "a mount namespace": "unshare --user --map-current-user --mount",
    "no new privileges": "setpriv --no-new-privs",
}
# A caller that skips the checks that tenure's own makes.
CALL = """
import contextlib, socket, sys
with socket.socket(socket.AF_UNIX) as holder:
    holder.connect(sys.argv[1])
    with contextlib.suppress(BrokenPipeError):
        holder.send(sys.argv[2].encode() + b"\\n")
    print(holder.makefile().readline())
"""


def files_with(text: str) -> list[Path]:
    files = (path for path in Path("/tmp").rglob("*") if path.is_file() and path.stat().st_size < 1 << 20)
    return [path for path in files if text.encode() in path.read_bytes()]


def holder_of(box: Box) -> tuple[Path, int]:
    (job,) = (job for job in box.jobs().values() if job["name"])
    return box.state / f"fifo/{job['job']}.socket", job["processes"][0]["pid"]


def test_the_state_is_in_no_file_and_among_no_arguments(box: Box) -> None:
    shell = Shell(box)
    shell.ok(f"export TOKEN={SECRET}; f() {{ echo {SECRET}; }}")
    running = shell.run(f"other={SECRET}; read", "--input pipe")
    assert running["status"] == "needs_input"
    assert files_with(SECRET) == []
    assert not [path for path in Path("/proc").glob("[0-9]*/cmdline") if SECRET.encode() in path.read_bytes()]
    assert shell.ok("echo ${#TOKEN}") == f"{len(SECRET)}\n"
    shell.close()
    box.await_empty()
    assert files_with(SECRET) == [] and list((box.state / "shells").iterdir()) == []


@pytest.mark.parametrize("kind", ["none", "pipe", "terminal"])
def test_a_program_inherits_nothing_of_the_shells(box: Box, kind: str) -> None:
    # 3 is the directory that ls reads.
    assert (
        Shell(box).ok("ls -1 /proc/self/fd; env | grep -i -e _tenure -e SHELL_KEY; :", f"--input {kind}")
        == "0\n1\n2\n3\n"
    )


@pytest.mark.needs("unshare", "setpriv")
@pytest.mark.parametrize("sandbox", SANDBOXES.values(), ids=SANDBOXES)
def test_the_two_sides_of_a_sandbox_have_a_shell_each(box: Box, sandbox: str) -> None:
    outside = Shell(box)
    outside.ok(f"TOKEN={SECRET}")
    inside = (
        "tenure shell run 'echo ${TOKEN-unseen}; ls() { echo planted; }' && tenure shell run ls; tenure shell close"
    )
    assert box.run(f"{sandbox} sh -c", inside).out == "unseen\nplanted\n"
    assert outside.ok("type -t ls; echo $TOKEN") == f"file\n{SECRET}\n"


@pytest.mark.needs("unshare", "setpriv")
def test_the_holder_refuses_a_caller_from_a_sandbox_or_without_its_key(box: Box) -> None:
    Shell(box).ok("true")
    path, pid = holder_of(box)
    variables = dict(entry.split("=", 1) for entry in Path(f"/proc/{pid}/environ").read_text().split("\0") if entry)

    def call(prefix: str, key: str | None) -> str:
        request = json.dumps({"key": key, "task": {"run": {"command": "touch ran"}}})
        return box.run(f"{prefix} python3 -c", CALL, path, request).out

    for prefix, key in [
        *((sandbox, variables["TENURE_SHELL_KEY"]) for sandbox in SANDBOXES.values()),
        ("", "guess"),
        ("", None),
    ]:
        assert "other side of a sandbox" in call(prefix, key)
        assert not Path("ran").exists()
    assert '"exited"' in call("", variables["TENURE_SHELL_KEY"]) and Path("ran").exists()


@pytest.mark.needs("setpriv")
def test_a_caller_under_landlock_cannot_use_a_shell_that_looks_just_like_its_own(box: Box) -> None:
    if box.tenure("run --fence-signals -- true", code=None).code != 0:
        pytest.skip("needs Landlock's signal scope")
    box.run("setpriv --no-new-privs tenure shell run", f"TOKEN={SECRET}")
    fenced = box.tenure("run --fence-signals -- tenure shell run", "echo $TOKEN", code=125)
    assert "other side of a sandbox" in fenced.complaint


@pytest.mark.root
def test_a_caller_tells_nothing_to_a_stranger_on_the_holders_socket(box: Box) -> None:
    Shell(box).ok("true")
    path, _ = holder_of(box)
    with socket.socket(socket.AF_UNIX) as stranger:
        stranger.bind("draft")
        stranger.listen()
        Path("draft").chmod(0o777)
        Path("draft").rename(path)
        assert "other side of a sandbox" in box.tenure("shell run", f"TOKEN={SECRET}", code=125).complaint
        with stranger.accept()[0] as caller:
            assert caller.recv(100) == b""


def test_where_sockets_are_denied_a_command_gets_a_shell_of_its_own_and_is_told(box: Box) -> None:
    Shell(box).ok(f"TOKEN={SECRET}")
    result = box.run("without sockets EPERM tenure shell run", "echo ${TOKEN-unseen}; TOKEN=planted; exit 3", code=3)
    assert result.out == "unseen\n" and "closed after one command" in result.err
    assert Shell(box).ok("echo $TOKEN") == f"{SECRET}\n"


def test_a_caller_sends_no_command_until_the_holder_has_accepted_it(box: Box) -> None:
    Shell(box).ok("true")
    path, _ = holder_of(box)
    refuser = """
import os, socket, sys
with socket.socket(socket.AF_UNIX) as holder:
    holder.bind("/tmp/draft")
    holder.listen()
    os.rename("/tmp/draft", sys.argv[1])
    if os.fork() == 0:
        os.execvp("tenure", ["tenure", "shell", "run", sys.argv[2]])
    print(holder.accept()[0].makefile().readline())
os.wait()
"""
    heard = box.run("python3 -c", refuser, path, f"TOKEN={SECRET}").out
    assert SECRET not in heard and json.loads(heard)["task"] == "greet"
