"""`tenure wait` and `tenure signal`."""

import os
import signal

import pytest

from support import Actor, Box, settle


def test_every_waiter_gets_the_report_and_the_leaders_code(box: Box) -> None:
    job = box.start("--leftovers wait --report report -c 'actor member --detach; exec actor leader --code 5'")
    waiters = [box.launch("wait --json", job) for _ in range(5)]
    Actor("leader").quit()
    settle()
    assert all(waiter.running for waiter in waiters)
    Actor("member").quit()
    assert [(result.code, result.json) for result in (w.wait() for w in waiters)] == [(5, box.report())] * 5


def test_a_finished_job_answers_by_id_and_by_name(box: Box) -> None:
    box.tenure("run -w w --name build --report report -c 'exit 7'", code=7)
    assert box.json("wait", box.report()["job"], code=7) == box.json("wait -w w build", code=7) == box.report()


def test_a_leader_that_was_killed_is_no_success(box: Box) -> None:
    assert box.tenure("wait", box.start("-c 'kill -USR1 $$'"), code=None).code in (-signal.SIGUSR1, 138)


def test_a_timeout_is_124(box: Box) -> None:
    box.tenure("wait", box.start("--timeout 100ms sleep 100"), code=124)


def test_a_killed_waiter_leaves_the_job_alone(box: Box) -> None:
    waiter = box.launch("wait", box.start("actor leader"))
    leader = Actor("leader")
    settle()
    waiter.terminate()
    settle()
    assert leader.untouched


def test_waiting_through_a_keepers_crash(box: Box) -> None:
    waiter = box.launch("wait --json", box.start("actor leader --slow 300"))
    leader = Actor("leader")
    settle()
    os.kill(leader.keeper, signal.SIGKILL)
    result = waiter.wait()
    assert (result.code, result.json["cause"], result.json["outcome"], leader.alive) == (125, "crash", "empty", False)


def test_a_waiter_is_answered_when_guard_and_keeper_both_die(box: Box) -> None:
    waiter = box.launch("wait", box.start("actor leader"))
    leader = Actor("leader")
    settle()
    box.crash(leader)
    result = waiter.wait()
    assert result.code == 125
    assert "unverified" in result.err


@pytest.mark.parametrize(("words", "code"), [("wait absent", 125), ("signal absent TERM", 1), ("logs absent", 1)])
def test_an_unknown_job(box: Box, words: str, code: int) -> None:
    assert "absent" in box.tenure(words, code=code).complaint
    assert box.tenure(f"{words} --json", code=code).error_code == "no_such_job"


@pytest.mark.parametrize("spelling", ["USR1", "SIGUSR1", "usr1", str(signal.SIGUSR1.value)])
def test_signal_reaches_only_the_leader(box: Box, spelling: str) -> None:
    box.start("-w w --name web -c 'actor member --background; exec actor leader'")
    leader = Actor("leader")
    box.tenure("signal -w w web", spelling)
    leader.await_event("USR1")
    settle(0.1)
    assert (leader.signals, Actor("member").signals) == (["USR1"], [])


def test_members_reaches_everyone_once(box: Box) -> None:
    bystander = box.bystander()
    job = box.start("-c 'actor daemon --detach --chain 3; actor child & exec actor leader'")
    members = [Actor(name) for name in ("daemon", "child", "leader")]
    box.json("signal --members", job, "HUP")
    for member in members:
        member.await_event("HUP")
    settle()
    assert [member.signals for member in members] == [["HUP"]] * 3
    assert bystander.untouched


def test_term_by_signal_is_not_a_stop(box: Box) -> None:
    job = box.start("--grace 0 actor leader --deaf")
    leader = Actor("leader")
    box.tenure("signal", job, "TERM")
    leader.await_event("TERM")
    settle()
    assert leader.alive
    assert box.jobs()[job]["state"] == "running"


@pytest.mark.parametrize("name", ["NOPE", "999", ""])
def test_a_bad_signal(box: Box, name: str) -> None:
    job = box.start("actor leader")
    complaint = box.tenure("signal", job, name, code=2).complaint
    assert name in complaint
    assert "signal" in complaint.lower()


def test_signalling_a_finished_job_fails(box: Box) -> None:
    job = box.start("true")
    box.tenure("wait", job)
    assert job in box.tenure("signal", job, "TERM", code=1).complaint


def test_signalling_a_leader_that_is_gone_reaches_no_one_else(box: Box) -> None:
    box.tenure("run --leftovers keep --report report actor server --detach")
    job, server = box.report()["job"], Actor("server")
    assert "leader" in box.tenure("signal", job, "USR1", code=1).complaint
    box.tenure("signal --members", job, "USR2")
    server.await_event("USR2")
    assert server.signals == ["USR2"]


def test_many_signals_at_once_are_all_answered(box: Box) -> None:
    job = box.start("actor leader")
    Actor("leader")
    senders = [box.launch("signal", job, "USR1") for _ in range(60)]
    assert [sender.wait().err for sender in senders] == [""] * 60
