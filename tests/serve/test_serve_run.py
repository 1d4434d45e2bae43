"""`job/run`, `run/write` and `request/cancel`. The libraries' view of them is in `tests/contract`."""

import os
import resource
import signal
from pathlib import Path
from typing import Any

import pytest

from support import Actor, Box, settle, until
from support.rpc import Client, Served, status, to_bytes, to_text


def told(client: Client, method: str, request: int) -> list[Any]:
    return [m["params"] for m in client.received if m["method"] == method and m["params"]["request"] == request]


def output(client: Client, request: int, stream: str = "stdout", *, tail: bool = False) -> bytes:
    pieces = told(client, "run/output", request)
    return b"".join(to_bytes(piece["data"]) for piece in pieces if (piece["stream"], piece["tail"]) == (stream, tail))


def begin(client: Client, shell: str, **spec: Any) -> int:
    return client.send("job/run", spec={"shell": shell, **spec})


def started(client: Client, request: int) -> Any:
    while not (found := told(client, "run/started", request)):
        client.receive()
    return found[0]


def test_output_comes_before_the_result_and_is_in_the_log_too(box: Box) -> None:
    server = Served(box)
    run = begin(server, r"echo $$; printf '\377' >&2; actor daemon --detach; exit 3", linger=0)
    result = server.result(run)
    report, first = result["report"], server.received[0]
    assert first["method"] == "run/started"
    assert first["params"] == {"request": run, "job": result["job"], "pid": int(output(server, run))}
    assert output(server, run, "stderr") == b"\xff"
    assert (report["leader"]["code"], report["outcome"], report["success"]) == (3, "empty", True)
    assert (result["stdout_omitted"], result["stderr_omitted"], Actor("daemon").alive) == (0, 0, False)
    assert server.output(result["job"]) == output(server, run)
    assert {message["method"] for message in server.received} == {"run/started", "run/output"}


def test_a_flood_far_past_the_log_has_its_true_head_tail_and_count(box: Box) -> None:
    server = Served(box)
    spec = {"shell": "echo first; head -c 30000000 /dev/zero; echo last; printf 12345678901 >&2", "log_size": "1K"}
    run = server.send("job/run", spec=spec, max_output=6, max_tail=5)
    result = server.result(run)
    assert (output(server, run), output(server, run, tail=True)) == (b"first\n", b"last\n")
    assert (output(server, run, "stderr"), output(server, run, "stderr", tail=True)) == (b"12345678901", b"")
    assert (result["stdout_omitted"], result["stderr_omitted"]) == (30_000_000, 0)


def test_a_client_that_does_not_read_holds_the_command_up_and_loses_nothing(box: Box) -> None:
    server = Served(box)
    server.sync()
    before = status(server.process.pid, "VmHWM")
    run = begin(server, "echo > begun; yes 123456789 | head -c 12000000; echo > done")
    box.await_file("begun")
    settle(1)
    assert not Path("done").exists()
    assert status(server.process.pid, "VmHWM") - before < 8 << 10
    assert server.result(run)["report"]["leader"]["code"] == 0
    assert output(server, run) == b"123456789\n" * 1_200_000


def test_input_keeps_its_order_and_can_be_sent_before_the_start(box: Box) -> None:
    server, pieces = Served(box), [os.urandom(100_000) for _ in range(3)]
    run = begin(server, "cat", stdin="pipe")
    writes = [server.send("run/write", request=run, data=to_text(piece), eof=piece is pieces[-1]) for piece in pieces]
    assert [server.result(write) for write in writes] == [{}] * 3
    server.result(run)
    assert output(server, run) == b"".join(pieces)
    assert server.fail("run/write", request=run, data="late")[0] == "not_running"


def test_a_write_ends_with_the_run_though_a_spared_process_holds_the_pipe(box: Box) -> None:
    server = Served(box)
    run = begin(server, "actor daemon --detach; exec actor leader", stdin="pipe", spare="sessions")
    write = server.send("run/write", request=run, data="x" * 500_000)
    Actor("leader").quit()
    assert (server.result(run)["report"]["outcome"], server.error(write)[0]) == ("spared", "not_running")
    assert Actor("daemon").untouched


def test_commands_that_leave_their_input_unread_hold_up_no_other(box: Box) -> None:
    server = Served(box)
    for _ in range(9):
        server.send("run/write", request=begin(server, "exec sleep 600", stdin="pipe"), data="x" * 1_000_000)
    run = begin(server, "wc -c", stdin="pipe")
    assert server.call("run/write", request=run, data="x" * 1_000_000, eof=True) == {}
    server.result(run)
    assert output(server, run).split() == [b"1000000"]


