"""`--help`, the hints for wrong commands, and the pages that are generated from the same definitions."""

import re
from pathlib import Path

import pytest

from support import Box, Terminal

REFERENCE = (Path(__file__).parents[2] / "docs/reference/commands.md").read_text()


def groups(box: Box) -> dict[str, dict[str, str]]:
    """For each group of the overview, the example of each command."""
    listed = box.tenure("--help").out.partition("\nTerms:")[0]
    return {
        title: dict(re.findall(r"^  (\w+) .*?(?:  (tenure .*))?$", body, re.MULTILINE))
        for title, body in re.findall(r"^(.+):\n((?:  .*\n)+)", listed, re.MULTILINE)
    }


def test_the_command_reference_is_current(box: Box) -> None:
    """Generating it also fails if a command has no example, or one that does not parse."""
    box.tenure("man --markdown .")
    assert Path("commands.md").read_text() == REFERENCE, "it is stale: run scripts/commands"


def test_every_command_has_a_group_and_an_example_and_the_daily_ones_come_first(box: Box) -> None:
    found = groups(box)
    assert list(next(iter(found.values())))[:5] == ["run", "start", "ls", "logs", "stop"]
    assert "Other" not in found
    examples = {name: example for group in found.values() for name, example in group.items()}
    completed = re.findall(r"^ +tenure,(\w+)\)$", box.tenure("completions bash").out, re.MULTILINE)
    assert set(examples) == set(completed) - {"help"}
    box.tenure("man man")
    for name, example in examples.items():
        assert example.split()[:2] == ["tenure", name]
        assert f"\nExamples:\n  {example}" in box.tenure(f"{name} --help").out
        page = Path(f"man/tenure-{name}.1").read_text().partition(".SH EXAMPLES")[2]
        assert example in page.replace("\\-", "-").replace("\\(aq", "'").replace("\\(ti", "~")


def test_every_flag_is_explained_in_one_line() -> None:
    meanings = re.findall(r"^\| `[-<\[].*?` \| (.*) \|$", REFERENCE, re.MULTILINE)
    assert len(meanings) > 200
    assert [text for text in meanings if not text.partition("\\[")[0] or len(text) > 125] == []


@pytest.mark.parametrize("words", ["shell run --help", "shell run -h", "help shell run"])
def test_an_inner_command_has_examples(box: Box, words: str) -> None:
    assert "\nExamples:\n  tenure shell run " in box.tenure(words).out


def test_no_command_at_all_gives_the_overview(box: Box) -> None:
    assert box.tenure("", code=2).err == box.tenure("--help").out


def test_the_overview_fits_a_narrow_terminal(box: Box) -> None:
    terminal = Terminal(80)
    box.launch("--help", terminal=terminal, env={"NO_COLOR": "1"})
    text = terminal.read_to_end()
    assert "tenure run -- npm test" in text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(
    ("guess", "hint"),
    [
        ("ps aux", "`tenure ls`"),
        ("status", "`tenure ls --short`"),
        ("kill -9 web", "`tenure stop JOB`"),
        ("tail -f web", "`tenure logs JOB`"),
        ("exec make", "`tenure run -- COMMAND`"),
        ("npm test", "`tenure run -- COMMAND`"),
        ("restrat web", "'restart'"),
    ],
)
def test_a_guess_gets_the_right_hint(box: Box, guess: str, hint: str) -> None:
    complaint = box.tenure(guess, code=2).complaint
    assert f"unrecognized subcommand '{guess.split()[0]}'" in complaint and hint in complaint
    assert "pause" not in complaint


def test_a_wrong_command_is_still_a_usage_error_in_json(box: Box) -> None:
    assert box.tenure("ps --json", code=2).error_code == "usage"
    assert "\x1b" not in box.tenure("", "\x1b[2J", code=2).complaint
