"""`tenure serve`: input, terminals, checks, restarts and pauses."""

import hashlib
import random
import signal

import pytest

from support import Actor, Box, await_state, until
from support.rpc import Served, status, to_text

MIB = 1 << 20


def test_writes_arrive_in_order_and_byte_for_byte(box: Box) -> None:
    server = Served(box)
    job = server.start("cat", stdin="pipe")
    pieces = [random.randbytes(random.choice([1, 100, 100_000])) for _ in range(60)]
    writes = [server.send("job/write", job=job, data=to_text(piece)) for piece in pieces]
    server.call("job/write", job=job, eof=True)
    assert [server.result(write) for write in writes] == [{}] * 60
    assert server.output(job) == b"".join(pieces)
    server.call("job/wait", job=job)
    assert server.fail("job/write", job=job, data="late")[0] == "not_running"


@pytest.mark.time_limit(300)
def test_100_mib_of_input_do_not_pile_up(box: Box) -> None:
    server, piece = Served(box), "x" * MIB
    job = server.start("sha256sum", stdin="pipe")
    before = status(server.process.pid, "VmHWM")
    for _ in range(100):
        server.call("job/write", job=job, data=piece)
    server.call("job/write", job=job, eof=True)
    assert server.output(job).split()[0].decode() == hashlib.sha256(piece.encode() * 100).hexdigest()
    assert status(server.process.pid, "VmHWM") - before < 32 * 1024


def test_writes_that_are_stuck_are_bounded_and_let_a_stop_through(box: Box) -> None:
    server = Served(box)
    job = server.start("exec actor deaf", stdin="pipe")
    assert server.fail("job/write", job=job, data="x" * (MIB + 1))[0] == "too_large"
    before = status(server.process.pid, "VmHWM")
    writes = [server.send("job/write", job=job, data="x" * MIB) for _ in range(50)]
    assert server.call("job/stop", job=job)["success"]
    assert [server.error(write)[0] for write in writes] == ["not_running"] * 7 + ["busy"] * 43
    assert status(server.process.pid, "VmHWM") - before < 32 * 1024


def test_a_job_without_input_says_so(box: Box) -> None:
    server = Served(box)
    job = server.start("sleep 100")
    assert server.fail("job/write", job=job, data="x")[0] == server.fail("job/screen", job=job)[0] == "unsupported"


def test_a_terminal(box: Box) -> None:
    server = Served(box)
    job = server.start("while read line; do stty size; done", pty=True, size="100x30")
    server.call("job/resize", job=job, size="120x40")
    waiting = server.send("job/screen", job=job, until="40 120", settle="20ms")
    server.call("job/write", job=job, data="go\r")
    screen = server.result(waiting)
    assert (screen["text"].split("\n")[:2], screen["size"]) == (["go", "40 120"], "120x40")
    assert server.call("job/screen", job=job) == screen
    error = server.answer(server.send("job/screen", job=job, until="never", timeout=1.2))["error"]
    assert (error["data"]["code"], error["data"]["output"].strip()) == ("timeout", "go\n40 120")


def test_a_service_becomes_ready_and_is_restarted(box: Box) -> None:
    server = Served(box)
    started = server.call("job/start", spec={"shell": "exec actor web --port $PORT", "ready": "port", "port": "auto"})
    job, web = started["job"], Actor("web")
    assert (started["pid"], box.jobs()[job]["processes"][0]["ports"]) == (web.pid, [started["port"]])
    for awaited in ("ready", "port", "cmd:true"):
        assert server.call("job/wait", job=job, **{"for": awaited}) == {"job": job, "leader": None, "report": None}
    again = server.call("job/restart", job=job)
    assert (again["generation"], again["port"], web.alive, server.received) == (2, started["port"], False, [])
    server.call("job/stop", job=job)
    assert server.notification("job/exited", job)["leader"]["pid"] == again["processes"][0]["pid"]


def test_a_job_that_restarts_has_one_exit_to_tell(box: Box) -> None:
    server = Served(box)
    job = server.start("echo ran; exit 4", restart="on-failure:2", restart_delay="10ms")
    server.notification("job/ended", job)
    assert [message["method"] for message in server.received] == ["job/exited", "job/ended"]
    assert server.output(job) == b"ran\n" * 3


