"""Background jobs, terminals, stops and worktrees, here and through a server."""

import asyncio
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import Actor, Box, await_state, named, process_table
from support.python_sdk import PLACES, actor, in_a_loop, tenure, workspace

everywhere = pytest.mark.parametrize("place", PLACES)

LISTEN = ["sh", "-c", 'exec actor web --port "$PORT"']


@everywhere
@in_a_loop
async def test_a_job_is_listed_read_signalled_and_stopped(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        job = await ws.start(r"printf 'a\377\n'; exec actor web", shell=True, name="web")
        web = await actor("web")
        (info,) = await ws.jobs()
        assert (info.job, info.state, [member.pid for member in info.processes]) == (job.id, "running", [web.pid])
        assert (await ws.job("web")).id == job.id
        output = await job.read(wait=20)
        assert (output.data, output.closed) == (b"a\xff\n", False)
        await job.signal(signal.SIGUSR1)
        web.await_event("USR1")
        with pytest.raises(tenure.NameTakenError, match=job.id):
            await ws.start(["true"], name="web")
        with pytest.raises(tenure.NoSuchJobError, match="other"):
            await ws.job("other")
        with pytest.raises(TimeoutError):
            await job.wait(timeout=0.01)

        report = await job.stop()
        assert (report.cause, web.alive) == ("stop", False)
        assert report == await job.stop() == await job.wait() == (await job.info()).report
        assert report.leader == await job.wait_for_exit()
        assert [chunk.data async for chunk in job.follow()] == [b"a\xff\n"]
        assert (await ws.jobs(), len(await ws.jobs(all=True))) == ([], 1)


@in_a_loop
async def test_abandoned_waits_do_not_use_up_the_connection(box: Box) -> None:
    async with tenure.Workspace() as ws:
        job = await ws.start(["actor", "web"])
        await job.info()
        for _ in range(4200):
            waiting = asyncio.create_task(job.wait())
            await asyncio.sleep(0)
            waiting.cancel()
        assert (await job.stop()).outcome == "empty"


@everywhere
@in_a_loop
async def test_closing_ends_what_it_owns_and_a_successor_finds_the_rest(box: Box, place: str) -> None:
    subprocess.run(["tenure", "start", "-w", "shared", "actor", "foreign"], check=True)
    async with workspace(place, "shared") as ws:
        owned = await ws.start(["actor", "owned", "--slow", "300"])
        waiting = asyncio.create_task(owned.wait())
        await ws.start(["actor", "free"], name="free", owner="none")
        running = asyncio.create_task(ws.run(["actor", "running"]))
        actors = [await actor(name) for name in ("owned", "running", "free", "foreign")]
    assert [member.alive for member in actors] == [False, False, True, True]
    assert ((await running).code, (await waiting).cause) == (-signal.SIGTERM, "stop")
    with pytest.raises(tenure.UsageError, match="closed"):
        await ws.run(["true"])

    async with workspace(place, "shared") as again:
        assert (await (await again.job("free")).info()).processes[0].pid == Actor("free").pid
        assert len((await again.stop()).jobs) == 2
    assert not any(member.alive for member in actors)


@everywhere
@pytest.mark.parametrize("name", ["named", None])
@in_a_loop
async def test_a_run_whose_start_is_unanswered_ends_with_the_rest(box: Box, place: str, name: str | None) -> None:
    async with workspace(place, name) as ws:
        await ws.start(["actor", "stubborn", "--deaf"], grace="10m")
        stubborn = await actor("stubborn")
        script = "trap 'echo last; exit 3' TERM; echo first; actor running & wait"
        running = asyncio.create_task(ws.run(script, shell=True))
        await asyncio.sleep(0)
        # This holds up the loop, so the close begins before anything has been heard of the job.
        member = Actor("running")
        termed = asyncio.create_task(asyncio.to_thread(member.await_event, "TERM"))
        termed.add_done_callback(lambda _: stubborn.quit())
    await termed
    result = await running
    assert (result.code, result.stdout, result.truncated) == (3, b"first\nlast\n", False)


@in_a_loop
async def test_a_close_outlasts_a_job_that_was_not_ready_yet(box: Box) -> None:
    # Like ssh, this shell dies of a TERM and leaves the server to itself.
    async with tenure.Workspace.connect(["sh", "-c", "tenure serve --stdio; exit"], "named") as ws:
        starting = asyncio.create_task(ws.start(["actor", "slow", "--slow", "700"], ready="log:never"))
        slow = await actor("slow")
    assert not slow.alive
    with pytest.raises(tenure.TenureError, match="closing"):
        await starting


@in_a_loop
async def test_a_start_is_not_sent_after_the_close(box: Box) -> None:
    ws = workspace("remote", "named")
    starting = asyncio.create_task(ws.start(["sleep", "600"], owner="none"))
    await asyncio.sleep(0)
    await ws.close()
    with pytest.raises(tenure.StoppingError, match="closed"):
        await starting
    assert named("sleep") == []


@everywhere
@in_a_loop
async def test_an_unnamed_workspace_ends_whole_and_alone(box: Box, place: str) -> None:
    async with workspace(place) as sibling:
        await sibling.start(["actor", "other"])
        async with workspace(place) as ws:
            await ws.start(["actor", "free"], owner="none")
            free, other = await actor("free"), await actor("other")
        assert not free.alive and other.untouched


@everywhere
@pytest.mark.parametrize("end", ["stop", "close"])
@in_a_loop
async def test_no_start_that_is_under_way_slips_past(box: Box, place: str, end: str) -> None:
    async with workspace(place) as ws:
        await ws.jobs()
        starts = [asyncio.create_task(ws.start(["sleep", "600"], owner="none")) for _ in range(24)]
        await asyncio.sleep(0)
        await getattr(ws, end)()
        results = await asyncio.gather(*starts, return_exceptions=True)
        assert named("sleep") == []
        assert all(isinstance(result, tenure.Job | tenure.StoppingError) for result in results), results


@pytest.mark.parametrize("turns", [1, 2, 100])
@in_a_loop
async def test_a_start_that_a_close_cuts_short_says_so(box: Box, turns: int) -> None:
    os.environ["TENURE_BIN"] = "./late"
    box.write("late", "#!/bin/sh\nexec sleep 600\n")
    os.chmod("late", 0o755)
    async with tenure.Workspace("named") as ws:
        starts = [asyncio.create_task(call) for call in (ws.run(["true"]), ws.create_subprocess_exec("true"))]
        for _ in range(turns):
            await asyncio.sleep(0)
    for start in starts:
        with pytest.raises(tenure.StoppingError, match="closed"):
            await start


@in_a_loop
async def test_kept_members_live_across_calls_until_the_close(box: Box) -> None:
    async with tenure.Workspace("named") as ws:
        result = await ws.run("actor server --background; echo up", shell=True, leftovers="keep")
        assert (result.ok, result.stdout, result.report.outcome) == (True, b"up\n", "kept")
        await ws.run(["true"])
        assert Actor("server").untouched
    assert not Actor("server").alive


@everywhere
@in_a_loop
async def test_stopped_is_empty_and_refuses_starts_until_it_is_left(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        job = await ws.start(["actor", "web"])
        web = await actor("web")
        with pytest.raises(KeyError):
            async with ws.stopped() as stopped:
                assert ([report.job for report in stopped.jobs], web.alive) == ([job.id], False)
                for begin in (ws.run, ws.start):
                    with pytest.raises(tenure.StoppingError):
                        await begin(["true"])
                assert subprocess.run(["tenure", "run", "-w", ws.name, "true"]).returncode == 125
                raise KeyError
        assert (await ws.run(["true"])).ok


@in_a_loop
async def test_a_cancelled_stopped_takes_its_barrier_down(box: Box) -> None:
    async def clean() -> None:
        async with ws.stopped():
            pytest.fail("it was cancelled before this")

    async with tenure.Workspace() as ws:
        await ws.start(["actor", "deaf", "--deaf"], grace="10m")
        deaf = await actor("deaf")
        cleaning = asyncio.create_task(clean())
        await asyncio.to_thread(deaf.await_event, "TERM")
        cleaning.cancel()
        deaf.quit()
        await asyncio.wait([cleaning])
        assert cleaning.cancelled() and (await ws.run(["true"])).ok


@in_a_loop
async def test_stopped_is_not_entered_without_a_proof(box: Box) -> None:
    script = (
        "import asyncio, tenure\n"
        "async def main():\n"
        "    async with tenure.Workspace('w') as ws, ws.stopped(): print('entered')\n"
        "asyncio.run(main())"
    )
    site = Path(tenure.__file__).parent.parent
    async with tenure.Workspace("w") as ws:
        result = await ws.run(["python3", "-B", "-c", script], extra_env={"PYTHONPATH": site})
    assert result.stdout == b""
    assert f"NotStoppedError: the stop did not succeed: {result.report.job} was skipped" in result.stderr.decode()


@everywhere
@in_a_loop
async def test_a_service_is_ready_on_its_port_and_restarts(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        web = await ws.start(LISTEN, name="web", ready="port", port="auto", restart="on-failure")
        _, writer = await asyncio.open_connection("127.0.0.1", web.port)
        writer.close()
        assert (await ws.job("web")).port == web.port
        assert (await ws.start(LISTEN, name="web", if_running="reuse")).id == web.id
        first = Actor("web")
        assert (await web.restart()).job == web.id
        await web.wait_for("ready", timeout=20)
        assert not first.alive and len(named("web")) == 1
        with pytest.raises(tenure.NotReadyError) as raised:
            await ws.start("echo no database; exit 1", shell=True, ready="log:never")
        assert "no database" in raised.value.output
        assert str(raised.value) == f"{raised.value.message}\nno database"
        with pytest.raises(tenure.NotReadyError):
            await ws.start(["sleep", "600"], ready="log:never", ready_timeout=0)
        assert named("sleep") == []


@everywhere
@in_a_loop
async def test_cancelling_a_wait_for_readiness_ends_the_job(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        starting = asyncio.create_task(ws.start(["actor", "late", "--slow", "200"], ready="log:x", ready_timeout="10m"))
        late = await actor("late")
        starting.cancel()
        await asyncio.wait([starting])
        assert starting.cancelled() and not late.alive


@everywhere
@in_a_loop
async def test_a_reused_job_is_not_ours_to_end(box: Box, place: str) -> None:
    subprocess.run(["tenure", "start", "-w", "w", "--name", "web", "actor", "web"], check=True)
    web = await actor("web")
    async with workspace(place, "w") as ws:
        await ws.start(["actor", "second"], name="web", if_running="reuse")
    assert web.untouched


@in_a_loop
async def test_a_paste_and_enter(box: Box) -> None:
    async with tenure.Workspace("w") as ws:
        job = await ws.start(
            "stty raw -echo; printf '\\033[?2004hup '; head -c 16 | cat -v; sleep 100", shell=True, pty=True
        )
        await job.screen(until="up", timeout=20)
        with pytest.raises(tenure.TenureError, match="1 MiB"):
            await job.write(b"x" * (2 << 20), paste=True)
        await job.write("a\tb", paste=True, enter=True)
        assert (await job.screen(until="M$", timeout=20)).text.split() == ["up", "^[[200~a", "b^[[201~^M"]


@everywhere
@in_a_loop
async def test_a_terminal(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        shell = await ws.start(["sh"], pty=True, size="60x10", extra_env={"PS1": "> "})
        await shell.resize(100, 30)
        await shell.write("stty size\n")
        assert "\n" in (await shell.screen(until="30 100", timeout=20)).text
        with pytest.raises(tenure.WaitTimeoutError) as raised:
            await shell.screen(until="never", timeout=0.05)
        assert "30 100" in raised.value.output
        await shell.write("exit 5\n")
        leader = await shell.wait_for_exit()
        assert leader and leader.code == 5


@in_a_loop
async def test_pause_and_resume(box: Box) -> None:
    async with tenure.Workspace() as ws:
        job = await ws.start(["actor", "web"])
        web = await actor("web")
        assert ((await ws.pause()).jobs, web.stat.state) == ([job.id], "T")
        assert (await ws.resume()).jobs == [job.id]
        await_state(web.pid, "SR")


@pytest.mark.needs("git")
@everywhere
@in_a_loop
async def test_strays_and_removing_a_worktree(box: Box, place: str) -> None:
    git = "git init -q repo; cd repo; git -c user.name=a -c user.email=a@b commit -qm. --allow-empty"
    subprocess.run(f"{git}; git worktree add -q ../tree", shell=True, check=True)
    user = subprocess.Popen(["actor", "user"], cwd="tree")
    async with workspace(place, Path("tree")) as ws:
        await ws.start(["actor", "web"], cwd="tree")
        web, shell = await actor("web"), await actor("user")
        os.chdir("repo")
        assert [stray.pid for stray in (await ws.strays()).strays] == [user.pid]
        assert (await ws.strays("." if place == "local" else "repo")).strays == []
        with pytest.raises(tenure.OccupiedError):
            await ws.remove_worktree()
        assert web.untouched
        removed = await ws.remove_worktree(occupants="leave")
    assert (removed.removed, len(removed.jobs), len(removed.strays)) == (str(box.dir / "tree"), 1, 1)
    assert shell.untouched and not web.alive and not (box.dir / "tree").exists()
    user.kill()
    user.wait()


@everywhere
@in_a_loop
async def test_a_lost_server_fails_open_calls(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        job = await ws.start(["actor", "web"])
        web, waiting = await actor("web"), asyncio.create_task(job.wait())
        await ws.jobs()
        (server,) = (pid for pid, process in process_table().items() if process.parent == os.getpid())
        os.kill(server, signal.SIGKILL)
        with pytest.raises(tenure.DisconnectedError, match="exited with -9"):
            await waiting
        if place == "local":
            assert web.untouched and len(await ws.jobs()) == 1
    web.await_gone()


@in_a_loop
async def test_connecting_passes_over_a_greeting_and_says_why_it_failed(box: Box) -> None:
    async with tenure.Workspace.connect(["sh", "-c", "echo Welcome; exec tenure serve --stdio"]) as ws:
        assert (await ws.run(["true"])).ok
    with pytest.raises(tenure.BinaryError, match="No such container: box"):
        await tenure.Workspace.connect(["sh", "-c", "echo 'No such container: box' >&2; exit 1"])
    assert process_table() == {}


@pytest.mark.parametrize("page", ["python.md", "node.md"])
@in_a_loop
async def test_the_first_example_serves_with_a_program_that_ignores_the_variable(box: Box, page: str) -> None:
    manual = (Path(__file__).parents[2] / "docs/reference" / page).read_text()
    (command,) = re.findall(r'ws\.start\("(npm run dev.*?)", .*shell(?:=T|: t)rue', manual)
    npm = 'npm() { [ "$3 $4" = "-- --port" ] && python3 -m http.server -b 127.0.0.1 "$5"; }'
    async with tenure.Workspace() as ws:
        web = await ws.start(f"{npm}; {command}", shell=True, ready="port", port="auto")
        assert any(web.port in member.ports for member in (await web.info()).processes)


@everywhere
@in_a_loop
async def test_labels_are_given_and_listed(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        await ws.start(["actor", "web"], label={"team": "red"})
        assert [info.labels for info in await ws.jobs()] == [{"team": "red"}]