def test_writes_that_queue_for_one_run_are_bounded(box: Box) -> None:
    server = Served(box)
    run = begin(server, "exec sleep 600", stdin="pipe")
    writes = [server.send("run/write", request=run, data="x" * 1_000_000) for _ in range(10)]
    assert server.error(writes[-1])[0] == "busy"
    server.call("request/cancel", request=run)
    assert [server.error(write)[0] for write in writes[:-1]] == ["not_running"] * 9


def test_a_run_can_be_cancelled_when_no_more_requests_can_be_open(box: Box) -> None:
    server = Served(box)
    run = begin(server, "exec actor leader")
    job, leader = started(server, run)["job"], Actor("leader")
    for _ in range(4095):
        server.send("job/wait", job=job)
    assert server.fail("job/wait", job=job)[0] == "busy"
    assert server.call("request/cancel", request=run) == {}
    assert (server.result(run)["report"]["cause"], leader.signals) == ("stop", ["TERM"])


@pytest.mark.parametrize("ending", ["end of input", "TERM", "workspace/stop", "request/cancel"])
def test_a_run_that_is_ended_gives_its_last_words_and_a_true_report(box: Box, ending: str) -> None:
    server = Served(box)
    script = "trap 'sleep 0.7; echo bye; exit 7' TERM; echo hi; actor daemon --detach; actor child & wait"
    run = begin(server, script, grace="10m", workspace="here")
    child = Actor("child")
    if ending == "end of input":
        server.close()
    elif ending == "TERM":
        server.process.signal(signal.SIGTERM)
    else:
        server.send(ending, **({"request": run} if ending == "request/cancel" else {"workspace": "here"}))
    report = server.result(run)["report"]
    assert (report["cause"], report["leader"]["code"]) == ("stop" if "/" in ending else "owner", 7)
    assert (output(server, run), report["success"]) == (b"hi\nbye\n", True)
    assert not (child.alive or Actor("daemon").alive)


def test_runs_that_meet_the_close_all_have_an_answer_and_leave_nothing(box: Box) -> None:
    server = Served(box)
    runs = [begin(server, "exec sleep 600") for _ in range(20)]
    started(server, runs[0])
    server.close()
    for answer in map(server.answer, runs):
        if "error" in answer:
            assert answer["error"]["data"]["code"] == "shutting_down"
        else:
            assert (answer["result"]["report"]["cause"], answer["result"]["report"]["success"]) == ("owner", True)
    assert server.process.wait().code == 0
    box.await_empty()


def test_the_server_exits_though_its_client_never_reads_a_flood(box: Box) -> None:
    server = Served(box)
    begin(server, "echo > begun; exec yes")
    box.await_file("begun")
    server.close()
    assert server.process.wait().code == 0
    box.await_empty()


def test_what_a_run_keeps_ends_with_the_connection(box: Box) -> None:
    server = Served(box)
    run = begin(server, "actor daemon --detach; echo done", leftovers="keep")
    report = server.result(run)["report"]
    assert (report["outcome"], report["success"], output(server, run)) == ("kept", True, b"done\n")
    assert Actor("daemon").untouched
    server.close()
    assert (server.process.wait().code, Actor("daemon").alive) == (0, False)


def test_a_run_whose_supervisors_are_killed_is_recovered(box: Box) -> None:
    server = Served(box)
    run = begin(server, "exec actor leader")
    box.crash(Actor("leader"))
    report = server.result(run)["report"]
    assert (report["cause"], report["reason"], Actor("leader").alive) == ("crash", "recovered", False)


def test_a_run_with_no_record_can_be_cancelled(box: Box) -> None:
    server = Served(box, env={"TENURE_HOME": str(box.write("file", "") / "state")})
    run = begin(server, "exec actor leader", best_effort=True)
    leader = Actor("leader")
    server.call("request/cancel", request=run)
    assert (server.result(run)["report"]["outcome"], leader.signals) == ("empty", ["TERM"])


@pytest.mark.root
def test_a_command_of_another_user_can_open_its_output_by_name(box: Box) -> None:
    server = Served(box, as_root=True, env={"TENURE_HOME": "/tmp/roots-state"})
    run = begin(server, "id -u > /dev/stdout; echo err > /dev/stderr", user="4001:4002", cwd="/")
    assert server.result(run)["report"]["leader"]["code"] == 0
    assert (output(server, run), output(server, run, "stderr")) == (b"4001\n", b"err\n")


