"""Recovery of a job that has a cgroup."""

import json
import os
import resource
import shutil
from typing import Any

import pytest

from machines.kinds import hide_processes
from support import Actor, Box
from support.cgroups import Cgroups
from support.isolation import BIN
from support.processes import kill_together
from support.records import edit_header, live_record

UNMARKED_ORPHAN = "(ulimit -m 1000000; actor orphan --detach); exec actor leader"


def only(answer: Any) -> tuple[str, str | None]:
    (report,) = answer["jobs"]
    return report["outcome"], report["reason"]


@pytest.mark.parametrize("command", ["gc", "stop --all"])
def test_a_frozen_crashed_job_is_thawed_ended_and_proved_empty(box: Box, cgroups: Cgroups, command: str) -> None:
    job = box.start("--contain cgroup --grace 10m -c", UNMARKED_ORPHAN)
    orphan, leader, bystander = Actor("orphan"), Actor("leader"), box.bystander()
    box.tenure("pause", job)
    box.crash(leader)
    assert only(box.json(command)) == ("empty", None)
    assert orphan.signals == leader.signals == ["TERM"]
    assert (bystander.untouched, cgroups.left(), box.jobs()) == (True, [], {})


def test_a_job_that_could_not_be_marked_is_recovered(box: Box, cgroups: Cgroups) -> None:
    box.start("--contain cgroup actor leader", limits={resource.RLIMIT_RSS: 1 << 30})
    leader, bystander = Actor("leader"), box.bystander()
    box.crash(leader)
    assert only(box.json("gc")) == ("empty", None)
    assert (leader.signals, bystander.untouched, cgroups.left()) == (["TERM"], True, [])


def test_recovery_kills_a_member_that_has_become_root(box: Box, cgroups: Cgroups) -> None:
    shutil.copy(BIN / "actor", "setuid")
    os.chmod("setuid", 0o4755)
    box.start("--contain cgroup --grace 0 --kill-wait 1s ./setuid rooted --root")
    box.crash(Actor("rooted"))
    assert only(box.json("gc")) == ("empty", None)
    assert not Actor("rooted").alive


def test_a_member_outside_the_cgroup_is_ended_and_voids_the_proof(box: Box, cgroups: Cgroups) -> None:
    box.start("--contain cgroup -c", "actor leaver --detach; exec actor leader")
    leaver, leader = Actor("leaver"), Actor("leader")
    (cgroups.jobs / "cgroup.procs").write_text(str(leaver.pid))
    box.crash(leader)
    assert only(box.json("gc")) == ("unverified", "recovered")
    assert (leaver.signals, cgroups.left()) == (["TERM"], [])


def test_a_survivor_with_no_mark_outside_the_cgroup_is_not_proved_gone(box: Box, cgroups: Cgroups) -> None:
    # As after `su -l`, whose PAM modules reset the mark and move the session.
    shutil.copy(BIN / "actor", "setuid")
    os.chmod("setuid", 0o4755)
    script = "(ulimit -m 1000000; exec ./setuid rooted --root) & exec actor leader"
    box.start("--contain cgroup --grace 0 --kill-wait 200ms -c", script)
    rooted, leader = Actor("rooted"), Actor("leader")
    (cgroups.jobs / "cgroup.procs").write_text(str(rooted.pid))
    box.crash(leader)
    (report,) = box.json("gc", code=None)["jobs"]
    assert (report["outcome"], rooted.alive) == ("survivors", True)
    assert rooted.pid in [survivor["pid"] for survivor in report["survivors"]]


def test_a_stop_of_the_outer_job_takes_in_a_nested_cgroup_elsewhere(box: Box, cgroups: Cgroups) -> None:
    inner = f"tenure start --cgroup-parent {cgroups.jobs} -c '{UNMARKED_ORPHAN}'"
    job = box.start("--contain cgroup --grace 10m -c", f"{inner}; exec actor outer")
    orphan, leader, outer, bystander = Actor("orphan"), Actor("leader"), Actor("outer"), box.bystander()
    box.crash(leader, outer)
    answer = box.json("stop", job)
    assert (orphan.signals, leader.signals, bystander.untouched) == (["TERM"], ["TERM"], True)
    assert only(answer) == ("empty", None)
    box.tenure("gc")
    assert cgroups.left() == []


@pytest.mark.parametrize("command", ["gc", "stop --all"])
def test_a_job_with_no_mark_stays_listed_if_its_cgroup_cannot_be_used(box: Box, cgroups: Cgroups, command: str) -> None:
    job = box.start("--contain cgroup actor leader", limits={resource.RLIMIT_RSS: 1 << 30})
    leader = Actor("leader")
    inside = cgroups.enter(cgroups.of(leader.pid))
    box.crash(leader)
    assert only(box.json(command, before_exec=inside, code=None)) == ("unverified", "unmarked")
    assert (leader.untouched, list(box.jobs())) == (True, [job])
    assert only(box.json(command)) == ("empty", None)


