"""`examples/grader.py`."""

import json
import shutil
import signal
from pathlib import Path
from typing import Any

import pytest

from support import Actor, Box, Process, process_table
from support.python_sdk import ROOT, install

pytestmark = pytest.mark.needs("python3")


def submit(box: Box, name: str, **scripts: str) -> None:
    box.mkdir(name)
    for script, body in scripts.items():
        box.write(Path(name, script.replace("_", "-")), f"#!/bin/bash\n{body}\n", 0o755)


def grader(box: Box, arguments: str) -> Process:
    install(box)
    return box.spawn(f"python3 {shutil.copy(ROOT / 'examples/grader.py', '/tmp')} {arguments}")


def lines(out: str) -> list[Any]:
    return [json.loads(line) for line in out.splitlines()]


def test_an_overrun_keeps_its_partial_output(box: Box) -> None:
    submit(box, "slow", check_1="echo 3 of 5 passed; sleep 600 & wait")
    box.write("slow/check-2", "not executable")
    result = grader(box, "--timeout 2 slow").wait()
    overrun, broken = lines(result.out)
    assert (overrun["verdict"], overrun["output"], overrun["ended"]) == ("timeout", "3 of 5 passed\n", ["sleep"])
    assert (broken["verdict"], result.code) == ("error", 1) and "Permission denied" in broken["output"]
    assert process_table() == {}


def test_a_setsid_child_that_holds_the_pipes_is_not_waited_for(box: Box) -> None:
    submit(box, "leaky", check_1="actor holder --detach; echo done")
    result = grader(box, "--timeout 600 leaky").wait()
    (line,) = lines(result.out)
    assert (line["verdict"], line["output"], line["ended"], result.code) == ("passed", "done\n", ["holder"], 0)


def test_a_cancelled_grader_leaves_nothing(box: Box) -> None:
    for name in ("a", "b"):
        submit(box, name, check_1=f"actor {name}-daemon --detach --slow 300; exec actor {name}")
    program = grader(box, "--timeout 600 a b")
    Actor("a"), Actor("b")
    program.signal(signal.SIGINT)
    assert program.wait().err.endswith("KeyboardInterrupt\n")
    assert process_table() == {}


def test_a_server_lives_across_checks_and_ends_with_its_workspace_alone(box: Box) -> None:
    connect = ": </dev/tcp/127.0.0.1/$PORT"
    for name in ("a", "b"):
        server = f"exec actor {name}-server --port $PORT"
        submit(box, name, server=server, check_1=connect, check_2=f"actor {name}-check", check_3=connect)
    program = grader(box, "--timeout 600 a b")
    first, second = Actor("a-check"), Actor("b-check")
    first.quit()
    Actor("a-server").await_gone()
    assert Actor("b-server").untouched and second.untouched
    second.quit()
    result = program.wait()
    assert ([line["verdict"] for line in lines(result.out)], result.code) == (["passed"] * 6, 0)
    box.await_empty()
