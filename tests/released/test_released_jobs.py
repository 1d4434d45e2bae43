"""An upgrade with jobs running: one version starts them, and the other takes charge."""

import os
import signal
from dataclasses import dataclass
from typing import Any

import pytest

from support import Actor, Box, Terminal, await_state, released, until
from support.box import Result, Word
from support.services import await_start

pytestmark = released.needs_the_release

TREE = "actor daemon --detach; echo out; echo err >&2; exec actor leader"


@dataclass(frozen=True)
class Versions:
    box: Box
    starter: str
    manager: str

    def start(self, words: str, *args: Word) -> str:
        return self.box.run(f"{self.starter} start {words}", *args).out.strip()

    def manage(self, words: str, *args: Word, code: int = 0) -> Result:
        __tracebackhide__ = True
        return self.box.run(f"{self.manager} {words}", *args, code=code)

    def listed(self, job: str) -> Any:
        listing = self.manage("ls --all --json").json
        assert listing["warnings"] == []
        (info,) = [info for info in listing["jobs"] if info["job"] == job]
        return info

    def stop(self, job: str) -> Any:
        answer = self.manage("stop --json", job).json
        (report,) = answer["jobs"]
        assert (answer["outcome"], report["job"], report["outcome"]) == ("empty", job, "empty")
        self.box.await_empty()
        return report


@pytest.fixture(params=["released jobs", "today's jobs"])
def versions(box: Box, request: pytest.FixtureRequest) -> Versions:
    old = released.install(box)
    return Versions(box, old, "tenure") if request.param == "released jobs" else Versions(box, "tenure", old)


def test_a_job_is_listed_read_signalled_and_stopped(versions: Versions) -> None:
    job = versions.start("-w shop --name web --grace 10m -c", TREE)
    daemon, leader = Actor("daemon"), Actor("leader")
    info = versions.listed(job)
    assert (info["workspace"], info["name"], info["state"]) == ("shop", "web", "running")
    assert {member["pid"] for member in info["processes"]} == {daemon.pid, leader.pid}
    versions.manage("wait --for log:err", job)
    assert versions.manage("logs --json -w shop web").json["chunks"] == [
        {"stream": "stdout", "data": "out\n"},
        {"stream": "stderr", "data": "err\n"},
    ]
    versions.manage("signal", job, "USR1")
    leader.await_event("USR1")
    assert versions.stop(job)["cause"] == "stop"
    assert (leader.signals, daemon.signals) == (["USR1", "TERM"], ["TERM"])


def test_a_log_that_was_written_byte_by_byte_is_read_whole(box: Box, versions: Versions) -> None:
    job = versions.start("-c", "for byte in a b c d e f g h; do printf $byte; sleep 0.01; done; echo")
    versions.manage("wait", job)
    for cursor in range(9):
        assert versions.manage("logs", job, "--after", cursor).out == "abcdefgh\n"[cursor:]
    assert box.tenure("logs").out == f"{job} * started\n{job} | abcdefgh\n{job} * ended (exit code 0)\n"


def test_a_workspace_with_a_foreground_and_a_kept_job_is_stopped(box: Box, versions: Versions) -> None:
    box.run(f"{versions.starter} run -w shop --leftovers keep --owner none -- actor kept --detach")
    front = box.spawn(f"{versions.starter} run -w shop --on-end 'echo ran > hook' -c", TREE)
    members = [Actor(name) for name in ("kept", "daemon", "leader")]
    answer = versions.manage("stop --json -w shop").json
    assert [report["outcome"] for report in answer["jobs"]] == ["empty", "empty"]
    assert (front.wait().code, box.await_file("hook")) == (-signal.SIGTERM, "ran\n")
    assert [member.signals for member in members] == [["TERM"]] * 3
    box.await_empty()


