"""Kernels and sandboxes that refuse a feature."""

import os
import signal

import pytest

from support import Actor, Box, settle

errors = pytest.mark.parametrize("error", ["EPERM", "ENOSYS"])


def test_a_whole_life_without_sockets(box: Box) -> None:
    tenure = "without sockets EPERM tenure"
    job = box.run(f"{tenure} start -c 'echo hello; actor daemon --detach; exec actor leader'").out.strip()
    leader = Actor("leader")
    assert job in box.run(f"{tenure} ls").out
    box.run(f"{tenure} signal {job} USR1")
    leader.await_event("USR1")
    assert box.run(f"{tenure} stop {job} --json").json["outcome"] == "empty"
    assert box.run(f"{tenure} logs {job}").out == "hello\n"
    assert box.run(f"{tenure} run --idle-timeout 1m echo relayed").out == "relayed\n"
    box.await_empty()


@errors
def test_without_pidfds_a_deep_tree_still_ends(box: Box, error: str) -> None:
    script = "actor polite --detach --chain 5; actor stubborn --detach --chain 5 --deaf"
    box.run(f"without pidfds {error} tenure run --grace 1s --report report -c", script)
    assert (box.report()["outcome"], Actor("polite").signals) == ("empty", ["TERM"])
    box.await_empty()


@errors
@pytest.mark.parametrize("kind", ["parent", "pid"])
def test_without_pidfds_the_owner_is_polled(box: Box, error: str, kind: str) -> None:
    flag = "--owner pid:$$" if kind == "pid" else ""
    box.spawn(f"without pidfds {error} sh -c 'tenure run {flag} --report report actor leader & exec actor owner'")
    leader = Actor("leader")
    settle()
    assert leader.untouched
    os.kill(Actor("owner").pid, signal.SIGKILL)
    assert box.report()["cause"] == "owner"


@errors
def test_without_a_subreaper_the_start_fails(box: Box, error: str) -> None:
    assert "subreaper" in box.run(f"without subreaper {error} tenure run touch ran", code=125).complaint
    assert not (box.dir / "ran").exists()
