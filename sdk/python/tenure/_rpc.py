"""A connection to `tenure serve`.

It uses callbacks and futures, and no task: `asyncio.run` cancels every task on its way out, which is just when
workspaces need their connection to clean up.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import subprocess
import weakref
from collections.abc import AsyncGenerator, Callable, Collection, Sequence
from typing import Any, NamedTuple, cast

from . import _binary, _forks
from ._errors import DisconnectedError, TenureError, error_for
from ._tasks import outlast, overlook
from ._wire import Json

PROTOCOL = 1
_MAX_LINE_BYTES = 16 << 20
# A server exits once its jobs have. This is for a command in between, such as ssh, that has hung.
CLOSE_PATIENCE = 10


class _Request(NamedTuple):
    answer: asyncio.Future[Json]
    method: str
    job: object


class Connection(asyncio.SubprocessProtocol):
    def __init__(self, program: str) -> None:
        self.program = program
        self.loop = asyncio.get_running_loop()
        self.lost: TenureError | None = None
        self.last_request = 0
        """The id that `send` last used."""
        self.listeners: dict[int, Callable[[str, Json], None]] = {}
        """By request, for its notifications."""
        self._methods: Collection[str] = ()
        self._held: set[int] = set()
        self._is_paused = False
        self.closer: AsyncGenerator[None, None] | None = None
        self._open: dict[int, _Request] = {}
        self._starts: set[asyncio.Future[Json]] = set()
        self._shared: dict[str, asyncio.Future[Json]] = {}
        self._line = bytearray()
        self._stderr = b""
        self._has_answered = self._is_closing = self._is_inherited = False
        self._exited: asyncio.Future[None] = self.loop.create_future()
        self._over: asyncio.Future[None] = self.loop.create_future()

    @classmethod
    async def open(cls, argv: Sequence[str], *, is_local: bool) -> Connection:
        connection = cls(argv[0])
        try:
            await connection.loop.subprocess_exec(
                lambda: connection, *argv, stderr=subprocess.PIPE, start_new_session=is_local
            )
        except (FileNotFoundError, PermissionError) as cause:
            if is_local:
                raise _binary.cannot_execute(argv[0], cause) from None
            why = f"cannot run {argv[0]}, the command given to connect: {cause.strerror}"
            raise error_for("bad_helper", why) from None
        try:
            hello = await connection.call("initialize")
            if hello.get("protocol", 0) < PROTOCOL:
                raise _binary.too_old(argv[0], f"it speaks protocol {hello.get('protocol')}")
            connection._methods = hello.get("methods", ())
        except BaseException:
            connection._transport.close()
            await outlast(connection._exited)
            raise
        return connection

    def offers(self, method: str) -> bool:
        return method in self._methods

    def send(self, method: str, **params: Any) -> asyncio.Future[Json]:
        """Parameters that are None are left out. Never cancel the future: await it through `asyncio.shield`."""
        self.last_request += 1
        number, answer = self.last_request, self.loop.create_future()
        answer.add_done_callback(overlook)
        params = {name: value for name, value in params.items() if value is not None}
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        line = json.dumps(request, ensure_ascii=False, allow_nan=False).encode() + b"\n"
        if self.lost:
            answer.set_exception(error_for(self.lost.code, self.lost.message))
        elif len(line) > _MAX_LINE_BYTES:
            # The server's refusal would carry no id.
            answer.set_exception(TenureError("too_large", f"the request {method} is larger than 16 MiB"))
        else:
            self._open[number] = _Request(answer, method, params.get("job"))
            self._stdin.write(line)
            self._regulate()
            if method in ("job/start", "job/run", "stack/up"):
                self._starts.add(answer)
                answer.add_done_callback(self._starts.remove)
        return answer

    def cancel(self, request: int) -> None:
        """Its answer still comes. An older server carries on with it."""
        if request in self._open and self.offers("request/cancel"):
            self.send("request/cancel", request=request)

    def hold(self, request: int, is_held: bool) -> None:
        """Whether a run's output comes faster than its callback takes it."""
        if is_held != (request in self._held):
            self._held ^= {request}
            self._regulate()

    def _regulate(self) -> None:
        """Reading pauses only while no other call is open, since the callback may be waiting for that one."""
        others = (number for number, it in self._open.items() if number not in self._held and it.method != "run/write")
        pause = bool(self._held) and not any(others) and not self._is_closing and not self._exited.done()
        if pause != self._is_paused and not self.lost:
            self._is_paused = pause
            stdout = cast(asyncio.ReadTransport, self._transport.get_pipe_transport(1))
            (stdout.pause_reading if pause else stdout.resume_reading)()

    async def call(self, method: str, **params: Any) -> Json:
        return await asyncio.shield(self.send(method, **params))

    async def share(self, method: str, **params: Any) -> Json:
        """For a wait with no deadline. A request cannot be withdrawn, so abandoned ones must not pile up."""
        key = repr((method, params))
        if key not in self._shared:
            self._shared[key] = self.send(method, **params)
            self._shared[key].add_done_callback(lambda _: self._shared.pop(key))
        return await asyncio.shield(self._shared[key])

    def pin(self, job: str, handle: object) -> None:
        """Keeps a job from being pruned for as long as `handle` lives. A server that cannot is no reason to fail."""
        self.send("job/pin", job=job)
        weakref.finalize(handle, self._unpin_soon, job).atexit = False

    def _unpin_soon(self, job: str) -> None:
        """The collector calls this, in any thread and in the middle of anything."""

        def unpin() -> None:
            if not self._stdin.is_closing():
                self.send("job/unpin", job=job)

        if not self.lost:
            with contextlib.suppress(RuntimeError):  # The loop has closed, and the server with it.
                self.loop.call_soon_threadsafe(unpin)

    def open_about(self, jobs: Collection[str]) -> list[asyncio.Future[Json]]:
        return [answer for answer, _, job in self._open.values() if isinstance(job, str) and job in jobs]

    async def close(self) -> None:
        """Returns when the server has exited."""
        if self._is_inherited or (self.lost and self._exited.done()):
            return
        self._is_closing = True
        self._stdin.close()
        self._regulate()
        # A child that C code forked may hold the server's input open. TERM means the same to it as its end.
        nudge = self.loop.call_later(0.25, self._terminate)
        force = self.loop.call_later(CLOSE_PATIENCE, self._transport.close)
        # Its last answers may be read after its exit is seen.
        was_cancelled = await outlast(self._exited, self._over)
        nudge.cancel()
        force.cancel()
        if was_cancelled:
            raise asyncio.CancelledError

    def _terminate(self) -> None:
        # TERM would end a command such as ssh while the job of an open start is still ending behind it.
        if self._starts:
            next(iter(self._starts)).add_done_callback(lambda _: self._terminate())
        elif not self._exited.done() and self._transport.get_returncode() is None:
            self._transport.terminate()

    def disinherit(self) -> None:
        """In a forked child, which must neither speak for its parent nor keep the server alive after it."""
        self._is_inherited = True
        self.lost = DisconnectedError("disconnected", "the connection belongs to the process that forked this one")
        for end in filter(None, map(self._transport.get_pipe_transport, range(3))):
            if file := end.get_extra_info("pipe"):
                _forks.blank(file)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        _connections.add(self)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr = (self._stderr + data)[-4096:]
            return
        *ends, rest = data.split(b"\n")
        for end in ends:
            line, self._line = self._line + end, bytearray()
            self._receive(line)
        self._line += rest
        if len(self._line) > _MAX_LINE_BYTES:
            self._lose("it sent a line of more than 16 MiB")

    def _receive(self, line: bytearray) -> None:
        try:
            message = json.loads(line)
            if "id" not in message:
                self.listeners[message["params"]["request"]](message["method"], message["params"])
                return
            answer = self._open.pop(message["id"]).answer
        except (ValueError, LookupError, TypeError):
            return  # A notification that nobody listens for, or the greeting of a login shell.
        self._regulate()
        self._has_answered = True
        error = message.get("error")
        if isinstance(result := message.get("result"), dict):
            answer.set_result(result)
        elif not isinstance(error, dict) or "data" not in error:
            answer.set_exception(_binary.too_old(self.program, "its answer makes no sense"))
        elif error["data"]["code"] == "unknown_method":
            answer.set_exception(_binary.too_old(self.program, error["message"]))
        else:
            answer.set_exception(error_for(error["data"]["code"], error["message"], None, error["data"].get("output")))

    def process_exited(self) -> None:
        self._exited.set_result(None)
        self._regulate()
        # Its pipes close at once, unless something else holds them.
        self.loop.call_later(1, self.connection_lost, None)

    def connection_lost(self, exc: Exception | None) -> None:
        status = self._transport.get_returncode()
        why = "the connection was closed" if self._is_closing else _binary.last_line(self._stderr)
        self._lose(why or f"it exited with {status}")

    def _lose(self, why: str) -> None:
        if self.lost:
            return
        if self._has_answered:
            self.lost = DisconnectedError("disconnected", f"lost the connection through {self.program}: {why}")
        else:
            self.lost = error_for("bad_helper", f"{self.program} gave no tenure {_binary.VERSION} server: {why}")
        self._transport.close()
        self._over.set_result(None)
        while self._open:
            self._open.popitem()[1].answer.set_exception(error_for(self.lost.code, self.lost.message))


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def _after_fork() -> None:
    while _connections:
        _connections.pop().disinherit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


