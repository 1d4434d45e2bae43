"""`probe`: healthy only if it is the target that answers."""

import os
import resource
import signal
from pathlib import Path
from typing import Any

import pytest

from support import Actor, Box, named, until
from support.foreign import URL, find, gateway, gateway_command, token

pytestmark = pytest.mark.needs("python3")

HEALTHY = ("healthy", None)
NOT_LISTENING = ("unhealthy", "not_listening")
WRONG_OWNER = ("wrong_owner", "wrong_owner")


def probe(box: Box, target: str | int, check: str, words: str = "", **how: Any) -> tuple[str, str | None]:
    """The target is a job, or the pid of a process."""
    target = target if isinstance(target, str) else f"--process {token(box, target)}"
    result = box.tenure(f"probe --json {target} {words} --check", check, code=None, **how)
    assert result.code == (0 if result.json["result"] == "healthy" else 1)
    return result.json["result"], result.json["reason"]


def test_a_member_of_a_job_may_own_the_listener(box: Box) -> None:
    box.start("--name web -c", f"{gateway_command(box)} web & wait")
    box.await_file("web.up")
    for check in ("port", "port:8080", URL, "http://localhost:8080"):
        assert probe(box, "web", check) == HEALTHY, check
    assert Path("web.requests").read_text().startswith("GET /health HTTP/1.1\nHost: 127.0.0.1:8080\n")
    assert probe(box, "web", "port:8081") == NOT_LISTENING
    box.tenure("stop web")
    assert probe(box, "web", URL) == ("gone", "exited")


def test_the_jobs_port_stands_in_for_a_missing_one(box: Box) -> None:
    box.start("--name web --port auto -c", f"exec {gateway_command(box)} web --port $PORT")
    box.start("--name astray --port auto actor astray --port 8080")
    box.await_file("web.up")
    Actor("astray")
    for check in ("port", "http://localhost/", 'cmd:test -n "$PORT"'):
        assert probe(box, "web", check) == HEALTHY, check
    assert probe(box, "astray", "port") == NOT_LISTENING


def test_401_is_healthy_only_when_listed(box: Box) -> None:
    web = gateway(box, "web")
    box.write("web.status", "401")
    answer = box.json("probe --process", token(box, web), "--check", URL, code=1)
    assert (answer["result"], answer["reason"], answer["status"]) == ("unhealthy", "http_status", 401)
    assert probe(box, web, URL, "--http-status 200,401") == HEALTHY


def test_a_stranger_is_named_and_sent_nothing(box: Box) -> None:
    stranger = gateway(box, "stranger")
    job = box.start("actor idle")
    for check in ("port:8080", URL):
        answer = box.json("probe", job, "--check", check, code=1)
        assert (answer["result"], answer["holder"]) == ("wrong_owner", {"pid": stranger, "name": "python3"})
    assert probe(box, job, "port") == NOT_LISTENING
    assert not Path("stranger.requests").exists()


@pytest.mark.parametrize(
    ("ours", "theirs", "host", "expected"),
    [
        ("--host ::", None, "127.0.0.1", HEALTHY),
        ("--host ::1", None, "localhost", HEALTHY),
        ("--host ::1", None, "127.0.0.1", NOT_LISTENING),
        ("--host :: --v6-only", None, "127.0.0.1", NOT_LISTENING),
        ("--host ::1", "", "[::1]", HEALTHY),
        ("--host ::1", "", "localhost", WRONG_OWNER),
        ("--host :: --v6-only", "", "127.0.0.1", WRONG_OWNER),
        ("--shared", "--shared", "127.0.0.1", WRONG_OWNER),
        ("--shared --host 0.0.0.0", "--shared", "127.0.0.1", WRONG_OWNER),
        ("--shared", "--shared --host 0.0.0.0", "127.0.0.1", HEALTHY),
        ("--shared --host ::", "--shared --host 0.0.0.0", "127.0.0.1", WRONG_OWNER),
        ("--shared --host 0.0.0.0", "--shared --host ::", "127.0.0.1", HEALTHY),
    ],
)
def test_the_listener_that_would_be_reached_decides(
    box: Box, ours: str, theirs: str | None, host: str, expected: tuple[str, str | None]
) -> None:
    """The test's network namespace has only loopback, so a wildcard is no wider than that."""
    web = gateway(box, "web", ours)
    if theirs is not None:
        gateway(box, "stranger", theirs)
    assert probe(box, web, f"http://{host}:8080/") == expected
    assert Path("web.requests").exists() == (expected == HEALTHY)
    assert not Path("stranger.requests").exists()


