"""Bad input to `tenure mcp`, and how it closes."""

import json
import signal
from typing import Any

import pytest

from support import Actor, Box, until
from support.isolation import BIN
from support.mcp_client import Raw

BAD_LINES = [
    ("garbage", None, -32700),
    ("\udcff\udcfe", None, -32700),
    ("[" * 100_000, None, -32700),
    ('[{"jsonrpc": "2.0", "id": 1, "method": "ping"}]', None, -32600),
    ('{"jsonrpc": "2.0", "id": "a"}', "a", -32600),
    ('{"jsonrpc": "1.0", "id": "b", "method": "ping"}', "b", -32600),
    ('{"jsonrpc": "2.0", "id": 1.5, "method": "ping"}', 1.5, -32600),
    (json.dumps({"jsonrpc": "2.0", "id": "c", "method": "ping", "params": {"x": "x" * 300_000}}), "c", -32000),
    ("x" * (17 << 20), None, -32000),
]

BAD_ARGUMENTS: list[tuple[str, dict[str, Any], str]] = [
    ("stop", {"job": ""}, "the job is empty"),
    ("stop", {"job": ["web"]}, "job: expected a string"),
    ("stop", {"job": "web", "grace_seconds": -1}, "grace_seconds: expected a duration"),
    ("wait", {"job": "web", "timeout_seconds": 601}, "timeout_seconds: it can be at most 600"),
    ("wait", {"job": "web", "until": "done"}, "until: expected exit, end, ready"),
    ("wait", {"job": "web", "until": "log:("}, "until: "),
    ("logs", {"job": "web", "max_bytes": 10**6}, "max_bytes must be from 1 to 64000"),
    ("logs", {"job": "web", "lines": 1.5}, "lines: invalid type"),
    ("logs", {"job": "web", "after": 5}, "past the log's end, 0"),
    ("logs", {"job": "web", "after": 0, "lines": 1}, "not both"),
    ("logs", {"job": "web", "x" * 100_000: 1}, "bad arguments"),
    ("send", {"job": "web"}, "nothing to send"),
    ("send", {"job": "web", "keys": ["ctrl-"]}, "keys[0]: expected a key"),
    ("start", {"command": " "}, "command is empty"),
    ("start", {"command": "a\0b"}, "NUL"),
    ("start", {"command": "true", "env": {"A=B": "c"}}, "a name in env"),
    ("start", {"command": "true", "ready": "port", "ready_timeout_seconds": 0}, "more than 0"),
    ("start", {"command": "true", "if_running": "replace"}, "if_running needs name"),
]


def test_bad_lines_are_answered_before_and_after_the_handshake(box: Box) -> None:
    client = Raw(box, greets=False)
    for lines in (BAD_LINES[:-1], BAD_LINES):
        for line, request, code in lines:
            client.requests.send(line + "\n")
            answer = json.loads(client.answers.expect("\n"))
            assert (answer["id"], answer["error"]["code"]) == (request, code), line[:80]
        if lines is not BAD_LINES:
            client.greet()
    client.requests.send('\n\ufeff{"jsonrpc": "2.0", "id": 99, "method": "ping"}\r\n')
    assert client.result(99) == {}
    client.notify("notifications/unheard-of")
    assert client.answer(client.send("no/such"))["error"]["code"] == -32601
    assert client.answer(client.begin("kill"))["error"]["message"] == 'there is no tool "kill"'
    assert client.answer(client.send("tools/call", name="list", arguments=[1]))["error"]["code"] == -32602
    assert client.use("list").facts["jobs"] == []


def test_bad_arguments_are_named_and_change_nothing(box: Box) -> None:
    job, client = box.start("--name web -- actor web"), Raw(box, "--allow-start")
    web = Actor("web")
    for tool, arguments, why in BAD_ARGUMENTS:
        answer = client.finish(client.begin(tool, **arguments))
        assert answer.is_error and answer.facts["error"] == "usage" and why in answer.facts["message"], answer
        assert answer.size < 1000
    assert web.untouched and list(box.jobs("--all")) == [job]


def test_a_whole_number_may_have_a_point(box: Box) -> None:
    box.tenure("wait", box.start("--name count -- seq 9"))
    assert Raw(box).use("logs", job="count", lines=2.0, max_bytes=1e3).output == "8\n9\n"


def test_a_response_is_not_answered(box: Box) -> None:
    client = Raw(box)
    for body in ('"id": 7, "result": {}', '"id": 8, "result": null', '"id": null, "error": {"code": 1, "message": ""}'):
        client.requests.send(f'{{"jsonrpc": "2.0", {body}}}\n')
    client.close()
    assert client.answers.read_to_end() == ""


