"""What is handed to `tenure run` or `tenure start`, and what it says back."""

from __future__ import annotations

import errno
import functools
import json
import os
import sys
import tempfile
from contextlib import ExitStack
from typing import IO

from . import _binary
from ._errors import NotFoundError, StoppingError, TenureError, UsageError, error_for, with_errno
from ._schema import Leader, Report
from ._types import left_nothing
from ._wire import Json, data_of, decode

if sys.platform != "win32":
    import fcntl

_MAX_SPEC_BYTES = 16 << 20


def above_stdio(number: int) -> int:
    """In a program that has closed its stdin, a new descriptor would be taken for that."""
    if number > 2:
        return number
    try:
        return fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, 3)
    finally:
        os.close(number)


def pipe(read_with: ExitStack, write_with: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    """Unbuffered ends, each closed with its stack at the latest."""
    read, write = map(above_stdio, os.pipe())
    return read_with.enter_context(open(read, "rb", 0)), write_with.enter_context(open(write, "wb", 0))


@functools.cache
def _lifelong_lease(_host: int) -> int:
    """For jobs that outlive the call that started them. The write end closes when this process exits or execs.

    A forked child needs its own: its parent holds the inherited one open, and it may have closed the descriptor.
    """
    read, _write = map(above_stdio, os.pipe())
    return read


def _new_file() -> int:
    """Unlike a pipe it takes any size at once, and its end does not depend on what a forked child holds."""
    try:
        return above_stdio(os.memfd_create("tenure-spec"))
    except (AttributeError, OSError):
        with tempfile.TemporaryFile() as file:
            return fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 3)


def serialised(spec: Json) -> bytes:
    if len(data := json.dumps(spec, ensure_ascii=False).encode()) > _MAX_SPEC_BYTES:
        raise UsageError("usage", "the command, its arguments and its environment are larger than 16 MiB")
    return data


class Events:
    """What a front has said. Call `hear` whenever `events` is readable."""

    events: IO[bytes]

    def __init__(self, spec: Json) -> None:
        self.spec = spec
        self.program = _binary.binary()
        self.job: str | None = None
        self.pid: int | None = None
        self.failure: Json | None = None
        self.leader: Leader | None = None
        self.report: Report | None = None
        self.is_silent = self.was_released = False
        self._line = b""

    @property
    def is_settled(self) -> bool:
        """Whether nothing more of use will be said."""
        return self.is_silent or self.report is not None or self.failure is not None

    def hear(self) -> None:
        while data := self.events.read(1 << 16):
            *lines, self._line = (self._line + data).split(b"\n")
            for event in map(json.loads, lines):
                if event["event"] == "started":
                    self.job, self.pid = event["job"], event["pid"]
                elif event["event"] == "failed":
                    self.failure = event["error"]
                elif event["event"] == "exited":
                    self.leader = decode(Leader, event["leader"])
                elif event["event"] == "ended":
                    self.report = decode(Report, event["report"])
        self.is_silent = data is not None

    def error(self, status: int | None, stderr: bytes | bytearray) -> TenureError:
        """Why there is no job, or no report."""
        if self.was_released and (not self.failure or self.failure["code"] == "bad_owner"):
            return closed_while_starting()
        if self.failure:
            return self._refusal(self.failure["code"], self.failure["message"], self.failure.get("output"))
        if self.job or (status is not None and status < 0):
            return TenureError("crashed", "tenure's processes were killed; `tenure gc` ends what is left of the job")
        said = _binary.last_line(stderr)
        # A few failures come before the events are open.
        if status == 125:
            return self._refusal("bad_spec" if said.startswith("bad spec") else "usage", said or "bad options")
        return _binary.too_old(self.program, said or f"it exited with {status} and gave no answer")

    def _refusal(self, code: str, message: str, output: str | None = None) -> TenureError:
        """With the errno that `subprocess` would give, which tenure's code does not tell."""
        cwd = os.fsdecode(data_of(self.spec.get("cwd", ".")))
        if code == "bad_path" and "cwd" in self.spec and (cause := _unreachable(os.path.join(cwd, "."))):
            return with_errno((NotFoundError if cause == errno.ENOENT else TenureError)(code, message), cause, cwd)
        error = start_error(self.program, self.spec, code, message, output)
        path = getattr(error, "filename", None) or ""
        if "/" in path and (cause := _unreachable(os.path.join(cwd, path))):
            return with_errno(error, cause, path)
        return error


def _unreachable(path: str) -> int | None:
    try:
        os.stat(path)
    except OSError as error:
        return error.errno
    return None


class Launch(Events):
    """Execute `argv` with `pass_fds`, and call `handed_over`."""

    def __init__(self, command: list[str], spec: Json) -> None:
        super().__init__(spec)
        self.is_background = command[0] == "start"
        self._lease: IO[bytes] | None = None

        with ExitStack() as ours, ExitStack() as theirs:
            self.events, far = pipe(ours, theirs)
            os.set_blocking(self.events.fileno(), False)
            self._file = _new_file()
            theirs.callback(os.close, self._file)
            self.pass_fds = [far.fileno(), self._file]
            self._whole = spec | {"events": f"fd:{far.fileno()}"}
            if "owner" not in spec:
                if self.is_background or spec.get("leftovers") == "keep":
                    lease = _lifelong_lease(os.getpid())
                else:
                    held, self._lease = pipe(theirs, ours)
                    lease = held.fileno()
                # The pid too, since a child that this program forks holds the lease's other end.
                self._whole["owner"] = [f"fd:{lease}", f"pid:{os.getpid()}"]
                self.pass_fds.append(lease)
            self.amend()
            self.argv = [self.program, *command, "--spec", f"fd:{self._file}"]
            self.ours, self.theirs = ours.pop_all(), theirs.pop_all()

    def amend(self, **fields: object) -> None:
        """Writes the spec that the front will read."""
        self._whole |= fields
        with open(self._file, "r+b", closefd=False) as file:
            file.write(serialised(self._whole))
            file.truncate()
        os.lseek(self._file, 0, os.SEEK_SET)

    def handed_over(self) -> None:
        self.theirs.close()

    def release(self) -> None:
        """Ends a foreground job, unless a forked child holds the lease too."""
        self.was_released = True
        if self._lease:
            self._lease.close()

    def close(self) -> None:
        self.theirs.close()
        self.ours.close()

    def has_more_to_say(self, status: int | None) -> bool:
        """Asked once the front has exited. If it was killed, the job may still be starting or ending."""
        if self.is_settled:
            return False
        return not self.is_background if self.job else status is not None and status < 0

    @property
    def may_live_on(self) -> bool:
        """Asked once the front has exited."""
        return self.job is not None and (self.is_background or not self.report or not left_nothing(self.report))

    def cannot_execute(self, cause: OSError) -> Exception:
        is_the_binary = cause.errno in (errno.ENOENT, errno.EACCES, errno.ENOEXEC, errno.ENOTDIR)
        return _binary.cannot_execute(self.program, cause) if is_the_binary else cause


def closed_while_starting() -> TenureError:
    return StoppingError("stopping", "the workspace was closed while the job was starting")


def start_error(server: str, spec: Json, code: str, message: str, output: str | None = None) -> TenureError:
    # This package writes only fields that it knows.
    if code == "bad_spec" and "unknown field" in message:
        return _binary.too_old(server, message)
    return error_for(code, message, os.fsdecode(data_of(spec["argv"][0])) if "argv" in spec else None, output)
