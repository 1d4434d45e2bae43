"""How long it takes from TERM until a job's last process is gone."""

import signal
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from .lab import Lab, check, interleaved, medians
from .programs import wrapped
from .table import Row, ratios, seconds, times

BYSTANDERS = 2000


def end(lab: Lab) -> Iterator[Row]:
    yield Row("1,000 processes", seconds, interleaved(7, _samplers(lab, 1000)), over="killpg", must=1.4, aim=1.05)
    chain = [lab.fixture, "chain", "1000"]
    samplers = {
        "tenure": partial(_time_to_end, lab, 1000, "process", wrapped(lab.tenure, chain)["tenure"]),
        "killpg": partial(_time_to_end, lab, 1000, "group", chain),
    }
    yield Row("a chain of 1,000", seconds, interleaved(7, samplers), over="killpg")


def scale(lab: Lab) -> Iterator[Row]:
    wanted = [(name, members) for name in ("tenure", "killpg") for members in (1000, 10_000)]
    took = interleaved(5, {(name, members): _samplers(lab, members)[name] for name, members in wanted})
    small, large = ({name: took[name, members] for name, _ in wanted} for members in (1000, 10_000))
    yield Row("1,000 processes", seconds, small)
    yield Row("10,000 processes", seconds, large)
    yield Row("10,000 over 1,000", times, ratios(large, small), must=12)


def bystanders(lab: Lab) -> Iterator[Row]:
    # A small job, so that one scan of /proc would dwarf the work of ending it.
    samplers = _samplers(lab, 10)
    alone: dict[str, list[float]] = defaultdict(list)
    among: dict[str, list[float]] = defaultdict(list)

    def sample(into: dict[str, list[float]]) -> None:
        for _ in range(6):
            for name, sampler in samplers.items():
                into[name].append(sampler())

    for _ in range(6):
        sample(alone)
        with lab.bystanders(BYSTANDERS):
            sample(among)
            check(lab.workers() == BYSTANDERS, "a bystander was ended")
    yield Row("10 processes, alone", seconds, medians(alone))
    yield Row(f"among {BYSTANDERS:,}", seconds, medians(among))
    yield Row("among over alone", times, ratios(medians(among), medians(alone)), must=1.2)


def killpg(lab: Lab, processes: int) -> float:
    """The floor: one system call signals them all, and a subreaper reaps them."""
    return _time_to_end(lab, processes, "group", [lab.fixture, "tree", str(processes)])


def _samplers(lab: Lab, processes: int) -> dict[str, Callable[[], float]]:
    commands = wrapped(lab.tenure, [lab.fixture, "tree", str(processes)])
    samplers = {name: partial(_time_to_end, lab, processes, "process", command) for name, command in commands.items()}
    return {**samplers, "killpg": partial(killpg, lab, processes)}


def _time_to_end(lab: Lab, processes: int, target: str, command: list[str]) -> float:
    ((took, code),) = lab.stopwatch("end", str(processes), target, *command)
    check(code == 128 + signal.SIGTERM, f"exit code {code} after TERM: {command[0]}")
    return took
