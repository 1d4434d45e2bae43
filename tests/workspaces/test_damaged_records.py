"""Records that are cut, garbled, newer, from another boot, or gone."""

import json
import os
import random
import shutil
from collections.abc import Callable
from pathlib import Path

import pytest

from support import Actor, Box, settle
from support.records import edit_header, live_record

DAMAGE: dict[str, Callable[[Path], object]] = {
    "empty": lambda record: record.write_bytes(b""),
    "cut": lambda record: os.truncate(record, 40),
    "cut in its last line": lambda record: os.truncate(record, record.stat().st_size - 3),
    "garbled": lambda record: record.write_bytes(random.Random(3).randbytes(2000)),
    "other json": lambda record: record.write_text('["not", "a", "record"]\n'),
    "deep": lambda record: record.write_text('{"extra": ' + "[" * 100_000 + "\n"),
    "newer": lambda record: edit_header(record, lambda header: header.update(version=999)),
    "other boot": lambda record: edit_header(
        record, lambda header: header["machine"].update(boot="00000000-0000-4000-8000-000000000000")
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_it_is_named_hides_nothing_and_causes_no_signal(box: Box, damage: str) -> None:
    damaged, healthy = box.start("-w w actor orphan"), box.start("-w w actor healthy")
    orphan = Actor("orphan")
    box.crash(orphan)
    DAMAGE[damage](live_record(box, damaged))

    listing = box.tenure("ls")
    assert healthy in listing.out
    assert damaged in listing.err
    assert damaged in json.dumps(box.json("ls")["warnings"])

    answer = box.json("stop --all", code=None)
    assert damaged in json.dumps(answer["warnings"])
    assert healthy in [report["job"] for report in answer["jobs"]]
    assert not Actor("healthy").alive
    for words in (f"stop {damaged}", "gc", f"signal {damaged} TERM", f"wait {damaged}"):
        assert box.tenure(words, code=None).code in (0, 1, 125)
    assert (orphan.alive, orphan.events) == (True, ["ready"])
    box.tenure("run -w w --name fresh true")


@pytest.mark.parametrize("mark", [0, 1 << 30, 2**64 - 1])
def test_a_mark_that_any_process_might_have_causes_no_signal(box: Box, mark: int) -> None:
    job = box.start("actor leader")
    box.crash(Actor("leader"))
    edit_header(live_record(box, job), lambda header: header.update(mark=mark))
    box.spawn(f"prlimit --rss={mark}: actor bystander")
    bystander = Actor("bystander")
    box.tenure("stop --all --grace 100ms", code=None)
    assert bystander.untouched


@pytest.mark.parametrize("damage", ["cut", "garbled", "newer"])
def test_an_unreadable_record_is_never_pruned(box: Box, damage: str) -> None:
    job = box.start("actor leader")
    box.crash(Actor("leader"))
    record = live_record(box, job)
    DAMAGE[damage](record)
    os.utime(record, (0, 0))
    result = box.tenure("gc", code=None)
    assert job in result.out + result.err
    assert record.exists()


def test_unknown_fields_are_ignored(box: Box) -> None:
    job = box.start("actor leader")
    box.crash(Actor("leader"))
    record = live_record(box, job)
    edit_header(record, lambda header: header.update(from_the_future={"a": [1]}))
    status = json.loads(record.read_text().splitlines()[-1]) | {"from_the_future": True}
    with record.open("a") as file:
        print(json.dumps(status), file=file)
    assert box.json("stop", job)["jobs"][0]["reason"] == "recovered"
    assert not Actor("leader").alive
    assert box.json("wait", job, code=125)["reason"] == "recovered"


def test_unknown_requests_are_ignored(box: Box) -> None:
    job = box.start("actor leader")
    leader = Actor("leader")
    for request in (b'{"from_the_future": 1}\n', b"\xff\x00 nonsense\n"):
        (box.state / "fifo" / job).write_bytes(request)
    settle()
    assert leader.untouched
    assert box.json("stop", job)["outcome"] == "empty"


def test_things_that_are_no_records_do_not_block_a_reader(box: Box) -> None:
    job = box.start("sleep 100")
    os.mkfifo(live_record(box, "aaaaaa"), 0o644)
    box.mkdir(live_record(box, "bbbbbb"))
    live_record(box, "cccccc").symlink_to("/dev/zero")
    assert list(box.jobs()) == [job]


def test_a_job_whose_record_is_deleted_runs_on_and_ends_with_its_owner(box: Box) -> None:
    owner = box.bystander("owner")
    job = box.start(f"--owner pid:{owner.pid} --report report actor leader")
    leader = Actor("leader")
    shutil.rmtree(box.state)
    assert list(box.jobs()) == [job]
    leader.speak()
    leader.await_event("wrote")
    settle()
    assert leader.untouched
    owner.quit()
    assert (box.report()["cause"], box.report()["outcome"]) == ("owner", "empty")
    box.await_empty()


def test_a_live_job_with_a_garbled_record_is_skipped_by_the_stops_that_cover_it(box: Box) -> None:
    job = box.start("-w w actor leader")
    leader = Actor("leader")
    with live_record(box, job).open("a") as record:
        record.write("garbage\n")
    assert box.json("stop -w w --then 'touch removed'", code=1)["skipped"] == [job]
    assert box.json("stop -w other")["skipped"] == []
    assert leader.untouched
    assert not Path("removed").exists()
    error = box.json("stop", job, code=1)["error"]
    assert (error["code"], "keeper was asked" in error["message"]) == ("bad_record", True)
    box.await_empty()
    assert leader.signals == ["TERM"]


@pytest.mark.parametrize("damage", sorted(set(DAMAGE) - {"other boot"}))
def test_a_crashed_job_with_a_damaged_record_is_no_success_until_it_is_given_up(box: Box, damage: str) -> None:
    damaged = box.start("-w w actor orphan")
    box.start("-w w sleep 100")
    orphan = Actor("orphan")
    box.crash(orphan)
    DAMAGE[damage](live_record(box, damaged))
    for target in ("-w w", "--under .", "--all"):
        answer = box.json(f"stop {target} --then 'touch ran'", code=1)
        assert (answer["outcome"], answer["skipped"]) == ("unverified", [damaged])
        assert f"gc --forget {damaged}" in answer["warnings"][-1]
    assert not Path("ran").exists()
    assert box.json("stop -w other")["outcome"] == "empty"
    assert "runs on" in box.tenure("gc --forget", damaged).err
    assert (box.json("stop --all")["outcome"], orphan.untouched) == ("empty", True)


def test_a_record_from_another_boot_is_no_reason_for_doubt(box: Box) -> None:
    job = box.start("actor orphan")
    box.crash(Actor("orphan"))
    DAMAGE["other boot"](live_record(box, job))
    assert box.json("stop --all")["outcome"] == "empty"


@pytest.mark.parametrize("damage", ["garbled", "cut in its last line"])
def test_an_earlier_run_of_a_name_does_not_answer_for_a_damaged_one(box: Box, damage: str) -> None:
    box.tenure("run --name web true")
    job = box.start("--name web actor leader")
    leader = Actor("leader")
    box.crash(leader)
    DAMAGE[damage](live_record(box, job))
    for words in ("stop web", "wait web"):
        result = box.tenure(f"{words} --json", code=None)
        assert (result.code != 0, result.error_code, job in result.out) == (True, "bad_record", True)
    assert leader.untouched
