"""`tenure up --attach`"""

import json
import re
import signal

import pytest

from support import Actor, Box, Channel, Process, processes, settle, until
from support.services import activity, await_start
from support.stacks import ended_before, running, service, task, three_levels, up, write


def attach(box: Box) -> Process:
    front = box.launch("up --attach")
    until(lambda: "ADDRESS" in front.err, "the stack to be up")
    return front


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_it_shows_the_logs_and_what_it_started_ends_with_it(box: Box, number: int) -> None:
    write(box, *three_levels("--slow 200"), service("before"))
    up(box, "before")
    front = attach(box)
    Actor("api").speak()
    Actor("before").speak()
    until(lambda: len(re.findall(r"^(api|before) .* \1 speaks$", front.out, re.MULTILINE)) == 2, "a line of each")
    front.signal(number)
    assert front.wait().code == -number
    if number != signal.SIGKILL:
        assert not Actor("db").alive and ended_before(Actor("api"), Actor("db"))
    until(lambda: running(box) == ["before"], "its jobs to end")
    assert Actor("before").untouched


@pytest.mark.parametrize("code", [0, 3])
def test_it_returns_when_a_service_has_ended_for_good(box: Box, code: int) -> None:
    write(box, service("db"), service("api", f"--code {code}"), service("web", restart="always", restart_delay="10ms"))
    front = attach(box)
    Actor("web").quit()
    await_start("web", 2)
    assert front.running
    Actor("api").quit()
    assert front.wait().code == min(code, 1) and f"api has ended with exit code {code}" in front.err
    assert running(box) == []


def test_it_goes_on_when_another_up_replaces_a_service(box: Box) -> None:
    write(box, service("db"), service("api"))
    front = attach(box)
    write(box, service("db"), service("api", run="echo second; exec actor new --port $PORT"))
    answer = box.json("up")
    assert [entry["action"] for entry in answer["entries"]] == ["unchanged", "restarted"]
    assert answer["warnings"] == [f"db will end with process {front.pid}, which started it"]
    until(lambda: "second" in front.out, "a line of the new job")

    def is_still() -> bool:
        before = activity(front.pid)
        settle()
        return activity(front.pid) == before

    until(is_still, "it to sleep")
    assert front.terminate().code == -signal.SIGTERM
    assert running(box) == ["api"] and Actor("new").untouched


def test_a_failed_start_shows_its_lines_as_json_and_leaves_nothing(box: Box) -> None:
    write(box, service("db"), task("bad", "printf unfinished; false", needs="db"), service("api", needs="bad"))
    *lines, last = map(json.loads, box.tenure("up --attach --json", code=1).out.splitlines())
    assert [line["name"] for line in lines if "unfinished" in json.dumps(line)] == ["bad"]
    assert last["error"]["code"] == "not_ready" and running(box) == []


def test_a_stalled_reader_does_not_keep_the_stack_up(box: Box) -> None:
    write(box, service("loud", run="seq 200000; exec actor loud --port $PORT"))
    stalled = Channel.of("pipe")
    front = box.launch("up --attach", stdout=stalled)
    until(lambda: "ADDRESS" in front.err, "the stack to be up")
    front.signal(signal.SIGTERM)
    Actor("loud").await_gone()
    assert front.terminate().code == -signal.SIGTERM


def test_an_up_does_not_count_on_jobs_whose_attach_was_killed(box: Box) -> None:
    write(box, service("db"))
    front = attach(box)
    db = Actor("db")
    keeper = db.keeper
    # So the record still says that it runs.
    processes.freeze(keeper)
    front.signal(signal.SIGKILL)
    front.wait()
    second = box.launch("up")
    until(lambda: "db: stopping, since its owner has gone" in second.err, "the second to notice")
    processes.thaw(keeper)
    assert second.wait().code == 0 and not db.alive and running(box) == ["db"]


def test_a_slow_stop_is_told_in_whole_lines_so_that_logs_can_come_between(box: Box) -> None:
    write(box, service("db", "--deaf", grace="10m"))
    front = attach(box)
    front.signal(signal.SIGINT)
    until(lambda: "waiting for db (" in front.err, "word of the slow stop")
    Actor("db").quit()
    assert front.wait().code == -signal.SIGINT and front.err.count(" to end\n") == 1
