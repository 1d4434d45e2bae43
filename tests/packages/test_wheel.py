"""The Python package, installed from its wheel or its source, where there is no checkout, network or other tenure."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support import Box
from support.isolation import BIN
from support.release import VERSION, Release

ROOT = Path(__file__).resolve().parents[2]

PROGRAM = """
import asyncio, tenure.sync
async def main():
    async with tenure.Workspace() as ws:
        result = await ws.run("setsid sleep 600 & echo hi", shell=True)
        print(result.stdout, result.report.ended_total, tenure.run(["false"]).code, tenure.__version__, tenure.binary())
asyncio.run(main())
assert tenure.sync.create_subprocess_exec("false", umask=0).wait() == 1
"""

# Stands in for the release build, which takes minutes. All else that cargo is asked goes to the real one.
CARGO = """#!/bin/sh
case $1 in
rustc | build)
    id=$({cargo} pkgid --offline --manifest-path crates/tenure-cli/Cargo.toml)
    mkdir -p target && cp {binary} target/tenure
    printf '{artifact}\\n' "$id" "$PWD/target/tenure" "$PWD/target/tenure" ;;
metadata) exec {cargo} "$@" --offline --filter-platform host-tuple ;;
*) exec {cargo} "$@" ;;
esac
"""
ARTIFACT = {
    "reason": "compiler-artifact",
    "package_id": "%s",
    "target": {"name": "tenure", "kind": ["bin"], "crate_types": ["bin"], "src_path": "main.rs"},
    "profile": {"opt_level": "3", "debug_assertions": False, "overflow_checks": False, "test": False},
    "features": [],
    "filenames": ["%s"],
    "executable": "%s",
    "fresh": True,
}


@pytest.fixture
def wheel() -> Path:
    return Release().wheel


def output(*argv: str | Path, **env: str) -> str:
    return subprocess.run(argv, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_it_is_also_the_one_wheel_in_dist(wheel: Path) -> None:
    assert [each.read_bytes() for each in (ROOT / "dist").glob("*.whl")] == [wheel.read_bytes()]


def test_it_holds_the_built_binary_and_the_whole_package(wheel: Path) -> None:
    assert "manylinux" in wheel.name and "musllinux" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    (binary,) = (data for name, data in files.items() if name.endswith(".data/scripts/tenure"))
    assert binary == (ROOT / "dist/tenure").read_bytes()
    sources = {f"tenure/{path.name}": path for path in (ROOT / "sdk/python/tenure").iterdir() if path.is_file()}
    assert "tenure/py.typed" in sources
    assert [name for name, path in sources.items() if files.get(name) != path.read_bytes()] == []
    (metadata,) = (data for name, data in files.items() if name.endswith("/METADATA"))
    assert b"Requires-Dist" not in metadata


@pytest.mark.parametrize("how", ["venv", "target"])
def test_installed_it_runs_a_job_by_command_and_by_library(box: Box, wheel: Path, how: str) -> None:
    # The only programs within reach are those that the jobs need.
    tools = box.mkdir("tools")
    for name in ("setsid", "sleep", "false"):
        os.symlink(shutil.which(name) or name, tools / name)
    env = {"PATH": str(tools), "TENURE_HOME": str(box.state)}
    place = box.dir / "installed"
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if how == "venv":
        output(sys.executable, "-m", "venv", "--without-pip", place)
        python = str(place / "bin/python")
        output(*pip, "--python", python, "install", "--no-index", shutil.copy(wheel, "."), **env)
    else:
        python, env["PYTHONPATH"] = sys.executable, str(place)
        output(*pip, "install", "--no-index", "--target", place, shutil.copy(wheel, "."), **env)

    activated = env | {"PATH": f"{place}/bin:{tools}"}
    assert output("tenure", "run", "-c", "setsid sleep 600 & echo hi", **activated) == "hi\n"
    version = output("tenure", "--version", **activated).split()[1]
    assert output(python, "-c", PROGRAM, **env) == f"b'hi\\n' 1 1 {version} {place}/bin/tenure\n"

    other = shutil.copy(place / "bin/tenure", box.dir / "other")
    assert output(python, "-c", PROGRAM, **env, TENURE_BIN=str(other)).endswith(f" {other}\n")
    box.await_empty()


@pytest.mark.parametrize("source", ["git", "sdist"])
def test_it_installs_from_source(box: Box, source: str) -> None:
    if not (cargo := shutil.which("cargo")):
        pytest.skip("needs cargo")
    repository, place = box.dir / "repository", box.dir / "installed"
    repository.mkdir()
    parts = [
        "crates",
        "sdk/python",
        "docs/reference/python.md",
        "pyproject.toml",
        "Cargo.toml",
        "Cargo.lock",
        "LICENSE",
    ]
    parts += [name for name in (".gitignore", "README.md", "examples", "vendor") if (ROOT / name).exists()]
    subprocess.run(["cp", "-r", "--parents", *parts, repository], cwd=ROOT, check=True)
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm."
    subprocess.run(commit, shell=True, cwd=repository, check=True)

    tools = box.mkdir("tools")
    box.write(tools / "cargo", CARGO.format(cargo=cargo, binary=BIN / "tenure", artifact=json.dumps(ARTIFACT)), 0o755)
    env = {**os.environ, "PATH": f"{tools}:{Path(sys.executable).parent}:{os.environ['PATH']}", "CARGO": "cargo"}
    env.pop("CARGO_TARGET_DIR", None)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation", "--no-cache-dir"]
    wanted = f"git+file://{repository}" if source == "git" else Release().dir / f"tenure-{VERSION}.tar.gz"
    output(*pip, "--target", place, wanted, **env)
    shutil.rmtree(repository)

    sources = {path.name for path in (ROOT / "sdk/python/tenure").iterdir() if path.is_file()}
    assert sources <= set(os.listdir(place / "tenure"))
    said = output(
        sys.executable, "-c", PROGRAM, PATH="/usr/bin:/bin", PYTHONPATH=str(place), TENURE_HOME=str(box.state)
    )
    assert said == f"b'hi\\n' 1 1 {said.split()[3]} {place}/bin/tenure\n"
    box.await_empty()
