"""What an agent's sandbox does to a command: namespaces of its own, and parts of the machine hidden."""

import json
from pathlib import Path
from typing import Any

import pytest

from support import Actor, Box
from support.isolation import mount

pytestmark = pytest.mark.root


def as_user(box: Box) -> str:
    return f"setpriv --reuid {box.user.uid} --regid {box.user.gid} --clear-groups"


def verdicts(answer: Any) -> list[tuple[str, str | None]]:
    return [(report["outcome"], report["reason"]) for report in answer["jobs"]]


def names(job: Any) -> list[str]:
    return sorted(process["name"] for process in job["processes"])


def hide_boot_id() -> None:
    mount("tmpfs", "/proc/sys/kernel/random", "tmpfs")


def test_with_no_boot_id_a_job_is_listed_read_and_stopped(box: Box) -> None:
    hide_boot_id()
    job = box.start("-w w -c", "echo hello; exec actor leader")
    leader = Actor("leader")
    assert names(box.jobs()[job]) == ["leader"]
    assert box.tenure("logs --wait 20s", job).out == "hello\n"
    assert verdicts(box.json("stop -w w")) == [("empty", None)]
    assert leader.signals == ["TERM"]


@pytest.mark.parametrize("hidden_from", ["both", "the stop"])
def test_with_no_boot_id_a_crashed_job_is_recovered_by_its_mark(box: Box, hidden_from: str) -> None:
    if hidden_from == "both":
        hide_boot_id()
    box.start("-w w -c", "actor daemon --detach; exec actor leader")
    daemon, leader, bystander = Actor("daemon"), Actor("leader"), box.bystander()
    box.crash(leader)
    hide_boot_id()
    assert verdicts(box.json("stop -w w")) == [("unverified", "recovered")]
    assert (daemon.signals, leader.signals, bystander.untouched) == (["TERM"], ["TERM"], True)


def test_with_no_boot_id_there_are_no_tokens(box: Box) -> None:
    web = box.bystander("web")
    hide_boot_id()
    assert "boot_id" in box.tenure("find --pid", web.pid, code=1).complaint


def in_time_namespace(box: Box, seconds: int, words: str) -> str:
    if not Path("/proc/self/ns/time").exists():
        pytest.skip("needs time namespaces")
    return box.run(f"unshare --time --boottime {seconds} --fork {as_user(box)} {words}", as_root=True).out.strip()


@pytest.mark.parametrize(("of_the_job", "of_the_stop"), [(100_000, 0), (0, 100_000), (-1, 7)])
def test_a_job_of_another_time_namespace_is_listed_and_recovered(box: Box, of_the_job: int, of_the_stop: int) -> None:
    job = in_time_namespace(box, of_the_job, "tenure start -w w -c 'actor daemon --detach; exec actor leader'")
    daemon, leader = Actor("daemon"), Actor("leader")
    (listed,) = json.loads(in_time_namespace(box, of_the_stop, "tenure ls --json"))["jobs"]
    assert (listed["job"], names(listed)) == (job, ["daemon", "leader"])
    box.crash(leader)
    stopped = json.loads(in_time_namespace(box, of_the_stop, "tenure stop -w w --json"))
    assert verdicts(stopped) == [("unverified", "recovered")]
    assert (daemon.signals, leader.signals, box.jobs()) == (["TERM"], ["TERM"], {})
