"""A job ends when its owner goes."""

import os
import signal

import pytest

from support import Actor, Box, Channel, settle


def test_the_parent_is_the_default_owner(box: Box) -> None:
    box.spawn("sh -c 'tenure run --report report actor leader & exec actor parent'")
    leader = Actor("leader")
    Actor("parent").quit()
    assert box.report()["cause"] == "owner"
    assert leader.signals == ["TERM"]
    box.await_empty()


@pytest.mark.parametrize("words", ["run --owner none", "init", "start"])
def test_without_an_owner_the_job_outlives_its_parent(box: Box, words: str) -> None:
    box.spawn(f"sh -c 'tenure {words} actor leader & exec actor parent'")
    leader = Actor("leader")
    Actor("parent").quit()
    settle()
    assert leader.untouched


def test_an_explicit_owner_replaces_the_parent(box: Box) -> None:
    owner = box.bystander("owner")
    box.spawn(f"sh -c 'tenure run --owner pid:{owner.pid} actor leader & exec actor parent'")
    leader = Actor("leader")
    Actor("parent").quit()
    settle()
    assert leader.untouched
    owner.quit()
    box.await_empty()


def test_nohup_does_not_detach_from_the_shell(box: Box) -> None:
    box.spawn("sh -c 'nohup tenure run actor leader & exec actor shell'")
    Actor("leader")
    Actor("shell").quit()
    box.await_empty()


@pytest.mark.parametrize("words", ["run", "start"])
@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_only_end_of_file_ends_a_lease(box: Box, kind: str, words: str) -> None:
    lease = Channel.of(kind, to_program=True)
    box.launch(f"{words} --owner {lease.flag} --report report actor leader", inherit=[lease])
    leader = Actor("leader")
    lease.send("this is not the end\n")
    settle()
    assert leader.untouched
    lease.close()
    assert box.report()["cause"] == "owner"
    box.await_empty()


@pytest.mark.parametrize("lost", ["parent", "pid", "fd"])
def test_the_first_of_several_owners_to_go_counts(box: Box, lost: str) -> None:
    owner, lease = box.bystander("owner"), Channel.of("pipe", to_program=True)
    flags = f"--owner parent --owner pid:{owner.pid} --owner {lease.flag} --report report"
    box.spawn(f"bash -c 'tenure run {flags} actor leader & exec actor parent'", inherit=[lease])
    leader = Actor("leader")
    {"parent": Actor("parent").quit, "pid": owner.quit, "fd": lease.close}[lost]()
    assert box.report()["cause"] == "owner"
    assert leader.signals == ["TERM"]


@pytest.mark.parametrize("flags", ["", "--owner none", "--spare sessions", "--leftovers keep"])
def test_a_killed_front_is_a_lost_owner(box: Box, flags: str) -> None:
    front = box.launch(f"run {flags} --report report -c 'actor member --background; exec actor leader'")
    leader = Actor("leader")
    front.signal(signal.SIGKILL)
    box.await_empty()
    assert (box.report()["cause"], box.report()["outcome"]) == ("owner", "empty")
    assert (leader.signals, Actor("member").signals) == (["TERM"], ["TERM"])


def test_a_stopped_owner_is_not_a_lost_one(box: Box) -> None:
    owner = box.bystander("owner")
    box.launch(f"run --owner pid:{owner.pid} actor leader")
    leader = Actor("leader")
    os.kill(owner.pid, signal.SIGSTOP)
    settle()
    assert leader.untouched


@pytest.mark.root
def test_the_owner_may_belong_to_another_user(box: Box) -> None:
    owner = box.spawn("sleep 100", as_root=True)
    box.launch(f"run --owner pid:{owner.pid} --report report actor leader")
    leader = Actor("leader")
    settle()
    assert leader.untouched
    owner.terminate()
    assert box.report()["cause"] == "owner"
