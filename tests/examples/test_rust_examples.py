"""The Rust programs in `examples/`. Build them with `cargo build -p tenure --examples`."""

import os
import shutil
import signal
import socket
from pathlib import Path

import pytest

from support import PATIENCE, Actor, Box, Channel, Process, await_gone, await_state, until

CHOSEN = os.environ.get("TENURE_EXAMPLES")
BUILT = Path(CHOSEN or Path(__file__).parents[2] / "target/debug/examples").absolute()

pytestmark = pytest.mark.skipif(
    not CHOSEN and not (BUILT / "plugin-host").exists(), reason="needs `cargo build -p tenure --examples`"
)


def example(name: str) -> str:
    """A copy that the test's user can run."""
    return shutil.copy(BUILT / name, f"/tmp/{name}")


PLUGIN = """
echo "$PLUGIN_SOCKETS" > sockets; touch "$PLUGIN_SOCKETS/control"
printf '%s\n' "$0" > argument
actor backend --detach --port 7000
actor child --background
exec actor plugin
"""


@pytest.mark.parametrize("error", ["EPERM", "ENOSYS"])
def test_the_library_needs_no_sockets(box: Box, error: str) -> None:
    host = box.spawn(f"without sockets {error}", example("plugin-host"), "actor", "plugin", "--chain", "2")
    plugin = Actor("plugin")
    host.signal(signal.SIGKILL)
    box.await_empty()
    assert plugin.signals == ["TERM"]


def test_a_killed_plugin_host_takes_all_but_the_backend_with_it(box: Box) -> None:
    host = box.spawn(example("plugin-host"), "sh", "-c", PLUGIN, b"caf\xe9 \xff")
    backend, child, plugin = Actor("backend"), Actor("child"), Actor("plugin")
    sockets = Path(box.await_file("sockets").strip())
    assert Path("argument").read_bytes() == b"caf\xe9 \xff\n"
    assert (sockets / "control").exists()

    host.signal(signal.SIGKILL)
    await_gone(plugin.pid)
    await_gone(child.pid)
    until(lambda: not sockets.exists(), "the socket directory to go")
    box.await_empty(but=[backend])
    assert backend.untouched
    socket.create_connection(("127.0.0.1", 7000)).close()


def test_the_plugin_host_does_not_wait_for_the_backend(box: Box) -> None:
    output = Channel.of("pipe")
    host = box.spawn(example("plugin-host"), "sh", "-c", PLUGIN, stdout=output)
    backend = Actor("backend")
    Actor("plugin").quit()
    assert host.wait().code == 0
    assert output.read_to_end() == f'left running: "backend" ({backend.pid})\n'
    assert backend.untouched
    assert not Path(box.await_file("sockets").strip()).exists()


def boundary(box: Box, workload: str) -> Process:
    return box.spawn(example("sandbox-boundary"), "socket", "sh", "-c", workload)


class Client:
    def __init__(self) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        until(lambda: self.socket.connect_ex("socket") == 0, "the boundary to listen")

    def ask(self, request: str) -> str:
        self.socket.sendall(request.encode())
        return self.hear()

    def hear(self) -> str:
        return b"".join(iter(lambda: self.socket.recv(1).strip(b"\n"), b"")).decode()


def test_the_boundary_pauses_when_its_client_goes_and_resumes_or_ends(box: Box) -> None:
    process = boundary(box, "actor daemon --detach; exec actor leader")
    members = [Actor("daemon"), Actor("leader")]
    Client().socket.close()
    for member in members:
        await_state(member.pid, "T")

    client = Client()
    assert client.ask("wait\n") == "waiting"
    for member in members:
        await_state(member.pid, "S")
    assert client.ask("end\n") == "signal: 15 (SIGTERM)"
    box.await_empty(but=[process])
    assert not any(member.alive for member in members)
    assert process.terminate().code == 0


def test_on_term_the_boundary_answers_an_open_wait_and_exits(box: Box) -> None:
    process = boundary(box, "actor daemon --detach; exec actor leader --slow 50 --code 7")
    daemon, _ = Actor("daemon"), Actor("leader")
    client = Client()
    assert client.ask("wait\n") == "waiting"
    assert process.terminate().code == 0
    assert client.hear() == "exit status: 7"
    assert not daemon.alive
    box.await_empty()
