"""Causes and clocks, when one thing happens to a job in the middle of another."""

import shutil
from pathlib import Path

import pytest

from support import Actor, Box, settle, until
from support.isolation import BIN
from support.services import await_generation, await_start, end_of, info, starts

LEAVES_A_DEAF_ONE = "actor deaf --deaf --detach; exit 0"


def causes(listed: dict) -> list[str]:
    return [one["cause"] for one in listed["generations"]]


@pytest.mark.parametrize(("policy", "cause", "code"), [("always", "timeout", 124), ("on-failure", "exit", 0)])
def test_a_timeout_is_the_cause_only_if_it_cancels_a_restart(box: Box, policy: str, cause: str, code: int) -> None:
    job = box.start(f"--restart {policy} --timeout 2s --linger 0 --grace 10m -c", LEAVES_A_DEAF_ONE)
    Actor("deaf").await_event("TERM")
    until(lambda: info(box, job)["age_ms"] > 2500, "the timeout to pass")
    Actor("deaf").quit()
    report = box.json("wait", job, code=code)
    assert (report["cause"], report["leader"]["code"]) == (cause, 0)
    assert [one["cause"] for one in report.get("generations", [])] == (["exit"] if policy == "always" else [])


def test_a_lost_owner_that_cancels_a_restart_request_is_the_cause(box: Box) -> None:
    owner = box.bystander("owner")
    job = box.start(f"--owner pid:{owner.pid} --grace 10m actor web --deaf")
    web = Actor("web")
    restart = box.launch("restart", job)
    web.await_event("TERM")
    owner.quit()
    settle()
    web.quit()
    assert "cause: owner" in restart.wait().err
    assert (end_of(box, job)["cause"], len(starts("web"))) == ("owner", 1)


def test_a_limit_kill_under_restart_leaves_its_trace(box: Box) -> None:
    script = "mkdir once 2>&- && exec actor greedy --fan 20; exec actor web --code 3"
    job = box.start("--restart on-failure:1 --restart-delay 0 --enforce poll --max-pids 5 -c", script)
    web = Actor("web")
    (first,) = info(box, job)["generations"]
    assert (first["generation"], first["cause"], first["limit"]) == (1, "limit", "pids")
    assert first["leader"]["signal"] == "KILL"
    web.quit()
    report = box.json("wait", job, code=3)
    assert (report["cause"], causes(report), report["generations"][0]) == ("exit", ["limit", "exit"], first)


def test_only_the_last_ten_generations_are_listed(box: Box) -> None:
    job = box.start("--restart always --restart-delay 10m actor web")
    for _ in range(11):
        box.tenure("restart", job)
    (report,) = box.json("stop", job)["jobs"]
    assert [one["generation"] for one in report["generations"]] == [*range(3, 13)]


@pytest.mark.parametrize("options", ["", "--pty"])
def test_a_lapsed_timeout_does_not_end_the_next_generation(box: Box, options: str) -> None:
    script = "mkdir once 2>&- && exec actor server --detach; exec actor second"
    job = box.start(f"{options} --leftovers keep --timeout 2s -c", script)
    box.await_job_state(job, "kept")
    until(lambda: info(box, job)["age_ms"] > 2200, "the timeout's time to pass")
    box.tenure("restart", job)
    second = Actor("second")
    settle()
    assert second.untouched


@pytest.mark.parametrize("options", ["", "--pty"])
def test_the_idle_timeout_rests_while_a_job_is_kept_and_runs_again_after_a_restart(box: Box, options: str) -> None:
    script = "mkdir once 2>&- && exec actor server --detach; exec actor second"
    job = box.start(f"{options} --leftovers keep --idle-timeout 2s --stop-signal TERM -c", script)
    box.await_job_state(job, "kept")
    settle(2.5)
    assert Actor("server").untouched
    box.tenure("restart", job)
    assert causes(end_of(box, job)) == ["stop", "idle"]


def test_a_restart_that_another_overtakes_waits_for_that_one(box: Box) -> None:
    box.write("go", "")
    job = box.start("--ready log:up -c", "until rm go 2>&-; do sleep 0.02; done; echo up; exec actor web")
    first = box.launch("restart --json", job)
    await_generation(box, job, 2)
    second = box.launch("restart --json", job)
    await_generation(box, job, 3)
    box.write("go", "")
    assert [restart.wait().json["generation"] for restart in (first, second)] == [3, 3]


@pytest.mark.parametrize("policy", ["no", "always"])
def test_a_restart_says_that_the_ready_check_ran_out(box: Box, policy: str) -> None:
    options = f"--restart {policy} --restart-delay 0 --ready log:up --ready-timeout 2s"
    job = box.start(f"{options} -c", "mkdir once 2>&- && echo up; exec actor web")
    await_start("web", 1)
    said = box.tenure("restart", job, code=1).err
    assert "--ready check did not pass" in said and "TERM" not in said


@pytest.mark.root
def test_a_restart_names_the_survivor_that_prevented_it(box: Box) -> None:
    Path(shutil.copy(BIN / "actor", "/tmp/as-root")).chmod(0o4755)
    job = box.start("--grace 0 --kill-wait 200ms -c '/tmp/as-root stubborn --root --detach; exec actor web'")
    Actor("web")
    said = box.tenure("restart", job, code=1).err
    assert f"survivors, such as stubborn ({Actor('stubborn').pid}, permission_denied)" in said


@pytest.mark.parametrize("options", ["", "--restart always --restart-delay 10m"])
def test_a_restart_says_that_the_program_has_gone(box: Box, options: str) -> None:
    for attempt in range(8):  # an answer that did not wait for `exec` would be right about half the time
        program = box.write("server", f"#!/bin/sh\necho old; exec actor web{attempt}\n", 0o755)
        job = box.start(f"{options} ./server")
        Actor(f"web{attempt}")
        program.unlink()
        assert "cannot run ./server: No such file" in box.tenure("restart", job, code=1).complaint
