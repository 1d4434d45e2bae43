"""A Node host's jobs end with it, however it goes."""

import ctypes
import os
import shutil
import signal
from pathlib import Path

import pytest

from support import Actor, Box, Process, node, until

pytestmark = pytest.mark.needs("node")

OWNED = {"local": ["started", "terminal", "kept", "spawned"], "connected": ["started", "terminal"]}
SYS_PIDFD_GETFD = 438


def launch(box: Box, machine: str, *arguments: str) -> Process:
    node.install(box)
    shutil.copytree(node.SDK / "test", "test")
    return box.spawn("node test/host.mjs", *arguments, env={"MACHINE": machine})


def check_only_the_free_job_lives(box: Box, machine: str) -> None:
    for name in OWNED[machine]:
        Actor(name).await_gone()
        assert Actor(name).signals == ["TERM"]
    until(lambda: len(box.jobs()) == 1, "the owned jobs to end")
    assert Actor("free").untouched
    box.tenure("stop -w host")


def copy_sockets(pid: int) -> list[int]:
    """What a child would hold that the host had forked without exec."""
    libc, pidfd = ctypes.CDLL(None, use_errno=True), os.pidfd_open(pid)
    numbers = [int(link.name) for link in Path(f"/proc/{pid}/fd").iterdir() if link.is_socket()]
    copies = [libc.syscall(SYS_PIDFD_GETFD, pidfd, number, 0) for number in numbers]
    assert -1 not in copies, os.strerror(ctypes.get_errno())
    return copies


@pytest.mark.parametrize("machine", OWNED)
def test_an_idle_workspace_lets_the_host_exit(box: Box, machine: str) -> None:
    result = launch(box, machine).wait()
    assert (result.code, result.err) == (0, "")
    check_only_the_free_job_lives(box, machine)
    box.await_empty()


@pytest.mark.parametrize("machine", OWNED)
def test_a_killed_host_leaves_none_of_its_jobs(box: Box, machine: str) -> None:
    host = launch(box, machine, "stay")
    until(lambda: host.out, "the host to be ready")
    assert all(Actor(name).untouched for name in OWNED[machine])
    host.signal(signal.SIGKILL)
    check_only_the_free_job_lives(box, machine)
    box.await_empty()


def test_also_while_another_process_holds_the_leases(box: Box) -> None:
    host = launch(box, "local", "stay")
    until(lambda: host.out, "the host to be ready")
    host.signal(signal.SIGSTOP)  # so that none is closed while they are copied
    assert len(copy_sockets(host.pid)) >= len(OWNED["local"])
    host.signal(signal.SIGKILL)
    check_only_the_free_job_lives(box, "local")


def test_a_worker_threads_jobs_end_with_it(box: Box) -> None:
    host = launch(box, "local", "worker")
    check_only_the_free_job_lives(box, "local")
    assert host.running


@pytest.mark.root
def test_root_can_spawn_with_a_uid_and_a_gid_as_child_process_does(box: Box) -> None:
    node.install(box)
    program = """
        const { text } = require("node:stream/consumers");
        const script = "id -u; id -g; id -G; echo $HOME";
        (async () => {
          for (const { spawn } of [require("node:child_process"), require("tenure")]) {
            for (const options of [{ uid: 1234, gid: 5678 }, { uid: 1234 }, { gid: 5678 }]) {
              console.log((await text(spawn(script, { shell: true, ...options }).stdout)).split("\\n").join(" "));
            }
          }
        })();
    """
    lines = box.run("node -e", program, as_root=True).out.splitlines()
    assert lines[3:] == lines[:3] and lines[0] == f"1234 5678 5678 {box.home} "


def run_with_odd_pipes(box: Box, unref: str) -> str:
    node.install(box)
    script = f"""
        const processes = require("node:child_process"), spawn = processes.spawn;
        processes.spawn = (...words) => {{
          const child = spawn(...words);
          child.stdin.unref();
          Object.assign(child.stdin, {{ ref: undefined, unref: {unref} }});
          return child;
        }};
        const workspace = new (require("tenure").Workspace)();
        workspace.shell().run("echo lib")
          .then((result) => result.output.trim(), String)
          .then((text) => process.stdout.write(text, () => process.exit()));
    """
    return box.run("node -e", script).out


def test_a_pipe_with_no_unref_as_in_bun_is_used(box: Box) -> None:
    assert run_with_odd_pipes(box, "undefined") == "lib"


def test_a_type_error_is_not_blamed_on_the_binary(box: Box) -> None:
    assert run_with_odd_pipes(box, "() => { throw new TypeError('odd'); }") == "TypeError: odd"
