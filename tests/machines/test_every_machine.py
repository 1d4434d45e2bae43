"""One set of scenarios on every machine that can run a job. Each expects just what `doctor` promises there."""

import os
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest

from machines.kinds import USABLE, Machine
from support import Actor, Box, Channel, process_table, settle, until

# Three generations in another session, and a process that `hidepid` hides from its own user.
TREE = "actor daemon --detach --chain 3; actor private --detach --private"


def await_nothing_but(*allowed: Actor) -> None:
    """Zombies are the business of PID 1, and `sabotage` is part of the machine."""
    pids = {actor.pid for actor in allowed}
    until(
        lambda: all(p.pid in pids or p.state in "ZX" or p.name == "sabotage" for p in process_table().values()),
        "every process to end",
    )


def check_ended_politely(*names: str) -> None:
    assert {name: (Actor(name).signals, Actor(name).alive) for name in names} == dict.fromkeys(names, (["TERM"], False))


@pytest.fixture
def machine(request: pytest.FixtureRequest, box: Box) -> Iterator[Machine]:
    request.param.enter(box)
    bystander = box.bystander()
    yield request.param
    await_nothing_but(bystander)
    assert bystander.untouched


def on(machines: list[Machine]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("machine", machines, indirect=True, ids=lambda machine: machine.name)


everywhere = on(USABLE)
# `tests/workspaces/test_state_directory.py` shows that these jobs are refused on the others.
wherever_jobs_are_recorded = on([machine for machine in USABLE if machine.has("state")])


@everywhere
def test_doctor_names_what_is_missing_and_nothing_else(box: Box, machine: Machine) -> None:
    answer = box.json("doctor")
    missing = [check for check in answer["checks"] if not check["ok"]]
    about = {"containment", "state", "pidfd", "children", "recovery", "visibility", "inotify", "sockets"}
    assert about <= {check["name"] for check in answer["checks"]}
    assert {check["name"] for check in missing} & about == set(machine.lacks.split())
    assert all(check["advice"] for check in missing)
    assert answer["containment"] == "subreaper"


@everywhere
def test_detached_descendants_end_and_a_spared_one_does_not(box: Box, machine: Machine) -> None:
    # A hidden process has no name to go by, so it might be the spared one.
    tree = TREE if machine.has("visibility") else "actor daemon --detach --chain 3"
    script = f"{tree}; actor spared --detach; exit 3"
    result = box.tenure("run --linger 0 --grace 10m --spare name:spared --report report -c", script, code=3)
    assert (result.err, box.report()["outcome"]) == ("", "spared")
    check_ended_politely("daemon")
    assert Actor("spared").untouched
    Actor("spared").quit()


@everywhere
def test_a_timeout_kills_what_ignores_term(box: Box, machine: Machine) -> None:
    script = "actor deaf --detach --deaf --chain 3 --fan 2; exec actor leader --deaf"
    box.tenure("run --timeout 200ms --grace 50ms --kill-wait 10m --report report -c", script, code=124)
    assert (box.report()["cause"], box.report()["outcome"]) == ("timeout", "empty")


@everywhere
def test_a_killed_owner(box: Box, machine: Machine) -> None:
    box.spawn("sh -c", f"tenure run --grace 10m --report report -c '{TREE}; exec actor leader' & exec actor owner")
    leader = Actor("leader")
    if not machine.has("pidfd"):
        settle()  # past the first poll
    assert leader.untouched
    os.kill(Actor("owner").pid, signal.SIGKILL)
    assert (box.report()["cause"], box.report()["outcome"]) == ("owner", "empty")
    check_ended_politely("leader", "daemon", "private")


@everywhere
def test_a_killed_keeper(box: Box, machine: Machine) -> None:
    front = box.launch("run --grace 10m --report report -c", f"{TREE}; exec actor leader")
    os.kill(Actor("leader").keeper, signal.SIGKILL)
    result = front.wait()
    assert (result.code, box.report()["cause"], box.report()["outcome"]) == (125, "crash", "empty")
    assert "keeper was killed" in result.complaint
    check_ended_politely("leader", "daemon", "private")
    assert not [process for process in process_table().values() if process.name.startswith("tenure")], "a zombie"


@wherever_jobs_are_recorded
def test_ls_logs_signal_stop_and_wait(box: Box, machine: Machine) -> None:
    job = box.start("--grace 10m -c", f"{TREE}; actor child --detach --deaf --chain 2; exec actor leader")
    leader, child, log = Actor("leader"), Actor("child"), Channel.of("pipe")
    listed = {process["name"] for process in box.jobs()[job]["processes"]}
    assert listed == {"leader", "daemon", "child", "extra"} | ({"private"} if machine.has("visibility") else set())

    follower, waiter = box.launch("logs --follow", job, stdout=log), box.launch("wait --json", job)
    for _ in range(2):
        leader.speak()
        log.expect("leader speaks\n")
    box.tenure("signal", job, "USR1")
    leader.await_event("USR1")

    patient = box.launch("stop --json", job)
    for name in ("leader", "daemon", "private"):
        Actor(name).await_gone()
    # Its parent ignores TERM, so only a pidfd can reach it.
    if machine.has("pidfd"):
        child.await_event("TERM")
    assert child.signals == (["TERM"] if machine.has("pidfd") else [])
    assert box.json("stop --grace 0", job)["outcome"] == "empty"
    assert not child.alive
    assert (patient.wait().json["outcome"], waiter.wait().json["cause"]) == ("empty", "stop")
    assert (follower.wait().code, log.read_to_end(), box.jobs()) == (0, "", {})


@wherever_jobs_are_recorded
def test_a_directory_that_goes(box: Box, machine: Machine) -> None:
    box.start("--while-exists", box.mkdir("tree"), "--report", "report", "actor", "leader")
    # It is still closing what it needed for the start, and `readlink` passes over a link that has gone.
    held = box.run("sh -c", f"readlink /proc/{Actor('leader').keeper}/fd/*", code=None, as_root=True).out.split()
    assert ("anon_inode:inotify" in held) == machine.has("inotify")
    Path("tree").rmdir()
    assert (box.report()["cause"], box.report()["outcome"]) == ("path", "empty")


@wherever_jobs_are_recorded
def test_recovery_ends_the_members_or_says_that_it_cannot(box: Box, machine: Machine) -> None:
    box.start("--grace 10m -c", "actor daemon --detach; actor private --detach --private; exec actor leader")
    members = [Actor("leader"), Actor("daemon"), Actor("private")]
    box.crash(members[0])
    can_recover = machine.has("recovery") and machine.has("pidfd")
    (report,) = box.json("stop --all", code=0 if can_recover else 1)["jobs"]
    if can_recover:
        assert (report["outcome"], report["reason"]) == ("unverified", "recovered")
        left = [] if machine.has("visibility") else members[2:]
    elif machine.has("recovery"):
        left = members
        assert {(it["pid"], it["reason"]) for it in report["survivors"]} == {(it.pid, "no_pidfd") for it in members}
    else:
        left = members
        assert (report["outcome"], report["reason"]) == ("unverified", "unmarked")
    assert [member for member in members if member.untouched] == left
    check_ended_politely(*(member.name for member in members if member not in left))
    for member in left:
        member.quit()


@wherever_jobs_are_recorded
def test_a_terminal_needs_a_socket(box: Box, machine: Machine) -> None:
    if machine.has("sockets"):
        job = box.start("--pty --ready log:hello -c 'echo hello; exec actor leader'")
        assert "hello" in box.tenure("screen", job).out
        assert box.json("stop", job)["outcome"] == "empty"
    else:
        assert "socket" in box.tenure("start --pty touch ran", code=1).complaint
        assert not Path("ran").exists()
