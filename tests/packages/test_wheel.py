"""The wheel, installed where there is no checkout, no Rust, no network and no other tenure."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support import Box

ROOT = Path(__file__).resolve().parents[2]

PROGRAM = """
import asyncio, tenure
async def main():
    async with tenure.Workspace() as ws:
        result = await ws.run("setsid sleep 600 & echo hi", shell=True)
        print(result.stdout, result.report.ended_total, tenure.run(["false"]).code, tenure.__version__, tenure.binary())
asyncio.run(main())
"""


@pytest.fixture
def wheel() -> Path:
    wheels = list((ROOT / "dist").glob("*.whl"))
    if not wheels and os.environ.get("TENURE_BIN"):
        pytest.skip("needs the wheel that scripts/dist builds")
    assert len(wheels) == 1, "dist/ must hold one wheel: run scripts/dist"
    return wheels[0]


def output(*argv: str | Path, **env: str) -> str:
    return subprocess.run(argv, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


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
