"""A job that another spawner starts."""

import asyncio
import os
import re
import signal
import subprocess
import tempfile

import anyio
import pexpect
import pytest

from support import Actor, Box, process_table
from support.python_sdk import ROOT, actor, adopt, host, in_a_loop, tenure


def leftover_files() -> list[str]:
    return [name for name in os.listdir(tempfile.gettempdir()) if name.startswith("tenure-")]


def test_pexpect_drives_it_and_nothing_is_left(box: Box) -> None:
    adopt(box)
    before = leftover_files()
    with tenure.prepare(["sh"], extra_env={"PS1": "ready> "}) as job:
        child = pexpect.spawn(job.argv[0], job.argv[1:], encoding="utf-8", timeout=20)
    assert leftover_files() == before
    child.sendline("actor daemon --detach; echo pid=$$.")
    child.expect(f"pid={job.pid}\\.")
    assert job.report is None
    child.sendline("exit 5")
    child.expect(pexpect.EOF)
    assert child.wait() == 5
    assert job.report and (job.report.job, [it.name for it in job.report.ended]) == (job.job_id, ["daemon"])
    assert process_table() == {}


def test_start_errors_are_raised(box: Box) -> None:
    adopt(box)
    before = leftover_files()
    for command, options, kind, cause in [
        (["nosuch"], {}, tenure.NotFoundError, "nosuch"),
        (["true"], {"cwd": "nowhere"}, FileNotFoundError, "nowhere"),
        (["true"], {"grace": "soon"}, tenure.UsageError, "grace: expected a duration"),
        (["true"], {"enforce": "poll"}, tenure.UsageError, "needs a limit"),
    ]:
        with pytest.raises(kind, match=cause), tenure.prepare(command, **options) as job:
            subprocess.run(job.argv, stderr=subprocess.DEVNULL)
    assert leftover_files() == before


def test_one_that_was_not_started_in_its_block_never_starts(box: Box, monkeypatch: pytest.MonkeyPatch) -> None:
    adopt(box)
    with pytest.raises(KeyError), tenure.prepare(["touch", "ran"]) as failed:
        raise KeyError
    monkeypatch.setattr(tenure._prepared, "_PATIENCE", 0.01)
    with pytest.raises(tenure.WaitTimeoutError, match="not executed"), tenure.prepare(["touch", "ran"]) as forgotten:
        pass
    assert [subprocess.run(job.argv, stderr=subprocess.DEVNULL).returncode for job in (failed, forgotten)] == [125] * 2
    assert not os.path.exists("ran")


@in_a_loop
async def test_its_workspace_owns_it(box: Box) -> None:
    async with tenure.Workspace("named") as ws:
        async with ws.prepare(["actor", "early"]) as job:
            process = await asyncio.create_subprocess_exec(*job.argv)
        early, late = await actor("early"), ws.prepare(["sleep", "600"])
    assert (early.alive, await process.wait()) == (False, -signal.SIGTERM)
    with pytest.raises(tenure.StoppingError, match="closed"):
        async with late:
            process = await asyncio.create_subprocess_exec(*late.argv)
    assert await process.wait() == -signal.SIGTERM


def test_it_ends_with_a_killed_host(box: Box) -> None:
    body = "with tenure.prepare(['actor', 'job']) as job:\n    subprocess.Popen(job.argv)\ntime.sleep(100)"
    program = host(box, body)
    job = Actor("job")
    program.signal(signal.SIGKILL)
    box.await_empty()
    assert job.signals == ["TERM"]


def test_its_end_can_be_waited_for_after_the_stand_in_is_killed(box: Box) -> None:
    adopt(box)
    with tenure.prepare(["actor", "deaf", "--deaf"], grace="10m") as job:
        with pytest.raises(tenure.UsageError, match="no job until"):
            job.wait_for_end()
        process = subprocess.Popen(job.argv)
    deaf = Actor("deaf")
    process.kill()
    process.wait()
    deaf.await_event("TERM")
    with pytest.raises(tenure.WaitTimeoutError):
        job.wait_for_end(timeout=0.01)
    deaf.quit()
    assert (job.wait_for_end().outcome, deaf.alive) == ("empty", False)
    assert job.report == job.wait_for_end()


@in_a_loop
async def test_the_recipe_for_anyio(box: Box) -> None:
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/python.md").read_text(), re.DOTALL)
    exec(next(block for block in blocks if "anyio.open_process" in block), {"anyio": anyio, "tenure": tenure})
    async with await anyio.open_process("actor daemon --detach; exit 3") as process:
        assert (await process.wait(), Actor("daemon").signals) == (3, ["TERM"])
