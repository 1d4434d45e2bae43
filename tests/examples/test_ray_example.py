"""`examples/ray_rollouts.py`, on a real Ray cluster of two nodes. It is slow to start, so all cases share it."""

import asyncio
import contextlib
import io
import json
import os
import runpy
import signal
import socket
import subprocess
from dataclasses import dataclass
from typing import Any

import pytest

from support import Actor, Box, process_table, processes, python_sdk, until
from support.isolation import MS_BIND, mount
from support.python_sdk import ROOT
from support.recipes import snippets

MISSING = "needs `pip install --no-deps -r tests/examples/requirements.txt`"
EXAMPLE = ROOT / "examples/ray_rollouts.py"
SECONDS = 120
"""For one answer from Ray, which may have to start a worker first."""


def confine(box: Box) -> None:
    """Ray can reach nothing but loopback here, and is told not to try."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    # Without this file Ray asks the clouds' metadata addresses where it runs, even with its statistics off.
    box.write(box.home / "ray_bootstrap_config.yaml", "{}")
    mount(str(box.write("resolv.conf", "nameserver 127.0.0.1\n")), "/etc/resolv.conf", flags=MS_BIND)
    python_sdk.install(box)
    box.env |= {
        "RAY_USAGE_STATS_ENABLED": "0",
        # On any system, this has it take loopback for its address, and not look for a route out.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # What else runs on the machine must not have it kill a worker, or give up on a node.
        "RAY_memory_monitor_refresh_ms": "0",
        "RAY_health_check_failure_threshold": "100",
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
    }
    python_sdk.adopt(box)


def tenure_processes() -> set[int]:
    return {p.pid for p in process_table().values() if p.name.startswith("tenure") and p.state not in "ZX"}


@dataclass
class Busy:
    """An episode in the middle of a command, with a server and a daemon from earlier ones."""

    handle: Any
    worker: int
    step: Any
    members: list[Actor]
    helpers: set[int]
    """tenure's own processes for it."""
    loose: Actor
    """A daemon that the worker started without tenure."""


def occupy(ray: Any, episodes: Any, name: str, node: str) -> Busy:
    before = tenure_processes()
    handle = episodes.options(resources={node: 1}).remote()

    def start_loose(_: object) -> int:
        subprocess.run(["actor", f"{name}-loose", "--detach"], check=True)
        return os.getpid()

    worker = ray.get(handle.__ray_call__.remote(start_loose), timeout=SECONDS)
    for command in (f"export NAME={name}", "actor $NAME-server &", "actor $NAME-daemon --detach"):
        assert ray.get(handle.step.remote(command), timeout=SECONDS)["code"] == 0
    step = handle.step.remote("actor $NAME-step", 600)
    members = [Actor(f"{name}-{part}") for part in ("server", "daemon", "step")]
    return Busy(handle, worker, step, members, tenure_processes() - before, Actor(f"{name}-loose"))


@pytest.mark.time_limit(600)
def test_nothing_is_left_of_a_killed_actor_worker_or_raylet(box: Box) -> None:
    confine(box)
    ray = pytest.importorskip("ray", reason=MISSING)
    cluster = pytest.importorskip("ray.cluster_utils").Cluster(shutdown_at_exit=False)
    each = {"num_cpus": 2, "node_ip_address": "127.0.0.1", "object_store_memory": 80 << 20, "include_dashboard": False}
    cluster.add_node(resources={"head": 2}, no_monitor=True, include_log_monitor=False, **each)
    second = cluster.add_node(resources={"second": 2}, **each)
    ray.init(address=cluster.address, log_to_driver=False)
    example = runpy.run_path(str(EXAMPLE))
    episodes = example["RemoteEpisode"]

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        commands = ["mkdir app && cd app; actor own --detach", "basename $PWD; false"]
        assert asyncio.run(example["main"](2, commands)) == 0
    last = {"status": "exited", "code": 1, "output": "app\n"}
    assert [json.loads(line)["steps"][1] for line in printed.getvalue().splitlines()] == [last, last]
    assert processes.named("own") == []
    until(lambda: not tenure_processes(), "tenure's processes to end")

    # Its workers take it for alive until it has been reaped.
    raylet = second.all_processes["raylet"][0].process
    other = occupy(ray, episodes, "other", "head")
    for name, node, kill in (
        ("actor", "head", lambda victim: ray.kill(victim.handle)),
        ("worker", "second", lambda victim: os.kill(victim.worker, signal.SIGKILL)),
        ("raylet", "second", lambda _: (raylet.kill(), raylet.wait())),
    ):
        victim = occupy(ray, episodes, name, node)
        assert victim.helpers and all(member.untouched for member in victim.members)
        kill(victim)
        processes.await_gone(victim.worker, *(member.pid for member in victim.members), *victim.helpers)
        assert [member.signals for member in victim.members] == [["TERM"]] * 3, name
        with pytest.raises(ray.exceptions.RayActorError):
            ray.get(victim.step, timeout=SECONDS)
        assert victim.loose.alive, "Ray ends daemons by itself, so this shows nothing of tenure"
        assert all(member.untouched for member in other.members), name

    other.members[-1].quit()
    assert ray.get(other.step, timeout=SECONDS)["code"] == 0
    assert ray.get(other.handle.step.remote("echo $NAME"), timeout=SECONDS)["output"] == "other\n"
    ray.get(other.handle.close.remote(), timeout=SECONDS)
    assert not any(member.alive for member in other.members)
    until(lambda: not tenure_processes(), "tenure's processes to end")


def test_the_recipe_is_the_example() -> None:
    assert snippets("Rollouts on Ray")[0] in EXAMPLE.read_text()
