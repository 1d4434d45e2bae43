"""The README's blocks that build tenure or need a container. `test_pages.py` types in the others."""

import json
import re
import shutil

import pytest

from docs.exceptions import placed
from docs.transcript import steps
from support import Box
from support.isolation import SYSTEM_PATH
from support.manual import ROOT
from support.recipes import snippets

BLOCKS = placed("README.md")


def commands(heading: str, index: int) -> list[str]:
    return [step.command.partition(" #")[0].strip() for step in steps("sh", BLOCKS[heading, index].text)]


def is_called_by(script: str, command: str) -> bool:
    return bool(re.search(rf"^(step )?{re.escape(command)}$", (ROOT / script).read_text(), re.MULTILINE))


def test_the_install(box: Box) -> None:
    build, install = commands("Install", 0)
    assert is_called_by("scripts/test", build), "the suite runs on what this command has just built"
    if not (ROOT / "dist/tenure").exists():
        pytest.skip(f"needs what {build} builds")
    shutil.copytree(ROOT / "dist", "dist")
    box.run("sh -c", install)
    env = {"PATH": f"{box.home}/.local/bin:{SYSTEM_PATH}"}
    assert box.run("sh -c 'command -v tenure'", env=env).out == f"{box.home}/.local/bin/tenure\n"
    assert box.run("sh -c 'tenure run echo hello'", env=env).out == "hello\n"


def test_the_commands_for_contributors(box: Box) -> None:
    run, test = commands("Install", 1)
    assert is_called_by(".ci/run", test)
    done, report = box.run("sh -c", run.replace("cargo run --quiet --", "tenure")).out.splitlines()
    assert (done, json.loads(report)["outcome"], json.loads(report)["ended_total"]) == ("done", "empty", 1)


def test_the_dockerfile_is_the_one_that_podman_runs() -> None:
    assert BLOCKS["If you build a sandbox", 0].text == snippets("Docker and Kubernetes")[0]
