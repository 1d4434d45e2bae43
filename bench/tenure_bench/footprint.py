"""What a job costs while it runs."""

from collections.abc import Iterator

from . import procfs
from .lab import IDLE_SECONDS, Lab, idle_wakeups
from .launch import HISTORY
from .programs import wrapped
from .table import KIB, Row, count, size

JOBS = 50


def memory(lab: Lab) -> Iterator[Row]:
    yield _memory(lab, "PSS a job")
    lab.finish_jobs(HISTORY)
    yield _memory(lab, f"after {HISTORY:,} jobs")


def _memory(lab: Lab, label: str) -> Row:
    figures = {}
    # One wrapper at a time: PSS splits a page among all who map it, so the peers would subsidise each other.
    for name, command in wrapped(lab.tenure, lab.sleeper).items():
        wrappers = [lab.spawn(command) for _ in range(JOBS)]
        figures[name] = procfs.pss(lab.supervisors(JOBS)) / JOBS
        if name == "tenure":
            lab.check_listed(JOBS)
        lab.terminate(wrappers)
        lab.check_nothing_left()
    return Row(label, size, figures, must=350 * KIB, aim=200 * KIB)


def idle(lab: Lab) -> Iterator[Row]:
    commands = wrapped(lab.tenure, lab.sleeper)
    commands["run --timeout"] = [lab.tenure, "run", "--timeout", "1h", "--", *lab.sleeper]
    wrappers = []
    groups: dict[str, set[int]] = {}

    def claim_newcomers(name: str) -> None:
        groups[name] = lab.supervisors(len(groups) + 1).difference(*groups.values())

    for name, command in commands.items():
        wrappers.append(lab.spawn(command))
        claim_newcomers(name)
    job = lab.start(lab.sleeper)
    claim_newcomers("start")

    wakeups = idle_wakeups(groups)
    variants = {name: wakeups.pop(name) for name in ("run --timeout", "start")}
    lab.terminate(wrappers)
    lab.output(lab.tenure, "stop", job)
    yield Row(f"run, in {IDLE_SECONDS} s", count, wakeups, must=0)
    for name, figure in variants.items():
        yield Row(name, count, {"tenure": figure}, must=0)