@pytest.mark.parametrize("sandbox", ["", "without pidfds ENOSYS"])
def test_the_cgroup_takes_those_that_recovery_cannot_see_or_pin(box: Box, cgroups: Cgroups, sandbox: str) -> None:
    hide_processes(box)
    box.start("--contain cgroup -c", "actor private --detach --private; exec actor leader")
    private, leader, bystander = Actor("private"), Actor("leader"), box.bystander()
    box.crash(leader)
    assert only(box.run(f"{sandbox} tenure gc --json").json) == ("empty", None)
    assert (private.signals, leader.signals) == ([], [] if sandbox else ["TERM"])
    assert (private.alive, leader.alive, bystander.untouched) == (False, False, True)


def test_another_cgroup_at_the_recorded_path_is_not_touched(box: Box, cgroups: Cgroups) -> None:
    box.start("--contain cgroup actor leader")
    leader = Actor("leader")
    path = cgroups.of(leader.pid)
    box.crash(leader)
    leader.quit()
    path.rmdir()
    box.run("mkdir -p", path / "empty")
    stranger = box.bystander(before_exec=cgroups.enter(path))
    assert only(box.json("gc")) == ("unverified", "recovered")
    assert stranger.untouched
    stranger.quit()
    box.tenure("gc")
    assert (path / "empty").exists()


def test_a_cgroup_of_another_namespace_is_not_used(box: Box, cgroups: Cgroups) -> None:
    job = box.start("--contain cgroup -c", UNMARKED_ORPHAN)
    orphan, leader = Actor("orphan"), Actor("leader")
    box.crash(leader)
    edit_header(live_record(box, job), lambda header: header["cgroup"].update(namespace=1))
    assert only(box.json("gc")) == ("unverified", "recovered")
    assert (leader.signals, orphan.untouched) == (["TERM"], True)


def test_a_caller_in_the_cgroup_is_not_killed_with_it(box: Box, cgroups: Cgroups) -> None:
    job = box.start("--contain cgroup actor leader")
    leader = Actor("leader")
    inside = cgroups.enter(cgroups.of(leader.pid))
    box.crash(leader)
    assert only(box.json("stop", job, before_exec=inside)) == ("unverified", "recovered")
    assert leader.signals == ["TERM"]
    box.tenure("gc")
    assert cgroups.left() == []


def test_what_an_outer_job_spares_is_not_killed_with_an_inner_cgroup(box: Box, cgroups: Cgroups) -> None:
    box.start("--spare name:daemon -c", "tenure start --contain cgroup actor daemon; exec actor outer")
    outer, daemon = Actor("outer"), Actor("daemon")
    box.crash(outer, daemon)
    assert box.json("gc")["outcome"] == "unverified"
    assert (outer.signals, daemon.untouched) == (["TERM"], True)


def test_the_outer_cgroup_is_the_proof_for_nested_jobs(box: Box, cgroups: Cgroups) -> None:
    box.start("--contain cgroup --leftovers wait -c", "tenure start actor inner; exec actor outer")
    inner, outer = Actor("inner"), Actor("outer")
    box.crash(inner, outer)
    assert [report["outcome"] for report in box.json("gc")["jobs"]] == ["empty", "empty"]
    assert (inner.signals, outer.signals, cgroups.left()) == (["TERM"], ["TERM"], [])


def test_gc_removes_a_cgroup_whose_keeper_died_after_its_report(box: Box, cgroups: Cgroups) -> None:
    job = box.start("--contain cgroup --on-end 'exec actor hook' actor leader")
    leader = Actor("leader")
    holders = leader.guard, leader.keeper
    leader.quit()
    hook = Actor("hook")
    kill_together(*holders)
    hook.await_gone()
    assert cgroups.left() == [cgroups.home / f"tenure-{job}.job"]
    box.tenure("gc")
    assert cgroups.left() == []


def test_the_record_is_format_1_and_a_reader_that_skips_the_new_fields_recovers_it(box: Box, cgroups: Cgroups) -> None:
    job = box.start("--contain cgroup --grace 100ms actor leader")
    leader, record = Actor("leader"), live_record(box, job)
    box.tenure("pause", job)
    box.crash(leader)
    header, *_, status = map(json.loads, record.read_text().splitlines())
    assert (header["version"], status["cgroup_id"]) == (1, cgroups.of(leader.pid).stat().st_ino)
    edit_header(record, lambda header: header.pop("cgroup"))
    assert only(box.json("stop", job)) == ("unverified", "recovered")
    assert not leader.alive
