"""The test's side of `fixtures/actor.c`."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path

from support import processes
from support.waiting import until

JOURNAL = Path("/tmp/journal")


@dataclass(frozen=True)
class Entry:
    name: str
    pid: int
    time: float
    event: str


def journal() -> list[Entry]:
    whole_lines = JOURNAL.read_text().split("\n")[:-1]
    return [Entry(name, int(pid), float(time), event) for name, pid, time, event in map(str.split, whole_lines)]


class Actor:
    """The first actor of that name. Making one waits until it is ready."""

    def __init__(self, name: str) -> None:
        __tracebackhide__ = True
        self.name = name
        self.pid = until(lambda: [e.pid for e in journal() if e.name == name], f"actor {name} to start")[0]

    def __repr__(self) -> str:
        return f"<actor {self.name}, pid {self.pid}: {' '.join(self.events)}>"

    def _entries(self) -> list[Entry]:
        return [entry for entry in journal() if (entry.name, entry.pid) == (self.name, self.pid)]

    @property
    def events(self) -> list[str]:
        return [entry.event for entry in self._entries()]

    @property
    def signals(self) -> list[str]:
        """What it has been sent so far, leaving out CONT."""
        return [event for event in self.events if event.isupper() and event != "CONT"]

    @property
    def alive(self) -> bool:
        return processes.alive(self.pid)

    @property
    def untouched(self) -> bool:
        return self.alive and not self.signals

    @property
    def stat(self) -> processes.Stat:
        found = processes.stat(self.pid)
        assert found, f"{self} is gone"
        return found

    @property
    def keeper(self) -> int:
        table, pid = processes.process_table(), self.pid
        while pid in table and table[pid].name != "tenure-keeper":
            pid = table[pid].parent
        assert pid in table, f"{self} has no keeper"
        return pid

    @property
    def guard(self) -> int:
        return processes.process_table()[self.keeper].parent

    def await_event(self, event: str, count: int = 1) -> float:
        """Returns when it happened, on the clock of `time.monotonic`."""
        __tracebackhide__ = True
        what = f"{self.name} to note {event}" + (f" {count} times" if count > 1 else "")
        return until(lambda: [e.time for e in self._entries() if e.event == event][count - 1 :], what)[0]

    def await_gone(self) -> None:
        __tracebackhide__ = True
        until(lambda: not self.alive, f"{self.name} to end")

    def speak(self) -> None:
        """Makes it write "NAME speaks" to its stdout."""
        os.kill(self.pid, signal.SIGRTMAX - 1)

    def quit(self) -> None:
        """Makes it exit by itself, and waits for that."""
        os.kill(self.pid, signal.SIGRTMAX)
        self.await_gone()
