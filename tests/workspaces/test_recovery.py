"""Guard and keeper died together, and `stop` or `gc` finds the members by their mark."""

import os
import resource
import signal
from pathlib import Path
from typing import Any

import pytest

from support import Actor, Box, Channel, Container, named, until
from support.processes import Stat, kill_together, process_table

TREE = "env -i /tmp/bin/actor daemon --detach --private; actor child & exec actor leader"


def verdicts(answer: Any) -> set[tuple[str, str]]:
    return {(report["outcome"], report["reason"]) for report in answer["jobs"]}


RECOVERED = {("unverified", "recovered")}


@pytest.mark.parametrize("command", ["stop -w w", "stop -w w web", "stop --under .", "stop --all", "gc"])
def test_members_get_one_term_each(box: Box, command: str) -> None:
    bystander = box.bystander()
    job = box.start("-w w --name web -c", TREE)
    members = [Actor(name) for name in ("leader", "child", "daemon")]
    box.crash(members[0])
    assert box.jobs()[job]["state"] == "crashed"
    assert all(member.untouched for member in members)
    box.tenure(command)
    assert [(member.alive, member.signals) for member in members] == [(False, ["TERM"])] * 3
    assert bystander.untouched
    assert box.jobs() == {}
    report = box.json("wait", job, code=125)
    assert (report["outcome"], report["reason"]) == ("unverified", "recovered")


def test_the_deaf_are_killed(box: Box) -> None:
    box.start("--grace 200ms actor leader --deaf --fan 20")
    box.crash(Actor("leader"))
    answer = box.json("stop --all")
    assert (verdicts(answer), named("extra"), named("leader")) == (RECOVERED, [], [])


def test_only_the_crashed_job_that_was_asked_for(box: Box) -> None:
    for name in ("target", "other"):
        box.start(f"-w {name} actor {name}")
    box.start("-w healthy actor healthy")
    box.crash(Actor("target"), Actor("other"))
    box.tenure("stop -w target --dry-run")
    assert Actor("target").untouched
    box.tenure("stop -w target")
    assert (Actor("target").alive, Actor("other").untouched) == (False, True)
    box.tenure("gc")
    assert (Actor("other").alive, Actor("healthy").untouched) == (False, True)


def test_an_unmarked_descendant_of_a_marked_process(box: Box) -> None:
    box.start("-c '(ulimit -S -m unlimited; exec setsid actor unmarked) & exec actor leader'")
    unmarked = Actor("unmarked")
    box.crash(Actor("leader"))
    box.tenure("gc")
    assert not unmarked.alive


def test_the_variable_alone_never_causes_a_signal(box: Box) -> None:
    job = box.start("actor leader")
    impostor = box.bystander("impostor", env={"TENURE_JOB": job})
    box.crash(Actor("leader"))
    box.tenure("stop", job)
    assert impostor.untouched


def test_reused_pids_are_not_signalled(box: Box) -> None:
    job = box.start("-c 'actor member --detach; exec actor leader'")
    leader, member = Actor("leader"), Actor("member")
    freed = [leader.guard, leader.keeper, leader.pid]
    box.crash(leader)
    leader.quit()
    until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in freed), "the pids to be free")
    heirs = []
    for pid in freed:
        Path("/proc/sys/kernel/ns_last_pid").write_text(str(pid - 1))
        heirs.append(box.bystander(f"heir{pid}"))
    assert [heir.pid for heir in heirs] == freed
    assert not {process["pid"] for process in box.jobs()[job]["processes"]} & set(freed)
    box.tenure("signal", job, "USR1", code=1)
    assert verdicts(box.json("stop", job)) == RECOVERED
    assert not member.alive
    assert [(heir.alive, heir.events) for heir in heirs] == [(True, ["ready"])] * 3


@pytest.mark.parametrize("inner_crashed", [True, False])
def test_nested_jobs_are_covered(box: Box, inner_crashed: bool) -> None:
    outer = box.start(
        "-w outer -c", "tenure start -w inner -c 'actor deep --detach; exec actor inner'; exec actor outer"
    )
    members = [Actor(name) for name in ("outer", "inner", "deep")]
    box.crash(*members[: 2 if inner_crashed else 1])
    assert box.json("stop", outer)["outcome"] == "unverified"
    assert [(member.alive, member.signals) for member in members] == [(False, ["TERM"])] * 3
    box.await_empty()


