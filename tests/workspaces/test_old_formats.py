"""State that the first version wrote, which every later one must open. Never regenerate it: add another beside it."""

import json
from pathlib import Path

import pytest

from support import Box

FIXTURE = Path(__file__).parents[1] / "fixtures/state-v1"
STAMPED = FIXTURE.with_name("state-v1-stamps")
LABELLED = FIXTURE.with_name("state-v1-labels")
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


def test_a_log_without_times_is_merged(box: Box) -> None:
    assert box.tenure("logs -w shop --timestamps --plain", FINISHED, FINISHED).out.splitlines() == [
        "2026-12-25T14:47:29.004Z web * started",
        "-                        web | listening",
        "-                        web | caf\ufffd",
        "2026-12-25T14:47:29.359Z web * ended (exit code 3)",
    ]
    assert box.tenure("logs --since 2026-12-25T14:47:29.2Z --grep listen", FINISHED).out == "listening\n"
    assert box.tenure("logs --since 2026-12-25T14:47:30Z", FINISHED).out == ""


def test_a_log_with_stamps(box: Box) -> None:
    for file in STAMPED.glob("*/*"):
        box.write(box.state / file.relative_to(STAMPED), file.read_bytes(), 0o600)
    assert box.tenure("logs -w stamped api").out == "a\nb\nsecond run\n"
    assert box.tenure("logs -w stamped --timestamps").out.splitlines() == [
        "2026-12-31T00:50:36.637Z api * started",
        "2026-12-31T00:50:36.796Z api | a",
        "2026-12-31T00:50:36.903Z api | b",
        "2026-12-31T00:50:36.904Z api * exited (exit code 3)",
        "2026-12-31T00:50:37.908Z api * restarted as #2 (exit code 3)",
        "2026-12-31T00:50:37.910Z api | second run",
        "2026-12-31T00:50:37.933Z api * ended (exit code 0)",
    ]


def test_records_with_labels_an_agent_and_a_spared_job(box: Box) -> None:
    for file in LABELLED.glob("*/*"):
        box.write(box.state / file.relative_to(LABELLED), file.read_bytes(), 0o600)
    command, db = box.jobs("--all -w labelled").values()
    assert (command["labels"], db["labels"]) == ({"agent": "claude", "conversation": "c1"}, {"tier": "data"})
    assert command["agent"] == {"name": "claude", "role": "command", "command": "start the database"}
    assert command["report"]["spared_jobs"] == [db["job"]]


def test_an_unfinished_record_is_read_far_enough_to_see_that_its_boot_is_over(box: Box) -> None:
    (warning,) = map(json.dumps, box.json("ls")["warnings"])
    assert UNFINISHED in warning
    assert "boot" in warning
