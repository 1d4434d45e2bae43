"""A shell that keeps its state between commands. That state is in the workspace's server; this passes calls on."""

from __future__ import annotations

import asyncio
import dataclasses
import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

from ._bridge import methods_in_any_loop
from ._errors import TenureError, UsageError
from ._job import Job, proved
from ._rpc import Connection, Link
from ._schema import ShellResult
from ._tasks import outlast
from ._wire import Duration, Json, Word, decode, duration, text


@methods_in_any_loop
class Shell:
    """From `Workspace.shell`. Its directory, variables, functions and options last, and each command is a job."""

    def __init__(self, link: Link, params: Json, on_close: Callable[[Shell], None]) -> None:
        self._link, self._params, self._on_close = link, params, on_close
        self._opened: tuple[Connection, asyncio.Future[Json]] | None = None
        self._is_closed = self._was_lost = False
        self._host = os.getpid()
        self._unheard: dict[str, asyncio.Future[Json]] = {}
        """Results that came just as their wait was cancelled. They are for the next."""

    async def __aenter__(self) -> Shell:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _open(self) -> tuple[Connection, int]:
        connection = None if self._is_closed else await self._link.get()
        if connection is None or self._is_closed:
            raise UsageError("usage", "the shell is closed")
        # The local server is started anew if it was killed, and for each event loop.
        if self._opened is None or self._opened[0] is not connection:
            self._was_lost, self._unheard = self._opened is not None, {}
            self._opened = connection, connection.send("shell/open", **self._params)
        try:
            return connection, (await asyncio.shield(self._opened[1]))["shell"]
        except TenureError:
            self._opened = None
            raise

    async def run(
        self,
        command: str | bytes,
        *,
        cwd: Word | None = None,
        timeout: Duration | None = 120,
        yield_after: Duration | None = None,
        max_output: int | str | None = None,
        input: Literal["none", "pipe", "terminal"] = "none",
        on_output: Callable[[str], object] | None = None,
    ) -> ShellResult:
        """Runs a command until it ends, needs input or yields. A failure or a timeout is a result, not an exception.

        `on_output` gets all of the output as its lines come, and may be async. A cancellation goes on once all that
        the command started has ended.
        """
        connection, shell = await self._open()
        starting = connection.send(
            "shell/start",
            shell=shell,
            command=text(command),
            cwd=None if cwd is None else text(cwd),
            timeout=0 if timeout is None else duration(timeout, least=0.001),
            max_output=max_output,
            input=input,
            stream=on_output is not None,
        )
        try:
            return await self._follow(
                connection, shell, (await asyncio.shield(starting))["job"], yield_after, on_output
            )
        except BaseException:
            # A forked child that exits through `asyncio.run` cancels its copies of the parent's tasks.
            if os.getpid() == self._host and not connection.lost:
                await self._end(connection, shell, starting)
            raise

    async def _end(self, connection: Connection, shell: int, starting: asyncio.Future[Json]) -> None:
        await outlast(starting)
        with suppress(TenureError):
            job = starting.result()["job"]
            self._unheard.pop(job, None)
            # The wait's answer comes once the shell has the command's changes.
            ending = [connection.send("job/stop", job=job), connection.send("shell/wait", shell=shell, job=job)]
            await outlast(*ending)

    async def wait(
        self, job: str, *, yield_after: Duration | None = None, on_output: Callable[[str], object] | None = None
    ) -> ShellResult:
        """What a command has done since its last result. Cancelling this leaves the command running."""
        return await self._follow(*await self._open(), job, yield_after, on_output)

    async def _follow(
        self,
        connection: Connection,
        shell: int,
        job: str,
        yield_after: Duration | None,
        on_output: Callable[[str], object] | None,
    ) -> ShellResult:
        params: Json = {"shell": shell, "job": job, "stream": on_output is not None}
        answer: Json = {"result": None}
        params["yield_after"] = duration(yield_after)
        try:
            while not answer["result"]:
                unheard = self._unheard.pop(job, None)
                request = unheard or connection.send("shell/wait", **params)
                answer = await asyncio.shield(request)
                if on_output and answer["streamed"] and inspect.isawaitable(called := on_output(answer["streamed"])):
                    await called
        except BaseException:
            if os.getpid() == self._host:
                await outlast(connection.send("shell/withdraw", shell=shell, job=job), request)
                if not request.exception() and request.result()["result"]:
                    self._unheard[job] = request
            raise
        result = decode(ShellResult, answer["result"])
        if self._was_lost:
            self._was_lost = False
            return dataclasses.replace(
                result, warnings=["the shell's state was lost with its server", *result.warnings]
            )
        return result

    def job(self, job: str) -> Job:
        """The job of a result, to `write` to or to `stop`."""
        return Job(self._link, job, None, None)

    async def close(self) -> None:
        """Ends what it left running, and forgets its state. Raises NotStoppedError unless that is proved."""
        if self._is_closed or os.getpid() != self._host:
            return
        self._is_closed = True
        self._on_close(self)
        if self._opened is None or self._opened[0].lost or self._opened[0].loop is not asyncio.get_running_loop():
            return
        connection, opening = self._opened
        was_cancelled = await outlast(opening)
        if not opening.exception():
            was_cancelled |= await outlast(closing := connection.send("shell/close", shell=opening.result()["shell"]))
            proved(closing.result())
        if was_cancelled:
            raise asyncio.CancelledError


async def close_all(shells: list[Shell]) -> None:
    """Side by side, so that their graces do not add up."""
    closing = [asyncio.ensure_future(shell.close()) for shell in shells]
    if await outlast(*closing):
        raise asyncio.CancelledError
    for closed in closing:
        closed.result()
