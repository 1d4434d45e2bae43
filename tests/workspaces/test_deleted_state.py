"""Files of the state directory are deleted under running jobs and stops."""

import json
import os
import shutil
import signal
from collections.abc import Callable
from pathlib import Path

import pytest

from machines.kinds import fill_disk, small_disk
from support import Actor, Box, named, rpc, until
from support.records import await_open, live_record


def replace_by_a_copy(box: Box, job: str) -> None:
    record = live_record(box, job)
    box.write("copy", record.read_bytes(), 0o600).rename(record)


def remove_every_trace(box: Box, job: str) -> None:
    for path in list(box.state.rglob(f"{job}*")):
        path.unlink()


LOSSES: dict[str, Callable[[Box, str], object]] = {
    "record": lambda box, job: live_record(box, job).unlink(),
    "fifo": lambda box, job: (box.state / "fifo" / job).unlink(),
    "every file of the job": remove_every_trace,
    "record replaced by a copy": replace_by_a_copy,
    "directory": lambda box, _: shutil.rmtree(box.state),
}
# A user namespace of its own may not look into the processes outside it.
BLIND = "unshare --map-current-user tenure"


@pytest.mark.parametrize("loss", LOSSES)
def test_the_job_is_listed_asked_and_stopped_under_its_own_workspace(box: Box, loss: str) -> None:
    job = box.start("-w one --name web --grace 10m -c", "actor daemon --detach; exec actor leader")
    other = box.start("-w two actor other")
    daemon, leader, bystander = Actor("daemon"), Actor("leader"), Actor("other")
    LOSSES[loss](box, job)

    (listed,) = box.jobs("-w one").values()
    assert (listed["job"], listed["state"]) == (job, "running")
    assert {member["pid"] for member in listed["processes"]} == {daemon.pid, leader.pid}
    assert set(box.jobs()) == {job, other}
    assert box.json("gc")["jobs"] == []
    assert box.tenure("start -w one --name web --json true", code=1).error_code == "name_taken"
    box.tenure("signal -w one web USR1")
    leader.await_event("USR1")

    answer = box.json("stop -w one")
    assert [(report["job"], report["outcome"]) for report in answer["jobs"]] == [(job, "empty")]
    assert (daemon.signals, leader.signals, bystander.untouched) == (["TERM"], ["USR1", "TERM"], True)
    assert box.json("wait", job, code=143)["outcome"] == "empty"
    assert list(box.jobs()) == [other]


def test_a_foreground_job_is_found_after_the_directories_above_were_deleted_too(box: Box) -> None:
    box.mkdir("/tmp/real")
    Path("/tmp/link").symlink_to("real")
    front = box.launch("run actor leader", env={"TENURE_HOME": "/tmp/link/a (deleted)/state"})
    leader = Actor("leader")
    shutil.rmtree("/tmp/real/a (deleted)")
    box.tenure(
        "stop --all --then 'test ! -d /proc/$PID'",
        env={"TENURE_HOME": "/tmp/real/a (deleted)/state", "PID": str(leader.pid)},
    )
    assert (front.wait().code, leader.signals) == (-signal.SIGTERM, ["TERM"])


@pytest.mark.needs("git")
def test_worktree_remove_ends_it_first(box: Box) -> None:
    box.run(
        "sh -ec 'git init -q; git -c user.name=A -c user.email=a@b commit -qm a --allow-empty; git worktree add -qd t'"
    )
    job = box.start("actor leader", cwd="t")
    leader = Actor("leader")
    shutil.rmtree(box.state)
    assert [report["job"] for report in box.json("worktree remove t")["jobs"]] == [job]
    assert (leader.signals, Path("t").exists()) == (["TERM"], False)


def test_a_stop_does_not_reach_the_jobs_of_another_directory(box: Box) -> None:
    ours = box.start("-w w actor ours")
    box.start("-w w actor theirs", env={"TENURE_HOME": "/tmp/state2"})
    theirs = Actor("theirs")
    shutil.rmtree(box.state)
    shutil.rmtree("/tmp/state2")
    assert [report["job"] for report in box.json("stop --all")["jobs"]] == [ours]
    assert theirs.untouched


