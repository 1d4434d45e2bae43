"""No name of the Python, Node or Rust library has gone."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from support import released

pytestmark = released.needs_the_release

HERE = Path(__file__).parent


def lines(*argv: str | Path) -> list[str]:
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()


def test_python() -> None:
    old, new = (
        lines(sys.executable, HERE / "python_names.py", side / "python") for side in (released.OLD, released.NEW)
    )
    released.assert_none_gone(old, new, "Workspace.connect(name=)")


@pytest.mark.needs("node")
def test_node() -> None:
    old, new = (lines("node", HERE / "node-names.mjs", side / "node") for side in (released.OLD, released.NEW))
    released.assert_none_gone(old, new, "Workspace.connect(1).workspace")


def rust_names(documentation: Path) -> Iterator[str]:
    """From rustdoc's pages. They include other crates' types, which cargo-semver-checks cannot see."""
    for page in documentation.rglob("*.*.html"):
        text = re.split(r'id="(?:synthetic|blanket)-implementations"', page.read_text())[0]
        if 'http-equiv="refresh"' not in text:
            yield (item := str(page.relative_to(documentation).with_suffix("")))
            for anchor in re.findall(
                r' id="((?:variant|structfield|method|associated\w+)\.[\w.]+|impl-\w[^"]*-for-[^"]+)"', text
            ):
                yield f"{item} {anchor}"


def test_rust_names() -> None:
    old, new = (rust_names(side / "rust") for side in (released.OLD, released.NEW))
    released.assert_none_gone(old, new, "enum.Cause variant.Timeout")


@pytest.mark.time_limit(600)
def test_rust_has_no_breaking_change() -> None:
    sides = ["--baseline-rustdoc", released.OLD / "rust.json", "--current-rustdoc", released.NEW / "rust.json"]
    argv = [
        released.WORK / "cargo-semver-checks",
        "semver-checks",
        "--release-type",
        "minor",
        "--color",
        "never",
        *sides,
    ]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"[1-9]\d+ pass", result.stderr), result.stderr
