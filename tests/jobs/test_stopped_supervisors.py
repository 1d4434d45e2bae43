"""A tenure process that somebody has stopped still keeps its deadlines."""

import os
import signal

import pytest

from support import Actor, Box, await_state, process_table, settle, until
from support.services import activity, end_of, service_above

layouts = pytest.mark.parametrize("words", ["run", "start"])


def stop(pid: int) -> None:
    os.kill(pid, signal.SIGSTOP)
    await_state(pid, "T")


def test_a_stopped_service_process_keeps_the_ready_timeout(box: Box) -> None:
    starter = box.launch("start --ready log:never --ready-timeout 3s actor web")
    os.kill(service_above(Actor("web")), signal.SIGSTOP)
    result = starter.wait()
    assert result.code == 1 and "did not pass in 3s" in result.err


def test_a_stopped_service_process_still_checks_health(box: Box) -> None:
    job = box.start("--health 'cmd:test ! -e ill' --health-interval 100ms --health-retries 1 actor web")
    os.kill(service_above(Actor("web")), signal.SIGSTOP)
    box.write("ill", "")
    assert end_of(box, job)["cause"] == "unhealthy"


def test_a_stopped_front_keeps_the_idle_timeout(box: Box) -> None:
    front = box.launch("run --idle-timeout 2s actor leader")
    leader = Actor("leader")
    front.signal(signal.SIGSTOP)
    assert front.wait().code == 124
    assert leader.events[:2] == ["ready", "TERM"], "the CONT for the front is not passed on"


def test_a_job_that_the_user_suspended_stays_so(box: Box) -> None:
    terminal = box.shell()
    terminal.send("tenure run --idle-timeout 3s sh -c 'echo up$((1+1)); exec sleep 100'\n")
    terminal.expect("up2")
    terminal.send("\x1a")
    terminal.expect("Stopped")
    settle(3.5)
    assert [process.state for process in process_table().values() if process.name == "tenure"] == ["T"]


def test_a_pause_holds_a_nested_service_frozen(box: Box) -> None:
    checks = "--health port --health-interval 100ms --health-retries 1 --ready port"
    outer = box.start("-c", f"tenure start {checks} actor web --port 8080; exec actor outer")
    Actor("outer")
    service = service_above(Actor("web"))
    box.tenure("pause", outer)
    settle(2)
    assert process_table()[service].state == "T"


@layouts
def test_a_stopped_keeper_wakes_when_its_guard_dies(box: Box, words: str) -> None:
    box.launch(f"{words} --grace 10m actor leader")
    leader = Actor("leader")
    guard, keeper = leader.guard, leader.keeper
    settle()
    stop(guard)
    stop(keeper)
    os.kill(guard, signal.SIGKILL)
    box.await_empty()
    assert leader.signals == ["TERM"]


@layouts
@pytest.mark.parametrize("victim", ["guard", "keeper"])
def test_the_last_holder_keeps_its_deadline_though_it_is_stopped_again(box: Box, words: str, victim: str) -> None:
    box.launch(f"{words} --grace 3s actor leader --deaf")
    leader = Actor("leader")
    holders = {"guard": leader.guard, "keeper": leader.keeper}
    os.kill(holders.pop(victim), signal.SIGKILL)
    leader.await_event("TERM")
    (last,) = holders.values()
    os.kill(last, signal.SIGSTOP)
    settle(0.6)
    os.kill(last, signal.SIGSTOP)
    box.await_empty()


def test_orphans_that_come_and_go_do_not_continue_a_suspended_front(box: Box) -> None:
    terminal = box.shell()
    terminal.send("tenure run sh -c 'actor hopper --detach --hop; exec actor leader'\n")
    leader = Actor("leader")
    keeper, front = leader.keeper, leader.guard
    terminal.send("\x1a")
    terminal.expect("Stopped")
    # Enough wake-ups that a line for each would fill the pipe to the front.
    enough = sum(activity(keeper)) + 4000
    until(lambda: sum(activity(keeper)) > enough, "the keeper to reap thousands of orphans")
    assert process_table()[front].state == "T"
