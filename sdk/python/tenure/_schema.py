"""Results. Generated from schema/rpc.json by scripts/python-types.

Words such as `cause` and `outcome` are plain strings, because a newer tenure may add to them. Names, arguments and
paths that are not UTF-8 are decoded as `os.fsdecode` does.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from . import _values
from ._values import Chunk


@dataclass(frozen=True, kw_only=True)
class AgentJob:
    """The job is one command, or one MCP server, of a coding agent."""

    name: str
    """Which agent, such as `claude`."""
    role: str
    command: str | None = None
    """The command that the agent meant, without the preamble that it ran it with. A long one is cut."""


@dataclass(frozen=True, kw_only=True)
class Cursor:
    """Counted from 0."""

    row: int
    column: int


@dataclass(frozen=True, kw_only=True)
class Ended:
    """A member that tenure ended, and the last signal that it was sent."""

    pid: int
    name: str
    signal: str


@dataclass(frozen=True, kw_only=True)
class Found:
    """`find`"""

    result: str
    reason: str | None = None
    """Absent only for `found`."""
    detail: str | None = None
    """The reason as a line for people."""
    processes: list[ProcessInfo]
    """The matches, by pid. With `unknown` there may be more."""


@dataclass(frozen=True, kw_only=True)
class Generation:
    """How one run of a job's command ended."""

    generation: int
    """Counted from 1."""
    cause: str
    leader: Leader | None = None
    """Absent unless it is known how the leader ended."""
    last_check: str | None = None
    """The check and its last answer, if the cause is `unhealthy` or `not_ready`."""
    limit: str | None = None
    """Which limit was reached, if that is the cause."""


@dataclass(frozen=True, kw_only=True)
class JobInfo:
    job: str
    name: str | None = None
    workspace: str
    parent_job: str | None = None
    state: str
    argv: list[str]
    directory: str
    port: int | None = None
    """The job's `$PORT`."""
    generation: int = 1
    """1, and one more for each restart."""
    age_ms: int
    processes: list[Member]
    """Each parent comes before its children. Empty for a job in another PID namespace."""
    report: Report | None = None
    """Present once the job has ended."""
    agent: AgentJob | None = None
    """Present if the wrapper that `tenure setup` installs made the job."""
    generations: list[Generation] = field(default_factory=list)
    """How each of the last 10 runs of the command ended. Absent until there has been a restart, or one is due."""
    labels: dict[str, str] = field(default_factory=dict)
    """Absent if it has none."""
    lost_listener: str | None = None
    """Where the job listened when it became ready, if it is running and no member listens there now. It is written as a
    check: `port:N`, `unix:PATH`, or `port` for any port."""


@dataclass(frozen=True, kw_only=True)
class Stopped:
    """`stop` and `gc`"""

    success: bool
    """Whether everything that was to end has ended."""
    outcome: str
    """The worst among the jobs."""
    jobs: list[Report]
    skipped: list[str]
    """Jobs that were left running: the caller is inside them, or their record cannot be read."""
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class Leader(_values._Leader):
    """The command's own process."""

    pid: int
    code: int | None = None
    signal: str | None = None
    native_code: int | None = None
    """Only from Windows: all 32 bits of the exit code. `code` is 255 for one above that."""
    native_signal: int | None = None
    """Only from macOS: the number that the signal has there."""


@dataclass(frozen=True, kw_only=True)
class LeftRunning:
    """A process that a command left in the background."""

    pid: int
    name: str
    ports: list[int]
    """The TCP ports that it listens on."""


@dataclass(frozen=True, kw_only=True)
class Member:
    """A live member of a job."""

    pid: int
    ppid: int
    name: str
    argv: list[str]
    ports: list[int]
    """The TCP ports that it listens on."""
    age_ms: int
    cpu_ms: int
    rss_bytes: int


@dataclass(frozen=True, kw_only=True)
class Spared:
    pid: int
    name: str


@dataclass(frozen=True, kw_only=True)
class Output(_values._Output):
    """`logs`"""

    chunks: list[Chunk]
    cursor: int
    """How many bytes the job had written at the end of the last chunk. Give it as `--after` to go on from there."""
    dropped_bytes: int
    """Bytes that were asked for and are no longer in the log."""
    closed: bool
    """Whether nothing follows, now or later."""
    until: int | None = None
    """For a read with `until`, once the leader has exited: the cursor at which to stop. Give it as the next `until`."""


@dataclass(frozen=True, kw_only=True)
class Paused:
    """`pause` and `resume`"""

    jobs: list[str]
    skipped: list[str]
    """Jobs that the caller is inside."""


@dataclass(frozen=True, kw_only=True)
class Probed:
    """`probe`"""

    result: str
    reason: str | None = None
    """Absent only for `healthy`."""
    detail: str
    """What was seen, as a line for people."""
    status: int | None = None
    """The HTTP status, if there was a whole answer."""
    holder: Spared | None = None
    """For `wrong_owner`, if it can be read."""


@dataclass(frozen=True, kw_only=True)
class ProcessInfo:
    pid: int
    token: str
    job: str | None = None
    """The innermost job that it belongs to."""
    start_ticks: int
    uid: int
    argv: list[str]
    ppid: int
    name: str


