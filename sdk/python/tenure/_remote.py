"""Starting jobs through a server, whose connection owns them."""

from __future__ import annotations

import asyncio
import functools
import os
from contextlib import suppress
from typing import Any

from ._errors import TenureError, UsageError
from ._job import WRITE_BYTES, Job, chunks_of
from ._launch import closed_while_starting, start_error
from ._output import Collector
from ._rpc import Connection, Link
from ._schema import Output, Report
from ._tasks import outlast, overlook
from ._types import Result, left_nothing
from ._wire import Json, data_of, decode, text

_READ_BYTES = 1 << 20


class Remote:
    def __init__(self, link: Link, *, is_local: bool = False) -> None:
        self.is_local = is_local
        self.owned: set[str] = set()
        self.under_way: dict[asyncio.Future[Json], Json] = {}
        """The answers to starts that a stop may not find yet, with their specs."""
        self.runs: set[asyncio.Future[None]] = set()
        """The end of each `run` call. It needs the connection for a while after its job has ended."""
        self._link = link
        self._is_closing = False

    def begin_close(self) -> list[asyncio.Future[Json]]:
        """Gives the answers to await before `owned` is whole. A start that waits for a check is left to the lease."""
        self._is_closing = True
        return [answer for answer, spec in self.under_way.items() if not _may_wait(spec)]

    def _answered(self, answer: asyncio.Future[Json]) -> None:
        # Not in `start`, which a close that awaits the same answer may overtake.
        spec = self.under_way.pop(answer)
        if not answer.exception() and _is_new(spec, answer.result()) and "owner" not in spec:
            self.owned.add(answer.result()["job"])

    async def _connection_for(self, spec: Json) -> Connection:
        if self.is_local:
            # The server's directory is the one that this program had when it was started.
            spec["cwd"] = text(os.path.abspath(data_of(spec.get("cwd", "."))))
        connection = await self._link.get()
        if self._is_closing:
            raise closed_while_starting()
        return connection

    def _expect(self, answer: asyncio.Future[Json], spec: Json) -> None:
        self.under_way[answer] = spec
        answer.add_done_callback(self._answered)

    async def start(self, spec: Json) -> Json:
        connection = await self._connection_for(spec)
        self._expect(answer := connection.send("job/start", spec=spec), spec)
        request = connection.last_request
        try:
            return await asyncio.shield(answer)
        except TenureError as error:
            raise start_error(connection.program, spec, error.code, error.message, error.output) from None
        except asyncio.CancelledError:
            if connection.lost:  # Also in a forked child, which would wait for ever.
                raise
            connection.cancel(request)
            await outlast(answer)
            with suppress(TenureError):
                if _is_new(spec, started := answer.result()):
                    await self._link.finish("job/stop", job=started["job"])
            raise

    async def run(self, spec: Json, input: bytes | None, output: Collector) -> Result[Any]:
        self.runs.add(over := asyncio.get_running_loop().create_future())
        try:
            spec = spec | ({} if input is None else {"stdin": "pipe"})
            connection = await self._connection_for(spec)
            if connection.offers("job/run"):
                report = await self._run(connection, spec, input, output)
            else:
                report = await self._run_from_log(spec, input, output)
        finally:
            self.runs.remove(over)
            over.set_result(None)
        if left_nothing(report):
            self.owned.discard(report.job)
        return output.result(report)

    async def _run(self, connection: Connection, spec: Json, input: bytes | None, output: Collector) -> Report:
        # A callback gets every byte, so the server must not cut.
        cut = {} if output.on_output else {"max_output": output.max_output, "max_tail": output.max_tail}
        answer = connection.send("job/run", spec=spec, **cut)
        request = connection.last_request
        self._expect(started := connection.loop.create_future(), spec)
        answer.add_done_callback(lambda _: None if started.done() else started.set_exception(closed_while_starting()))

        def listen(method: str, params: Json) -> None:
            if method == "run/started":
                started.set_result(params)
            elif method == "run/output":
                output.add(params["stream"], data_of(params["data"]))

        connection.listeners[request] = listen
        output.hold = functools.partial(connection.hold, request)
        feeding = None if input is None else asyncio.ensure_future(_write(connection, request, input))
        try:
            await output.deliver_until(answer)
        except BaseException:
            output.abandon()
            if not connection.lost:
                connection.cancel(request)
                await outlast(answer)
                with suppress(TenureError):
                    if not left_nothing(report := decode(Report, answer.result()["report"])):
                        await self._link.finish("job/stop", job=report.job)
                    self.owned.discard(report.job)
            raise
        finally:
            del connection.listeners[request]
            if feeding:
                feeding.cancel()
                feeding.add_done_callback(overlook)
        if feeding and feeding.done():
            feeding.result()
        try:
            result = answer.result()
        except TenureError as error:
            raise start_error(connection.program, spec, error.code, error.message, error.output) from None
        for name, capture in output.streams.items():
            capture.omitted += result[f"{name}_omitted"]
        return decode(Report, result["report"])

    async def _run_from_log(self, spec: Json, input: bytes | None, output: Collector) -> Report:
        """For a server that has no `job/run`."""
        if spec.get("leftovers") == "keep":
            raise UsageError("usage", 'through this older server, leftovers="keep" needs `start`, not `run`')
        # Room for all that may be kept of both streams, twice over, since a full log drops much at once.
        spec = {"log_size": 4 * (output.max_output + output.max_tail) + _READ_BYTES} | spec
        job = Job(self._link, (await self.start(spec))["job"], None, None)
        ending = asyncio.ensure_future(job.wait())
        both = asyncio.gather(_collect(job, output, ending), ending)
        tasks: list[asyncio.Future[Any]] = [both, feeding := asyncio.ensure_future(_feed(job, input))]
        feeding.add_done_callback(lambda _: feeding.cancelled() or not feeding.exception() or both.cancel())
        try:
            await output.deliver_until(both)
            if feeding.done():
                feeding.result()
            return both.result()[1]
        except BaseException:
            with suppress(TenureError):
                await job.stop()
            raise
        finally:
            for task in tasks:
                task.cancel()
                task.add_done_callback(overlook)


