"""The ways in which people start a server."""

import json

import pytest

from support.box import Box

WRAPPERS = ["-c", "script", pytest.param("npm run", marks=pytest.mark.needs("npm"))]


def wrapped(box: Box, wrapper: str, command: str, before: str = "") -> list[str]:
    """The last arguments of `tenure start`. No shell can replace itself with the command."""
    line = f"{command}; exit $?"
    if wrapper == "-c":
        return ["-c", before + line]
    if wrapper == "npm run":
        box.write("package.json", json.dumps({"scripts": {"serve": before + line}}))
        return ["--", "npm", "run", "--no-update-notifier", "serve"]
    box.write("serve", f"#!/bin/bash\nset -e\n{before}{line}\n", 0o755)
    return ["--", "./serve"]
