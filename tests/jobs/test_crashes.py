"""One of tenure's own processes is killed or stopped."""

import os
import signal
import time
from pathlib import Path

import pytest

from support import Actor, Box, await_state, settle, until
from support.tracing import release, seize, step

DEAF_PAIR = "actor member --detach --deaf; exec actor leader --deaf"
PAIR = "actor member --detach; exec actor leader"

# The front is its own guard in the first; the others have a separate one.
layouts = pytest.mark.parametrize("words", ["run", "run --spare name:nobody", "start"])


def stop(pid: int) -> None:
    """Returns once the signal has been taken. The process's parent may have continued it by then."""
    os.kill(pid, signal.SIGSTOP)
    until(lambda: f"ShdPnd:\t{0:016}" in Path(f"/proc/{pid}/status").read_text(), "STOP to be delivered")


@layouts
def test_the_guard_ends_the_job_politely(box: Box, words: str) -> None:
    bystander = box.bystander()
    box.launch(f"{words} --grace 10m --report report -c", PAIR)
    leader, member = Actor("leader"), Actor("member")
    os.kill(leader.keeper, signal.SIGKILL)
    box.await_empty(but=[bystander])
    assert (leader.signals, member.signals, bystander.untouched) == (["TERM"], ["TERM"], True)
    assert (box.report()["cause"], box.report()["outcome"]) == ("crash", "empty")


def test_the_front_says_that_its_keeper_crashed(box: Box) -> None:
    front = box.launch("run actor leader --slow 1")
    os.kill(Actor("leader").keeper, signal.SIGKILL)
    result = front.wait()
    assert result.code == 125
    assert "keeper" in result.complaint


@layouts
@pytest.mark.parametrize("victim", ["keeper", "guard"])
def test_a_takeover_during_the_ladder_repeats_no_term(box: Box, words: str, victim: str) -> None:
    box.launch(f"{words} --grace 10m --leader-grace 0 --report report -c", DEAF_PAIR)
    leader, member = Actor("leader"), Actor("member")
    os.kill(leader.keeper, signal.SIGTERM)
    for actor in (leader, member):
        actor.await_event("CONT")
    settle(0.1)
    os.kill(getattr(leader, victim), signal.SIGKILL)
    settle(0.4)
    assert (leader.signals, member.signals) == (["TERM"], ["TERM"])
    leader.quit()
    member.quit()
    box.await_empty()
    assert box.report()["outcome"] == "empty"


@layouts
def test_a_takeover_after_the_first_step_goes_on_to_the_second(box: Box, words: str) -> None:
    box.launch(f"{words} --grace 10m -c", "actor member --detach; exec actor leader --deaf")
    leader = Actor("leader")
    os.kill(leader.keeper, signal.SIGTERM)
    leader.await_event("CONT")
    settle(0.1)
    os.kill(leader.keeper, signal.SIGKILL)
    settle()
    leader.quit()
    box.await_empty()
    assert (leader.signals, Actor("member").signals) == (["TERM"], ["TERM"])


@layouts
def test_the_guard_kills_at_the_deadline(box: Box, words: str) -> None:
    box.launch(f"{words} --grace 300ms -c", DEAF_PAIR)
    os.kill(Actor("leader").keeper, signal.SIGKILL)
    box.await_empty()


def test_the_leaders_status_outlives_the_keeper(box: Box) -> None:
    front = box.launch("run --leftovers wait --events events --report report -c 'actor member --detach; exit 6'")
    member = Actor("member")
    until(lambda: "exited" in box.await_file("events"), "the leader to exit")
    os.kill(member.keeper, signal.SIGKILL)
    assert front.wait().code == 125
    leader = box.report()["leader"]
    assert leader is None or leader["code"] == 6, "an unknown status is never 0"


def test_a_front_returns_when_its_separate_guard_is_killed(box: Box) -> None:
    front = box.launch("run --spare name:nobody --report report -c", PAIR)
    os.kill(Actor("leader").guard, signal.SIGKILL)
    front.wait()
    assert (box.report()["cause"], box.report()["outcome"]) == ("crash", "empty")
    box.await_empty()


def test_a_front_returns_when_guard_and_keeper_are_both_killed(box: Box) -> None:
    front = box.launch("run --spare name:nobody actor leader")
    box.crash(Actor("leader"))
    result = front.wait()
    assert result.code == 125
    assert "keeper" in result.complaint


