"""What the Node package's `ws.run` costs over `child_process.execFile`."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from .lab import Lab, check, medians
from .table import Row, seconds

ROUNDS = 300
ROOT = Path(__file__).resolve().parents[2]


def run(lab: Lab) -> Iterator[Row]:
    package = ROOT / "sdk/node"
    check((package / "lib/index.js").exists(), "the package is not compiled: run scripts/dist")
    os.environ["TENURE_BIN"] = lab.tenure
    samples = json.loads(lab.output("node", str(ROOT / "bench/node.mjs"), str(package), str(ROUNDS)))
    yield Row('ws.run(["true"])', seconds, medians(samples), over="child_process", must=2.5)
