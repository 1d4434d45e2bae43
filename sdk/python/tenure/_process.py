"""A job that stands in for an asyncio subprocess."""

from __future__ import annotations

import asyncio
import concurrent.futures
import os
import signal
import subprocess
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Any, cast

from ._bridge import methods_in_any_loop
from ._job import Job
from ._launch import Launch
from ._platform import signal_word
from ._popen import Keywords
from ._rpc import Link
from ._schema import Report
from ._tasks import outlast
from ._wire import Duration, Json


class ProcessFront(asyncio.subprocess.SubprocessStreamProtocol):
    """A `tenure run` whose stdio is the caller's."""

    def __init__(self, spec: Json, limit: int) -> None:
        self.loop = asyncio.get_running_loop()
        super().__init__(limit, self.loop)
        self.launch = Launch(["run"], spec)
        self.environment = os.environ.copy()
        """It says where the job's record is, and the caller may change its own later."""
        self.transport: asyncio.SubprocessTransport | None = None
        self.began: asyncio.Future[None] = self.loop.create_future()
        self.exited: asyncio.Future[None] = self.loop.create_future()
        self.done: asyncio.Future[None] = self.loop.create_future()
        self._status: int | None = None

    async def _execute(self, keywords: Keywords) -> tuple[asyncio.SubprocessTransport, Any]:
        return await self.loop.subprocess_exec(lambda: self, *self.launch.argv, **keywords.for_asyncio(self.launch))

    async def spawn(self, keywords: Keywords) -> None:
        with keywords.files:
            await self._spawn(keywords)

    async def _spawn(self, keywords: Keywords) -> None:
        launch = self.launch
        self.loop.add_reader(launch.events.fileno(), self._hear)
        # Cancelling asyncio's spawn would KILL the front, and leave nobody to wait for.
        was_cancelled = await outlast(spawning := asyncio.ensure_future(self._execute(keywords)))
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
            await keywords.executed(self.exited)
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
        if launch.leader and not self.exited.done():
            self.exited.set_result(None)
        if self._status is not None and not launch.has_more_to_say(self._status):
            self._finish()

    def _finish(self) -> None:
        if not self.done.done():
            self.loop.remove_reader(self.launch.events.fileno())
            self.launch.close()
            self.done.set_result(None)
        for stage in (self.began, self.exited):
            if not stage.done():
                stage.set_result(None)


@methods_in_any_loop
class Process(asyncio.subprocess.Process):
    """As asyncio's. `pid` is the command's own, and `terminate`, `kill` and `wait` cover the whole job."""

    def __init__(self, front: ProcessFront, link: Link | None) -> None:
        super().__init__(cast(asyncio.SubprocessTransport, front.transport), front, front.loop)
        self.pid = cast(int, front.launch.pid)
        self.job_id = cast(str, front.launch.job)
        self._front = front
        self._link = link
        self._killed: concurrent.futures.Future[None] | None = None

    @property
    def report(self) -> Report | None:
        """None until the job has ended."""
        return self._front.launch.report

    async def wait(self) -> int:
        code = await super().wait()
        await asyncio.shield(self._front.done)
        if self._killed:
            await asyncio.shield(asyncio.wrap_future(self._killed))
        return code

    async def wait_for_exit(self) -> int:
        """Waits for the command's own process only, and gives its exit code, or minus the signal that it died of."""
        await asyncio.shield(self._front.exited)
        leader = self._front.launch.leader
        return await self.wait() if leader is None or leader.returncode is None else leader.returncode

    async def wait_for_end(self) -> Report:
        """Waits until the whole job has ended, also members that were kept."""
        await asyncio.shield(self._front.done)
        if self.report is None:
            raise self._front.launch.error(self.returncode, b"")
        if self.report.outcome != "kept":
            return self.report
        async with self._job() as job:
            return await job.wait()

    async def stop(self, *, grace: Duration | None = None) -> Report:
        """Ends the job, as `Job.stop` does."""
        async with self._job() as job:
            report = await job.stop(grace=grace)
        await asyncio.shield(self._front.done)
        return report

    @asynccontextmanager
    async def _job(self) -> AsyncIterator[Job]:
        """Without a workspace to close it later, a server stays for one call only."""
        async with nullcontext(self._link) if self._link else Link(None) as link:
            yield Job(link, self.job_id, None, None)

    def terminate(self) -> None:
        """Starts the stop ladder: TERM, and KILL after the job's grace."""
        super().terminate()
        if signal.getsignal(signal.SIGTERM) == signal.SIG_IGN:
            self._front.launch.release()

    def kill(self) -> None:
        """KILL for every member. It needs no event loop."""
        self.send_signal(signal.SIGKILL)

    def send_signal(self, number: int, /) -> None:
        if number == signal.SIGTERM:
            self.terminate()
        elif self.returncode is not None or number not in (signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT):
            super().send_signal(number)
        elif number != signal.SIGKILL:
            # The front cannot pass these on. This waits, so that a CONT cannot overtake a STOP.
            with suppress(OSError):
                self._tenure("signal", self.job_id, str(signal_word(number))).wait()
        elif self._killed is None:
            self._kill()

    def _tenure(self, *words: str) -> subprocess.Popen[bytes]:
        null = subprocess.DEVNULL
        argv, env = [self._front.launch.program, *words], self._front.environment
        return subprocess.Popen(argv, env=env, stdin=null, stdout=null, stderr=null, start_new_session=True)

    def _kill(self) -> None:
        """A job that `tenure stop` cannot find, or a machine that cannot start it, leaves only the ladder."""
        try:
            stop = self._tenure("stop", "--grace", "0", self.job_id)
        except OSError:
            self.terminate()
            return
        killed: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._killed = killed

        def reap() -> None:
            try:
                if stop.wait() != 0:
                    self._front.loop.call_soon_threadsafe(self._front.end)
            except RuntimeError:  # The loop has closed.
                self._front.launch.release()
            finally:
                killed.set_result(None)

        try:
            threading.Thread(target=reap, name="tenure-kill", daemon=True).start()
        except RuntimeError:  # Python is exiting.
            reap()
