"""`tenure doctor`, `completions` and `man`."""

from pathlib import Path
from typing import Any

import pytest

from support import Box

COMMANDS = ["run", "init", "start", "ls", "stop", "wait", "logs", "signal", "sweep", "worktree", "doctor", "gc"]


def failures(answer: Any) -> dict[str, Any]:
    return {check["name"]: check for check in answer["checks"] if not check["ok"]}


def test_doctor_reports_each_check_and_leaves_nothing(box: Box) -> None:
    answer = box.json("doctor")
    assert answer["containment"] == "subreaper"
    assert answer["checks"]
    assert all({"name", "ok", "detail"} <= set(check) for check in answer["checks"])
    assert all(check["advice"] for check in failures(answer).values())
    text = box.tenure("doctor").out
    assert all(check["name"] in text for check in answer["checks"])
    box.await_empty()
    assert box.jobs() == {}


@pytest.mark.parametrize(
    ("prefix", "topic"),
    [
        ("env TENURE_HOME=/etc/passwd", "state"),
        ("prlimit --rss=1000000", "mark"),
    ],
)
def test_doctor_finds_a_lack_by_trying_and_gives_advice(box: Box, prefix: str, topic: str) -> None:
    usual = failures(box.json("doctor"))
    found = failures(box.run(f"{prefix} tenure doctor --json", code=None).json)
    new = [check for name, check in found.items() if name not in usual]
    assert [check for check in new if topic in f"{check['name']} {check['detail']}".lower()]
    assert all(check["advice"] for check in new)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_know_every_command(box: Box, shell: str) -> None:
    script = box.tenure("completions", shell).out
    assert [word for word in [*COMMANDS, "leader-grace"] if word not in script] == []


@pytest.mark.parametrize(("line", "offer"), [("tenure sw", "sweep"), ("tenure run --lefto", "--leftovers")])
def test_completion_works_in_bash(box: Box, line: str, offer: str) -> None:
    words = line.split()
    script = f"""
        source <(tenure completions bash)
        COMP_WORDS=({line}) COMP_CWORD={len(words) - 1} COMP_LINE='{line}' COMP_POINT={len(line)}
        $(complete -p tenure | sed 's/.*-F \\([^ ]*\\).*/\\1/') tenure {words[-1]} {words[-2]}
        echo "${{COMPREPLY[@]}}"
    """
    assert box.run("bash -c", script).out.split() == [offer]


def test_completions_for_an_unknown_shell(box: Box) -> None:
    assert "cobol" in box.tenure("completions cobol", code=2).complaint


def test_there_is_a_man_page_for_every_command(box: Box) -> None:
    box.tenure("man", box.mkdir("man"))
    assert {"tenure.1", *(f"tenure-{name}.1" for name in COMMANDS)} <= {page.name for page in Path("man").iterdir()}
    assert "leader-grace" in Path("man/tenure-run.1").read_text().replace("\\-", "-")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_is_short(box: Box, command: str) -> None:
    lines = box.tenure(f"{command} --help").out.splitlines()
    assert any(f"tenure {command}" in line for line in lines)
    assert len(lines) <= 80
