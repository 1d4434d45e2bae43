"""The manual's Docker recipes, word for word, with podman as `docker`."""

import json
import os
import re
import signal

import pytest

from support import Box, Terminal, node, settle, until
from support.podman import Podman
from support.python_sdk import in_a_loop, tenure
from support.recipes import ROOT, paste, snippets
from support.ssh import make_key
from support.workers import Worker

pytestmark = [pytest.mark.root, pytest.mark.needs("podman", "crun", "catatonit", "busybox", "readelf")]

DOCKERFILE, _, EXECS, *_ = snippets("Docker and Kubernetes")
IDLE = ["sleep", "tenure"]


@pytest.fixture
def podman(box: Box) -> Podman:
    """The recipe's image, with a grace that no test could wait out."""
    assert '"8s"' in DOCKERFILE
    return Podman(box, DOCKERFILE.replace('"8s"', '"10m"'))


def in_the_manual(page: str, pattern: str) -> str:
    (found,) = re.findall(pattern, (ROOT / "docs/reference" / page).read_text())
    return str(found)


def test_a_stop_gives_every_process_its_term_and_waits_for_them(box: Box, podman: Podman) -> None:
    workers = leader, daemon, visitor = [Worker(box, name) for name in ("leader", "daemon", "visitor")]
    podman.start("", "sh", "-c", f"(setsid {daemon.command} &); exec {leader.command}")
    entered = podman.spawn(f"exec box {visitor.command}")
    for worker in workers:
        worker.await_events("ready")

    stop = podman.spawn("stop --time 600 box")
    for worker in workers:
        worker.await_events("ready", "TERM")
        settle()
        assert stop.running
        worker.release()
        worker.await_events("ready", "TERM", "done")
    assert (stop.wait().code, entered.wait().code, podman.exit_code()) == (0, 0, 0)
    box.await_empty()


@pytest.mark.parametrize(
    "flags", ["", "--init --init-path /usr/bin/catatonit", "--read-only --cap-drop all --user 1000"]
)
def test_the_recipes_own_command_is_stopped_by_term(podman: Podman, flags: str) -> None:
    podman.start(flags)
    until(lambda: "sleep" in podman.names(), "the command to start")
    podman.run("stop --time 600 box")
    assert podman.exit_code() == 128 + signal.SIGTERM
    assert podman.run("logs box").err == ""


def test_without_init_the_same_command_has_to_be_killed(podman: Podman) -> None:
    podman.start("--entrypoint sleep", "infinity")
    podman.run("stop --time 1 box")
    assert podman.exit_code() == 128 + signal.SIGKILL


def test_orphans_of_an_exec_are_reaped(podman: Podman) -> None:
    podman.start()
    podman.run("exec box sh -c 'for n in 1 2 3 4 5; do usleep 10000 & done'")
    until(lambda: podman.names() == IDLE, "the orphans to be reaped")


@pytest.mark.parametrize("flags", ["", "--cap-drop all --security-opt no-new-privileges"])
def test_a_second_exec_proves_that_the_first_has_ended(box: Box, podman: Podman, flags: str) -> None:
    daemon = Worker(box, "daemon")
    box.write("make", f"#!/bin/sh\n(setsid {daemon.command} &); exec sleep 100\n", 0o755)
    podman.start(f"--user {box.user.uid} {flags}")
    run, stop = EXECS.splitlines()

    client = paste(box, run.replace("tenure run", "tenure run --grace 10m"), as_root=True)
    daemon.await_events("ready")
    client.signal(signal.SIGKILL)
    settle()
    daemon.await_events("ready")

    stopping = paste(box, stop, as_root=True)
    daemon.await_events("ready", "TERM")
    assert stopping.running
    daemon.release()
    answer = stopping.wait()
    assert (answer.code, answer.json["outcome"], len(answer.json["jobs"])) == (0, "empty", 1)
    until(lambda: podman.names() == IDLE, "only the entry point to be left")


@pytest.mark.needs("ssh")
def test_ssh_through_exec(box: Box, podman: Podman) -> None:
    box.write("agent.pub", make_key(box, "key") + "\n")
    os.chown("key", 0, 0)
    os.chown("agent.pub", 0, 0)
    podman.start(f"--volume {box.dir}/agent.pub:/etc/agent.pub --volume {box.dir}:/srv/app")
    box.write("config", in_the_manual("sshd.md", r" +Host box\n +ProxyCommand .*\n"))
    ssh = "ssh -F config -i key -o BatchMode=yes -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile=hosts box"

    result = box.run(ssh, "setsid sleep 120 & pwd; exit 7", code=7, as_root=True)
    assert result.out == "/srv/app\n"
    until(lambda: podman.names() == IDLE, "the server and its job to end")

    # The host key has stayed, or this would be refused.
    daemon = Worker(box, "daemon")
    client = box.spawn(ssh, f"setsid {daemon.command} & exec sleep 120", as_root=True)
    daemon.await_events("ready")
    client.signal(signal.SIGKILL)
    daemon.await_events("ready", "TERM")
    daemon.release()
    until(lambda: podman.names() == IDLE, "the server and its job to end")


@in_a_loop
async def test_python_connects_through_exec(box: Box, podman: Podman) -> None:
    podman.start()
    async with tenure.Workspace.connect(json.loads(in_the_manual("python.md", r'connect\((\["docker".*\])'))) as ws:
        result = await ws.run("setsid sleep 120 & cat /proc/1/comm; exit 3", shell=True)
        assert (result.code, result.stdout, result.report.outcome) == (3, b"tenure\n", "empty")
        await ws.start("exec httpd -f -p 127.0.0.1:$PORT", shell=True, port="auto", ready="port")
        terminal = await ws.start(["sh"], pty=True)
        await terminal.write("echo $((6 * 7))\r")
        await terminal.screen(until="^42$")
        assert "httpd" in podman.names()
    until(lambda: podman.names() == IDLE, "the server and its jobs to end")


@pytest.mark.needs("node")
def test_the_jobs_of_a_node_host_end_when_it_is_killed(box: Box, podman: Podman) -> None:
    daemon = Worker(box, "daemon")
    podman.start()
    node.install(box)
    connect = in_the_manual("node.md", r'const ws = await Workspace.connect\(\["docker".*')
    start = f'await ws.start(["sh", "-c", "setsid {daemon.command} & exec sleep 120"]); setInterval(() => {{}}, 1000);'
    box.write("host.mjs", f'import {{ Workspace }} from "tenure";\n{connect}\n{start}\n')
    host = box.spawn("node host.mjs", as_root=True)
    daemon.await_events("ready")
    host.signal(signal.SIGKILL)
    daemon.await_events("ready", "TERM")
    daemon.release()
    until(lambda: podman.names() == IDLE, "the server and its job to end")


def test_the_leader_has_the_containers_terminal_and_a_group_of_its_own(podman: Podman) -> None:
    terminal = Terminal()
    script = "trap '' TERM; kill 0; echo asking; read line < /dev/tty; echo got $line; exec sleep 100"
    image = "--entrypoint tenure localhost/image init --grace 0"
    client = podman.spawn(f"run -it --pull=never {image} -c", script, terminal=terminal)
    terminal.expect("asking")
    terminal.send("\x1a")
    terminal.expect("^Z")
    terminal.send("this\r")
    terminal.expect("got this")
    terminal.send(Terminal.CTRL_C)
    assert client.wait().code == 128 + signal.SIGINT
