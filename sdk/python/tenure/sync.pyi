# Generated from the async classes by scripts/python-types.
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, overload

from typing_extensions import Self, Unpack

from . import AgentJob as AgentJob
from . import BinaryError as BinaryError
from . import Chunk as Chunk
from . import Cursor as Cursor
from . import DisconnectedError as DisconnectedError
from . import Ended as Ended
from . import Found as Found
from . import Generation as Generation
from . import JobInfo as JobInfo
from . import Leader as Leader
from . import LeftRunning as LeftRunning
from . import Member as Member
from . import NameTakenError as NameTakenError
from . import NoSuchJobError as NoSuchJobError
from . import NotExecutableError as NotExecutableError
from . import NotFoundError as NotFoundError
from . import NotReadyError as NotReadyError
from . import NotStoppedError as NotStoppedError
from . import OccupiedError as OccupiedError
from . import Options as Options
from . import Output as Output
from . import Paused as Paused
from . import Prepared as Prepared
from . import Probed as Probed
from . import ProcessInfo as ProcessInfo
from . import ProcessStopped as ProcessStopped
from . import Removed as Removed
from . import Replaced as Replaced
from . import Report as Report
from . import Result as Result
from . import Screen as Screen
from . import ShellResult as ShellResult
from . import Spared as Spared
from . import StackEntry as StackEntry
from . import StackEnv as StackEnv
from . import StackUp as StackUp
from . import StartOptions as StartOptions
from . import Stopped as Stopped
from . import StoppingError as StoppingError
from . import Stray as Stray
from . import Survivor as Survivor
from . import Swept as Swept
from . import TenureError as TenureError
from . import Usage as Usage
from . import UsageError as UsageError
from . import WaitTimeoutError as WaitTimeoutError
from . import binary as binary
from . import prepare as prepare
from . import run as run
from ._popen import PopenOptions, ProcessOptions, Stdio, StreamOptions
from ._spec import Command, RunOptions, Selectors
from ._wire import Duration, Word

class _Reader(Iterator[bytes]):
    def __next__(self) -> bytes: ...
    def read(self, n: int = -1) -> bytes: ...
    def readline(self) -> bytes: ...
    def readexactly(self, n: int) -> bytes: ...
    def readuntil(self, separator: bytes = b"\n") -> bytes: ...
    def at_eof(self) -> bool: ...

class _Writer:
    def write(self, data: bytes) -> None: ...
    def drain(self) -> None: ...
    def close(self) -> None: ...
    def is_closing(self) -> bool: ...
    def wait_closed(self) -> None: ...

