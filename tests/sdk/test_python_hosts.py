"""What becomes of jobs when their Python program dies, and what the package leaves alone in that program."""

import signal

import pytest

from support import Actor, Box, settle, until
from support.python_sdk import SERVER, host

pytestmark = pytest.mark.needs("python3")


def tree(name: str) -> list[str]:
    return ["sh", "-c", f"actor {name}-daemon --detach; exec actor {name}"]


@pytest.mark.parametrize("forks", [False, True])
def test_a_killed_host_leaves_none_of_its_jobs(box: Box, forks: bool) -> None:
    program = host(
        box,
        f"""
        ws = tenure.Workspace()
        await ws.start({tree("started")})
        process = await ws.create_subprocess_exec(*{tree("spawned")})
        await ws.run(["actor", "kept", "--detach"], leftovers="keep")
        running = asyncio.create_task(ws.run({tree("run")}))
        blocking = asyncio.create_task(asyncio.to_thread(tenure.run, {tree("blocking")}))
        await ws.start(["actor", "free"], owner="none")
        await asyncio.to_thread(os.system, "until [ -e go ]; do sleep 0.01; done")
        if {forks} and os.fork() == 0:
            time.sleep(100)
        open("armed", "w").write("yes\\n")
        await running
        """,
    )
    names = [f"{name}{kind}" for name in ("started", "spawned", "run", "blocking") for kind in ("", "-daemon")]
    owned, free = [Actor(name) for name in (*names, "kept")], Actor("free")
    box.write("go", "")
    box.await_file("armed")
    assert all(member.untouched for member in owned)
    program.signal(signal.SIGKILL)
    for member in owned:
        member.await_gone()
        assert member.signals == ["TERM"]
    settle()
    assert free.untouched


def test_a_killed_host_leaves_nothing_behind_a_server(box: Box) -> None:
    program = host(box, f"await (await tenure.Workspace.connect({SERVER})).run({tree('far')})")
    Actor("far")
    program.signal(signal.SIGKILL)
    box.await_empty()


def test_a_host_that_execs_lets_go_of_its_jobs(box: Box) -> None:
    program = host(box, f"await tenure.Workspace().start({tree('job')})\nos.execvp('actor', ['actor', 'successor'])")
    successor = Actor("successor")
    box.await_empty(but=[program])
    assert successor.untouched


def test_so_does_a_forked_child_that_execs(box: Box) -> None:
    host(
        box,
        """
        import multiprocessing
        def child():
            asyncio.run(tenure.Workspace().start(["actor", "childs"]))
            os.system("until [ -e go ]; do sleep 0.01; done")
            os.execvp("sleep", ["sleep", "100"])
        await tenure.Workspace().start(["actor", "parents"])
        multiprocessing.get_context("fork").Process(target=child).start()
        time.sleep(100)
        """,
    )
    parents, childs = Actor("parents"), Actor("childs")
    box.write("go", "")
    childs.await_gone()
    assert parents.untouched


def test_the_hosts_children_statuses_and_handlers_are_its_own(box: Box) -> None:
    result = host(
        box,
        f"""
        handlers = lambda: [signal.getsignal(number) for number in signal.valid_signals()]
        before = handlers()
        dead, live = subprocess.Popen(["sh", "-c", "exit 7"]), subprocess.Popen(["actor", "own"])
        os.waitid(os.P_PID, dead.pid, os.WEXITED | os.WNOWAIT)
        tenure.run(["true"])
        async with tenure.Workspace() as ws:
            await ws.start({tree("job")})
            await ws.run(["actor", "daemon", "--detach"])
            await (await ws.create_subprocess_exec("true")).wait()
        assert handlers() == before
        assert os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT).si_pid == dead.pid
        assert (dead.wait(), live.poll()) == (7, None)
        live.kill()
        assert live.wait() == -9
        try:
            print("a child is left:", os.wait())
        except ChildProcessError:
            pass
        """,
    ).wait()
    assert (result.code, result.out, result.err) == (0, "", "")


