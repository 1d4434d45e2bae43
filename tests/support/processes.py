"""The processes of the test's PID namespace, read from /proc."""

import ctypes
import os
import signal
from dataclasses import dataclass
from pathlib import Path

from support.waiting import until


@dataclass(frozen=True)
class Stat:
    pid: int
    name: str
    state: str
    parent: int
    group: int
    session: int


def stat(pid: int) -> Stat | None:
    try:
        line = os.fsdecode(Path(f"/proc/{pid}/stat").read_bytes())
    except (FileNotFoundError, ProcessLookupError):
        return None
    name, rest = line.split("(", 1)[1].rsplit(")", 1)
    state, parent, group, session = rest.split()[:4]
    return Stat(pid, name, state, int(parent), int(group), int(session))


def process_table() -> dict[int, Stat]:
    """Every process but the harness's own two, zombies included."""
    pids = {int(entry) for entry in os.listdir("/proc") if entry.isdigit()} - {1, os.getpid()}
    return {pid: found for pid in sorted(pids) if (found := stat(pid))}


def describe() -> str:
    rows = [f"{p.pid:>6} {p.parent:>6} {p.session:>7} {p.state:>5} {p.name!r}" for p in process_table().values()]
    return "\n".join(["   pid parent session state name", *rows[:40]])


def children(pid: int) -> set[int]:
    return {int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()}


def named(name: str) -> list[int]:
    return [p.pid for p in process_table().values() if p.name == name and p.state not in "ZX"]


def alive(pid: int) -> bool:
    return (found := stat(pid)) is not None and found.state not in "ZX"


def freeze(pid: int) -> None:
    """Stops a process as a debugger does, so that CONT does not wake it."""
    ptrace_seize, ptrace_interrupt = 0x4206, 0x4207
    libc = ctypes.CDLL(None, use_errno=True)
    for request in (ptrace_seize, ptrace_interrupt):
        assert libc.ptrace(request, pid, None, None) == 0, f"ptrace: {os.strerror(ctypes.get_errno())}"
    os.waitpid(pid, 0)


def thaw(pid: int) -> None:
    """Undoes `freeze`."""
    ptrace_detach = 17
    assert ctypes.CDLL(None).ptrace(ptrace_detach, pid, None, None) == 0


def kill_together(*pids: int) -> None:
    """None of them runs again after the first has died."""
    for pid in pids:
        freeze(pid)
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    for pid in pids:
        os.waitpid(pid, 0)  # hands the corpse back to its real parent


def await_gone(*pids: int) -> None:
    __tracebackhide__ = True
    until(lambda: not any(map(alive, pids)), f"{pids} to end")


def await_state(pid: int, states: str) -> None:
    __tracebackhide__ = True
    until(lambda: (found := stat(pid)) and found.state in states, f"{pid} to be in state {states}")
