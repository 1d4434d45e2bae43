"""Runs `scenarios.json` through every library. `README.md` has the table's format and the runners' protocol."""

import base64
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from support import Actor, Box, Channel, go, node, python_sdk

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
TABLE: dict[str, Any] = json.loads((HERE / "scenarios.json").read_text())
CHOSEN = os.environ.get("TENURE_EXAMPLES")
RUST_RUNNER = Path(CHOSEN or ROOT / "target/debug/examples").absolute() / "contract-runner"
REMOTE = "remote tenure serve --stdio"
OUTPUTS = {"stdout", "stderr", "stdout_tail", "stderr_tail", "data"}


def rust(box: Box) -> str:
    if not CHOSEN and not RUST_RUNNER.exists():
        pytest.skip("needs `cargo build -p tenure --examples`")
    return str(shutil.copy(RUST_RUNNER, "/tmp/runner"))


def python(box: Box) -> str:
    python_sdk.install(box)
    return f"python3 {shutil.copy(HERE / 'runner.py', box.dir)}"


def blocking_python(box: Box) -> str:
    box.env["CONTRACT_API"] = "sync"
    return python(box)


def javascript(box: Box) -> str:
    node.install(box)
    return f"node {shutil.copy(HERE / 'runner.mjs', box.dir)}"


def golang(box: Box) -> str:
    go.build(HERE / "go", "/tmp/runner")
    return "/tmp/runner"


def runners(name: str, install: Callable[[Box], str], *needs: str) -> list[Any]:
    places = ["blocking", "tokio"] if install is rust else ["local", REMOTE]
    marks = pytest.mark.needs(*needs)
    return [pytest.param(install, place, id=f"{name}-{place.split()[0]}", marks=marks) for place in places]


def spelled(value: Any) -> str:
    return value if isinstance(value, str) else str(value["repeat"] * value["times"])


def decoded(answer: dict[str, Any]) -> dict[str, Any]:
    """With each byte of output as one character, as the table writes them."""
    plain = {key: base64.b64decode(answer[key]).decode("latin-1") for key in OUTPUTS & answer.keys()}
    return answer | plain | ({"seen": decoded(answer["seen"])} if answer.get("seen") else {})


def matches(expected: Any, actual: Any) -> bool:
    match expected:
        case {"repeat": _}:
            return bool(actual == spelled(expected))
        case {"one_of": choices}:
            return actual in choices
        case {"at_least": least}:
            return bool(actual >= least)
        case {"pid_of": name}:
            return bool(actual == Actor(name).pid)
        case dict():
            return isinstance(actual, dict) and all(k in actual and matches(v, actual[k]) for k, v in expected.items())
        case list():
            return isinstance(actual, list) and len(actual) == len(expected) and all(map(matches, expected, actual))
    return type(expected) is type(actual) and bool(expected == actual)


class Runner:
    def __init__(self, box: Box, command: str) -> None:
        self.box, self.steps, self.answers = box, Channel.of("pipe", to_program=True), Channel.of("pipe")
        self.process = box.spawn(command, stdin=self.steps, stdout=self.answers)

    def ask(self, step: dict[str, Any]) -> None:
        expected = step.pop("expect", {})
        if "input" in step:
            step["input"] = base64.b64encode(spelled(step["input"]).encode("latin-1")).decode()
        self.steps.send(json.dumps(step) + "\n")
        answer = json.loads(self.answers.expect("\n"))
        answer = answer if step.get("text") else decoded(answer)
        if "dropped_bytes" in answer:
            answer["written"] = answer["dropped_bytes"] + len(answer["data"])
        shown = {key: value if len(str(value)) < 300 else f"{value!s:.100}..." for key, value in answer.items()}
        assert ("error" in answer) == ("error" in expected) and matches(expected, answer), f"{shown}, not {expected}"

    def take(self, step: dict[str, Any]) -> None:
        match step:
            case {"op": _}:
                self.ask(step)
            case {"ready": names}:
                for name in names:
                    Actor(name)
            case {"gone": names}:
                assert [name for name in names if Actor(name).alive] == []
            case {"untouched": names}:
                assert all(Actor(name).untouched for name in names)
            case {"frozen": names}:
                assert {Actor(name).stat.state for name in names} == {"T"}
            case {"quit": names}:
                for name in names:
                    Actor(name).quit()
            case {"supervise": command}:
                self.box.spawn("sh", self.box.write("supervisor", f"{command}; {command}"))
            case _:
                raise AssertionError(f"the table has an unknown step: {step}")


@pytest.mark.time_limit(go.BUILD_TIME)
@pytest.mark.parametrize(
    ("install", "place"),
    [
        *runners("rust", rust),
        *runners("python", python, "python3"),
        *runners("python-sync", blocking_python, "python3"),
        *runners("node", javascript, "node"),
        *runners("go", golang, "go"),
    ],
)
def test_the_contract(box: Box, install: Callable[[Box], str], place: str) -> None:
    """One runner takes all the scenarios, since starting it costs more than most of them do."""
    command = f"{install(box)} {place}"
    runner, failures = Runner(box, command), []
    for number, (title, steps) in enumerate(TABLE.items()):
        steps = json.loads(json.dumps(steps).replace("-@", f"-{number}"))
        closing = [] if {"op": "close"} in steps else [{"op": "close"}]
        for step in [{"op": "open", "name": f"contract-{number}", "new_session": True}, *steps, *closing]:
            try:
                runner.take(dict(step))
            except (AssertionError, pytest.fail.Exception) as error:
                failures.append(f"{title}\n  at {step}\n  {str(error).splitlines()[0]}\n  {runner.process.err[-1000:]}")
                runner.steps.close()
                runner = Runner(box, command)
                break
    assert not failures, "\n".join(failures)
    runner.steps.close()
    assert (runner.process.wait().code, runner.process.err) == (0, "")
