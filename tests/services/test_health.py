"""What a health check's failure is worth, what is said of it, and a listener that goes."""

import json
import os
import resource
import shutil
import signal
import socket
from pathlib import Path

import pytest

from support import Actor, Box, Channel, alive, await_state, until
from support.foreign import gateway_command
from support.isolation import mount
from support.services import await_generation, contents, end_of, info, screen

EAGER = "--health-interval 20ms --health-retries 1"
GATED = "cmd:echo >> tries; test ! -e ill"


def await_tries(more: int) -> None:
    count = len(contents("tries")) + more
    until(lambda: len(contents("tries")) >= count, f"{more} more checks")


def test_the_report_says_what_the_check_answered(box: Box) -> None:
    checks = (
        f"--port 8080 --ready port --health http://localhost/health {EAGER} --restart on-failure:1 --restart-delay 0"
    )
    box.write("web.status", "503")
    job = box.start(f"{checks} -c", f"{gateway_command(box)} web")
    report, answer = end_of(box, job), "http://localhost/health: HTTP status 503"
    assert (report["cause"], report["last_check"]) == ("unhealthy", answer)
    assert [generation["last_check"] for generation in report["generations"]] == [answer] * 2
    assert f"cause: unhealthy, {answer}" in box.tenure("ls --all").out


def test_the_answer_is_escaped_and_belongs_to_its_generation(box: Box) -> None:
    check = "cmd:test -e well || { touch well; exit 3; } #\x1b[2J"
    job = box.start(f"{EAGER} --restart on-failure --restart-delay 0 --health", check, "sleep", "100")
    await_generation(box, job, 2)
    box.tenure("stop", job)
    report = end_of(box, job)
    assert "last_check" not in report
    assert report["generations"][0]["last_check"] == f"{check}: the command ended with exit code 3"
    Path("well").unlink()
    end_of(box, box.start(f"{EAGER} --health", check, "sleep", "100"))
    assert "exit code 3" in (listed := box.tenure("ls --all").out) and "\x1b" not in listed


def test_a_restart_that_is_not_ready_says_why(box: Box) -> None:
    job = box.start("--ready-timeout 2s --ready", GATED, "actor", "web")
    box.write("ill", "")
    assert "did not pass in 2s (the command ended with exit code 1)" in box.tenure("restart", job, code=1).err


def test_checks_go_on_and_are_true_when_the_record_is_gone(box: Box) -> None:
    checks = f"--port 8080 --ready port --health http://localhost/ {EAGER} --report report"
    box.start(f"{checks} -c", f"{gateway_command(box)} web")
    shutil.rmtree(box.state)
    asked = contents("web.requests").count("GET")
    until(lambda: contents("web.requests").count("GET") > asked + 3, "more checks")
    box.write("web.status", "500")
    assert box.report()["last_check"].endswith("HTTP status 500")


def test_a_check_whose_script_is_gone_is_no_failure(box: Box) -> None:
    script = box.write("check", "#!/bin/sh\n", 0o755)
    box.start(f"{EAGER} --health 'cmd:echo >> tries; ./check' actor web")
    script.unlink()
    await_tries(3)
    assert Actor("web").untouched


BEATING = """
import os, time
while not os.path.exists("hang"):
    print("beat", "." * 500, flush=True)
    open("tries", "a").write("x")
    time.sleep(0.01)
time.sleep(100)
"""


def fill(directory: Path) -> None:
    with pytest.raises(OSError, match="No space"):
        (directory / "filler").write_bytes(bytes(2 << 20))


