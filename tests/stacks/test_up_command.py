"""`tenure up -- COMMAND`"""

import signal

import pytest

from support import Actor, Box, Terminal
from support.services import starts
from support.stacks import ended_before, running, service, table, three_levels, up, write


def test_it_has_the_variables_and_only_what_was_started_for_it_ends(box: Box) -> None:
    write(box, table("env", URL="db:${DB_PORT}"), *three_levels("--slow 200"), service("before"))
    up(box, "before")
    below = box.mkdir("below")
    box.mkdir(".git")
    done = box.tenure("up -- sh -c", "echo $URL $PWD; actor left --detach; exit 7", cwd=below, code=7)
    assert done.out == f"db:{box.json('env')['ports']['db']} {below}\n"
    assert not Actor("left").alive and ended_before(Actor("api"), Actor("db"))
    assert running(box) == ["before"] and Actor("before").untouched


@pytest.mark.parametrize(("command", "code"), [("sh -c 'kill -USR1 $$'", -signal.SIGUSR1), ("no-such-program", 127)])
def test_it_exits_as_the_command_did(box: Box, command: str, code: int) -> None:
    write(box, service("db"))
    box.tenure(f"up -- {command}", code=code)
    assert not Actor("db").alive


def test_after_a_failure_the_command_is_not_run_and_nothing_stays(box: Box) -> None:
    write(box, service("db"), service("api", run="exit 3", needs="db"))
    assert "api failed" in box.tenure("up -- actor command", code=1).err
    assert starts("command") == [] and not Actor("db").alive


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("ready", ["port", "cmd:false"])
def test_a_signal_ends_everything_during_the_start_or_the_command(box: Box, ready: str, number: int) -> None:
    write(box, service("db"), service("api", "--slow 200", needs="db", ready=ready))
    front = box.launch("up -- actor command")
    Actor("command" if ready == "port" else "api")
    front.signal(number)
    assert front.wait().code == -number
    if number == signal.SIGTERM:
        assert not Actor("db").alive and ended_before(Actor("api"), Actor("db"))
    box.await_empty()


def test_the_command_has_the_terminal(box: Box) -> None:
    write(box, service("db"))
    terminal = Terminal()
    front = box.launch("up -- sh -c", "read line; echo got $line; exec sleep 100", terminal=terminal)
    terminal.send("hello\n")
    terminal.expect("got hello")
    terminal.send("\x03")
    assert front.wait().code == -signal.SIGINT
    assert Actor("db").signals == ["TERM"] and not Actor("db").alive
