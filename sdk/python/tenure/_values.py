"""`Chunk`, and the base classes that give the generated types in `_schema` their methods and properties."""

from __future__ import annotations

from dataclasses import dataclass
from signal import Signals
from typing import TYPE_CHECKING, Any, Generic

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Data = TypeVar("Data", bytes, str, default=bytes)
else:
    from typing import TypeVar

    Data = TypeVar("Data", bytes, str)

_ON_LINUX = """HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN
    TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"""
# Linux's number for a signal that Python has no name for here: the job may be on another machine.
_SIGNALS = {f"SIG{name}": number for number, name in enumerate(_ON_LINUX.split(), 1)} | {
    name: int(number) for name, number in Signals.__members__.items()
}


@dataclass(frozen=True, kw_only=True)
class Chunk(Generic[Data]):
    """A piece of output. `stream` is "stdout" or "stderr"."""

    stream: str
    data: Data
    dropped_bytes: int = 0
    """From `follow` and `on_output`: how much was lost just before this."""


class _Leader:
    code: int | None
    signal: str | None

    @property
    def returncode(self) -> int | None:
        """As in `subprocess`: the exit code, or minus the signal's number."""
        if self.signal is None:
            return self.code
        return -(int(self.signal) if self.signal.isdigit() else _SIGNALS[f"SIG{self.signal}"])


class _Report:
    @staticmethod
    def _missing(report: dict[str, Any]) -> dict[str, Any]:
        """What an older tenure does not say."""
        is_trusted = report["outcome"] == "unverified" and report.get("reason") in ("tracked", "recovered")
        return {"success": is_trusted or report["outcome"] in ("empty", "spared", "kept")}


class _Output:
    chunks: list[Chunk]

    @property
    def data(self) -> bytes:
        """Both streams, in the order of the log."""
        return b"".join(chunk.data for chunk in self.chunks)


class _ShellResult:
    code: int | None

    @property
    def ok(self) -> bool:
        """Whether the command exited with 0."""
        return self.code == 0
