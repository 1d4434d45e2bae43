"""What `run` keeps and passes on, following a log, and processes that tenure did not start."""

import asyncio
import os
import threading
from typing import Any

import pytest

from support import Actor, Box, named, settle
from support.python_sdk import PLACES, actor, adopt, in_a_loop, tenure, workspace

everywhere = pytest.mark.parametrize("place", PLACES)
also_older = pytest.mark.parametrize("place", [*PLACES, "older"])


@also_older
@in_a_loop
async def test_the_head_the_tail_and_the_count_between(box: Box, place: str) -> None:
    whole = b"".join(b"%d\n" % number for number in range(1, 50001))
    async with workspace(place) as ws:
        for head, tail in ((6, 12), (0, 5), (70000, 0), (100, 100000), (10, len(whole) - 11)):
            result = await ws.run("seq 50000; printf e >&2", shell=True, max_output=head, max_tail=tail)
            assert (result.stdout, result.stdout_tail) == (whole[:head], whole[len(whole) - tail :])
            assert (result.stdout_omitted, result.truncated) == (len(whole) - head - tail, True)
            assert (result.stderr, result.stderr_tail, result.stderr_omitted) == (b"e", b"", 0)
        fits = await ws.run(["seq", "50000"], max_output=10, max_tail=len(whole) - 10)
        assert (fits.stdout, fits.stdout_tail, fits.stdout_omitted, fits.truncated) == (whole, b"", 0, False)


