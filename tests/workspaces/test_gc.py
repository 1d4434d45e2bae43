"""Pruning finished jobs."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from support import Actor, Box, named, rpc, until
from support.records import await_open


def age_everything(box: Box) -> None:
    for path in box.state.rglob("*"):
        os.utime(path, (86400, 86400))


def traces(box: Box, job: str) -> list[Path]:
    return list(box.state.rglob(f"*{job}*"))


def test_with_nothing_to_do(box: Box) -> None:
    box.json("gc")


def test_a_recent_job_stays_and_an_old_one_goes_with_its_log(box: Box) -> None:
    old = box.start("echo old")
    box.await_empty()
    age_everything(box)
    recent = box.start("echo recent")
    box.await_empty()
    box.tenure("gc")
    assert traces(box, old) == []
    assert box.tenure("logs", recent).out == "recent\n"


def test_a_running_job_is_never_too_old(box: Box) -> None:
    job = box.start("-c 'echo hello; exec actor leader'")
    leader = Actor("leader")
    age_everything(box)
    box.tenure("gc")
    assert leader.untouched
    assert box.json("stop", job)["outcome"] == "empty"
    assert box.tenure("logs", job).out == "hello\n"


def test_a_job_that_ended_empty_goes_though_its_outer_job_runs(box: Box) -> None:
    box.start("-c 'tenure run --report report true; exec actor outer'")
    Actor("outer")
    age_everything(box)
    box.tenure("gc")
    assert traces(box, box.report()["job"]) == []


def test_only_the_newest_thousand_stay(box: Box) -> None:
    real = box.start("echo hello")
    box.await_empty()
    record = (box.state / "done" / real).read_text()
    older = [f"{number:08}" for number in range(1010)]
    for minutes, job in enumerate(older, 1):
        for path in (
            box.write(box.state / "done" / job, record.replace(real, job)),
            box.write(box.state / "logs" / f"{job}.0", ""),
        ):
            os.utime(path, (time.time() - 60 * minutes,) * 2)
    box.tenure("gc")
    kept = {real, *older[:999]}
    assert {path.name for path in (box.state / "done").iterdir()} == kept
    assert {path.stem for path in (box.state / "logs").iterdir()} == kept


def crowd_out(box: Box, model: str, count: int, log_bytes: int | None = None) -> set[str]:
    """Makes finished jobs that are newer than all so far, and like `model` but for their ids."""
    record = (box.state / "done" / model).read_text()
    jobs = {f"{number:04}{model[4:]}" for number in range(count)}
    for job in jobs:
        os.utime(box.write(box.state / "done" / job, record.replace(model, job)), (time.time() + 60,) * 2)
        if log_bytes is not None:
            os.truncate(box.write(box.state / "logs" / f"{job}.0", ""), log_bytes)
    return jobs


def finished(box: Box) -> set[str]:
    return {path.name for path in (box.state / "done").iterdir()}


def run_to_end(box: Box, words: str) -> str:
    job = box.start(words)
    box.tenure("wait", job, code=None)
    return job


def test_jobs_with_no_name_and_no_log_go_first(box: Box) -> None:
    wanted = {run_to_end(box, words) for words in ("echo logged", "--name db true", "--name db true")}
    crowd_out(box, run_to_end(box, "true"), 1100)
    box.tenure("gc")
    assert wanted <= finished(box)
    assert len(finished(box)) == 1000


@pytest.mark.parametrize(("count", "log_bytes", "left"), [(1100, 0, 1000), (40, 8 << 20, 33)])
def test_the_last_run_of_a_name_outlasts_any_others(box: Box, count: int, log_bytes: int, left: int) -> None:
    earlier, last = (run_to_end(box, f"--name worker echo {word}") for word in ("fine", "broke"))
    elsewhere = run_to_end(box, "-w other --name worker echo other")
    crowd_out(box, run_to_end(box, "echo call"), count, log_bytes)
    box.tenure("gc")
    assert box.tenure("logs worker").out == "broke\n"
    assert finished(box) & {earlier, last, elsewhere} == {last, elsewhere}
    assert len(finished(box)) in (left, left + 1)


@pytest.mark.parametrize("words", ["wait", "wait --for exit", "logs -f", "stop"])
def test_a_job_stays_for_as_long_as_someone_waits_for_it(box: Box, words: str) -> None:
    job = box.start("--grace 10m actor leader --deaf")
    leader, waiter = Actor("leader"), box.launch(words, job)
    await_open(waiter.pid, box.state / "fifo" / job)
    waiter.signal(signal.SIGSTOP)
    leader.speak()
    leader.await_event("wrote")
    leader.quit()
    box.await_empty(but=[waiter])
    age_everything(box)
    assert box.json("gc")["pruned"] == 0
    waiter.signal(signal.SIGCONT)
    assert (waiter.wait().code, waiter.err) == (0, "")
    assert box.json("gc")["pruned"] == 1


def test_a_job_stays_while_the_server_has_a_wait_open_on_it(box: Box) -> None:
    job = box.start("actor leader")
    leader, server = Actor("leader"), rpc.Served(box)
    request = server.send("job/wait", job=job)
    server.sync()
    server.process.signal(signal.SIGSTOP)
    leader.quit()
    box.await_empty(but=[server.process])
    age_everything(box)
    assert box.json("gc")["pruned"] == 0
    server.process.signal(signal.SIGCONT)
    assert server.result(request)["report"]["outcome"] == "empty"


def test_a_nested_job_keeps_its_record_only_while_a_recovery_could_need_it(box: Box) -> None:
    inner = "tenure start --spare name:daemon -c 'echo hello; actor daemon --detach >/dev/null 2>&1' >inner"
    box.start("-c", f"{inner}; tenure wait $(cat inner); exec actor outer")
    outer, daemon, job = Actor("outer"), Actor("daemon"), Path("inner").read_text().strip()
    # Its keeper takes the mark from what it spares, which it cannot always do.
    mark = json.loads((box.state / "done" / job).read_text().splitlines()[0])["mark"]
    box.run(f"prlimit --pid {daemon.pid} --rss={mark}:")
    until(lambda: named("tenure-keeper") == [outer.keeper] and len(named("tenure-guard")) == 1, "the inner job to go")
    age_everything(box)
    box.tenure("gc")
    assert traces(box, job) == [box.state / "done" / job]
    daemon.quit()
    box.tenure("gc")
    assert traces(box, job) == []


def test_a_job_with_a_large_log_prunes_as_it_ends(box: Box) -> None:
    old = run_to_end(box, "echo old")
    box.await_empty()
    age_everything(box)
    box.start("--log-size 16M head -c 9M /dev/zero")
    box.await_empty()
    assert traces(box, old) == []
