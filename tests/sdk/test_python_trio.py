"""The async API under trio, and under anyio with either of its backends."""

import asyncio
import functools
import subprocess
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
import pytest
import trio

from support import Actor, Box, process_table
from support.python_sdk import PLACES, adopt, tenure, workspace

everywhere = pytest.mark.parametrize("place", PLACES)


def under_anyio(test: Callable[..., Awaitable[None]]) -> Any:
    @pytest.mark.parametrize("backend", ["asyncio", "trio"])
    @functools.wraps(test)
    def run(**fixtures: Any) -> None:
        adopt(fixtures["box"])
        anyio.run(functools.partial(test, **fixtures), backend=fixtures["backend"])
        assert process_table() == {}

    return run


async def actor(name: str) -> Actor:
    return await anyio.to_thread.run_sync(Actor, name)


@everywhere
@under_anyio
async def test_jobs_logs_shells_and_barriers(box: Box, place: str, backend: str) -> None:
    seen = []

    async def on_output(chunk: tenure.Chunk[str]) -> None:
        await anyio.sleep(0)
        seen.append((chunk.data, anyio.get_current_task().id))

    async with workspace(place) as ws:
        assert (await ws.run(["cat"], input="é", text=True, on_output=on_output)).stdout == "é"
        assert seen == [("é", anyio.get_current_task().id)]
        with pytest.raises(FileNotFoundError, match="nosuch"):
            await ws.run(["nosuch"])
        job = await ws.start(["cat"], stdin="pipe")
        await job.write("hello", eof=True)
        assert [chunk.data async for chunk in job.follow()] == [b"hello"]
        async with ws.shell() as shell:
            assert (await shell.run("echo hi")).output == "hi\n"
        async with ws.stopped():
            with pytest.raises(tenure.StoppingError):
                await ws.run(["true"])
        assert (await ws.run(["true"])).ok


@under_anyio
async def test_processes(box: Box, backend: str) -> None:
    process = await tenure.create_subprocess_exec("cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdin and process.stdout
    process.stdin.write(b"1\n")
    assert await process.stdout.readline() == b"1\n"
    assert (await process.communicate(b"2\n"), process.returncode) == ((b"2\n", None), 0)

    async with tenure.prepare("actor daemon --detach; echo hi", shell=True) as job:
        native = await anyio.open_process(job.argv)
    async with native:
        assert native.stdout and await native.stdout.receive() == b"hi\n"
    assert job.report and job.report.ended_total == 1


@everywhere
@under_anyio
async def test_a_cancelled_scope_ends_the_jobs_and_does_not_spin(box: Box, place: str, backend: str) -> None:
    """The jobs ignore TERM for their grace. A loop that spins makes thousands of turns in that time."""
    turns, run_once = 0, asyncio.BaseEventLoop._run_once  # type: ignore[attr-defined]

    def counted(loop: Any) -> None:
        nonlocal turns
        turns += 1
        run_once(loop)

    async def work() -> None:
        async with workspace(place) as ws:
            await ws.start(["actor", "started", "--deaf"], grace=0.5)
            await ws.run(["actor", "run", "--deaf"], grace=0.5)
        pytest.fail("it was cancelled before this")

    async with anyio.create_task_group() as group:
        group.start_soon(work)
        members = [await actor("started"), await actor("run")]
        asyncio.BaseEventLoop._run_once = counted  # type: ignore[attr-defined]
        group.cancel_scope.cancel()
    assert [(member.alive, member.signals) for member in members] == [(False, ["TERM"])] * 2
    assert 0 < turns < 300


def test_plain_trio_and_its_deadlines(box: Box) -> None:
    async def main() -> None:
        async with tenure.Workspace() as ws:
            job = await ws.start(["actor", "web"])
            web = await trio.to_thread.run_sync(Actor, "web")
            with trio.move_on_after(0.05) as waiting:
                await job.wait()
            assert waiting.cancelled_caught and web.untouched
            with trio.move_on_after(0) as late:
                assert (await job.stop()).cause == "stop"
                await ws.run(["touch", "ran"])
            assert late.cancelled_caught and not web.alive and not (box.dir / "ran").exists()

    adopt(box)
    trio.run(main)
