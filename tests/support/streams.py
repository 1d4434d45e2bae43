"""Pipes, sockets and terminals between a test and the programs that it runs."""

import contextlib
import errno
import fcntl
import os
import select
import socket
import struct
import termios
import time
from typing import Any

from support.waiting import PATIENCE


class Channel:
    """The test holds `near`. A program is given `far`, which the test closes once that program has started."""

    def __init__(self, near: int, far: int) -> None:
        self.near, self.far = near, far
        self._unread = bytearray()

    @staticmethod
    def of(kind: str, *, to_program: bool = False) -> "Channel":
        if kind == "socket":
            return Channel(*(end.detach() for end in socket.socketpair()))
        assert kind == "pipe"
        reader, writer = os.pipe()
        return Channel(writer, reader) if to_program else Channel(reader, writer)

    @property
    def flag(self) -> str:
        """How tenure's flags name the far end."""
        return f"fd:{self.far}"

    def _read_more(self, deadline: float, what: str) -> bool:
        __tracebackhide__ = True
        left = deadline - time.monotonic()
        if left <= 0 or not select.select([self.near], [], [], left)[0]:
            raise AssertionError(f"waited {PATIENCE:g}s for {what}, after {bytes(self._unread[-600:])!r}")
        try:
            chunk = os.read(self.near, 1 << 16)
        except OSError as error:
            if error.errno != errno.EIO:  # a terminal's end of file
                raise
            return False
        self._unread += chunk
        return bool(chunk)

    def _take(self, count: int) -> str:
        taken = bytes(self._unread[:count])
        del self._unread[:count]
        return os.fsdecode(taken)

    def expect(self, text: str) -> str:
        """Consumes and returns everything up to and including the text."""
        __tracebackhide__ = True
        wanted, deadline = os.fsencode(text), time.monotonic() + PATIENCE
        while (at := self._unread.find(wanted)) < 0:
            if not self._read_more(deadline, repr(text)):
                raise AssertionError(f"end of file before {text!r}, after {bytes(self._unread[-600:])!r}")
        return self._take(at + len(wanted))

    def read_to_end(self) -> str:
        __tracebackhide__ = True
        deadline = time.monotonic() + PATIENCE
        while self._read_more(deadline, "end of file"):
            pass
        return self._take(len(self._unread))

    def send(self, text: str) -> None:
        data = os.fsencode(text)
        while data:
            data = data[os.write(self.near, data) :]

    def fill(self) -> None:
        """Leaves no room, so that the program's first write blocks."""
        os.set_blocking(self.far, False)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(self.far, b"\n" * 4096)
        os.set_blocking(self.far, True)

    def close(self) -> None:
        os.close(self.near)


class Terminal(Channel):
    """A pseudo-terminal. Closing it hangs up."""

    CTRL_C, CTRL_Z, CTRL_BACKSLASH = "\x03", "\x1a", "\x1c"

    def __init__(self, columns: int = 80, rows: int = 24) -> None:
        super().__init__(*os.openpty())
        self.resize(columns, rows)

    def resize(self, columns: int, rows: int) -> None:
        fcntl.ioctl(self.near, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    @property
    def settings(self) -> list[Any]:
        return termios.tcgetattr(self.near)

    @property
    def foreground_group(self) -> int:
        return os.tcgetpgrp(self.near)
