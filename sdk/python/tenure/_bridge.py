"""Runs the package's asyncio code on an event loop in a thread, for blocking callers and for trio's tasks."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import math
import os
import queue
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from ._tasks import shielded

Class = TypeVar("Class", bound=type)

STREAMS = asyncio.StreamReader, asyncio.StreamWriter
# These clean up, so they are carried out in a cancelled scope too.
_CLEANING = ("close", "aclose", "stop", "__aexit__")

_loops: dict[int, asyncio.AbstractEventLoop] = {}
"""By pid. A forked child has no thread for its parent's loop, and must not close that either."""


def _loop() -> asyncio.AbstractEventLoop:
    if sys.is_finalizing():
        raise RuntimeError("tenure cannot be called while Python is shutting down")
    if os.getpid() not in _loops:
        new = asyncio.new_event_loop()
        if _loops.setdefault(os.getpid(), new) is new:
            thread = threading.Thread(target=new.run_forever, name="tenure", daemon=True)
            try:
                thread.start()
            except RuntimeError:
                _loops.pop(os.getpid()).close()
                raise
        else:
            new.close()
    return _loops[os.getpid()]


class _Callback(NamedTuple):
    """A call of the caller's own function, which belongs in the caller's thread."""

    call: Callable[[], object]
    returned: Callable[[], object]


def _is_callback(name: str, argument: object) -> bool:
    return name.startswith("on_") and callable(argument)


class _Call:
    """A function on its way through the loop. `post` gets its callbacks, and then None when it is over."""

    def __init__(self, post: Callable[[_Callback | None], object]) -> None:
        self._post, self._loop = post, _loop()
        self._task: asyncio.Task[None] | None = None
        self.value: Any = None
        self.error: BaseException | None = None
        self.is_over = False

    def begin(self, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        relayed = {name: self._relay(it) for name, it in keywords.items() if _is_callback(name, it)}

        async def run() -> None:
            try:
                value = function(*args, **{**keywords, **relayed})
                self.value = await value if inspect.isawaitable(value) else value
            except BaseException as error:
                self.error = error
            self.is_over = True
            with suppress(RuntimeError):  # trio has ended.
                self._post(None)

        def create() -> None:
            self._task = self._loop.create_task(run())

        self._soon(create)

    def _soon(self, callback: Callable[[], object]) -> None:
        # The caller's context may say that this is trio.
        self._loop.call_soon_threadsafe(callback, context=contextvars.Context())

    def _relay(self, callback: Callable[..., object]) -> Callable[..., object]:
        async def relay(*args: object) -> None:
            returned = asyncio.Event()
            self._post(_Callback(lambda: callback(*args), lambda: self._soon(returned.set)))
            await returned.wait()

        return relay

    def cancel(self) -> None:
        """A turn later, since a task that is cancelled before its first step never runs."""

        def cancel() -> None:
            if self._task:
                self._loop.call_soon(self._task.cancel)
            else:
                self.is_over = True
                self._post(None)

        self._soon(cancel)

    def result(self) -> Any:
        try:
            if self.error:
                raise self.error
            return self.value
        finally:
            self.error = self.value = None  # A cycle would keep jobs pinned.


def unawaited(name: str, argument: Any) -> Any:
    """A keyword of a blocking call. If it is a callback, a coroutine that it made would never run."""
    if not _is_callback(name, argument):
        return argument
    refusal = f"{name} cannot be async in a blocking call"
    if inspect.iscoroutinefunction(argument):
        raise TypeError(refusal)

    def call(*args: object) -> None:
        if inspect.iscoroutine(made := argument(*args)):
            made.close()
            raise TypeError(refusal)

    return call


def block(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """Calls it on the loop, and waits. An interrupt cancels it and waits for that, and a second one does not wait."""
    keywords = {name: unawaited(name, argument) for name, argument in keywords.items()}
    inbox: queue.SimpleQueue[_Callback | None] = queue.SimpleQueue()
    call, host = _Call(inbox.put), os.getpid()
    try:
        call.begin(function, args, keywords)
        while callback := inbox.get():
            callback.call()
            callback.returned()
    except BaseException:
        if os.getpid() == host:
            call.cancel()
            while not call.is_over:
                inbox.get()
        raise
    return call.result()


def _in_trio() -> bool:
    if "trio" not in sys.modules:
        return False
    with suppress(RuntimeError):
        if asyncio.current_task():
            return False
    try:
        sys.modules["trio"].lowlevel.current_task()
    except (RuntimeError, AttributeError):
        return False
    return True


async def _from_trio(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    trio = sys.modules["trio"]
    with trio.CancelScope(shield=function.__name__ in _CLEANING):
        await trio.lowlevel.checkpoint_if_cancelled()
        outbox, inbox = trio.open_memory_channel(math.inf)
        call = _Call(functools.partial(trio.lowlevel.current_trio_token().run_sync_soon, outbox.send_nowait))
        try:
            call.begin(function, args, keywords)
            while callback := await inbox.receive():
                if inspect.isawaitable(called := callback.call()):
                    await called
                callback.returned()
        except BaseException as error:
            call.cancel()
            with trio.CancelScope(shield=True):
                while not call.is_over:
                    await inbox.receive()
            # In trio, Cancelled means that nothing came of the call.
            if not isinstance(error, trio.Cancelled) or isinstance(call.error, asyncio.CancelledError):
                raise
    return _for_trio(call.result())


class _ForTrio:
    """An object that only the loop may touch, as trio's tasks see it."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __repr__(self) -> str:
        return repr(self._inner)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._inner, name)
        if inspect.iscoroutinefunction(member) or name == "aclose":
            return functools.partial(_from_trio, member)
        return functools.partial(block, member) if callable(member) else _for_trio(member)

    def __aiter__(self) -> _ForTrio:
        return self

    async def __anext__(self) -> Any:
        return await _from_trio(self._inner.__anext__)

    async def __aenter__(self) -> Any:
        return await _from_trio(self._inner.__aenter__)

    async def __aexit__(self, *failure: object) -> Any:
        return await _from_trio(self._inner.__aexit__, *failure)


def _for_trio(value: Any) -> Any:
    return _ForTrio(value) if isinstance(value, (asyncio.subprocess.Process, *STREAMS)) else value


Function = TypeVar("Function", bound=Callable[..., Any])


def in_any_loop(function: Function) -> Function:
    """Lets trio and anyio use an async function, an async generator or a context manager that is made from one."""

    @functools.wraps(function)
    async def call(*args: Any, **keywords: Any) -> Any:
        if _in_trio():
            return await _from_trio(function, *args, **keywords)
        if function.__name__ in _CLEANING:
            with shielded():
                return await function(*args, **keywords)
        return await function(*args, **keywords)

    @functools.wraps(function)
    def make(*args: Any, **keywords: Any) -> Any:
        made = function(*args, **keywords)
        return _ForTrio(made) if _in_trio() else made

    if inspect.iscoroutinefunction(function):
        return call  # type: ignore[return-value]
    return make if inspect.isasyncgenfunction(inspect.unwrap(function)) else function  # type: ignore[return-value]


def methods_in_any_loop(kind: Class) -> Class:
    """`in_any_loop` for every public method."""
    for name, member in list(vars(kind).items()):
        if inspect.isfunction(member) and (not name.startswith("_") or name in ("__aenter__", "__aexit__")):
            setattr(kind, name, in_any_loop(member))
    return kind
