"""Finding the tenure binary, and saying what is wrong with it."""

from __future__ import annotations

import functools
import os
import shutil
from pathlib import Path

from ._errors import BinaryError
from ._platform import PROGRAM

VERSION = "0.1.0"
_ADVICE = "install the tenure wheel, or set TENURE_BIN"


def binary() -> str:
    """The tenure binary in use: `$TENURE_BIN`, else the one installed with this package, else the one on the PATH."""
    if found := os.environ.get("TENURE_BIN") or _bundled() or shutil.which("tenure"):
        return found
    raise BinaryError("bad_helper", f"the tenure binary was not found; {_ADVICE}")


@functools.cache
def _bundled() -> str | None:
    from importlib import metadata  # Slow to import.

    site = Path(__file__).parent.parent
    for distribution in metadata.distributions(name="tenure", path=[str(site)]):
        recorded = [site / file for file in distribution.files or () if file.name == PROGRAM]
        # `pip install --target` moves the scripts after it has recorded them.
        for path in (site / "bin" / PROGRAM, *recorded):
            if path.is_file():
                return os.path.realpath(path)
    return None


def cannot_execute(program: str, cause: OSError) -> BinaryError:
    return BinaryError("bad_helper", f"cannot run the tenure binary {program}: {cause.strerror}; {_ADVICE}")


def too_old(program: str, why: str) -> BinaryError:
    return BinaryError("bad_helper", f"{program} is not tenure {VERSION} or newer: {why}")


def lacks(program: str, feature: str) -> BinaryError:
    return BinaryError("bad_helper", f"the tenure behind {program} is too old for {feature}")


def last_line(stderr: bytes | bytearray) -> str:
    lines = stderr[-4096:].decode(errors="replace").strip().splitlines()
    line = lines[-1].removeprefix("tenure: ")[:500] if lines else ""
    return line if line.isprintable() else ascii(line)
