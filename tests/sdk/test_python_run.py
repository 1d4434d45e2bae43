"""`Workspace.run`, here and through a server, and its blocking twin."""

import asyncio
import errno
import os
import pickle
import signal
from datetime import timedelta
from pathlib import Path
from typing import Any

import pytest

from support import Actor, Box, process_table
from support.python_sdk import PLACES, actor, adopt, in_a_loop, tenure, workspace

everywhere = pytest.mark.parametrize("place", PLACES)


@everywhere
@in_a_loop
async def test_status_and_both_streams(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        result = await ws.run("echo out; echo err >&2; exit 3", shell=True, name="it")
        assert (result.code, result.stdout, result.stderr) == (3, b"out\n", b"err\n")
        assert not (result.ok or result.timed_out or result.truncated)
        assert (result.report.name, result.report.workspace, result.report.outcome) == ("it", ws.name, "empty")
        assert (await ws.run(["true"])).ok
        assert (await ws.run("kill -USR1 $$", shell=True)).code == -signal.SIGUSR1
        # tenure's own exit codes mean nothing special when they are the command's.
        for code in (124, 125, 127):
            result = await ws.run(f"exit {code}", shell=True)
            assert (result.code, result.timed_out) == (code, False)
    assert process_table() == {}


@everywhere
@in_a_loop
async def test_a_timeout_is_data_and_never_ok(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        result = await ws.run("trap 'exit 0' TERM; echo so far; sleep 600 & wait", shell=True, timeout=2)
        assert (result.stdout, result.timed_out, result.code, result.ok) == (b"so far\n", True, 0, False)
        assert [member.name for member in result.report.ended] == ["sleep"]
        for passed in (0, -1, 1e-9, timedelta(0), "10ms"):
            assert (await ws.run(["sleep", "600"], timeout=passed)).timed_out, passed


@everywhere
@in_a_loop
async def test_a_daemon_that_holds_the_pipes_does_not_hold_the_call(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        result = await ws.run("actor daemon --detach; echo done", shell=True, grace="10m")
        assert (result.ok, result.stdout) == (True, b"done\n")
        assert not Actor("daemon").alive


@everywhere
@in_a_loop
async def test_a_spared_daemon_does_not_hold_the_call_either(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        result = await ws.run("actor daemon --detach; echo done", shell=True, spare=["sessions"])
        assert (result.stdout, [process.name for process in result.report.spared]) == (b"done\n", ["daemon"])
    assert Actor("daemon").untouched


@everywhere
@in_a_loop
async def test_the_job_has_ended_when_a_cancellation_completes(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        call = asyncio.create_task(ws.run("actor deaf --detach --deaf; exec actor leader", shell=True, grace=1))
        deaf, leader = await actor("deaf"), await actor("leader")
        while not call.done():
            call.cancel()
            await asyncio.sleep(0.01)
        assert call.cancelled()
        assert not deaf.alive and not leader.alive
        assert deaf.signals == leader.signals == ["TERM"]


@everywhere
@in_a_loop
async def test_a_cancellation_at_any_moment_of_a_start_leaves_nothing(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        for step in range(12):
            for begin in (ws.run, ws.start):
                call = asyncio.create_task(begin(["sleep", "600"]))
                await asyncio.sleep(step * 0.0005)
                call.cancel()
                (outcome,) = await asyncio.gather(call, return_exceptions=True)
                if isinstance(outcome, tenure.Job):
                    await outcome.stop()
                else:
                    assert isinstance(outcome, asyncio.CancelledError)
                assert "sleep" not in [process.name for process in process_table().values()]


@everywhere
@in_a_loop
async def test_input_of_any_size_whether_or_not_it_is_read(box: Box, place: str) -> None:
    data = os.urandom(3 << 20)
    async with workspace(place) as ws:
        assert (await ws.run(["cat"], input=data)).stdout == data
        assert (await ws.run(["true"], input=data)).ok
        assert (await ws.run(["cat"], input=b"")).ok
        assert (await ws.run(["cat"])).ok


@everywhere
@in_a_loop
async def test_output_is_capped_and_the_cut_is_flagged(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        exact = await ws.run(["printf", "12345"], max_output=5)
        assert (exact.stdout, exact.truncated) == (b"12345", False)
        over = await ws.run("seq 50000; echo whole >&2", shell=True, max_output=6)
        assert (over.stdout, over.stderr, over.truncated, over.code) == (b"1\n2\n3\n", b"whole\n", True, 0)
        flood = await ws.run(["head", "-c", "17M", "/dev/zero"])
        assert (len(flood.stdout), flood.truncated) == (16 << 20, True)


@everywhere
@in_a_loop
async def test_arguments_directory_and_environment_arrive_intact(box: Box, place: str) -> None:
    odd = box.mkdir(os.fsdecode(b"d\xff \n"))
    os.environ |= {"INHERITED": "yes", "TENURE_WORKSPACE": "outer"}
    async with workspace(place, "mine") as ws:
        assert (await ws.run(["printf", "%s|", b"\xff", "\udcfe", "é", ""])).stdout == b"\xff|\xfe|\xc3\xa9||"
        assert (await ws.run(["pwd"], cwd=odd)).stdout == os.fsencode(odd) + b"\n"
        show = ["/bin/sh", "-c", 'echo "$INHERITED,$A,$TENURE_WORKSPACE"']
        assert (await ws.run(show, extra_env={"A": b"\xff"})).stdout == b"yes,\xff,mine\n"
        assert (await ws.run(show, env={"A": "1"})).stdout == b",1,mine\n"
        assert (await ws.run(show, env={})).stdout == b",,mine\n"
        assert (await ws.run(show, env=os.environ)).stdout == b"yes,,mine\n"
        assert (await ws.run(["true", *["x" * 50_000] * 10])).ok


@everywhere
@in_a_loop
async def test_a_program_that_cannot_run_raises_what_subprocess_would(box: Box, place: str) -> None:
    plain = box.write("plain", "")
    async with workspace(place) as ws:
        for begin in (ws.run, ws.start):
            with pytest.raises(FileNotFoundError, match="no-such-program") as missing:
                await begin(["no-such-program"])
            for error in (missing.value, pickle.loads(pickle.dumps(missing.value))):
                assert isinstance(error, tenure.NotFoundError)
                assert (error.errno, error.filename, error.code) == (errno.ENOENT, "no-such-program", "not_found")
            with pytest.raises(PermissionError, match="plain"):
                await begin([plain])
            with pytest.raises(tenure.TenureError, match="nowhere") as nowhere:
                await begin(["true"], cwd="nowhere")
            assert nowhere.value.code == "bad_path"
            assert isinstance(nowhere.value, FileNotFoundError) or place == "remote"


@everywhere
@in_a_loop
async def test_bad_options_name_their_cause_and_start_nothing(box: Box, place: str) -> None:
    touch = ["touch", "ran"]
    cases: list[tuple[Any, dict[str, Any], type[Exception], str]] = [
        ("touch ran", {}, TypeError, "shell=True"),
        (touch, {"shell": True}, TypeError, "one string"),
        (touch, {"timeot": 1}, TypeError, "timeot"),
        (touch, {"extra_env": {"PORT": 3}}, TypeError, "'PORT' must be str"),
        ([], {}, tenure.UsageError, "empty"),
        (touch, {"grace": "soon"}, tenure.UsageError, "grace: expected a duration"),
        (touch, {"timeout": float("nan")}, tenure.UsageError, "timeout: expected a duration"),
        (touch, {"extra_env": {"A=B": "c"}}, tenure.UsageError, "A=B"),
        ([*touch, "a\0b"], {}, tenure.UsageError, "NUL"),
        ([*touch, "x" * (17 << 20)], {}, tenure.TenureError, "16 MiB"),
    ]
    async with workspace(place) as ws:
        for command, options, kind, cause in cases:
            for begin in (ws.run, ws.start):
                with pytest.raises(kind, match=cause):
                    await begin(command, **options)
        assert (await ws.run(["true"])).ok
    assert not Path("ran").exists()


@in_a_loop
async def test_many_at_once_leak_no_descriptor(box: Box) -> None:
    ws, before = tenure.Workspace(), os.listdir("/proc/self/fd")
    results = await asyncio.gather(*(ws.run(["echo", str(number)]) for number in range(50)))
    assert [int(result.stdout) for result in results] == list(range(50))
    with pytest.raises(FileNotFoundError):
        await ws.run(["no-such-program"])
    assert os.listdir("/proc/self/fd") == before
    assert (await ws.run(["ls", "/proc/self/fd"])).stdout == b"0\n1\n2\n3\n"


@in_a_loop
async def test_a_killed_front_still_gives_the_report(box: Box) -> None:
    call = asyncio.create_task(tenure.Workspace().run(["actor", "leader", "--slow", "300"]))
    leader = await actor("leader")
    os.kill(leader.guard, signal.SIGKILL)
    result = await call
    assert (result.report.cause, result.report.outcome, leader.alive) == ("owner", "empty", False)


@in_a_loop
async def test_without_pidfds_or_memory_files(box: Box) -> None:
    for name in ("pidfd_open", "memfd_create"):
        vars(os).pop(name, None)
    ws = tenure.Workspace()
    assert (await ws.run(["echo", "hi"])).stdout == b"hi\n"
    call = asyncio.create_task(ws.run(["actor", "leader"]))
    await actor("leader")
    call.cancel()
    await asyncio.wait([call])
    assert process_table() == {}


def test_the_blocking_twin(box: Box) -> None:
    adopt(box)
    data = os.urandom(1 << 20)
    result = tenure.run("actor daemon --detach; cat; exit 4", shell=True, input=data, workspace="w")
    assert (result.code, result.stdout == data, result.report.workspace) == (4, True, "w")
    assert tenure.run(["sleep", "600"], timeout=0.05).timed_out
    with pytest.raises(FileNotFoundError, match="no-such-program"):
        tenure.run(["no-such-program"])
    assert process_table() == {}


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "cannot run the tenure binary .*No such file"),
        ("exit 0", "no tenure 0.1.0 server|not tenure 0.1.0 or newer"),
        ("echo 'tenure: bad spec: unknown field `events`' >&2; exit 125", "tenure 0.1.0.*unknown field `events`"),
    ],
)
@in_a_loop
async def test_a_missing_or_older_binary_says_so(box: Box, script: str | None, cause: str) -> None:
    os.environ["TENURE_BIN"] = str(box.dir / "other")
    if script:
        box.write("other", f"#!/bin/sh\n{script}\n", 0o755)
    ws = tenure.Workspace()
    calls = ws.run(["true"]), ws.start(["true"]), ws.jobs(), ws.create_subprocess_exec("true", stderr=-1)
    for call in calls:
        with pytest.raises(tenure.BinaryError, match=cause) as raised:
            await call
        assert raised.value.code == "bad_helper"
        assert not isinstance(raised.value, FileNotFoundError)


@everywhere
@in_a_loop
async def test_input_may_be_text_and_a_result_shows_its_verdict(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        result = await ws.run("cat; exit 3", shell=True, input="é")
    assert result.stdout == "é".encode()
    assert repr(result).startswith("Result(code=3, ok=False, timed_out=False, stdout=")


@in_a_loop
async def test_a_missing_connect_command_is_not_blamed_on_tenure(box: Box) -> None:
    with pytest.raises(tenure.BinaryError) as raised:
        await tenure.Workspace.connect(["nosuch"])
    assert str(raised.value) == "cannot run nosuch, the command given to connect: No such file or directory"


def test_run_points_to_start_for_a_terminal(box: Box) -> None:
    with pytest.raises(TypeError, match="'pty': only `start` takes it"):
        tenure.run(["true"], pty=True)


@everywhere
@in_a_loop
async def test_a_limit_is_data_and_a_cgroup_that_cannot_be_had_is_an_error(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        result = await ws.run(["greedy", "forks", "32"], max_pids=8, max_memory="1G", enforce="poll")
        assert (result.ok, result.report.cause) == (False, "limit")
        assert (result.report.limit, result.report.enforce) == ("pids", "poll")
        with pytest.raises(tenure.TenureError, match="/tmp: it is not a version 2 cgroup"):
            await ws.run(["true"], max_cpus=0.5, contain="cgroup", cgroup_parent=Path("/tmp"))


@in_a_loop
async def test_with_best_effort_a_job_runs_with_no_state_directory(box: Box) -> None:
    os.environ["TENURE_HOME"] = "/proc/none"
    ws = tenure.Workspace()
    with pytest.raises(tenure.TenureError, match="state directory"):
        await ws.run(["true"])
    result = await ws.run("sleep 600 & exit 3", shell=True, best_effort=True)
    assert (result.code, result.report.outcome, result.report.workspace) == (3, "empty", None)
