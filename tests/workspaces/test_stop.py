"""`tenure stop`."""

import os
import resource
import signal
import time
from typing import Any

import pytest

from support import Actor, Box, Terminal, await_state, freeze, settle


def stopped(answer: Any) -> set[str]:
    return {report["job"] for report in answer["jobs"]}


def test_by_id_returns_the_reports_once_everything_is_gone(box: Box) -> None:
    one, two = box.start("-c 'actor member --detach --slow 200; exec actor one'"), box.start("-w w actor two")
    box.start("actor three")
    actors = [Actor(name) for name in ("member", "one", "two", "three")]
    answer = box.json("stop", one, two)
    assert [actor.alive for actor in actors] == [False, False, False, True]
    assert (answer["outcome"], answer["skipped"], stopped(answer)) == ("empty", [], {one, two})
    assert {(report["cause"], report["leader"]["signal"]) for report in answer["jobs"]} == {("stop", "TERM")}


def test_one_sub_agents_server_by_name(box: Box) -> None:
    for name in ("first", "second"):
        box.launch(f"run -w host --name {name} actor {name}")
    first, second = Actor("first"), Actor("second")
    box.tenure("stop -w host first")
    assert (first.alive, second.untouched) == (False, True)


def test_under_covers_workspaces_and_starting_directories(box: Box) -> None:
    for name in ("tree/deep", "tree-2", "elsewhere"):
        box.mkdir(name)
    inside = {
        box.start("sleep 100", cwd="tree"),
        box.start("sleep 100", cwd="tree/deep"),
        box.start("-w named -C tree/deep -c 'cd /; sleep 100'"),
        box.start("-w ../tree/deep sleep 100", cwd="elsewhere"),
    }
    outside = {
        box.start("sleep 100", cwd="tree-2"),
        box.start("-w named -c 'cd tree; sleep 100'"),
        box.start("sleep 100"),
    }
    assert stopped(box.json("stop --under tree")) == inside
    assert set(box.jobs()) == outside


def test_all_ends_every_job_and_nothing_else(box: Box) -> None:
    bystander = box.bystander()
    jobs = {box.start("-w one sleep 100"), box.start("sleep 100")}
    box.start("actor foreign", env={"TENURE_HOME": str(box.home / "other-state")})
    assert stopped(box.json("stop --all")) == jobs
    assert bystander.untouched
    assert Actor("foreign").untouched


def test_a_foreground_job_returns_as_its_leader_did(box: Box) -> None:
    front = box.launch("run --report report actor leader --slow 1 --code 6")
    Actor("leader")
    box.tenure("stop -w .")
    assert (front.wait().code, box.report()["cause"]) == (6, "stop")


@pytest.mark.parametrize("target", ["-w unused", "--under /no/such/place", "--all"])
def test_nothing_to_stop_is_success(box: Box, target: str) -> None:
    answer = box.json(f"stop {target}")
    assert (answer["outcome"], answer["jobs"], answer["skipped"]) == ("empty", [], [])


def test_stopping_a_finished_job_again_is_success(box: Box) -> None:
    job = box.start("sleep 100")
    for _ in range(2):
        assert box.json("stop", job)["outcome"] == "empty"


@pytest.mark.parametrize("job", ["absent", "../live", "."])
def test_an_unknown_job(box: Box, job: str) -> None:
    box.start("actor leader")
    assert job in box.tenure("stop", job, code=1).complaint
    assert box.tenure("stop --json", job, code=1).error_code == "no_such_job"
    assert Actor("leader").untouched


@pytest.mark.parametrize(
    "target", ["", "-w ''", "--under ''", "''", "--grace 0", "--then true", "-w w ''", "--all -w ''"]
)
def test_no_target_or_an_empty_one_signals_nothing(box: Box, target: str) -> None:
    box.env["TENURE_WORKSPACE"] = "w"
    box.start("actor leader")
    leader = Actor("leader")
    assert box.tenure(f"stop {target}", code=2).complaint
    assert box.tenure(f"stop --json {target}", code=2).error_code
    assert leader.untouched


def test_a_dry_run_names_its_jobs_and_does_nothing(box: Box) -> None:
    job, other = box.start("-w w actor leader"), box.start("-w other sleep 100")
    leader = Actor("leader")
    for flags in ("", "--json"):
        text = box.tenure(f"stop -w w --dry-run --then 'touch ran' {flags}").out
        assert job in text
        assert other not in text
    assert leader.untouched
    assert not (box.dir / "ran").exists()


def test_each_job_has_its_own_grace(box: Box) -> None:
    box.start("-w w --grace 0 actor hasty --deaf")
    box.start("-w w --grace 10m actor patient --deaf")
    hasty, patient = Actor("hasty"), Actor("patient")
    stop = box.launch("stop -w w")
    hasty.await_gone()
    patient.await_event("TERM")
    settle()
    assert stop.running
    patient.quit()
    assert (stop.wait().code, hasty.signals) == (0, [])


