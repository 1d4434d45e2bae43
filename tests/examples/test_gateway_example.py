"""`examples/gateway-control.sh`, against a gateway that a shell loop respawns under a PID 1 that never reaps."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from support import Box, Container, Result, alive, named, process_table, until

pytestmark = [pytest.mark.root, pytest.mark.needs("python3", "jq", "unshare", "nsenter", "setpriv")]

EXAMPLE = Path(__file__).parents[2] / "examples/gateway-control.sh"

GATEWAY = """#!/usr/bin/python3
import http.server, os, signal
# An orphan that exits, and stays a zombie with the gateway's name.
if os.fork() == 0:
    os.fork()
    os._exit(0)
os.wait()

class Health(http.server.BaseHTTPRequestHandler):
    status = 200
    def do_GET(self):
        self.send_response(Health.status)
        self.end_headers()

def wedge(*_):
    Health.status = 503
    signal.signal(signal.SIGTERM, signal.SIG_IGN)

signal.signal(signal.SIGUSR1, wedge)
http.server.HTTPServer(("127.0.0.1", 8080), Health).serve_forever()
"""


class Pod:
    def __init__(self, box: Box) -> None:
        box.write("gateway", GATEWAY, 0o755)
        box.write("respawn.sh", "for _ in $(seq 10); do ./gateway --serve; done")
        shutil.copy(EXAMPLE, "control")
        self.container = Container(box, "sh -c", "sh respawn.sh & exec sleep 120")
        until(lambda: named("gateway"), "the gateway to start")
        until(lambda: self.control("probe").code == 0, "the gateway to be healthy")

    def control(self, action: str, **changes: str) -> Result:
        variables = {"LOOP": "respawn.sh", "GATEWAY": "gateway --serve", "HEALTH": "http://127.0.0.1:8080/health"}
        assignments = (f"{name}={value}" for name, value in (variables | changes).items())
        return self.container.enter("env", *assignments, "./control", action).wait()

    @property
    def gateway(self) -> int:
        (pid,) = named("gateway")
        return pid


def zombies() -> int:
    return sum(process.name == "gateway" and process.state == "Z" for process in process_table().values())


def test_restart_gives_a_healthy_successor_among_zombies(box: Box) -> None:
    pod = Pod(box)
    for _ in range(2):
        old = pod.gateway
        result = pod.control("restart")
        assert (result.code, result.out.split(":")[0]) == (0, "replaced")
        assert not alive(old) and pod.gateway != old
        assert pod.control("probe").out.startswith("healthy")
    assert zombies() == 3


def test_recover_replaces_only_a_gateway_that_is_unhealthy(box: Box) -> None:
    pod = Pod(box)
    old = pod.gateway
    result = pod.control("recover")
    assert (result.code, result.out.split(":")[0], pod.gateway) == (0, "already_healthy", old)

    os.kill(old, signal.SIGUSR1)
    until(lambda: pod.control("probe").code, "the gateway to fail")
    probed = pod.control("probe")
    assert probed.code == 1 and probed.out.startswith("unhealthy") and "503" in probed.out
    result = pod.control("recover", PATIENCE="200ms")
    assert (result.code, result.out.split(":")[0], alive(old)) == (0, "replaced", False)
    assert pod.control("probe").code == 0


def test_only_the_loops_one_gateway_is_ever_signalled(box: Box) -> None:
    pod = Pod(box)
    pod.container.enter("actor lookalike", "gateway --serve")
    (lookalike,) = until(lambda: named("lookalike"), "the look-alike to start")
    assert pod.control("restart").code == 0
    old = pod.gateway
    for action, changes, code, said in [
        ("restart", {"LOOP": "gateway --serve"}, 1, "ambiguous"),
        ("restart", {"GATEWAY": "lookalike"}, 1, "failed at find"),
        ("probe", {"GATEWAY": "lookalike"}, 1, "absent"),
        ("restart", {"HEALTH": "nonsense"}, 2, "error: invalid value 'nonsense'"),
    ]:
        result = pod.control(action, **changes)
        assert result.code == code and result.out.startswith(said), result
    assert pod.gateway == old and alive(lookalike)
