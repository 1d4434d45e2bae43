"""`Workspace.create_subprocess_exec` behaves as asyncio's, for a whole job."""

import asyncio
import os
import signal
from asyncio.subprocess import PIPE, STDOUT

import pytest

from support import Actor, Box, await_state, process_table, until
from support.python_sdk import actor, in_a_loop, tenure, workspace


@in_a_loop
async def test_streams_are_asyncios(box: Box) -> None:
    ws = tenure.Workspace()
    script = "read line; echo $$ $line; cat; echo err >&2; exit 3"
    process = await ws.create_subprocess_exec("sh", "-c", script, stdin=PIPE, stdout=PIPE, stderr=STDOUT)
    assert isinstance(process, asyncio.subprocess.Process) and process.stdin and process.stdout
    process.stdin.write(b"one\n")
    assert await process.stdout.readline() == f"{process.pid} one\n".encode()
    assert (await process.communicate(b"two\n"))[0] == b"two\nerr\n"
    assert process.returncode == 3
    assert process.report and (process.report.job, process.report.outcome) == (process.job_id, "empty")


@in_a_loop
async def test_communicate_returns_though_a_daemon_took_the_pipe(box: Box) -> None:
    ws = tenure.Workspace()
    process = await ws.create_subprocess_exec("sh", "-c", "actor daemon --detach; echo hi", stdout=PIPE)
    assert (await process.communicate())[0] == b"hi\n"
    assert not Actor("daemon").alive


@in_a_loop
async def test_files_descriptors_and_sessions(box: Box) -> None:
    ws, (read, write) = tenure.Workspace(), os.pipe()
    script = f"echo direct; echo passed >&{write}; cut -d' ' -f6 /proc/$$/stat"
    with open("out", "wb") as out:
        process = await ws.create_subprocess_exec(
            "bash", "-c", script, stdout=out, pass_fds=[write], start_new_session=True
        )
    assert await process.wait() == 0
    assert (box.dir / "out").read_text() == f"direct\n{process.pid}\n"
    assert os.read(read, 100) == b"passed\n"


@in_a_loop
async def test_failures_to_start(box: Box) -> None:
    ws = tenure.Workspace()
    with pytest.raises(FileNotFoundError, match="no-such-program"):
        await ws.create_subprocess_exec("no-such-program", stdout=PIPE, stderr=PIPE)
    with pytest.raises(tenure.UsageError, match="grace"):
        await ws.create_subprocess_exec("true", stderr=PIPE, grace="soon")
    assert process_table() == {}


@in_a_loop
async def test_a_cancelled_start_leaves_nothing(box: Box) -> None:
    ws = tenure.Workspace()
    for turns in range(8):
        call = asyncio.create_task(ws.create_subprocess_exec("sleep", "600", stdout=PIPE))
        for _ in range(turns):
            await asyncio.sleep(0)
        if not call.cancel():
            call.result().terminate()
            await call.result().wait()
        await asyncio.wait([call])
        assert process_table() == {}


@in_a_loop
async def test_terminate_and_kill_cover_the_job(box: Box) -> None:
    async with tenure.Workspace() as ws:
        polite = await ws.create_subprocess_exec("sh", "-c", "actor a --detach; exec actor b")
        await actor("b")
        polite.terminate()
        assert await polite.wait() == -signal.SIGTERM
        assert not Actor("a").alive

        forced = await ws.create_subprocess_exec("sh", "-c", "actor c --detach --deaf; exec actor d", grace="10m")
        await actor("d")
        forced.kill()
        assert await forced.wait() == -signal.SIGKILL
        assert (Actor("c").alive, Actor("c").signals) == (False, [])
        with pytest.raises(ProcessLookupError):
            forced.kill()


@in_a_loop
async def test_signals_reach_the_command_and_stop_gives_the_report(box: Box) -> None:
    async with tenure.Workspace() as ws:
        process = await ws.create_subprocess_exec("actor", "leader")
        leader = await actor("leader")
        process.send_signal(signal.SIGUSR1)
        leader.await_event("USR1")
        process.send_signal(signal.SIGSTOP)
        await asyncio.to_thread(await_state, process.pid, "T")
        process.send_signal(signal.SIGCONT)
        await asyncio.to_thread(leader.await_event, "CONT")
        report = await process.stop()
        assert (report.cause, process.returncode, process.report) == ("stop", -signal.SIGTERM, report)


@in_a_loop
async def test_a_server_cannot_do_it(box: Box) -> None:
    async with workspace("remote") as ws:
        with pytest.raises(tenure.TenureError, match="use `start`") as raised:
            await ws.create_subprocess_exec("true")
        assert raised.value.code == "unsupported"


@in_a_loop
async def test_kill_finds_the_job_after_the_environment_has_changed(box: Box) -> None:
    process = await tenure.create_subprocess_exec("actor", "deaf", "--deaf", grace=10)
    deaf = await actor("deaf")
    os.environ["TENURE_HOME"] = str(box.dir / "elsewhere")
    process.kill()
    assert (await process.wait(), deaf.signals) == (-signal.SIGKILL, [])


@in_a_loop
async def test_a_process_without_a_workspace_keeps_no_server(box: Box) -> None:
    process = await tenure.create_subprocess_shell("actor kept --detach", leftovers="keep")
    await process.wait()
    for report in await asyncio.gather(process.wait_for_end(), process.stop()):
        assert report.outcome == "empty"
    await asyncio.to_thread(until, lambda: process_table() == {}, "every process to end")
