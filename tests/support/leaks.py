"""Making orphans, and reading what `tenure leaks` says of them."""

from pathlib import Path
from typing import Any

from support.actors import Actor
from support.box import Box

GONE = {"CLAUDECODE": "1", "CLAUDE_PID": "30000"}
"""The variables of a Claude Code that has exited."""


def worktree(box: Box, name: str = "tree") -> Path:
    box.mkdir(Path(name) / ".git")
    return Path(name).absolute()


def orphan(box: Box, name: str, flags: str = "", **options: Any) -> Actor:
    """An actor whose parent and session leader have exited."""
    box.run("actor", name, "--background", *flags.split(), **options)
    return Actor(name)


def trees(box: Box, flags: str = "", **options: Any) -> dict[str, Any]:
    """By the orphan's name."""
    found = box.json(f"leaks {flags}", **options)["trees"]
    by_name = {tree["processes"][0]["name"]: tree for tree in found}
    assert len(by_name) == len(found), found
    return by_name


def verdicts(box: Box, **options: Any) -> dict[str, Any]:
    """Of every orphan that is listed: the evidence against a leak, or else the doubt."""
    every = trees(box, "--all", **options)
    assert set(trees(box, **options)) == {name for name, tree in every.items() if tree["leak"]}
    return {name: tree["evidence"] if tree["leak"] else tree["doubt"] for name, tree in every.items()}