def test_nor_those_of_a_directory_that_has_the_same_path_in_another_mount_namespace(box: Box) -> None:
    box.env["TENURE_HOME"] = f"{box.mkdir('/tmp/private')}/state"
    ours = box.start("-w w actor ours")
    start = 'unshare --map-user="$0" tenure start -w w actor theirs'
    inside = f'mount -t tmpfs tmpfs /tmp/private; {start}; rm -r "$TENURE_HOME"'
    box.run("unshare --map-root-user --mount sh -ec", inside, box.user.uid)
    theirs = Actor("theirs")
    shutil.rmtree("/tmp/private/state")
    assert [report["job"] for report in box.json("stop --all")["jobs"]] == [ours]
    assert theirs.untouched


@pytest.mark.root
def test_nor_those_of_another_user_at_the_same_path(box: Box) -> None:
    box.start("actor theirs")
    theirs = Actor("theirs")
    shutil.rmtree(box.state)
    box.tenure("start sleep 100", as_root=True)
    shutil.rmtree(box.state)
    assert len(box.json("stop --all", as_root=True)["jobs"]) == 1
    assert (named("sleep"), theirs.untouched) == ([], True)


def test_a_stop_that_cannot_reach_the_job_says_so(box: Box) -> None:
    box.start("-w w actor leader")
    leader = Actor("leader")
    shutil.rmtree(box.state)
    answer = box.run(f"{BLIND} stop -w w --json --then 'touch ran'", code=1).json
    assert (answer["outcome"], answer["jobs"]) == ("unverified", [])
    assert "was deleted" in answer["warnings"][0]
    assert (leader.untouched, Path("ran").exists()) == (True, False)
    assert box.run(f"{BLIND} stop -w other --json").json["outcome"] == "empty"


def test_the_guard_takes_over_a_job_that_has_no_record(box: Box) -> None:
    job = box.start("--grace 10m actor leader --deaf")
    leader = Actor("leader")
    shutil.rmtree(box.state)
    guard = leader.guard
    os.kill(leader.keeper, signal.SIGKILL)
    until(lambda: named("tenure-keeper") == [guard], "the guard to take over")
    assert [report["outcome"] for report in box.json("stop --grace 0", job)["jobs"]] == ["empty"]
    box.await_empty()


def test_those_who_were_waiting_get_the_report(box: Box) -> None:
    job = box.start("actor leader --code 3")
    leader, waiter, server = Actor("leader"), box.launch("wait --json", job), rpc.Served(box)
    request = server.send("job/wait", job=job)
    server.sync()
    await_open(waiter.pid, live_record(box, job), box.state / "fifo" / job)
    shutil.rmtree(box.state)
    box.tenure("ls")
    leader.quit()
    assert (waiter.wait().code, json.loads(waiter.out)["outcome"]) == (3, "empty")
    assert server.result(request)["report"]["outcome"] == "empty"


@pytest.mark.needs("strace")
@pytest.mark.parametrize(
    "words", ["stop -w w", "logs JOB", "signal -w w web CONT", "start -w w --name db true", "ls -w w"]
)
def test_with_nothing_lost_no_other_job_is_looked_at(box: Box, words: str) -> None:
    other, job = box.start("-w other actor other"), box.start("-w w --name web sleep 100")
    keeper = Actor("other").keeper
    box.run(f"strace -o trace -e trace=%file tenure {words.replace('JOB', job)}")
    trace = Path("trace").read_text()
    assert f"live/{job}" in trace
    assert other not in trace
    assert f"/proc/{keeper}/" not in trace


def test_a_barrier_stands_after_its_file_was_deleted(box: Box) -> None:
    stop = box.launch("stop -w w --then", 'rm -r "$TENURE_HOME"; exec actor cleanup')
    cleanup = Actor("cleanup")
    assert box.tenure("start -w w --json true", code=1).error_code == "stopping"
    box.tenure("run -w other true")
    cleanup.quit()
    assert stop.wait().code == 0
    box.tenure("run -w w true")


