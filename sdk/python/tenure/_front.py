"""A `tenure run` or `tenure start` whose output is captured. One state machine serves blocking and async callers."""

from __future__ import annotations

import asyncio
import functools
import os
import selectors
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import IO, Any, Protocol

from . import _forks
from ._errors import TenureError
from ._launch import Launch, pipe
from ._output import Collector
from ._platform import await_exit
from ._types import Result
from ._wire import Json

if sys.platform != "win32":
    import fcntl
    import termios


class Watcher(Protocol):
    """The part of an event loop that a front needs."""

    def add_reader(self, fd: int, callback: Callable[[], None], /) -> None: ...
    def add_writer(self, fd: int, callback: Callable[[], None], /) -> None: ...
    def remove_reader(self, fd: int, /) -> object: ...
    def remove_writer(self, fd: int, /) -> object: ...


class Front:
    """It is done when the front has exited, not when its pipes close: a forked child may hold those for ever."""

    def __init__(
        self,
        command: list[str],
        spec: Json,
        watcher: Watcher,
        on_done: Callable[[], object],
        input: bytes | None,
        output: Collector,
    ) -> None:
        self.output = output
        self._complaint = b""
        """The start of stderr, which may be tenure's own."""
        self.is_done = False
        self._watcher, self._on_done = watcher, on_done
        self._input = memoryview(b"" if input is None else input).cast("B")
        self._stdin: IO[bytes] | None = None
        self._pidfd: int | None = None
        self._waiter: threading.Thread | None = None
        self._readers: set[int] = set()
        self._streams: dict[int, str] = {}
        """Those that have not ended."""

        # Popen too waits for the end of a pipe.
        with _forks.postponed, ExitStack() as undo:
            self.launch = launch = Launch(command, spec)
            undo.callback(launch.close)
            stdin: IO[bytes] | int = subprocess.DEVNULL
            if input is not None:
                stdin, self._stdin = pipe(launch.theirs, launch.ours)
                _forks.private.add(self._stdin)
            stdout, stderr = self._pipe_to("stdout"), self._pipe_to("stderr")
            try:
                self._child = subprocess.Popen(
                    launch.argv, stdin=stdin, stdout=stdout, stderr=stderr, pass_fds=launch.pass_fds
                )
            except OSError as cause:
                raise launch.cannot_execute(cause) from None
            launch.handed_over()
            self._exit = self._exit_notice()
            undo.pop_all()

        self._watch(self._exit, self._exited)
        self._watch(launch.events.fileno(), self._hear)
        self._hold(False)
        output.hold = self._hold
        if self._stdin:
            os.set_blocking(self._stdin.fileno(), False)
            watcher.add_writer(self._stdin.fileno(), self._write)

    def _hold(self, is_held: bool) -> None:
        for fd in self._streams:
            if is_held:
                self._unwatch(fd)
            elif fd not in self._readers:
                self._watch(fd, functools.partial(self._read, fd))

    def _pipe_to(self, stream: str) -> IO[bytes]:
        near, far = pipe(self.launch.ours, self.launch.theirs)
        os.set_blocking(near.fileno(), False)
        self._streams[near.fileno()] = stream
        return far

    def _exit_notice(self) -> int:
        """A descriptor that becomes readable when the front exits."""
        with suppress(AttributeError, OSError):
            self._pidfd = os.pidfd_open(self._child.pid)
            self.launch.ours.callback(os.close, self._pidfd)
            return self._pidfd
        threads = ExitStack()
        near, far = pipe(self.launch.ours, threads)

        def wait() -> None:
            with threads, suppress(BrokenPipeError):
                # Not reaping it keeps its pid from being reused while `end` may still signal it.
                await_exit(self._child.pid)
                far.write(b"!")

        self._waiter = threading.Thread(target=wait, name="tenure-wait", daemon=True)
        self._waiter.start()
        return near.fileno()

    def end(self) -> None:
        """Starts the stop ladder. TERM may be ignored and the lease may be shared, so this uses both."""
        if self.is_done:
            return
        self.launch.release()
        with suppress(ProcessLookupError):
            if self._pidfd is not None:
                signal.pidfd_send_signal(self._pidfd, signal.SIGTERM)
            else:
                self._child.terminate()

    def result(self) -> Result[Any]:
        if self.launch.report is None or self.launch.failure:
            raise self.error()
        return self.output.result(self.launch.report)

    def error(self) -> TenureError:
        return self.launch.error(self.status, self._complaint)

    @property
    def status(self) -> int | None:
        return self._child.returncode

    def _watch(self, fd: int, callback: Callable[[], None]) -> None:
        self._readers.add(fd)
        self._watcher.add_reader(fd, callback)

    def _unwatch(self, fd: int) -> None:
        if fd in self._readers:
            self._readers.remove(fd)
            self._watcher.remove_reader(fd)

    def _read(self, fd: int, size: int = 1 << 16) -> None:
        with suppress(BlockingIOError):
            if not (data := os.read(fd, size)):
                self._unwatch(fd)
                del self._streams[fd]
                return
            if self._streams[fd] == "stderr":
                self._complaint += data[: 4096 - len(self._complaint)]
            if self.launch.job is None and self.output.on_output:
                self.launch.hear()
            # After a failure it is tenure's complaint, and not the command's output.
            if not self.launch.failure or self.launch.is_background:
                self.output.add(self._streams[fd], data)

    def _write(self) -> None:
        assert self._stdin
        try:
            self._input = self._input[self._stdin.write(self._input) or 0 :]
        except BrokenPipeError:
            self._input = self._input[:0]
        if not self._input:
            self._close_stdin()

    def _close_stdin(self) -> None:
        if self._stdin:
            self._watcher.remove_writer(self._stdin.fileno())
            with _forks.postponed:
                self._stdin.close()
            self._stdin = None

    def _hear(self) -> None:
        self.launch.hear()
        if self.launch.is_silent:
            self._unwatch(self.launch.events.fileno())
        self._finish_if_over()

    def _exited(self) -> None:
        self._unwatch(self._exit)
        if self._waiter:
            self._waiter.join()
        self._child.wait()
        self._hear()

    def _finish_if_over(self) -> None:
        if self._exit in self._readers or self.launch.has_more_to_say(self.status):
            return
        for fd in list(self._streams):
            # What is there now, and not all that a survivor may go on to write.
            waiting = int.from_bytes(fcntl.ioctl(fd, termios.FIONREAD, bytes(4)), sys.byteorder)
            self._read(fd, waiting)
        self.close()
        self._on_done()

    def close(self) -> None:
        self.is_done = True
        self.output.hold = lambda _: None
        for fd in list(self._readers):
            self._unwatch(fd)
        self._close_stdin()
        self.launch.close()


