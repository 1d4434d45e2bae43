"""Trees that are fast, deep or wide, and machines that have run out of something."""

import os
import resource
import signal
from pathlib import Path

import pytest

from support import Actor, Box, Channel, await_state, named, settle, until
from support.tracing import release, seize


@pytest.mark.parametrize("victim", ["front", "keeper"])
@pytest.mark.parametrize("grace", ["0", "100ms"])
def test_a_process_that_forks_and_exits_at_full_speed(box: Box, grace: str, victim: str) -> None:
    for round_ in range(3):
        held = Channel.of("pipe")
        script = f"actor hopper{round_} --detach --hop; exec actor leader{round_}"
        front = box.launch(f"run --grace {grace} --kill-wait 15s --report report -c", script, inherit=[held])
        leader = Actor(f"leader{round_}")
        os.kill(*((front.pid, signal.SIGTERM) if victim == "front" else (leader.keeper, signal.SIGKILL)))
        front.wait()
        assert box.report()["outcome"] == "empty"
        assert held.read_to_end() == "", "every hop inherits this pipe"
        assert Actor(f"hopper{round_}").events == ["ready"]


def test_a_fast_forker_is_not_mistaken_for_spared(box: Box) -> None:
    held = Channel.of("pipe")
    script = f"actor cache --detach {held.far}>&-; actor hopper --detach --hop"
    box.tenure("run --spare name:cache --grace 100ms --kill-wait 15s bash -c", script, inherit=[held])
    assert held.read_to_end() == ""
    assert Actor("cache").untouched


@pytest.mark.parametrize(("flags", "shape"), [("--grace 10m", ""), ("--grace 200ms --kill-wait 15s", "--deaf")])
@pytest.mark.parametrize("tree", ["--chain 1000", "--fan 999"])
def test_a_thousand_processes(box: Box, tree: str, flags: str, shape: str) -> None:
    front = box.launch(f"run {flags} --report report -c", f"actor last --detach {tree} {shape}; exec actor leader")
    Actor("leader")
    front.terminate()
    assert (box.report()["outcome"], box.report()["ended_total"]) == ("empty", 1000)
    assert named("extra") + named("last") == []


def test_a_front_that_is_far_behind_its_keeper_still_hears_the_end(box: Box) -> None:
    fans = "actor a --detach --fan 999; actor b --detach --fan 999; actor c --detach --fan 999"
    front = box.launch("run -w w --linger 0 --grace 10m -c", f"{fans}; exec actor leader --code 7")
    leader = Actor("leader")
    keeper = leader.keeper
    seize(front.pid)
    leader.quit()
    until(lambda: list((box.state / "done").glob("*")), "the job to end")
    await_state(keeper, "S")
    # So that the front finds the pipe empty before the keeper has filled it again.
    seize(keeper)
    release(front.pid)
    settle()
    release(keeper)
    assert (front.wait().code, front.err) == (7, "")


def test_more_members_than_descriptors(box: Box) -> None:
    script = "actor wide --detach --fan 200; actor deep --detach --chain 100"
    box.tenure("run --grace 10m --report report -c", script, limits={resource.RLIMIT_NOFILE: 40})
    assert box.report()["outcome"] == "empty"
    box.await_empty()


def test_a_keeper_that_can_open_nothing_more_leaks_nothing(box: Box) -> None:
    front = box.launch("run --grace 300ms -c 'actor member --detach --deaf --chain 5; exec actor leader'")
    keeper = Actor("leader").keeper
    used = {int(name) for name in os.listdir(f"/proc/{keeper}/fd")}
    lowest_free = min(set(range(len(used) + 1)) - used)
    box.run(f"prlimit --pid {keeper} --nofile={max(lowest_free, max(used) + 1)}")
    front.terminate()
    box.await_empty()


