"""A job that stands in for an asyncio subprocess."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, cast

from ._errors import TenureError
from ._job import Job
from ._launch import Launch
from ._rpc import Link
from ._tasks import outlast
from ._types import Report
from ._wire import Duration, Json


class ProcessFront(asyncio.subprocess.SubprocessStreamProtocol):
    """A `tenure run` whose stdio is the caller's."""

    def __init__(self, spec: Json, limit: int) -> None:
        self.loop = asyncio.get_running_loop()
        super().__init__(limit, self.loop)
        self.launch = Launch(["run"], spec)
        self.transport: asyncio.SubprocessTransport | None = None
        self.began: asyncio.Future[None] = self.loop.create_future()
        self.done: asyncio.Future[None] = self.loop.create_future()
        self._status: int | None = None

    async def spawn(self, stdio: Mapping[str, Any], pass_fds: list[int]) -> None:
        launch = self.launch
        self.loop.add_reader(launch.events.fileno(), self._hear)
        spawn = self.loop.subprocess_exec(lambda: self, *launch.argv, pass_fds=launch.pass_fds + pass_fds, **stdio)
        # Cancelling asyncio's spawn would KILL the front, and leave nobody to wait for.
        was_cancelled = await outlast(spawning := asyncio.ensure_future(spawn))
        launch.handed_over()
        if spawning.cancelled() or spawning.exception():
            self._finish()
            cause = None if spawning.cancelled() else spawning.exception()
            if isinstance(cause, OSError):
                raise launch.cannot_execute(cause) from None
        transport, _ = spawning.result()
        try:
            if was_cancelled:
                raise asyncio.CancelledError
            await asyncio.shield(self.began)
            if launch.job is None:
                await asyncio.shield(self.done)
                said = await self.stderr.read(4096) if self.stderr else b""
                raise launch.error(self._status, said)
        except BaseException:
            self.end()
            await outlast(self.done)
            transport.close()
            raise

    def end(self) -> None:
        self.launch.release()
        if self.transport and self.transport.get_returncode() is None:
            with suppress(ProcessLookupError):
                self.transport.terminate()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.transport = cast(asyncio.SubprocessTransport, transport)
        if self.launch.was_released:  # While there was nothing to send TERM through.
            self.end()

    def process_exited(self) -> None:
        super().process_exited()
        assert self.transport
        self._status = self.transport.get_returncode()
        self._hear()

    def _hear(self) -> None:
        if self.done.done():
            return
        launch = self.launch
        launch.hear()
        if launch.is_silent:
            self.loop.remove_reader(launch.events.fileno())
        if launch.job is not None and not self.began.done():
            self.began.set_result(None)
        if self._status is not None and not launch.has_more_to_say(self._status):
            self._finish()

    def _finish(self) -> None:
        if not self.done.done():
            self.loop.remove_reader(self.launch.events.fileno())
            self.launch.close()
            self.done.set_result(None)
        if not self.began.done():
            self.began.set_result(None)


class Process(asyncio.subprocess.Process):
    """As asyncio's. `pid` is the command's own, and `terminate`, `kill` and `wait` cover the whole job."""

    def __init__(self, front: ProcessFront, link: Link) -> None:
        super().__init__(cast(asyncio.SubprocessTransport, front.transport), front, front.loop)
        self.pid = cast(int, front.launch.pid)
        self.job_id = cast(str, front.launch.job)
        self._front = front
        self._job = Job(link, self.job_id, None, None)
        self._requests: set[asyncio.Task[None]] = set()

    @property
    def report(self) -> Report | None:
        """None until the job has ended."""
        return self._front.launch.report

    async def wait(self) -> int:
        code = await super().wait()
        await asyncio.shield(self._front.done)
        if self._requests:
            await asyncio.wait(self._requests)
        return code

    async def stop(self, *, grace: Duration | None = None) -> Report:
        """Ends the job, as `Job.stop` does."""
        report = await self._job.stop(grace=grace)
        await asyncio.shield(self._front.done)
        return report

    def terminate(self) -> None:
        """Starts the stop ladder: TERM, and KILL after the job's grace."""
        super().terminate()
        if signal.getsignal(signal.SIGTERM) == signal.SIG_IGN:
            self._front.launch.release()

    def kill(self) -> None:
        """KILL for every member, as soon as the event loop runs."""
        self.send_signal(signal.SIGKILL)

    def send_signal(self, number: int, /) -> None:
        if number == signal.SIGTERM:
            self.terminate()
        elif number not in (signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT):
            super().send_signal(number)
        elif self.returncode is not None:
            raise ProcessLookupError
        else:
            # The front cannot pass these on. CONT goes the same way as STOP, so that it cannot overtake it.
            request = asyncio.ensure_future(self._request(number, set(self._requests)))
            self._requests.add(request)
            request.add_done_callback(self._requests.discard)

    async def _request(self, number: int, earlier: set[asyncio.Task[None]]) -> None:
        if earlier:
            await asyncio.wait(earlier)
        try:
            await (self._job.stop(grace=0) if number == signal.SIGKILL else self._job.signal(number))
        except (TenureError, OSError):
            if number == signal.SIGKILL:
                self._front.end()
