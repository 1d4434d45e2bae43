"""Reaching into the state directory, for tests of what tenure does when it finds something odd there."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from support.box import Box
from support.waiting import until


def live_record(box: Box, job: str) -> Path:
    return box.state / "live" / job


def edit_header(record: Path, change: Callable[[Any], object]) -> None:
    """Rewrites the first line in place: the file is also the job's lock."""
    first, rest = record.read_text().split("\n", 1)
    header = json.loads(first)
    change(header)
    record.write_text(f"{json.dumps(header)}\n{rest}")


def await_open(pid: int, *paths: Path) -> None:
    """Waits until a process has all these files open."""
    __tracebackhide__ = True

    def has_all() -> bool:
        with contextlib.suppress(FileNotFoundError):
            return set(paths) <= {link.readlink() for link in Path(f"/proc/{pid}/fd").iterdir()}
        return False

    until(has_all, f"process {pid} to open {paths}")
