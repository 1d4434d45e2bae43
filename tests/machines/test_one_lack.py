"""What is particular to one kind of machine."""

from collections.abc import Callable
from pathlib import Path

import pytest

from machines.kinds import (
    ERRORS,
    Machine,
    cover_proc,
    fill_disk,
    hide_processes,
    no_children_file,
    refusing,
    small_disk,
    use_up_inodes,
)
from support import Actor, Box, named, node, python_sdk, settle
from support.rpc import Served

UNUSABLE = [
    *refusing("subreaper", "subreaper"),
    *refusing("signalfd", "signals"),
    Machine("no-proc", "/proc", prepare=cover_proc),
    Machine("outer-proc", "/proc", "unshare --map-current-user --pid --fork"),
]


@pytest.mark.parametrize("machine", UNUSABLE, ids=lambda machine: machine.name)
def test_where_no_job_can_be_held_the_start_fails_and_says_why(box: Box, machine: Machine) -> None:
    machine.enter(box)
    for command, code in [("run", 125), ("init", 125), ("start", 1)]:
        assert machine.lacks in box.tenure(f"{command} touch ran", code=code).complaint
    answer = box.json("doctor", code=1)
    (containment,) = (check for check in answer["checks"] if check["name"] == "containment")
    assert (answer["containment"], containment["ok"]) == (None, False)
    assert machine.lacks in containment["detail"]
    assert not Path("ran").exists()
    assert not list(box.state.glob("live/*"))


def test_without_pidfds_a_named_owner_is_polled(box: Box) -> None:
    owner = box.bystander("owner")
    box.spawn(f"without pidfds ENOSYS tenure run --owner pid:{owner.pid} --report report actor leader")
    leader = Actor("leader")
    settle()
    assert leader.untouched
    owner.quit()
    assert box.report()["cause"] == "owner"


def test_an_owner_that_can_be_neither_pinned_nor_seen_is_not_called_dead(box: Box) -> None:
    hide_processes(box)
    owner = box.bystander("owner", "--private")
    result = box.run(f"without pidfds ENOSYS tenure run --owner pid:{owner.pid} touch ran", code=125)
    assert "/proc hides" in result.complaint
    assert not Path("ran").exists()


def test_a_member_that_no_list_shows_is_not_passed_off_as_gone(box: Box) -> None:
    Machine("blind", "", no_children_file(), hide_processes).enter(box)
    script = "actor spared --detach; actor private --background --private"
    box.tenure("run --spare sessions --linger 0 --grace 0 --kill-wait 100ms --report report -c", script, code=125)
    assert (box.report()["outcome"], Actor("private").alive) == ("unverified", True)


def test_without_the_children_file_a_process_that_hops_is_caught_or_admitted(box: Box) -> None:
    Machine("scanned", "", no_children_file()).enter(box)
    box.tenure("run --linger 0 --grace 0 --report report -c 'actor hopper --detach --hop'", code=None)
    assert box.report()["outcome"] in ("empty", "unverified", "survivors")
    assert box.report()["outcome"] != "empty" or not named("hopper")


@pytest.mark.parametrize("fill", [fill_disk, use_up_inodes])
def test_a_disk_that_fills_later_never_stalls_or_ends_a_job(box: Box, fill: Callable[[], None]) -> None:
    small_disk(box)
    # The report of so many does not fit in the room that the record has.
    job = box.start("--grace 10m -c 'actor gate; seq 1000000; exec actor leader --fan 120'")
    gate = Actor("gate")
    fill()
    gate.quit()
    leader, waiter = Actor("leader"), box.launch("wait --json", job)
    settle()
    assert leader.untouched
    assert job in box.jobs()
    box.tenure("logs", job)
    answer = box.json("stop -w .")
    assert (answer["outcome"], answer["jobs"][0]["ended_total"]) == ("empty", 120)
    assert any("state directory" in warning for warning in answer["warnings"])
    assert waiter.wait().json["outcome"] == "empty"
    box.await_empty()
    assert (leader.signals, box.jobs()) == (["TERM"], {})


SOCKETLESS = [*(f"without sockets {error}" for error in ERRORS), "without recv EPERM", "without addresses EPERM"]


@pytest.mark.parametrize("sandbox", SOCKETLESS)
def test_serve_starts_jobs_without_sockets(box: Box, sandbox: str) -> None:
    server = Served(box, sandbox)
    # Side by side, so that a helper would inherit what is meant for another.
    starts = [server.send("job/start", spec={"argv": ["ls", "/proc/self/fd"]}) for _ in range(8)]
    for start in starts:
        assert server.output(server.result(start)["job"]) == b"0\n1\n2\n3\n"
    server.start("actor daemon --detach; exec actor leader")
    leader = Actor("leader")
    assert server.process.terminate().code == 0
    box.await_empty()
    assert leader.signals == Actor("daemon").signals == ["TERM"]


@pytest.mark.parametrize("error", ERRORS)
def test_the_python_package_runs_jobs_without_sockets(box: Box, error: str) -> None:
    python_sdk.install(box)
    program = "import tenure; print(tenure.run(['sh', '-c', 'actor daemon --detach; echo hi']).stdout)"
    assert "hi" in box.run(f"without sockets {error} python3 -c", program).out
    assert (Actor("daemon").signals, Actor("daemon").alive) == (["TERM"], False)


@pytest.mark.needs("node")
def test_the_node_package_needs_socket_pairs_and_says_so(box: Box) -> None:
    node.install(box)
    program = """new (require("tenure").Workspace)("w").run(["echo", "hi"]).then(
        (result) => console.log(`${result.stdout}`), (error) => console.log(error.message))"""
    assert box.run("without addresses EPERM node -e", program).out.strip() == "hi"
    for error in ERRORS:
        assert "socketpair" in box.run(f"without sockets {error} node -e", program).out
