"""`--report` and `--events`."""

import base64
import fcntl
import json
import os
import signal
from pathlib import Path

import pytest

from support import Actor, Box, Channel

kinds = pytest.mark.parametrize("kind", ["pipe", "socket"])


def test_every_field_of_a_plain_report(box: Box) -> None:
    pid, job = box.tenure("run --report report -c 'echo $$ $TENURE_JOB; exit 2'", code=2).out.split()
    report = json.loads(Path("report").read_text())
    expected = {
        "version": 1,
        "job": job,
        "name": None,
        "workspace": str(box.dir),
        "cause": "exit",
        "leader": {"pid": int(pid), "code": 2, "signal": None},
        "outcome": "empty",
        "reason": None,
        "containment": "subreaper",
        "truncated": False,
        "ended": [],
        "ended_total": 0,
        "spared": [],
        "survivors": [],
    }
    assert {key: report[key] for key in expected} == expected
    assert all(isinstance(report["usage"][key], int) for key in ("wall_ms", "cpu_ms", "max_rss_bytes"))


def test_usage_counts_orphans(box: Box) -> None:
    box.write("work.py", "import time\nheld = b'x' * (64 << 20)\nwhile time.process_time() < 0.3: pass\n")
    box.tenure("run --leftovers wait --report report -c 'setsid python3 work.py &'")
    usage = box.report()["usage"]
    assert 280 <= usage["cpu_ms"] < 60_000
    assert 280 <= usage["wall_ms"] < 60_000
    assert 64 << 20 <= usage["max_rss_bytes"] < 1 << 30


def test_a_long_list_is_capped_and_still_counted(box: Box) -> None:
    box.tenure("run --grace 10m --report report actor parent --detach --fan 1499")
    assert 0 < len(box.report()["ended"]) < box.report()["ended_total"] == 1500


def test_a_name_that_is_not_utf8_is_base64(box: Box) -> None:
    script = "import os, time; open('/proc/self/comm', 'wb').write(b'caf\\xe9'); os.fork() or time.sleep(100)"
    box.tenure("run --report report python3 -c", script)
    assert box.report()["ended"][0]["name"] == {"base64": base64.b64encode(b"caf\xe9").decode()}


def test_an_old_report_is_replaced(box: Box) -> None:
    box.write("report", "stale " * 2000)
    box.tenure("run --report report true")
    assert box.report()["outcome"] == "empty"


def test_a_descriptor_is_used_as_it_is(box: Box) -> None:
    file = os.open(box.write("shared", ""), os.O_WRONLY)
    os.write(file, b"earlier\n")
    box.tenure(f"run --report fd:{file} true", inherit=[file])
    earlier, report = Path("shared").read_text().split("\n", 1)
    assert (earlier, json.loads(report)["outcome"]) == ("earlier", "empty")


@kinds
def test_a_report_descriptor_is_not_inherited(box: Box, kind: str) -> None:
    report, events = Channel.of(kind), Channel.of(kind)
    result = box.tenure(f"run --report {report.flag} --events {events.flag} ls /proc/self/fd", inherit=[report, events])
    assert result.out.split() == ["0", "1", "2", "3"]
    assert json.loads(report.read_to_end())["outcome"] == "empty"
    assert len(events.read_to_end().splitlines()) == 3


@kinds
def test_events_come_as_they_happen(box: Box, kind: str) -> None:
    events = Channel.of(kind)
    script = "actor member --detach; exec actor leader --code 4"
    box.launch(f"run --leftovers wait --events {events.flag} --report report -c", script, inherit=[events])
    leader = Actor("leader")
    started = json.loads(events.expect("\n"))
    assert (started["version"], started["event"], started["pid"]) == (1, "started", leader.pid)
    leader.quit()
    exited = json.loads(events.expect("\n"))
    assert (exited["event"], exited["leader"]) == ("exited", {"pid": leader.pid, "code": 4, "signal": None})
    Actor("member").quit()
    ended = json.loads(events.read_to_end())
    assert (ended["event"], ended["report"]) == ("ended", box.report())
    assert started["job"] == exited["job"] == ended["job"] == box.report()["job"]


def test_one_descriptor_for_both_report_and_events(box: Box) -> None:
    both = Channel.of("pipe")
    box.tenure(f"run --events {both.flag} --report {both.flag} true", inherit=[both])
    assert len([json.loads(line) for line in both.read_to_end().splitlines()]) == 4


def test_a_command_that_is_not_found_never_started(box: Box) -> None:
    box.tenure("run --events events absent", code=127)
    assert '"started"' not in Path("events").read_text()


def test_the_guard_writes_the_last_event_after_a_crash(box: Box) -> None:
    front = box.launch("run --events events actor leader")
    leader = Actor("leader")
    box.await_file("events")
    os.kill(leader.keeper, signal.SIGKILL)
    front.wait()
    events = [json.loads(line) for line in Path("events").read_text().splitlines()]
    assert [event["report"]["cause"] for event in events if event["event"] == "ended"] == ["crash"]


@kinds
@pytest.mark.parametrize("flag", ["--report", "--events"])
def test_a_reader_that_is_stalled_holds_nothing_up(box: Box, flag: str, kind: str) -> None:
    stalled = Channel.of(kind)
    stalled.fill()
    script = "actor member --detach; exec actor leader"
    front = box.launch(f"run --grace 500ms --kill-wait 200ms {flag} {stalled.flag} -c", script, inherit=[stalled])
    Actor("leader")
    front.terminate()
    box.await_empty()
    assert Actor("member").signals == ["TERM"]


@kinds
@pytest.mark.parametrize("flag", ["--report", "--events"])
def test_a_reader_that_has_left_does_not_end_the_job(box: Box, flag: str, kind: str) -> None:
    left = Channel.of(kind)
    front = box.launch(f"run {flag} {left.flag} -c 'actor member --detach; exec actor leader --code 5'", inherit=[left])
    leader = Actor("leader")
    left.close()
    leader.quit()
    assert front.wait().code == 5
    assert (leader.signals, Actor("member").signals) == ([], ["TERM"])


def test_a_report_larger_than_the_pipe_arrives_whole(box: Box) -> None:
    report = Channel.of("pipe")
    fcntl.fcntl(report.near, fcntl.F_SETPIPE_SZ, 4096)
    front = box.launch(f"run --report {report.flag} actor parent --detach --fan 300", inherit=[report])
    assert json.loads(report.read_to_end())["ended_total"] == 301
    assert front.wait().code == 0


def test_bad_options_are_a_failed_event(box: Box) -> None:
    box.tenure("run --events events -e NO_VALUE true", code=125)
    event = box.report("events")
    assert (event["event"], event["error"]["code"]) == ("failed", "usage")


def test_a_spec_that_cannot_be_understood_still_tells_its_events(box: Box) -> None:
    box.write("spec", '{"argv": ["true"], "events": "fd:1", "from_the_future": 1}')
    event = box.tenure("run --spec spec", code=125).json
    assert (event["event"], event["error"]["code"]) == ("failed", "bad_spec")


@pytest.mark.parametrize("place", ["-", "/dev/stdout", "/dev/fd/1"])
def test_a_report_to_stdout_is_not_overwritten_by_what_comes_next(box: Box, place: str) -> None:
    box.run("sh -c", f"{{ tenure run --report {place} echo first; echo last; }} >out")
    first, report, last = Path("out").read_text().splitlines()
    assert (first, json.loads(report)["outcome"], last) == ("first", "empty", "last")
