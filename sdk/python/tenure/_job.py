"""A background job."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from . import _binary
from ._bridge import methods_in_any_loop
from ._errors import NotStoppedError
from ._platform import signal_word
from ._rpc import Link
from ._schema import JobInfo, Leader, Output, Probed, Report, Screen, Stopped
from ._types import is_clean
from ._values import Chunk
from ._wire import Duration, Json, decode, duration, text

WRITE_BYTES = 256 << 10
_PASTE_BYTES = 1 << 20


def proved(answer: Json) -> Stopped:
    """The answer to a stop, if everything that was to end has ended."""
    stopped = decode(Stopped, answer)
    if stopped.success:
        return stopped
    failed = (job for job in stopped.jobs if not is_clean(job))
    left = [f"{job.job} is {job.outcome}" for job in failed]
    left += [f"{job} was skipped" for job in stopped.skipped]
    error = NotStoppedError("not_stopped", f"the stop did not succeed: {', '.join(left[:5]) or stopped.outcome}")
    error.stopped = stopped
    raise error


def chunks_of(output: Output) -> list[Chunk]:
    """With the loss on the first."""
    if not output.dropped_bytes:
        return output.chunks
    first, *rest = output.chunks or [Chunk(stream="stdout", data=b"")]
    return [Chunk(stream=first.stream, data=first.data, dropped_bytes=output.dropped_bytes), *rest]


@methods_in_any_loop
class Job:
    """From `Workspace.start` or `Workspace.job`. Cancelling one of these calls leaves the job running."""

    def __init__(self, link: Link, id: str, name: str | None, port: int | None) -> None:
        self.id = id
        self.name = name
        self.port = port
        """Its `$PORT`."""
        self._link = link
        self._writing = asyncio.Lock()

    def __repr__(self) -> str:
        return f"<tenure.Job {self.id}{f' {self.name!r}' if self.name else ''}>"

    async def _call(self, method: str, **params: Any) -> Json:
        return await self._link.call(f"job/{method}", job=self.id, **params)

    async def _wait(self, what: str, timeout: Duration | None) -> Json:
        params = {"job": self.id, "for": what, "timeout": duration(timeout)}
        connection = await self._link.get()
        return await (connection.share if timeout is None else connection.call)("job/wait", **params)

    async def info(self) -> JobInfo:
        """Its state and processes now."""
        return decode(JobInfo, (await self._call("list"))["jobs"][0])

    async def wait(self, *, timeout: Duration | None = None) -> Report:
        """Waits until the whole job has ended."""
        return decode(Report, (await self._wait("end", timeout))["report"])

    async def wait_for_end(self, *, timeout: Duration | None = None) -> Report:
        """The same as `wait`, by the name that means the same in every language."""
        return await self.wait(timeout=timeout)

    async def wait_for_exit(self, *, timeout: Duration | None = None) -> Leader | None:
        """Waits until the command's own process has exited. None if its status is unknown."""
        leader = (await self._wait("exit", timeout))["leader"]
        return decode(Leader, leader) if leader else None

    async def wait_for(self, check: str, *, timeout: Duration | None = None) -> None:
        """Waits until a check such as "port:8000" or "log:REGEX" passes. "ready" is the job's own."""
        await self._wait(check, timeout)

    async def probe(
        self, check: str, *, http_status: int | str | None = None, timeout: Duration | None = None
    ) -> Probed:
        """Runs a check once. A bad answer is a result, not an exception."""
        params = {"check": check, "http_status": http_status, "timeout": duration(timeout, least=0.001)}
        return decode(Probed, await self._link.call("process/probe", job=self.id, **params))

    async def stop(self, *, grace: Duration | None = None) -> Report:
        """Ends the job. Can be repeated. Raises NotStoppedError unless it is proved to have ended."""
        return proved(await self._link.finish("job/stop", job=self.id, grace=duration(grace))).jobs[-1]

    async def signal(self, signal: int | str, *, members: bool = False) -> None:
        """Signals the command's own process, or every member."""
        await self._call("signal", signal=signal_word(signal), members=members)

    async def restart(self) -> JobInfo:
        """Ends the processes of a job that was started with `restart`, and runs its command again."""
        return decode(JobInfo, await self._call("restart"))

    async def read(
        self,
        after: int = 0,
        *,
        lines: int | None = None,
        max_bytes: int | None = None,
        wait: Duration | None = None,
        plain: bool = False,
    ) -> Output:
        """The log after a cursor, or its last `lines`. If there is nothing yet, waits up to `wait` for something."""
        params = {"lines": lines, "max_bytes": max_bytes, "wait": duration(wait), "plain": plain}
        return decode(Output, await self._call("read", after=after or None, **params))

    async def follow(self, after: int = 0, *, until_exit: bool = False) -> AsyncIterator[Chunk]:
        """The log as it is written, until the job ends, or with `until_exit` until the command's own process has.

        A chunk's `dropped_bytes` counts what the log lost before it. A loss that nothing follows is an empty chunk.
        """
        until = "exit" if until_exit else None
        if until and not (connection := await self._link.get()).offers("job/run"):
            raise _binary.lacks(connection.program, "follow(until_exit=True)")
        while True:
            answer = await self._call("read", after=after or None, wait=30, until=until)
            output = decode(Output, answer)
            for chunk in chunks_of(output):
                yield chunk
            if output.closed:
                return
            after = output.cursor
            if until == "exit" and answer.get("until") is not None:
                until = answer["until"]

    async def write(
        self, data: bytes | str = b"", *, paste: bool = False, enter: bool = False, eof: bool = False
    ) -> None:
        """Input for a job with `pty=True` or `stdin="pipe"`. Returns when the job has taken it.

        `paste` sends up to 1 MiB in brackets, if the program has asked for them. `enter` then presses Enter, after a
        pause that tells it from pasted text.
        """
        view = memoryview(data.encode() if isinstance(data, str) else data).cast("B")
        # A paste is one call. One byte over the limit is enough to have it refused.
        size, view = (_PASTE_BYTES + 1, view[: _PASTE_BYTES + 1]) if paste else (WRITE_BYTES, view)
        async with self._writing:
            for at in range(0, len(view) or 1, size):
                is_last = at + size >= len(view)
                flags = {"paste": paste or None, "enter": (enter and is_last) or None, "eof": eof and is_last}
                await self._call("write", data=text(bytes(view[at : at + size])), **flags)

    async def resize(self, columns: int, rows: int) -> None:
        await self._call("resize", size=f"{columns}x{rows}")

    async def screen(
        self, *, until: str | None = None, settle: Duration | None = None, timeout: Duration | None = None
    ) -> Screen:
        """The terminal as drawn, once the regular expression `until` is on it and it has been still for `settle`."""
        answer = await self._call("screen", until=until, settle=duration(settle), timeout=duration(timeout))
        return decode(Screen, answer)
