"""Faults that once broke a promise."""

from errno import EPERM
from pathlib import Path

import pytest

from faults.catalogue import Fault
from faults.scenarios import Bench
from support import Actor, Box, until

FOUND = {
    "a limit that cannot be read": ("run", "0 prlimit64 * 1 EPERM"),
    "a stop that the keeper never heard of": ("spare", "0 write pipe:* 1 ENOMEM"),
    "a gate that never opened": ("start", "2 write pipe:* 4 ENOMEM"),
    "a front that was never released": ("start", "2 write pipe:* 6 ENOMEM"),
    "a service that was said to have died": ("service", "1 write pipe:* 1 ENOMEM"),
    "a drain that cannot be forked": ("spare", "2 clone * 3 EAGAIN"),
    "a request that was tried only once": ("stop", "0 openat fifo/* 1 ENFILE"),
    "a record that a dying guard left without its leader": ("takeover", "0 write /tmp/tenure-*/live/* 2 KILL"),
    "a state directory that passed for empty": ("stop", "0 open /tmp/tenure-* 2 ENFILE"),
    "a state directory that passed for another's": ("recovery", "0 open /tmp/tenure-* 2 EACCES"),
}


@pytest.mark.parametrize("what", FOUND)
def test_it_breaks_no_promise_now(box: Box, what: str) -> None:
    scenario, fault = FOUND[what]
    assert Bench(box).attempt(scenario, Fault.parse(fault)), "the fault did not happen"


def test_a_guard_that_cannot_leave_the_session_fails_the_start(box: Box) -> None:
    result = box.run(f"sabotage --log calls --process 1 --call setsid --error {EPERM} tenure start touch ran", code=1)
    assert "guard" in result.complaint
    box.await_empty()
    assert not Path("ran").exists()


def test_relayed_output_that_cannot_be_written_is_owned_up_to(box: Box) -> None:
    front = box.spawn("sh -c 'exec tenure run --idle-timeout 10m --report report actor leader >/dev/full 2>&1'")
    leader = Actor("leader")
    until(lambda: leader.speak() or "write-failed" in leader.events, "the relay to give the stream up")
    leader.quit()
    assert (front.wait().code, box.report()["truncated"]) == (0, True)


def test_a_start_that_cannot_print_the_id_says_that_the_job_runs(box: Box) -> None:
    result = box.run("sh -c 'tenure start actor leader >/dev/full'", code=1)
    (job,) = box.jobs()
    assert f"job {job} is running" in result.complaint
    assert Actor("leader").untouched
