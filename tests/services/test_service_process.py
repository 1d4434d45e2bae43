"""The process above the keeper: what its loss does, and what it costs."""

import os
import signal

import pytest

from support import Actor, Box, await_state, process_table, settle, until
from support.services import activity, end_of, screen, service_above, start_bash, starts

KINDS = ["--restart always --restart-delay 0", "--pty", "--stdin pipe"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("victim", ["service", "guard", "keeper"])
def test_killing_any_one_process_ends_the_job_for_good(box: Box, kind: str, victim: str) -> None:
    job = box.start(f"{kind} --grace 500ms -c 'actor daemon --detach; exec actor web'")
    web = Actor("web")
    os.kill({"service": service_above(web), "guard": web.guard, "keeper": web.keeper}[victim], signal.SIGKILL)
    report = end_of(box, job)
    assert (report["cause"], report["outcome"], len(starts("web"))) == ("crash", "empty", 1)
    box.await_empty()


@pytest.mark.parametrize("victim", ["tenure-service", "tenure-guard", "tenure-keeper"])
def test_a_kill_during_back_off_ends_the_job(box: Box, victim: str) -> None:
    job = box.start("--restart always --restart-delay 10m false")
    box.await_job_state(job, "backoff")
    (pid,) = (process.pid for process in process_table().values() if process.name == victim)
    os.kill(pid, signal.SIGKILL)
    assert end_of(box, job)["cause"] == "crash"
    box.await_empty()


def test_term_to_the_service_process_is_a_stop(box: Box) -> None:
    job = box.start("--restart always --restart-delay 0 actor web")
    os.kill(service_above(Actor("web")), signal.SIGTERM)
    assert (end_of(box, job)["cause"], len(starts("web"))) == ("signal", 1)
    box.await_empty()


def test_a_crashed_service_is_recovered(box: Box) -> None:
    job = box.start("--restart always actor web")
    box.crash(Actor("web"))
    assert box.json("stop", job)["jobs"][0]["reason"] == "recovered"
    box.await_empty()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("victim", ["service", "guard", "keeper"])
def test_a_stopped_process_does_not_hold_up_a_stop(box: Box, kind: str, victim: str) -> None:
    job = box.start(f"{kind} --grace 10m --stop-signal TERM actor web")
    web = Actor("web")
    os.kill({"service": service_above(web), "guard": web.guard, "keeper": web.keeper}[victim], signal.SIGSTOP)
    assert box.json("stop", job)["outcome"] == "empty"
    box.await_empty()


def test_a_stopped_service_process_still_restarts(box: Box) -> None:
    box.start("--restart always --restart-delay 0 actor web")
    web = Actor("web")
    os.kill(service := service_above(web), signal.SIGSTOP)
    await_state(service, "T")
    web.quit()
    until(lambda: len(starts("web")) == 2, "the restart")


def test_a_service_inside_a_job_ends_with_it_and_does_not_restart(box: Box) -> None:
    outer = box.start("--grace 10m -c 'tenure start --restart always --restart-delay 0 actor web; exec actor outer'")
    web, _ = Actor("web"), Actor("outer")
    assert box.json("stop", outer)["outcome"] == "empty"
    assert (web.signals, len(starts("web"))) == (["TERM"], 1)
    box.await_empty()


def test_nothing_wakes_while_the_jobs_are_idle(box: Box) -> None:
    shell = start_bash(box)
    box.tenure("send --enter", shell, "echo $((6*7))")
    screen(box, shell, "42")
    box.start("--ready port --restart always actor web --port 8080")
    box.tenure("send --eof", box.start("--stdin pipe actor reader"))
    box.start("--pty -c 'exec actor closed <&- >&- 2>&-'")
    box.tenure("pause", box.start("--health port --health-interval 100ms --health-retries 1000 actor frozen"))
    box.await_job_state(box.start("--restart always --restart-delay 10m false"), "backoff")

    def is_quiet() -> bool:
        pids = list(process_table())
        before = [activity(pid) for pid in pids]
        settle(2)
        return before == [activity(pid) for pid in pids]

    settle()
    until(is_quiet, "two seconds without a wake-up")
