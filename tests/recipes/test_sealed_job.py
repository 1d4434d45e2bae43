"""A job inside bubblewrap. Actors note their pids in there, so they are found by name."""

import os
import signal

import pytest

from support import Actor, Box, Process, Terminal, named, process_table, settle
from support.processes import kill_together
from support.recipes import LEAKY, install, paste, snippets

pytestmark = pytest.mark.needs("bwrap")


def start(box: Box, tests: str, *, sealed: bool = True, terminal: Terminal | None = None) -> Process:
    script, line = (
        text.replace("tenure run", "tenure run --grace 10m") for text in snippets("A job that the kernel ends")
    )
    install(box, "sealed", script if sealed else 'exec "$@"')
    install(box, "npm", tests)
    return paste(box, line, terminal=terminal)


def tenure_processes() -> list[int]:
    return [process.pid for process in process_table().values() if process.name.startswith("tenure")]


@pytest.mark.parametrize("victims", [slice(4), slice(2), slice(2, 4)], ids=["all", "outer", "inner"])
def test_the_kernel_ends_it_when_tenure_is_killed(box: Box, victims: slice) -> None:
    start(box, "actor daemon --detach --deaf; exec actor leader --deaf")
    Actor("leader")
    assert len(tenure_processes()) == 4
    kill_together(*reversed(tenure_processes()[victims]))
    box.await_empty()
    box.tenure("stop --all")
    assert box.jobs() == {}, "no record from the lost namespace stays listed"


def test_without_the_seal_the_members_run_on(box: Box) -> None:
    start(box, LEAKY, sealed=False)
    Actor("leader")
    kill_together(*tenure_processes())
    settle()
    assert Actor("daemon").untouched


@pytest.mark.parametrize("ending", ["term", "stop", "run is killed", "leader exits"])
def test_members_get_one_term_and_their_time(box: Box, ending: str) -> None:
    front = start(box, "actor daemon --detach --deaf; exec actor leader")
    leader, daemon = Actor("leader"), Actor("daemon")
    if ending == "stop":
        box.launch("stop --all")
    elif ending == "leader exits":
        os.kill(named("leader")[0], signal.SIGRTMAX)
    else:
        front.signal(signal.SIGTERM if ending == "term" else signal.SIGKILL)
    daemon.await_event("TERM")
    settle()
    os.kill(named("daemon")[0], signal.SIGRTMAX)
    box.await_empty()
    assert (daemon.signals, daemon.events[-1]) == (["TERM"], "exit")
    assert leader.signals == ([] if ending == "leader exits" else ["TERM"])


def test_ctrl_c_arrives_once(box: Box) -> None:
    terminal = Terminal()
    front, leader = start(box, LEAKY, terminal=terminal), Actor("leader")
    terminal.send(Terminal.CTRL_C)
    leader.await_event("INT")
    settle()
    assert (leader.signals, front.running) == (["INT"], True)


def test_what_changes_for_the_command(box: Box) -> None:
    outsider = box.bystander()
    facts = "grep NoNewPrivs /proc/self/status; stat -c %U /; grep -lx bystander /proc/*/comm; kill -USR1 $$"
    result = start(box, facts).wait()
    assert (result.out, result.code) == ("NoNewPrivs:\t1\nnobody\n", 128 + signal.SIGUSR1)
    assert outsider.untouched
