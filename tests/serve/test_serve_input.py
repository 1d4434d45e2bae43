"""`tenure serve`: bad input, and the bounds on what a client can cost."""

import json
import os
import resource
import threading

import pytest

from support import Actor, Box, named, settle, until
from support.rpc import Served, status, to_bytes

MIB = 1 << 20
DEEP = "[" * 200_000 + "]" * 200_000


def request(method: str, params: str) -> str:
    return f'{{"jsonrpc": "2.0", "id": "x", "method": "{method}", "params": {params}}}'


BAD_LINES = [
    ("{", None, -32700, "bad_request", "not JSON"),
    ("hello", None, -32700, "bad_request", "not JSON"),
    ('{"id": "\udcff"}', None, -32700, "bad_request", "utf-8"),
    ("[" * 200_000, None, -32700, "bad_request", "not JSON"),
    (DEEP, None, -32600, "bad_request", "batches"),
    ("3", None, -32600, "bad_request", "one object"),
    ('{"jsonrpc": "2.0", "id": {}, "method": "initialize"}', None, -32600, "bad_request", "id must be"),
    ('{"id": "x", "method": "initialize"}', "x", -32600, "bad_request", "jsonrpc must be"),
    ('{"jsonrpc": "2.0", "id": "x", "method": 1}', "x", -32600, "bad_request", "method must be"),
    (request("job/kill", "{}"), "x", -32601, "unknown_method", "job/kill"),
    (request("job/stop", '["a"]'), "x", -32602, "usage", "must be an object"),
    (request("job/stop", "{}"), "x", -32602, "usage", "missing field `job`"),
    (request("job/stop", '{"job": ""}'), "x", -32602, "usage", "the job is empty"),
    (request("job/stop", '{"job": "a", "graze": 1}'), "x", -32602, "usage", "unknown field `graze`"),
    (request("job/stop", '{"job": "a", "grace": -1}'), "x", -32602, "usage", "grace: expected a duration"),
    (request("job/signal", '{"job": "a", "signal": 0}'), "x", -32602, "usage", "signal: expected a signal"),
    (request("job/stop", f'{{"job": {DEEP}}}'), "x", -32602, "usage", "job"),
    (request("job/start", f'{{"spec": {{"env": {DEEP}}}}}'), "x", -32602, "bad_spec", "env"),
    (request("job/wait", '{"job": "nobody"}'), "x", -32000, "no_such_job", "nobody"),
]


def test_each_bad_line_gets_its_error_and_the_jobs_go_on(box: Box) -> None:
    server = Served(box)
    job = server.start("exec actor worker")
    for line, request_id, number, code, cause in BAD_LINES:
        server.requests.send(line + "\n")
        answer = json.loads(server.answers.expect("\n"))
        error = answer["error"]
        assert (answer["id"], error["code"], error["data"]["code"]) == (request_id, number, code), line[:100]
        assert cause in error["message"] and len(error["message"]) < 500
    assert Actor("worker").untouched
    assert server.call("job/stop", job=job)["success"]


def test_ids_come_back_as_they_were_and_a_request_without_one_is_only_carried_out(box: Box) -> None:
    lines = [
        '\ufeff{"jsonrpc": "2.0", "id": 123456789012345678901234567890, "method": "job/list"}\r\n \r\n',
        '{"jsonrpc": "2.0", "method": "job/kill"}\n',
        '{"jsonrpc": "2.0", "method": "job/start", "params": {"spec": {"shell": "echo >ran", "owner": "none"}}}\n',
        '{"jsonrpc": "2.0", "id": null, "method": "initialize", "params": null}',
    ]
    with box.write("requests", "".join(lines)).open() as file:
        printed = box.tenure("serve --stdio", stdin=file.fileno()).out
    answers = [message for message in map(json.loads, printed.splitlines()) if "method" not in message]
    assert len(answers) == 2
    assert {answer["id"] for answer in answers if "result" in answer} == {123456789012345678901234567890, None}
    box.await_file("ran")


