"""Where things are in the checkout, what the manifests say, and how other programs are called."""

import functools
import json
import os
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
HERE = Path(__file__).resolve().parent
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenure"


class ReleaseError(Exception):
    """Its text says what failed."""


def run(*argv: str | Path, env: Mapping[str, str] | None = None, cwd: Path = ROOT) -> str:
    """Returns a program's output. Its errors go to ours."""
    words = [str(word) for word in argv]
    try:
        done = subprocess.run(
            words, cwd=cwd, env={**os.environ, **(env or {})}, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        )
    except OSError as error:
        raise ReleaseError(f"cannot run {words[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise ReleaseError(f"{shlex.join(words)} exited with {done.returncode}")
    return done.stdout.decode()


@functools.cache
def manifest() -> Any:
    """Cargo's description of the crate that has the binary."""
    packages = json.loads(run("cargo", "metadata", "--format-version", "1", "--no-deps", "--offline"))["packages"]
    return next(package for package in packages if package["name"] == "tenure-cli")


def version() -> str:
    return str(manifest()["version"])


def repository() -> str | None:
    """The project's address, once it has one."""
    address: str | None = manifest()["repository"]
    return address


def downloads() -> str | None:
    """Where this version's files are published."""
    return f"{repository()}/releases/download/v{version()}" if repository() else None


def sources(*paths: str) -> list[str]:
    """The files that git knows or would add, as they are now."""
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths).split("\0")
    return sorted({name for name in names if (ROOT / name).is_file()})
