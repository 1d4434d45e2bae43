"""Output that passes through the front, because something may outlive it."""

import os
import random
import signal

import pytest

from support import Actor, Box, Channel, Terminal, settle

relaying = pytest.mark.parametrize("flags", ["--spare sessions", "--leftovers keep", "--idle-timeout 10m"])


@relaying
@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_bytes_arrive_and_end_of_file_follows(box: Box, flags: str, kind: str) -> None:
    data = os.fsdecode(random.Random(1).randbytes(3 << 20))
    box.write("data", data)
    out, err = Channel.of(kind), Channel.of(kind)
    script = "actor daemon --detach; cat data; printf complaint >&2"
    front = box.launch(f"run {flags} --report report -c", script, stdout=out, stderr=err)
    unchanged = out.read_to_end() == data
    assert unchanged
    assert (err.read_to_end(), front.wait().code, box.report()["truncated"]) == ("complaint", 0, False)


@relaying
def test_one_file_for_both_streams_keeps_their_order(box: Box, flags: str) -> None:
    both = Channel.of("pipe")
    box.launch(f"run {flags} -c 'for n in $(seq 500); do echo o$n; echo e$n >&2; done'", stdout=both, stderr=both)
    assert both.read_to_end().split() == [f"{stream}{n}" for n in range(1, 501) for stream in "oe"]


@pytest.mark.parametrize("flags", ["--spare sessions", "--leftovers keep"])
def test_files_and_terminals_are_not_relayed(box: Box, flags: str) -> None:
    assert box.tenure(f"run {flags} -c 'test -f /dev/stdout && echo file'").out == "file\n"
    terminal = Terminal()
    box.launch(f"run {flags} -c 'test -t 1 && test -t 2 && echo terminal'", terminal=terminal)
    terminal.expect("terminal")


def test_a_plain_run_is_not_relayed(box: Box) -> None:
    out = Channel.of("pipe")
    box.launch("run readlink /proc/self/fd/1", stdout=out)
    assert out.read_to_end().strip() == os.readlink(f"/proc/self/fd/{out.near}")


@relaying
@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_a_reader_that_leaves_gives_the_writer_sigpipe(box: Box, flags: str, kind: str) -> None:
    out = Channel.of(kind)
    front = box.launch(f"run {flags} yes", stdout=out)
    out.expect("y\n")
    out.close()
    result = front.wait()
    assert (result.code, result.err) == (-signal.SIGPIPE, "")


@relaying
def test_losing_one_stream_leaves_the_other(box: Box, flags: str) -> None:
    out, err = Channel.of("pipe"), Channel.of("pipe")
    front = box.launch(f"run {flags} -c 'yes; echo $? >&2'", stdout=out, stderr=err)
    out.expect("y\n")
    out.close()
    assert (err.read_to_end(), front.wait().code) == ("141\n", 0)


@relaying
def test_a_slow_reader_loses_nothing_when_the_job_ends_by_itself(box: Box, flags: str) -> None:
    out = Channel.of("pipe")
    out.fill()
    script = "printf 'last words'; exec actor leader"
    front = box.launch(f"run {flags} --grace 100ms --kill-wait 100ms --report report -c", script, stdout=out)
    Actor("leader").quit()
    settle(0.7)
    assert out.read_to_end().strip() == "last words"
    assert (front.wait().code, box.report()["truncated"]) == (0, False)


@relaying
@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_a_stalled_reader_cannot_hold_up_a_stop(box: Box, flags: str, kind: str) -> None:
    out = Channel.of(kind)
    out.fill()
    front = box.launch(f"run {flags} --grace 300ms --report report -c 'echo unread; exec actor leader'", stdout=out)
    Actor("leader")
    front.terminate()
    assert (box.report()["outcome"], box.report()["truncated"]) == ("empty", True)
    box.await_empty()


@relaying
def test_a_stalled_reader_cannot_hold_up_a_timeout(box: Box, flags: str) -> None:
    box.tenure(f"run {flags} --timeout 1s --grace 200ms --report report yes", stdout=Channel.of("pipe"), code=124)
    assert box.report()["truncated"] is True


def test_a_caller_whose_pipe_does_not_block_loses_nothing(box: Box) -> None:
    out = Channel.of("pipe")
    os.set_blocking(out.far, False)
    box.launch("run --spare sessions head -c 2000000 /dev/zero", stdout=out)
    settle()
    assert len(out.read_to_end()) == 2_000_000


@pytest.mark.parametrize("flags", ["--spare sessions", "--leftovers keep"])
def test_a_daemon_that_never_stops_writing_does_not_hold_the_front(box: Box, flags: str) -> None:
    out = Channel.of("pipe")
    script = "setsid sh -c 'echo > up; exec timeout 60 yes' & until [ -e up ]; do sleep 0.01; done; echo done"
    box.spawn("sh -c", f'tenure run {flags} -c "$0" | grep -c done', script, stdout=out)
    assert out.read_to_end() == "1\n"


TURNS = "for n in $(seq 500); do echo o$n; echo e$n >&2; done"
IN_ORDER = "".join(f"o{n}\ne{n}\n" for n in range(1, 501))


@pytest.mark.parametrize("flags", ["", "--leftovers keep", "--idle-timeout 10m"])
def test_merged_output_is_all_on_stdout_and_in_order(box: Box, flags: str) -> None:
    result = box.tenure(f"run --merge-output {flags} -c", TURNS)
    assert (result.out, result.err) == (IN_ORDER, "")


@pytest.mark.parametrize("flags", ["", "--stdin pipe"])
def test_a_merged_log_is_one_stream(box: Box, flags: str) -> None:
    job = box.start(f"--merge-output {flags} -c", TURNS)
    box.tenure("wait", job)
    assert box.json("logs", job)["chunks"] == [{"stream": "stdout", "data": IN_ORDER}]


def test_merging_leaves_tenures_own_messages_on_stderr(box: Box) -> None:
    absent = box.tenure("run --merge-output absent", code=127)
    assert (absent.out, "cannot run absent" in absent.complaint) == ("", True)
    assert "needs a stdout" in box.run("sh -c 'tenure run --merge-output touch ran >&-'", code=125).complaint
    assert not (box.dir / "ran").exists()
