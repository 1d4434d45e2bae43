"""Signals sent to `tenure run` itself."""

import os
import signal

import pytest

from support import Actor, Box, await_state, settle


@pytest.mark.parametrize("flags", ["", "--new-session", "--spare sessions"])
def test_catchable_signals_go_to_the_leader_alone(box: Box, flags: str) -> None:
    front = box.launch(f"run {flags} -c 'actor member --background; exec actor leader'")
    leader, names = Actor("leader"), ["QUIT", "USR2", "ALRM", "WINCH", "HUP", "INT"]
    for name in names:
        front.signal(signal.Signals[f"SIG{name}"])
        leader.await_event(name)
    settle()
    assert leader.signals == names
    assert Actor("member").untouched


def test_a_real_time_signal_is_forwarded(box: Box) -> None:
    front = box.launch("run actor leader --code 8")
    Actor("leader")
    front.signal(signal.SIGRTMAX)  # the actor's cue to exit
    assert front.wait().code == 8


@pytest.mark.parametrize("name", ["SIGHUP", "SIGINT", "SIGTERM"])
def test_a_signal_ignored_on_entry_is_not_acted_on(box: Box, name: str) -> None:
    number = signal.Signals[name]
    front = box.launch("run actor leader", before_exec=lambda: signal.signal(number, signal.SIG_IGN))
    leader = Actor("leader")
    front.signal(number)
    front.signal(signal.SIGWINCH)
    leader.await_event("WINCH")
    settle()
    assert leader.signals == ["WINCH"]


def test_with_a_new_session_a_group_signal_arrives_once(box: Box) -> None:
    front = box.launch("run --new-session actor leader")
    leader = Actor("leader")
    for count in range(1, 21):
        os.killpg(front.pid, signal.SIGUSR1)
        leader.await_event("USR1", count)
    settle()
    assert leader.signals == ["USR1"] * 20


def test_a_forwarded_signal_that_kills_the_leader_ends_the_rest(box: Box) -> None:
    front = box.launch("run --report report -c 'actor member --detach; echo > up; exec sleep 100'")
    box.await_file("up")
    front.signal(signal.SIGUSR1)
    assert front.wait().code == -signal.SIGUSR1
    assert (box.report()["cause"], Actor("member").signals) == ("exit", ["TERM"])


@pytest.mark.parametrize("name", ["SIGTSTP", "SIGTTIN", "SIGTTOU"])
def test_the_front_stops_and_continues_with_its_leader(box: Box, name: str) -> None:
    # Job control gives the front a group that is not orphaned, and in which these signals therefore work.
    script = "import subprocess as s; s.run('tenure run actor leader'.split(), preexec_fn=__import__('os').setpgrp)"
    box.spawn("python3 -c", script)
    leader = Actor("leader")
    front = leader.guard
    os.kill(leader.pid, signal.Signals[name])
    await_state(front, "T")
    os.kill(leader.pid, signal.SIGCONT)
    await_state(front, "S")
    leader.quit()
    box.await_empty()


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_signal_at_any_moment_of_the_start_leaks_nothing(box: Box, name: str) -> None:
    for step in range(40):
        front = box.launch("run --grace 1s -c 'setsid sleep 100 & sleep 100'")
        settle(step * 0.0001)
        os.killpg(front.pid, signal.Signals[name])
    box.await_empty()
