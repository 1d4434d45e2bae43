"""Waiting for things to happen, and for things not to."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE = float(os.environ.get("TENURE_TEST_PATIENCE", 20))
"""Seconds for anything that should take a moment. To show that tenure does not wait something out, make it 10m."""


def until(condition: Callable[[], T | None], what: str, patience: float = PATIENCE) -> T:
    """Returns the condition's first true value."""
    __tracebackhide__ = True
    deadline = time.monotonic() + patience
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {patience:g}s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def settle(seconds: float = 0.25) -> None:
    """Gives a mistake time to happen. Use it only before asserting that nothing changed."""
    time.sleep(seconds)
