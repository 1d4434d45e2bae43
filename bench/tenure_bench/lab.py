"""What a measurement works with: the programs, a scratch directory, and the checks that the work was done."""

import json
import os
import shlex
import signal
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from . import procfs

FIXTURE = "bench-fixture"
LAST_LINE = "THE-END"  # How the fixture's `write` starts its last line.
IDLE_SECONDS = 6  # Long enough to catch a timer of five.

Key = TypeVar("Key", bound=Hashable)


class Failure(Exception):
    """The work was not done, so there is no figure. A missed bound is not a failure."""


def check(holds: bool, problem: str) -> None:
    if not holds:
        raise Failure(problem)


def until(condition: Callable[[], bool], what: str, patience: float = 20) -> None:
    deadline = time.monotonic() + patience
    while not condition():
        check(time.monotonic() < deadline, f"waited {patience:g} s for {what}")
        time.sleep(0.005)


def interleaved(rounds: int, samplers: Mapping[Key, Callable[[], float]]) -> dict[Key, float]:
    """The median of each sampler. They take turns, there and back, so that drift hits all alike."""
    samples: dict[Key, list[float]] = {name: [] for name in samplers}
    order = list(samplers)
    for _ in range(rounds):
        for name in order:
            samples[name].append(samplers[name]())
        order.reverse()
    return medians(samples)


def medians(samples: Mapping[Key, Sequence[float]]) -> dict[Key, float]:
    return {name: statistics.median(values) for name, values in samples.items()}


def idle_wakeups(groups: Mapping[str, set[int]]) -> dict[str, float]:
    """How often each group of processes wakes, all watched over the same stretch of time."""
    before = {name: procfs.context_switches(pids) for name, pids in groups.items()}
    time.sleep(IDLE_SECONDS)
    return {name: procfs.context_switches(pids) - before[name] for name, pids in groups.items()}


class Lab:
    def __init__(self, programs: Path, scratch: Path) -> None:
        self.tenure = str(programs / "tenure")
        self.fixture = str(programs / FIXTURE)
        self.sleeper = [self.fixture, "tree", "1"]
        self.scratch = scratch
        # A file, so that the figures do not depend on whether our own stderr is a terminal or a pipe.
        self._stderr = (scratch / "stderr").open("ab")
        self.new_home()

    def new_home(self) -> None:
        """From now on tenure has an empty state directory."""
        self.home = Path(tempfile.mkdtemp(prefix="home-", dir=self.scratch))
        os.environ["TENURE_HOME"] = str(self.home)

    def new_path(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch)) / "note"

    # Running things. There are no timeouts here: subprocess would poll for them, and PID 1 keeps a deadline anyway.

    def spawn(
        self, argv: Sequence[str], stdout: int = subprocess.DEVNULL, stdin: int | None = None
    ) -> subprocess.Popen[bytes]:
        return subprocess.Popen(argv, stdin=stdin, stdout=stdout, stderr=self._stderr, process_group=0)

    def output(self, *argv: str) -> str:
        process = self.spawn(argv, subprocess.PIPE)
        text = process.communicate()[0].decode(errors="replace")
        check(process.returncode == 0, f"exit code {process.returncode} from {shlex.join(argv)}\n{text[-500:]}".strip())
        return text

    def stopwatch(self, *arguments: str) -> list[tuple[float, int]]:
        """The samples of one of the fixture's stopwatches: seconds, and the number that goes with them."""
        lines = self.output(self.fixture, *arguments).splitlines()
        return [(int(nanoseconds) / 1e9, int(detail)) for nanoseconds, detail in map(str.split, lines)]

    def race(self, rounds: int, commands: Mapping[str, Sequence[str]], warm_up: int = 3) -> dict[str, list[float]]:
        """Seconds from spawn to reap. Every run has to exit with 0 and leave nothing."""
        words = [word for command in commands.values() for word in (";", *command)][1:]
        samples = self.stopwatch("race", str(warm_up + rounds), *words)[warm_up * len(commands) :]
        return {name: [took for took, which in samples if which == index] for index, name in enumerate(commands)}

    # Jobs

    def start(self, command: Sequence[str], *options: str) -> str:
        return self.output(self.tenure, "start", *options, "--", *command).strip()

    def check_listed(self, expected: int) -> None:
        listed = _unfinished(self.output(self.tenure, "ls", "--json"))
        check(listed == expected, f"`tenure ls` shows {listed} live jobs, not {expected}")

    def check_run_is_recorded(self) -> None:
        """Without a usable state directory `run` goes on silently, and its figures would be too good."""
        listed = _unfinished(self.output(self.tenure, "run", "--", self.tenure, "ls", "--json"))
        check(listed == 1, "`tenure run` wrote no record")

    def finish_jobs(self, jobs: int) -> None:
        self.race(jobs, {"tenure": [self.tenure, "run", "--", "/bin/true"]}, warm_up=0)

    def stop_jobs(self) -> None:
        self.output(self.tenure, "stop", "--all")

    # Processes

    def workers(self) -> int:
        return sum(name == FIXTURE for name in procfs.names().values())

    def await_workers(self, expected: int) -> None:
        until(lambda: self.workers() == expected, f"{expected} processes of the workload")

    def supervisors(self, workers: int) -> set[int]:
        """Everything that is not the workload, once that many of its processes are up and start-up is over."""
        self.await_workers(workers)
        time.sleep(0.3)
        found = {pid for pid, name in procfs.names().items() if name != FIXTURE}
        check(bool(found) and self.workers() == workers, "the jobs did not stay up")
        return found

    @contextmanager
    def bystanders(self, processes: int) -> Iterator[None]:
        before = self.workers()
        leader = self.spawn([self.fixture, "tree", str(processes)])
        self.await_workers(before + processes)
        yield
        os.killpg(leader.pid, signal.SIGKILL)
        leader.wait()
        self.await_workers(before)

    def terminate(self, wrappers: Sequence[subprocess.Popen[bytes]]) -> None:
        for wrapper in wrappers:
            wrapper.terminate()
        for wrapper in wrappers:
            code = wrapper.wait()
            check(code in (-signal.SIGTERM, 128 + signal.SIGTERM), f"exit code {code} after TERM: {wrapper.args!r}")

    def check_nothing_left(self) -> None:
        try:
            until(lambda: not procfs.names(), "every process to go", patience=5)
        except Failure:
            raise Failure(f"left running: {dict(Counter(procfs.names().values()))}") from None


def _unfinished(listing: str) -> int:
    jobs: list[dict[str, Any]] = json.loads(listing)["jobs"]
    return sum(job["state"] != "ended" for job in jobs)
