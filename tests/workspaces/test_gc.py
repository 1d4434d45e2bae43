"""Pruning finished jobs."""

import os
import time
from pathlib import Path

from support import Actor, Box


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
