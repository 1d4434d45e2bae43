"""Each case runs through asyncio's own functions and through tenure's, and the two must agree."""

import asyncio
import os
import pickle
import resource
import signal
import threading
import warnings
from asyncio.subprocess import DEVNULL, PIPE
from pathlib import Path
from typing import Any

import pytest

from support import Actor, Box, process_table, until
from support.python_sdk import actor, adopt, in_a_loop, tenure

# All that the keywords can change, as the command sees it.
SHOW = r"""
echo "argv0 $(tr '\0' '\n' </proc/$$/cmdline | head -1); cwd $(pwd); umask $(umask); files $(ulimit -n)"
grep -E '^(Uid|Gid|Groups|SigIgn|SigBlk):' /proc/self/status
set -- $(cat /proc/$$/stat); echo "leads group $(($5 == $$)), session $(($6 == $$))"
echo "env $A,$LC_CTYPE"; ls /proc/$$/fd
"""


def own_session_and_few_files() -> None:
    os.setsid()
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))


async def output(module: Any, *argv: Any, **keywords: Any) -> str:
    process = await module.create_subprocess_exec(*argv, stdout=PIPE, **keywords)
    said: bytes = (await process.communicate())[0]
    assert (process.returncode, process.stdin, process.stderr) == (0, None, None)
    return said.decode()


async def assert_same_effect(cases: list[dict[str, Any]], *, changes: bool = True) -> None:
    plain = await output(asyncio, "sh", "-c", SHOW)
    for keywords in cases:
        theirs = await output(asyncio, "sh", "-c", SHOW, **keywords)
        assert await output(tenure, "sh", "-c", SHOW, **keywords) == theirs, keywords
        assert (theirs != plain) == changes, keywords


@in_a_loop
async def test_keywords_have_the_same_effect(box: Box) -> None:
    inheritable, private = os.pipe()
    os.set_inheritable(inheritable, True)
    await assert_same_effect(
        [
            {"cwd": Path("/usr")},
            {"env": {b"A": b"1"}},
            {"executable": "/bin/bash"},
            {"executable": "bash", "env": {"PATH": "/nowhere:/usr/bin:/bin", "LC_CTYPE": "C"}, "umask": 0},
            {"umask": 0o777, "env": {}},
            {"process_group": 0},
            {"start_new_session": True},
            {"preexec_fn": os.setsid},
            {"preexec_fn": own_session_and_few_files},
            {"restore_signals": False},
            {"restore_signals": False, "umask": 0o27},
            {"close_fds": False},
            {"pass_fds": (private,)},
            {"pass_fds": (private,), "umask": 0},
        ]
    )
    nothing = dict.fromkeys(
        ["executable", "preexec_fn", "user", "group", "extra_groups", "process_group", "cwd", "env"]
    )
    nothing |= dict.fromkeys(["text", "encoding", "errors", "startupinfo"])
    defaults = {"bufsize": 0, "shell": False, "universal_newlines": False, "creationflags": 0, "close_fds": True}
    await assert_same_effect([nothing, defaults | {"umask": -1}, {"pipesize": 1 << 17, "limit": 10}], changes=False)


@pytest.mark.root
@in_a_loop
async def test_users_and_groups(box: Box) -> None:
    await assert_same_effect(
        [
            {"group": "nogroup"},
            {"extra_groups": [7, "nogroup"]},
            {"user": "nobody", "group": 7, "extra_groups": [], "cwd": "/"},
            {"user": 54321, "group": 7, "extra_groups": (8, 9), "cwd": "/"},
        ]
    )
    # Here asyncio would leave it root's groups.
    for more in ({}, {"umask": 0}):
        assert await output(tenure, "id", "-G", user="nobody", cwd="/", **more) == "65534\n"


async def failure(call: Any, argv: list[Any], keywords: dict[str, Any]) -> BaseException:
    with pytest.raises(Exception) as raised:
        await call(*argv, **{"stderr": DEVNULL, **keywords})
    return raised.value


