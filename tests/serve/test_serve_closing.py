"""`tenure serve`: how a connection and the server end, and the socket."""

import json
import os
import signal
import stat
from collections.abc import Callable
from pathlib import Path

import pytest

from support import Actor, Box, freeze, settle
from support.rpc import Served, connect, listen

ENDINGS: dict[str, Callable[[Served], None]] = {
    "end of input": Served.close,
    "TERM": lambda server: server.process.signal(signal.SIGTERM),
    "INT": lambda server: server.process.signal(signal.SIGINT),
    "HUP": lambda server: server.process.signal(signal.SIGHUP),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_owned_jobs_end_and_every_open_request_is_answered(box: Box, ending: str) -> None:
    server = Served(box)
    owned = server.start("actor daemon --detach; exec actor leader", grace="10m")
    free = server.start("exec actor free", owner="none")
    leader = Actor("leader")
    for_owned = [server.send("job/wait", job=owned), server.send("job/read", job=owned, wait="10m")]
    for_free = [server.send("job/wait", job=free), server.send("job/read", job=free, wait="10m")]
    server.sync()
    ENDINGS[ending](server)
    assert (server.process.wait().code, server.process.err) == (0, "")
    assert (leader.signals, Actor("daemon").signals, Actor("daemon").alive) == (["TERM"], ["TERM"], False)
    waited, read = map(server.result, for_owned)
    assert (waited["leader"]["signal"], waited["report"]["cause"], read["closed"]) == ("TERM", "owner", True)
    assert [server.error(request)[0] for request in for_free] == ["shutting_down"] * 2
    assert server.notification("job/ended", owned)["report"] == waited["report"]
    assert Actor("free").untouched


def test_the_server_stays_until_a_slow_job_is_empty(box: Box) -> None:
    server = Served(box)
    job = server.start("exec actor deaf --deaf", grace="10m")
    deaf, wait = Actor("deaf"), server.send("job/wait", job=job)
    server.sync()
    server.process.signal(signal.SIGTERM)
    deaf.await_event("TERM")
    settle(1)
    assert (server.process.running, deaf.signals) == (True, ["TERM"])
    deaf.quit()
    assert (server.result(wait)["report"]["cause"], server.process.wait().code) == ("owner", 0)


def test_a_keeper_that_does_not_answer_is_given_up_on_and_that_is_said(box: Box) -> None:
    server = Served(box)
    job = server.start("exec actor worker", grace=0, kill_wait="100ms")
    freeze(Actor("worker").keeper)
    wait = server.send("job/wait", job=job)
    server.close()
    assert (server.process.wait().code, server.error(wait)[0]) == (1, "shutting_down")
    assert "not proved to have ended" in server.process.err


def test_a_killed_server_leaves_none_of_its_jobs(box: Box) -> None:
    server = Served(box)
    server.start("actor daemon --detach; exec actor leader")
    Actor("leader")
    server.process.signal(signal.SIGKILL)
    box.await_empty()


def test_a_client_that_has_gone_is_noticed_by_a_write(box: Box) -> None:
    server = Served(box)
    server.start("exec actor worker")
    worker = Actor("worker")
    server.answers.close()
    server.send("initialize")
    assert (server.process.wait().code, worker.alive) == (0, False)


@pytest.mark.parametrize("ending", ["end of input", "TERM"])
def test_no_start_slips_past_the_close(box: Box, ending: str) -> None:
    server = Served(box)
    starts = [server.send("job/start", spec={"argv": ["sleep", "100"]}) for _ in range(60)]
    server.sync()
    server.result(starts[0])
    ENDINGS[ending](server)
    errors = {answer["error"]["data"]["code"] for answer in map(server.answer, starts[1:]) if "error" in answer}
    assert (errors <= {"shutting_down"}, server.process.wait().code, box.jobs()) == (True, 0, {}), errors
    box.await_empty()


def test_a_stop_finishes_after_the_end_of_input_and_not_after_term(box: Box) -> None:
    job = box.start("--grace 10m actor deaf --deaf")
    deaf, patient, hurried = Actor("deaf"), Served(box), Served(box)
    stops = [server.send("job/stop", job=job) for server in (patient, hurried)]
    patient.close()
    hurried.sync()
    assert (hurried.process.terminate().code, hurried.error(stops[1])[0]) == (0, "shutting_down")
    deaf.quit()
    assert (patient.result(stops[0])["success"], patient.process.wait().code) == (True, 0)


def test_a_hang_up_that_was_ignored_stays_ignored(box: Box) -> None:
    server = Served(box, "nohup")
    server.sync()
    server.process.signal(signal.SIGHUP)
    settle()
    server.sync()


def test_stdio_and_signals_need_no_sockets(box: Box) -> None:
    server = Served(box, "without sockets EPERM")
    assert server.output(box.start("echo hi")) == b"hi\n"
    assert server.process.terminate().code == 0


@pytest.mark.parametrize("flags", ["", "--stdio --socket s", "--socket ''"])
def test_it_needs_one_transport(box: Box, flags: str) -> None:
    assert "--socket" in box.tenure(f"serve {flags}", code=2).complaint


# The socket.


def test_each_connection_owns_its_own_jobs(box: Box) -> None:
    server = listen(box, "s")
    one, other = connect(box, "s"), connect(box, "s")
    one.start("exec actor first")
    job = other.start("exec actor second")
    first, second = Actor("first"), Actor("second")
    one.close()
    first.await_gone()
    wait = other.send("job/wait", job=job)
    other.sync()
    assert second.untouched
    assert (server.terminate().code, second.alive, os.listdir()) == (0, False, [])
    assert other.result(wait)["report"]["cause"] == "owner"


def test_a_path_of_any_length_and_private_whatever_the_umask(box: Box) -> None:
    path = box.mkdir("d" * 200) / ("s" * 255)
    listen(box, path, before_exec=lambda: os.umask(0))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert os.listdir(path.parent) == [path.name]
    connect(box, path).sync()


@pytest.mark.root
def test_another_user_is_turned_away(box: Box) -> None:
    listen(box, "s")
    assert connect(box, "s", uid=0).answers.read_to_end() == ""
    connect(box, "s").sync()


def test_a_live_socket_is_left_alone_and_a_stale_one_replaced(box: Box) -> None:
    first = listen(box, "s")
    assert "a server is listening there" in box.tenure("serve --socket s", code=1).complaint
    assert connect(box, "s").call("initialize")["pid"] == first.pid
    first.signal(signal.SIGKILL)
    first.wait()
    assert Path("s").is_socket()
    second = listen(box, "s")
    assert connect(box, "s").call("initialize")["pid"] == second.pid


def test_a_file_is_never_replaced(box: Box) -> None:
    box.write("notes", "mine")
    assert "not a socket" in box.tenure("serve --socket notes", code=1).complaint
    assert "No such file or directory" in box.tenure("serve --socket missing/s", code=1).complaint
    assert (Path("notes").read_text(), os.listdir()) == ("mine", ["notes"])


def test_a_server_removes_only_its_own_socket(box: Box) -> None:
    first = listen(box, "s")
    os.unlink("s")
    second = listen(box, "s")
    first.terminate()
    assert connect(box, "s").call("initialize")["pid"] == second.pid


def test_connections_are_bounded(box: Box) -> None:
    listen(box, "s")
    clients = [connect(box, "s") for _ in range(100)]
    clients[-1].sync()  # By now the connection by which `listen` looked has closed.
    clients += [connect(box, "s") for _ in range(28)]
    refusal = json.loads(connect(box, "s").answers.read_to_end())
    assert (refusal["id"], refusal["error"]["data"]["code"]) == (None, "busy")
    clients[-1].sync()
