"""One job's life with one fault, and the four things that must hold whatever the fault."""

import contextlib
import json
import os
import shutil
import signal
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from faults.catalogue import Fault
from support import Box, Process, Result, alive, process_table, until
from support.actors import JOURNAL, journal

LOG = Path("/tmp/calls")
LEADERS_CODE = 7
NOT_MEMBERS = ("tenure", "sabotage", "bystander", "spared", "owner")


def living() -> dict[int, str]:
    return {pid: stat.name for pid, stat in process_table().items() if stat.state not in "ZX"}


def members() -> dict[int, str]:
    """Those that a job must end."""
    return {pid: name for pid, name in living().items() if not name.startswith(NOT_MEMBERS)}


def noted(name: str, event: str = "ready") -> list[int]:
    return [entry.pid for entry in journal() if (entry.name, entry.event) == (name, event)]


def send(pid: int, number: int) -> None:
    """To a process that the fault may have ended already. Pids are not reused in a test's namespace."""
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


def lines(name: str) -> list[Any]:
    text = Path(name).read_text() if Path(name).exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


class Trial:
    def __init__(self, box: Box, fault: Fault | None) -> None:
        self.box, self.bystander, self.fault = box, box.bystander(), fault
        self.is_lasting = bool(fault and fault.lasting)
        self.is_fatal = bool(fault and fault.is_fatal)
        self.is_mute = bool(fault and fault.lasting and (fault.process, fault.call) == (0, "write"))
        """The command's stderr is a file too."""
        self.first_call = 0
        self.is_left_to_stop = False
        """The design lets the members run until the next `stop`."""
        self.may_repeat_term = False
        # Only a fault that lasts may use up the kill wait.
        kill_wait = "300ms" if self.is_lasting else "10s"
        self.flags = f"--linger 0 --grace 40ms --kill-wait {kill_wait} --report report --events events"

    # Steps.

    @staticmethod
    def script(first: str = "") -> str:
        """Two generations in another session, an orphan that needs KILL, and a leader."""
        tree = "actor daemon --detach --fan 1; actor deaf --background --deaf"
        return f": > ran; {first} {tree}; exec actor leader --code {LEADERS_CODE}"

    def sabotaged(self, words: str, *args: str, **options: Any) -> Process:
        fault = self.fault.options() if self.fault else []
        return self.box.spawn(f"sabotage --log {LOG}", *fault, "--", "tenure", *words.split(), *args, **options)

    def begin_here(self) -> None:
        """The calls so far are another scenario's."""
        self.first_call = len(self.calls())

    @staticmethod
    def calls() -> list[str]:
        return LOG.read_text().split("\n")[:-1] if LOG.exists() else []

    @staticmethod
    def leader(is_over: Callable[[], bool]) -> int | None:
        """Its pid once it is ready, unless the job is over first."""
        until(lambda: noted("leader") or is_over(), "the leader to start, or the job to end")
        return next(iter(noted("leader")), None)

    @staticmethod
    def is_unheld() -> bool:
        return not any(name.startswith("tenure") for name in living().values())

    # Checks.

    def check_report(self, report: Any) -> None:
        if report["outcome"] in ("empty", "spared") or report["reason"] == "recovered":
            assert not (left := members()), f"untrue: {report['outcome']} ({report['reason']}) with {left} alive"
        else:
            self.is_left_to_stop = True
        assert report["outcome"] != "empty" or not any(map(alive, noted("spared"))), "untrue: empty, and one spared"
        assert self.bystander.pid not in [ended["pid"] for ended in report["ended"]]
        if report["leader"] and report["leader"]["code"] in (0, LEADERS_CODE):
            assert report["leader"]["code"] == LEADERS_CODE and noted("leader", "exit"), "untrue: the leader's code"

    def check_run(self, result: Result, *usual: int) -> None:
        """`run` has returned, and without a fault its exit code is one of `usual`."""
        if result.code in (-signal.SIGKILL, -signal.SIGABRT) and self.is_fatal:
            return
        for report in lines("report"):
            self.check_report(report)
            assert self.is_lasting or not self.is_left_to_stop, f"one passing fault made it {report['outcome']}"
        has_spoken = result.err.startswith("tenure: ") or self.is_mute
        if result.code in usual:
            assert lines("report") or has_spoken, "no report, and no word of why"
            assert not members() or (self.is_left_to_stop and has_spoken), f"leak: {members()} outlived the front"
        else:
            assert self.fault and result.code in (125, 126), f"exit code {result.code}"
            assert has_spoken or self.is_fatal, f"exit code {result.code}, and no word of why"
            assert not (Path("ran").exists() and "cannot start" in result.err.replace("start the --on-end", ""))

    def check_start(self, result: Result) -> None:
        if result.code == 0:
            self.is_left_to_stop = True
            if not self.is_fatal:
                until(Path("ran").exists, "the command that was said to have started")
        elif result.code < 0 or self.is_mute:
            assert self.is_fatal or self.is_mute, f"exit code {result.code}"
            self.is_left_to_stop = True
        else:
            assert self.fault and result.code == 1 and result.err.startswith("tenure: "), result
            says_so = any(
                words in result.err for words in ("while it was starting", "it was stopped", "killed", "is running")
            )
            assert says_so or not Path("ran").exists(), f"untrue: it ran, after {result.err}"
            self.is_left_to_stop = "is running" in result.err

    def check_stop(self, result: Result) -> None:
        """`stop --json` has returned."""
        if result.code == 0:
            assert not (left := members()), f"untrue: stop succeeded with {left} alive: {result.out}"
        else:
            assert self.fault and (result.code == 1 or self.is_fatal), result
            assert result.code < 0 or result.out or result.err or self.is_mute, "stop failed, and no word of why"
        for report in result.json.get("jobs", []) if result.out else []:
            self.check_report(report)
        self.is_left_to_stop = result.code != 0

    def check_the_end(self) -> None:
        if not self.is_left_to_stop:
            until(lambda: not members(), "the members to end (a leak)")
        last = self.box.tenure("stop --all --json --grace 0", code=None)
        self.check_stop(last)
        # A keeper that can no longer look or signal stays, and says so.
        assert not members() or self.is_lasting, f"leak: stop left {members()}: {last.out}"
        for report in lines("report"):
            self.check_report(report)
        events = [event["event"] for event in lines("events")]
        assert not ("failed" in events and Path("ran").exists()), "untrue: a start that failed ran its command"
        assert self.is_fatal or "started" not in events or Path("ran").exists(), "untrue: started, and never ran"
        assert len(Path("hooked").read_text()) <= 1 if Path("hooked").exists() else True, "the hook ran twice"

        signals = [entry for entry in journal() if entry.event.isupper()]
        terms = Counter(entry.pid for entry in signals if entry.event == "TERM")
        assert self.may_repeat_term or max(terms.values(), default=0) <= 1, f"a second TERM: {signals}"
        # An early stop may have met the spared one before it had its name. The daemon is started after that.
        exempt = [self.bystander.pid, *(noted("spared") if noted("daemon") else [])]
        assert not [entry for entry in signals if entry.pid in exempt], f"wrong target: {signals}"
        assert all(map(alive, exempt)), "a bystander or spared process was killed"
        if not members():
            for pid in noted("spared"):
                send(pid, signal.SIGKILL)
            until(self.is_unheld, "tenure's own processes to leave")

    def clear_away(self) -> None:
        """For the next trial. Everything here is this test's own."""

        def is_clear() -> bool:
            left = living()
            for pid in left:
                send(pid, signal.SIGKILL)
            return not left

        until(is_clear, "the trial's processes to die")
        JOURNAL.write_text("")
        for name in (LOG, "ran", "report", "events", "hooked"):
            Path(name).unlink(missing_ok=True)
        for state in (Path(f"/tmp/tenure-{self.box.user.uid}"), self.box.home / ".local"):
            shutil.rmtree(state, ignore_errors=True)