@dataclass(frozen=True, kw_only=True)
class ProcessStopped:
    """`stop --process`"""

    outcome: str
    """`empty` if the process has gone, `survivors` if not, and `unverified` if the token could not be proved."""
    reason: str | None = None
    """Absent only if this call ended the process."""
    detail: str
    """What happened, as a line for people."""
    pid: int
    signal: str | None = None
    """The last signal that was sent."""


@dataclass(frozen=True, kw_only=True)
class Removed:
    """`worktree remove`"""

    removed: str
    outcome: str
    """The worst among the jobs."""
    jobs: list[Report]
    skipped: list[str]
    """Jobs that were left running: the caller is inside them, or their record cannot be read."""
    warnings: list[str]
    strays: list[Stray]
    unreadable: int
    """How many of the user's processes could not be checked."""


@dataclass(frozen=True, kw_only=True)
class Replaced:
    """`replace`"""

    result: str
    stage: str | None = None
    """This and the next two are present only for `failed`."""
    reason: str | None = None
    detail: str | None = None
    old: ProcessInfo | None = None
    """The process that was found at first."""
    new: ProcessInfo | None = None
    """Its successor, if one was seen."""
    signal: str | None = None
    """The last signal that `old` was sent."""


@dataclass(frozen=True, kw_only=True)
class Report(_values._Report):
    """What happened to a job, and what was proved."""

    version: int
    job: str
    name: str | None = None
    workspace: str | None = None
    cause: str
    leader: Leader | None = None
    """Absent unless it is known how the leader ended. If it had a successor, this is that one."""
    outcome: str
    reason: str | None = None
    containment: str
    truncated: bool
    """Whether relayed output was dropped because its reader had stalled."""
    ended: list[Ended]
    """Without the leader. This and the next two lists hold at most [`Report::MAX_LISTED`] processes."""
    ended_total: int
    spared: list[Spared]
    survivors: list[Survivor]
    usage: Usage
    success: bool = False
    """Whether everything that was to end has ended. It says nothing of the command's status."""
    enforce: str | None = None
    """How the job's limits were kept, if it had any."""
    generations: list[Generation] = field(default_factory=list)
    """How each of the last 10 runs of the command ended. Absent unless the job was restarted, or was about to be."""
    last_check: str | None = None
    """The check and its last answer, if the cause is `unhealthy` or `not_ready`."""
    limit: str | None = None
    """Which limit was reached, if that is the cause."""
    spared_jobs: list[str] = field(default_factory=list)
    """The nested jobs that `--spare named` let live on. Their processes are among the spared."""
    successors: list[Spared] = field(default_factory=list)
    """The servers that took the leader's place when it had sent them to the background."""


@dataclass(frozen=True, kw_only=True)
class Screen:
    """`screen`"""

    text: str
    """A line for each row, without trailing blanks."""
    size: str
    cursor: Cursor


@dataclass(frozen=True, kw_only=True)
class ShellResult(_values._ShellResult):
    """What a command has done since its last result."""

    job: str
    status: str
    code: int | None = None
    """Present only if it exited. For a signal it is 128 and the number."""
    output: str
    """stdout and stderr in their order, as plain text."""
    omitted_bytes: int
    """How much was left out of the middle of `output`."""
    cwd: str
    """Where the next command starts."""
    left_running: list[LeftRunning]
    """What this command left in the background, once it is over."""
    warnings: list[str] = field(default_factory=list)
    """Such as that the command's changes to the shell were lost."""


@dataclass(frozen=True, kw_only=True)
class StackEntry:
    """A service that is ready, or a task that has run."""

    name: str
    kind: str
    action: str
    job: str
    port: int | None = None
    """The job's `$PORT`."""
    address: str | None = None
    """`http://localhost:N` for a service with such a check, else `localhost:N` or `unix:PATH`."""


@dataclass(frozen=True, kw_only=True)
class StackEnv:
    """`env`"""

    file: str
    workspace: str
    env: dict[str, str]
    """The variables of `.env`, of the ports and of `[env]`, with the values that the stack's jobs get."""
    ports: dict[str, int]
    """Every port of the stack, by the name that it has in the file."""


@dataclass(frozen=True, kw_only=True)
class StackUp:
    """`up`"""

    file: str
    workspace: str
    entries: list[StackEntry]
    """Each comes after those that it needs."""
    ports: dict[str, int]
    """Every port of the stack, by the name that it has in the file."""
    stopped: list[str]
    """The entries that were stopped because the file no longer has them."""
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class Stray:
    """A process in a directory that stopping the directory's jobs would not end."""

    pid: int
    name: str
    argv: list[str]
    cwd: str
    deleted: bool
    job: str | None = None
    """The job that it belongs to, if any."""
    outcome: str | None = None
    """After `--kill`: `empty` if it has gone, else `survivors`."""
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Survivor:
    pid: int
    name: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Swept:
    """`sweep`"""

    strays: list[Stray]
    unreadable: int
    """How many of the user's processes could not be checked."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """CPU time and peak memory cover the members that have ended."""

    wall_ms: int
    cpu_ms: int
    max_rss_bytes: int
    peak_memory_bytes: int | None = None
    """Of all members together, with their file cache. Only a cgroup with the memory controller knows it."""
