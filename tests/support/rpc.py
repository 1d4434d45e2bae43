"""A client of `tenure serve`."""

import base64
import json
import os
import socket
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from support.box import Box, Process
from support.streams import Channel
from support.waiting import until


def to_bytes(text: Any) -> bytes:
    return text.encode() if isinstance(text, str) else base64.b64decode(text["base64"])


def to_text(data: bytes) -> Any:
    return {"base64": base64.b64encode(data).decode()}


class Client:
    """Reads only when it is asked for something, so a test can be a client that has stopped reading."""

    def __init__(self, requests: Channel, answers: Channel) -> None:
        self.requests, self.answers = requests, answers
        self.received: list[Any] = []
        self._by_id: dict[Any, Any] = {}
        self._last_id = 0

    def send(self, method: str, **params: Any) -> int:
        self._last_id += 1
        request = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}
        self.requests.send(json.dumps(request) + "\n")
        return self._last_id

    def receive(self) -> Any:
        __tracebackhide__ = True
        message = json.loads(self.answers.expect("\n"))
        assert message["jsonrpc"] == "2.0"
        if message.get("id") is None:
            self.received.append(message)
        else:
            assert message["id"] not in self._by_id, "answered twice"
            self._by_id[message["id"]] = message
        return message

    def answer(self, request: int) -> Any:
        __tracebackhide__ = True
        while request not in self._by_id:
            self.receive()
        return self._by_id.pop(request)

    def result(self, request: int) -> Any:
        __tracebackhide__ = True
        answer = self.answer(request)
        assert "error" not in answer
        return answer["result"]

    def error(self, request: int) -> tuple[str, str]:
        """The stable code, and the message."""
        __tracebackhide__ = True
        error = self.answer(request)["error"]
        return error["data"]["code"], error["message"]

    def call(self, method: str, **params: Any) -> Any:
        __tracebackhide__ = True
        return self.result(self.send(method, **params))

    def fail(self, method: str, **params: Any) -> tuple[str, str]:
        __tracebackhide__ = True
        return self.error(self.send(method, **params))

    def sync(self) -> None:
        """Returns once the server has taken every earlier request."""
        self.call("initialize")

    def start(self, shell: str, **spec: Any) -> str:
        __tracebackhide__ = True
        job: str = self.call("job/start", spec={"shell": shell, **spec})["job"]
        return job

    def notification(self, method: str, job: str) -> Any:
        __tracebackhide__ = True
        while not (found := [m for m in self.received if m.get("method") == method and m["params"]["job"] == job]):
            self.receive()
        return found[0]["params"]

    def reads(self, job: str, **params: Any) -> Iterable[Any]:
        """Every result of reading a job's output to its end."""
        output = {"cursor": 0, "closed": False}
        while not output["closed"]:
            output = self.call("job/read", job=job, after=output["cursor"], wait="10m", **params)
            yield output

    def output(self, job: str, stream: str = "stdout") -> bytes:
        chunks = [chunk for output in self.reads(job) for chunk in output["chunks"]]
        return b"".join(to_bytes(chunk["data"]) for chunk in chunks if chunk["stream"] == stream)

    def close(self) -> None:
        self.requests.close()


class Served(Client):
    """`tenure serve --stdio`, and its client."""

    def __init__(self, box: Box, prefix: str = "", **options: Any) -> None:
        super().__init__(Channel.of("pipe", to_program=True), Channel.of("pipe"))
        self.process = box.spawn(f"{prefix} tenure serve --stdio", stdin=self.requests, stdout=self.answers, **options)


def listen(box: Box, path: str | Path, **options: Any) -> Process:
    """`tenure serve --socket`, once it has put its own socket there."""
    server = box.launch("serve --socket", path, **options)

    def answers() -> bool:
        try:
            connect(box, path).close()
        except (FileNotFoundError, ConnectionRefusedError):
            return False
        return True

    until(answers, "the server to listen")
    return server


def connect(box: Box, path: str | Path, uid: int | None = None) -> Client:
    """As the test's user, unless `uid` is given."""
    own, handle = os.geteuid(), os.open(path, os.O_PATH)
    with socket.socket(socket.AF_UNIX) as stream:
        os.seteuid(box.user.uid if uid is None else uid)
        try:
            stream.connect(f"/proc/self/fd/{handle}")
        finally:
            os.seteuid(own)
            os.close(handle)
        channel = Channel(stream.detach(), -1)
    return Client(channel, channel)


def status(pid: int, field: str) -> int:
    """A number from /proc/PID/status. Sizes are in KiB."""
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields[field].split()[0])