def _may_wait(spec: Json) -> bool:
    """Whether the start's answer depends on a check, or on another job."""
    return "ready" in spec or spec.get("if_running") in ("reuse", "replace")


def _is_new(spec: Json, started: Json) -> bool:
    """A job that was reused may be someone else's."""
    return not started.get("reused", spec.get("if_running") == "reuse")


async def _write(connection: Connection, request: int, input: bytes) -> None:
    view = memoryview(input).cast("B")
    try:
        for at in range(0, len(view) or 1, WRITE_BYTES):
            piece, is_last = text(bytes(view[at : at + WRITE_BYTES])), at + WRITE_BYTES >= len(view)
            await connection.call("run/write", request=request, data=piece, eof=is_last)
    except TenureError as error:
        # A command need not read its input. After any other failure it would wait for the rest.
        if error.code not in ("not_running", "shutting_down", "disconnected"):
            connection.cancel(request)
            raise


async def _feed(job: Job, input: bytes | None) -> None:
    try:
        if input is not None:
            await job.write(input, eof=True)
    except TenureError as error:
        if error.code != "not_running":  # A command need not read its input.
            raise


async def _collect(job: Job, collector: Collector, ending: asyncio.Future[Any]) -> None:
    cursor, flowing = 0, asyncio.Event()
    flowing.set()
    collector.hold = lambda is_held: flowing.clear() if is_held else flowing.set()
    while await flowing.wait():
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
        for chunk in chunks_of(output):
            collector.add(chunk.stream, chunk.data, chunk.dropped_bytes)
        if output.closed or (is_over and not output.chunks):
            return
        cursor = output.cursor
