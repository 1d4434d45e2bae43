"""Looking for leaks on a crowded machine."""

import json
import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from . import programs
from .lab import Lab, check, medians
from .table import Row, seconds

PROCESSES = 2000
LEAKS = 10
GONE_AGENT = {"CLAUDECODE": "1", "CLAUDE_PID": "4000000"}


@contextmanager
def _orphans(lab: Lab, count: int, variables: dict[str, str]) -> Iterator[None]:
    before = lab.workers()
    # About as many variables as a login has, and none from an agent that runs this benchmark.
    env = {f"VARIABLE_{number}": "x" * 40 for number in range(50)} | variables
    null = subprocess.DEVNULL
    argv = [lab.fixture, "tree", str(count + 1)]
    parent = subprocess.Popen(argv, cwd="/", env=env, stdin=null, stdout=null, stderr=null, start_new_session=True)
    lab.await_workers(before + count + 1)
    parent.kill()
    parent.wait()
    yield
    os.killpg(parent.pid, signal.SIGKILL)
    lab.await_workers(before)


def among_many(lab: Lab) -> Iterator[Row]:
    commands = {"tenure": [lab.tenure, "leaks"], "ps -ef": [programs.path("ps"), "-ef"]}
    others = PROCESSES - LEAKS
    crowds = {"the others have a parent": lab.bystanders(others), "all are orphans": _orphans(lab, others, {})}
    with _orphans(lab, LEAKS, GONE_AGENT):
        for name, crowd in crowds.items():
            with crowd:
                found = json.loads(lab.output(*commands["tenure"], "--json"))["trees"]
                check(len(found) == LEAKS, f"`tenure leaks` found {len(found)} leaks, not {LEAKS}")
                check(len(lab.output(*commands["ps -ef"]).splitlines()) > PROCESSES, "ps left processes out")
                figures = medians(lab.race(20, commands))
            yield Row(name, seconds, figures, over="ps -ef", must=2.0)
