"""PID 1 of one measurement's namespaces. When it exits the kernel ends everything else in them."""

import fcntl
import os
import signal
import socket
import struct
import sys
from pathlib import Path
from types import FrameType

from .catalogue import MEASUREMENTS
from .lab import Failure, Lab
from .table import render

DEADLINE_SECONDS = 240
SLOW_DEADLINE_SECONDS = 7200
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def main(name: str, programs: str, scratch: str) -> int:
    if os.getpid() != 1:
        sys.exit("this must be PID 1 of a namespace of its own: use bench/run")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    os.chdir(scratch)
    # The measurement is a child, so that reaping orphans here never takes an exit status that it is waiting for.
    worker = os.fork()
    deadline = SLOW_DEADLINE_SECONDS if MEASUREMENTS[name].is_slow else DEADLINE_SECONDS
    return _reap_until(worker, deadline) if worker else _measure(name, Lab(Path(programs), Path(scratch)))


def _reap_until(worker: int, deadline: int) -> int:
    def overdue(_signal: int, _frame: FrameType | None) -> None:
        sys.exit(f"  FAILED: not finished after {deadline} s")

    signal.signal(signal.SIGALRM, overdue)
    signal.alarm(deadline)
    while True:
        pid, status = os.wait()
        if pid == worker:
            return int(status != 0)


def _measure(name: str, lab: Lab) -> int:
    try:
        rows = list(MEASUREMENTS[name].measure(lab))
        lab.check_nothing_left()
    except Failure as failure:
        print(f"  FAILED: {failure}", file=sys.stderr)
        return 1
    print(render(rows))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
