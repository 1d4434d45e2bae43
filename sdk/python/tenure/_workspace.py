"""A set of jobs, on this machine or behind a server."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Collection, Generator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _platform, _spec, _stack
from ._bridge import block, methods_in_any_loop
from ._errors import TenureError, UsageError
from ._job import Job, proved
from ._launch import closed_while_starting
from ._local import Local
from ._output import MAX_OUTPUT, Collector
from ._popen import Keywords, PopenOptions, ProcessOptions, Stdio, cannot_share, shell_words
from ._prepared import Prepared
from ._process import Process
from ._remote import Remote
from ._rpc import CLOSE_PATIENCE, Link
from ._schema import (
    Found,
    JobInfo,
    Paused,
    Probed,
    ProcessStopped,
    Removed,
    Replaced,
    StackEnv,
    StackUp,
    Stopped,
    Swept,
)
from ._shell import Shell, close_all
from ._spec import RUN_OPTIONS, START_OPTIONS, Command, Options, RunOptions, Selectors, StartOptions
from ._tasks import outlast
from ._types import Result
from ._values import Chunk
from ._wire import Duration, Json, Word, decode, duration, encoded, text

if TYPE_CHECKING:
    from typing_extensions import Unpack


@methods_in_any_loop
class Workspace:
    """A name, or a directory (a path object, or a string with a "/"). Without either it gets a unique name.

    Its jobs end when this program does, however that happens. Leaving `async with` calls `close`.
    `new_session` gives each a session of its own unless it says otherwise, so that `pause` covers them all.
    """

    def __init__(self, name: Word | None = None, *, new_session: bool = False) -> None:
        self._set_up(name, None, new_session)

    def _set_up(self, name: Word | None, server: Sequence[str] | None, new_session: bool) -> None:
        self._new_session = new_session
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
    def connect(cls, server: Sequence[Word], name: Word | None = None, *, new_session: bool = False) -> Workspace:
        """A workspace behind a command that runs `tenure serve --stdio`. Await it, or use it in `async with`."""
        if isinstance(server, str | bytes) or not server:
            raise TypeError('the server is a list of arguments, such as ["ssh", "box", "tenure", "serve", "--stdio"]')
        workspace = cls.__new__(cls)
        workspace._set_up(name, [os.fsdecode(word) for word in server], new_session)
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
        return _spec.make(command, self.name, {"new_session": self._new_session, **options}, allowed)

    def _path(self, path: Word) -> str | Json:
        """The local server's working directory is the one that this program had when it was started."""
        is_relative = self._is_local and os.fspath(path) and not os.path.isabs(path)
        return text(os.path.join(os.getcwd(), os.fsdecode(path)) if is_relative else path)

    @overload
    async def run(
        self, command: Command, *, text: Literal[False] = False, **options: Unpack[RunOptions]
    ) -> Result[bytes]: ...
    @overload
    async def run(self, command: Command, *, text: Literal[True], **options: Unpack[RunOptions]) -> Result[str]: ...
    @overload
    async def run(self, command: Command, *, text: bool, **options: Unpack[RunOptions]) -> Result[Any]: ...
    async def run(
        self,
        command: Command,
        *,
        input: str | bytes | None = None,
        text: bool = False,
        max_output: int = MAX_OUTPUT,
        max_tail: int = 0,
        on_output: Callable[[Chunk[Any]], object] | None = None,
        **options: Unpack[Options],
    ) -> Result[Any]:
        """Runs a command until it and all that it started have ended.

        Of each stream it keeps the first `max_output` bytes and the last `max_tail`. `on_output` gets all as it comes.
        A timeout or a failing command is a result, not an exception. A cancellation goes on once the job has ended.
        """
        output = Collector(max_output, max_tail, text, on_output)
        return await self._starter.run(self._spec(command, options, RUN_OPTIONS), encoded(input), output)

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
        **options: Unpack[PopenOptions],
    ) -> Process:
        """As `asyncio.create_subprocess_exec`, for a job. Only on this machine, and not on Windows."""
        if isinstance(self._starter, Remote):
            raise cannot_share()
        given = {"stdin": stdin, "stdout": stdout, "stderr": stderr, "pass_fds": pass_fds}
        keywords = Keywords({**given, "start_new_session": start_new_session, **options})
        return await self._starter.spawn(self._spec([program, *args], keywords.options, RUN_OPTIONS), keywords, limit)

    async def create_subprocess_shell(
        self,
        cmd: str | bytes,
        stdin: Stdio = None,
        stdout: Stdio = None,
        stderr: Stdio = None,
        limit: int = 1 << 16,
        **options: Unpack[ProcessOptions],
    ) -> Process:
        """As `asyncio.create_subprocess_shell`, for a job. Only on this machine, and not on Windows."""
        words = shell_words(cmd, options)
        return await self.create_subprocess_exec(
            *words, stdin=stdin, stdout=stdout, stderr=stderr, limit=limit, **options
        )

    def prepare(self, command: Command, **options: Unpack[Options]) -> Prepared:
        """A job for another spawner, such as pexpect, to start. Only on this machine, and not on Windows."""
        if isinstance(self._starter, Remote):
            raise cannot_share()
        return Prepared(self._spec(command, options, RUN_OPTIONS), self._adopt)

    def _adopt(self, job: str) -> None:
        """Blocks, in any thread."""
        self._starter.owned.add(job)
        if self._is_closed:
            block(_stop_alone, job)
            raise closed_while_starting()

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
            raise UsageError("usage", f"the workspace {self.name} is not a directory, so give a directory")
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

    def _stack(self, file: Word | None) -> Json:
        if not _spec.is_directory(self.name):
            raise UsageError("usage", f"the workspace {self.name} is a name; a stack needs its project's directory")
        return {"directory": text(self.name), "file": None if file is None else text(file)}

    async def up(
        self,
        *names: str,
        file: Word | None = None,
        env: Mapping[str, Word] | None = None,
        extra_env: Mapping[str, Word] | None = None,
        owner: Literal["none"] | None = None,
    ) -> StackUp:
        """Starts what is missing of the directory's stack, restarts what has changed, and returns when all is ready.

        What it starts ends with this workspace, unless `owner` is "none". A cancellation stops it too.
        """
        if self._is_closed:
            raise UsageError("usage", f"the workspace {self.name} is closed")
        if owner not in (None, "none"):
            raise UsageError("usage", 'the only owner that a stack can be given is "none"')
        params = self._stack(file) | _stack.caller(env, extra_env, is_local=self._is_local)
        return await _stack.up(self._link, params | {"names": names, "detach": bool(owner)}, self._starter.owned)

    async def down(self, *names: str, file: Word | None = None, grace: Duration | None = None) -> Stopped:
        """Stops the stack's jobs, dependents first. Raises NotStoppedError unless all are proved to have ended."""
        return proved(await self._link.finish("stack/down", **self._stack(file), names=names, grace=duration(grace)))

    async def env(
        self,
        *,
        file: Word | None = None,
        env: Mapping[str, Word] | None = None,
        extra_env: Mapping[str, Word] | None = None,
    ) -> StackEnv:
        """The stack's variables and ports. It starts nothing."""
        params = self._stack(file) | _stack.caller(env, extra_env, is_local=self._is_local)
        return decode(StackEnv, await self._link.call("stack/env", **params))

    def _selectors(self, selectors: Selectors) -> Json:
        if unknown := selectors.keys() - Selectors.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        params: Json = {**selectors}
        if (part := selectors.get("argv_contains")) is not None:
            params["argv_contains"] = text(part)
        if (exe := selectors.get("exe")) is not None:
            params["exe"] = self._path(exe) if os.path.dirname(exe) else text(exe)
        return params

    async def find(self, **selectors: Unpack[Selectors]) -> Found:
        """Looks for one process on the workspace's machine, whoever started it, and gives its token."""
        return decode(Found, await self._link.call("process/find", **self._selectors(selectors)))

    async def probe(
        self, process: str, check: str, *, http_status: int | str | None = None, timeout: Duration | None = None
    ) -> Probed:
        """Runs a check once, for the process with this token. A bad answer is a result, not an exception."""
        params = {"check": check, "http_status": http_status, "timeout": duration(timeout, least=0.001)}
        return decode(Probed, await self._link.call("process/probe", process=_token(process), **params))

    async def stop_process(self, process: str, *, grace: Duration | None = None) -> ProcessStopped:
        """Ends the process with this token, and not its children."""
        answer = await self._link.finish("process/stop", process=_token(process), grace=duration(grace))
        return decode(ProcessStopped, answer)

    async def replace(
        self,
        *,
        ready: str,
        http_status: int | str | None = None,
        unless_healthy: Duration | None = None,
        grace: Duration | None = None,
        timeout: Duration | None = None,
        **selectors: Unpack[Selectors],
    ) -> Replaced:
        """Ends a process that its parent respawns, and waits until the new one is `ready`. It cannot be called off."""
        params = self._selectors(selectors) | {"ready": ready, "http_status": http_status, "grace": duration(grace)}
        params |= {"unless_healthy": duration(unless_healthy), "timeout": duration(timeout, least=0.001)}
        return decode(Replaced, await self._link.call("process/replace", **params))

    async def close(self) -> None:
        """Ends the jobs that this object owns. If it made up the workspace's name, it ends every job in there."""
        # A forked child that unwinds through `async with` must not end its parent's jobs.
        if self._is_closed or os.getpid() != self._host:
            return
        self._is_closed = True
        async with AsyncExitStack() as steps:
            steps.push_async_callback(self._link.close)
            steps.push_async_callback(self._hear_runs_out)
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
        if self._link.connection and (calls := self._link.connection.open_about(ended)):
            await asyncio.wait(calls, timeout=CLOSE_PATIENCE)

    async def _hear_runs_out(self) -> None:
        if isinstance(self._starter, Remote) and (runs := self._starter.runs):
            await asyncio.wait(runs, timeout=CLOSE_PATIENCE)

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


def _token(process: object) -> str:
    if not isinstance(process, str):
        raise TypeError(f"process must be the `token` of one that `find` gave, not {type(process).__name__}")
    return process


async def _stop_alone(job: str) -> None:
    async with Link(None) as link:
        proved(await link.finish("job/stop", job=job))