def test_bad_runs_are_refused_and_start_nothing(box: Box) -> None:
    server, spec = Served(box), {"shell": "echo > ran"}
    refusals: list[tuple[dict[str, Any], str, str]] = [
        ({"spec": {"argv": ["no-such-program"]}}, "not_found", "no-such-program"),
        ({"spec": spec | {"shell_program": "/no/shell"}}, "not_found", "/no/shell"),
        ({"spec": {"argv": ["true"], "shell_program": "bash"}}, "usage", "needs a shell string"),
        ({"spec": spec | {"cwd": "/nowhere"}}, "bad_path", "/nowhere"),
        ({"spec": spec | {"owner": "none"}}, "bad_spec", "the connection owns a run"),
        ({"spec": spec | {"ready": "port:1"}}, "usage", "are for `start`"),
        ({"spec": spec, "max_tail": 1}, "usage", "max_tail needs max_output"),
        ({"spec": spec, "max_output": 1, "max_tail": "17M"}, "too_large", "16 MiB"),
    ]
    for params, code, why in refusals:
        answer = server.fail("job/run", **params)
        assert answer[0] == code and why in answer[1], answer
    assert server.fail("request/cancel", request=[1])[0] == "usage"
    assert server.call("request/cancel", request="unknown") == {}
    assert (server.received, Path("ran").exists()) == ([], False)


def test_runs_use_the_hard_limit_on_descriptors_and_commands_keep_the_soft_one(box: Box) -> None:
    server = Served(box, before_exec=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 200)))
    runs = [begin(server, "ulimit -n; exec cat", stdin="pipe") for _ in range(15)]
    for run in runs:
        started(server, run)
    assert server.fail("job/run", spec={"shell": "true"}) == (
        "busy",
        "the server has descriptors for 15 runs; raise ulimit -Hn",
    )
    assert server.output(server.start("ulimit -n")) == b"64\n"
    for run in runs:
        server.send("run/write", request=run, eof=True)
        assert (server.result(run)["report"]["leader"]["code"], output(server, run)) == (0, b"64\n")


@pytest.mark.parametrize("owner", [{}, {"owner": "none"}])
def test_a_cancelled_start_is_answered_once_its_job_has_ended(box: Box, owner: dict[str, str]) -> None:
    server = Served(box)
    spec = {"shell": "actor slow --detach --slow 300; exec actor leader", "ready": "log:never", "ready_timeout": "10m"}
    start = server.send("job/start", spec=spec | owner)
    leader = Actor("leader")
    server.call("request/cancel", request=start)
    assert server.error(start) == ("cancelled", "the start was cancelled")
    assert (leader.signals, leader.alive, Actor("slow").alive) == (["TERM"], False, False)


def test_a_cancelled_start_leaves_the_job_that_it_would_reuse(box: Box) -> None:
    server = Served(box)
    server.start("exec actor leader", name="web")
    spec = {"shell": "echo > ran", "name": "web", "if_running": "reuse", "ready": "cmd:echo > asked; false"}
    start = server.send("job/start", spec=spec | {"ready_timeout": "10m"})
    box.await_file("asked")
    server.call("request/cancel", request=start)
    assert server.error(start)[0] == "cancelled"
    assert Actor("leader").untouched and not Path("ran").exists()


@pytest.mark.parametrize("pty", [False, True])
def test_a_read_until_the_exit_has_all_that_the_leader_wrote(box: Box, pty: bool) -> None:
    server = Served(box)
    script = "actor daemon --detach; seq 20000; printf end"
    job = server.start(script, leftovers="keep", pty=pty)
    read: dict[str, Any] = {"cursor": 0, "closed": False, "until": "exit"}
    data = b""
    while not read["closed"]:
        read |= server.call("job/read", job=job, after=read["cursor"], until=read["until"], wait="10m", max_bytes=9999)
        data += b"".join(to_bytes(chunk["data"]) for chunk in read["chunks"])
    assert data.split() == [*(b"%d" % number for number in range(1, 20001)), b"end"]
    Actor("daemon").speak()
    until(lambda: server.call("job/read", job=job, after=read["cursor"])["chunks"], "the daemon's line")
    again = server.call("job/read", job=job, after=read["cursor"], until=read["until"])
    assert (again["chunks"], again["closed"], Actor("daemon").untouched) == ([], True, True)
