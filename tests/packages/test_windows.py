"""Each Windows package, installed by this machine's tools, and run under wine."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from support import Box, until
from support.release import ROOT, Release, installs

PREFIX = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tenure/wine")

pytestmark = [pytest.mark.root, pytest.mark.needs("npm"), pytest.mark.time_limit(600)]


@pytest.mark.parametrize("package", ["zip", "wheel", "npm"])
def test_windows_runs_a_job(box: Box, package: str) -> None:
    release = Release("windows-x64")
    if not (PREFIX / ".whole").exists():
        pytest.skip("needs the wine that scripts/wine sets up")
    if package == "zip":
        shutil.unpack_archive(release.archive)
    elif package == "wheel":
        pip = f"{sys.executable} -m pip install --no-index --no-deps --platform win_amd64 --target site"
        installs(box.spawn(f"{pip} tenure --find-links", release.dir, as_root=True))
    else:
        installs(box.spawn("npm install --no-audit --os win32 --cpu x64 tenure --registry", release.npm_registry(box)))
    (program,) = box.dir.rglob("tenure.exe")

    # Wine writes its registry, so the test has a copy of that.
    prefix = shutil.copytree(PREFIX, "/tmp/wine", symlinks=True, ignore=shutil.ignore_patterns("drive_c", "wineserver"))
    Path(prefix, "drive_c").symlink_to(PREFIX / "drive_c")
    env = {"WINEPREFIX": prefix, "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree=;mshtml=;winedbg.exe="}
    wine = f"unshare --pid --mount-proc --kill-child {ROOT}/scripts/wine-inside {program}"
    front = box.spawn(
        f"{wine} run --report report -- cmd /c",
        "echo hi& exit 3",
        env=env | {"TENURE_HOME": r"Z:\tmp\state"},
        as_root=True,
    )
    until(lambda: not front.running, "wine", patience=300)
    assert (front.wait().code, front.out.strip()) == (3, "hi"), front.err
    assert json.loads(Path("report").read_text())["outcome"] == "empty"