@in_a_loop
async def test_failures_are_the_same(box: Box) -> None:
    box.write("plain", "")
    os.symlink("loop", "loop")
    touch = ["touch", "ran"]
    wrong: list[dict[str, Any]] = [
        *({"cwd": cwd} for cwd in ("nowhere", "plain", "plain/below", "loop", "", 3, "a\0")),
        *({"env": env} for env in ({"A=B": "c"}, {"A": 1}, {"A": "\0"})),
        *({"executable": program, "umask": 0} for program in ("nosuch", "./plain")),
        *({"executable": program} for program in ("nosuch", "./plain", "./loop", "/")),
        *({"user": user} for user in ("nosuch", -1, 1.5)),
        *({"group": group} for group in ("nosuch", -1, 1.5)),
        *({"extra_groups": groups} for groups in ("root", ["nosuch"], [-1])),
        *({name: True} for name in ("text", "shell", "universal_newlines", "bufsize", "creationflags", "nosuch")),
        {"encoding": "utf-8"},
        {"errors": "strict"},
        {"startupinfo": 1},
        {"umask": "022"},
        {"process_group": 99999},
        {"process_group": 0, "start_new_session": True},
        {"pass_fds": [900]},
        {"stdin": 900},
        {"stdout": "file"},
        {"preexec_fn": lambda: 1 / 0},
    ]
    commands = [["nosuch"], ["./plain"], ["./plain/below"], ["./loop"], ["/"], ["a\0"], [3], [*touch, None]]
    cases = [(touch, keywords) for keywords in wrong] + [(argv, {}) for argv in [*commands, [*touch, "x" * 200_000]]]
    descriptors = os.listdir("/proc/self/fd")
    for argv, keywords in cases:
        case = str((argv, keywords))[:100]
        theirs = await failure(asyncio.create_subprocess_exec, argv, keywords)
        ours = await failure(tenure.create_subprocess_exec, argv, keywords)
        for error in (ours, pickle.loads(pickle.dumps(ours))):
            assert isinstance(error, type(theirs)), (case, theirs, error)
            assert getattr(error, "errno", None) == getattr(theirs, "errno", None), case
            if getattr(theirs, "filename", None):
                assert error.filename == theirs.filename, case
    assert not Path("ran").exists()
    assert process_table() == {}
    assert os.listdir("/proc/self/fd") == descriptors


@in_a_loop
async def test_documented_classes_and_codes_stay(box: Box) -> None:
    box.write("plain", "")
    for argv, keywords, kind, code in [
        (["./plain/below"], {}, tenure.NotFoundError, "not_found"),
        (["true"], {"executable": "./plain"}, tenure.NotExecutableError, "not_executable"),
        (["true"], {"cwd": "plain"}, tenure.TenureError, "bad_path"),
        (["true"], {"cwd": ""}, tenure.UsageError, "usage"),
        (["true"], {"user": "nosuch"}, tenure.TenureError, "bad_user"),
    ]:
        error = await failure(tenure.Workspace().create_subprocess_exec, argv, keywords)
        assert isinstance(error, kind) and error.code == code


@in_a_loop
async def test_a_shell(box: Box) -> None:
    async with tenure.Workspace() as ws:
        for keywords in ({}, {"executable": "/bin/bash"}):
            seen = []
            for module in (asyncio, tenure, ws):
                process = await module.create_subprocess_shell("echo $0; exit 7", None, PIPE, **keywords)
                seen.append((await process.communicate(), process.returncode))
            assert seen == [((keywords.get("executable", "/bin/sh").encode() + b"\n", None), 7)] * 3
        for argv, keywords in (([["true"]], {}), (["true"], {"shell": False}), (["true"], {"text": True})):
            for module in (asyncio, tenure, ws):
                assert isinstance(await failure(module.create_subprocess_shell, argv, keywords), ValueError)


@in_a_loop
async def test_a_group_that_the_caller_made_has_the_commands_pid(box: Box) -> None:
    for module in (asyncio, tenure):
        for keywords in ({"preexec_fn": os.setpgrp}, {"preexec_fn": lambda: os.setsid()}, {"process_group": 0}):
            process = await module.create_subprocess_exec("sleep", "600", **keywords)
            os.killpg(process.pid, signal.SIGKILL)
            assert await process.wait() == -signal.SIGKILL


@pytest.mark.parametrize("module", [asyncio, tenure])
@pytest.mark.parametrize("where", ["between runs", "in a thread"])
def test_kill_works_at_once_with_no_current_loop(box: Box, module: Any, where: str) -> None:
    adopt(box)
    loop = asyncio.new_event_loop()
    process = loop.run_until_complete(module.create_subprocess_exec("actor", "deaf", "--deaf"))
    deaf = Actor("deaf")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        if where == "in a thread":
            threading.Thread(target=process.kill).start()
        else:
            process.kill()
        deaf.await_gone()
    assert (loop.run_until_complete(process.wait()), deaf.signals) == (-signal.SIGKILL, [])
    for call in (process.kill, process.terminate, lambda: process.send_signal(signal.SIGSTOP)):
        with pytest.raises(ProcessLookupError):
            call()
    loop.close()
    until(lambda: process_table() == {}, "everything to be reaped")


@in_a_loop
async def test_wait_for_exit_does_not_wait_for_what_the_command_left(box: Box) -> None:
    script = "actor deaf --detach --deaf; exit 3"
    process = await tenure.create_subprocess_shell(script, stdout=PIPE, grace="10m")
    assert await process.wait_for_exit() == 3
    deaf = await actor("deaf")
    assert (deaf.alive, process.returncode, process.report) == (True, None, None)
    process.kill()
    report = await process.wait_for_end()
    assert (await process.wait(), report.outcome, deaf.alive) == (3, "empty", False)


@in_a_loop
async def test_wait_for_end_waits_for_kept_members(box: Box) -> None:
    async with tenure.Workspace() as ws:
        process = await ws.create_subprocess_exec("actor", "kept", "--detach", leftovers="keep")
        assert await process.wait() == 0 and process.report and process.report.outcome == "kept"
        ending = asyncio.create_task(process.wait_for_end())
        await ws.jobs()
        Actor("kept").quit()
        assert (await ending).outcome == "empty"
