"""Snippets of the guides in `docs/guides`, and the programs that they name."""

import json
from pathlib import Path
from typing import Any

from support import manual
from support.box import Box, Process
from support.isolation import MS_BIND, mount

ROOT = Path(__file__).resolve().parents[2]
RECIPES = ROOT / "tests/recipes"

RELEASED_PREFIX = """#!/bin/sh
exec tenure run --best-effort --leftovers keep --owner "pid:${CLAUDE_PID:-$PPID}" -- bash -c "$1"
"""
"""The `claude-shell` script that the released manual had users write, before there was `setup`."""

LEAKY = "actor daemon --detach; exec actor leader"
"""A workload with a member that only descent can find."""


def snippets(heading: str) -> list[str]:
    """The code blocks under a heading, in order."""
    found = [block for page in manual.guides() for block in manual.blocks(page) if block.heading == heading]
    assert len({block.page for block in found}) == 1, f"no guide, or more than one, has code under {heading!r}"
    return [block.text for block in found]


def install(box: Box, name: str, script: str) -> None:
    """Puts a shell script on the PATH."""
    directory = box.home / "bin"
    if not directory.exists():
        box.mkdir(directory)
        box.env["PATH"] = f"{directory}:{box.env['PATH']}"
    box.write(directory / name, script if script.startswith("#!") else f"#!/bin/sh\n{script}\n", 0o755)


def paste(box: Box, line: str, **options: Any) -> Process:
    """Starts a one-command snippet. The process is that command's own."""
    return box.spawn("sh -c", f"exec {line}", **options)


def mount_packages(box: Box, project: str, parent: Path) -> Path:
    """The checkout may be closed to the test's user."""
    source = RECIPES / project / "node_modules"
    assert source.exists(), f"run `npm ci` in {source.parent}"
    target = box.mkdir(parent / "node_modules")
    mount(str(source), target, flags=MS_BIND)
    return target


def install_mcp_server(box: Box) -> None:
    """npx finds it in the working directory, and asks no registry."""
    mount_packages(box, "server", box.dir)
    box.write(box.home / ".npmrc", "offline=true\nupdate-notifier=false\n")


def mcp_command() -> list[str]:
    (server,) = json.loads(snippets("An MCP server")[0])["mcpServers"].values()
    return [server["command"], *server["args"]]


def make_repository(box: Box) -> None:
    box.run("git init --quiet")
    box.run("git -c user.name=test -c user.email=test@localhost commit --quiet --allow-empty -m first")
