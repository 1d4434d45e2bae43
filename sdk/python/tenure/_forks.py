"""Pipes whose reader must get end of file when we close them, even if another thread has forked a lasting child."""

from __future__ import annotations

import os
import threading
import weakref
from typing import IO

postponed = threading.RLock()
"""`os.fork` waits while another thread holds this."""

private: weakref.WeakSet[IO[bytes]] = weakref.WeakSet()
"""A forked child does not get these. Make, add and close them while forks are postponed."""


def blank(file: IO[bytes]) -> None:
    """Replaced and not closed, since an event loop still has the number. Below 3 it may be a new command's stdio."""
    if not file.closed and file.fileno() > 2:
        with open(os.devnull, "r+b", 0) as null:
            os.dup2(null.fileno(), file.fileno(), inheritable=False)


def _in_child() -> None:
    postponed.release()
    while private:
        blank(private.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=postponed.acquire, after_in_parent=postponed.release, after_in_child=_in_child)
