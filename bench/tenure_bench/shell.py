"""The shell, from Python: what a command costs, many shells at once, and a flood of output."""

import asyncio
import importlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .lab import Lab, check, interleaved
from .python import PACKAGE
from .table import GIB, KIB, MIB, Row, count, seconds, size

ROUNDS = 300
SHELLS, COMMANDS = 64, 100
PROMPTS = 20
CROWD = """
import asyncio, sys, tenure
async def session(shell, number):
    wrong = not (await shell.run(f"me={number}; n=0; {sys.argv[3]} &")).left_running
    for turn in range(1, int(sys.argv[2])):
        result = await shell.run(f"echo $me $((n += 1)); exit {turn % 5}")
        wrong += (result.output, result.code, result.warnings) != (f"{number} {turn}\\n", turn % 5, [])
    return wrong
async def main():
    workspace = tenure.Workspace()
    print(sum(await asyncio.gather(*(session(workspace.shell(), n) for n in range(int(sys.argv[1]))))), flush=True)
    await asyncio.sleep(3600)
asyncio.run(main())
"""
# It stays, with its server, until their memory has been read.
FLOOD = """
import asyncio, sys, tenure
async def main():
    result = await (shell := tenure.Workspace().shell()).run(f"yes {'x' * 79} | head -c {sys.argv[1]}", timeout=None)
    print(len(result.output) + result.omitted_bytes, flush=True)
    await asyncio.sleep(3600)
asyncio.run(main())
"""


def _use_package(lab: Lab) -> Any:
    os.environ |= {"TENURE_BIN": lab.tenure, "PYTHONPATH": str(PACKAGE)}
    sys.path.insert(0, str(PACKAGE))
    return importlib.import_module("tenure")


def command(lab: Lab) -> Iterator[Row]:
    workspace = _use_package(lab).Workspace()
    shell = workspace.shell()

    async def through_tenure() -> float:
        began = time.perf_counter()
        check((await shell.run("true")).ok, "`true` failed")
        return time.perf_counter() - began

    def bare() -> float:
        began = time.perf_counter()
        subprocess.run(["bash", "-c", "true"], check=True)
        return time.perf_counter() - began

    async def until_prompt() -> float:
        result = await shell.run("sleep 0.1; echo $EPOCHREALTIME; read", input="pipe")
        took = time.time() - float(result.output)
        check(result.status == "needs_input", f"a read was {result.status}")
        await shell.job(result.job).stop()
        return took

    with asyncio.Runner() as runner:
        figures = interleaved(ROUNDS, {"tenure": lambda: runner.run(through_tenure()), "subprocess": bare})
        slowest = max(runner.run(until_prompt()) for _ in range(PROMPTS))
        runner.run(workspace.close())
    yield Row('sh.run("true")', seconds, figures, over="subprocess", must=4, aim=2)
    yield Row(f"from a read to needs_input, slowest of {PROMPTS}", seconds, {"tenure": slowest}, must=0.2)


def crowd(lab: Lab) -> Iterator[Row]:
    _use_package(lab)
    began = time.perf_counter()
    host = lab.spawn([sys.executable, "-c", CROWD, str(SHELLS), str(COMMANDS), " ".join(lab.sleeper)], subprocess.PIPE)
    assert host.stdout
    wrong = host.stdout.readline().strip()
    took = time.perf_counter() - began
    check(wrong == b"0", f"wrong results: {wrong.decode() or 'the host failed'}")
    lab.await_workers(SHELLS)
    host.kill()
    host.wait()
    lab.check_nothing_left()
    yield Row("all of the commands", seconds, {"tenure": took})
    yield Row("wrong results", count, {"tenure": int(wrong)}, must=0)


def _peak_bytes(pid: int) -> int:
    """Of a process and its children."""
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return (int(peak[1]) * KIB if peak else 0) + sum(_peak_bytes(int(child)) for child in children)


def flood(lab: Lab) -> Iterator[Row]:
    _use_package(lab)

    def peak(amount: int) -> float:
        host = lab.spawn([sys.executable, "-c", FLOOD, str(amount)], subprocess.PIPE)
        assert host.stdout
        # The line that says how much is left out is counted too.
        check(0 <= int(host.stdout.readline() or 0) - amount < 50, "bytes were neither given nor counted")
        figure = _peak_bytes(host.pid)
        host.kill()
        host.wait()
        lab.check_nothing_left()
        return figure

    small, began = peak(MIB), time.perf_counter()
    large = peak(GIB)
    yield Row("peak memory of Python and its server", size, {"tenure": large, "1 MiB": small}, over="1 MiB", must=1.05)
    yield Row("time", seconds, {"tenure": time.perf_counter() - began})