class AsyncFront(Front):
    def __init__(self, command: list[str], spec: Json, input: bytes | None, output: Collector) -> None:
        loop = asyncio.get_running_loop()
        self.done: asyncio.Future[None] = loop.create_future()
        super().__init__(command, spec, loop, lambda: self.done.set_result(None), input, output)


class _Selector:
    def __init__(self) -> None:
        self._selector = selectors.PollSelector() if sys.platform == "linux" else selectors.DefaultSelector()

    def add_reader(self, fd: int, callback: Callable[[], None]) -> None:
        self._selector.register(fd, selectors.EVENT_READ, callback)

    def add_writer(self, fd: int, callback: Callable[[], None]) -> None:
        self._selector.register(fd, selectors.EVENT_WRITE, callback)

    def remove_reader(self, fd: int) -> None:
        self._selector.unregister(fd)

    remove_writer = remove_reader

    def see_through(self, front: Front) -> None:
        # An interrupt in the middle of a callback may have left nothing to wait for.
        while not front.is_done and (watched := self._selector.get_map()):
            for key, _ in self._selector.select():
                if key.fd in watched:
                    key.data()
            for _ in front.output.calls(is_last=front.is_done):
                pass


def run_blocking(spec: Json, input: bytes | None, output: Collector) -> Result[Any]:
    selector = _Selector()
    front = Front(["run"], spec, selector, lambda: None, input, output)
    try:
        selector.see_through(front)
    except BaseException:
        # A second interrupt stops the waiting, and the job still ends.
        output.abandon()
        front.end()
        selector.see_through(front)
        raise
    finally:
        front.close()
    return front.result()
