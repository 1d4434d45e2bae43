"""What the RPC server costs under load, and how soon it exits."""

import base64
import json
import os
import random
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from . import procfs
from .lab import Lab, check, interleaved
from .table import MIB, Row, count, seconds, size

TRANSFER_MIB = 100
MANY_JOBS = 1000
OPEN_WAITS = 100


class Server:
    """`tenure serve --stdio`. Answers are kept until they are asked for."""

    def __init__(self, lab: Lab) -> None:
        self.process = lab.spawn([lab.tenure, "serve", "--stdio"], subprocess.PIPE, stdin=subprocess.PIPE)
        assert self.process.stdin and self.process.stdout
        self._requests, self._lines = self.process.stdin, self.process.stdout
        self._answers: dict[int | None, Any] = {}
        self._last_id = 0
        self.call("initialize")

    def send(self, method: str, **params: Any) -> int:
        self._last_id += 1
        request = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}
        self._requests.write(json.dumps(request).encode() + b"\n")
        self._requests.flush()
        return self._last_id

    def _keep(self, line: bytes) -> None:
        message = json.loads(line)
        check("error" not in message, f"the server said {message.get('error')}")
        self._answers[message.get("id")] = message.get("result")

    def result(self, request: int) -> Any:
        while request not in self._answers:
            line = self._lines.readline()
            check(bool(line), "the server left a request without an answer")
            self._keep(line)
        return self._answers.pop(request)

    def call(self, method: str, **params: Any) -> Any:
        return self.result(self.send(method, **params))

    def start_sleepers(self, lab: Lab, jobs: int) -> list[int]:
        """Gives an open wait for each."""
        starts = [self.send("job/start", spec={"argv": lab.sleeper, "workspace": "bench"}) for _ in range(jobs)]
        started = [self.result(start)["job"] for start in starts]
        waits = [self.send("job/wait", job=job) for job in started]
        self.call("initialize")
        return waits

    def terminate(self) -> float:
        """Seconds from TERM to exit. What the server says meanwhile is parsed afterwards."""
        began = time.monotonic()
        self.process.terminate()
        rest = self._lines.read()
        code, took = self.process.wait(), time.monotonic() - began
        check(code == 0, f"exit code {code} from the server")
        self._requests.close()
        for line in rest.splitlines():
            self._keep(line)
        return took

    def check_all_empty(self, waits: list[int]) -> None:
        check(all(self.result(wait)["report"]["outcome"] == "empty" for wait in waits), "a job did not end empty")


def transfer(lab: Lab) -> Iterator[Row]:
    server = Server(lab)
    job = server.call("job/start", spec={"argv": ["cat"], "stdin": "pipe"})["job"]
    names = procfs.names()
    before = {pid: procfs.peak_rss(pid) for pid in names}
    piece, cursor = random.randbytes(MIB), 0
    data = {"base64": base64.b64encode(piece).decode()}
    began = time.monotonic()
    for _ in range(TRANSFER_MIB):
        write, echoed = server.send("job/write", job=job, data=data), b""
        while len(echoed) < len(piece):
            output = server.call("job/read", job=job, after=cursor, max_bytes=MIB, wait=20)
            check(bool(output["chunks"]), "the job stopped echoing")
            texts = [chunk["data"] for chunk in output["chunks"]]
            echoed += b"".join(
                text.encode() if isinstance(text, str) else base64.b64decode(text["base64"]) for text in texts
            )
            cursor = output["cursor"]
        server.result(write)
        check(echoed == piece, "the bytes that came back are not those that were sent")
    yield Row(f"{TRANSFER_MIB} MiB there and back", seconds, {"tenure": time.monotonic() - began})
    for pid, name in sorted(names.items()):
        label = "the server" if pid == server.process.pid else name
        yield Row(f"growth of {label}", size, {"tenure": procfs.peak_rss(pid) - before[pid]}, must=32 * MIB)
    server.terminate()


def many(lab: Lab) -> Iterator[Row]:
    server = Server(lab)
    pid, began = server.process.pid, time.monotonic()
    waits = server.start_sleepers(lab, MANY_JOBS)
    yield Row(f"starting {MANY_JOBS:,} jobs", seconds, {"tenure": time.monotonic() - began})
    lab.await_workers(MANY_JOBS)
    lab.check_listed(MANY_JOBS)
    yield Row("server's peak RSS", size, {"tenure": procfs.peak_rss(pid)})
    yield Row("its threads", count, {"tenure": len(os.listdir(f"/proc/{pid}/task"))})
    yield Row("its descriptors", count, {"tenure": len(os.listdir(f"/proc/{pid}/fd"))})
    yield Row("TERM to exit", seconds, {"tenure": server.terminate()})
    server.check_all_empty(waits)


def shutdown(lab: Lab) -> Iterator[Row]:
    figures = interleaved(7, {"tenure": partial(_time_to_exit, lab), "tenure stop": partial(_time_to_stop, lab)})
    yield Row(f"{OPEN_WAITS} jobs", seconds, figures, over="tenure stop", must=2)


def _time_to_exit(lab: Lab) -> float:
    lab.new_home()
    server = Server(lab)
    waits = server.start_sleepers(lab, OPEN_WAITS)
    lab.supervisors(OPEN_WAITS)
    took = server.terminate()
    check(lab.workers() == 0, "the server exited before its jobs had ended")
    server.check_all_empty(waits)
    lab.check_nothing_left()
    return took


def _time_to_stop(lab: Lab) -> float:
    """With no server, whose work on the waits would slow the stop and flatter the ratio."""
    lab.new_home()
    for _ in range(OPEN_WAITS):
        lab.start(lab.sleeper, "-w", "bench")
    lab.supervisors(OPEN_WAITS)
    began = time.monotonic()
    lab.output(lab.tenure, "stop", "-w", "bench")
    took = time.monotonic() - began
    check(lab.workers() == 0, "`tenure stop` returned before its jobs had ended")
    lab.check_nothing_left()
    return took
