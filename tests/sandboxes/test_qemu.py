"""tenure under qemu-user. `scripts/sandboxes arm64` runs the conformance cases on a real arm64 build."""

import os
import platform
import shutil
import signal
from pathlib import Path

import pytest

from support import Actor, Box, Container

EMULATORS = os.environ.get("TENURE_EMULATORS")
TREE = "actor daemon --detach; exec actor leader"

pytestmark = pytest.mark.skipif(not EMULATORS, reason="needs qemu-user: run `scripts/sandboxes qemu`")


@pytest.fixture
def emulated() -> str:
    """The words that run tenure in the emulator. What it executes runs outside."""
    assert EMULATORS
    return shutil.copy(Path(EMULATORS, f"qemu-{platform.machine()}"), "/tmp/qemu") + " /tmp/bin/tenure"


def test_run_ends_a_daemon_and_gives_the_status(box: Box, emulated: str) -> None:
    script = "actor daemon --detach; echo out; exit 3"
    result = box.run(f"{emulated} run --linger 0 --grace 10m --report report -c", script, code=3)
    assert (result.out, result.err, box.report()["outcome"]) == ("out\n", "", "empty")
    assert [ended["name"] for ended in box.report()["ended"]] == ["daemon"]


def test_a_missing_command_is_named(box: Box, emulated: str) -> None:
    assert "absent: No such file" in box.run(f"{emulated} run absent", code=127).complaint


def test_a_killed_front_ends_the_job(box: Box, emulated: str) -> None:
    front = box.spawn(f"{emulated} run --grace 10m -c", TREE)
    leader, daemon = Actor("leader"), Actor("daemon")
    front.signal(signal.SIGKILL)
    box.await_empty()
    assert leader.signals == daemon.signals == ["TERM"]


@pytest.mark.root
def test_init_stops_its_container(box: Box, emulated: str) -> None:
    container = Container(box, f"{emulated} init --grace 10m --report report -c", TREE)
    leader, daemon = Actor("leader"), Actor("daemon")
    os.kill(container.init, signal.SIGTERM)
    assert container.runtime.wait().code == 128 + signal.SIGTERM
    assert (box.report()["outcome"], leader.signals, daemon.signals) == ("empty", ["TERM"], ["TERM"])


def test_a_service_is_ready_listed_and_stopped(box: Box, emulated: str) -> None:
    started = box.run(f"{emulated} start --json --port auto --ready port -c", f"{TREE} --port $PORT").json
    (job,) = box.run(f"{emulated} ls --json").json["jobs"]
    listed = {process["pid"]: process["ports"] for process in job["processes"]}
    assert listed == {Actor("leader").pid: [started["port"]], Actor("daemon").pid: []}
    assert box.run(f"{emulated} stop --json", job["job"]).json["outcome"] == "empty"
    box.await_empty()


def test_a_crashed_job_is_recovered(box: Box, emulated: str) -> None:
    job = box.run(f"{emulated} start -c", TREE).out.strip()
    leader, daemon = Actor("leader"), Actor("daemon")
    box.crash(leader)
    box.run(f"{emulated} stop", job, code=None)
    box.await_empty()
    assert leader.signals == daemon.signals == ["TERM"]


def test_doctor_tries_its_job_inside_the_emulator(box: Box, emulated: str) -> None:
    traced = emulated.replace(" ", " -strace ")
    result = box.run(f"{traced} doctor --json")
    assert result.json["containment"] == "subreaper"
    # Only a keeper makes this call, and the emulator traces only what runs inside it.
    assert " setsid(" in result.err
