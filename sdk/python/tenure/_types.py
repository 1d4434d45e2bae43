"""The result of a `run`, which the package puts together, and what a report means."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic

from ._schema import Report
from ._values import Data


def is_clean(report: Report) -> bool:
    """Whether nothing but the spared is left, as far as the platform can tell."""
    return report.outcome in ("empty", "spared") or report.reason == "tracked"


def left_nothing(report: Report) -> bool:
    """On macOS that is never proved, and tracking is all that there is."""
    return report.outcome == "empty" or (report.reason == "tracked" and not report.spared)


@dataclass(frozen=True, kw_only=True)
class Result(Generic[Data]):
    """A command that has been run. Its output is bytes, or with `text=True` strings."""

    stdout: Data
    """All of it, or its beginning if any was omitted."""
    stderr: Data
    stdout_tail: Data = b""  # type: ignore[assignment]
    """Its last `max_tail` bytes, if any was omitted."""
    stderr_tail: Data = b""  # type: ignore[assignment]
    stdout_omitted: int = 0
    """How many bytes lay between `stdout` and `stdout_tail`."""
    stderr_omitted: int = 0
    truncated: bool
    """Whether any output is missing."""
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
