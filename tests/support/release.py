"""The files that scripts/release has made: `$TENURE_RELEASE`, else dist/release."""

import base64
import hashlib
import json
import os
import shutil
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest

from support.box import Box, Process
from support.waiting import until

ROOT = Path(__file__).resolve().parents[2]
RELEASE = Path(os.environ.get("TENURE_RELEASE") or ROOT / "dist/release").absolute()
VERSION = json.loads((ROOT / "sdk/node/package.json").read_text())["version"]

# Each platform's Rust target, wheel tag and npm package.
PLATFORMS = {
    "linux-x64": ("x86_64-unknown-linux-gnu", "manylinux_2_17_x86_64", "linux-x64"),
    "linux-arm64": ("aarch64-unknown-linux-gnu", "manylinux_2_17_aarch64", "linux-arm64"),
    "macos-arm64": ("aarch64-apple-darwin", "macosx_13_0_arm64", "darwin-arm64"),
    "macos-x64": ("x86_64-apple-darwin", "macosx_13_0_x86_64", "darwin-x64"),
    "windows-x64": ("x86_64-pc-windows-gnu", "win_amd64", "win32-x64"),
}
HERE = "linux-x64" if os.uname().machine == "x86_64" else "linux-arm64"


class Release:
    """A copy that the test's user can read, and the packages of one platform in it."""

    def __init__(self, platform: str = HERE) -> None:
        if not RELEASE.exists() and os.environ.get("TENURE_BIN") and not os.environ.get("TENURE_RELEASE"):
            pytest.skip("needs the packages that scripts/dist builds")
        assert RELEASE.exists(), f"{RELEASE} does not exist: run scripts/dist"
        if platform not in (RELEASE / "PLATFORMS.txt").read_text().split():
            pytest.skip(f"needs the packages that scripts/release builds for {platform}")
        self.dir = Path(shutil.copytree(RELEASE, "/tmp/release", ignore=shutil.ignore_patterns("source-of-*")))
        self.target, self.tag, self.node = PLATFORMS[platform]
        self.program = "tenure.exe" if "windows" in platform else "tenure"
        (self.archive,) = self.dir.glob(f"tenure-{self.target}.*")
        (self.wheel,) = self.dir.glob(f"*-{self.tag}*.whl")
        self.npm_library = self.dir / f"npm/tenure-{VERSION}.tgz"
        self.npm_binary = self.dir / f"npm/tenure-{self.node}-{VERSION}.tgz"
        self.image = self.dir / "tenure-image.tar"

    @property
    def binary(self) -> bytes:
        return contents(self.archive)[f"tenure-{self.target}/{self.program}"]

    def npm_registry(self, box: Box) -> str:
        """Serves every npm package on loopback, as a registry would."""
        address = serve(place := box.mkdir("/tmp/registry"))
        for tarball in (self.dir / "npm").iterdir():
            manifest = json.loads(contents(tarball)["package/package.json"])
            digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
            manifest["dist"] = {"tarball": f"{address}/{tarball.name}", "integrity": f"sha512-{digest}"}
            (place / tarball.name).symlink_to(tarball)
            (page := place / manifest["name"]).parent.mkdir(exist_ok=True)
            about = {"name": manifest["name"], "dist-tags": {"latest": VERSION}, "versions": {VERSION: manifest}}
            page.write_text(json.dumps(about))
        return address


def installs(process: Process) -> str:
    """Waits for an installer, which on a busy machine takes more than the usual patience, and gives its output."""
    until(lambda: not process.running, "the install", patience=240)
    result = process.wait()
    assert result.code == 0, result.err
    return result.out


def contents(path: Path) -> dict[str, bytes]:
    if path.suffix in (".zip", ".whl"):
        with zipfile.ZipFile(path) as zipped:
            return {name: zipped.read(name) for name in zipped.namelist()}
    with tarfile.open(path) as archive:
        return {member.name: file.read() for member in archive if (file := archive.extractfile(member))}


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *args: Any) -> None:
        pass


def serve(directory: Path) -> str:
    """Serves its files on loopback until the test ends, and gives the URL."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=str(directory)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
