"""Jobs inside jobs."""

import json
import os
import signal
from pathlib import Path

import pytest

from support import Actor, Box, settle


def test_three_levels_give_each_process_one_term_and_each_job_its_report(box: Box) -> None:
    inner = "tenure run --report {0}.report -c".format
    box.write("middle", f"actor b --detach --slow 200; {inner('inner')} 'actor c --detach --slow 200; actor d; :'; :")
    front = box.launch("run --grace 10m --report report -c", f"actor a --detach; {inner('middle')} 'sh middle'; :")
    actors = [Actor(name) for name in "abcd"]
    front.terminate()
    assert [actor.signals for actor in actors] == [["TERM"]] * 4
    for report in ("report", "middle.report", "inner.report"):
        assert json.loads(Path(report).read_text())["outcome"] == "empty"
    box.await_empty()


def test_a_job_as_the_leader_of_another(box: Box) -> None:
    front = box.launch("run --grace 10m --leader-grace 0 tenure run --grace 10m actor leader --deaf --code 9")
    leader = Actor("leader")
    front.signal(signal.SIGTERM)
    leader.await_event("TERM")
    settle()
    leader.quit()
    assert (front.wait().code, leader.signals) == (9, ["TERM"])


def test_the_inner_job_keeps_its_own_stop_signal_and_order(box: Box) -> None:
    script = "tenure start --grace 10m --stop-signal INT -c 'actor member --detach; exec actor inner'; exec actor outer"
    front = box.launch("run --grace 10m -c", script)
    inner, member = Actor("inner"), Actor("member")
    Actor("outer").quit()
    inner.await_event("INT")
    settle()
    assert member.untouched
    inner.quit()
    front.wait()
    assert (inner.signals, member.signals) == (["INT"], ["TERM"])


def test_the_outer_deadline_shortens_the_inner_in_time_for_its_report(box: Box) -> None:
    script = "tenure start --grace 10m --report inner actor inner --deaf; exec actor outer"
    front = box.launch("run --grace 3s -c", script)
    inner = Actor("inner")
    Actor("outer")
    front.terminate()
    report = json.loads(Path("inner").read_text())
    assert (report["outcome"], report["leader"]["signal"], inner.signals) == ("empty", "KILL", ["TERM"])


def test_the_inner_hook_runs_when_the_outer_job_ends(box: Box) -> None:
    box.tenure("run --grace 10m -c", "tenure start --on-end 'sleep 0.2; echo ran > hook' sleep 100")
    assert Path("hook").read_text() == "ran\n"


@pytest.mark.parametrize(
    "words",
    [
        "start actor daemon",
        "start -w elsewhere actor daemon",
        "run --leftovers keep actor daemon --detach",
        "run --spare sessions actor daemon --detach",
    ],
)
def test_nothing_that_an_inner_job_leaves_gets_out(box: Box, words: str) -> None:
    front = box.launch("run -c", f"tenure {words}; exec actor outer")
    daemon, outer = Actor("daemon"), Actor("outer")
    settle()
    assert daemon.untouched
    outer.quit()
    front.wait()
    assert (daemon.alive, daemon.signals) == (False, ["TERM"])
    box.await_empty()


def test_what_an_inner_job_is_draining_gets_its_term_from_the_outer(box: Box) -> None:
    box.tenure("run --grace 10m -c", "tenure run --spare sessions actor daemon --detach | cat")
    assert Actor("daemon").signals == ["TERM"]
    box.await_empty()


def test_the_outer_job_takes_in_the_members_of_a_crashed_inner_one(box: Box) -> None:
    front = box.launch("run -c 'tenure start actor inner; exec actor outer'")
    inner, outer = Actor("inner"), Actor("outer")
    box.crash(inner)
    outer.quit()
    front.wait()
    assert inner.signals == ["TERM"]


def test_a_stopped_inner_keeper_does_not_shield_its_members(box: Box) -> None:
    front = box.launch("run --grace 1s -c 'tenure start actor inner; exec actor outer'")
    inner = Actor("inner")
    Actor("outer")
    for pid in (inner.guard, inner.keeper):
        os.kill(pid, signal.SIGSTOP)
    front.terminate()
    box.await_empty()


def test_parent_job_comes_from_ancestry_not_the_environment(box: Box) -> None:
    outer = box.start("-c 'env -u TENURE_JOB tenure start actor inner > id; exec actor outer'")
    inner = box.await_file("id").strip()
    impostor = box.start("actor impostor", env={"TENURE_JOB": outer})
    parents = {job: entry["parent_job"] for job, entry in box.jobs().items()}
    assert parents == {outer: None, inner: outer, impostor: None}
    box.tenure("stop", outer)
    assert not Actor("inner").alive
    assert Actor("impostor").untouched


def test_stopping_an_inner_job_leaves_the_outer(box: Box) -> None:
    box.start("-c 'tenure start actor inner > id; exec actor outer'")
    inner, outer = Actor("inner"), Actor("outer")
    box.tenure("stop", box.await_file("id").strip())
    assert not inner.alive
    assert outer.untouched


def test_stopping_both_at_once_still_gives_one_term(box: Box) -> None:
    box.start("-w w -c 'tenure start actor inner --slow 400; exec actor outer --slow 100'")
    inner, outer = Actor("inner"), Actor("outer")
    assert [report["outcome"] for report in box.json("stop -w w")["jobs"]] == ["empty", "empty"]
    assert (inner.signals, outer.signals) == (["TERM"], ["TERM"])


def test_what_an_inner_job_spared_can_still_write_when_the_outer_one_ends_it(box: Box) -> None:
    box.write("daemon", "trap 'sleep 0.3; echo bye; echo >cleaned; exit' TERM; echo >up; sleep 100 & wait")
    inner = "tenure start --spare sessions -c 'setsid sh daemon & until [ -e up ]; do sleep 0.01; done'"
    outer = box.start("--grace 10m -c", f"tenure wait $({inner}); exec actor leader")
    Actor("leader")
    box.tenure("stop", outer)
    assert Path("cleaned").exists()


def test_no_grace_is_not_a_crash_of_the_inner_job(box: Box) -> None:
    outer = box.start("--kill-wait 10s -c", "tenure start --name inner actor member; exec actor leader")
    Actor("member"), Actor("leader")
    box.tenure("stop --grace 0", outer)
    assert box.json("wait inner", code=None)["cause"] == "signal"


def test_an_outer_stop_reaches_a_hook_that_is_running_already(box: Box) -> None:
    front = box.launch("run --grace 3s -c", "tenure run --on-end-timeout 10m --on-end 'exec actor hook' true; :")
    hook = Actor("hook")
    front.terminate()
    assert hook.signals == ["TERM"]


@pytest.mark.parametrize("name", ["tenure", "tenure-guard"])
def test_members_that_an_inner_guard_has_just_inherited_are_left_to_it(box: Box, name: str) -> None:
    """The actor stands in for a guard that is about to take over, and has not renamed itself yet."""
    front = box.launch("run --grace 10m -c", f"(actor member & exec actor {name} --deaf) & exec actor leader")
    guard, member = Actor(name), Actor("member")
    Actor("leader").quit()
    guard.await_event("TERM")
    settle()
    assert member.untouched
    guard.quit()
    assert front.wait().code == 0
    assert member.signals == ["TERM"]