def test_a_line_past_the_limit_is_refused_without_being_kept(box: Box) -> None:
    server = Served(box)
    longest = request("initialize", "{}").ljust(16 * MIB)
    with open(server.requests.near, "w", closefd=False) as requests:
        requests.write(longest + " ")
        requests.flush()
        error = server.receive()["error"]  # before the line has ended
        assert (error["code"], error["data"]["code"]) == (-32600, "too_large")
        for _ in range(200):
            requests.write("x" * MIB)
        requests.write("\n" + longest + "\n")
    assert server.receive()["result"]["protocol"] == 1
    assert status(server.process.pid, "VmHWM") < 64 * 1024


def test_100_mib_of_output_do_not_pile_up(box: Box) -> None:
    server = Served(box)
    job = server.start(f"yes | head -c {100 * MIB}", log_size="128M")
    before = status(server.process.pid, "VmHWM")
    outputs = server.reads(job, max_bytes="1G")
    sizes = [sum(len(to_bytes(chunk["data"])) for chunk in output["chunks"]) for output in outputs]
    assert (sum(sizes), max(sizes) <= MIB) == (100 * MIB, True)
    assert status(server.process.pid, "VmHWM") - before < 32 * 1024


def test_a_client_that_does_not_read_costs_little_and_cannot_hold_up_the_exit(box: Box) -> None:
    server = Served(box)
    flood = server.start(f"head -c {2 * MIB} /dev/zero")
    server.start("exec actor worker")
    server.call("job/wait", job=flood)
    before = status(server.process.pid, "VmHWM")
    for _ in range(300):
        server.send("job/read", job=flood, max_bytes=MIB)
    server.send("job/start", spec={"shell": "exec actor late"})
    Actor("late")
    assert status(server.process.pid, "VmHWM") - before < 32 * 1024
    assert server.process.terminate().code == 0
    box.await_empty()


def test_a_hang_up_is_seen_behind_lines_that_cannot_be_answered(box: Box) -> None:
    server = Served(box)
    server.start("exec actor worker")
    worker = Actor("worker")
    server.requests.send("x\n" * 20_000)
    server.close()
    assert (server.process.wait().code, worker.signals) == (0, ["TERM"])


def test_open_requests_are_bounded_and_cost_no_threads(box: Box) -> None:
    server = Served(box)
    job = server.start("exec actor worker")
    waits = [server.send("job/wait", job=job) for _ in range(4096)]
    assert server.fail("job/wait", job=job)[0] == "busy"
    assert status(server.process.pid, "Threads") < 20
    Actor("worker").quit()
    assert {server.result(wait)["leader"]["code"] for wait in waits} == {0}
    server.sync()


def test_a_burst_of_quick_requests_is_not_refused(box: Box) -> None:
    server = Served(box)
    line = '{"jsonrpc": "2.0", "id": null, "method": "barrier/release", "params": {"barrier": 1}}\n'
    sender = threading.Thread(target=server.requests.send, args=[line * 10_000])
    sender.start()
    assert all(server.receive().get("result") == {} for _ in range(10_000))
    sender.join()


@pytest.mark.time_limit(600)
def test_1000_jobs_on_one_connection_within_the_usual_descriptor_limit(box: Box) -> None:
    server = Served(box, limits={resource.RLIMIT_NOFILE: 1024})
    starts = [server.send("job/start", spec={"argv": ["sleep", "600"], "grace": "10m"}) for _ in range(1000)]
    jobs = [server.result(start)["job"] for start in starts]
    waits = [server.send("job/wait", job=job) for job in jobs]
    server.sync()
    until(lambda: len(named("sleep")) == 1000, "every job to run")
    settle()
    assert status(server.process.pid, "Threads") < 32
    assert len(os.listdir(f"/proc/{server.process.pid}/fd")) < 32
    server.close()
    assert [server.result(wait)["report"]["outcome"] for wait in waits] == ["empty"] * 1000
    server.answers.read_to_end()
    assert (server.process.wait().code, named("sleep")) == (0, [])