@also_older
@in_a_loop
async def test_text_merging_shells_and_time_limits(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        script = r"echo $0; printf 'a\377\r\n' >&2; echo {1,2}"
        result = await ws.run(script, shell="/bin/bash", merge_output=True, text=True)
        assert (result.stdout, result.stderr, result.stderr_tail) == ("/bin/bash\na\ufffd\r\n1 2\n", "", "")
        assert result.report.success
        with pytest.raises(FileNotFoundError, match="nosuch"):
            await ws.run("true", shell="/bin/nosuch")
        for limit in (0, "0s"):
            assert (await ws.run(["sleep", "600"], time_limit=limit)).timed_out
        wrong: list[tuple[dict[str, Any], str]] = [
            ({"time_limit": 1, "timeout": 1}, "not both"),
            ({"max_tail": -1}, "max_tail"),
            ({"max_tail": 1 << 30}, "16 MiB"),
        ]
        for options, cause in wrong:
            with pytest.raises(tenure.UsageError, match=cause):
                await ws.run(["true"], **options)


@also_older
@in_a_loop
async def test_a_callback_gets_whole_characters_as_they_come(box: Box, place: str) -> None:
    seen = []

    def on_output(chunk: tenure.Chunk[str]) -> None:
        seen.append((chunk.stream, chunk.data))
        box.write(f"go{len(seen)}", "")

    step = "until [ -e go{} ]; do sleep 0.01; done"
    script = rf"printf 'a\303'; {step.format(1)}; printf e >&2; {step.format(2)}; printf '\251\303'"
    async with workspace(place) as ws:
        result = await ws.run(script, shell=True, text=True, max_output=1, on_output=on_output)
    assert seen == [("stdout", "a"), ("stderr", "e"), ("stdout", "é"), ("stdout", "\ufffd")]
    assert (result.stdout, result.stdout_omitted) == ("a", 3)


@everywhere
@in_a_loop
async def test_a_slow_callback_holds_the_command_up_and_loses_nothing(box: Box, place: str) -> None:
    sizes: list[int] = []

    async def on_output(chunk: tenure.Chunk) -> None:
        if not sizes:
            for _ in range(3):
                await asyncio.to_thread(settle)
            assert len(await ws.jobs()) == 1, "the command was not held up"
        sizes.append(len(chunk.data))

    async with workspace(place) as ws:
        result = await ws.run("yes | head -c 8M", shell=True, max_output=0, on_output=on_output)
    assert sum(sizes) == result.stdout_omitted == 8 << 20


@also_older
@in_a_loop
async def test_a_callback_that_raises_ends_the_job(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        script = "trap 'head -c 3M /dev/zero; exit' TERM; yes & wait"
        with pytest.raises(ZeroDivisionError):
            await ws.run(script, shell=True, grace="10m", on_output=lambda _: 1 / 0)
        assert named("yes") == [] and await ws.jobs() == []


def test_the_blocking_run_has_the_same_options(box: Box) -> None:
    adopt(box)
    chunks: list[tenure.Chunk[str]] = []
    result = tenure.run(["seq", "500000"], text=True, max_output=2, max_tail=7, on_output=chunks.append)
    assert (result.stdout, result.stdout_tail) == ("1\n", "500000\n")
    assert "".join(chunk.data for chunk in chunks).split() == [str(number) for number in range(1, 500001)]
    with pytest.raises(ZeroDivisionError):
        tenure.run(["yes"], on_output=lambda _: 1 / 0)
    assert named("yes") == []


@in_a_loop
async def test_through_an_older_server_a_gap_is_never_spliced(box: Box) -> None:
    async with workspace("older") as ws:
        result = await ws.run(["seq", "1000000"], log_size="64K", max_tail=1 << 20)
    whole = b"".join(b"%d\n" % number for number in range(1, 1000001))
    assert result.truncated and whole.startswith(result.stdout) and whole.endswith(result.stdout_tail)
    assert len(result.stdout) + result.stdout_omitted + len(result.stdout_tail) == len(whole)


@pytest.mark.parametrize("place", ["remote", "older"])
@pytest.mark.parametrize("name", ["named", None])
@in_a_loop
async def test_a_close_at_any_moment_of_a_run_is_no_lost_connection(box: Box, place: str, name: str | None) -> None:
    for step in range(6):
        async with workspace(place, name) as ws:
            calls = [asyncio.create_task(ws.run(["head", "-c", "300K"], input=b"x" * (1 << 20))) for _ in range(3)]
            await asyncio.sleep(step * step * 0.002)
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            assert isinstance(outcome, tenure.Result | tenure.StoppingError), outcome


@in_a_loop
async def test_a_remote_run_can_keep_members(box: Box) -> None:
    async with workspace("remote", "named") as ws:
        result = await ws.run("actor server --background; echo up", shell=True, leftovers="keep")
        assert (result.ok, result.stdout, result.report.outcome, result.report.success) == (True, b"up\n", "kept", True)
        assert Actor("server").untouched
    assert not Actor("server").alive


@everywhere
@in_a_loop
async def test_following_reports_a_loss_and_can_end_at_the_leaders_exit(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        job = await ws.start(
            "actor daemon --detach; head -c 1M /dev/zero", shell=True, leftovers="keep", log_size="64K"
        )
        await job.wait_for_exit()
        chunks = [chunk async for chunk in job.follow(until_exit=True)]
        assert chunks[0].dropped_bytes > 0 and Actor("daemon").untouched
        assert sum(len(chunk.data) + chunk.dropped_bytes for chunk in chunks) == 1 << 20


@everywhere
@in_a_loop
async def test_find_probe_replace_and_stop(box: Box, place: str) -> None:
    loop = "for round in 1 2; do actor gate$WAY --port 8123; done"
    parent = await asyncio.create_subprocess_shell(loop, env=os.environ | {"WAY": "way"})
    first = await actor("gateway")
    async with workspace(place) as ws:
        assert (await ws.find(argv_contains="nosuch")).result == "absent"
        (found,) = (await ws.find(port=8123, exe="actor")).processes
        assert (found.pid, (await ws.probe(found.token, "port:8123")).result) == (first.pid, "healthy")
        replaced = await ws.replace(parent=parent.pid, argv_contains="gateway", ready="port:8123", timeout=20)
        assert (replaced.result, replaced.old, first.alive) == ("replaced", found, False) and replaced.new
        job = await ws.start(["sleep", "600"])
        assert (await job.probe("port:8123")).result == "wrong_owner"
        assert (await ws.stop_process(replaced.new.token)).outcome == "empty"
        with pytest.raises(TypeError, match="name"):
            await ws.find(name="gateway")  # type: ignore[call-arg]
    await parent.wait()


def test_input_ends_though_another_thread_forks(box: Box) -> None:
    """The forked child lives until `run` has returned, and the command reads only after the fork."""
    adopt(box)
    read, write = os.pipe()

    def fork() -> None:
        box.await_file("up")
        if os.fork() == 0:
            os.read(read, 1)
            os._exit(0)
        box.write("go", "")

    (forking := threading.Thread(target=fork)).start()
    script = "echo >up; until [ -e go ]; do sleep 0.01; done; wc -c"
    result = tenure.run(script, shell=True, input=bytes(1 << 20), timeout=20)
    os.write(write, b"!")
    forking.join()
    assert (result.timed_out, result.stdout) == (False, b"1048576\n")
