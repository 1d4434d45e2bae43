"""Many starts at once, on a machine that is busy."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator

from .lab import Lab, check
from .table import Row, count, seconds

STARTS = 256
HOGS_PER_CORE = 8
# It ends by itself, should the benchmark not get to end it.
HOG = "import time\nend = time.monotonic() + 300\nwhile time.monotonic() < end: pass"


def at_once(lab: Lab) -> Iterator[Row]:
    for label, is_named in (("", False), (", with --name", True)):
        began = time.monotonic()
        ports = _start_all(lab, is_named)
        took = time.monotonic() - began
        check(len(set(ports)) == len(ports), "two jobs were given the same port")
        lab.check_listed(len(ports))
        lab.stop_jobs()
        lab.check_nothing_left()
        yield Row(f"starts that fail{label}", count, {"tenure": STARTS - len(ports)}, must=0)
        yield Row(f"until the last returns{label}", seconds, {"tenure": took})


def _start_all(lab: Lab, is_named: bool) -> list[int]:
    """The ports of those that succeed. Each waits on one pipe, so that they all begin together."""
    gate, opener = os.pipe()
    starters = []
    for number in range(STARTS):
        name = [f"--name=web{number}"] if is_named else []
        start = [lab.tenure, "start", "--json", "--port", "auto", *name, "--", *lab.sleeper]
        starters.append(lab.spawn(["/bin/sh", "-c", 'read _; exec "$@"', "sh", *start], subprocess.PIPE, gate))
    hogs = [lab.spawn([sys.executable, "-c", HOG]) for _ in range(HOGS_PER_CORE * len(os.sched_getaffinity(0)))]
    os.close(gate)
    os.close(opener)
    try:
        answers = [json.loads(starter.communicate()[0]) for starter in starters]
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
    return [answer["port"] for answer in answers if "error" not in answer]
