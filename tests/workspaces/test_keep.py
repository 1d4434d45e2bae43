"""`--leftovers keep`: the front returns, and the rest live on."""

import json
import os
import signal
from pathlib import Path

import pytest

from support import Actor, Box, Channel, settle, until

KEEP = "run -w w --leftovers keep --report report"


def test_the_report_says_kept_and_the_record_has_the_final_one(box: Box) -> None:
    box.tenure(f"{KEEP} --events events -c 'actor server --detach; exit 3'", code=3)
    report = json.loads(Path("report").read_text())
    assert (report["outcome"], report["leader"]["code"]) == ("kept", 3)
    assert box.jobs()[report["job"]]["state"] == "kept"
    box.tenure("stop -w w")
    final = box.json("wait", report["job"], code=3)
    assert (final["outcome"], [process["name"] for process in final["ended"]]) == ("empty", ["server"])
    box.await_empty()
    assert box.report() == report
    events = [json.loads(line) for line in Path("events").read_text().splitlines()]
    assert [event["report"]["outcome"] for event in events if event["event"] == "ended"] == ["kept"]


def test_descriptors_for_reports_are_closed_when_the_front_returns(box: Box) -> None:
    events = Channel.of("pipe")
    box.tenure(f"{KEEP} --events {events.flag} actor server --detach", inherit=[events])
    assert len(events.read_to_end().splitlines()) == 3


def test_with_nothing_to_keep_the_job_is_over(box: Box) -> None:
    box.tenure(f"{KEEP} true")
    assert box.report()["outcome"] == "empty"
    box.await_empty()
    assert box.jobs() == {}


def test_the_job_ends_with_its_last_member(box: Box) -> None:
    box.tenure(f"{KEEP} actor server --detach")
    Actor("server").quit()
    box.await_empty()
    assert box.jobs() == {}


@pytest.mark.parametrize("flag", ["--timeout", "--idle-timeout"])
def test_timeouts_lapse(box: Box, flag: str) -> None:
    box.tenure(f"{KEEP} {flag} 1.5s actor server --detach")
    settle(1.8)
    assert Actor("server").untouched


def test_a_timeout_before_the_leader_exits_keeps_nothing(box: Box) -> None:
    box.tenure(f"{KEEP} --timeout 500ms -c 'setsid sleep 100 & sleep 100'", code=124)
    assert box.report()["outcome"] == "empty"
    box.await_empty()


def test_the_parent_is_no_owner_once_the_front_has_returned(box: Box) -> None:
    box.run("sh -c", f"tenure {KEEP} actor server --detach; :")
    settle(0.4)
    assert Actor("server").untouched


def test_a_lease_still_counts(box: Box) -> None:
    lease = Channel.of("pipe", to_program=True)
    box.tenure(f"{KEEP} --owner {lease.flag} actor server --detach", inherit=[lease])
    assert Actor("server").untouched
    lease.close()
    box.await_empty()


def test_later_output_goes_to_the_log(box: Box) -> None:
    out = Channel.of("pipe")
    front = box.launch(f"{KEEP} -c 'actor server --background; echo early'", stdout=out)
    assert (out.read_to_end(), front.wait().code) == ("early\n", 0)
    out.close()
    server = Actor("server")
    server.speak()
    server.await_event("wrote")
    until(lambda: "server speaks\n" in box.tenure("logs", box.report()["job"]).out, "the line to reach the log")


@pytest.mark.parametrize("victim", ["keeper", "guard"])
def test_kept_members_are_still_guarded(box: Box, victim: str) -> None:
    box.tenure(f"{KEEP} actor server --detach")
    os.kill(getattr(Actor("server"), victim), signal.SIGKILL)
    box.await_empty()
    assert Actor("server").signals == ["TERM"]
