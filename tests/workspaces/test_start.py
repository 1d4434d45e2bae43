"""`tenure start`."""

import os
import signal
from pathlib import Path

import pytest

from support import Actor, Box, Channel, Terminal, named, settle


def test_the_id_is_printed_once_the_command_runs(box: Box) -> None:
    out = Channel.of("pipe")
    starter = box.launch("start sleep 100", stdout=out, stderr=out)
    (job,) = out.read_to_end().splitlines()
    assert len(named("sleep")) == 1
    assert starter.wait().code == 0
    assert box.jobs()[job]["state"] == "running"


def test_json(box: Box) -> None:
    answer = box.tenure("start --json -c 'echo $TENURE_JOB > id'").json
    assert (answer["version"], answer["job"]) == (1, box.await_file("id").strip())


def test_the_job_has_its_own_session_and_no_input(box: Box) -> None:
    terminal = Terminal()
    starter = box.launch("start -c 'cat; exec actor leader'", terminal=terminal)
    leader = Actor("leader")
    assert starter.wait().code == 0
    assert leader.stat.session != starter.pid
    terminal.close()
    settle()
    assert leader.untouched


def test_the_job_outlives_a_kill_of_its_starters_group(box: Box) -> None:
    caller = box.spawn("sh -c 'tenure start actor leader; exec actor caller'")
    leader = Actor("leader")
    Actor("caller")
    os.killpg(caller.pid, signal.SIGKILL)
    settle()
    assert leader.untouched


@pytest.mark.parametrize(("words", "cause"), [("absent", "absent"), ("-C nowhere true", "nowhere"), ("/etc", "/etc")])
def test_a_command_that_cannot_start(box: Box, words: str, cause: str) -> None:
    assert cause in box.tenure(f"start {words}", code=1).complaint
    assert box.tenure(f"start --json {words}", code=1).error_code
    box.await_empty()
    assert box.jobs() == {}


@pytest.mark.parametrize(
    ("words", "cause"), [("", "command"), ("--grace soon true", "soon"), ("--log-size x true", "x")]
)
def test_bad_usage(box: Box, words: str, cause: str) -> None:
    assert cause in box.tenure(f"start {words}", code=2).complaint.lower()
    assert box.tenure(f"start --json {words}", code=2).error_code


def test_a_command_that_fails_at_once_was_still_started(box: Box) -> None:
    box.tenure("wait", box.start("-c 'exit 3'"), code=3)


def test_it_takes_the_options_of_run(box: Box) -> None:
    inner = box.mkdir("inner")
    job = box.start(f"-C inner -e A=b --timeout 1s --report {box.dir}/report -c 'echo $PWD $A; sleep 100'")
    assert (box.report()["job"], box.report()["cause"]) == (job, "timeout")
    assert box.tenure("logs", job).out == f"{inner} b\n"


def test_leftovers_of_a_background_job_are_ended(box: Box) -> None:
    box.tenure("wait", box.start("actor daemon --detach"))
    assert Actor("daemon").signals == ["TERM"]


def test_owner_parent_is_the_caller_of_start(box: Box) -> None:
    box.spawn("sh -c 'tenure start --owner parent --report report actor leader; exec actor caller'")
    leader, caller = Actor("leader"), Actor("caller")
    settle()
    assert leader.untouched
    caller.quit()
    assert box.report()["cause"] == "owner"


def test_the_job_survives_the_binary_being_replaced(box: Box) -> None:
    box.write("old-tenure", Path("/tmp/bin/tenure").read_bytes(), 0o755)
    job = box.run("./old-tenure start --on-end 'echo ran > hook' actor leader").out.strip()
    Path("old-tenure").unlink()
    assert box.json("stop", job)["outcome"] == "empty"
    assert box.await_file("hook") == "ran\n"


def test_a_name_in_place_of_the_program_gets_a_hint(box: Box) -> None:
    complaint = box.tenure("start web -- sleep 5", code=None).complaint
    assert "cannot run web" in complaint and "`tenure start --name web -- COMMAND`" in complaint
    for words in ("web 5", "./web -- 5", "--name api web -- 5"):
        assert box.tenure(f"start {words}", code=None).complaint.endswith("No such file or directory\n")
