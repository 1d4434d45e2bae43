"""What happens to members when the leader exits: `--leftovers end` and `wait`, and `--linger`."""

import time

import pytest

from support import Actor, Box, Channel, await_gone, settle


def test_workers_of_a_successful_runner_are_ended_and_reported(box: Box) -> None:
    result = box.tenure("run --grace 10m --report report -c 'actor one --background; actor two --detach'")
    workers, report = [Actor("one"), Actor("two")], box.report()
    assert (result.out, result.err) == ("", "")
    assert not any(worker.alive for worker in workers)
    assert sorted((p["pid"], p["name"], p["signal"]) for p in report["ended"]) == [
        (worker.pid, worker.name, "TERM") for worker in workers
    ]
    assert (report["cause"], report["ended_total"]) == ("exit", 2)


def test_a_member_may_finish_by_itself_while_lingering(box: Box) -> None:
    front = box.launch("run --linger 10m --report report -c 'actor helper --background; exec actor leader'")
    helper = Actor("helper")
    Actor("leader").quit()
    settle(0.5)
    helper.speak()
    helper.await_event("wrote")
    helper.quit()
    assert front.wait().out == "helper speaks\n"
    assert (helper.signals, box.report()["ended"]) == ([], [])


def test_the_default_linger_is_a_quarter_second(box: Box) -> None:
    box.launch("run -c 'actor helper --background; exec actor leader'")
    leader, asked = Actor("leader"), time.monotonic()
    leader.quit()
    assert Actor("helper").await_event("TERM") >= asked + 0.25


def test_no_linger(box: Box) -> None:
    box.tenure("run --linger 0 --leftovers end -c 'actor helper --background'")
    assert Actor("helper").signals == ["TERM"]


def test_term_cuts_the_linger_short(box: Box) -> None:
    front = box.launch("run --linger 10m -c 'actor helper --background; exec actor leader --code 4'")
    Actor("leader").quit()
    assert front.terminate().code == 4
    assert Actor("helper").signals == ["TERM"]


def test_wait_returns_the_leaders_status_after_the_last_member(box: Box) -> None:
    script = "actor one --detach --code 1; actor two --detach --code 2; exec actor leader --code 5"
    front = box.launch("run --leftovers wait --linger 0 --report report -c", script)
    Actor("leader").quit()
    Actor("one").quit()
    settle()
    assert front.running
    assert Actor("two").untouched
    Actor("two").quit()
    assert front.wait().code == 5
    assert (box.report()["outcome"], box.report()["ended_total"]) == ("empty", 0)


def test_term_ends_the_members_being_waited_for(box: Box) -> None:
    front = box.launch("run --leftovers wait --grace 10m -c 'actor member --detach; exec actor leader'")
    Actor("leader").quit()
    front.terminate()
    await_gone(Actor("member").pid)
    assert Actor("member").signals == ["TERM"]


def test_the_leaders_status_is_not_lost_among_its_orphans(box: Box) -> None:
    for _ in range(10):
        box.tenure("run --leftovers wait -c 'for n in 1 2 3 4 5 6 7 8; do (exit 0) & done; exit 7'", code=7)


def test_keep_lets_a_helper_copy_the_last_output(box: Box) -> None:
    out = Channel.of("pipe")
    script = "exec > >(sleep 0.2; tee log); echo x"
    front = box.launch("run --leftovers keep --linger 10m --report report bash -c", script, stdout=out)
    assert (out.read_to_end(), front.wait().code, box.report()["outcome"]) == ("x\n", 0, "empty")


@pytest.mark.parametrize("flag", ["--timeout", "--idle-timeout"])
def test_no_timeout_ends_members_that_linger_to_be_kept(box: Box, flag: str) -> None:
    box.tenure(f"run --leftovers keep --linger 2s {flag} 1.5s --report report actor member --detach")
    assert (box.report()["outcome"], Actor("member").untouched) == ("kept", True)