def test_recovering_an_inner_job_leaves_the_outer(box: Box) -> None:
    box.start("-w outer -c 'tenure start -w inner actor inner; exec actor outer'")
    inner, outer = Actor("inner"), Actor("outer")
    box.crash(inner)
    assert verdicts(box.json("stop -w inner")) == RECOVERED
    assert (inner.alive, outer.untouched) == (False, True)


def test_what_an_inner_job_spared_is_recovered_with_the_outer(box: Box) -> None:
    box.start("-w outer -c 'tenure run --spare sessions actor daemon --detach >/dev/null 2>&1; exec actor outer'")
    box.crash(Actor("outer"))
    box.tenure("stop -w outer")
    assert not Actor("daemon").alive


@pytest.mark.parametrize("policy", ["sessions", "name:cache"])
def test_the_recorded_spare_policy_applies(box: Box, policy: str) -> None:
    box.start(f"--spare {policy} -c 'actor cache --detach --fan 2; actor plain --background; exec actor leader'")
    box.crash(Actor("leader"))
    (report,) = box.json("stop --all")["jobs"]
    assert "cache" in [process["name"] for process in report["spared"]]
    box.tenure("gc")
    assert (Actor("cache").untouched, Actor("plain").alive) == (True, False)
    until(lambda: len(named("extra")) == 2, "both children")


def test_kept_members(box: Box) -> None:
    box.tenure("run --leftovers keep actor server --detach")
    box.crash(Actor("server"))
    assert verdicts(box.json("stop -w .")) == RECOVERED
    box.await_empty()


def test_never_the_caller_or_its_ancestors(box: Box) -> None:
    box.start("-c 'exec >/dev/null 2>&1; actor sibling --detach; actor gate; tenure gc; exec actor ancestor'")
    gate = Actor("gate")
    box.crash(gate)
    gate.quit()
    assert Actor("ancestor").untouched


def test_a_process_that_forks_and_exits_at_full_speed(box: Box) -> None:
    held = Channel.of("pipe")
    box.launch("run --grace 100ms --kill-wait 15s -c 'actor hopper --detach --hop; exec actor leader'", inherit=[held])
    box.crash(Actor("leader"))
    assert verdicts(box.json("stop --all")) == RECOVERED
    assert held.read_to_end() == "", "every hop inherits this pipe"


def test_two_recoveries_at_once_give_one_term(box: Box) -> None:
    job = box.start("actor leader --slow 500")
    leader = Actor("leader")
    box.crash(leader)
    stops = [box.launch("stop --json", job) for _ in range(2)]
    assert [verdicts(stop.wait().json) for stop in stops] == [RECOVERED] * 2
    assert leader.signals == ["TERM"]


def test_a_recovery_that_is_killed_can_be_repeated(box: Box) -> None:
    job = box.start("--grace 10m actor leader --deaf")
    leader = Actor("leader")
    box.crash(leader)
    first = box.launch("stop", job)
    leader.await_event("TERM")
    first.signal(signal.SIGKILL)
    first.wait()
    assert verdicts(box.json("stop --grace 0", job)) == RECOVERED
    assert not leader.alive


def test_the_hook_is_not_run_and_that_is_said(box: Box) -> None:
    box.start("--on-end 'touch hook' actor leader")
    box.crash(Actor("leader"))
    result = box.tenure("stop --all")
    assert "on-end" in result.out + result.err
    assert not Path("hook").exists()


def test_a_job_that_could_not_be_marked(box: Box) -> None:
    limits = {resource.RLIMIT_RSS: 1 << 30}
    job, bystander = box.start("actor leader", limits=limits), box.bystander(limits=limits)
    box.crash(Actor("leader"))
    assert verdicts(box.json("stop", job, code=1)) == {("unverified", "unmarked")}
    assert Actor("leader").untouched
    assert bystander.untouched


