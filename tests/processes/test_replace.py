"""`replace`, under a shell loop that stands for someone else's supervisor."""

import os
import signal
from pathlib import Path
from typing import Any

import pytest

from support import Actor, Box, Process, alive, settle, until
from support.foreign import URL, gateway, gateway_command

pytestmark = pytest.mark.needs("python3")

REPLACE = f"replace --argv-contains 'gateway.py web' --ready {URL}"


def supervise(box: Box, options: str = "", between: str = ":") -> tuple[Process, int]:
    """The supervisor, and the pid of its first server."""
    box.write("loop", f"for run in 1 2 3 4 5; do {gateway_command(box)} web {options}; {between}; done")
    return box.spawn("sh loop"), int(box.await_file("web.up"))


def failure(answer: Any) -> tuple[str, str, str | None]:
    assert answer["result"] == "failed"
    return answer["stage"], answer["reason"], answer["signal"]


def test_the_successor_is_proved_healthy(box: Box) -> None:
    supervisor, old = supervise(box)
    answer = box.json(REPLACE, "--parent", supervisor.pid)
    assert (answer["result"], answer["stage"], answer["reason"], answer["signal"]) == ("replaced", None, None, "TERM")
    assert (answer["old"]["pid"], answer["new"]["pid"]) == (old, int(box.await_file("web.up")))
    assert not alive(old)
    assert "GET /health" in Path("web.requests").read_text()


def test_a_healthy_process_is_left_alone(box: Box) -> None:
    _, old = supervise(box)
    box.write("web.status", "401")
    answer = box.json(REPLACE, "--unless-healthy", "100s", "--http-status", "200,401")
    assert (answer["result"], answer["old"]["pid"], answer["signal"]) == ("already_healthy", old, None)
    assert alive(old)


def test_a_process_that_recovers_in_time_is_left_alone(box: Box) -> None:
    _, old = supervise(box)
    box.write("web.status", "503")
    replacing = box.launch(REPLACE, "--unless-healthy", "100s")
    until(lambda: box.await_file("web.requests").count("GET") >= 2, "a second try")
    box.write("well", "200").rename("web.status")
    assert replacing.wait().out == f"already_healthy: python3 (pid {old})\n"


def test_of_two_at_once_only_one_replaces(box: Box) -> None:
    _, old = supervise(box, "--heal", between="sleep 0.5")
    box.write("web.status", "503")
    selectors = ("--port 8080", "--argv-contains 'gateway.py web'")
    both = [box.launch(f"replace --json --unless-healthy 1s --ready {URL} {selector}") for selector in selectors]
    spared, replaced = sorted((one.wait().json for one in both), key=lambda answer: str(answer["result"]))
    assert (spared["result"], replaced["result"]) == ("already_healthy", "replaced")
    assert (replaced["old"]["pid"], replaced["new"]) == (old, spared["old"])


def test_one_that_never_gets_its_turn_signals_nothing(box: Box) -> None:
    _, old = supervise(box)
    box.write("web.status", "503")
    box.launch(REPLACE, "--unless-healthy", "100s")
    box.await_file("web.requests")
    assert failure(box.json(REPLACE, "--timeout", "200ms", code=1)) == ("lock", "busy", None)
    assert alive(old)


def test_it_takes_exactly_one_match(box: Box) -> None:
    assert failure(box.json(REPLACE, code=1)) == ("find", "no_match", None)
    both = [gateway(box, "web-1"), gateway(box, "web-2", "--port 8081")]
    assert failure(box.json(REPLACE, code=1)) == ("find", "several_matches", None)
    settle()
    assert all(map(alive, both))


def test_a_stranger_on_the_port_is_no_reason_to_stop_anything(box: Box) -> None:
    _, old = supervise(box, "--port 8081")
    gateway(box, "stranger")
    assert failure(box.json(REPLACE, "--unless-healthy", "100ms", code=1)) == ("probe", "wrong_owner", None)
    assert alive(old)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("--argv-contains 'gateway.py web'", "no_match"),
        ("""--argv-contains="'gateway.py web'" """, "no_match"),
        ("--argv-contains 'python3 gateway.py web'", "protected"),
    ],
)
def test_the_wrapper_of_another_replace_is_never_stopped(box: Box, words: str, reason: str) -> None:
    """The actor stands for a tenure that waits for its turn."""
    wrapper = box.spawn(f"sh -c 'actor waiting; :' tenure replace {words}")
    Actor("waiting")
    assert failure(box.json(REPLACE, "--timeout", "2s", code=1)) == ("find", reason, None)
    assert alive(wrapper.pid)


