"""A named job that has failed stays in the table of `ls`."""

import re

import pytest

from support import Actor, Box


def fail(box: Box, flags: str = "--name api") -> str:
    job = box.start(f"{flags} -c 'exit 3'")
    box.tenure("wait", job, code=3)
    return job


def test_it_is_in_the_table_with_its_status_and_in_the_json_only_with_all(box: Box) -> None:
    job = fail(box)
    assert re.search(rf"{job} +api +failed .*exit code 3", box.tenure("ls").out)
    assert job in box.tenure("ls -w .").out
    assert box.tenure("ls -w other").out == ""
    assert box.tenure("ls --all").out.count(job) == 1
    assert box.jobs() == {}
    assert box.jobs("--all")[job]["state"] == "ended"


def test_only_a_named_job_that_ended_badly_by_itself_stays(box: Box) -> None:
    fail(box, "")
    box.tenure("wait", box.start("--name fine true"))
    box.start("--name stopped actor stopped")
    Actor("stopped")
    box.tenure("stop stopped")
    box.tenure("wait", box.start("--name slow --timeout 1ms sleep 100"), code=124)
    box.tenure("start --name deaf --ready log:never --ready-timeout 50ms sleep 100", code=1)
    box.await_empty()
    rows = re.findall(r"(\w+) +failed .*cause: (\w+)", box.tenure("ls").out)
    assert rows == [("slow", "timeout"), ("deaf", "not_ready")]
    assert len(box.tenure("ls").out.splitlines()) == 4


@pytest.mark.parametrize("target", ["api", "-w .", "--under .", "--all"])
def test_a_stop_that_covers_it_takes_it_away(box: Box, target: str) -> None:
    job, other = fail(box), fail(box, f"--name api -C {box.mkdir('/tmp/elsewhere')}")
    box.tenure(f"stop --dry-run {target}")
    assert job in box.tenure("ls").out
    box.tenure(f"stop {target}")
    table = box.tenure("ls").out
    assert (job in table, other in table) == (False, target != "--all")
    assert box.json("wait api", code=3)["job"] == job


def test_the_next_run_takes_its_place(box: Box) -> None:
    first, second = fail(box), fail(box)
    table = box.tenure("ls").out
    assert (first in table, second in table) == (False, True)
    box.tenure("wait", box.start("--name api true"))
    assert box.tenure("ls").out == ""
    third, running = fail(box), box.start("--name api actor api")
    table = box.tenure("ls").out
    assert (third in table, running in table) == (False, True)