@pytest.mark.parametrize(
    "habit",
    [
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)",
        "os.close(0); os.close(2)",
    ],
)
def test_a_host_with_odd_habits_gets_true_results(box: Box, habit: str) -> None:
    result = host(
        box,
        f"""
        {habit}
        ws = tenure.Workspace()
        result = await ws.run("cat; echo err >&2; exit 9", shell=True, input=b"in")
        print(result.code, result.stdout, result.stderr, tenure.run(["false"]).code)
        call = asyncio.create_task(ws.run("touch up; exec sleep 600", shell=True, grace=0.1))
        while not os.path.exists("up"):
            await asyncio.sleep(0.01)
        call.cancel()
        await asyncio.wait([call])
        """,
    ).wait()
    assert (result.code, result.out) == (0, "9 b'in' b'err\\n' 1\n")
    box.await_empty()


def test_a_forked_child_holds_nothing_up_and_ends_nothing(box: Box) -> None:
    result = host(
        box,
        """
        async with tenure.Workspace() as ws:
            job = await ws.start(["actor", "server"])
            call = asyncio.create_task(ws.run(["actor", "leader"]))
            while len(await ws.jobs()) < 2:
                await asyncio.sleep(0.01)
            if (child := os.fork()) == 0:
                await ws.close()
                os.kill(os.getpid(), signal.SIGSTOP)
            os.waitpid(child, os.WUNTRACED)
            call.cancel()
            await asyncio.wait([call])
            print([info.job == job.id for info in await ws.jobs()])
        os.kill(child, signal.SIGKILL)
        """,
    ).wait()
    assert (result.code, result.out) == (0, "[True]\n")
    box.await_empty()


@pytest.mark.parametrize("make", ["tenure.Workspace()", f"tenure.Workspace.connect({SERVER})"])
def test_a_forked_child_that_unwinds_leaves_jobs_and_barriers_alone(box: Box, make: str) -> None:
    program = host(
        box,
        f"""
        async with {make} as ws, tenure.Workspace("barred") as barred, barred.stopped():
            call = asyncio.create_task(ws.run(["actor", "leader"]))
            await asyncio.to_thread(os.system, "until [ -e go ]; do sleep 0.01; done")
            if (child := os.fork()) == 0:
                sys.exit(7)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            open("exited", "w").write(f"{{status}}\\n")
            time.sleep(100)
        """,
    )
    leader = Actor("leader")
    box.write("go", "")
    box.await_file("exited")
    settle()
    assert ((box.dir / "exited").read_text(), leader.untouched) == ("7\n", True)
    assert "stop" in box.tenure("run -w barred true", code=125).err
    program.signal(signal.SIGKILL)
    box.await_empty()


def test_a_forked_child_does_not_keep_a_killed_hosts_connections(box: Box) -> None:
    program = host(
        box,
        f"""
        async with tenure.Workspace.connect({SERVER}) as ws, tenure.Workspace("barred").stopped():
            await ws.start(["actor", "far"])
            if os.fork() == 0:
                open("forked", "w").write("yes\\n")
            time.sleep(100)
        """,
    )
    far = Actor("far")
    box.await_file("forked")
    box.tenure("run -w barred true", code=125)
    program.signal(signal.SIGKILL)
    until(lambda: box.tenure("run -w barred true", code=None).code == 0, "the barrier to fall")
    far.await_gone()


@pytest.mark.parametrize("call", ["await ws.run", "signal.signal(2, signal.default_int_handler); tenure.run"])
def test_an_interrupt_ends_the_job_before_it_goes_on(box: Box, call: str) -> None:
    program = host(box, f"async with tenure.Workspace() as ws:\n    {call}(['actor', 'slow', '--slow', '500'])")
    slow = Actor("slow")
    program.signal(signal.SIGINT)
    result = program.wait()
    assert not slow.alive
    assert result.err.endswith("KeyboardInterrupt\n") and "Warning" not in result.err


def test_workspaces_that_nobody_closes_leave_no_server_and_no_warning(box: Box) -> None:
    result = host(
        box,
        f"""
        global kept, far
        from pathlib import Path
        children = lambda: Path(f"/proc/self/task/{{os.getpid()}}/children").read_text().split()
        await tenure.Workspace().jobs()
        while children():
            await asyncio.sleep(0.01)
        kept, far = tenure.Workspace(), await tenure.Workspace.connect({SERVER})
        await (await kept.start(["actor", "here"])).info()
        await far.start(["actor", "there"])
        """,
    ).wait()
    assert (result.code, result.err) == (0, "")
    box.await_empty()