@pytest.mark.parametrize(
    ("fault", "pty"), [("full", ""), ("full", "--pty"), ("wiped", ""), ("logs", ""), ("limit", "")]
)
def test_a_log_that_cannot_be_written_is_no_failure_and_silence_still_is(box: Box, fault: str, pty: str) -> None:
    disk = box.mkdir("/tmp/disk")
    mount("tmpfs", disk, "tmpfs", options="size=1m")
    box.env["TENURE_HOME"] = str(state := disk / "state")
    checks = "--ready log:beat --health log:beat --health-interval 250ms --health-retries 3 --report report"
    limits = {resource.RLIMIT_FSIZE: 8192} if fault == "limit" else {}
    box.start(f"{pty} {checks} -- python3 -c", BEATING, limits=limits)
    if fault == "full":
        fill(disk)
    elif fault != "limit":
        shutil.rmtree(state if fault == "wiped" else state / "logs")
    await_tries(150)
    assert contents("report") == ""
    box.write("hang", "")
    assert box.report()["last_check"] == "log:beat: the log has no match"


def test_a_restart_whose_log_is_lost_is_neither_ready_nor_ended(box: Box) -> None:
    script = "if [ -e again ]; then head -c 20000 /dev/zero; fi; touch again; printf '%9000s\\n' up; exec actor web"
    job = box.start("--ready log:up --ready-timeout 2s -c", script, limits={resource.RLIMIT_FSIZE: 12_000})
    Actor("web")
    err = box.tenure("restart", job, code=1).err
    assert "could not be checked in 2s" in err and "left running" in err
    assert (info(box, job)["state"], len(info(box, job)["processes"])) == ("starting", 1)


def attach_gdb(box: Box, pid: int) -> None:
    """It detaches when the file `detach` appears."""
    wait = "shell echo > attached; until [ -e detach ]; do sleep 0.02; done"
    box.spawn("gdb -q -nx --readnever -batch -p", pid, "-ex", wait)
    box.await_file("attached")


@pytest.mark.needs("gdb")
def test_failures_do_not_count_while_gdb_holds_the_server(box: Box) -> None:
    job = box.start(f"{EAGER} --health", GATED, "actor", "web")
    attach_gdb(box, Actor("web").pid)
    box.write("ill", "")
    await_tries(4)
    assert info(box, job)["state"] == "running"
    box.write("detach", "")
    assert end_of(box, job)["cause"] == "unhealthy"


def test_the_time_for_readiness_does_not_run_out_while_a_tracer_holds_the_server(box: Box) -> None:
    # Held from its first instruction, as a program that a debugger has launched is.
    traced = "import ctypes, os; ctypes.CDLL(None).ptrace(0, 0, 0, 0); os.execvp('sleep', ['sleep', '100'])"
    tracer = f"import subprocess, time; subprocess.Popen(['python3', '-c', {traced!r}]); time.sleep(100)"
    box.write("ill", "")
    starter = box.launch("start --ready-timeout 3s --ready", GATED, "--", "python3", "-c", tracer)
    await_tries(35)
    assert starter.running
    Path("ill").unlink()
    assert starter.wait().code == 0


@pytest.mark.parametrize("under", ["", pytest.param("strace -o /dev/null", marks=pytest.mark.needs("strace"))])
def test_a_server_that_is_only_stopped_or_traced_has_no_excuse(box: Box, under: str) -> None:
    job = box.start(f"{EAGER} --health", GATED, "-c", f"{under} actor web")
    if not under:
        os.kill(Actor("web").pid, signal.SIGSTOP)
        await_state(Actor("web").pid, "T")
    Actor("web")
    box.write("ill", "")
    assert end_of(box, job)["cause"] == "unhealthy"


NODE_SERVER = """
require('http').createServer((_, r) => {
  require('fs').appendFileSync('asked', 'x')
  if (require('fs').existsSync('break')) { debugger; r.statusCode = 500 }
  r.end()
}).listen(8080, '127.0.0.1')
"""


