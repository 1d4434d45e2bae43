"""Go programs, built once with the caller's own cache and copied to where a test's user can run them."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SDK = ROOT / "sdk/go"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenure/go"
OFFLINE = {"GOPROXY": "off", "GOFLAGS": "-buildvcs=false", "GOTOOLCHAIN": "local"}
BUILD_TIME = 600
"""A test's time limit, since the first build with -race compiles the standard library."""


def build(directory: Path, output: str | Path, *command: str) -> None:
    """Runs `go build`, or another command that takes -o. Go links again only what is out of date."""
    name = hashlib.sha256(repr((directory, command)).encode()).hexdigest()[:16]
    CACHE.mkdir(parents=True, exist_ok=True)
    verb, *rest = command or ["build"]
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["go", verb, "-o", CACHE / name, *rest], cwd=directory, env=os.environ | OFFLINE, check=True)
        shutil.copy(CACHE / name, output)
    Path(output).chmod(0o755)
