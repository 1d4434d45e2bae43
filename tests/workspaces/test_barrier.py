"""While a stop runs, no start slips past it. `--then` keeps it that way for one more command."""

import fcntl
import os
import signal
from pathlib import Path

import pytest

from support import Actor, Box, Process, named, settle, until
from support.tracing import release, seize, step


def hold(box: Box, target: str) -> Process:
    """A stop whose barrier stays up until the actor `then` quits."""
    stop = box.launch(f"stop {target} --then 'exec actor then'")
    Actor("then")
    return stop


@pytest.mark.parametrize(
    ("target", "refused", "admitted"),
    [
        ("-w one", ["-w one", "-w one -C tree"], ["-w one-more", ""]),
        ("-w ./tree", ["-C tree", "-w tree/"], ["-w tree", "-C tree-2"]),
        ("--under tree", ["-C tree", "-C tree/deep -w any", "-w ./tree/deep"], ["-C tree-2", ""]),
        ("--all", ["", "-w any"], []),
    ],
)
def test_it_refuses_just_what_its_target_covers(box: Box, target: str, refused: list[str], admitted: list[str]) -> None:
    box.mkdir("tree/deep")
    box.mkdir("tree-2")
    stop = hold(box, target)
    for flags in refused:
        assert "stop" in box.tenure(f"run {flags} touch /tmp/work/ran", code=125).complaint
        assert "stop" in box.tenure(f"start --json {flags} touch /tmp/work/ran", code=1).error_code
    for flags in admitted:
        box.tenure(f"run {flags} true")
    assert not Path("ran").exists()
    Actor("then").quit()
    assert stop.wait().code == 0
    for flags in refused:
        box.tenure(f"run {flags} true")


def test_stopping_one_job_raises_no_barrier(box: Box) -> None:
    job = box.start("-w w --grace 10m actor leader --deaf")
    leader = Actor("leader")
    box.launch("stop -w w", job)
    leader.await_event("TERM")
    box.tenure("run -w w true")


def test_it_falls_when_its_holder_is_killed(box: Box) -> None:
    box.start("-w w --grace 10m actor leader --deaf")
    leader = Actor("leader")
    stop = box.launch("stop -w w")
    leader.await_event("TERM")
    stop.signal(signal.SIGKILL)
    stop.wait()
    box.tenure("run -w w true")


def test_it_stands_until_the_last_of_two_stops_is_done(box: Box) -> None:
    box.start("-w w --grace 10m actor leader --deaf")
    leader = Actor("leader")
    first = box.launch("stop -w w")
    leader.await_event("TERM")
    second = box.launch("stop -w w --then 'exec actor second'")
    leader.quit()
    Actor("second")
    first.wait()
    assert "stop" in box.tenure("run -w w true", code=125).complaint
    assert second.running


def test_a_stopping_job_may_start_its_own_cleanup(box: Box) -> None:
    box.start("-w w --grace 10m -c", "trap 'tenure run -w w touch cleaned; exit' TERM; actor child & wait")
    Actor("child")
    assert box.json("stop -w w")["outcome"] == "empty"
    assert Path("cleaned").exists()


def test_cleanup_that_was_admitted_ends_by_the_jobs_deadline(box: Box) -> None:
    script = "trap 'tenure start -w w --grace 10m actor cleanup --deaf; sleep 100' TERM; actor child & wait"
    box.start("-w w --grace 2s -c", script)
    Actor("child")
    box.tenure("stop -w w")
    assert not Actor("cleanup").alive
    box.await_empty()


