"""Output on its way through tenure: the relay and the log."""

import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from . import procfs
from .lab import LAST_LINE, Lab, check, interleaved, until
from .table import GIB, MIB, Row, seconds, size

LOG_BOUND = 4 * MIB


def relay(lab: Lab) -> Iterator[Row]:
    relayed = [lab.tenure, "run", "--leftovers", "keep", "--"]
    _check_relays(lab, relayed)
    writers = {
        "1 GiB": ([lab.fixture, "write", str(GIB)], 1.3),
        "head -c 1G /dev/zero": ([str(shutil.which("head")), "-c", str(GIB), "/dev/zero"], 1.2),  # In small writes.
    }
    for label, (writer, aim) in writers.items():
        commands = {
            "tenure": [*relayed, *writer],
            "pipe": writer,
            "cat": ["/bin/sh", "-c", '"$@" | cat', "sh", *writer],  # The plainest relay there is.
        }
        figures = interleaved(5, {name: partial(_time_to_drain, lab, command) for name, command in commands.items()})
        yield Row(label, seconds, figures, over="pipe", must=2.0, aim=aim)


def _check_relays(lab: Lab, prefix: list[str]) -> None:
    process = lab.spawn([*prefix, "readlink", "/proc/self/fd/1"], subprocess.PIPE)
    assert process.stdout is not None
    ours = os.readlink(f"/proc/self/fd/{process.stdout.fileno()}")
    theirs = process.communicate()[0].decode().strip()
    check(process.returncode == 0, f"exit code {process.returncode} under `--leftovers keep`")
    check(theirs != ours, "the command writes straight to the caller's pipe, so there is no relay to measure")


def _time_to_drain(lab: Lab, command: list[str]) -> float:
    ((took, received),) = lab.stopwatch("drain", *command)
    check(received == GIB, f"{received} bytes of {GIB} came through {command[0]}")
    return took


def log(lab: Lab) -> Iterator[Row]:
    lab.start(lab.sleeper)
    quiet = _keeper_peak(lab)
    lab.stop_jobs()
    lab.check_nothing_left()
    lab.new_home()

    logs, done = lab.home / "logs", lab.new_path()
    sizes = []

    def written() -> bool:
        sizes.append(_bytes_under(logs))
        return done.exists()

    began = time.monotonic()
    job = lab.start([lab.fixture, "write", str(GIB), str(done)])
    until(written, "the job to write 1 GiB", patience=60)
    took = time.monotonic() - began
    until(lambda: LAST_LINE in lab.output(lab.tenure, "logs", job, "-n", "1"), "the last line to reach the log")
    peak = _keeper_peak(lab)  # The writer sleeps after its last line, so that its keeper is still there to be read.
    lab.stop_jobs()
    final = _bytes_under(logs)
    check(final > 0, "there is nothing under $TENURE_HOME/logs")
    yield Row("time to write 1 GiB", seconds, {"tenure": took})
    yield Row("log, largest seen", size, {"tenure": max(*sizes, final)}, must=LOG_BOUND)
    yield Row("log, at the end", size, {"tenure": final}, must=LOG_BOUND)
    yield Row("keeper's peak RSS", size, {"tenure": peak, "quiet job": quiet}, over="quiet job")


def _keeper_peak(lab: Lab) -> int:
    supervisors, names = lab.supervisors(1), procfs.names()
    keepers = [pid for pid in supervisors if names.get(pid) == "tenure-keeper"]
    check(len(keepers) == 1, f"one job has {len(keepers)} processes named tenure-keeper")
    return procfs.peak_rss(keepers[0])


def _bytes_under(directory: Path) -> int:
    # By inode: a file that is renamed during the walk must not count twice.
    files = {}
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(FileNotFoundError):
                status = os.stat(os.path.join(parent, name))
                files[status.st_ino] = min(status.st_size, status.st_blocks * 512)  # Holes hold nothing.
    return sum(files.values())
