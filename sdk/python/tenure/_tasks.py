"""Cleaning up in a task that has been cancelled."""

from __future__ import annotations

import asyncio
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any


def shielded() -> AbstractContextManager[object]:
    """In a cancelled scope, anyio cancels a task again at every turn of the loop, unless it is in one of these."""
    scope = getattr(sys.modules.get("anyio"), "CancelScope", None)
    try:
        return scope(shield=True) if scope and asyncio.current_task() else nullcontext()
    except RuntimeError:  # A forked child has no running loop.
        return nullcontext()


async def outlast(*futures: asyncio.Future[Any]) -> bool:
    """Waits for all, however often the caller is cancelled meanwhile, and says whether it was.

    Their exceptions count as seen. Give it only what has a deadline of its own.
    """
    was_cancelled = False
    while pending := [future for future in futures if not future.done()]:
        try:
            with shielded():
                await asyncio.wait(pending)
        except asyncio.CancelledError:
            was_cancelled = True
    for future in futures:
        overlook(future)
    return was_cancelled


def overlook(future: asyncio.Future[Any]) -> None:
    """Keeps asyncio from logging a failure that nobody is waiting for."""
    if not future.cancelled():
        future.exception()