def test_a_given_grace_replaces_a_shorter_one_too(box: Box) -> None:
    job = box.start("--grace 0 actor leader --slow 300")
    Actor("leader")
    assert box.json("stop --grace 10m", job)["jobs"][0]["leader"]["code"] == 0


def test_a_second_stop_shortens_the_deadline_and_both_get_the_answer(box: Box) -> None:
    job = box.start("--grace 10m -c 'actor member --detach; exec actor leader --deaf'")
    leader = Actor("leader")
    first = box.launch("stop --json", job)
    leader.await_event("TERM")
    second = box.json("stop --grace 2s", job)
    assert first.wait().json["jobs"] == second["jobs"]
    assert (leader.signals, Actor("member").signals) == (["TERM"], ["TERM"])


def test_a_second_stop_cannot_lengthen_the_deadline(box: Box) -> None:
    job = box.start("--grace 1s actor leader --deaf")
    leader, asked = Actor("leader"), time.monotonic()
    box.launch("stop", job)
    leader.await_event("TERM")
    box.tenure("stop --grace 10m", job)
    assert time.monotonic() >= asked + 1
    assert not leader.alive


def test_the_ladder_goes_on_when_stop_is_killed(box: Box) -> None:
    job = box.start("--grace 1s actor leader --deaf")
    leader = Actor("leader")
    stop = box.launch("stop", job)
    leader.await_event("TERM")
    stop.signal(signal.SIGKILL)
    box.await_empty()


def test_the_outcome_is_the_worst_of_the_jobs(box: Box) -> None:
    box.start("-w w actor plain")
    box.start("-w w --spare sessions -c 'actor daemon --detach; exec actor leader'")
    Actor("leader")
    answer = box.json("stop -w w")
    assert (answer["outcome"], sorted(r["outcome"] for r in answer["jobs"])) == ("spared", ["empty", "spared"])


def test_every_job_that_the_caller_is_inside_is_skipped(box: Box) -> None:
    box.write("inner", "env -u TENURE_JOB setsid tenure stop --all --json > answer; echo $? $TENURE_JOB")
    outer, code, inner = box.tenure("run -c 'echo $TENURE_JOB; tenure run sh inner'").out.split()
    assert (code, set(box.report("answer")["skipped"])) == ("1", {outer, inner})


def test_a_job_can_stop_itself_by_name(box: Box) -> None:
    box.tenure("run --name me --report report -c 'tenure stop me; sleep 100'", code=None)
    assert (box.report()["cause"], box.report()["outcome"]) == ("stop", "empty")


def test_a_stopped_keeper_is_continued(box: Box) -> None:
    job = box.start("--grace 1s actor leader")
    leader = Actor("leader")
    for pid in (leader.guard, leader.keeper):
        os.kill(pid, signal.SIGSTOP)
        await_state(pid, "T")
    assert box.json("stop", job)["outcome"] == "empty"
    box.await_empty()


def test_a_keeper_that_never_answers_gives_unverified(box: Box) -> None:
    job = box.start("--grace 100ms --kill-wait 100ms actor leader")
    leader = Actor("leader")
    freeze(leader.keeper)
    answer = box.json("stop --then 'touch ran'", job, code=1)
    assert answer["outcome"] == "unverified"
    assert answer["jobs"][0]["reason"] not in (None, "recovered")
    assert not (box.dir / "ran").exists()


def test_more_jobs_than_descriptors(box: Box) -> None:
    jobs = {box.start("-w w sleep 100") for _ in range(60)}
    assert stopped(box.json("stop -w w", limits={resource.RLIMIT_NOFILE: 40})) == jobs
    box.await_empty()


def test_a_slow_stop_shows_a_terminal_what_it_waits_for(box: Box) -> None:
    box.start("--name dawdler --grace 10m actor dawdler --deaf")
    dawdler, terminal = Actor("dawdler"), Terminal()
    stop = box.launch("stop --all", terminal=terminal)
    terminal.expect("dawdler")
    dawdler.quit()
    assert stop.wait().code == 0


def test_it_says_what_it_ended_in_plain_text(box: Box) -> None:
    job = box.start("--name web actor leader --slow 1200")
    Actor("leader")
    result = box.tenure("stop --all")
    assert job in result.out + result.err or "web" in result.out + result.err
    assert not set(result.out + result.err) & set("\x1b\r")


def test_a_stop_returns_when_the_leader_exits_and_a_spared_member_holds_the_log(box: Box) -> None:
    # Several times, since the exit and the last look at the members must fall in one wake-up of the keeper.
    for number in range(10):
        script = f"actor daemon{number} --detach; exec actor leader{number}"
        job = box.start("--spare sessions --grace 10m --leader-grace 1ms --restart always -c", script)
        daemon, _ = Actor(f"daemon{number}"), Actor(f"leader{number}")
        assert box.json("stop", job)["outcome"] == "spared"
        assert daemon.untouched


def test_the_line_of_a_stop_tells_how_the_command_ended(box: Box) -> None:
    job = box.start("-- actor web")
    pid = Actor("web").pid
    assert box.tenure("stop", job).out.startswith(f"{job}: ended; its command ({pid}) ended with ")
