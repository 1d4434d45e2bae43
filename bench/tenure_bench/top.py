"""What `tenure top` costs while nothing happens."""

import time
from collections.abc import Iterator

from . import procfs
from .lab import Lab, check, until
from .table import Row, percent

JOBS = 200
SECONDS = 20  # Long enough to hold the looks that come only every five and ten seconds.


def idle(lab: Lab) -> Iterator[Row]:
    for _ in range(JOBS):
        lab.start(lab.sleeper, "-w", "bench")
    lab.await_workers(JOBS)
    for size in ("80x24", "200x60"):
        yield Row(f"of a core, at {size}", percent, {"tenure": _share(lab, size)}, must=0.01)
    lab.stop_jobs()


def _share(lab: Lab, size: str) -> float:
    viewer = lab.start([lab.tenure, "top", "-w", "bench"], "-w", "viewer", "--pty", "--size", size)

    def screen() -> str:
        return lab.output(lab.tenure, "screen", viewer)

    until(lambda: f"{JOBS} jobs" in screen() and " 0% " in screen(), "top to show the jobs")
    (pid,) = (pid for pid, name in procfs.names().items() if name == "tenure")
    began, before = time.monotonic(), procfs.cpu_seconds(pid)
    time.sleep(SECONDS)
    share = (procfs.cpu_seconds(pid) - before) / (time.monotonic() - began)
    check(share > 0, "top did not look at the jobs")
    lab.output(lab.tenure, "stop", viewer)
    return share