def test_a_check_that_cannot_be_made_is_no_reason_to_stop_anything(box: Box) -> None:
    _, old = supervise(box)
    replace = f"tenure replace --json --pid {old} --unless-healthy 100ms --timeout 10s --ready"
    assert failure(box.run(f"without sockets EPERM {replace}", URL, code=1).json) == ("probe", "unreadable", None)
    assert alive(old)


def test_a_missing_program_is_no_reason_to_stop_anything(box: Box) -> None:
    _, old = supervise(box)
    answer = box.json("replace --unless-healthy 3s --timeout 15s --ready cmd:no-such-client --pid", old, code=1)
    assert failure(answer) == ("probe", "command_not_run", None)
    assert alive(old)


def test_a_process_that_loses_its_parent_during_the_checks_is_left_alone(box: Box) -> None:
    supervisor, old = supervise(box)
    box.write("web.status", "503")
    replacing = box.launch(REPLACE, "--json", "--unless-healthy", "3s")
    box.await_file("web.requests")
    os.kill(supervisor.pid, signal.SIGKILL)
    assert failure(replacing.wait().json) == ("probe", "parent_gone", None)
    assert alive(old)


def test_a_match_under_another_parent_is_no_successor(box: Box) -> None:
    _, old = supervise(box, between="sleep 100")
    replacing = box.launch(REPLACE, "--json", "--timeout", "4s")
    until(lambda: not alive(old), "the stop")
    gateway(box, "web-elsewhere")
    assert failure(replacing.wait().json) == ("successor", "no_match", "TERM")


def test_a_successor_that_stays_unhealthy(box: Box) -> None:
    _, old = supervise(box)
    box.write("web.status", "503")
    answer = box.json(REPLACE, "--timeout", "5s", code=1)
    assert failure(answer) == ("ready", "http_status", "TERM")
    assert answer["new"]["pid"] != old
    assert alive(answer["new"]["pid"])


def test_a_parent_that_exits_ends_the_wait(box: Box) -> None:
    supervise(box, between="exit")
    assert failure(box.json(REPLACE, "--timeout", "10m", code=1)) == ("successor", "parent_gone", "TERM")


def test_by_pid_an_older_sibling_is_no_successor(box: Box) -> None:
    box.spawn("sh -c", "actor sibling & actor old; actor new --port 8080")
    sibling, old = Actor("sibling"), Actor("old")
    answer = box.json("replace --ready port --pid", old.pid)
    assert answer["new"]["pid"] == Actor("new").pid
    assert sibling.untouched


def test_an_orphan_that_the_parent_adopts_is_no_successor(box: Box) -> None:
    """The worker has the old process's arguments, and goes to PID 1 when that ends."""
    box.write("old", "actor worker --port 8080 & exec actor worker-master")
    box.run("sh -c", "sh old &")
    worker, old = Actor("worker"), Actor("worker-master")
    answer = box.json("replace --parent 1 --argv-contains worker --ready port:8080 --timeout 3s", code=1)
    assert (answer["old"]["pid"], failure(answer)) == (old.pid, ("successor", "no_match", "TERM"))
    assert worker.untouched


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--ready port", "a selector is needed"),
        ("--exe actor", "--ready"),
        ("--exe actor --ready log:up", "needs a job"),
        ("--exe actor --ready http://localhost:0", "expected a port"),
        ("--exe actor --ready port --unless-healthy 3m", "shorter than --timeout"),
    ],
)
def test_bad_usage_signals_nothing(box: Box, words: str, cause: str) -> None:
    web = box.bystander("web")
    assert cause in box.tenure(f"replace {words}", code=2).complaint
    assert web.untouched
