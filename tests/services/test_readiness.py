"""`start --ready`"""

import signal
from pathlib import Path

import pytest

from support import Actor, Box, named, settle, until
from support.foreign import gateway, gateway_command
from support.services import contents, end_of, info, service_above, starts, status_field

GATE = "until [ -e go ]; do sleep 0.02; done"


@pytest.mark.parametrize(
    ("host", "check"),
    [
        ("127.0.0.1", "port"),
        ("127.0.0.1", "port:8080"),
        ("::1", "port:8080"),
        ("127.0.0.1", "http://127.0.0.1:8080/health"),
        ("::1", "http://[::1]:8080/health"),
        ("127.0.0.1", "http://localhost:8080/"),
        ("::1", "http://localhost:8080/"),
        ("127.0.0.1", "cmd:test -e web.up"),
    ],
)
def test_start_returns_only_when_the_check_passes(box: Box, host: str, check: str) -> None:
    script = f"actor early --background; {GATE}; {gateway_command(box)} web --host {host}"
    starter = box.launch("start --ready", check, "-c", script)
    Actor("early")
    settle()
    assert starter.running
    assert [job["state"] for job in box.jobs().values()] == ["starting"]
    box.write("go", "")
    result = starter.wait()
    assert (result.code, result.err) == (0, "")
    assert info(box, result.out.strip())["state"] == "running"


@pytest.mark.parametrize("pty", ["", "--pty"])
@pytest.mark.parametrize("stream", [1, 2])
def test_a_log_check_sees_through_colours_and_split_writes(box: Box, pty: str, stream: int) -> None:
    script = (
        rf"exec >&{stream}; printf 'not up: 1\n\033[32mup\033['; actor a --background; {GATE}; echo '0m: 7'; actor b"
    )
    starter = box.launch(f"start {pty} --ready", r"log:^up: \d$", "-c", script)
    Actor("a")
    settle()
    assert starter.running
    box.write("go", "")
    assert starter.wait().code == 0


def test_a_command_check_has_the_directory_environment_and_port_of_the_job(box: Box) -> None:
    box.mkdir("sub")
    box.start("-C sub -e WORD=yes --port 8123 --ready", 'cmd:echo "$WORD $PORT" > seen', "actor", "web")
    assert contents("sub/seen") == "yes 8123\n"


@pytest.mark.parametrize("check", ["port:8080", "http://127.0.0.1:8080/"])
@pytest.mark.parametrize("command", ["actor web", "false"])
def test_a_stranger_on_the_port_is_named_and_never_ready(box: Box, check: str, command: str) -> None:
    stranger = box.bystander("stranger", "--port", 8080)
    result = box.tenure("start --json --ready-timeout 10m --ready", check, "-c", command, code=1)
    assert result.error_code == "wrong_owner"
    assert f"stranger (pid {stranger.pid})" in result.json["error"]["message"]
    box.await_empty(but=[stranger])
    assert stranger.untouched


def test_a_stranger_is_sent_no_request(box: Box) -> None:
    gateway(box, "other", "--host ::1")
    assert "wrong_owner" in box.tenure("start --ready http://[::1]:8080/ actor web", code=1).err
    assert not Path("other.requests").exists()


def test_a_server_that_dies_first_fails_at_once_with_its_status_and_last_lines(box: Box) -> None:
    script = "actor helper --detach; seq 100; echo 'no database' >&2; exit 3"
    result = box.tenure("start --ready port --ready-timeout 10m --restart always -c", script, code=1)
    assert "did not become ready: it ended with exit code 3" in result.err
    assert "\n100\n" in result.err
    assert "no database" in result.err
    assert "\n50\n" not in result.err
    assert (result.out, len(starts("helper"))) == ("", 1)
    box.await_empty()


def test_a_missing_command_is_not_retried(box: Box) -> None:
    assert box.tenure("start --json --restart always no-such-program", code=1).error_code == "not_found"
    box.await_empty()


def test_the_timeout_stops_the_job(box: Box) -> None:
    result = box.tenure("start --ready port --ready-timeout 1s --report report actor web", code=1)
    assert "port did not pass in 1s" in result.err
    assert (box.report()["cause"], Actor("web").signals) == ("not_ready", ["TERM"])
    box.await_empty()


