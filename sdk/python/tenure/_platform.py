"""What differs between Linux, macOS and Windows."""

from __future__ import annotations

import os
import select
import signal
import sys
from contextlib import closing, suppress

IS_WINDOWS = sys.platform == "win32"
"""There, a child's pipes cannot be watched, so jobs go through a local server, and end when its stdin closes."""

PROGRAM = "tenure.exe" if IS_WINDOWS else "tenure"


def signal_word(which: int | str) -> int | str:
    """tenure reads a number as Linux does. Elsewhere, the caller's number is given by name."""
    if sys.platform != "linux" and isinstance(which, int):
        with suppress(ValueError):
            return signal.Signals(which).name
    return which


def await_exit(child: int) -> None:
    """Does not reap it."""
    with suppress(ChildProcessError, ProcessLookupError):
        if sys.platform == "darwin":  # It has no `os.waitid` before Python 3.13.
            with closing(select.kqueue()) as queue:
                queue.control([select.kevent(child, select.KQ_FILTER_PROC, fflags=select.KQ_NOTE_EXIT)], 1)
        else:
            os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