def test_a_keeper_that_can_allocate_nothing_more_leaks_nothing(box: Box) -> None:
    front = box.launch("run --grace 300ms -c 'actor member --detach --deaf --fan 500; exec actor leader'")
    box.run(f"prlimit --pid {Actor('leader').keeper} --as=1")
    front.terminate()
    box.await_empty()


@pytest.mark.root
def test_a_job_that_has_used_up_every_pid_still_ends(box: Box) -> None:
    front = box.launch(
        "run --grace 300ms --report report actor hog --deaf --fan 100", limits={resource.RLIMIT_NPROC: 30}
    )
    Actor("hog")
    until(lambda: 20 < len(named("extra")) < 30, "the children to take their name")
    front.terminate()
    assert box.report()["outcome"] == "empty"
    box.await_empty()


def starts_cleanly_or_not_at_all(box: Box, words: str, which: int, limit: int) -> bool:
    """Whether the command ran. Either way nothing may be left."""
    result = box.tenure(f"{words} --grace 200ms --linger 0 -c ': > ran; sleep 100 &'", limits={which: limit}, code=None)
    box.await_empty()
    ran = Path("ran").exists()
    Path("ran").unlink(missing_ok=True)
    assert ran or result.code != 0, f"at a limit of {limit}"
    if not ran and which != resource.RLIMIT_AS and result.err.startswith("tenure"):
        assert result.complaint
        assert result.code == (1 if words == "start" else 125), f"at a limit of {limit}: {result.err}"
    return ran


layouts = pytest.mark.parametrize("words", ["run", "run --spare name:nobody", "start"])


@layouts
def test_running_out_of_descriptors_at_each_step_of_the_start(box: Box, words: str) -> None:
    ran = [starts_cleanly_or_not_at_all(box, words, resource.RLIMIT_NOFILE, limit) for limit in [*range(4, 32), 64]]
    assert (ran[0], ran[-1]) == (False, True)


@pytest.mark.root
@layouts
def test_running_out_of_pids_at_each_step_of_the_start(box: Box, words: str) -> None:
    ran = [starts_cleanly_or_not_at_all(box, words, resource.RLIMIT_NPROC, limit) for limit in range(1, 8)]
    assert (ran[0], ran[-1]) == (False, True)


@layouts
def test_running_out_of_memory_at_each_step_of_the_start(box: Box, words: str) -> None:
    fails, works = 1 << 20, 256 << 20
    assert starts_cleanly_or_not_at_all(box, words, resource.RLIMIT_AS, works)
    while works - fails > 4096:  # closes in on the limits at which a start gets part of the way
        middle = (fails + works) // 2
        if starts_cleanly_or_not_at_all(box, words, resource.RLIMIT_AS, middle):
            works = middle
        else:
            fails = middle


@pytest.mark.parametrize("words", ["start", "start --while-exists .", "run --leftovers keep", "run --idle-timeout 1h"])
def test_an_idle_job_wakes_nobody(box: Box, words: str) -> None:
    box.launch(f"{words} actor leader")
    leader = Actor("leader")

    def switches() -> list[str]:
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in (leader.keeper, leader.guard)]
        return [line for status in statuses for line in status.splitlines() if "ctxt_switches" in line]

    def quiet_for_a_second() -> bool:
        before = switches()
        settle(1.1)
        return switches() == before

    settle()
    assert any(quiet_for_a_second() for _ in range(5))


def test_in_a_wide_job_the_children_of_those_that_term_kills_get_theirs_too(box: Box) -> None:
    script = "for i in $(seq 80); do sh -c 'sleep 100; :' & done; sh -c 'actor nested; :' & exec actor leader"
    front = box.launch("run --grace 10m --report report -c", script)
    nested, _ = Actor("nested"), Actor("leader")
    until(lambda: len(named("sleep")) == 80, "every sleep")
    front.terminate()
    assert nested.signals == ["TERM"]
    assert (box.report()["outcome"], box.report()["ended_total"]) == ("empty", 162)