@pytest.mark.parametrize("check", ["http://localhost:8080/hang", "cmd:actor check --deaf", "cmd:yes"])
def test_a_check_that_never_answers_fails_at_the_timeout_and_leaves_nothing(box: Box, check: str) -> None:
    result = box.tenure("start --json --ready-timeout 2s --ready", check, "-c", f"{gateway_command(box)} web", code=1)
    assert result.error_code == "not_ready"
    assert "did not pass in 2s" in result.json["error"]["message"]
    box.await_empty()


def test_an_endless_answer_is_not_kept_in_memory(box: Box) -> None:
    check = "http://localhost:8080/endless"
    starter = box.launch("start --ready-timeout 4s --ready", check, "-c", f"{gateway_command(box)} web")
    until(lambda: "/endless" in contents("web.requests"), "the request")
    settle(1)
    assert all(status_field(pid, "VmHWM") < 32_000 for pid in named("tenure-service"))
    result = starter.wait()
    assert result.code == 1
    assert "did not pass in 4s" in result.err


def test_401_passes_only_if_it_is_listed(box: Box) -> None:
    box.write("web.status", "401")
    start = f"--ready http://localhost/ --port 8080 -c '{gateway_command(box)} web'"
    starter = box.launch(f"start {start}")
    until(lambda: contents("web.requests").count("GET") >= 2, "a second attempt")
    assert starter.running
    box.tenure("stop --all")
    assert "cause: stop" in starter.wait().err
    box.start(f"--http-status 200,401 {start}")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_start_that_is_given_up_ends_its_job(box: Box, number: int) -> None:
    starter = box.launch("start --ready port --report report actor web")
    web = Actor("web")
    starter.signal(number)
    assert starter.wait().code == -number
    assert (box.report()["cause"], web.signals) == ("owner", ["TERM"])
    box.await_empty()


def test_a_start_hears_of_a_killed_service_process(box: Box) -> None:
    starter = box.launch("start --json --ready log:never actor web")
    web = Actor("web")
    (job,) = box.jobs()
    box.run("kill -KILL", service_above(web))
    assert starter.wait().error_code == "crashed"
    assert end_of(box, job)["cause"] == "crash"
    box.await_empty()


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ("--ready 8080", "expected a check"),
        ("--ready port:70000", "expected a port"),
        ("--ready log:(", "bad regular expression"),
        ("--health log:", "expected a regular expression"),
        ("--ready cmd:", "expected a command"),
        ("--ready https://example.com/", "NAME.localhost"),
        ("--ready unix:", "expected the path"),
        ("--ready http://localhost:x/", "expected a port"),
        ("--ready port --http-status 200", "needs an http:// check"),
        ("--ready http://localhost/ --http-status ok", "expected HTTP statuses"),
        ("--ready-timeout 1s", "needs --ready"),
        ("--health-retries 2", "need --health"),
        ("--health port --health-retries 0", "at least 1"),
        ("--health port --health-interval 0", "at least 10ms"),
        ("--restart on-failure:x", "expected no, on-failure"),
        ("--restart-delay 1s", "needs --restart"),
        ("--if-running reuse", "needs --name"),
        ("--port 0", "expected auto, or a port"),
        ("--size 80x24", "needs --pty"),
        ("--pty --size 80", "expected a size"),
        ("--pty --size 1x24", "from 2 to 1000"),
        ("--pty --size 80x1001", "from 2 to 1000"),
        ("--pty --stdin pipe", "contradicts"),
    ],
)
def test_a_bad_option_is_refused_before_anything_starts(box: Box, options: str, why: str) -> None:
    assert why in box.tenure(f"start {options} touch ran", code=2).complaint
    assert box.jobs("--all") == {}
    assert not Path("ran").exists()


def test_a_server_that_ignores_its_port_is_told_so(box: Box) -> None:
    failed = box.tenure("start --port 9000 --ready port --ready-timeout 3s actor web --port 8080", code=1)
    assert "it listens on 8080 and not on its $PORT, 9000" in failed.err