def test_300_starts_racing_one_stop(box: Box) -> None:
    box.write("starter", "for n in $(seq 30); do tenure start -w w sleep 100 >> started 2>> refused; done")
    box.write("started", "")
    starters = [box.spawn("sh starter") for _ in range(10)]
    until(lambda: len(Path("started").read_text().split()) >= 30, "the race to be under way")
    stop = box.launch("stop -w w --json --then 'exec actor then' --then-timeout 10m")
    then = Actor("then")
    assert named("sleep") == []
    for starter in starters:
        starter.wait()
    assert named("sleep") == []
    then.quit()
    started, refused = (Path(name).read_text().splitlines() for name in ("started", "refused"))
    assert len(started) + len(refused) == 300
    assert all("stop" in line for line in refused)
    assert {report["job"] for report in stop.wait().json["jobs"]} >= set(started)
    box.await_empty()


@pytest.mark.parametrize("command", ["stop --all", "ls"])
def test_a_start_that_is_refused_while_its_record_is_read_is_no_crash(box: Box, command: str) -> None:
    box.tenure("run -w w true")
    (done,) = (box.state / "done").iterdir()
    record = done.rename(box.state / "live" / done.name)
    record.write_text(record.read_text().splitlines(keepends=True)[0])
    box.run("mkfifo cue")
    reader = box.spawn("sh -c", f"read line <cue; exec tenure {command} --json")
    with open("cue", "w") as cue, record.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        seize(reader.pid)
        print(file=cue, flush=True)
        while record not in [link.resolve() for link in Path(f"/proc/{reader.pid}/fd").iterdir()]:
            step(reader.pid)
        record.unlink()
    release(reader.pid)
    result = reader.wait()
    assert (result.json["jobs"], result.code) == ([], 0)


def test_then_runs_after_everything_has_ended(box: Box) -> None:
    box.start("-w w actor leader --slow 200")
    leader = Actor("leader")
    assert "gone\n" in box.tenure("stop -w w --then", f"test ! -e /proc/{leader.pid} && echo gone").out


def test_then_is_a_job_whose_leftovers_end(box: Box) -> None:
    box.tenure("stop -w w --then 'actor daemon --detach'")
    assert not Actor("daemon").alive


def test_then_passes_its_own_barrier(box: Box) -> None:
    box.tenure("stop --all --then 'touch ran'")
    assert Path("ran").exists()


def test_then_ends_with_a_killed_stop(box: Box) -> None:
    os.kill(hold(box, "-w w").pid, signal.SIGKILL)
    box.await_empty()
    box.tenure("run -w w true")


def test_a_failing_then_fails_the_stop(box: Box) -> None:
    assert "7" in box.tenure("stop -w w --then 'exit 7'", code=1).err


def test_then_has_a_timeout(box: Box) -> None:
    assert "time" in box.tenure("stop -w w --then 'sleep 100' --then-timeout 200ms", code=1).err
    box.await_empty()


def test_then_does_not_run_when_a_job_was_skipped(box: Box) -> None:
    box.tenure("run -w w tenure stop -w w --then 'touch ran'", code=1)
    assert not Path("ran").exists()


def test_what_a_spared_process_starts_during_the_stop_is_ended_too(box: Box) -> None:
    # The slow check keeps the new job below its spared starter for long enough to be spared with it.
    start = 'tenure start -w w --ready "cmd:sleep 0.3" actor late'
    starter = f"until [ -e go ]; do sleep 0.01; done; {start}; exec actor spared"
    box.start(
        "-w w --spare sessions --grace 10m --leader-grace 0 -c", f"setsid sh -c '{starter}' & exec actor leader --deaf"
    )
    leader = Actor("leader")
    stop = box.launch("stop -w w")
    leader.await_event("TERM")
    box.write("go", "")
    late, spared = Actor("late"), Actor("spared")
    leader.quit()
    assert stop.wait().code == 0
    assert (late.alive, spared.untouched) == (False, True)


def test_a_second_stop_waits_for_the_work_of_the_first(box: Box) -> None:
    first = box.launch("stop -w w --then 'exec actor work'")
    work = Actor("work")
    second = box.launch("stop -w w --grace 10m")
    settle()
    assert work.untouched
    work.quit()
    assert (first.wait().code, second.wait().code) == (0, 0)
