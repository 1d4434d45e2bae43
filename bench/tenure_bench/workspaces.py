"""How the commands that act on many jobs scale."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

from . import programs
from .ending import killpg
from .lab import Lab, check, interleaved, medians
from .table import KIB, MIB, Row, ratios, seconds, size, times

FEW, MANY = 50, 500
LISTED = 200
FEW_OTHERS, MANY_OTHERS = 20, 2000
SHALLOW, DEEP = 10, 100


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


def crowd(lab: Lab) -> Iterator[Row]:
    """Not side by side: the few must be measured with nobody else on the machine."""
    own = lab.start(lab.sleeper, "-w", "own")
    took, others = {}, 0
    for wanted in (FEW_OTHERS, MANY_OTHERS):
        for number in range(others, wanted):
            lab.start(lab.sleeper, "-w", f"other-{number % 200}", "--name", f"job-{number}")
        others = wanted
        lab.await_workers(1 + others)
        time.sleep(0.3)
        rounds = [_cpu_of_commands(lab, own) for _ in range(40)]
        took[wanted] = {name: statistics.median(one[name] for one in rounds) for name in rounds[0]}
    lab.check_listed(1 + MANY_OTHERS)
    few, many = f"among {FEW_OTHERS}", f"among {MANY_OTHERS:,}"
    for name in took[MANY_OTHERS]:
        figures = {"tenure": took[MANY_OTHERS][name], few: took[FEW_OTHERS][name]}
        yield Row(f"{name}, {many}", seconds, figures, over=few, must=2, aim=1.2)
    lab.stop_jobs()


def _cpu_of_commands(lab: Lab, job: str) -> dict[str, float]:
    commands = {
        "logs ID": ["logs", job],
        "signal ID": ["signal", job, "CONT"],
        "start --name": ["start", "-w", "brief", "--name", "web", "--", *lab.sleeper],
        "stop -w": ["stop", "-w", "brief"],
    }
    return {name: _usage(lab, *words)[0] for name, words in commands.items()}


def _usage(lab: Lab, *words: str) -> tuple[float, int]:
    """Seconds of CPU, and bytes of memory at the peak."""
    ((took, kibibytes),) = lab.stopwatch("usage", lab.tenure, *words)
    return took, kibibytes * KIB


def nested(lab: Lab) -> Iterator[Row]:
    took, peak = {}, {}
    for depth in (SHALLOW, DEEP):
        lab.start([lab.tenure, "run", "--"] * (depth - 1) + lab.sleeper)
        lab.await_workers(1)
        lab.check_listed(depth)
        for words in ("ls", "ls --json"):
            samples = [_usage(lab, *words.split()) for _ in range(5)]
            took[words, depth] = statistics.median(cpu for cpu, _ in samples)
            peak[words] = max(memory for _, memory in samples)
        lab.stop_jobs()
        lab.check_nothing_left()
    # In JSON each job lists all that is nested in it, so the answer itself grows with the square of the depth.
    for words, most_times, most_bytes in (("ls", 12, 50 * MIB), ("ls --json", None, 50 * MIB)):
        figures = {"tenure": took[words, DEEP], f"{SHALLOW} deep": took[words, SHALLOW]}
        yield Row(f"{words}, {DEEP} deep (CPU)", seconds, figures, over=f"{SHALLOW} deep", must=most_times)
        yield Row("its peak memory", size, {"tenure": peak[words]}, must=most_bytes)