class Workspace:
    """A name, or a directory (a path object, or a string with a "/"). Without either it gets a unique name.

    Its jobs end when this program does, however that happens. Leaving `async with` calls `close`.
    `new_session` gives each a session of its own unless it says otherwise, so that `pause` covers them all."""

    name: str
    @classmethod
    def connect(cls, server: Sequence[Word], name: Word | None = None, *, new_session: bool = False) -> Self:
        """A workspace behind a command that runs `tenure serve --stdio`. Await it, or use it in `async with`."""
    def __enter__(self) -> Self: ...
    def __exit__(self, *_: object) -> None: ...
    @overload
    def run(self, command: Command, *, text: Literal[False] = False, **options: Unpack[RunOptions]) -> Result[bytes]:
        """Runs a command until it and all that it started have ended.

        Of each stream it keeps the first `max_output` bytes and the last `max_tail`. `on_output` gets all as it comes.
        A timeout or a failing command is a result, not an exception. A cancellation goes on once the job has ended."""
    @overload
    def run(self, command: Command, *, text: Literal[True], **options: Unpack[RunOptions]) -> Result[str]:
        """Runs a command until it and all that it started have ended.

        Of each stream it keeps the first `max_output` bytes and the last `max_tail`. `on_output` gets all as it comes.
        A timeout or a failing command is a result, not an exception. A cancellation goes on once the job has ended."""
    @overload
    def run(self, command: Command, *, text: bool, **options: Unpack[RunOptions]) -> Result[Any]:
        """Runs a command until it and all that it started have ended.

        Of each stream it keeps the first `max_output` bytes and the last `max_tail`. `on_output` gets all as it comes.
        A timeout or a failing command is a result, not an exception. A cancellation goes on once the job has ended."""
    def start(self, command: Command, **options: Unpack[StartOptions]) -> Job:
        """Starts a background job. Returns once the command has been executed, or its `ready` check has passed."""
    def create_subprocess_exec(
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
    def create_subprocess_shell(
        self,
        cmd: str | bytes,
        stdin: Stdio = None,
        stdout: Stdio = None,
        stderr: Stdio = None,
        limit: int = 1 << 16,
        **options: Unpack[ProcessOptions],
    ) -> Process:
        """As `asyncio.create_subprocess_shell`, for a job. Only on this machine, and not on Windows."""
    def prepare(self, command: Command, **options: Unpack[Options]) -> Prepared:
        """A job for another spawner, such as pexpect, to start. Only on this machine, and not on Windows."""
    def shell(self, *, cwd: Word | None = None, env: Mapping[str, Word] | None = None) -> Shell:
        """A bash whose state lasts from one command to the next. `env` is the whole environment, as in `subprocess`."""
    def job(self, name: str) -> Job:
        """The job with this name or id, live or finished, whoever started it. Finding it does not own it."""
    def jobs(self, *, all: bool = False) -> list[JobInfo]:
        """The live jobs, and with `all` the finished ones too."""
    def stop(self, *, grace: Duration | None = None) -> Stopped:
        """Ends every job, whoever started it. Raises NotStoppedError unless all are proved to have ended."""
    def stopped(self, *, grace: Duration | None = None) -> AbstractContextManager[Stopped]:
        """Stops the workspace. Inside the block it is empty, and anyone's starts in it are refused."""
    def pause(self, *, end_after: Duration | None = None) -> Paused:
        """Freezes the jobs. With `end_after` they end unless resumed in time."""
    def resume(self) -> Paused: ...
    def strays(self, directory: Word | None = None, *, deleted: bool = False) -> Swept:
        """Lists the processes in a directory (by default this workspace's) that stopping its jobs would not end."""
    def remove_worktree(
        self,
        path: Word | None = None,
        *,
        force: int = 0,
        occupants: Literal["refuse", "leave", "end"] = "refuse",
        grace: Duration | None = None,
    ) -> Removed:
        """Ends the jobs in a git worktree (by default this workspace), then has git remove it."""
    def up(
        self,
        *names: str,
        file: Word | None = None,
        env: Mapping[str, Word] | None = None,
        extra_env: Mapping[str, Word] | None = None,
        owner: Literal["none"] | None = None,
    ) -> StackUp:
        """Starts what is missing of the directory's stack, restarts what has changed, and returns when all is ready.

        What it starts ends with this workspace, unless `owner` is "none". A cancellation stops it too."""
    def down(self, *names: str, file: Word | None = None, grace: Duration | None = None) -> Stopped:
        """Stops the stack's jobs, dependents first. Raises NotStoppedError unless all are proved to have ended."""
    def env(
        self,
        *,
        file: Word | None = None,
        env: Mapping[str, Word] | None = None,
        extra_env: Mapping[str, Word] | None = None,
    ) -> StackEnv:
        """The stack's variables and ports. It starts nothing."""
    def find(self, **selectors: Unpack[Selectors]) -> Found:
        """Looks for one process on the workspace's machine, whoever started it, and gives its token."""
    def probe(
        self, process: str, check: str, *, http_status: int | str | None = None, timeout: Duration | None = None
    ) -> Probed:
        """Runs a check once, for the process with this token. A bad answer is a result, not an exception."""
    def stop_process(self, process: str, *, grace: Duration | None = None) -> ProcessStopped:
        """Ends the process with this token, and not its children."""
    def replace(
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
    def close(self) -> None:
        """Ends the jobs that this object owns. If it made up the workspace's name, it ends every job in there."""
    def __init__(self, name: Word | None = None, *, new_session: bool = False) -> None: ...

class Job:
    """From `Workspace.start` or `Workspace.job`. Cancelling one of these calls leaves the job running."""

    id: str
    name: str | None
    port: int | None
    def info(self) -> JobInfo:
        """Its state and processes now."""
    def wait(self, *, timeout: Duration | None = None) -> Report:
        """Waits until the whole job has ended."""
    def wait_for_end(self, *, timeout: Duration | None = None) -> Report:
        """The same as `wait`, by the name that means the same in every language."""
    def wait_for_exit(self, *, timeout: Duration | None = None) -> Leader | None:
        """Waits until the command's own process has exited. None if its status is unknown."""
    def wait_for(self, check: str, *, timeout: Duration | None = None) -> None:
        """Waits until a check such as "port:8000" or "log:REGEX" passes. "ready" is the job's own."""
    def probe(self, check: str, *, http_status: int | str | None = None, timeout: Duration | None = None) -> Probed:
        """Runs a check once. A bad answer is a result, not an exception."""
    def stop(self, *, grace: Duration | None = None) -> Report:
        """Ends the job. Can be repeated. Raises NotStoppedError unless it is proved to have ended."""
    def signal(self, signal: int | str, *, members: bool = False) -> None:
        """Signals the command's own process, or every member."""
    def restart(self) -> JobInfo:
        """Ends the processes of a job that was started with `restart`, and runs its command again."""
    def read(
        self,
        after: int = 0,
        *,
        lines: int | None = None,
        max_bytes: int | None = None,
        wait: Duration | None = None,
        plain: bool = False,
    ) -> Output:
        """The log after a cursor, or its last `lines`. If there is nothing yet, waits up to `wait` for something."""
    def follow(self, after: int = 0, *, until_exit: bool = False) -> Iterator[Chunk]:
        """The log as it is written, until the job ends, or with `until_exit` until the command's own process has.

        A chunk's `dropped_bytes` counts what the log lost before it. A loss that nothing follows is an empty chunk."""
    def write(self, data: bytes | str = b"", *, paste: bool = False, enter: bool = False, eof: bool = False) -> None:
        """Input for a job with `pty=True` or `stdin="pipe"`. Returns when the job has taken it.

        `paste` sends up to 1 MiB in brackets, if the program has asked for them. `enter` then presses Enter, after a
        pause that tells it from pasted text."""
    def resize(self, columns: int, rows: int) -> None: ...
    def screen(
        self, *, until: str | None = None, settle: Duration | None = None, timeout: Duration | None = None
    ) -> Screen:
        """The terminal as drawn, once the regular expression `until` is on it and it has been still for `settle`."""

class Shell:
    """From `Workspace.shell`. Its directory, variables, functions and options last, and each command is a job."""

    def __enter__(self) -> Self: ...
    def __exit__(self, *_: object) -> None: ...
    def run(
        self,
        command: str | bytes,
        *,
        cwd: Word | None = None,
        timeout: Duration | None = 120,
        yield_after: Duration | None = None,
        max_output: int | str | None = None,
        input: Literal["none", "pipe", "terminal"] = "none",
        on_output: Callable[[str], object] | None = None,
    ) -> ShellResult:
        """Runs a command until it ends, needs input or yields. A failure or a timeout is a result, not an exception.

        `on_output` gets all of the output as its lines come, and may be async. A cancellation goes on once all that
        the command started has ended."""
    def wait(
        self, job: str, *, yield_after: Duration | None = None, on_output: Callable[[str], object] | None = None
    ) -> ShellResult:
        """What a command has done since its last result. Cancelling this leaves the command running."""
    def job(self, job: str) -> Job:
        """The job of a result, to `write` to or to `stop`."""
    def close(self) -> None:
        """Ends what it left running, and forgets its state. Raises NotStoppedError unless that is proved."""

class Process:
    """As asyncio's. `pid` is the command's own, and `terminate`, `kill` and `wait` cover the whole job."""

    pid: int
    job_id: str
    returncode: int | None
    stdin: _Writer | None
    stdout: _Reader | None
    stderr: _Reader | None
    def communicate(self, input: bytes | None = None) -> tuple[bytes, bytes]: ...
    @property
    def report(self) -> Report | None:
        """None until the job has ended."""
    def wait(self) -> int: ...
    def wait_for_exit(self) -> int:
        """Waits for the command's own process only, and gives its exit code, or minus the signal that it died of."""
    def wait_for_end(self) -> Report:
        """Waits until the whole job has ended, also members that were kept."""
    def stop(self, *, grace: Duration | None = None) -> Report:
        """Ends the job, as `Job.stop` does."""
    def terminate(self) -> None:
        """Starts the stop ladder: TERM, and KILL after the job's grace."""
    def kill(self) -> None:
        """KILL for every member. It needs no event loop."""
    def send_signal(self, number: int, /) -> None: ...

def create_subprocess_exec(
    program: Word, *args: Word, workspace: Word | None = None, limit: int = 1 << 16, **options: Unpack[StreamOptions]
) -> Process:
    """As `asyncio.create_subprocess_exec`, for a job. Not on Windows."""

def create_subprocess_shell(
    cmd: str | bytes,
    stdin: Stdio = None,
    stdout: Stdio = None,
    stderr: Stdio = None,
    limit: int = 1 << 16,
    *,
    workspace: Word | None = None,
    **options: Unpack[ProcessOptions],
) -> Process:
    """As `asyncio.create_subprocess_shell`, for a job. Not on Windows."""
