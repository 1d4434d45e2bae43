"""A stand-in for `actor` in an image that has only busybox."""

from pathlib import Path

from support.box import Box
from support.waiting import until

# It notes each TERM in NAME.log, and exits when the test writes to NAME.fifo.
WORKER = """#!/bin/sh
trap 'echo TERM >> $1.log' TERM
exec 3<> $1.fifo
echo ready > $1.log
until read -r _ <&3; do :; done
echo done >> $1.log
"""


class Worker:
    def __init__(self, box: Box, name: str) -> None:
        self._log, self._fifo = Path(f"{name}.log"), Path(f"{name}.fifo")
        self.command = f"./{name} {name}"
        box.write(name, WORKER, 0o755)
        box.write(self._log, "")
        box.run("mkfifo", self._fifo)

    def await_events(self, *events: str) -> None:
        until(lambda: tuple(self._log.read_text().split()) == events, f"{self._log} to hold {events}")

    def release(self) -> None:
        self._fifo.write_text("\n")
