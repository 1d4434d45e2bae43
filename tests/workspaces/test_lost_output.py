"""A reader is told of output that could not be stored, or was deleted."""

import re
import shutil
from pathlib import Path

import pytest

from machines.kinds import fill_disk, small_disk
from support import Actor, Box, rpc, until

LINE = "leader speaks\n"
either_writer = pytest.mark.parametrize(("option", "length"), [("", len(LINE)), ("--pty", len(LINE) + 1)])


@either_writer
def test_what_a_full_disk_refused_is_counted_though_nothing_follows(box: Box, option: str, length: int) -> None:
    small_disk(box)
    job = box.start(f"{option} actor leader")
    leader = Actor("leader")
    fill_disk()
    leader.speak()
    answer = box.json("logs --wait 10m", job)
    assert (answer["chunks"], answer["dropped_bytes"], answer["closed"]) == ([], length, False)
    leader.speak()
    leader.await_event("wrote", 2)
    leader.quit()
    box.tenure("wait", job)
    assert f"{2 * length} bytes of output are no longer in the log" in box.tenure("logs", job).err
    answer = box.json(f"logs --after {length}", job)
    assert (answer["dropped_bytes"], answer["cursor"], answer["closed"]) == (length, 2 * length, True)


def test_what_was_stored_and_what_was_lost_add_up(box: Box) -> None:
    small_disk(box)
    job = box.start("head -c 3000000 /dev/zero")
    box.tenure("wait", job)
    for words in ("logs", "logs -f"):
        result = box.tenure(words, job)
        lost = sum(map(int, re.findall(r"(\d+) bytes", result.err)))
        assert 0 < len(result.out) == 3_000_000 - lost < 3_000_000
    reads = list(rpc.Served(box).reads(job))
    assert (reads[-1]["cursor"], sum(read["dropped_bytes"] for read in reads)) == (3_000_000, lost)


def test_the_deleted_log_of_a_finished_job_is_not_an_empty_one(box: Box) -> None:
    job = box.start("echo hello")
    box.tenure("wait", job)
    shutil.rmtree(box.state / "logs")
    assert "6 bytes of output are no longer in the log" in box.tenure("logs", job).err
    assert "6 bytes of output are no longer in the log" in box.tenure("logs -n 5", job).err


@either_writer
def test_after_a_wipe_the_loss_is_told_and_the_log_goes_on(box: Box, option: str, length: int) -> None:
    job = box.start(f"{option} actor leader")
    leader, follower = Actor("leader"), box.launch("logs -f --plain", job)
    leader.speak()
    until(lambda: follower.out == LINE, "the first line")
    until(lambda: "output_bytes" in Path(box.state / "live" / job).read_text(), "the record to count it")
    shutil.rmtree(box.state)
    assert f"{length} bytes of output are no longer in the log" in box.tenure("logs", job).err
    leader.speak()
    until(lambda: follower.out == 2 * LINE, "the second line")
    answer = box.json("logs --plain", job)
    assert ([chunk["data"] for chunk in answer["chunks"]], answer["dropped_bytes"]) == ([LINE], length)
    leader.quit()
    assert (follower.wait().code, follower.err) == (0, "")
