"""The Go module, as a program outside the checkout gets it."""

import re
import shutil
from pathlib import Path
from typing import Any

import pytest

from support import Box, go

pytestmark = [pytest.mark.needs("go", "git"), pytest.mark.time_limit(go.BUILD_TIME)]

MANUAL = (go.ROOT / "docs/reference/go.md").read_text()


def build_and_run(box: Box, replacement: str, env: dict[str, str]) -> None:
    """The manual's first program, which differs from one for os/exec only in its import."""
    box.mkdir("app")
    box.write("app/main.go", re.findall(r"```go\n(package main.*?)```", MANUAL, re.DOTALL)[0])
    options: dict[str, Any] = {"cwd": "app", "env": go.OFFLINE | {"CGO_ENABLED": "0"} | env}
    box.run("go mod init app", **options)
    box.run(f"go mod edit -replace tenure.invalid/tenure={replacement}", **options)
    box.run("go mod tidy", **options)
    box.run("go build", **options)
    assert box.run("app/app").out == "done\nempty\n"
    box.await_empty()


def copy_module(box: Box) -> Path:
    shutil.copytree(go.SDK, "tenure.git/sdk/go")
    for path in (Path("tenure.git"), *Path("tenure.git").rglob("*")):
        shutil.chown(path, box.user.uid, box.user.gid)
    return box.dir / "tenure.git"


def test_from_a_copy(box: Box) -> None:
    build_and_run(box, f"{copy_module(box)}/sdk/go", {})


def test_from_a_git_url(box: Box) -> None:
    checkout = copy_module(box)
    for command in ("init --initial-branch main", "add .", "-c user.name=a -c user.email=a@b commit -m a"):
        box.run(f"git {command}", cwd=checkout)
    box.run(f"git config --global url.file://{box.dir}/.insteadOf https://git.invalid/")
    env = {"GOPROXY": "direct", "GOPRIVATE": "git.invalid"}
    build_and_run(box, "git.invalid/tenure.git/sdk/go@main", env)
    assert "=> git.invalid/tenure.git/sdk/go v0.0.0-" in Path("app/go.mod").read_text()
