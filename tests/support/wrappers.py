"""The ways in which people start a server."""

import json

import pytest

from support.box import Box

WRAPPERS = ["-c", "script", pytest.param("npm run", marks=pytest.mark.needs("npm"))]
MORE_WRAPPERS = [
    "exit trap",
    pytest.param("make", marks=pytest.mark.needs("make")),
    pytest.param("make under -c", marks=pytest.mark.needs("make")),
]


def wrapped(box: Box, wrapper: str, command: str, before: str = "") -> list[str]:
    """The last arguments of `tenure start`. No shell can replace itself with the command."""
    line = f"{command}; exit $?"
    if wrapper == "-c":
        return ["-c", before + line]
    if wrapper == "npm run":
        box.write("package.json", json.dumps({"scripts": {"serve": before + line}}))
        return ["--", "npm", "run", "--no-update-notifier", "serve"]
    if wrapper.startswith("make"):
        box.write("Makefile", f"serve:\n\t{before}{command}\n")
        return ["--", "make"] if wrapper == "make" else ["-c", "make; exit"]
    if wrapper == "exit trap":
        before = f"trap 'echo bye' EXIT\n{before}"
    box.write("serve", f"#!/bin/bash\nset -e\n{before}{line}\n", 0o755)
    return ["--", "./serve"]
