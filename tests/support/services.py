"""Small things that the tests of services and terminals share."""

import os
from pathlib import Path
from typing import Any

from support import actors, processes
from support.box import Box, Word
from support.records import live_record
from support.waiting import until


def info(box: Box, job: str) -> Any:
    return box.jobs("--all")[job]


def await_generation(box: Box, job: str, generation: int) -> None:
    __tracebackhide__ = True
    until(lambda: info(box, job)["generation"] >= generation, f"generation {generation} of job {job}")


def end_of(box: Box, job: str) -> Any:
    """The job's report, once it has one."""
    return box.tenure("wait --json", job, code=None).json


def starts(name: str) -> list[actors.Entry]:
    """One entry for each actor of that name that has started."""
    return [entry for entry in actors.journal() if (entry.name, entry.event) == (name, "ready")]


def await_start(name: str, count: int) -> int:
    """The pid of the actor of that name that was the `count`th to start."""
    __tracebackhide__ = True
    return until(lambda: starts(name)[count - 1 :], f"{name} to start {count} times")[0].pid


def service_above(member: actors.Actor) -> int:
    service = processes.process_table()[member.guard].parent
    assert service in processes.named("tenure-service")
    return service


def status_field(pid: int, name: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def activity(pid: int) -> tuple[int, int]:
    """Changes whenever the process wakes or runs."""
    return status_field(pid, "voluntary_ctxt_switches"), status_field(pid, "nonvoluntary_ctxt_switches")


def screen(box: Box, job: str, pattern: str) -> str:
    __tracebackhide__ = True
    return box.tenure("screen --timeout 15s", job, f"--until={pattern}").out


def type_line(box: Box, job: str, line: str) -> None:
    box.tenure("send --enter", job, "--", line)


def start_bash(box: Box, *options: Word) -> str:
    """An interactive bash on a terminal, at its prompt `$`."""
    job = box.start("--pty -e 'PS1=$ '", *options, "--", "bash", "--norc", "--noprofile")
    screen(box, job, r"^\$$")
    return job


def contents(name: str) -> str:
    return os.fsdecode(Path(name).read_bytes()) if Path(name).exists() else ""


def await_leader(box: Box, job: str, pid: int) -> None:
    __tracebackhide__ = True
    record = live_record(box, job)
    until(lambda: f'"leader":{pid},' in record.read_text().splitlines()[-1], f"{pid} to lead job {job}")