@pytest.mark.parametrize("checks", ["", "--ready port --health port --restart on-failure"], ids=["plain", "service"])
def test_a_job_is_restarted(versions: Versions, checks: str) -> None:
    job = versions.start(f"--port auto {checks} -c", 'exec actor web --port "$PORT"')
    first = Actor("web")
    versions.manage("restart", job)
    second = await_start("web", 2)
    info = versions.listed(job)
    assert (first.signals, info["generation"], info["state"]) == (["TERM"], 2, "running")
    assert [(member["pid"], member["ports"]) for member in info["processes"]] == [(second, [info["port"]])]
    assert versions.manage("probe --json --check port", job).json["result"] == "healthy"
    versions.stop(job)


def test_a_service_that_restarts_itself_is_followed(versions: Versions) -> None:
    job = versions.start("--restart always --restart-delay 10m -- actor web --code 3")
    Actor("web").quit()
    until(lambda: versions.listed(job)["state"] == "backoff", "the back-off")
    versions.manage("restart", job)
    await_start("web", 2)
    assert versions.listed(job)["generation"] == 2
    versions.stop(job)


def test_a_name_is_refused_reused_and_replaced(versions: Versions) -> None:
    job = versions.start("--name web -- actor first")
    first, again = Actor("first"), "start --json --name web"
    assert versions.manage(f"{again} -- true", code=1).error_code == "name_taken"
    assert versions.manage(f"{again} --if-running reuse -- true").json["job"] == job
    successor = versions.manage(f"{again} --if-running replace -- actor second").json["job"]
    assert first.signals == ["TERM"]
    versions.stop(successor)


def test_a_job_is_paused_and_resumed(versions: Versions) -> None:
    job = versions.start("-- actor web")
    web = Actor("web")
    versions.manage("pause", job)
    await_state(web.pid, "T")
    assert versions.listed(job)["state"] == "paused"
    versions.manage("resume", job)
    await_state(web.pid, "S")
    versions.stop(job)


def test_a_terminal_is_typed_into_read_attached_to_and_restarted(box: Box, versions: Versions) -> None:
    job = versions.start("--pty -e 'PS1=$ ' -- bash --norc --noprofile")
    versions.manage(r"screen --until '^\$$'", job)
    versions.manage("send --enter", job, "echo $((6 * 7))")
    versions.manage("screen --until ^42$", job)

    terminal = Terminal(100)
    client = box.spawn(f"{versions.manager} attach", job, terminal=terminal)
    terminal.expect("42")
    terminal.send("echo $((7 * 8)) $COLUMNS\r")
    terminal.expect("56 100")
    terminal.send("\x10\x11")
    terminal.expect("detached")
    assert client.wait().code == 0

    versions.manage("restart", job)
    versions.manage("send --enter", job, "echo $((8 * 9))")
    versions.manage("screen --until 72$", job)
    versions.stop(job)
    assert "72" in versions.manage("screen", job).out


def test_a_pipe_is_written_to_and_closed(versions: Versions) -> None:
    job = versions.start("--stdin pipe -- tr a-z A-Z")
    versions.manage("send --enter --eof", job, "hello")
    versions.manage("wait", job)
    assert versions.manage("logs", job).out == "HELLO\n"


@pytest.mark.parametrize(
    ("options", "ending", "cause", "code"),
    [("", "exit 3", "exit", 3), ("--timeout 1s", "exec sleep 600", "timeout", 124)],
    ids=["exit", "timeout"],
)
def test_a_finished_record_is_read(
    box: Box, versions: Versions, options: str, ending: str, cause: str, code: int
) -> None:
    job = versions.start(f"--report report {options} -c", f"echo out; {ending}")
    written = box.report()
    box.await_empty()
    read = versions.manage("wait --json", job, code=code).json
    assert (read["cause"], read["outcome"]) == (cause, "empty")
    shared = read.keys() & written.keys()
    assert {key: read[key] for key in shared} == {key: written[key] for key in shared}
    assert (versions.listed(job)["state"], versions.manage("logs", job).out) == ("ended", "out\n")


def test_a_job_whose_guard_took_over_is_waited_for(box: Box, versions: Versions) -> None:
    job = versions.start("-c", TREE)
    os.kill(Actor("leader").keeper, signal.SIGKILL)
    box.await_empty()
    report = versions.listed(job)["report"]
    assert (report["cause"], report["outcome"]) == ("crash", "empty")


