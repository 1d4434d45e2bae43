"""`tenure.sync`."""

import inspect
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import Actor, Box, process_table
from support.python_sdk import PLACES, ROOT, SERVER, adopt, install, sync, tenure

everywhere = pytest.mark.parametrize("place", PLACES)


def workspace(box: Box, place: str) -> sync.Workspace:
    adopt(box)
    return sync.Workspace() if place == "local" else sync.Workspace.connect(SERVER)


def test_it_has_every_name_and_none_is_async() -> None:
    assert [name for name in tenure.__all__ if inspect.iscoroutinefunction(getattr(sync, name))] == []
    for kind in ("Workspace", "Job", "Shell", "Process"):
        for name, method in inspect.getmembers(getattr(tenure, kind), inspect.isroutine):
            if not name.startswith("_"):
                twin = getattr(getattr(sync, kind), name)
                assert not inspect.iscoroutinefunction(twin) and twin.__doc__ == method.__doc__


@everywhere
def test_jobs_logs_shells_and_barriers(box: Box, place: str) -> None:
    with workspace(box, place) as ws:
        assert ws.run(["cat"], input="é", text=True).stdout == "é"
        with pytest.raises(FileNotFoundError, match="nosuch"):
            ws.run(["nosuch"])
        job = ws.start(["cat"], stdin="pipe", name="cat")
        assert isinstance(job, sync.Job) and ws.job("cat").id == job.id == ws.jobs()[0].job
        job.write("hello", eof=True)
        assert [chunk.data for chunk in job.follow()] == [b"hello"]
        with ws.shell() as shell:
            shell.run("cd /usr")
            result = shell.run("pwd")
            assert (result.output, shell.job(result.job).wait().outcome) == ("/usr\n", "empty")
        with pytest.raises(KeyError), ws.stopped() as stopped:
            assert stopped.success
            with pytest.raises(tenure.StoppingError):
                ws.run(["true"])
            raise KeyError
        ws.start(["actor", "web"])
        web = Actor("web")
    assert not web.alive and process_table() == {}


def test_a_process_and_its_streams(box: Box) -> None:
    adopt(box)
    process = sync.create_subprocess_exec("cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdin and process.stdout and process.returncode is None
    process.stdin.write(b"1\n2\n3\n")
    assert process.stdout.readline() == b"1\n"
    process.stdin.close()
    assert (list(process.stdout), process.wait(), process.returncode) == ([b"2\n", b"3\n"], 0, 0)


@everywhere
def test_a_callback_runs_in_the_callers_thread_and_may_call_back_or_raise(box: Box, place: str) -> None:
    seen = []

    def on_output(chunk: tenure.Chunk) -> None:
        seen.append((chunk.data, threading.current_thread(), len(ws.jobs())))
        raise KeyError

    with workspace(box, place) as ws:
        with pytest.raises(KeyError):
            ws.run("actor slow --background --slow 200; echo up; sleep 600", shell=True, on_output=on_output)
        assert (seen, Actor("slow").alive) == ([(b"up\n", threading.current_thread(), 1)], False)


@everywhere
def test_threads_share_a_workspace(box: Box, place: str) -> None:
    with workspace(box, place) as ws, ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda number: ws.run(["cat"], input=str(number)), range(24))
        assert [int(result.stdout) for result in results] == list(range(24))


def test_an_interrupt_ends_the_job_before_it_goes_on(box: Box) -> None:
    install(box)
    body = """
import signal, tenure.sync
signal.signal(2, signal.default_int_handler)
ws = tenure.sync.Workspace()
try:
    ws.run(["actor", "slow", "--slow", "300"])
except KeyboardInterrupt:
    print(ws.jobs())
"""
    program = box.spawn("python3 -W default -c", body)
    Actor("slow")
    program.signal(signal.SIGINT)
    result = program.wait()
    assert (result.code, result.out, result.err) == (0, "[]\n", "")
    box.await_empty()


def test_a_forked_child_has_a_loop_of_its_own_and_exit_handlers_work(box: Box) -> None:
    install(box)
    body = """
import atexit, os, sys, tenure.sync
ws = tenure.sync.Workspace()
atexit.register(lambda: (ws.close(), print("closed")))
job = ws.start(["sleep", "600"])
if os.fork() == 0:
    print(ws.run(["echo", "child"]).stdout, len(ws.jobs()))
    sys.exit()
os.wait()
print(job.info().state)
"""
    assert box.run("python3 -c", body).out == "b'child\\n' 1\nclosed\nrunning\nclosed\n"
    box.await_empty()


def test_a_type_checker_knows_both_apis(tmp_path: Path) -> None:
    (tmp_path / "user.py").write_text("""
import tenure, tenure.sync
async def main(plain: tenure.Result) -> None:
    reveal_type((plain.stdout, (await tenure.Workspace().run(["ls"], text=True)).stdout))
with tenure.sync.Workspace() as ws, ws.stopped() as stopped:
    reveal_type((ws.run(["ls"]).stdout, next(ws.start(["ls"]).follow()).data, stopped.success))
    ws.run(["ls"], timeot=1)
""")
    argv = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", os.devnull, "user.py"]
    env = {"MYPYPATH": str(ROOT / "sdk/python")}
    said = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True).stdout.replace("builtins.", "")
    assert '"tuple[bytes, str]"' in said and '"tuple[bytes, bytes, bool]"' in said
    assert {line.partition(": error")[0] for line in said.splitlines() if ": error" in line} == {"user.py:7"}


def test_an_async_callback_is_refused(box: Box) -> None:
    async def callback(chunk: object) -> None:
        pytest.fail("nothing awaits this")

    adopt(box)
    with sync.Workspace() as ws:
        for run in (tenure.run, ws.run):
            with pytest.raises(TypeError, match="on_output cannot be async"):
                run(["touch", "ran"], on_output=callback)
            with pytest.raises(TypeError, match="on_output cannot be async"):
                run(["sh", "-c", "echo; exec sleep 600"], timeout=10, on_output=lambda chunk: callback(chunk))
        assert (ws.jobs(), os.path.exists("ran")) == ([], False)


def test_a_process_in_place_of_its_token_is_refused(box: Box) -> None:
    adopt(box)
    with sync.Workspace() as ws:
        ws.start(["actor", "found"])
        (process,) = ws.find(pid=Actor("found").pid).processes
        with pytest.raises(TypeError, match="`token`"):
            ws.probe(process, "port")  # type: ignore[arg-type]
        with pytest.raises(TypeError, match="`token`"):
            ws.stop_process(process)  # type: ignore[arg-type]
