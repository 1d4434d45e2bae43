"""The released version beside today's, as `scripts/released` lays them out."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import pytest

from support.box import Box

WORK = Path(os.environ.get("TENURE_RELEASED", ""))
OLD, NEW = WORK / "old", WORK / "new"

needs_the_release = pytest.mark.skipif("TENURE_RELEASED" not in os.environ, reason="scripts/released runs these")


def install(box: Box) -> str:
    """Gives the path of the released binary. `tenure` on the PATH stays today's."""
    return str(shutil.copy(OLD / "tenure", box.mkdir("/tmp/released")))


def assert_none_gone(old: Iterable[str], new: Iterable[str], sample: str) -> None:
    """`sample` is a released name, which shows that the names were found at all."""
    __tracebackhide__ = True
    released = set(old)
    assert sample in released, f"the release's names were not read: {sorted(released)[:20]}"
    gone = sorted(released - set(new))
    assert not gone, "released, and gone today:\n" + "\n".join(gone)
