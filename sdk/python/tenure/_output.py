"""What a `run` keeps of its command's output, and what it passes to the caller's callback."""

from __future__ import annotations

import asyncio
import codecs
import inspect
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from ._errors import UsageError
from ._schema import Report
from ._types import Result
from ._values import Chunk

MAX_OUTPUT = 16 << 20
_MAX_TAIL = 16 << 20
# With more than this waiting for the callback, the command is held up as by a full pipe.
_MAX_BACKLOG = 1 << 20


class Capture:
    """The head and the tail of a stream."""

    def __init__(self, max_head: int, max_tail: int) -> None:
        self._room, self._max_tail = max_head, max_tail
        self._head, self._tail = bytearray(), bytearray()
        self._has_gap = False
        self.omitted = 0

    def add(self, data: bytes) -> None:
        first = data[: self._room]
        self._head += first
        self._room -= len(first)
        rest = memoryview(data)[len(first) :]
        self.omitted += max(len(self._tail) + len(rest) - self._max_tail, 0)
        if self._max_tail:
            self._tail += rest
            del self._tail[: -self._max_tail]

    def skip(self, lost: int) -> None:
        """What comes after a gap must not be joined to what came before."""
        self.omitted += lost + len(self._tail)
        self._room, self._tail, self._has_gap = 0, bytearray(), True

    def parts(self) -> tuple[bytes, bytes]:
        if self.omitted or self._has_gap:
            return bytes(self._head), bytes(self._tail)
        return b"".join((self._head, self._tail)), b""


class Collector:
    def __init__(
        self,
        max_output: int = MAX_OUTPUT,
        max_tail: int = 0,
        text: bool = False,
        on_output: Callable[[Chunk[Any]], object] | None = None,
    ) -> None:
        if max_output < 0:
            raise UsageError("usage", "max_output is negative")
        if not 0 <= max_tail <= _MAX_TAIL:
            raise UsageError("usage", "max_tail must be between 0 and 16 MiB")
        if on_output is not None and not callable(on_output):
            raise TypeError(f"on_output must be callable, not {type(on_output).__name__}")
        self.max_output, self.max_tail, self.on_output = max_output, max_tail, on_output
        self.streams = {name: Capture(max_output, max_tail) for name in ("stdout", "stderr")}
        self.hold: Callable[[bool], object] = lambda _: None
        """Whoever reads the output sets this, and is told when to pause and when to go on."""
        self._decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in self.streams if text}
        self._backlog: deque[Chunk] = deque()
        self._backlog_bytes = 0
        self._news: asyncio.Future[None] | None = None

    def add(self, stream: str, data: bytes, dropped_bytes: int = 0) -> None:
        """`dropped_bytes` were lost before this, of either stream."""
        if dropped_bytes:
            for name, capture in self.streams.items():
                capture.skip(dropped_bytes if name == stream else 0)
        self.streams[stream].add(data)
        if self.on_output is not None:
            self._backlog.append(Chunk(stream=stream, data=data, dropped_bytes=dropped_bytes))
            self._backlog_bytes += len(data)
            if self._backlog_bytes > _MAX_BACKLOG:
                self.hold(True)
            if self._news and not self._news.done():
                self._news.set_result(None)

    def calls(self, *, is_last: bool) -> Iterator[object]:
        """Empties the backlog into the callback, and gives what each call returns."""
        while self._backlog:
            chunk = self._backlog.popleft()
            self._backlog_bytes -= len(chunk.data)
            yield from self._call(chunk, is_last=False)
        self.hold(False)
        if is_last:
            for name in self._decoders:
                yield from self._call(Chunk(stream=name, data=b""), is_last=True)

    def _call(self, chunk: Chunk[Any], *, is_last: bool) -> Iterator[object]:
        if decoder := self._decoders.get(chunk.stream):
            text = decoder.decode(chunk.data, is_last)
            chunk = Chunk(stream=chunk.stream, data=text, dropped_bytes=chunk.dropped_bytes)
        if self.on_output is not None and (chunk.data or chunk.dropped_bytes):
            yield self.on_output(chunk)

    async def deliver_until(self, done: asyncio.Future[Any]) -> None:
        """Never cancels `done`. The callback runs in the caller's own task."""
        while True:
            is_last = done.done()
            self._news = asyncio.get_running_loop().create_future()
            for called in self.calls(is_last=is_last):
                if inspect.isawaitable(called):
                    await called
            if is_last:
                return
            await asyncio.wait([done, self._news], return_when=asyncio.FIRST_COMPLETED)

    def abandon(self) -> None:
        """The call is unwinding. Its job must be able to write while it ends."""
        self.on_output = None
        self._backlog.clear()
        self.hold(False)

    def result(self, report: Report) -> Result[Any]:
        fields: dict[str, Any] = {}
        for name, capture in self.streams.items():
            head, tail = (part.decode(errors="replace") if self._decoders else part for part in capture.parts())
            fields |= {name: head, f"{name}_tail": tail, f"{name}_omitted": capture.omitted}
        is_cut = report.truncated or any(capture.omitted for capture in self.streams.values())
        return Result(**fields, truncated=is_cut, report=report)
