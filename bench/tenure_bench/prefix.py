"""What the prefix of `tenure setup claude` adds to a command, beside what `tenure run --` adds."""

import json
import os
import shlex
import statistics
from collections.abc import Iterator

from .lab import Lab, check
from .table import Row, seconds

ROUNDS = 500


def _as_claude_code(command: str) -> str:
    """Of the same form and length as the real one, whose preamble is about 1,350 bytes."""
    preamble = f"source /none/snapshot-bash-0.sh 2>/dev/null || true && : '{'x' * 1300}'"
    return f"{preamble} && eval {shlex.quote(command)} < /dev/null && pwd -P >| /dev/null"


def command(lab: Lab) -> Iterator[Row]:
    home = lab.new_path().parent
    lab.output(
        "env",
        "-u",
        "CLAUDE_CONFIG_DIR",
        "-u",
        "CLAUDE_CODE_SHELL_PREFIX",
        f"HOME={home}",
        lab.tenure,
        "setup",
        "claude",
    )
    prefix = json.loads((home / ".claude/settings.json").read_text())["env"]["CLAUDE_CODE_SHELL_PREFIX"]
    # The same file for both, since a fresh copy is not paged in as the original is.
    tenure = os.path.realpath(prefix)
    before = dict(os.environ)
    os.environ.update(SHELL="/bin/bash", CLAUDE_PID=str(os.getpid()), CLAUDE_CODE_SESSION_ID="bench")
    try:
        listed = json.loads(lab.output(prefix, _as_claude_code(f"{shlex.quote(lab.tenure)} ls --json")))["jobs"]
        check([job.get("labels", {}).get("agent") for job in listed] == ["claude"], "the prefix made no job")
        script = _as_claude_code("true")
        bare = ["/bin/bash", "-c", script]
        # What may outlive its front needs a guard of its own, which is one more fork.
        keeping = ["--best-effort", "--leftovers", "keep", "--owner", f"pid:{os.getpid()}", "--spare", "named"]
        peers = {"run": [tenure, "run", "--", *bare], "run, keeping": [tenure, "run", *keeping, "--", *bare]}
        samples = lab.race(ROUNDS, {"tenure": [prefix, script], **peers, "bare": bare})
    finally:
        os.environ.clear()
        os.environ.update(before)
    took = {name: statistics.median(values) for name, values in samples.items()}
    added = {name: took[name] - took["bare"] for name in ("tenure", *peers)}
    yield Row("added to the command, median", seconds, added, over="run", must=1.2)
    yield Row("the same, over run with the prefix's options", seconds, added, over="run, keeping")
