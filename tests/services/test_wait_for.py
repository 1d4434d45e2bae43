"""`wait --for`"""

import pytest

from support import Actor, Box, settle
from support.foreign import gateway_command
from support.services import contents


@pytest.mark.parametrize("check", ["port", "port:8080", "http://localhost/", "log:^up$", "cmd:test -e web.up"])
def test_it_returns_when_the_check_passes(box: Box, check: str) -> None:
    job = box.start("--port 8080 -c", f"until [ -e go ]; do sleep 0.02; done; echo up; {gateway_command(box)} web")
    waiter = box.launch("wait", job, "--for", check, cwd="/")
    settle()
    assert waiter.running
    box.write("go", "")
    assert waiter.wait().code == 0


def test_a_timeout_names_the_stranger_and_leaves_the_job(box: Box) -> None:
    box.bystander("stranger", "--port", 8080)
    job = box.start("actor web")
    assert "stranger (pid" in box.tenure("wait --for port:8080 --timeout 200ms", job, code=124).complaint
    assert Actor("web").untouched


def test_a_failing_command_is_not_run_in_a_tight_loop(box: Box) -> None:
    job = box.start("actor web")
    box.tenure("wait --timeout 1s --for 'cmd:echo >> tries; false'", job, code=124)
    assert 1 <= len(contents("tries")) <= 8


def test_a_hung_command_ends_at_the_timeout(box: Box) -> None:
    job = box.start("actor web")
    box.tenure("wait --timeout 1s --for 'cmd:actor check --deaf'", job, code=124)
    box.tenure("stop", job)
    box.await_empty()


@pytest.mark.parametrize("what", ["ready", "port", "log:up", "cmd:false"])
def test_a_job_that_ends_first_fails_the_wait(box: Box, what: str) -> None:
    box.launch("start --name web --ready port -c 'echo sorry; exec actor web --code 5'")
    web = Actor("web")
    waiter = box.launch("wait web --for", what)
    settle()
    web.quit()
    result = waiter.wait()
    assert result.code == 1
    assert "exit code 5" in result.err
    assert "sorry" in result.err


def test_the_log_of_an_ended_job_is_searched_to_its_end(box: Box) -> None:
    job = box.start("-c 'seq 100000; echo done'")
    box.tenure("wait", job)
    box.tenure("wait --for log:done", job)


def test_exit_is_the_leaders_and_end_the_whole_jobs(box: Box) -> None:
    job = box.start("--leftovers wait -c 'actor rest --detach; exit 6'")
    assert box.json("wait --for exit", job, code=6)["leader"]["code"] == 6
    box.tenure("wait --for end --timeout 100ms", job, code=124)
    Actor("rest").quit()
    box.tenure("wait", job, code=6)


def test_exit_is_seen_although_the_job_restarts(box: Box) -> None:
    job = box.start("--restart always --restart-delay 0 -c 'exit 6'")
    box.tenure("wait --for exit", job, code=6)


@pytest.mark.parametrize(("what", "why"), [("soon", "expected exit, end, ready"), ("log:[", "bad regular expression")])
def test_a_bad_condition_is_refused(box: Box, what: str, why: str) -> None:
    assert why in box.tenure("wait web --for", what, code=125).complaint