@layouts
def test_the_guard_continues_a_stopped_keeper(box: Box, words: str) -> None:
    box.launch(f"{words} -c", PAIR)
    leader = Actor("leader")
    os.kill(leader.keeper, signal.SIGSTOP)
    leader.quit()
    box.await_empty()


@layouts
def test_the_keeper_continues_a_stopped_guard_at_the_end(box: Box, words: str) -> None:
    box.launch(f"{words} -c", PAIR)
    leader = Actor("leader")
    stop(leader.guard)
    leader.quit()
    box.await_empty()


@layouts
def test_a_stopped_guard_wakes_when_the_keeper_dies(box: Box, words: str) -> None:
    box.launch(f"{words} -c", PAIR)
    leader = Actor("leader")
    stop(leader.guard)
    os.kill(leader.keeper, signal.SIGKILL)
    box.await_empty()


@pytest.mark.parametrize("flags", ["", "--spare name:nobody"])
def test_a_timeout_fires_while_the_callers_whole_group_is_stopped(box: Box, flags: str) -> None:
    front = box.launch(f"run {flags} --timeout 1.5s -c", PAIR)
    Actor("leader")
    os.killpg(front.pid, signal.SIGSTOP)
    assert front.wait().code == 124
    box.await_empty()


def test_a_separate_guard_passes_on_term_and_ignores_the_rest(box: Box) -> None:
    box.start("-c", PAIR)
    leader = Actor("leader")
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGPIPE, signal.SIGTSTP):
        os.kill(leader.guard, number)
    settle()
    assert leader.untouched
    os.kill(leader.guard, signal.SIGTERM)
    box.await_empty()
    assert leader.signals == ["TERM"]


def test_orphans_of_an_inherited_child_are_not_members(box: Box) -> None:
    box.write("earlier", "actor orphan --detach; actor go; actor late-orphan --detach")
    front = box.spawn("sh -c 'sh earlier & exec tenure run actor leader'")
    leader = Actor("leader")
    Actor("go").quit()
    orphans = [Actor("orphan"), Actor("late-orphan")]
    os.kill(leader.keeper, signal.SIGKILL)
    assert front.wait().code == 125
    settle()
    assert all(orphan.untouched for orphan in orphans)


def test_a_keeper_held_up_past_its_deadlines_still_waits_for_its_kill(box: Box) -> None:
    front = box.launch("run --grace 2s --kill-wait 2s --report report actor leader --deaf --fan 20")
    leader = Actor("leader")
    keeper = leader.keeper
    front.signal(signal.SIGTERM)
    leader.await_event("TERM")
    for pid in (front.pid, keeper):
        os.kill(pid, signal.SIGSTOP)
        await_state(pid, "T")
    time.sleep(4.2)
    front.signal(signal.SIGCONT)
    assert front.wait().code == -signal.SIGKILL
    assert box.report()["outcome"] == "empty"


def test_stop_continues_a_stopped_keeper_that_has_no_guard_and_awaits_its_hook(box: Box) -> None:
    front = box.launch("run --grace 10m --on-end 'exec actor hook' actor leader")
    keeper = Actor("leader").keeper
    front.signal(signal.SIGKILL)
    hook = Actor("hook")
    stop(keeper)
    hook.quit()
    assert box.json("stop --all")["outcome"] == "empty"
    box.await_empty()


def test_a_guard_that_takes_over_at_the_very_end_never_leaves_the_record_without_its_report(box: Box) -> None:
    record = box.state / "done" / box.start("actor leader")
    leader = Actor("leader")
    guard, keeper = leader.guard, leader.keeper
    seize(guard)
    seize(keeper)
    leader.quit()
    while not record.exists():
        step(keeper)
    os.kill(keeper, signal.SIGKILL)
    os.waitpid(keeper, 0)
    before = record.read_text()
    while (text := record.read_text()) == before:
        step(guard)
    assert '"outcome":"empty"' in text.splitlines()[-1]
    release(guard)
    box.await_empty()


def test_a_keeper_killed_as_it_leaves_the_session_does_not_get_the_caller_hung_up_on(box: Box) -> None:
    script = "actor stopped --background; actor caller --background; actor go; "
    box.spawn(
        "sh -c", script + "sabotage --log calls --process 1 --call setsid --error 0 tenure run true; echo $? > code"
    )
    go = Actor("go")
    stop(Actor("stopped").pid)
    go.quit()
    assert box.await_file("code") == "125\n"
    settle()
    assert [Actor(name).events for name in ("stopped", "caller")] == [["ready"]] * 2
