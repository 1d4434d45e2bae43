"""Results. The fields are those of `schema/rpc.json`, and a test keeps them so.

Words such as `cause` and `outcome` are plain strings, because a newer tenure may add to them. Names, arguments and
paths that are not UTF-8 are decoded as `os.fsdecode` does.
"""

from dataclasses import dataclass, field
from signal import Signals


@dataclass(frozen=True, kw_only=True)
class Leader:
    """How the command's own process ended: with a code, or by a signal such as "TERM"."""

    pid: int
    code: int | None = None
    signal: str | None = None

    @property
    def returncode(self) -> int | None:
        """As in `subprocess`: the exit code, or minus the signal's number."""
        if self.signal is None:
            return self.code
        return -(int(self.signal) if self.signal.isdigit() else _SIGNALS[f"SIG{self.signal}"])


_ON_LINUX = """HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN
    TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"""
# Linux's number for a signal that Python has no name for here: the job may be on another machine.
_SIGNALS = {f"SIG{name}": number for number, name in enumerate(_ON_LINUX.split(), 1)} | {
    name: int(number) for name, number in Signals.__members__.items()
}


@dataclass(frozen=True, kw_only=True)
class Generation:
    """How one run of a restarted job's command ended."""

    generation: int
    cause: str
    leader: Leader | None = None
    limit: str | None = None
    last_check: str | None = None


@dataclass(frozen=True, kw_only=True)
class Ended:
    """A member that tenure ended, and the last signal that it was sent."""

    pid: int
    name: str
    signal: str


@dataclass(frozen=True, kw_only=True)
class Spared:
    """A process that the job's `spare` rules let live on."""

    pid: int
    name: str


@dataclass(frozen=True, kw_only=True)
class Survivor:
    """A member that KILL did not end."""

    pid: int
    name: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Usage:
    wall_ms: int
    cpu_ms: int
    max_rss_bytes: int
    peak_memory_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class Report:
    """What ended a job (`cause`), and what is left of it (`outcome`)."""

    version: int
    job: str
    name: str | None = None
    workspace: str | None = None
    cause: str
    leader: Leader | None = None
    successors: list[Spared] = field(default_factory=list)
    outcome: str
    reason: str | None = None
    containment: str
    truncated: bool
    ended: list[Ended]
    ended_total: int
    spared: list[Spared]
    survivors: list[Survivor]
    usage: Usage
    limit: str | None = None
    last_check: str | None = None
    enforce: str | None = None
    generations: list[Generation] = field(default_factory=list)


def is_clean(report: Report) -> bool:
    """Whether nothing but the spared is left, as far as the platform can tell."""
    return report.outcome in ("empty", "spared") or report.reason == "tracked"


def left_nothing(report: Report) -> bool:
    """On macOS that is never proved, and tracking is all that there is."""
    return report.outcome == "empty" or (report.reason == "tracked" and not report.spared)


@dataclass(frozen=True, kw_only=True)
class Result:
    """A command that has been run."""

    stdout: bytes
    stderr: bytes
    truncated: bool
    """Whether output was cut. What is here is its beginning."""
    report: Report

    @property
    def code(self) -> int | None:
        """The command's exit code, or minus the signal that it died of. None if that is unknown."""
        return self.report.leader.returncode if self.report.leader else None

    @property
    def timed_out(self) -> bool:
        """Whether `timeout` or `idle_timeout` ended the job."""
        return self.report.cause in ("timeout", "idle")

    @property
    def ok(self) -> bool:
        """Whether the command exited with 0 by itself, and nothing is left that should not be."""
        is_tidy = self.report.outcome == "kept" or is_clean(self.report)
        return self.code == 0 and self.report.cause == "exit" and is_tidy

    def __repr__(self) -> str:
        shown = ("code", "ok", "timed_out", "stdout", "stderr", "truncated", "report")
        return f"Result({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"


@dataclass(frozen=True, kw_only=True)
class Member:
    """A live process of a job."""

    pid: int
    ppid: int
    name: str
    argv: list[str]
    ports: list[int]
    age_ms: int
    cpu_ms: int
    rss_bytes: int


@dataclass(frozen=True, kw_only=True)
class JobInfo:
    """A job at one moment."""

    job: str
    name: str | None = None
    workspace: str
    parent_job: str | None = None
    state: str
    argv: list[str]
    directory: str
    age_ms: int
    processes: list[Member]
    report: Report | None = None
    port: int | None = None
    lost_listener: str | None = None
    generation: int = 1
    generations: list[Generation] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Stopped:
    """What a stop did. `outcome` is the worst among the jobs."""

    success: bool
    outcome: str
    jobs: list[Report]
    skipped: list[str]
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class Paused:
    """The ids of the jobs that were paused or resumed, and of those that were not, because the caller is inside."""

    jobs: list[str]
    skipped: list[str]


@dataclass(frozen=True, kw_only=True)
class Stray:
    """A process in a directory that stopping the directory's jobs would not end."""

    pid: int
    name: str
    argv: list[str]
    cwd: str
    deleted: bool
    job: str | None = None
    outcome: str | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Swept:
    """`unreadable` counts the user's processes that could not be checked."""

    strays: list[Stray]
    unreadable: int


@dataclass(frozen=True, kw_only=True)
class Removed:
    """A worktree that has been removed, the jobs that ended for it, and the strays that were in it."""

    removed: str
    outcome: str
    jobs: list[Report]
    skipped: list[str]
    warnings: list[str]
    strays: list[Stray]
    unreadable: int


@dataclass(frozen=True, kw_only=True)
class Chunk:
    """`stream` is "stdout" or "stderr"."""

    stream: str
    data: bytes


@dataclass(frozen=True, kw_only=True)
class Output:
    """A stretch of a job's log. Give `cursor` to the next read. `closed` says that nothing follows, now or later."""

    chunks: list[Chunk]
    cursor: int
    dropped_bytes: int
    closed: bool

    @property
    def data(self) -> bytes:
        """Both streams, in the order of the log."""
        return b"".join(chunk.data for chunk in self.chunks)


@dataclass(frozen=True, kw_only=True)
class Cursor:
    """Counted from 0."""

    row: int
    column: int


@dataclass(frozen=True, kw_only=True)
class Screen:
    """A terminal as it is drawn. `size` is columns first, as in "80x24"."""

    text: str
    size: str
    cursor: Cursor
