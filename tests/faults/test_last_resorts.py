"""A member that KILL cannot end, and a last holder that runs out of memory."""

import os
import select
import signal
import struct
from pathlib import Path

import pytest

from support import PATIENCE, Actor, Box, named
from support.isolation import mount


class DeadEnd:
    """A FUSE file system that takes a request and never answers. From then on, not even KILL ends the asker."""

    def __init__(self, box: Box, path: str) -> None:
        self._device = os.open("/dev/fuse", os.O_RDWR)
        options = f"fd={self._device},rootmode=40000,user_id=0,group_id=0,allow_other"
        mount("dead-end", box.mkdir(path), "fuse", options=options)
        (request,) = struct.unpack_from("=Q", self.take_request(), 8)
        version = struct.pack("=II56x", 7, 31)
        os.write(self._device, struct.pack("=IiQ", 16 + len(version), 0, request) + version)

    def take_request(self) -> bytes:
        assert select.select([self._device], [], [], PATIENCE)[0], "nothing was asked of the file system"
        return os.read(self._device, 1 << 21)

    def give_up(self) -> None:
        os.close(self._device)


@pytest.mark.root
@pytest.mark.skipif(not Path("/dev/fuse").exists(), reason="needs /dev/fuse")
def test_a_member_that_is_stuck_in_the_kernel_is_a_survivor_until_it_comes_out(box: Box) -> None:
    dead_end = DeadEnd(box, "/tmp/dead-end")
    script = "stat /tmp/dead-end/file & actor other --detach; exec actor leader"
    front = box.launch("run --linger 0 --grace 0 --kill-wait 1s --report report -c", script)
    dead_end.take_request()
    (stuck,) = named("stat")
    Actor("leader").quit()
    result, report = front.wait(), box.report()
    assert (result.code, report["outcome"]) == (125, "survivors")
    assert report["survivors"] == [{"pid": stuck, "name": "stat", "reason": "uninterruptible"}]
    assert f"stat ({stuck}, uninterruptible)" in result.complaint
    assert not Actor("other").alive
    assert list(box.jobs()) == [report["job"]]
    assert box.json("stop --all", code=1)["outcome"] == "survivors"

    dead_end.give_up()
    box.await_empty()
    assert (box.jobs(), box.json("wait", report["job"])["outcome"]) == ({}, "empty")


@pytest.mark.parametrize("victim", ["keeper", "guard"])
def test_the_last_holder_kills_every_member_before_it_aborts(box: Box, victim: str) -> None:
    # With no spare heap, the buffer for the job's first output has to come from the kernel.
    tight = {"GLIBC_TUNABLES": "glibc.malloc.top_pad=0:glibc.malloc.mmap_threshold=16384"}
    script = "actor daemon --detach --deaf --chain 3 --fan 2; exec actor leader --deaf"
    box.start("--grace 10m -c", script, env=tight)
    leader, bystander = Actor("leader"), box.bystander()
    os.kill(getattr(leader, victim), signal.SIGKILL)
    leader.await_event("TERM")
    box.run(f"prlimit --data=4096 --pid {leader.keeper}")
    leader.speak()
    box.await_empty(but=[bystander])
    assert (Actor("daemon").signals, bystander.untouched) == ([], True)
    # It had no memory to write a report with, so nothing is claimed.
    assert [(job["outcome"], job["reason"]) for job in box.json("gc")["jobs"]] == [("unverified", "recovered")]
