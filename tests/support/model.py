"""A scripted model on loopback, so that real agents can run with no network and no account."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from uuid import uuid4

from support.waiting import PATIENCE

Answers = queue.Queue[list[dict[str, Any]]]


def messages_events(block: dict[str, Any]) -> list[dict[str, Any]]:
    """One answer in Anthropic's Messages API."""
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{uuid4().hex}", "role": "assistant", "model": "scripted", "content": [], "usage": usage}
    if block["type"] == "tool_use":
        start, reason = {**block, "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    else:
        start, reason = {**block, "text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": block["text"]}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses_events(item: dict[str, Any]) -> list[dict[str, Any]]:
    """One answer in OpenAI's Responses API."""
    return [
        {"type": "response.created", "response": {"id": "response"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "response"}},
    ]


def gemini_events(part: dict[str, Any]) -> list[dict[str, Any]]:
    """One answer in Google's Gemini API, whose events have no type."""
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def frame(event: dict[str, Any]) -> str:
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"


class Model:
    """Each turn of the agent waits until the test answers it."""

    def __init__(self) -> None:
        self._requests: queue.Queue[tuple[Any, Answers]] = queue.Queue()
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if not (request.get("stream") or ":streamGenerateContent" in self.path):
                    return self.send_error(404)
                # Its own, or the last turn of an agent that was killed would take the next agent's answer.
                answers: Answers = queue.Queue()
                model._requests.put((request, answers))
                events = answers.get()
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                self.wfile.write("".join(map(frame, events)).encode())

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def await_turn(self, patience: float = 3 * PATIENCE) -> Any:
        """The agent's next request."""
        self._request, self._answers = self._requests.get(timeout=patience)
        return self._request

    def call(self, tool: str, **arguments: Any) -> str:
        """Has the agent use a tool, and returns the result. An MCP server's is named `mcp__SERVER__TOOL`."""
        call = f"call_{uuid4().hex}"
        if "messages" in self._request:
            self._answers.put(messages_events({"type": "tool_use", "id": call, "name": tool, "input": arguments}))
            blocks = [b for m in self.await_turn()["messages"] if m["role"] == "user" for b in m["content"]]
            return next(str(b["content"]) for b in blocks if isinstance(b, dict) and b.get("tool_use_id") == call)
        if "contents" in self._request:
            self._answers.put(gemini_events({"functionCall": {"id": call, "name": tool, "args": arguments}}))
            parts = self.await_turn()["contents"][-1]["parts"]
            (response,) = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
            return str(response.get("output", response))
        server, _, name = tool.rpartition("__")
        item = {"type": "function_call", "call_id": call, "name": name, "arguments": json.dumps(arguments)}
        self._answers.put(responses_events(item | ({"namespace": server} if server else {})))
        return next(str(i["output"]) for i in self.await_turn()["input"] if i.get("call_id") == call and "output" in i)

    def finish(self) -> None:
        if "messages" in self._request:
            self._answers.put(messages_events({"type": "text", "text": "done"}))
        elif "contents" in self._request:
            self._answers.put(gemini_events({"text": "done"}))
        else:
            content = [{"type": "output_text", "text": "done"}]
            self._answers.put(responses_events({"type": "message", "role": "assistant", "content": content}))
