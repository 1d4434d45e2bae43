"""Failures. Each has one of tenure's stable codes, and those that a program is likely to handle have a class."""

from __future__ import annotations

import errno
import functools
import os
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from ._schema import Stopped


class TenureError(Exception):
    """`code` is for programs, and new ones may be added. `message` is one line for people."""

    output: str = ""
    """The last lines of a job that was not ready, or the screen that did not match."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[Any, ...]:
        of_os = {name: getattr(self, name) for name in ("errno", "strerror", "filename") if hasattr(self, name)}
        kinds = vars(type(self)).get("_kinds", (type(self),))
        return _restore, (kinds, self.code, self.message), self.__dict__ | of_os


class UsageError(TenureError, ValueError):
    """An option or value that makes no sense."""


class NotFoundError(TenureError, FileNotFoundError):
    """The program, or the directory to start it in, does not exist."""


class NotExecutableError(TenureError, PermissionError):
    """The program exists and could not be executed."""


class WaitTimeoutError(TenureError, TimeoutError):
    """What was waited for did not happen in time. The job goes on."""


class BinaryError(TenureError):
    """The tenure binary is missing, too old, or not tenure."""


class DisconnectedError(TenureError, ConnectionError):
    """The server went away before it answered."""


class NameTakenError(TenureError):
    """A live job of the workspace has the name."""


class StoppingError(TenureError):
    """The start was refused, because the workspace is being stopped."""


class NotReadyError(TenureError):
    """The `ready` check did not pass, and the job was stopped."""

    def __str__(self) -> str:
        """With the output, so that a traceback says why."""
        return f"{self.message}\n{self.output.rstrip()}" if self.output else self.message


class NoSuchJobError(TenureError):
    """No job has the id or name."""


class OccupiedError(TenureError):
    """The worktree holds processes that tenure would not end."""


class NotStoppedError(TenureError):
    """Jobs were skipped, or not proved to have ended."""

    stopped: Stopped | None = None
    """What the stop did. None when it was part of removing a worktree."""


_CLASSES: dict[str, type[TenureError]] = {
    "usage": UsageError,
    "bad_spec": UsageError,
    "timeout": WaitTimeoutError,
    "bad_helper": BinaryError,
    "disconnected": DisconnectedError,
    "shutting_down": DisconnectedError,
    "name_taken": NameTakenError,
    "stopping": StoppingError,
    "not_ready": NotReadyError,
    "wrong_owner": NotReadyError,
    "no_such_job": NoSuchJobError,
    "occupied": OccupiedError,
    "not_stopped": NotStoppedError,
}


def error_for(code: str, message: str, path: str | None = None, output: str | None = None) -> TenureError:
    """`path` is the program that was to be run."""
    if code == "not_found":
        return with_errno(NotFoundError(code, message), errno.ENOENT, path)
    if code == "not_executable":
        cause = errno.E2BIG if message.endswith("Argument list too long") else errno.EACCES
        return with_errno(NotExecutableError(code, message), cause, path)
    error = _CLASSES.get(code, TenureError)(code, message)
    if output:
        error.output = output
    if code == "bad_user" and "has no such" in message:
        return also(error, KeyError)
    if code == "bad_user":
        return with_errno(error, errno.EPERM, None)
    return error


@functools.cache
def _joined(*kinds: Any) -> type[TenureError]:
    if len(kinds) == 1:
        return cast(type[TenureError], kinds[0])
    return type(kinds[0].__name__, kinds, {"_kinds": kinds, "__module__": __name__})


def _restore(kinds: tuple[Any, ...], code: str, message: str) -> TenureError:
    return _joined(*kinds)(code, message)


def also(error: TenureError, kind: type[Exception]) -> TenureError:
    """The same error, which is also of the class that `subprocess` would raise."""
    return error if isinstance(error, kind) else _restore((type(error), kind), error.code, error.message)


def with_errno(error: TenureError, number: int, path: str | None) -> TenureError:
    error = also(error, type(OSError(number, "")))
    assert isinstance(error, OSError)
    error.errno, error.strerror, error.filename = number, os.strerror(number), path
    return error
