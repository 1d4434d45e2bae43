"""`--contain cgroup`, which needs no controller."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from support import Actor, Box, settle, until
from support.cgroups import Cgroups, has_flag, pids
from support.isolation import BIN


def test_members_are_in_the_cgroup_and_tenure_and_its_hook_are_not(box: Box, cgroups: Cgroups) -> None:
    script = "actor daemon --detach; exec actor leader"
    front = box.launch("run --contain cgroup --report report --on-end 'exec actor hook' -c", script)
    daemon, leader = Actor("daemon"), Actor("leader")
    (made,) = cgroups.left()
    assert (made.parent, pids(made)) == (cgroups.home, {daemon.pid, leader.pid})
    assert pids(cgroups.home) == {front.pid, leader.keeper}
    leader.quit()
    assert cgroups.of(Actor("hook").pid) == cgroups.home
    Actor("hook").quit()
    assert front.wait().code == 0
    assert daemon.signals == ["TERM"]
    report = box.report()
    assert (report["containment"], report["cause"], report["outcome"]) == ("cgroup", "exit", "empty")
    assert not {"limit", "enforce"} & set(report)
    assert cgroups.left() == []


def test_the_command_is_in_the_cgroup_from_its_first_instruction(box: Box, cgroups: Cgroups) -> None:
    seen = box.tenure("run --report report --cgroup-parent", cgroups.jobs, "cat", "/proc/self/cgroup").out
    assert f"/jobs/tenure-{box.report()['job']}.job\n" in seen
    assert cgroups.left() == []


def test_a_job_that_asks_for_nothing_has_no_cgroup(box: Box, cgroups: Cgroups) -> None:
    box.start("actor leader")
    assert cgroups.of(Actor("leader").pid) == cgroups.home


def test_a_command_that_is_not_found_leaves_no_cgroup(box: Box, cgroups: Cgroups) -> None:
    box.tenure("run --contain cgroup nowhere", code=127)
    assert cgroups.left() == []


def test_a_parent_that_takes_no_process_fails_the_start_and_is_left_clean(box: Box, cgroups: Cgroups) -> None:
    os.chown(cgroups.top / "cgroup.procs", 0, 0)
    said = box.tenure("run --cgroup-parent", cgroups.jobs, "touch", "ran", code=125).complaint
    assert f"cannot give the job a cgroup in {cgroups.jobs}: Permission denied" in said
    assert "must itself be started inside the delegated subtree" in said
    assert (Path("ran").exists(), cgroups.left(), box.jobs("--all")) == (False, [], {})


def test_a_frozen_parent_fails_the_start(box: Box, cgroups: Cgroups) -> None:
    (cgroups.jobs / "cgroup.freeze").write_text("1")
    assert "it is frozen" in box.tenure("start --cgroup-parent", cgroups.jobs, "true", code=1).complaint
    assert cgroups.left() == []


def test_a_parent_of_threaded_cgroups_fails_the_start(box: Box, cgroups: Cgroups) -> None:
    (cgroups.make("jobs/threads") / "cgroup.type").write_text("threaded")
    assert "it is threaded" in box.tenure("run --cgroup-parent", cgroups.jobs, "true", code=125).complaint
    assert cgroups.left() == []


@pytest.mark.parametrize("has_visitor", [False, True])
def test_only_tenures_own_go_back_from_its_leaf(box: Box, cgroups: Cgroups, has_visitor: bool) -> None:
    job = box.start("--contain cgroup --restart always actor leader")
    Actor("leader")
    # As if it had stepped aside for controllers. `runc exec` then joins that leaf.
    leaf = cgroups.home / f"tenure-{job}.keeper"
    box.run("mkdir", leaf)
    for pid in pids(cgroups.home):
        (leaf / "cgroup.procs").write_text(str(pid))
    visitor = box.bystander(before_exec=cgroups.enter(leaf)) if has_visitor else None
    box.tenure("stop", job)
    if visitor:
        assert (cgroups.of(visitor.pid), visitor.untouched) == (leaf, True)
        visitor.quit()
        box.await_empty()
        box.tenure("gc")
    assert cgroups.left() == []


def test_a_job_cannot_be_put_in_another_jobs_cgroup(box: Box, cgroups: Cgroups) -> None:
    box.start("--contain cgroup actor leader")
    taken = cgroups.of(Actor("leader").pid)
    assert "belongs to another job" in box.tenure("run --cgroup-parent", taken, "true", code=125).complaint


def test_kill_reaches_a_member_that_has_become_root(box: Box, cgroups: Cgroups) -> None:
    shutil.copy(BIN / "actor", "setuid")
    os.chmod("setuid", 0o4755)
    box.tenure("run --contain cgroup --grace 0 --report report -c", "./setuid rooted --detach --root")
    assert not Actor("rooted").alive
    report = box.report()
    assert (report["outcome"], report["survivors"]) == ("empty", [])
    assert [(ended["name"], ended["signal"]) for ended in report["ended"]] == [("rooted", "KILL")]


def test_a_job_is_not_empty_while_its_cgroup_holds_a_process(box: Box, cgroups: Cgroups) -> None:
    front = box.launch("run --contain cgroup --grace 10m --report report actor leader")
    leader, bystander = Actor("leader"), box.bystander()
    joined = box.bystander("joined", before_exec=cgroups.enter(cgroups.of(leader.pid)))
    leader.quit()
    assert (front.wait().code, box.report()["outcome"], cgroups.left()) == (0, "empty", [])
    joined.await_gone()
    assert bystander.untouched


def test_a_member_that_leaves_the_cgroup_still_ends_and_fails_a_pause(box: Box, cgroups: Cgroups) -> None:
    job = box.start("--contain cgroup -c", "actor leaver --detach; exec actor leader")
    leaver, made = Actor("leaver"), cgroups.of(Actor("leader").pid)
    (cgroups.jobs / "cgroup.procs").write_text(str(leaver.pid))
    assert f"leaver ({leaver.pid}) has left its cgroup" in box.tenure("pause", job, code=1).complaint
    assert not has_flag(made, "frozen")
    assert box.json("stop", job)["outcome"] == "empty"
    assert leaver.signals == ["TERM"]


def test_a_keeper_that_was_moved_into_the_cgroup_does_not_freeze_or_kill_itself(box: Box, cgroups: Cgroups) -> None:
    job = box.start("--contain cgroup --kill-wait 200ms actor leader --deaf")
    leader = Actor("leader")
    keeper = leader.keeper
    (cgroups.of(leader.pid) / "cgroup.procs").write_text(str(keeper))
    assert "tenure itself has been moved into it" in box.tenure("pause", job, code=1).complaint
    (report,) = box.json("stop --grace 0", job, code=1)["jobs"]
    assert (report["cause"], report["outcome"], leader.alive) == ("stop", "unverified", False)
    (cgroups.home / "cgroup.procs").write_text(str(keeper))
    box.await_empty()
    assert cgroups.left() == []


def test_pause_freezes_without_a_signal_or_a_session(box: Box, cgroups: Cgroups) -> None:
    front = box.launch("run --contain cgroup --name job --grace 10m actor leader")
    leader = Actor("leader")
    made = cgroups.of(leader.pid)
    box.tenure("pause job")
    assert has_flag(made, "frozen")
    os.kill(leader.pid, signal.SIGUSR1)
    settle()
    assert leader.events == ["ready"]
    box.tenure("resume job")
    leader.await_event("USR1")
    assert leader.events == ["ready", "USR1"]
    box.tenure("pause job")
    assert box.json("stop job")["outcome"] == "empty"
    assert leader.signals == ["USR1", "TERM"]
    front.wait()
    assert cgroups.left() == []


def test_a_guard_that_takes_over_thaws_ends_and_removes(box: Box, cgroups: Cgroups) -> None:
    job = box.start("--contain cgroup --grace 10m actor leader")
    leader = Actor("leader")
    box.tenure("pause", job)
    os.kill(leader.keeper, signal.SIGKILL)
    box.await_empty()
    report = box.jobs("--all")[job]["report"]
    assert (report["cause"], report["outcome"], report["containment"]) == ("crash", "empty", "cgroup")
    assert (leader.signals, cgroups.left()) == (["TERM"], [])


def test_kept_members_stay_in_the_cgroup_until_they_are_stopped(box: Box, cgroups: Cgroups) -> None:
    box.tenure("run --contain cgroup --leftovers keep -w kept actor daemon --detach")
    daemon = Actor("daemon")
    assert daemon.untouched
    assert cgroups.left() == [cgroups.of(daemon.pid)]
    assert box.json("stop -w kept")["outcome"] == "empty"
    assert cgroups.left() == []


def test_a_restart_gets_the_cgroup_as_new(box: Box, cgroups: Cgroups) -> None:
    job = box.start("--contain cgroup -c", "test -e again && exec actor second; touch again; exec actor first")
    made = cgroups.of(Actor("first").pid)
    box.run("mkdir -p", made / "its/own")
    box.tenure("pause", job)
    box.tenure("restart", job)
    assert cgroups.left() == [cgroups.of(Actor("second").pid)] == [made]


@pytest.mark.parametrize("grace", ["0", "10m"])
def test_a_nested_job_has_a_cgroup_within_and_still_reports(box: Box, cgroups: Cgroups, grace: str) -> None:
    job = box.start("--contain cgroup --kill-wait 10m tenure run --contain cgroup --report inner actor leader")
    Actor("leader")
    inner, outer = cgroups.left()
    assert inner.parent == outer
    assert box.json("stop --grace", grace, job)["outcome"] == "empty"
    assert cgroups.left() == []
    if grace != "0":
        assert (Actor("leader").signals, box.report("inner")["outcome"]) == (["TERM"], "empty")


def test_usage_counts_a_member_that_nobody_waited_for(box: Box, cgroups: Cgroups) -> None:
    script = "import os, signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN); os.system('greedy cpu 400')"
    box.tenure("run --contain cgroup --report report python3 -Sc", script)
    assert box.report()["usage"]["cpu_ms"] >= 390


def test_an_idle_keeper_with_a_cgroup_never_wakes(box: Box, controllers: Cgroups) -> None:
    box.start("--max-memory 64M --max-pids 10 --cgroup-parent", controllers.jobs, "actor", "leader")
    status = Path(f"/proc/{Actor('leader').keeper}/status")

    def sleeps_on() -> bool:
        before = status.read_text()
        settle(1)
        return "S (sleeping)" in before and status.read_text() == before

    until(sleeps_on, "the keeper to sleep for a second")


def test_doctor_tries_a_cgroup(box: Box, cgroups: Cgroups) -> None:
    def check() -> dict[str, object]:
        return next(check for check in box.json("doctor")["checks"] if check["name"] == "cgroup")

    assert (check()["ok"], cgroups.left()) == (True, [])
    os.chown(cgroups.home, 0, 0)
    refused = check()
    assert "Permission denied" in str(refused["detail"])
    assert "systemd-run" in str(refused["advice"])