def test_a_crashed_job_is_recovered(box: Box, versions: Versions) -> None:
    job = versions.start("-c", TREE)
    daemon, leader, bystander = Actor("daemon"), Actor("leader"), box.bystander()
    box.crash(leader)
    (report,) = versions.manage("stop --json", job).json["jobs"]
    assert (report["cause"], report["reason"]) == ("crash", "recovered")
    box.await_empty(but=[bystander])
    assert (leader.signals, daemon.signals, bystander.untouched) == (["TERM"], ["TERM"], True)


def test_a_nested_job_gets_one_term_and_writes_its_report(box: Box, versions: Versions) -> None:
    box.spawn(f"{versions.manager} run -w outer --grace 10m -- {versions.starter} run --report report -c", TREE)
    daemon, leader = Actor("daemon"), Actor("leader")
    assert versions.manage("stop --json -w outer").json["outcome"] == "empty"
    assert (leader.signals, daemon.signals, box.report()["outcome"]) == (["TERM"], ["TERM"], "empty")
    box.await_empty()


def test_a_barrier_refuses_the_other_version(box: Box, versions: Versions) -> None:
    stop = box.spawn(f"{versions.manager} stop -w shop --then", "exec actor then")
    then = Actor("then")
    assert box.run(f"{versions.starter} start --json -w shop -- true", code=1).error_code == "stopping"
    then.quit()
    assert stop.wait().code == 0


def test_a_token_still_names_its_process(box: Box, versions: Versions) -> None:
    stranger = box.bystander()
    token = box.run(f"{versions.starter} find -q --pid", stranger.pid).out.strip()
    assert versions.manage("stop --json --process", token).json["outcome"] == "empty"
    assert stranger.signals == ["TERM"]


def test_a_workspace_covers_the_jobs_of_both_versions(versions: Versions) -> None:
    box = versions.box
    theirs, other = versions.start("-w shop --name web actor theirs"), versions.start("-w other actor other")
    own = versions.manage("start -w shop actor own").out.strip()
    actors = [Actor(name) for name in ("theirs", "own", "other")]
    assert {info["job"] for info in versions.manage("ls -w shop --json").json["jobs"]} == {theirs, own}
    assert versions.manage("start -w shop --name web --json true", code=1).error_code == "name_taken"
    answer = versions.manage("stop -w shop --json").json
    assert {report["job"]: report["outcome"] for report in answer["jobs"]} == {theirs: "empty", own: "empty"}
    assert [actor.signals for actor in actors] == [["TERM"], ["TERM"], []]
    assert versions.manage("wait -w shop web --json", code=143).json["job"] == theirs
    assert list(box.jobs()) == [other]


def test_a_released_job_with_no_fifo_is_stopped(box: Box) -> None:
    job = box.run(f"{released.install(box)} start actor leader").out.strip()
    leader = Actor("leader")
    (box.state / "fifo" / job).unlink()
    assert (box.json("stop", job)["outcome"], leader.signals) == ("empty", ["TERM"])


def test_the_release_reads_and_stops_jobs_with_todays_fields(box: Box) -> None:
    versions = Versions(box, "tenure", released.install(box))
    outer = versions.start("--label team=red --spare named -c", "tenure start --name db actor db; exec actor leader")
    box.spawn("tenure wrap claude server -- actor server")
    db, server = Actor("db"), Actor("server")
    Actor("leader")
    assert versions.manage("stop --json", outer).json["outcome"] == "spared"
    assert versions.listed(outer)["report"]["outcome"] == "spared"
    assert db.untouched and server.untouched
    assert len(versions.manage("stop --json -w .").json["jobs"]) == 2
    box.await_empty()


def test_a_named_job_of_the_release_is_ended_whole(box: Box) -> None:
    box.tenure("run --spare named --report report", released.install(box), "start", "--name", "db", "actor", "db")
    assert box.report()["outcome"] == "empty"
    box.await_empty()