@pytest.mark.root
def test_a_record_from_another_pid_namespace(box: Box) -> None:
    container = Container(box, "sh -c 'tenure start -w w actor leader; exec actor init'")
    Actor("leader")
    Actor("init")
    os.kill(container.init, signal.SIGKILL)
    container.runtime.wait()
    bystanders = [box.bystander(f"bystander{n}") for n in range(3)]
    assert verdicts(box.json("stop -w w", code=1)) == {("unverified", "unmarked")}
    assert all(bystander.events == ["ready"] for bystander in bystanders)


@pytest.mark.root
def test_a_live_job_in_another_pid_namespace_is_stopped_through_its_keeper(box: Box) -> None:
    Container(box, "sh -c 'tenure start -w w actor leader; exec actor init'")
    Actor("leader")
    Actor("init")
    assert box.json("stop -w w")["outcome"] == "empty"
    assert (named("leader"), len(named("init"))) == ([], 1)


def test_an_unmarked_job_is_not_forgotten_by_the_stop_that_could_not_end_it(box: Box) -> None:
    box.start("-w w actor leader", limits={resource.RLIMIT_RSS: 1 << 30})
    box.crash(Actor("leader"))
    for command in ("stop -w w", "stop -w w", "gc"):
        assert verdicts(box.json(command, code=1)) == {("unverified", "unmarked")}
    assert box.jobs() == {}


def test_more_members_than_descriptors(box: Box) -> None:
    for number in range(8):
        box.start(f"actor leader{number} --fan 10")
    box.crash(*(Actor(f"leader{number}") for number in range(8)))
    assert verdicts(box.json("stop --all", limits={resource.RLIMIT_NOFILE: 32})) == RECOVERED
    box.await_empty()


@pytest.mark.root
def test_a_zombie_under_a_pid_1_that_never_reaps_is_no_survivor(box: Box) -> None:
    container = Container(box, "sh -c 'tenure start actor leader; exec actor init'")
    Actor("leader"), Actor("init")
    (leader,) = named("leader")
    keeper = process_table()[leader].parent
    kill_together(process_table()[keeper].parent, keeper)
    assert verdicts(container.enter("tenure stop --all --json").wait().json) == RECOVERED


def test_a_check_that_was_running_is_ended_whatever_the_job_spares(box: Box) -> None:
    check = "cmd:actor helper --detach --deaf; exec actor check --deaf"
    job = box.start("--spare sessions --grace 10m --health-interval 2s --health", check, "actor", "leader")
    leader, helper, running = Actor("leader"), Actor("helper"), Actor("check")
    table = process_table()
    kill_together(*{pid for member in (leader, running) for pid in ancestors(member.pid, table)})
    box.start("actor bystander")
    bystander = Actor("bystander")
    assert verdicts(box.json("stop", job)) == RECOVERED
    assert (leader.alive, helper.alive, running.alive, bystander.untouched) == (False, False, False, True)


def ancestors(pid: int, table: dict[int, Stat]) -> list[int]:
    return [parent, *ancestors(parent, table)] if (parent := table[pid].parent) in table else []


def test_what_a_paused_job_spares_is_thawed(box: Box) -> None:
    job = box.start("--spare name:daemon -c", "actor daemon --detach --fan 1; exec actor leader")
    daemon, leader = Actor("daemon"), Actor("leader")
    box.tenure("pause", job)
    box.crash(leader)
    assert daemon.stat.state == "T"
    assert verdicts(box.json("stop", job)) == RECOVERED
    assert (leader.alive, daemon.untouched) == (False, True)
    assert [process.state for process in process_table().values() if process.state == "T"] == []


@pytest.mark.parametrize("command", ["gc", "stop --all"])
def test_a_copy_of_the_state_directory_never_reaches_a_running_job(box: Box, command: str) -> None:
    box.start("actor server")
    server = Actor("server")
    box.run("cp -a", box.state, "copy")
    answer = box.json(command, env={"TENURE_HOME": str(box.dir / "copy")}, code=1)
    assert verdicts(answer) == {("unverified", "no_record")}
    assert server.untouched


def test_a_file_in_place_of_the_fifo_does_not_swallow_a_stop(box: Box) -> None:
    job = box.start("actor server")
    server = Actor("server")
    (box.state / "fifo" / job).unlink()
    box.write(box.state / "fifo" / job, "")
    box.tenure("stop", job)
    assert not server.alive