@pytest.mark.needs("node")
@pytest.mark.parametrize(("how", "port"), [("node --inspect", 9229), ("-e NODE_OPTIONS=--inspect=9300 node", 9300)])
def test_failures_do_not_count_while_nodes_inspector_has_a_client(box: Box, how: str, port: int) -> None:
    box.write("server.js", NODE_SERVER)
    check = "cmd:echo >> tries; test ! -e break || timeout 0.2 bash -c 'exec <>/dev/tcp/127.0.0.1/8080; "
    check += 'printf "GET / HTTP/1.0\\r\\n\\r\\n" >&0; grep -q 200\''
    job = box.start(f"--ready port:8080 {EAGER} --health", check, *how.split(), "server.js")
    keys = Channel.of("pipe", to_program=True)
    client = box.spawn(f"node inspect 127.0.0.1:{port}", stdin=keys)
    until(lambda: "debug>" in client.out, "the debugger's prompt")
    box.write("break", "")
    until(lambda: "break in" in client.out, "the breakpoint")
    await_tries(3)
    assert (info(box, job)["state"], contents("asked")) == ("running", "x")
    client.signal(signal.SIGKILL)
    assert end_of(box, job)["cause"] == "unhealthy"


def test_failures_do_not_count_while_debugpy_has_a_client(box: Box) -> None:
    if box.run("/usr/bin/python3 -c 'import debugpy'", code=None).code != 0:
        pytest.skip("needs python3-debugpy")
    server = "import debugpy, time; debugpy.listen(5678); print('up', flush=True); time.sleep(100)"
    job = box.start(f"--ready log:^up {EAGER} --health", GATED, "--", "/usr/bin/python3", "-c", server)
    with socket.create_connection(("127.0.0.1", 5678)) as client:
        request = json.dumps({"seq": 1, "type": "request", "command": "initialize", "arguments": {"adapterID": "x"}})
        client.sendall(f"Content-Length: {len(request)}\r\n\r\n{request}".encode())
        assert client.recv(14) == b"Content-Length"
        box.write("ill", "")
        await_tries(4)
        assert info(box, job)["state"] == "running"
    assert end_of(box, job)["cause"] == "unhealthy"


@pytest.mark.needs("node")
@pytest.mark.parametrize(
    ("options", "lost"), [("--port 8080 --ready http://localhost/", "port:8080"), ("--ready log:^up", "port")]
)
def test_a_watcher_that_outlives_its_app_is_said_not_to_listen(box: Box, options: str, lost: str) -> None:
    app = "require('http').createServer((_, r) => r.end()).listen(8080, '127.0.0.1', () => console.log('up'))"
    box.write("app.js", app)
    job = box.start(f"--name web {options} node --watch app.js")
    watcher = info(box, job)["processes"][0]["pid"]
    assert "lost_listener" not in info(box, job) and "not listening" not in box.tenure("ls").out
    top = box.start("-w zz --pty --size 120x20 -- tenure top -w .")

    os.kill(info(box, job)["processes"][1]["pid"], signal.SIGKILL)
    until(lambda: info(box, job).get("lost_listener") == lost, "the listener to go")
    assert alive(watcher) and "running, not listening" in box.tenure("ls -w .").out
    screen(box, top, rf"web +not listening .*\({lost} has gone\) node")
    box.write("app.js", f"{app}\n")
    until(lambda: "lost_listener" not in info(box, job), "the listener to come back")
    screen(box, top, "web +running ")


def test_nothing_is_said_of_a_listener_that_never_was_or_cannot_be_seen(box: Box) -> None:
    never = box.start("--port 8080 --ready cmd:true actor idle")
    hiding = "import ctypes, os, socket, time; s = socket.create_server(('127.0.0.1', 8081))\n"
    hiding += "while not os.path.exists('hide'): time.sleep(0.01)\n"
    hiding += "ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); print('hidden', flush=True); time.sleep(100)"
    hidden = box.start("--ready port:8081 -- python3 -c", hiding)
    box.write("hide", "")
    box.tenure("wait --for log:hidden", hidden)
    assert ["lost_listener" in info(box, job) for job in (never, hidden)] == [False, False]
