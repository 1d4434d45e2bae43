"""A member takes the pid of an earlier member."""

import ctypes
import os
import signal
from pathlib import Path

from support import Actor, Box, settle, until

PTRACE_SYSCALL, PTRACE_SEIZE, PTRACE_INTERRUPT = 24, 0x4206, 0x4207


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


def test_a_guard_does_not_take_a_member_with_the_leaders_pid_for_the_leader(box: Box) -> None:
    box.run("mkfifo cue")
    script = "(read line < cue; actor heir --code 9 --slow 1 &) & exec actor leader"
    front = box.launch("run --leftovers wait --report report -c", script)
    leader = Actor("leader")
    keeper, ptrace = leader.keeper, ctypes.CDLL(None).ptrace
    assert (ptrace(PTRACE_SEIZE, keeper, None, None), ptrace(PTRACE_INTERRUPT, keeper, None, None)) == (0, 0)
    os.waitpid(keeper, 0)
    leader.quit()
    # The keeper is held once it has reaped the leader, before it can tell its guard.
    while Path(f"/proc/{leader.pid}").exists():
        ptrace(PTRACE_SYSCALL, keeper, None, None)
        os.waitpid(keeper, 0)
    with (box.dir / "cue").open("w"):
        Path("/proc/sys/kernel/ns_last_pid").write_text(str(leader.pid - 1))
    heir = Actor("heir")
    assert heir.pid == leader.pid
    until(lambda: heir.stat.parent == keeper, "the heir to be an orphan")
    os.kill(keeper, signal.SIGKILL)
    os.waitpid(keeper, 0)
    assert front.wait().code == 125
    assert (box.report()["leader"], heir.signals) == (None, ["TERM"])