@pytest.mark.parametrize("path", ["hang", "endless"])
def test_an_answer_with_no_end_fails_at_the_timeout_in_bounded_memory(box: Box, path: str) -> None:
    web, limits = gateway(box, "web"), {resource.RLIMIT_DATA: 16 << 20}
    assert probe(box, web, f"http://127.0.0.1:8080/{path}", "--timeout 1s", limits=limits) == ("unhealthy", "timeout")


def test_a_process_that_dies_during_the_request_is_gone(box: Box) -> None:
    web = gateway(box, "web")
    asking = box.launch("probe --json --timeout 10m --check http://127.0.0.1:8080/hang --process", token(box, web))
    box.await_file("web.requests")
    os.kill(asking.pid, signal.SIGSTOP)
    box.tenure("stop --process", token(box, web))
    os.kill(asking.pid, signal.SIGCONT)
    answer = asking.wait().json
    assert (answer["result"], answer["reason"]) == ("gone", "exited")


def test_sockets_that_cannot_be_read_are_unknown(box: Box) -> None:
    web = box.bystander("web", "--private", "--port", 8080)
    assert probe(box, web.pid, "port:8080") == ("unknown", "unreadable")


def test_localhost_where_ipv6_is_turned_off(box: Box) -> None:
    Path("/proc/sys/net/ipv6/conf/lo/disable_ipv6").write_text("1")
    assert probe(box, gateway(box, "web", "--host ::"), "http://localhost:8080/") == HEALTHY


@pytest.mark.root
@pytest.mark.needs("ip", "unshare")
def test_a_network_namespace_that_cannot_be_read_is_unknown(box: Box) -> None:
    box.spawn("unshare --net sh -c 'ip link set lo up && exec actor web --port 8080'", as_root=True)
    web = Actor("web")
    assert probe(box, web.pid, "port:8080") == ("unknown", "unreadable")
    assert probe(box, web.pid, "port:8081") == NOT_LISTENING


@pytest.mark.root
@pytest.mark.needs("ip", "unshare", "setpriv")
def test_a_listener_in_another_network_namespace(box: Box) -> None:
    as_user = f"setpriv --reuid {box.user.uid} --regid {box.user.gid} --clear-groups"
    apart = f"""unshare --net sh -c 'ip link set lo up && exec "$@"' sh {as_user}"""
    web = gateway(box, "web", under=apart, as_root=True)
    assert find(box, "--port 8080") == ("absent", "no_listener", [])
    gateway(box, "stranger")
    assert probe(box, web, URL, as_root=True) == HEALTHY
    assert probe(box, web, "port:8080") == HEALTHY
    assert probe(box, web, URL) == ("unknown", "network_namespace")
    assert Path("web.requests").read_text().count("GET") == 1
    assert not Path("stranger.requests").exists()


def test_a_log_check_reads_lines_without_their_colours(box: Box) -> None:
    job = box.start("-c", r"seq 30000; printf '\033[1mready\033[0m in 5 ms\r\n> '; exec actor web")
    until(lambda: box.tenure("logs", job).out.endswith("> "), "the output")
    for pattern in (r"^ready in \d+ ms$", "^> $", "^12773$"):
        assert probe(box, job, f"log:{pattern}", "--timeout 10m") == HEALTHY, pattern
    assert probe(box, job, "log:^in 5|failed", "--timeout 10m") == ("unhealthy", "not_in_log")


def test_a_command_runs_where_the_job_does_and_leaves_nothing(box: Box) -> None:
    box.write(box.mkdir("app") / "flag", "")
    job = box.start("-C app actor web")
    assert probe(box, job, "cmd:test -e flag") == HEALTHY
    assert probe(box, job, "cmd:exit 124") == ("unhealthy", "command_failed")
    assert probe(box, job, "cmd:setsid sleep 100 & yes", "--timeout 500ms") == ("unhealthy", "timeout")
    assert named("sleep") == named("yes") == []
    assert probe(box, Actor("web").pid, "cmd:true") == HEALTHY
    Path("app").rename("moved")
    assert probe(box, job, "cmd:true") == ("unknown", "command_not_run")


def test_a_crashed_job_is_unknown(box: Box) -> None:
    job = box.start("actor web --port 8080")
    box.crash(Actor("web"))
    box.await_job_state(job, "crashed")
    assert probe(box, job, "port") == ("unknown", "crashed")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--check port:0", "expected a port"),
        ("--check 'log:('", "bad regular expression"),
        ("--check log:up", "needs a job"),
        ("--check http://no-such-name.invalid/", "localhost or an IP address"),
        ("--check port --http-status 401", "needs an http:// check"),
        (f"--check {URL} --http-status ok", "expected HTTP statuses"),
        ("--check port --timeout 0", "longer than 0"),
    ],
)
def test_bad_checks_are_refused(box: Box, words: str, cause: str) -> None:
    assert cause in box.tenure(f"probe {words} --process", token(box, os.getpid()), code=2).complaint
