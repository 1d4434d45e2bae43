"""`up` is killed at each step, and the next `up` or `down` finishes the work."""

import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from support import Actor, Box, Process, alive, await_gone, freeze, processes, settle, until
from support.services import starts
from support.stacks import lines, running, service, task, three_levels, up, write


def live_actors(*names: str) -> list[int]:
    return [sum(alive(start.pid) for start in starts(name)) for name in names]


def killed_at(box: Box, call: str, target: str) -> Iterator[int]:
    """Kills one `up` after another: before the first such call, the second, and so on until it gets through."""
    for nth in range(1, 40):
        code = box.run(
            f"sabotage --process 0 --error 0 --call {call} --nth {nth} {target} -- tenure up", code=None
        ).code
        if code == 0:
            assert nth > 1, "it makes no such call"
            return
        assert code == -signal.SIGKILL
        yield nth
    raise AssertionError("`up` never got through")


STEPS = [("clone", ""), ("write", "--target '/tmp/output/*'")]
"""Starting each helper, and each line of progress, which follows every other step."""


@pytest.mark.parametrize("then", ["up", "down"])
@pytest.mark.parametrize(("call", "target"), STEPS)
def test_a_first_up_is_killed(box: Box, call: str, target: str, then: str) -> None:
    write(box, *three_levels())
    for _ in killed_at(box, call, target):
        if then == "up":
            box.tenure("up")
            assert live_actors("db", "api") == [1, 1] and lines("migrations")
        box.tenure("down")
        assert running(box) == [] and live_actors("db", "api") == [0, 0]
        Path("migrations").unlink(missing_ok=True)


def test_it_is_killed_as_it_reserves_the_ports(box: Box) -> None:
    write(box, *three_levels())
    for call in ("write", "renameat"):
        box.run(f"sabotage --process 0 --error 0 --call {call} --target '*stacks/*' -- tenure up", code=-signal.SIGKILL)
    assert up(box) == {"db": "started", "migrate": "ran", "api": "started"}


def test_it_is_killed_between_the_stop_and_the_start_of_a_changed_service(box: Box) -> None:
    write(box, *three_levels("--deaf"))
    up(box)
    api = Actor("api")
    write(box, *three_levels())
    killed = box.launch("up")
    api.await_event("TERM")
    killed.signal(signal.SIGKILL)
    second = box.launch("up")
    api.quit()
    assert second.wait().code == 0
    assert live_actors("db", "api") == [1, 1] and Actor("db").untouched and api.signals == ["TERM"]


def test_a_task_that_outlives_its_up_is_waited_for_and_not_run_twice(box: Box) -> None:
    write(box, task("migrate", "actor migrate"), service("api", needs="migrate"))
    killed = box.launch("up")
    migrate = Actor("migrate")
    killed.signal(signal.SIGKILL)
    second = box.launch("up")
    until(lambda: "migrate: waiting" in second.err, "the second to find the task")
    migrate.quit()
    assert second.wait().code == 0 and len(starts("migrate")) == 1 and running(box) == ["api"]


def up_with_a_frozen_helper(box: Box) -> tuple[Process, int]:
    """The helper has been forked, and is held before it can make its job's record."""
    box.tenure("env")
    gate = box.spawn("flock", box.state / "naming.lock", "actor", "gate")
    holder = Actor("gate")
    doomed = box.launch("up")
    (helper,) = until(lambda: processes.children(doomed.pid), "the helper")
    until(lambda: b"start" in Path(f"/proc/{helper}/cmdline").read_bytes(), "the helper to be executed")
    freeze(helper)
    holder.quit()
    gate.wait()
    return doomed, helper


def test_down_waits_for_a_job_that_a_killed_up_had_only_half_started(box: Box) -> None:
    write(box, service("db", ready=None))
    doomed, helper = up_with_a_frozen_helper(box)
    doomed.signal(signal.SIGKILL)
    await_gone(doomed.pid)
    down = box.launch("down --json")
    settle()
    assert down.running and running(box) == []
    processes.thaw(helper)
    assert [report["name"] for report in down.wait().json["jobs"]] == ["db"]
    box.await_empty()
