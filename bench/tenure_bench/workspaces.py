"""How the commands that act on many jobs scale."""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial

from . import programs
from .ending import killpg
from .lab import Lab, check, interleaved, medians
from .table import Row, ratios, seconds, times

FEW, MANY = 50, 500
LISTED = 200


def stop(lab: Lab) -> Iterator[Row]:
    ways: dict[str, Callable[[Lab, int], float]] = {"tenure": _time_to_stop, "killpg": killpg}
    took = interleaved(5, {(name, jobs): partial(ways[name], lab, jobs) for name in ways for jobs in (FEW, MANY)})
    few, many = ({name: took[name, jobs] for name in ways} for jobs in (FEW, MANY))
    yield Row(f"{FEW} jobs", seconds, few)
    yield Row(f"{MANY} jobs", seconds, many)
    yield Row(f"{MANY} over {FEW}", times, ratios(many, few), must=12)


def _time_to_stop(lab: Lab, jobs: int) -> float:
    lab.new_home()  # The records of a large round would slow the next small one, and flatter the ratio.
    started = {lab.start(lab.sleeper, "-w", "bench") for _ in range(jobs)}
    lab.await_workers(jobs)
    began = time.monotonic()
    printed = lab.output(lab.tenure, "stop", "-w", "bench", "--json")
    took = time.monotonic() - began
    check(lab.workers() == 0, "`tenure stop` returned before its jobs had ended")
    answer = json.loads(printed)
    check(answer["outcome"] == "empty", f"the outcome of `tenure stop` is {answer['outcome']}")
    check({report["job"] for report in answer["jobs"]} == started, "`tenure stop` did not report on the jobs started")
    lab.check_nothing_left()
    return took


def ls(lab: Lab) -> Iterator[Row]:
    for _ in range(LISTED):
        lab.start(lab.sleeper, "-w", "bench")
    lab.await_workers(LISTED)
    lab.check_listed(LISTED)
    commands = {"tenure": [lab.tenure, "ls"], "ps -ef": [programs.path("ps"), "-ef"]}
    for name, command in commands.items():
        check(len(lab.output(*command).splitlines()) >= LISTED, f"{name} printed less than a line a job")
    yield Row(f"{LISTED} jobs", seconds, medians(lab.race(30, commands)), over="ps -ef", must=1.0)
    lab.stop_jobs()
