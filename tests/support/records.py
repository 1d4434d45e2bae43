"""Reaching into the state directory, for tests of what tenure does when it finds something odd there."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from support.box import Box


def live_record(box: Box, job: str) -> Path:
    return box.state / "live" / job


def edit_header(record: Path, change: Callable[[Any], object]) -> None:
    """Rewrites the first line in place: the file is also the job's lock."""
    first, rest = record.read_text().split("\n", 1)
    header = json.loads(first)
    change(header)
    record.write_text(f"{json.dumps(header)}\n{rest}")
