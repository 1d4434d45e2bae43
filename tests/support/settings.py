"""For the tests of `tenure setup`."""

import json
import stat
from pathlib import Path
from typing import Any

from support.box import Box

COPY = ".local/share/tenure/bin/tenure"
PREFIX = ".local/share/tenure/shells/claude/tenure"


def snapshot(*roots: Path) -> dict[Path, object]:
    """Every file, link and directory, with its mode and its content."""

    def describe(path: Path) -> object:
        if path.is_symlink():
            return path.readlink()
        return stat.S_IMODE(path.stat().st_mode), path.read_bytes() if path.is_file() else None

    return {path: describe(path) for root in roots for path in root.rglob("*")}


def put(box: Box, path: Path, content: str | bytes | dict[str, Any], mode: int = 0o644) -> Path:
    """Writes a settings file, and makes its directory."""
    if not path.parent.exists():
        box.mkdir(path.parent)
    return box.write(path, json.dumps(content, indent=2) + "\n" if isinstance(content, dict) else content, mode)
