"""`--health`, `--restart` and `restart`"""

import os
import signal
from itertools import pairwise
from pathlib import Path

import pytest

from support import Actor, Box, alive, await_state, settle, until
from support.foreign import gateway_command
from support.services import await_generation, await_start, contents, end_of, info, starts


def test_failures_in_a_row_stop_the_job(box: Box) -> None:
    # Attempts 3 and 6 pass, so the third failure in a row is attempt 9.
    check = "cmd:echo >> tries; case $(wc -l < tries) in 3|6) true;; *) false;; esac"
    job = box.start("--health-interval 20ms --health", check, "actor", "web")
    assert end_of(box, job)["cause"] == "unhealthy"
    assert contents("tries") == "\n" * 9
    box.await_empty()


def test_an_unhealthy_server_is_restarted(box: Box) -> None:
    checks = "--ready http://localhost/ --health http://localhost/ --health-interval 50ms --health-retries 2"
    job = box.start(
        f"--port 8080 {checks} --restart on-failure --restart-delay 0 -c", f"{gateway_command(box)} web --heal"
    )
    first = int(box.await_file("web.up"))
    box.write("web.status", "503")
    await_generation(box, job, 2)
    box.tenure("wait --for ready", job)
    assert not alive(first)
    assert int(box.await_file("web.up")) != first


def test_a_health_check_that_cannot_be_made_is_not_a_failure(box: Box) -> None:
    checks = "--ready 'cmd:test -e up' --health port:8080 --health-interval 20ms --health-retries 1"
    starter = box.launch(f"start {checks} actor web --private --port 8080")
    web = Actor("web")
    box.write("up", "")
    assert starter.wait().code == 0
    settle()
    assert web.untouched


def test_a_hung_health_check_is_a_failure(box: Box) -> None:
    job = box.start("--health-interval 20ms --health-retries 1 --health 'cmd:actor check --deaf' actor web")
    assert end_of(box, job)["cause"] == "unhealthy"
    box.await_empty()


def test_a_log_health_check_needs_a_new_match_each_time(box: Box) -> None:
    job = box.start("--health log:beat --health-interval 20ms -c 'echo beat; exec actor web'")
    assert end_of(box, job)["cause"] == "unhealthy"


def test_a_stop_ends_the_check_that_is_running(box: Box) -> None:
    starter = box.launch("start --ready-timeout 10m --ready 'cmd:actor check --deaf' actor web")
    Actor("check")
    box.tenure("stop --all")
    assert starter.wait().code == 1
    box.await_empty()


@pytest.mark.parametrize(
    ("policy", "code", "runs"), [("no", 1, 1), ("on-failure", 0, 1), ("on-failure:0", 1, 1), ("on-failure:3", 7, 4)]
)
def test_policies(box: Box, policy: str, code: int, runs: int) -> None:
    job = box.start(f"--restart {policy} --restart-delay 0 --on-end 'echo >> hook' -c 'echo run; exit {code}'")
    box.tenure("wait", job, code=code)
    assert box.tenure("logs", job).out == "run\n" * runs
    assert (info(box, job)["generation"], contents("hook")) == (runs, "\n")


def test_always_restarts_after_success_and_the_delay_doubles(box: Box) -> None:
    job = box.start("--restart always --restart-delay 100ms -c 'date +%s.%N'")
    await_generation(box, job, 5)
    times = [float(line) for line in box.tenure("logs", job).out.split()[:4]]
    assert all(b - a >= least for (a, b), least in zip(pairwise(times), [0.1, 0.2, 0.4], strict=True))


def test_the_old_tree_is_gone_before_the_next_begins(box: Box) -> None:
    script = "[ -e pid ] && kill -0 $(cat pid) && touch overlap; actor old --deaf --detach; exec actor web --code 1"
    box.start("--restart on-failure --restart-delay 0 --grace 500ms -c", script)
    old, web = Actor("old"), Actor("web")
    box.write("pid", str(old.pid))
    web.quit()
    await_start("web", 2)
    assert old.signals == ["TERM"]
    assert not Path("overlap").exists()


@pytest.mark.parametrize("target", ["web", "-w ."])
def test_a_stop_during_back_off_is_final(box: Box, target: str) -> None:
    job = box.start("--name web --restart always --restart-delay 10m -c 'exit 4'")
    box.await_job_state(job, "backoff")
    (report,) = box.json(f"stop {target}")["jobs"]
    assert (report["cause"], report["outcome"], report["leader"]["code"]) == ("stop", "empty", 4)
    box.await_empty()


def test_the_timeout_spans_generations(box: Box) -> None:
    box.tenure("wait", box.start("--restart always --restart-delay 10m --timeout 1s true"), code=124)


@pytest.mark.parametrize("options", ["", "--restart on-failure:0", "--pty", "--stdin pipe"])
def test_restart_keeps_id_log_and_directory_and_is_no_failure(box: Box, options: str) -> None:
    job = box.start(f"{options} -c 'pwd; exec actor web'")
    for generation in (2, 3):
        old = await_start("web", generation - 1)
        answer = box.json("restart", job, cwd="/")
        assert (answer["job"], answer["generation"], alive(old)) == (job, generation, False)
    await_start("web", 3)
    until(lambda: box.tenure("logs", job).out.split() == ["/tmp/work"] * 3, "three lines in the log")


def test_restart_skips_the_back_off(box: Box) -> None:
    job = box.start("--restart always --restart-delay 10m actor web")
    Actor("web").quit()
    box.await_job_state(job, "backoff")
    assert box.json("restart", job)["state"] == "running"


@pytest.mark.parametrize("pty", ["", "--pty"])
def test_restart_waits_for_a_new_ready_line(box: Box, pty: str) -> None:
    box.write("go", "")
    job = box.start(f"{pty} --ready log:up -c", "until rm go 2>&-; do sleep 0.02; done; echo up; exec actor web")
    restart = box.launch("restart", job)
    await_generation(box, job, 2)
    settle()
    assert restart.running
    box.write("go", "")
    assert restart.wait().code == 0


def test_restart_says_why_the_new_generation_failed(box: Box) -> None:
    job = box.start("--ready port -c", "mkdir once 2>&- && exec actor web --port 8080; echo 'syntax error'; exit 9")
    said = box.tenure("restart", job, code=1).err
    assert "exit code 9" in said
    assert "syntax error" in said


def test_a_later_generation_that_is_not_ready_is_tried_again(box: Box) -> None:
    script = "mkdir once 2>&- && echo up; exec actor web"
    job = box.start("--ready log:up --ready-timeout 2s --restart on-failure:2 --restart-delay 0 -c", script)
    os.kill(Actor("web").pid, signal.SIGKILL)
    assert end_of(box, job)["cause"] == "not_ready"
    assert len(starts("web")) == 3


def test_only_a_live_background_job_can_be_restarted(box: Box) -> None:
    box.launch("run --name front actor front")
    front = Actor("front")
    assert box.tenure("restart --json front", code=1).error_code == "unsupported"
    assert front.untouched
    job = box.start("true")
    box.tenure("wait", job)
    assert box.tenure("restart --json", job, code=1).error_code == "not_running"


def test_restart_continues_a_keeper_that_is_stopped_meanwhile(box: Box) -> None:
    job = box.start("--grace 10m -c", "test -e again && exec actor second; touch again; exec actor first --deaf")
    first = Actor("first")
    restart = box.launch("restart", job)
    first.await_event("TERM")
    for pid in (first.guard, first.keeper):
        os.kill(pid, signal.SIGSTOP)
        await_state(pid, "T")
    first.quit()
    assert restart.wait().code == 0 and Actor("second").untouched
