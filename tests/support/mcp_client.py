"""Clients of `tenure mcp`: the official SDK behind blocking calls, and one that sends any bytes."""

import json
import os
import shlex
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters

from support import rpc
from support.box import Box
from support.streams import Channel
from support.waiting import PATIENCE


@dataclass(frozen=True)
class Answer:
    facts: Any
    output: str
    is_error: bool
    size: int

    @staticmethod
    def of(texts: list[str], is_error: bool) -> "Answer":
        return Answer(json.loads(texts[0]), "".join(texts[1:]), is_error, sum(map(len, texts)))


class Agent:
    def __init__(self, portal: BlockingPortal, client: Client) -> None:
        self.portal, self.client = portal, client

    def begin(self, tool: str, **arguments: Any) -> "Future[Answer]":
        async def call() -> Answer:
            result = await self.client.call_tool(tool, arguments)
            return Answer.of([block.text for block in result.content if block.type == "text"], result.is_error)

        return self.portal.start_task_soon(call)

    def call(self, tool: str, **arguments: Any) -> Answer:
        __tracebackhide__ = True
        answer = self.begin(tool, **arguments).result(PATIENCE)
        assert not answer.is_error, answer
        return answer

    def fail(self, tool: str, code: str, **arguments: Any) -> Answer:
        __tracebackhide__ = True
        answer = self.begin(tool, **arguments).result(PATIENCE)
        assert answer.is_error and answer.facts["error"] == code and answer.facts["next"], answer
        return answer

    def tools(self) -> dict[str, Any]:
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}


@contextmanager
def connect(box: Box, flags: str = "", *, prefix: str = "", mode: str = "auto") -> Iterator[Agent]:
    """The SDK starts the server itself, with the few variables that it passes on."""
    become = f"setpriv --reuid {box.user.uid} --regid {box.user.gid} --clear-groups" if os.geteuid() == 0 else ""
    command, *args = shlex.split(f"{become} env {prefix} tenure mcp {flags}")
    server = StdioServerParameters(command=command, args=args, env={k: box.env[k] for k in ("PATH", "TENURE_HOME")})
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server, mode=mode)) as client:
        yield Agent(portal, client)


class Raw(rpc.Client):
    """`tenure mcp`, after the handshake unless that is left to the test."""

    def __init__(self, box: Box, flags: str = "", *, greets: bool = True, program: str = "tenure") -> None:
        super().__init__(Channel.of("pipe", to_program=True), Channel.of("pipe"))
        self.process = box.spawn(f"{program} mcp {flags}", stdin=self.requests, stdout=self.answers)
        if greets:
            self.greet()

    def greet(self) -> None:
        self.call("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "t", "version": "1"})
        self.notify("notifications/initialized")

    def notify(self, method: str, **params: Any) -> None:
        self.requests.send(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}) + "\n")

    def begin(self, tool: str, **arguments: Any) -> int:
        return self.send("tools/call", name=tool, arguments=arguments)

    def finish(self, request: int) -> Answer:
        result = self.result(request)
        return Answer.of([block["text"] for block in result["content"]], result["isError"])

    def use(self, tool: str, **arguments: Any) -> Answer:
        answer = self.finish(self.begin(tool, **arguments))
        assert not answer.is_error, answer
        return answer
