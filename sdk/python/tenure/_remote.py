"""Starting jobs through a server, whose connection owns them."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from typing import Any

from ._errors import TenureError, UsageError
from ._front import Capture
from ._job import Job
from ._launch import closed_while_starting, start_error
from ._rpc import Link
from ._tasks import outlast, overlook
from ._types import Output, Result, left_nothing
from ._wire import Json, data_of, text

_READ_BYTES = 1 << 20


class Remote:
    def __init__(self, link: Link, *, is_local: bool = False) -> None:
        self.is_local = is_local
        self.owned: set[str] = set()
        self.under_way: dict[asyncio.Future[Json], Json] = {}
        """The answers to starts that a stop may not find yet, with their specs."""
        self._runs: dict[asyncio.Future[None], Json] = {}
        """The end of each `run` call, with its spec."""
        self._link = link
        self._is_closing = False

    def runs(self, *, only_owned: bool) -> list[asyncio.Future[None]]:
        """A run takes many requests, so it needs the connection for a while after its job has ended."""
        return [over for over, spec in self._runs.items() if not (only_owned and "owner" in spec)]

    def begin_close(self) -> list[asyncio.Future[Json]]:
        """Gives the answers to await before `owned` is whole. A start that waits for a check is left to the lease."""
        self._is_closing = True
        return [answer for answer, spec in self.under_way.items() if not _may_wait(spec)]

    def _answered(self, answer: asyncio.Future[Json]) -> None:
        # Not in `start`, which a close that awaits the same answer may overtake.
        spec = self.under_way.pop(answer)
        if not answer.exception() and _is_new(spec, answer.result()) and "owner" not in spec:
            self.owned.add(answer.result()["job"])

    async def start(self, spec: Json) -> Json:
        if self.is_local:
            # The server's directory is the one that this program had when it was started.
            spec = spec | {"cwd": text(os.path.abspath(data_of(spec.get("cwd", "."))))}
        connection = await self._link.get()
        if self._is_closing:
            raise closed_while_starting()
        answer = connection.send("job/start", spec=spec)
        self.under_way[answer] = spec
        answer.add_done_callback(self._answered)
        try:
            return await asyncio.shield(answer)
        except TenureError as error:
            raise start_error(connection.program, spec, error.code, error.message, error.output) from None
        except asyncio.CancelledError:
            await outlast(answer)
            with suppress(TenureError):
                if _is_new(spec, started := answer.result()):
                    await self._link.finish("job/stop", job=started["job"])
            raise

    async def run(self, spec: Json, input: bytes | None, max_output: int) -> Result:
        self._runs[over := asyncio.get_running_loop().create_future()] = spec
        try:
            return await self._run(spec, input, max_output)
        finally:
            del self._runs[over]
            over.set_result(None)

    async def _run(self, spec: Json, input: bytes | None, max_output: int) -> Result:
        if spec.get("leftovers") == "keep":
            raise UsageError("usage", 'through a server, leftovers="keep" needs `start`, not `run`')
        streams = {"stdout": Capture(max_output), "stderr": Capture(max_output)}
        # Room for all that may be kept of both streams, twice over, since a full log drops much at once.
        spec = {"log_size": 4 * max_output + _READ_BYTES} | spec | ({} if input is None else {"stdin": "pipe"})
        job = Job(self._link, (await self.start(spec))["job"], None, None)
        ending = asyncio.ensure_future(job.wait())
        tasks = [ending, collecting := asyncio.ensure_future(_collect(job, streams, ending))]
        feeding = asyncio.ensure_future(_feed(job, input))
        try:
            await asyncio.wait([*tasks, feeding], return_when=asyncio.FIRST_COMPLETED)
            if feeding.done():
                feeding.result()
            has_gap, report = await collecting, await ending
        except BaseException:
            with suppress(TenureError):
                await job.stop()
            raise
        finally:
            for task in (*tasks, feeding):
                task.cancel()
                task.add_done_callback(overlook)
        if left_nothing(report):
            self.owned.discard(job.id)
        stdout, stderr = streams.values()
        is_cut = has_gap or stdout.is_cut or stderr.is_cut or report.truncated
        return Result(stdout=stdout.data, stderr=stderr.data, truncated=is_cut, report=report)


def _may_wait(spec: Json) -> bool:
    """Whether the start's answer depends on a check, or on another job."""
    return "ready" in spec or spec.get("if_running") in ("reuse", "replace")


def _is_new(spec: Json, started: Json) -> bool:
    """A job that was reused may be someone else's."""
    return not started.get("reused", spec.get("if_running") == "reuse")


async def _feed(job: Job, input: bytes | None) -> None:
    try:
        if input is not None:
            await job.write(input, eof=True)
    except TenureError as error:
        if error.code != "not_running":  # A command need not read its input.
            raise


async def _collect(job: Job, streams: dict[str, Capture], ending: asyncio.Future[Any]) -> bool:
    """Reads the log until it closes or has a gap, and says whether it had one."""
    cursor = 0
    while True:
        # The log of a job that has ended stays open while spared processes or survivors hold it.
        is_over = ending.done()
        reading: asyncio.Future[Any] = asyncio.ensure_future(
            job.read(cursor, max_bytes=_READ_BYTES, wait=0 if is_over else 30)
        )
        reading.add_done_callback(overlook)
        if not is_over:
            await asyncio.wait([reading, ending], return_when=asyncio.FIRST_COMPLETED)
            if not reading.done():
                reading.cancel()
                continue
        output: Output = await reading
        if output.dropped_bytes:
            return True
        for chunk in output.chunks:
            streams[chunk.stream].add(chunk.data)
        if output.closed or (is_over and not output.chunks):
            return False
        cursor = output.cursor
