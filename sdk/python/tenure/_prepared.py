"""A job whose command line the caller executes, with a process library of its own choice."""

from __future__ import annotations

import asyncio
import os
import select
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from ._bridge import block, methods_in_any_loop
from ._errors import BinaryError, TenureError, UsageError, WaitTimeoutError
from ._front import run_blocking
from ._job import Job
from ._launch import Events, above_stdio, serialised
from ._output import Collector
from ._rpc import Link
from ._schema import Report
from ._tasks import outlast
from ._wire import Duration, Json

_PATIENCE = 30


@methods_in_any_loop
class Prepared:
    """From `prepare`. Execute `argv` once, inside `with` or `async with`. Leaving the block waits for the start.

    It passes no descriptors, since a spawner such as pexpect closes them: the spec and the events go by path.
    """

    def __init__(self, spec: Json, on_start: Callable[[str], None]) -> None:
        _check(spec)
        self._heard, self._on_start = Events(spec), on_start
        self._directory = tempfile.mkdtemp(prefix="tenure-")
        self._remove = weakref.finalize(self, _remove, self._directory, os.getpid())
        spec_path, events_path = (os.path.join(self._directory, name) for name in ("spec", "events"))
        os.mkfifo(events_path, 0o600)
        self._heard.events = open(above_stdio(os.open(events_path, os.O_RDONLY | os.O_NONBLOCK)), "rb", 0)  # noqa: SIM115
        weakref.finalize(self, self._heard.events.close)
        with open(spec_path, "wb") as file:
            file.write(serialised(spec | {"events": events_path, "owner": f"pid:{os.getpid()}"}))
        program = self._heard.program
        self.argv: list[str] = [os.path.abspath(program) if os.sep in program else program, "run", "--spec", spec_path]
        """Stands in for the command: it takes the same stdio, terminal and signals, and exits as the command does."""

    @property
    def job_id(self) -> str | None:
        """None until the block has been left."""
        return self._heard.job

    @property
    def pid(self) -> int | None:
        """The command's own. None until the block has been left."""
        return self._heard.pid

    @property
    def report(self) -> Report | None:
        """None until the job has ended. It is there once `argv` has exited, unless that was killed."""
        if self._heard.job:
            self._heard.hear()
        return self._heard.report

    def wait_for_end(self, *, timeout: Duration | None = None) -> Report:
        """Blocks until the whole job has ended. Giving up the wait leaves it running."""
        if not self._heard.job:
            raise UsageError("usage", "there is no job until `argv` has been executed and the block has been left")
        if (report := self.report) is None or report.outcome == "kept":
            self._heard.report = report = block(_wait, self._heard.job, timeout)
        return cast(Report, report)

    def __enter__(self) -> Prepared:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        heard = self._heard
        try:
            has_come = failure is None and self._listen(_PATIENCE)
        finally:
            self._remove()
        # No front can start from now on, but one may be in the middle of it.
        heard.hear()
        while not heard.job and not heard.is_settled and self._listen(_PATIENCE):
            pass
        if heard.job:
            self._on_start(heard.job)
        elif failure is None and (has_come or heard.failure):
            raise heard.error(-1, b"")
        elif failure is None:
            raise WaitTimeoutError("timeout", f"the prepared argv was not executed within {_PATIENCE} s")

    def _listen(self, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self._heard.events, select.POLLIN)
        has_come = bool(poll.poll(seconds * 1000))
        self._heard.hear()
        return has_come

    async def __aenter__(self) -> Prepared:
        return self

    async def __aexit__(self, failure: object, *_: object) -> None:
        leaving = asyncio.get_running_loop().run_in_executor(None, self.__exit__, failure)
        if await outlast(leaving):
            raise asyncio.CancelledError
        leaving.result()


async def _wait(job: str, timeout: Duration | None) -> Report:
    async with Link(None) as link:
        return await Job(link, job, None, None).wait(timeout=timeout)


def _check(spec: Json) -> None:
    """A front that cannot read its spec has no way to say so. Without a command, this reads it and runs nothing."""
    try:
        run_blocking({name: spec[name] for name in spec.keys() - {"argv", "shell"}}, None, Collector())
    except TenureError as error:
        if error.code == "bad_spec" or isinstance(error, BinaryError):
            raise


def _remove(directory: str, host: int) -> None:
    """Renamed first, so that a late front cannot make a file of its own where the events were."""
    if os.getpid() == host:
        with suppress(OSError):
            os.rename(directory, gone := f"{directory}.gone")
            shutil.rmtree(gone)
