"""Readiness, discovery and terminals."""

import json
import statistics
import time
from collections.abc import Iterator
from functools import partial
from typing import Protocol

from . import procfs, programs
from .lab import IDLE_SECONDS, LAST_LINE, Lab, check, idle_wakeups, interleaved, medians, until
from .table import KIB, MIB, Row, count, seconds, size

# Uneven steps, so that the listen falls in every phase of a polling loop; and two slow servers, in case it backs off.
LISTEN_DELAYS_MS = (*range(20, 300, 17), 1013, 2029)
PROCESSES = 2000
TERMINALS = 50


def ready(lab: Lab) -> Iterator[Row]:
    lags = [_lag_after_listen(lab, delay) for delay in LISTEN_DELAYS_MS]
    yield Row("median", seconds, {"tenure": statistics.median(lags)}, must=0.025)
    yield Row(f"worst of {len(lags)}", seconds, {"tenure": max(lags)}, must=0.025)


def _lag_after_listen(lab: Lab, delay_ms: int) -> float:
    note = lab.new_path()
    lab.start([lab.fixture, "listen", str(delay_ms), str(note)], "--port", "auto", "--ready", "port")
    returned = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
    until(lambda: note.exists() and note.read_text().endswith("\n"), "the server to listen")
    listened = int(note.read_text())
    check(listened < returned, "`tenure start --ready port` returned before the server listened")
    lab.stop_jobs()
    lab.check_nothing_left()
    return (returned - listened) / 1e9


def find(lab: Lab) -> Iterator[Row]:
    word = "needle-in-the-haystack"
    commands = {
        "tenure": [lab.tenure, "find", "--argv-contains", word],
        "pgrep -f": [programs.path("pgrep"), "-f", word],
    }
    needle = lab.spawn([*lab.sleeper, word])
    lab.await_workers(1)
    with lab.bystanders(PROCESSES - 1):
        found = [process["pid"] for process in json.loads(lab.output(*commands["tenure"], "--json"))["processes"]]
        check(found == [needle.pid], f"`tenure find` found {found}, not {needle.pid}")
        check(lab.output(*commands["pgrep -f"]).split() == [str(needle.pid)], "pgrep did not find the process")
        figures = medians(lab.race(20, commands))
    lab.terminate([needle])
    yield Row(f"{PROCESSES:,} processes", seconds, figures, over="pgrep -f", must=2.0)


class Terminals(Protocol):
    """Something that runs commands on 80x24 terminals that nobody is attached to."""

    def open(self, command: list[str]) -> str: ...

    def screen(self, terminal: str) -> str: ...

    def close_all(self) -> None: ...


class Tenure:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    def open(self, command: list[str]) -> str:
        return self._lab.start(command, "--pty", "--size", "80x24")

    def screen(self, terminal: str) -> str:
        return self._lab.output(self._lab.tenure, "screen", terminal)

    def close_all(self) -> None:
        self._lab.stop_jobs()


class Tmux:
    def __init__(self, lab: Lab) -> None:
        # A server of our own with no configuration. The socket's path is relative because its length is limited.
        self._tmux = partial(lab.output, programs.path("tmux"), "-S", "tmux.socket", "-f", "/dev/null")

    def open(self, command: list[str]) -> str:
        return self._tmux("new-session", "-d", "-x", "80", "-y", "24", "-P", "-F", "#{pane_id}", *command).strip()

    def screen(self, terminal: str) -> str:
        return self._tmux("capture-pane", "-p", "-t", terminal)

    def close_all(self) -> None:
        self._tmux("kill-server")


def _hosts(lab: Lab) -> dict[str, Terminals]:
    return {"tenure": Tenure(lab), "tmux": Tmux(lab)}


def _show(lab: Lab, host: Terminals, amount: int) -> None:
    """Opens a terminal and returns when that many bytes have been drawn on it. The writer then sleeps."""
    done = lab.new_path()
    terminal = host.open([lab.fixture, "write", str(amount), str(done)])
    until(done.exists, "the terminal to take the output", patience=60)
    until(lambda: LAST_LINE in host.screen(terminal), "the last line to reach the screen")


def pty(lab: Lab) -> Iterator[Row]:
    def sample(host: Terminals) -> float:
        began = time.monotonic()
        _show(lab, host, 100 * MIB)
        took = time.monotonic() - began
        host.close_all()
        lab.check_nothing_left()
        return took

    figures = interleaved(3, {name: partial(sample, host) for name, host in _hosts(lab).items()})
    yield Row("100 MiB", seconds, figures, over="tmux", must=1.0)


def terminal(lab: Lab) -> Iterator[Row]:
    hosts = _hosts(lab)
    # One job bears all the program's pages alone, and many share them.
    for label, jobs in (("PSS of one job", 1), (f"PSS a job, with {TERMINALS}", TERMINALS)):
        figures = {}
        for name, host in hosts.items():
            for _ in range(jobs):
                _show(lab, host, 64 * KIB)  # A screen that has been used, since an empty one may cost nothing.
            figures[name] = procfs.pss(lab.supervisors(jobs)) / jobs
            host.close_all()
            lab.check_nothing_left()
        yield Row(label, size, figures, must=2 * MIB)

    groups: dict[str, set[int]] = {}
    for name, host in hosts.items():
        _show(lab, host, 64 * KIB)
        groups[name] = lab.supervisors(len(groups) + 1).difference(*groups.values())
    time.sleep(1)  # Timers that the last output set are not idle wake-ups.
    yield Row(f"wake-ups in {IDLE_SECONDS} s", count, idle_wakeups(groups), must=0)
    for host in hosts.values():
        host.close_all()
