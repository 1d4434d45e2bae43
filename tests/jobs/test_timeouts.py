"""`--timeout` and `--idle-timeout`."""

import time

import pytest

from support import Actor, Box, Channel, Terminal, settle


def test_a_timeout_is_124_even_if_the_leader_then_exits_cleanly(box: Box) -> None:
    began = time.monotonic()
    box.tenure("run --timeout 1.5s --report report actor leader --slow 1", code=124)
    assert Actor("leader").await_event("TERM") >= began + 1.5
    assert (box.report()["cause"], box.report()["leader"]["code"]) == ("timeout", 0)


def test_a_quick_command_does_not_wait_for_its_timeouts(box: Box) -> None:
    box.tenure("run --timeout 10m --idle-timeout 10m -c 'exit 3'", code=3)


def test_a_timeout_shorter_than_the_start(box: Box) -> None:
    box.tenure("run --timeout 1ms -c 'setsid sleep 100 & sleep 100'", code=124)
    box.await_empty()


def test_children_that_hold_stdout_and_ignore_term_do_not_hold_the_caller(box: Box) -> None:
    out = Channel.of("pipe")
    script = "trap '' TERM; printf 'so far'; setsid sleep 100 & sleep 100"
    front = box.launch("run --timeout 1s --grace 100ms -c", script, stdout=out)
    assert out.read_to_end() == "so far"
    assert front.wait().code == 124


def test_the_timeout_covers_waiting_for_leftovers(box: Box) -> None:
    box.tenure("run --timeout 1s --leftovers wait --report report -c 'sleep 100 &'", code=124)
    assert (box.report()["cause"], box.report()["outcome"]) == ("timeout", "empty")


def test_the_timeout_does_not_take_over_a_stop(box: Box) -> None:
    front = box.launch("run --timeout 2s --grace 10m --report report actor leader --deaf")
    leader = Actor("leader")
    front.signal(15)
    settle(2.2)
    leader.quit()
    assert (front.wait().code, box.report()["cause"]) == (0, "signal")


def test_silence_ends_the_job(box: Box) -> None:
    result = box.tenure("run --idle-timeout 1s --report report -c 'echo out; echo err >&2; sleep 100'", code=124)
    assert (result.out, result.err.splitlines()[0]) == ("out\n", "err")
    assert (box.report()["cause"], box.report()["outcome"]) == ("idle", "empty")


@pytest.mark.parametrize("stream", [1, 2])
def test_output_on_either_stream_holds_the_idle_timeout_off(box: Box, stream: int) -> None:
    result = box.tenure("run --idle-timeout 2s -c", f"for n in $(seq 25); do printf . >&{stream}; sleep 0.1; done")
    assert result.out + result.err == "." * 25


def test_idle_timeout_on_a_terminal(box: Box) -> None:
    terminal = Terminal()
    front = box.launch("run --idle-timeout 1s -c 'echo shown; sleep 100'", terminal=terminal)
    terminal.expect("shown")
    assert front.wait().code == 124


def test_idle_timeout_of_a_background_job(box: Box) -> None:
    job = box.start("--idle-timeout 200ms sleep 100")
    assert box.json("wait", job, code=124)["cause"] == "idle"