def test_a_start_that_is_not_ready_gives_the_logs_tail_and_uses_up_its_key(box: Box) -> None:
    server, spec = Served(box), {"shell": "echo ran >> runs; echo no database; exit 1", "ready": "log:listening"}
    for _ in range(2):
        error = server.answer(server.send("job/start", spec=spec, key="k"))["error"]
        assert error["data"] == {"code": "not_ready", "output": "no database\n"}
    assert box.await_file("runs") == "ran\n"


@pytest.mark.parametrize("check", ["log:talker speaks", "cmd:test -e flag"])
def test_a_wait_for_a_check(box: Box, check: str) -> None:
    server = Served(box)
    job = server.start("seq 50000; exec actor talker")
    talker = Actor("talker")
    assert server.fail("job/wait", job=job, timeout="200ms", **{"for": check})[0] == "timeout"
    passes, never = (server.send("job/wait", job=job, **{"for": awaited}) for awaited in (check, check + "x"))
    talker.speak()
    box.write("flag", "")
    assert server.result(passes)["job"] == job
    talker.quit()
    assert server.error(never)[0] == "not_ready"


def test_a_job_that_was_reused_is_not_owned(box: Box) -> None:
    job = box.start("--name web actor web")
    web, server = Actor("web"), Served(box)
    started = server.call("job/start", spec={"shell": "true", "name": "web", "if_running": "reuse"})
    assert (started["job"], started["reused"]) == (job, True)
    assert (server.process.terminate().code, web.untouched) == (0, True)


def test_nothing_that_waits_on_a_service_holds_up_the_exit(box: Box) -> None:
    server, never = Served(box), {"ready": "log:never", "ready_timeout": "10m"}
    box.launch("start --name slow --ready log:never --ready-timeout 10m actor slow")
    slow, pipe, terminal = Actor("slow"), box.start("--stdin pipe sleep 100"), box.start("--pty sleep 100")
    requests = [
        server.send("job/start", spec={"argv": ["actor", "owned"], **never}),
        server.send("job/start", spec={"argv": ["actor", "free"], "owner": "none", **never}, key="k"),
        server.send("job/start", spec={"argv": ["true"], "name": "slow", "if_running": "reuse", **never}),
        server.send("job/write", job=pipe, data="x" * MIB),
        server.send("job/screen", job=terminal, until="never"),
        server.send("job/wait", job=terminal, **{"for": "port:1"}),
        server.send("job/wait", job="slow", **{"for": "ready"}),
    ]
    owned, free = Actor("owned"), Actor("free")
    server.sync()
    assert (server.process.terminate().code, owned.alive, free.untouched, slow.untouched) == (0, False, True, True)
    assert [server.error(request)[0] for request in requests] == ["shutting_down"] * 7
    retry = Served(box).fail("job/start", spec={"argv": ["actor", "free"], "owner": "none", **never}, key="k")
    assert retry[0] == "crashed" and "job/list" in retry[1]


def test_a_killed_server_leaves_no_service(box: Box) -> None:
    server = Served(box)
    server.start("exec actor web", restart="always", pty=True)
    Actor("web")
    server.process.signal(signal.SIGKILL)
    box.await_empty()


def test_pause_and_resume(box: Box) -> None:
    server = Served(box)
    jobs = [server.start(f"exec actor {name}", workspace="w", name=name) for name in ("one", "two")]
    one, two = Actor("one"), Actor("two")
    assert server.fail("workspace/pause", workspace="w", jobs=[])[0] == "usage"
    assert sorted(server.call("workspace/pause", workspace="w")["jobs"]) == sorted(jobs)
    assert (one.stat.state, two.stat.state) == ("T", "T")
    assert server.call("workspace/resume", workspace="w", jobs=["one"])["jobs"] == jobs[:1]
    await_state(one.pid, "RS")
    assert two.stat.state == "T"
    server.call("workspace/pause", workspace="w", jobs=["one"], end_after="10ms")
    until(lambda: not one.alive, "the paused job to end")
    assert (server.process.terminate().code, two.alive) == (0, False)
