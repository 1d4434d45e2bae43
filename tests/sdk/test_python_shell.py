"""The Python package's shell, here and through a server."""

import asyncio
import os
import signal

import pytest

from support import Actor, Box, alive, await_gone
from support.python_sdk import PLACES, actor, host, in_a_loop, tenure, workspace

everywhere = pytest.mark.parametrize("place", PLACES)


@everywhere
@in_a_loop
async def test_state_lasts_until_the_workspace_is_stopped(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        sh = ws.shell(cwd=box.mkdir("repo"))
        result = await sh.run("python3 -m venv --without-pip .venv && source .venv/bin/activate && cd .. && exit 3")
        assert (result.status, result.code, result.ok, result.cwd) == ("exited", 3, False, str(box.dir))
        assert (await sh.run("command -v python")).output == f"{box.dir}/repo/.venv/bin/python\n"
        assert (await sh.run("deactivate; x=1; echo ${VIRTUAL_ENV-left}")).output == "left\n"
        assert (await ws.shell(env={"A": "1"}).run("echo $A ${x-apart} ${HOME-none}")).output == "1 apart none\n"
        # From another process, which has no other way to reach the shell.
        await asyncio.to_thread(box.tenure, "stop -w", ws.name, as_root=True)
        assert (await sh.run("echo ${x-forgotten} $PWD")).output == f"forgotten {box.dir}/repo\n"
    with pytest.raises(tenure.UsageError, match="closed"):
        await sh.run("true")


@everywhere
@in_a_loop
async def test_a_timeout_or_a_cancellation_ends_only_its_own_command(box: Box, place: str) -> None:
    async with workspace(place, "named") as ws:
        sh = ws.shell()
        (left,) = (await sh.run("actor earlier &")).left_running
        earlier = await actor("earlier")
        assert left.pid == earlier.pid
        result = await sh.run("while :; do :; done", timeout=0.1)
        assert (result.status, result.code, result.ok) == ("timed_out", None, False)

        running = asyncio.ensure_future(sh.run("x=kept; actor daemon --detach; sleep 600"))
        daemon = await actor("daemon")
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert (alive(daemon.pid), earlier.signals) == (False, [])
        assert (await sh.run("echo $x")).output == "kept\n"
    assert not alive(earlier.pid)


@everywhere
@in_a_loop
async def test_it_streams_yields_and_asks_for_input(box: Box, place: str) -> None:
    async with workspace(place) as ws, ws.shell() as sh:
        pieces: list[str] = []
        cut = await sh.run("seq 100000", max_output=100, on_output=pieces.append)
        assert "".join(pieces) == "".join(f"{number + 1}\n" for number in range(100_000))
        assert cut.output.startswith("1\n2\n") and cut.output.endswith("100000\n") and cut.omitted_bytes > 500_000
        endless = await sh.run("yes", yield_after=0.1, on_output=lambda _: asyncio.sleep(0))
        assert endless.status == "running"
        await sh.job(endless.job).stop()
        assert (await sh.wait(endless.job)).status == "stopped"

        asked = await sh.run("echo -n Name?; read name; actor child; echo got $name", input="pipe")
        assert (asked.status, asked.output) == ("needs_input", "Name?")
        await sh.job(asked.job).write("Ada\n")
        child = await actor("child")
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(sh.wait(asked.job), 0.02)
        child.quit()
        assert (await sh.wait(asked.job)).output == "got Ada\n"


@in_a_loop
async def test_a_script_of_a_mebibyte_runs_and_its_state_is_kept(box: Box) -> None:
    async with tenure.Workspace() as ws:
        sh = ws.shell()
        assert (await sh.run(f"big={'x' * (1 << 20)}; f() {{ {'((n += 1)); ' * 1000} }}")).ok
        assert (await sh.run("f; echo ${#big} $n")).output == f"{1 << 20} 1000\n"
        with pytest.raises(tenure.TenureError, match="at most 8 MiB"):
            await sh.run("#" * (9 << 20))
        with pytest.raises(tenure.UsageError, match="NUL"):
            await sh.run("echo \0")


@in_a_loop
async def test_a_shell_whose_server_was_killed_begins_anew_and_says_so(box: Box) -> None:
    os.environ["LATE"] = "1"
    async with tenure.Workspace() as ws:
        sh = ws.shell()
        await sh.run("x=1")
        assert ws._link.connection
        with pytest.raises(tenure.DisconnectedError):
            await sh.run(f"kill -9 {ws._link.connection._transport.get_pid()}; sleep 600")
        result = await sh.run("echo ${x-unset} $LATE")
        assert (result.output, result.warnings) == ("unset 1\n", ["the shell's state was lost with its server"])


def test_nothing_is_left_of_a_host_that_is_killed(box: Box) -> None:
    body = """
        sh = tenure.Workspace().shell()
        await sh.run("TOKEN=" + "hunter" + "2; actor left --detach")
        await sh.run("actor running")
    """
    program = host(box, body)
    members = [Actor("left"), Actor("running")]
    assert box.run("grep -r hunter2", box.state, "-D", "skip", code=1).out == ""
    program.signal(signal.SIGKILL)
    await_gone(*(member.pid for member in members))
    box.await_empty()
