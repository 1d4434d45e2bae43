"""`tenure init` as PID 1 under runc, which also stands in for Docker and Kubernetes."""

import json
import re
import shlex
import signal
from pathlib import Path

import pytest

from support import Box, named, settle, until
from support.recipes import install, paste, snippets
from support.runc import Runc
from support.workers import Worker

pytestmark = pytest.mark.needs("runc", "busybox", "readelf")


def entry_point(runtime: str) -> list[str]:
    """The recipe's command for PID 1, with a grace that no test could wait out."""
    dockerfile, pod, *_ = snippets("Docker and Kubernetes")
    arrays = re.findall(r"(?:ENTRYPOINT|CMD|command:) (\[.*\])", dockerfile if runtime == "docker" else pod)
    argv = [word for array in arrays for word in json.loads(array)]
    argv[argv.index("--grace") + 1] = "10m"
    return argv


def test_a_stop_takes_as_long_as_the_workload_and_no_longer(box: Box) -> None:
    workers = leader, daemon, visitor = [Worker(box, name) for name in ("leader", "daemon", "visitor")]
    script = f"(setsid {daemon.command} &); exec {leader.command}"
    container = Runc(box, [*shlex.split("tenure init --grace 10m --report report -c"), script])
    entered = container.enter(visitor.command)
    for worker in workers:
        worker.await_events("ready")

    container.send_term()
    for worker in workers:
        worker.await_events("ready", "TERM")
        settle()
        assert container.runtime.running
        worker.release()
        worker.await_events("ready", "TERM", "done")
    assert (container.runtime.wait().code, entered.wait().code) == (0, 0)
    assert (box.report()["cause"], box.report()["outcome"]) == ("signal", "empty")
    box.await_empty()


def test_without_init_the_same_command_never_sees_its_term(box: Box) -> None:
    container = Runc(box, entry_point("docker")[-2:])
    until(lambda: named("sleep"), "the command to start")
    container.send_term()
    settle()
    assert container.runtime.running


def test_an_entered_process_that_will_not_go_is_killed_at_the_deadline(box: Box) -> None:
    visitor = Worker(box, "visitor")
    container = Runc(box, shlex.split("tenure init --grace 300ms --report report sleep infinity"))
    entered = container.enter(visitor.command)
    visitor.await_events("ready")
    container.send_term()
    assert (container.runtime.wait().code, entered.wait().code) == (143, 137)
    assert [(member["name"], member["signal"]) for member in box.report()["ended"]] == [("visitor", "KILL")]


def test_orphans_of_entered_processes_are_reaped(box: Box) -> None:
    container = Runc(box, entry_point("docker"))
    assert container.enter("sh -c 'for n in 1 2 3 4 5; do usleep 10000 & done'").wait().code == 0
    until(lambda: container.names() == ["sleep", "tenure"], "the orphans to be reaped")


def test_with_nothing_writable_init_works_and_a_workspace_is_refused(box: Box) -> None:
    container = Runc(box, entry_point("docker"), tmp=False)
    refused = container.enter("tenure run -w task touch ran").wait()
    assert (refused.code, Path("ran").exists()) == (125, False)
    assert "/tmp/tenure-0" in refused.complaint
    container.send_term()
    result = container.runtime.wait()
    assert (result.code, result.err) == (143, "")


@pytest.mark.parametrize(("runtime", "block"), [("docker", 2), ("kubectl", 3)])
def test_a_second_exec_proves_that_the_first_has_ended(box: Box, runtime: str, block: int) -> None:
    container = Runc(box, entry_point(runtime))
    install(
        box,
        runtime,
        f'shift 2; [ "$1" = -- ] && shift; exec {container.command} exec -e PATH=/work:/usr/local/bin:/bin box "$@"',
    )
    daemon = Worker(box, "daemon")
    box.write("make", f"#!/bin/sh\n(setsid {daemon.command} &); exec sleep 100\n", 0o755)
    run, stop = snippets("Docker and Kubernetes")[block].splitlines()

    client = paste(box, run.replace("tenure run", "tenure run --grace 10m"))
    daemon.await_events("ready")
    client.signal(signal.SIGKILL)
    settle()
    daemon.await_events("ready")

    stopping = paste(box, stop)
    daemon.await_events("ready", "TERM")
    assert stopping.running
    daemon.release()
    answer = stopping.wait()
    assert (answer.code, answer.json["outcome"], len(answer.json["jobs"])) == (0, "empty", 1)
    until(lambda: container.names() == ["sleep", "tenure"], "only the entry point to be left")
    container.send_term()
    assert container.runtime.wait().code == 143


def test_an_entry_point_may_signal_its_own_group(box: Box) -> None:
    script = "trap '' TERM; kill 0; sleep 0.5; echo survived"
    result = Runc(box, ["tenure", "init", "--grace", "0", "-c", script]).runtime.wait()
    assert (result.code, result.out) == (0, "survived\n")
