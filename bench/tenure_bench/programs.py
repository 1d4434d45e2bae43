"""The outside programs that the benchmark runs."""

import shutil
from collections.abc import Iterable
from pathlib import Path

PACKAGES = {
    "bwrap": "bubblewrap",
    "dumb-init": "dumb-init",
    "gcc": "gcc",
    "node": "nodejs",
    "pgrep": "procps",
    "ps": "procps",
    "ssh": "openssh-client",
    "sshd": "openssh-server",
    "timeout": "coreutils",
    "tini": "tini",
    "tmux": "tmux",
    "unshare": "util-linux",
}
AGAINST = "against/tenure"  # Where `--against` puts its binary, beside the one under test.
WRAPPERS = ("timeout", "tini", "dumb-init", "bwrap")


def missing(programs: Iterable[str]) -> list[str]:
    return sorted(program for program in set(programs) if shutil.which(program) is None)


def path(program: str) -> str:
    """A full path, so that no candidate is timed on a search of PATH."""
    found = shutil.which(program)
    if found is None:
        raise FileNotFoundError(f"{program} is not on PATH")
    return found


def wrapped(tenure: str, command: list[str], timeout: int = 600) -> dict[str, list[str]]:
    """`command` under tenure and under each peer, with the options that bring the peer closest to holding a tree."""
    other = Path(tenure).parent / AGAINST
    return {
        "tenure": [tenure, "run", "--", *command],
        **({"against": [str(other), "run", "--", *command]} if other.exists() else {}),
        "timeout": [path("timeout"), str(timeout), *command],
        "tini": [path("tini"), "-s", "-g", "--", *command],
        "dumb-init": [path("dumb-init"), *command],
        "bwrap": [path("bwrap"), "--unshare-pid", "--die-with-parent", "--dev-bind", "/", "/", *command],
    }
