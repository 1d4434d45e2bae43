"""What the Python package's `ws.run` costs over asyncio's own subprocess."""

import asyncio
import importlib
import os
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from .lab import Lab, check, interleaved
from .table import Row, seconds

ROUNDS = 300
PACKAGE = Path(__file__).resolve().parents[2] / "sdk/python"


def run(lab: Lab) -> Iterator[Row]:
    os.environ["TENURE_BIN"] = lab.tenure
    sys.path.insert(0, str(PACKAGE))
    workspace = importlib.import_module("tenure").Workspace()

    async def through_tenure() -> bool:
        result = await workspace.run(["true"])
        return bool(result.ok and result.report.workspace == workspace.name)

    async def bare() -> bool:
        process = await asyncio.create_subprocess_exec(
            "true", stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        await process.communicate()
        return process.returncode == 0

    async def timed(call: Callable[[], Awaitable[bool]]) -> float:
        began = time.perf_counter()
        check(await call(), "`true` failed, or its job had no record")
        return time.perf_counter() - began

    with asyncio.Runner() as runner:
        samplers = {"tenure": lambda: runner.run(timed(through_tenure)), "asyncio": lambda: runner.run(timed(bare))}
        figures = interleaved(ROUNDS, samplers)
        runner.run(workspace.close())
    yield Row('ws.run(["true"])', seconds, figures, over="asyncio", must=2.3, aim=1.5)
