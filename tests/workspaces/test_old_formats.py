"""State that the first version wrote, which every later one must open. Never regenerate it: add another beside it."""

import json
from pathlib import Path

import pytest

from support import Box

FIXTURE = Path(__file__).parents[1] / "fixtures/state-v1"
FINISHED, UNFINISHED = "c0df9ufe", "kjehgtw2"


@pytest.fixture(autouse=True)
def old_state(box: Box) -> None:
    box.mkdir(box.state).chmod(0o700)
    for directory in FIXTURE.iterdir():
        box.mkdir(box.state / directory.name).chmod(0o700)
        for file in directory.iterdir():
            box.write(box.state / directory.name / file.name, file.read_bytes(), 0o600)


def test_a_finished_record(box: Box) -> None:
    job = box.jobs("--all")[FINISHED]
    assert (job["workspace"], job["name"], job["state"]) == ("shop", "web", "ended")
    report = box.json("wait -w shop web", code=3)
    assert (report["job"], report["cause"], report["outcome"]) == (FINISHED, "exit", "empty")
    assert report["ended"] == [{"pid": 8, "name": "worker", "signal": "TERM"}]


def test_a_log(box: Box) -> None:
    assert box.json("logs", FINISHED)["chunks"] == [
        {"stream": "stdout", "data": "listening\n"},
        {"stream": "stderr", "data": {"base64": "Y2Fm6Qo="}},
    ]


def test_an_unfinished_record_is_read_far_enough_to_see_that_its_boot_is_over(box: Box) -> None:
    (warning,) = map(json.dumps, box.json("ls")["warnings"])
    assert UNFINISHED in warning
    assert "boot" in warning
