"""A set of jobs, on this machine or behind a server."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Collection, Generator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import IO, TYPE_CHECKING, Any, Literal, TypeAlias

from . import _platform, _spec
from ._errors import TenureError, UsageError
from ._front import MAX_OUTPUT, run_blocking
from ._job import Job, proved
from ._local import Local
from ._process import Process
from ._remote import Remote
from ._rpc import CLOSE_PATIENCE, Link
from ._shell import Shell, close_all
from ._spec import RUN_OPTIONS, START_OPTIONS, Command, Options, StartOptions
from ._tasks import outlast
from ._types import JobInfo, Paused, Removed, Result, Stopped, Swept
from ._wire import Duration, Json, Word, decode, duration, text

if TYPE_CHECKING:
    from typing_extensions import Unpack

Stdio: TypeAlias = int | IO[Any] | None


def run(
    command: Command,
    *,
    workspace: Word | None = None,
    input: str | bytes | None = None,
    max_output: int = MAX_OUTPUT,
    **options: Unpack[Options],
) -> Result:
    """The blocking twin of `Workspace.run`. Without `workspace`, the job is in the one that `tenure run` would use."""
    if workspace is not None:
        workspace = _spec.directory_or_name(workspace, local=True)
    job = _spec.make(command, workspace, options, RUN_OPTIONS), _encoded(input), max_output
    return asyncio.run(_run_served(*job)) if _platform.IS_WINDOWS else run_blocking(*job)


async def _run_served(spec: Json, input: bytes | None, max_output: int) -> Result:
    link = Link(None)
    try:
        return await Remote(link, is_local=True).run(spec, input, max_output)
    finally:
        await link.close()


def _encoded(input: str | bytes | None) -> bytes | None:
    return input.encode() if isinstance(input, str) else input


class Workspace:
    """A name, or a directory (a path object, or a string with a "/"). Without either it gets a unique name.

    Its jobs end when this program does, however that happens. Leaving `async with` calls `close`.
    """

    def __init__(self, name: Word | None = None) -> None:
        self._set_up(name, None)

    def _set_up(self, name: Word | None, server: Sequence[str] | None) -> None:
        self._is_unique = name is None
        self.name = f"py-{os.urandom(8).hex()}" if name is None else _spec.directory_or_name(name, local=not server)
        """What to give `tenure -w`."""
        self._link = Link(server)
        self._is_local = not server
        is_served = server or _platform.IS_WINDOWS
        self._starter = Remote(self._link, is_local=self._is_local) if is_served else Local(self._link)
        self._host = os.getpid()
        self._is_closed = False
        self._shells: set[Shell] = set()

    @classmethod
    def connect(cls, server: Sequence[Word], name: Word | None = None) -> Workspace:
        """A workspace behind a command that runs `tenure serve --stdio`. Await it, or use it in `async with`."""
        if isinstance(server, str | bytes) or not server:
            raise TypeError('the server is a list of arguments, such as ["ssh", "box", "tenure", "serve", "--stdio"]')
        workspace = cls.__new__(cls)
        workspace._set_up(name, [os.fsdecode(word) for word in server])
        return workspace

    def __repr__(self) -> str:
        return f"<tenure.Workspace {self.name!r}>"

    def __await__(self) -> Generator[Any, None, Workspace]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Workspace:
        if isinstance(self._starter, Remote):
            await self._link.get()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _spec(self, command: Command, options: Any, allowed: frozenset[str]) -> Json:
        if self._is_closed:
            raise UsageError("usage", f"the workspace {self.name} is closed")
        return _spec.make(command, self.name, options, allowed)

    def _path(self, path: Word) -> str | Json:
        """The local server's working directory is the one that this program had when it was started."""
        is_relative = self._is_local and os.fspath(path) and not os.path.isabs(path)
        return text(os.path.join(os.getcwd(), os.fsdecode(path)) if is_relative else path)

    async def run(
        self,
        command: Command,
        *,
        input: str | bytes | None = None,
        max_output: int = MAX_OUTPUT,
        **options: Unpack[Options],
    ) -> Result:
        """Runs a command until it and all that it started have ended, and keeps `max_output` bytes of each stream.

        A timeout or a failing command is a result, not an exception. A cancellation goes on once the job has ended.
        """
        return await self._starter.run(self._spec(command, options, RUN_OPTIONS), _encoded(input), max_output)

    async def start(self, command: Command, **options: Unpack[StartOptions]) -> Job:
        """Starts a background job. Returns once the command has been executed, or its `ready` check has passed."""
        started = await self._starter.start(self._spec(command, options, START_OPTIONS))
        job = self._handle(started["job"], options.get("name"), started.get("port"))
        if self._is_local and not self._is_closed and not self._link.connection:
            # The server holds the pin. A start that has succeeded does not fail for lack of one.
            was_cancelled = await outlast(asyncio.ensure_future(self._link.get()))
            if was_cancelled and not started.get("reused"):
                with suppress(TenureError):
                    await self._link.finish("job/stop", job=job.id)
            if was_cancelled:
                raise asyncio.CancelledError
        return job

    def _handle(self, id: str, name: str | None, port: int | None) -> Job:
        job = Job(self._link, id, name, port)
        self._link.pin(id, job)
        return job

    async def create_subprocess_exec(
        self,
        program: Word,
        *args: Word,
        stdin: Stdio = None,
        stdout: Stdio = None,
        stderr: Stdio = None,
        limit: int = 1 << 16,
        pass_fds: Collection[int] = (),
        start_new_session: bool = False,
        **options: Unpack[Options],
    ) -> Process:
        """As `asyncio.create_subprocess_exec`, for a job. Only on this machine, and not on Windows."""
        if isinstance(self._starter, Remote):
            raise TenureError("unsupported", "a server cannot share descriptors: use `start`, `write` and `read`")
        if start_new_session:
            options["new_session"] = True
        spec = self._spec([program, *args], options, RUN_OPTIONS)
        stdio = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
        return await self._starter.spawn(spec, stdio, list(pass_fds), limit)

    def shell(self, *, cwd: Word | None = None, env: Mapping[str, Word] | None = None) -> Shell:
        """A bash whose state lasts from one command to the next. `env` is the whole environment, as in `subprocess`."""
        if self._is_closed:
            raise UsageError("usage", f"the workspace {self.name} is closed")
        if self._is_local:
            cwd, env = os.getcwd() if cwd is None else cwd, os.environ if env is None else env
        variables = None if env is None else _spec.environment(env, {}).get("env", [])
        params = {"workspace": text(self.name), "cwd": None if cwd is None else self._path(cwd), "env": variables}
        self._shells.add(shell := Shell(self._link, params, self._shells.discard))
        return shell

    async def job(self, name: str) -> Job:
        """The job with this name or id, live or finished, whoever started it. Finding it does not own it."""
        answer = await self._link.call("job/list", workspace=text(self.name), job=text(name))
        info = decode(JobInfo, answer["jobs"][0])
        return self._handle(info.job, info.name, info.port)

    async def jobs(self, *, all: bool = False) -> list[JobInfo]:
        """The live jobs, and with `all` the finished ones too."""
        answer = await self._link.call("job/list", workspace=text(self.name), all=all)
        return [decode(JobInfo, job) for job in answer["jobs"]]

    async def stop(self, *, grace: Duration | None = None) -> Stopped:
        """Ends every job, whoever started it. Raises NotStoppedError unless all are proved to have ended."""
        if self._starter.under_way:
            async with self.stopped(grace=grace) as stopped:
                return stopped
        return proved(await self._link.finish("workspace/stop", workspace=text(self.name), grace=duration(grace)))

    @asynccontextmanager
    async def stopped(self, *, grace: Duration | None = None) -> AsyncIterator[Stopped]:
        """Stops the workspace. Inside the block it is empty, and anyone's starts in it are refused."""
        starts: list[asyncio.Future[Any]] = [*self._starter.under_way]
        connection, was_cancelled = await self._link.insist()
        answer = connection.send("workspace/stop", workspace=text(self.name), grace=duration(grace), keep_barrier=True)
        try:
            if await outlast(answer) or was_cancelled:
                raise asyncio.CancelledError
            stopped = proved(answer.result())
            # A start that was under way has been stopped, or is about to meet the barrier.
            if await outlast(*starts):
                raise asyncio.CancelledError
            yield stopped
        finally:
            if not answer.exception() and (barrier := answer.result()["barrier"]) is not None:
                was_cancelled |= await outlast(release := connection.send("barrier/release", barrier=barrier))
        if was_cancelled:
            raise asyncio.CancelledError
        # If the server was lost, the barrier fell while the block relied on it.
        release.result()

    async def pause(self, *, end_after: Duration | None = None) -> Paused:
        """Freezes the jobs. With `end_after` they end unless resumed in time."""
        answer = await self._link.call("workspace/pause", workspace=text(self.name), end_after=duration(end_after))
        return decode(Paused, answer)

    async def resume(self) -> Paused:
        return decode(Paused, await self._link.call("workspace/resume", workspace=text(self.name)))

    def _directory(self, given: Word | None) -> str | Json:
        if given is None and not _spec.is_directory(self.name):
            raise UsageError("usage", f"the workspace {self.name} is not a directory, so name one")
        return self._path(self.name if given is None else given)

    async def strays(self, directory: Word | None = None, *, deleted: bool = False) -> Swept:
        """Lists the processes in a directory (by default this workspace's) that stopping its jobs would not end."""
        answer = await self._link.call("workspace/sweep", directory=self._directory(directory), deleted=deleted)
        return decode(Swept, answer)

    async def remove_worktree(
        self,
        path: Word | None = None,
        *,
        force: int = 0,
        occupants: Literal["refuse", "leave", "end"] = "refuse",
        grace: Duration | None = None,
    ) -> Removed:
        """Ends the jobs in a git worktree (by default this workspace), then has git remove it."""
        params = {"force": int(force), "occupants": occupants, "grace": duration(grace)}
        return decode(Removed, await self._link.finish("worktree/remove", path=self._directory(path), **params))

    async def close(self) -> None:
        """Ends the jobs that this object owns. If it made up the workspace's name, it ends every job in there."""
        # A forked child that unwinds through `async with` must not end its parent's jobs.
        if self._is_closed or os.getpid() != self._host:
            return
        self._is_closed = True
        async with AsyncExitStack() as steps:
            steps.push_async_callback(self._link.close)
            steps.push_async_callback(close_all, [*self._shells])
            if isinstance(self._starter, Local):
                steps.push_async_callback(self._stop_owned)
                steps.push_async_callback(self._starter.end_fronts)
                if not self._is_unique:
                    self._starter.end_unheard()
            else:
                answers = self._starter.begin_close()
                if not self._link.connection or self._link.connection.lost:
                    return
                if answers and not self._is_unique:
                    await asyncio.wait(answers, timeout=CLOSE_PATIENCE)
            if self._is_unique:
                await self._hear_out({report.job for report in (await self.stop()).jobs})
            else:
                await self._stop_owned()

    async def _hear_out(self, ended: set[str]) -> None:
        """Lets calls about jobs that have ended get their answers, which closing the connection would cut off."""
        calls: list[asyncio.Future[Any]] = self._link.connection.open_about(ended) if self._link.connection else []
        if isinstance(self._starter, Remote):
            calls += self._starter.runs(only_owned=not self._is_unique)
        if calls:
            await asyncio.wait(calls, timeout=CLOSE_PATIENCE)

    async def _stop_owned(self) -> None:
        owned = self._starter.owned
        chosen = owned | (self._starter.foreground if isinstance(self._starter, Local) else set())
        if not chosen:
            return
        connection, was_cancelled = await self._link.insist()
        was_cancelled |= await outlast(listing := connection.send("job/list", workspace=text(self.name)))
        live = [job["job"] for job in listing.result()["jobs"] if job["job"] in chosen]
        was_cancelled |= await outlast(*(stops := [connection.send("job/stop", job=job) for job in live]))
        owned -= chosen
        if was_cancelled:
            raise asyncio.CancelledError
        for stop in stops:
            proved(stop.result())
        await self._hear_out(chosen)
