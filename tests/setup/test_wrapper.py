"""The wrapper that `setup` installs, called as the agents call it."""

import resource
import shlex
import shutil
from pathlib import Path

import pytest

from support import Actor, Box, Channel, settle
from support.isolation import BIN
from support.settings import PREFIX

REPORT = 'echo once >> ran; read -r line; echo "$line ${TENURE_JOB:+held}"; exit 7'


@pytest.fixture
def prefix(box: Box) -> str:
    """Made by a tenure that has gone since."""
    shutil.copy(BIN / "tenure", box.dir)
    box.run("./tenure setup claude")
    Path("tenure").unlink()
    return str(box.home / PREFIX)


def as_claude_code(command: str) -> str:
    return f"source /none/snapshot-bash-1.sh 2>/dev/null || true && eval {shlex.quote(command)} && pwd -P >| /dev/null"


def feed(text: str) -> Channel:
    stdin = Channel.of("pipe", to_program=True)
    stdin.send(text)
    return stdin


@pytest.mark.parametrize(
    ("trouble", "how"),
    [
        ("", "held"),
        ("env TENURE_HOME=/proc/none", "held"),
        ("env CLAUDE_PID=999999", "held"),
        ("env CLAUDE_CODE_SESSION_ID=a\x1bb", "held"),
        ("without subreaper EPERM", ""),
        ("without signalfd EPERM", ""),
        ("sabotage --call pipe2 --error 24 --lasting --", ""),
    ],
)
def test_whatever_goes_wrong_the_command_runs_once(box: Box, prefix: str, trouble: str, how: str) -> None:
    command = f"{REPORT.replace('exit 7', 'grep SigBlk /proc/self/status; exit 7')}"
    result = box.run(f"{trouble} {prefix}", as_claude_code(command), stdin=feed("input\n"), code=7)
    assert (result.out, result.err) == (f"input {how}\nSigBlk:\t{0:016}\n", "")
    assert Path("ran").read_text() == "once\n"
    box.await_empty()


@pytest.mark.parametrize("processes", [1, 2, 3])
@pytest.mark.root
def test_with_no_process_to_spare_the_command_runs_once(box: Box, prefix: str, processes: int) -> None:
    limits = {resource.RLIMIT_NPROC: processes}
    result = box.run(prefix, as_claude_code(REPORT), stdin=feed("input\n"), limits=limits, code=7)
    assert (result.out, result.err, Path("ran").read_text()) == ("input \n", "", "once\n")


def test_a_command_whose_keeper_and_guard_are_killed_does_not_run_again(box: Box, prefix: str) -> None:
    front = box.spawn(prefix, as_claude_code("echo once >> ran; actor leader"))
    box.crash(Actor("leader"))
    assert (front.wait().code, Path("ran").read_text()) == (125, "once\n")


def test_a_server_gets_its_arguments_and_variables_whole(box: Box, prefix: str) -> None:
    argv = ["python3", "-c", "import os, sys; print(sys.argv[1:], os.environ['a-b'])", "it's $x", ""]
    assert box.run(prefix, shlex.join(argv), env={"a-b": "c", "CLAUDE_PID": "1"}).out == "[\"it's $x\", ''] c\n"
    (job,) = box.jobs("--all").values()
    assert (job["agent"]["role"], job["argv"]) == ("mcp_server", argv)
    assert "cannot run absent" in box.run(prefix, "absent", code=127).complaint


def test_a_server_that_may_not_have_a_session_runs_once(box: Box) -> None:
    refuse = "sabotage --process 2 --call setsid --error 1 --"
    result = box.run(f"{refuse} tenure wrap codex server -- sh -c", REPORT, stdin=feed("input\n"), code=7)
    assert (result.out, result.err, Path("ran").read_text()) == ("input \n", "", "once\n")


def test_a_workspace_that_the_user_chose_reaches_the_command(box: Box, prefix: str) -> None:
    chosen = {"TENURE_WORKSPACE": str(box.mkdir("chosen"))}
    assert box.run(prefix, as_claude_code("echo $TENURE_WORKSPACE"), env=chosen).out == f"{box.dir}/chosen\n"


def test_a_stop_delays_a_command_and_never_a_hook(box: Box, prefix: str) -> None:
    box.launch("stop -w . --then 'actor remover'")
    remover = Actor("remover")
    box.run("sh -c", f"CLAUDE_PID=$$ {prefix} 'exit 2'; exit", code=2)
    command = box.spawn(prefix, as_claude_code("echo once >> ran"))
    settle()
    assert not Path("ran").exists()
    remover.quit()
    assert (command.wait().code, Path("ran").read_text()) == (0, "once\n")


def test_the_form_that_settings_hold(box: Box) -> None:
    box.tenure("wrap codex command --conversation c1 --meant 'make all' -- sh -c 'exit 7'", code=7)
    (job,) = box.jobs("--all").values()
    assert job["labels"] == {"agent": "codex", "conversation": "c1"}
    assert job["agent"] == {"name": "codex", "role": "command", "command": "make all"}
    assert "tenure setup" in box.tenure("wrap codex server", code=125).complaint