async def _closer(connection: Connection) -> AsyncGenerator[None, None]:
    """For a workspace that nobody closes. asyncio finishes a generator when it is dropped, or when its loop ends."""
    try:
        yield
    finally:
        await connection.close()


class Link:
    """The way to a workspace's server. The local one is started when first needed, and again if it is lost."""

    def __init__(self, argv: Sequence[str] | None) -> None:
        self.argv = argv
        self.connection: Connection | None = None
        self._closer: AsyncGenerator[None, None] | None = None
        self._handles: weakref.WeakKeyDictionary[object, str] = weakref.WeakKeyDictionary()
        self._turn: tuple[asyncio.AbstractEventLoop, asyncio.Lock] | None = None

    async def __aenter__(self) -> Link:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def get(self) -> Connection:
        loop = asyncio.get_running_loop()
        if self._turn is None or self._turn[0] is not loop:
            self._turn = loop, asyncio.Lock()
        async with self._turn[1]:
            known, is_local = self.connection, self.argv is None
            if known and not (is_local and (known.lost or known.loop is not loop)):
                return known
            # A local server has cleaning up to do after Ctrl-C. A command such as ssh may need the terminal.
            argv = self.argv or [_binary.binary(), "serve", "--stdio"]
            self.connection = connection = await Connection.open(argv, is_local=is_local)
            self._closer = _closer(connection)
            # A connection that owns jobs must not close just because its workspace was dropped.
            connection.closer = None if is_local else self._closer
            await anext(self._closer)
            for handle, job in list(self._handles.items()):
                connection.pin(job, handle)
            return connection

    def keep(self) -> None:
        """The local connection owns jobs too from now on."""
        if self.connection:
            self.connection.closer = self._closer

    def pin(self, job: str, handle: object) -> None:
        """On this connection, if there is one, and on every later one."""
        self._handles[handle] = job
        known = self.connection
        if known and not known.lost and known.loop is asyncio.get_running_loop():
            known.pin(job, handle)

    async def call(self, method: str, **params: Any) -> Json:
        return await (await self.get()).call(method, **params)

    async def insist(self) -> tuple[Connection, bool]:
        """Gets the connection even if the caller is cancelled meanwhile, and says whether it was."""
        was_cancelled = False
        while True:
            was_cancelled |= await outlast(opening := asyncio.ensure_future(self.get()))
            if not opening.cancelled():
                return opening.result(), was_cancelled

    async def finish(self, method: str, **params: Any) -> Json:
        """A request that is made, and answered, before a cancellation goes on."""
        connection, was_cancelled = await self.insist()
        answer = connection.send(method, **params)
        if await outlast(answer) or was_cancelled:
            raise asyncio.CancelledError
        return answer.result()

    async def close(self) -> None:
        if self._turn and self._turn[0] is asyncio.get_running_loop() and self._turn[1].locked():
            # A server that is being started must be closed too.
            await outlast(asyncio.ensure_future(self.get()))
        if self.connection and self.connection.loop is asyncio.get_running_loop():
            await self.connection.close()
