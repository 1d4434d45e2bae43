"""An editor that drives an agent over the Agent Client Protocol, and so sees each of its permission prompts."""

import json
import os
import queue
import threading
from typing import Any

from support.box import Box
from support.model import Model
from support.streams import Channel
from support.waiting import PATIENCE

SLOW_START = 6 * PATIENCE


class Editor:
    """Making one starts the agent and waits for its first turn. Each prompt is noted, and allowed once."""

    def __init__(self, box: Box, model: Model, command: str) -> None:
        self.prompts: list[Any] = []
        self._answers: queue.Queue[Any] = queue.Queue()
        self._input, output = Channel.of("pipe", to_program=True), Channel.of("pipe")
        self.agent = box.spawn(command, stdin=self._input, stdout=output)
        threading.Thread(target=self._listen, args=[output], daemon=True).start()
        self._call("initialize", protocolVersion=1, clientCapabilities={})
        session = self._call("session/new", cwd=str(box.dir), mcpServers=[])["sessionId"]
        prompt = {"sessionId": session, "prompt": [{"type": "text", "text": "go"}]}
        self._send(id="prompt", method="session/prompt", params=prompt)
        self.first_request = model.await_turn(SLOW_START)

    def _send(self, **message: Any) -> None:
        self._input.send(json.dumps({"jsonrpc": "2.0", **message}) + "\n")

    def _call(self, method: str, **params: Any) -> Any:
        self._send(id=method, method=method, params=params)
        answer = self._answers.get(timeout=SLOW_START)
        assert "result" in answer, f"{method}: {answer}"
        return answer["result"]

    def _listen(self, output: Channel) -> None:
        with os.fdopen(output.near) as lines:
            for message in (json.loads(line) for line in lines if line.startswith("{")):
                if message.get("method") == "session/request_permission":
                    self.prompts.append(message["params"]["toolCall"]["title"])
                    (once,) = [one["optionId"] for one in message["params"]["options"] if one["kind"] == "allow_once"]
                    self._send(id=message["id"], result={"outcome": {"outcome": "selected", "optionId": once}})
                elif "method" not in message:
                    self._answers.put(message)
        self._answers.put("the agent closed its output")
