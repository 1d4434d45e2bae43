"""The requests behind `Workspace.up` and `Workspace.env`."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress

from . import _spec
from ._errors import TenureError
from ._rpc import Link
from ._schema import StackUp
from ._tasks import outlast
from ._wire import Json, Word, data_of, decode, text


def caller(env: Mapping[str, Word] | None, extra: Mapping[str, Word] | None, *, is_local: bool) -> Json:
    """The local server's environment is the one that this program had when it was started."""
    given = _spec.environment(os.environ if env is None and is_local else env, extra or {})
    pairs = (data_of(entry).split(b"=", 1) for entry in given.get("env", []))
    return given | {"env": {name.decode(errors="replace"): text(value) for name, value in pairs}}


def _started(up: StackUp) -> list[str]:
    return [entry.job for entry in up.entries if entry.action in ("started", "restarted")]


async def up(link: Link, params: Json, owned: set[str]) -> StackUp:
    """The connection owns what this starts, unless it is detached."""
    connection = await link.get()
    if not params["detach"]:
        link.keep()
    answer, request = connection.send("stack/up", **params), connection.last_request
    try:
        result = decode(StackUp, await asyncio.shield(answer))
    except asyncio.CancelledError:
        if connection.lost:  # Also in a forked child, which would wait for ever.
            raise
        connection.cancel(request)
        await outlast(answer)
        with suppress(TenureError):
            # It had finished before the server heard.
            for job in reversed(_started(decode(StackUp, answer.result()))):
                await outlast(connection.send("job/stop", job=job))
        raise
    if not params["detach"]:
        owned.update(_started(result))
    return result
