"""`up`, `down` and `env`, here and through a server."""

import asyncio
import os
import signal
from pathlib import Path

import pytest

from support import Actor, Box, settle
from support.python_sdk import PLACES, actor, host, in_a_loop, tenure, workspace

everywhere = pytest.mark.parametrize("place", PLACES)

STACK = """
[env]
DB_URL = "db://localhost:${DB_PORT}/${WHO}"

[services.db]
run = "exec actor db --port $PORT"
port = "auto"
ready = "port"

[services.api]
run = "exec actor api --port $PORT"
port = "auto"
ready = "port"
needs = ["db"]
"""


def project(box: Box, text: str = STACK) -> Path:
    directory = box.mkdir("shop")
    box.write(directory / "tenure.toml", text)
    box.write(directory / ".env", "WHO=file\n")
    return directory


def actions(up: tenure.StackUp) -> list[str]:
    return [f"{entry.name} {entry.action}" for entry in up.entries]


@everywhere
@in_a_loop
async def test_up_converges_and_down_stops_dependents_first(box: Box, place: str) -> None:
    async with workspace(place, project(box)) as ws:
        found = await ws.env()
        assert found.env["DB_URL"] == f"db://localhost:{found.ports['db']}/file"
        assert (await ws.env(extra_env={"WHO": b"\xff"})).env["WHO"] == os.fsdecode(b"\xff")
        os.environ["WHO"] = "host"
        assert (await ws.env()).env["WHO"] == ("host" if place == "local" else "file")
        assert await ws.jobs() == []

        assert actions(await ws.up("db")) == ["db started"]
        up = await ws.up()
        assert (actions(up), up.ports) == (["db unchanged", "api started"], found.ports)
        assert up.entries[1].address == f"localhost:{up.ports['api']}"
        assert [report.name for report in (await ws.down(grace="10m")).jobs] == ["api", "db"]


@everywhere
@in_a_loop
async def test_a_close_ends_what_up_started_unless_it_has_no_owner(box: Box, place: str) -> None:
    async with workspace(place, project(box)) as ws:
        await ws.up("db", owner="none")
        await ws.up()
    assert Actor("db").untouched and not Actor("api").alive
    with pytest.raises(tenure.UsageError, match="closed"):
        await ws.up()


@everywhere
@in_a_loop
async def test_a_cancellation_stops_what_up_had_started(box: Box, place: str) -> None:
    async with workspace(place, project(box, STACK.replace("api --port $PORT", "api"))) as ws:
        up = asyncio.ensure_future(ws.up())
        db, api = await actor("db"), await actor("api")
        up.cancel()
        with pytest.raises(asyncio.CancelledError):
            await up
        assert not db.alive and not api.alive


@everywhere
@in_a_loop
async def test_failures_name_their_cause(box: Box, place: str) -> None:
    async with workspace(place, project(box, '[tasks.migrate]\nrun = "echo no such table; exit 3"\n')) as ws:
        with pytest.raises(tenure.NotReadyError, match="migrate") as failure:
            await ws.up("migrate")
        assert "no such table" in str(failure.value.output)
        box.write("shop/bad.toml", '[services.a]\nrun = "true"\nneeds = ["b"]\n')
        with pytest.raises(tenure.UsageError, match=r"bad\.toml:3"):
            await ws.up(file="bad.toml")
    async with workspace(place, "named") as ws:
        with pytest.raises(tenure.UsageError, match="directory"):
            await ws.up()


def test_a_stack_outlasts_a_dropped_workspace_and_ends_with_its_host(box: Box) -> None:
    project(box)
    program = host(
        box,
        """
        import gc
        from tenure import sync
        sync.Workspace("./shop").up()
        gc.collect()
        sync.Workspace("./shop").env()
        print(file=open("dropped", "w"), flush=True)
        time.sleep(100)
        """,
    )
    box.await_file("dropped")
    settle()
    assert Actor("db").untouched and Actor("api").untouched
    program.signal(signal.SIGKILL)
    box.await_empty()
