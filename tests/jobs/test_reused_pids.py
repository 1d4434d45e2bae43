"""A member takes the pid of an earlier member."""

import os
import signal
from pathlib import Path

import pytest

from support import Actor, Box, settle, until
from support.tracing import release, seize, step

PIDFD_SEND_SIGNAL, PIDFD_OPEN = 424, 434


def test_cleanup_work_with_the_pid_of_an_earlier_child_gets_no_term(box: Box) -> None:
    cue = box.dir / "cue"
    box.run("mkfifo cue")
    tidy = "trap 'wait $!; read line < cue; actor cleanup; exit' TERM; actor elder --deaf & wait"
    front = box.launch("run --grace 10m --leader-grace 0 -c", tidy)
    elder = Actor("elder")
    front.signal(signal.SIGTERM)
    elder.await_event("TERM")
    elder.quit()
    with cue.open("w"):  # the shell has reaped it by now
        Path("/proc/sys/kernel/ns_last_pid").write_text(str(elder.pid - 1))
    cleanup = Actor("cleanup")
    assert cleanup.pid == elder.pid
    settle()
    assert cleanup.untouched
    cleanup.quit()
    front.wait()


@pytest.mark.parametrize("leaves", ["before it is named", "after its parent's TERM"])
def test_cleanup_work_with_the_pid_of_a_child_listed_in_that_round_gets_no_term(box: Box, leaves: str) -> None:
    box.run("mkfifo cue")
    tidy = "exec 3<>cue; trap 'wait; read line <&3; actor cleanup; exit' TERM; actor elder & wait; read line <&3"
    front = box.launch("run --grace 10m --leader-grace 0 -c", tidy)
    elder = Actor("elder")
    keeper, leader = elder.keeper, elder.stat.parent

    def lose_elder():
        elder.quit()
        until(lambda: not Path(f"/proc/{elder.pid}").exists(), "the shell to reap it")

    seize(keeper)
    front.signal(signal.SIGTERM)
    if leaves == "before it is named":
        while step(keeper)[:2] != (PIDFD_OPEN, elder.pid):
            pass
        lose_elder()
    while not ((call := step(keeper))[2] == signal.SIGTERM and (call[0] == PIDFD_SEND_SIGNAL or call[1] == leader)):
        pass
    step(keeper)
    if elder.alive:
        lose_elder()
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(elder.pid - 1))
    until(lambda: "ShdPnd:\t0000000000000000" in Path(f"/proc/{leader}/status").read_text(), "the shell to take TERM")
    Path("cue").write_text("go\n")
    cleanup = Actor("cleanup")
    assert cleanup.pid == elder.pid
    release(keeper)
    settle()
    assert cleanup.untouched
    cleanup.quit()
    front.wait()


def test_a_session_with_the_number_of_the_dead_leader_is_spared(box: Box) -> None:
    box.run("mkfifo cue")
    script = "(read line < cue; setsid sh -c '(actor orphan &); exec actor maker' &) & exec actor leader"
    front = box.launch("run -w w --leftovers keep --owner none --spare sessions --grace 0 -c", script)
    leader = Actor("leader")
    leader.quit()
    front.wait()
    with open("cue", "w"):
        Path("/proc/sys/kernel/ns_last_pid").write_text(str(leader.pid - 1))
    maker, orphan = Actor("maker"), Actor("orphan")
    assert orphan.stat.session == leader.pid
    box.tenure("stop -w w")
    assert maker.untouched and orphan.untouched


def test_a_guard_does_not_take_a_member_with_the_leaders_pid_for_the_leader(box: Box) -> None:
    box.run("mkfifo cue")
    script = "(read line < cue; actor heir --code 9 --slow 1 &) & exec actor leader"
    front = box.launch("run --leftovers wait --report report -c", script)
    leader = Actor("leader")
    seize(keeper := leader.keeper)
    leader.quit()
    # The keeper is held once it has reaped the leader, before it can tell its guard.
    while Path(f"/proc/{leader.pid}").exists():
        step(keeper)
    with (box.dir / "cue").open("w"):
        Path("/proc/sys/kernel/ns_last_pid").write_text(str(leader.pid - 1))
    heir = Actor("heir")
    assert heir.pid == leader.pid
    until(lambda: heir.stat.parent == keeper, "the heir to be an orphan")
    os.kill(keeper, signal.SIGKILL)
    os.waitpid(keeper, 0)
    assert front.wait().code == 125
    assert (box.report()["leader"], heir.signals) == (None, ["TERM"])