def test_a_barrier_that_is_deleted_during_the_stop_is_raised_again(box: Box) -> None:
    box.start("-w w --grace 10m actor first --deaf")
    first = Actor("first")
    stop = box.launch("stop -w w --json --then", 'test -n "$(ls "$TENURE_HOME/barriers")"')
    first.await_event("TERM")
    shutil.rmtree(box.state)
    box.run(f"{BLIND} start -w w actor late")
    late = Actor("late")
    first.quit()
    assert [report["outcome"] for report in stop.wait().json["jobs"]] == ["empty", "empty"]
    assert (stop.wait().code, late.signals) == (0, ["TERM"])


def test_with_no_room_for_a_barrier_jobs_end_and_nothing_goes_on(box: Box) -> None:
    box.start("-w w actor leader")
    leader = Actor("leader")
    # Through a pipe, which the limit does not cover.
    script = "trap '' XFSZ; (ulimit -f 0; tenure stop -w w --json --then 'mkdir ran' 2>&1 >/dev/null; echo $?) | cat"
    said = box.run("sh -c", script).out
    assert "cannot hold a barrier" in said
    assert said.endswith("\n1\n")
    assert (leader.signals, Path("ran").exists()) == (["TERM"], False)


@pytest.mark.needs("git")
def test_with_a_full_disk_a_worktree_stays_and_no_barrier_is_claimed(box: Box) -> None:
    small_disk(box)
    box.run(
        "sh -ec 'git init -q; git -c user.name=A -c user.email=a@b commit -qm a --allow-empty; git worktree add -qd t'"
    )
    box.start("sleep 100", cwd="t")
    box.start("-w w sleep 100")
    fill_disk()
    said = box.tenure("worktree remove t", code=1).err
    assert ("its jobs have ended" in said, "cannot hold a barrier" in said) == (True, True)
    assert Path("t").exists()
    answer = rpc.Served(box).call("workspace/stop", workspace="w", keep_barrier=True)
    assert (answer["success"], answer["barrier"], len(answer["jobs"])) == (False, None, 1)


@pytest.mark.parametrize("answer", ["EPERM", "ENOSYS", "FEIGNED"])
def test_where_locks_on_bytes_are_refused_jobs_are_still_found_and_pruned(box: Box, answer: str) -> None:
    tenure = f"without byte-locks {answer} tenure"
    first, second = (box.run(f"{tenure} start --json -w w actor {name}").json["job"] for name in ("first", "second"))
    actors = Actor("first"), Actor("second")
    shutil.rmtree(box.state / "live")
    assert [report["job"] for report in box.run(f"{tenure} stop --json", first).json["jobs"]] == [first]
    assert [report["job"] for report in box.run(f"{tenure} stop --json -w w").json["jobs"]] == [second]
    assert [actor.signals for actor in actors] == [["TERM"], ["TERM"]]
    box.await_empty()
    for path in (box.state / "done").iterdir():
        os.utime(path, (86400, 86400))
    assert box.run(f"{tenure} gc --json").json["pruned"] == 2


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_job_whose_directory_was_moved_away_is_not_called_absent(box: Box, is_deleted: bool) -> None:
    job = box.start("-w w actor leader")
    leader = Actor("leader")
    moved = box.state.rename(box.state.with_name("trash"))
    if is_deleted:
        shutil.rmtree(moved)
    answer = box.json("stop --all --then 'touch ran'", code=1)
    assert (answer["outcome"], answer["skipped"]) == ("unverified", [job])
    assert str(moved) in answer["warnings"][0]
    assert (leader.untouched, Path("ran").exists()) == (True, False)
    assert box.json("stop -w other")["outcome"] == "empty"
    leader.quit()
    box.await_empty()
    assert box.json("stop --all")["outcome"] == "empty"
