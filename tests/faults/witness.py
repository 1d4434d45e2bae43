"""The judge of a day on which the state is lost. It knows what was asked for, and sees the processes for itself.

It allows every failure that is admitted. It allows no signal that was not asked for, and no good news that is false.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from support import alive
from support.actors import journal

PROVED = ("empty", "spared")


@dataclass
class Job:
    name: str
    """Also that of its leader. Its daemon's has `-d` added."""
    kind: str
    workspace: str
    id: str | None = None
    """None if the start failed, or has not answered."""
    is_doomed: bool = False
    """Something was asked for that may end it."""
    restarts: int = 0
    """How many were asked for."""
    signals_allowed: set[int] = field(default_factory=set)
    """The pids of generations that a restart was to end."""

    def pids(self) -> list[int]:
        names = (self.name, f"{self.name}-d")
        return [entry.pid for entry in journal() if entry.name in names and entry.event == "ready"]

    def living(self) -> list[int]:
        return list(filter(alive, self.pids()))


class Witness:
    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self.strangers: list[Job] = []
        """A bystander, and a job of another state directory."""

    def sure_to_run(self) -> list[Job]:
        return [job for job in self.jobs if job.id and not job.is_doomed and not job.restarts]

    def check_no_wrong_kill(self) -> None:
        entries = journal()
        for job in self.jobs:
            job.is_doomed |= Path(f"{job.name}.stalled").exists()
        for job in self.strangers + [job for job in self.jobs if job.id and not job.is_doomed]:
            pids = job.pids()
            assert len(pids) <= 2 * (1 + job.restarts), f"wrong kill: {job.name} was run again"
            for pid in set(pids) - job.signals_allowed:
                got = [entry.event for entry in entries if entry.pid == pid and entry.event in ("TERM", "HUP", "INT")]
                assert alive(pid) and not got, f"wrong kill: {pid} of {job.name} ({job.kind}) got {got or 'KILL'}"

    def check_gone(self, jobs: list[Job], claim: str) -> None:
        left = {job.name: pids for job in jobs if (pids := job.living())}
        assert not left, f"lie: {claim}, with {left} alive"

    def check_report(self, report: Any) -> None:
        if report["outcome"] in PROVED or report["reason"] == "recovered":
            self.check_gone([job for job in self.jobs if job.id == report["job"]], f"the report is {report['outcome']}")

    def check_stop(self, covered: list[Job], has_succeeded: bool, answer: Any) -> None:
        if has_succeeded:
            self.check_gone(covered, f"the stop succeeded ({answer['outcome']})")
        elif "error" not in answer:
            is_explained = answer["outcome"] not in PROVED or answer["skipped"] or answer["warnings"]
            assert is_explained, f"the stop failed, and no word of why: {answer}"
        for report in answer.get("jobs", []):
            self.check_report(report)

    def check_error(self, job: Job, code: str) -> None:
        is_denial = code in ("no_such_job", "not_running")
        assert not (is_denial and job in self.sure_to_run()), f"lie: {code}, and {job.name} ({job.kind}) runs"

    def check_listing(self, workspace: str | None, answer: Any) -> None:
        listed = {info["job"]: info for info in answer["jobs"] if info["state"] != "ended"}
        for job in self.sure_to_run():
            if job.id in listed:
                assert listed[job.id]["workspace"] == job.workspace, f"lie: {job.name} is in another workspace"
            elif workspace in (None, job.workspace):
                assert answer["warnings"], f"lie: {job.name} ({job.kind}) runs, and is neither listed nor warned of"
        theirs = {pid for job in self.strangers for pid in job.pids()}
        shown = {member["pid"] for info in answer["jobs"] for member in info["processes"]}
        assert not shown & theirs, "lie: a stranger is listed as a member"

    def check_output(self, job: Job, text: bytes, answer: Any, *, is_garbled: bool) -> None:
        """A log has no checksums, so garbage inside a frame passes for output."""
        assert not (answer["closed"] and job in self.sure_to_run()), (
            f"lie: the log of {job.name} is closed, and it runs"
        )
        is_told = answer["dropped_bytes"] or answer.get("warnings") or answer.get("lost")
        is_whole = text.startswith(f"hello {job.name}".encode())
        assert is_whole or is_told or is_garbled, f"lie: output of {job.name} is gone, and no word of it: {answer}"
