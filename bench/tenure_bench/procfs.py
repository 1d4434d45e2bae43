"""What /proc says. In a measurement's namespace it shows that measurement's processes and no others."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .table import KIB


def names() -> dict[int, str]:
    """The name of each process, zombies included, except for PID 1 and the caller."""
    found = {}
    for pid in {int(entry) for entry in os.listdir("/proc") if entry.isdigit()} - {1, os.getpid()}:
        with suppress(FileNotFoundError, ProcessLookupError):
            found[pid] = Path(f"/proc/{pid}/comm").read_text(errors="replace").removesuffix("\n")
    return found


def _field(path: Path, name: str) -> int:
    fields = dict(line.split(":", 1) for line in path.read_text(errors="replace").splitlines())
    return int(fields[name].split()[0])


def pss(pids: Iterable[int]) -> int:
    return KIB * sum(_field(Path(f"/proc/{pid}/smaps_rollup"), "Pss") for pid in pids)


def peak_rss(pid: int) -> int:
    return KIB * _field(Path(f"/proc/{pid}/status"), "VmHWM")


def cpu_seconds(pid: int) -> float:
    """Of the first thread, to the nanosecond."""
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def context_switches(pids: Iterable[int]) -> int:
    """A thread that wakes has to leave the CPU again, so this goes up with every wake-up."""
    return sum(
        _field(thread / "status", kind)
        for pid in pids
        for thread in Path(f"/proc/{pid}/task").iterdir()
        for kind in ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")
    )