def test_batches_under_the_version_that_has_them(box: Box) -> None:
    box.start("--name web -- actor web")
    client = Raw(box, greets=False)
    client.call("initialize", protocolVersion="2025-03-26", capabilities={}, clientInfo={"name": "t", "version": "1"})

    def message(method: str, id: int | None = None, **params: Any) -> dict[str, Any]:
        return {"jsonrpc": "2.0", "method": method, "params": params} | ({} if id is None else {"id": id})

    def send(*members: Any) -> None:
        client.requests.send(json.dumps(members) + "\n")

    def codes() -> list[tuple[int, int]]:
        answers = json.loads(client.answers.expect("\n"))
        return sorted((answer["id"] or 0, answer.get("error", {}).get("code", 0)) for answer in answers)

    wait = {"name": "wait", "arguments": {"job": "web", "timeout_seconds": 600}}
    send(message("notifications/initialized"))
    send(message("ping", 11), message("tools/list", 12), message("ping", 11), 5, message("no/such", 13))
    assert codes() == [(0, -32600), (0, -32600), (11, 0), (12, 0), (13, -32601)]
    for members, code in (([], "bad_request"), ([message("ping", 20 + count) for count in range(257)], "too_large")):
        send(*members)
        assert client.receive()["error"]["data"]["code"] == code

    send(message("tools/call", 14, **wait), message("ping", 15))
    send(message("tools/call", 16, **wait), message("ping", 17))
    client.call("ping")
    client.notify("notifications/cancelled", requestId=14)
    assert codes() == [(15, 0)]
    Actor("web").quit()
    assert codes() == [(16, 0), (17, 0)]


def test_bad_flags(box: Box) -> None:
    box.mkdir("app")
    assert "--allow-start" in box.tenure("mcp --owner none", code=2).complaint
    assert "the workspace is empty" in box.tenure("mcp -w", "", code=2).complaint
    assert "write -w ./app" in box.tenure("mcp -w app", code=1).complaint


def test_too_many_waits_are_refused_and_cancelling_frees_them(box: Box) -> None:
    box.start("--name web -- actor web")
    client = Raw(box)
    waits = [client.begin("wait", job="web", timeout_seconds=600) for _ in range(257)]
    assert client.finish(waits.pop()).facts["error"] == "busy"
    assert client.use("list").facts["total"] == 1
    for request in waits:
        client.notify("notifications/cancelled", requestId=request)
    until(lambda: not client.finish(client.begin("wait", job="web", until="ready")).is_error, "room for a wait")
    client.close()
    assert client.answers.read_to_end() == ""


@pytest.mark.parametrize("how", ["eof", "TERM", "KILL"])
def test_the_clients_jobs_end_with_it_and_no_call_delays_that(box: Box, how: str) -> None:
    box.start("--name theirs --pty -- actor theirs")
    box.start("--name stubborn --grace 10m -- actor stubborn --deaf")
    client = Raw(box, "--allow-start")
    client.use("start", command="actor daemon --detach; exec actor ours")
    theirs, stubborn, ours, daemon = map(Actor, ("theirs", "stubborn", "ours", "daemon"))
    client.use("start", command="true", name="theirs", if_running="reuse")
    calls = [
        client.begin("wait", job="theirs", timeout_seconds=600),
        client.begin("screen", job="theirs", until="never", timeout_seconds=600),
        client.begin("stop", job="stubborn"),
        client.begin("start", command="actor unready", ready="port", ready_timeout_seconds=600),
    ]
    stubborn.await_event("TERM")
    unready = Actor("unready")
    if how == "eof":
        client.close()
    else:
        client.process.signal(signal.Signals[f"SIG{how}"])
    assert client.process.wait().code == (-signal.SIGKILL if how == "KILL" else 0)
    if how != "KILL":
        assert {client.finish(call).facts["error"] for call in calls} == {"shutting_down"}
        assert client.received == [] and not (ours.alive or daemon.alive or unready.alive)
    for actor in (ours, daemon, unready):
        actor.await_gone()
    assert theirs.untouched


def test_with_no_owner_jobs_outlive_the_client(box: Box) -> None:
    client = Raw(box, "--allow-start --owner none")
    job = client.use("start", command="exec actor web").facts["job"]
    web = Actor("web")
    client.close()
    assert client.process.wait().code == 0
    assert box.jobs()[job]["state"] == "running" and web.untouched


def test_it_exits_without_a_handshake(box: Box) -> None:
    assert box.tenure("mcp").out == ""
    client = Raw(box, greets=False)
    client.call("ping")
    assert client.process.terminate().code == 0


def test_a_client_that_does_not_read_cannot_keep_it(box: Box) -> None:
    box.tenure("wait", box.start("--name count -- seq 20000"))
    client = Raw(box)
    for _ in range(60):
        client.begin("logs", job="count", after=0, max_bytes=64000)
    client.close()
    assert client.process.wait().code == 0


def test_it_needs_no_environment(box: Box) -> None:
    client = Raw(box, "--allow-start", program=f"env -i {BIN}/tenure")
    job = client.use("start", command="echo hi; exec sleep 60", ready="log:hi").facts["job"]
    assert list(box.jobs(env={"TENURE_HOME": None})) == [job]
