"""Who gets which signal when a job is stopped, and when."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from support import Actor, Box, await_state, settle


def test_members_wait_for_the_leader(box: Box) -> None:
    front = box.launch("run --grace 10m -c 'actor member --detach; exec actor leader --deaf --code 3'")
    leader, member = Actor("leader"), Actor("member")
    front.signal(signal.SIGTERM)
    leader.await_event("CONT")
    settle()
    assert leader.events == ["ready", "TERM", "CONT"]
    assert member.untouched
    leader.quit()
    assert front.wait().code == 3
    assert member.signals == ["TERM"]


def test_a_leader_grace_of_zero_means_everyone_at_once(box: Box) -> None:
    front = box.launch("run --grace 10m --leader-grace 0 -c 'actor member --detach --deaf; exec actor leader --deaf'")
    leader, member = Actor("leader"), Actor("member")
    front.signal(signal.SIGTERM)
    member.await_event("CONT")
    settle()
    assert leader.events == member.events == ["ready", "TERM", "CONT"]


@pytest.mark.parametrize(("flags", "seconds"), [("--grace 10m --leader-grace 400ms", 0.4), ("--grace 3s", 1.5)])
def test_members_get_term_after_the_leader_grace(box: Box, flags: str, seconds: float) -> None:
    front = box.launch(f"run {flags} -c 'actor member --background; exec actor leader --deaf'")
    leader, asked = Actor("leader"), time.monotonic()
    front.signal(signal.SIGTERM)
    assert Actor("member").await_event("TERM") >= asked + seconds
    assert leader.signals == ["TERM"]


@pytest.mark.parametrize(("flags", "seconds"), [("--grace 1s", 1), ("", 5)])
def test_kill_comes_at_the_deadline(box: Box, flags: str, seconds: int) -> None:
    front = box.launch(f"run {flags} --report report -c 'actor member --detach --deaf; exec actor leader --deaf'")
    Actor("leader")
    asked = time.monotonic()
    assert front.terminate().code == -signal.SIGKILL
    assert time.monotonic() >= asked + seconds
    report = box.report()
    assert (report["cause"], report["outcome"], report["leader"]["signal"]) == ("signal", "empty", "KILL")
    assert report["ended"] == [{"pid": Actor("member").pid, "name": "member", "signal": "KILL"}]
    box.await_empty()


def test_a_leader_grace_beyond_the_grace_does_not_move_the_deadline(box: Box) -> None:
    front = box.launch("run --grace 200ms --leader-grace 10m actor leader --deaf")
    Actor("leader")
    assert front.terminate().code == -signal.SIGKILL


def test_no_grace_goes_straight_to_kill(box: Box) -> None:
    front = box.launch("run --grace 0 -c 'actor member --detach; exec actor leader'")
    leader, member = Actor("leader"), Actor("member")
    assert front.terminate().code == -signal.SIGKILL
    assert (leader.signals, member.signals, member.alive) == ([], [], False)


@pytest.mark.parametrize("spelling", ["INT", "SIGINT", "int", "2"])
def test_the_stop_signal_is_for_the_leader_alone(box: Box, spelling: str) -> None:
    front = box.launch(f"run --grace 10m --stop-signal {spelling} -c 'actor member --detach; exec actor leader'")
    leader = Actor("leader")
    front.signal(signal.SIGTERM)
    leader.await_event("INT")
    leader.quit()
    assert front.wait().code == 0
    assert (leader.signals, Actor("member").signals) == (["INT"], ["TERM"])


def test_a_leader_that_outlasts_its_stop_signal_gets_term_with_the_rest(box: Box) -> None:
    front = box.launch("run --grace 10m --leader-grace 200ms --stop-signal USR1 actor leader")
    leader = Actor("leader")
    assert front.terminate().code == -signal.SIGTERM
    assert leader.signals == ["USR1", "TERM"]


def test_asking_again_sends_nothing_again(box: Box) -> None:
    front = box.launch("run --grace 10m --leader-grace 0 -c 'actor member --detach --deaf; exec actor leader --deaf'")
    leader, member = Actor("leader"), Actor("member")
    front.signal(signal.SIGTERM)
    for actor in (leader, member):
        actor.await_event("TERM")
    front.signal(signal.SIGTERM)
    os.kill(leader.keeper, signal.SIGTERM)
    settle()
    leader.quit()
    settle()
    assert (leader.signals, member.signals) == (["TERM"], ["TERM"])


def test_the_first_cause_is_reported(box: Box) -> None:
    owner = box.bystander("owner")
    front = box.launch(f"run --grace 10m --owner pid:{owner.pid} --report report actor leader --deaf")
    leader = Actor("leader")
    owner.quit()
    leader.await_event("TERM")
    front.signal(signal.SIGTERM)
    settle()
    leader.quit()
    assert box.report()["cause"] == "owner"


def test_a_stopped_leader_is_continued_to_hear_its_term(box: Box) -> None:
    front = box.launch("run --grace 10m actor leader --slow 1")
    leader = Actor("leader")
    os.kill(leader.pid, signal.SIGSTOP)
    await_state(leader.pid, "T")
    os.kill(leader.keeper, signal.SIGTERM)
    assert front.wait().code == 0
    assert leader.signals == ["TERM"]


def test_the_child_of_a_launcher_that_forwards_nothing_gets_its_own_term_and_time(box: Box) -> None:
    front = box.launch("run --grace 10m -c", "sh -c 'sh -c \"actor inner --deaf; :\"; :'; :")
    inner = Actor("inner")
    front.signal(signal.SIGTERM)
    inner.await_event("TERM")
    settle()
    assert front.running
    inner.quit()
    front.wait()
    assert inner.signals == ["TERM"]


@pytest.mark.parametrize("job", ["exec sh tidy", "setsid sh tidy & wait"], ids=["leader", "member"])
def test_cleanup_work_is_left_alone_until_it_is_orphaned(box: Box, job: str) -> None:
    box.write("tidy", "trap 'sh -c \"actor cleanup; :\" & exec actor parent --deaf' TERM; actor early & wait")
    front = box.launch("run --grace 10m --leader-grace 100ms -c", job)
    early = Actor("early")
    front.signal(signal.SIGTERM)
    cleanup, parent = Actor("cleanup"), Actor("parent")
    early.await_gone()
    settle(0.4)
    assert cleanup.untouched
    parent.quit()
    front.wait()
    assert (early.signals, cleanup.signals) == (["TERM"], ["TERM"])


def test_cleanup_work_ends_at_the_deadline(box: Box) -> None:
    front = box.launch("run --grace 1s -c", "trap 'actor cleanup' TERM; actor early & wait")
    Actor("early")
    front.terminate()
    assert not Actor("cleanup").alive
    box.await_empty()


def test_a_watcher_that_restarts_its_app_ends_with_every_copy(box: Box) -> None:
    script = "trap : TERM; for n in $(seq 500); do setsid actor app; done"
    front = box.launch("run --grace 1s --leader-grace 0 --report report -c", script)
    Actor("app")
    front.terminate()
    assert box.report()["outcome"] == "empty"
    box.await_empty()


def test_a_member_with_a_misleading_name_is_ended_and_reported(box: Box) -> None:
    name = "a) Z 1 (\nb"
    script = f"import os, time; open('/proc/self/comm', 'w').write({name!r}); os.fork() or time.sleep(100)"
    box.tenure("run --grace 10m --report report python3 -c", script)
    assert [member["name"] for member in box.report()["ended"]] == [name]


def test_a_member_that_calls_itself_a_keeper_still_ends(box: Box) -> None:
    box.tenure("run --grace 300ms --report report -c 'actor tenure-keeper --detach --deaf --fan 2'")
    assert box.report()["outcome"] == "empty"
    box.await_empty()


@pytest.mark.root
@pytest.mark.parametrize(("leader_code", "code"), [(0, 125), (3, 3)])
def test_a_survivor_keeps_its_job_listed_until_it_goes(box: Box, leader_code: int, code: int) -> None:
    Path(shutil.copy("/tmp/bin/actor", "setuid-actor")).chmod(0o4755)
    script = f"./setuid-actor rooted --detach --root; actor other --detach; exit {leader_code}"
    result = box.tenure("run --grace 200ms --kill-wait 200ms --report report -c", script, code=code)
    rooted, report = Actor("rooted"), box.report()
    assert "rooted" in result.err or "surviv" in result.err
    assert [survivor["pid"] for survivor in report["survivors"]] == [rooted.pid]
    assert not Actor("other").alive
    assert list(box.jobs()) == [report["job"]]
    assert box.json("stop --all", code=1)["outcome"] == "survivors"
    rooted.quit()
    box.await_empty()
    assert box.jobs() == {}
