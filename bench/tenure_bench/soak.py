"""Whether anything grows over very many jobs."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from . import procfs
from .lab import Lab, check
from .serve import Server
from .table import Row, Unit, count, size

JOBS_EACH = 50_000
SAMPLES = 100
AT_ONCE = 10
# Pruning comes at random, one job in 256, so peaks of the state directory differ by chance.
STATE_SLACK = 2.0

Gauges = dict[str, tuple[Unit, Callable[[], float], float]]


def soak(lab: Lab) -> Iterator[Row]:
    lab.check_run_is_recorded()
    state: Gauges = {
        "files of state": (count, lambda: len(_files(lab.home)), STATE_SLACK),
        "bytes of state": (size, lambda: sum(_files(lab.home)), STATE_SLACK),
    }
    yield from _watch("run", lab.finish_jobs, state)
    lab.check_nothing_left()

    server = Server(lab)
    pid = server.process.pid
    own: Gauges = {
        "descriptors": (count, lambda: len(os.listdir(f"/proc/{pid}/fd")), 1.5),
        "threads": (count, lambda: len(os.listdir(f"/proc/{pid}/task")), 1.5),
        "memory": (size, lambda: procfs.pss([pid]), 1.2),
    }
    yield from _watch("serve", lambda jobs: _serve(lab, server, jobs), own | state)
    yield Row("idempotency keys, kept for a day", count, {"tenure": len(os.listdir(lab.home / "keys"))})
    server.terminate()


def _watch(name: str, work: Callable[[int], None], gauges: Gauges) -> Iterator[Row]:
    """The peak over the last two fifths of the jobs, against that over the two before. The first fills the caches."""
    samples: dict[str, list[float]] = {label: [] for label in gauges}
    for _ in range(SAMPLES):
        work(JOBS_EACH // SAMPLES)
        for label, (_, read, _) in gauges.items():
            samples[label].append(read())
    fifth = SAMPLES // 5
    for label, (unit, _, must) in gauges.items():
        peaks = {"tenure": max(samples[label][3 * fifth :]), "earlier": max(samples[label][fifth : 3 * fifth])}
        yield Row(f"{JOBS_EACH:,} by {name}: {label}", unit, peaks, over="earlier", must=must)


def _serve(lab: Lab, server: Server, jobs: int) -> None:
    """Each job has an idempotency key. One in ten has to be stopped, and the output of another is read."""
    commands = [lab.sleeper, ["/bin/echo", "hello"], *[["/bin/true"]] * (AT_ONCE - 2)]
    for _ in range(jobs // AT_ONCE):
        starts = [server.send("job/start", spec={"argv": argv}, key=os.urandom(8).hex()) for argv in commands]
        started = [server.result(start)["job"] for start in starts]
        stop = server.send("job/stop", job=started[0])
        server.check_all_empty([server.send("job/wait", job=job) for job in started])
        server.result(stop)
        check(server.call("job/read", job=started[1])["chunks"][0]["data"] == "hello\n", "a job's output was lost")


def _files(home: Path) -> list[int]:
    """The size of each, but for idempotency keys, which are promised for a day."""
    sizes = []
    for path in (path for place in home.iterdir() if place.name != "keys" for path in place.glob("*")):
        with suppress(FileNotFoundError):  # A keeper prunes after it has answered.
            sizes.append(path.lstat().st_size)
    return sizes
