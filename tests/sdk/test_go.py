"""Runs each test of sdk/go in namespaces of its own, with the race detector, and checks that it leaves no process."""

import json
import re
import shutil

import pytest

from support import Box, go

pytestmark = [pytest.mark.needs("go", "git"), pytest.mark.time_limit(go.BUILD_TIME)]

SOURCES = sorted(go.SDK.glob("*.go"))
NAMES = [name for path in SOURCES for name in re.findall(r"^func (Test\w+)", path.read_text(), re.MULTILINE)]


@pytest.mark.parametrize("name", NAMES)
def test_go(box: Box, name: str) -> None:
    go.build(go.SDK, "tests", "test", "-c", "-race", "-vet=off")
    # The detector would sleep for a second at the exit.
    result = box.run("./tests -test.v -test.run", f"^{name}$", env={"GORACE": "atexit_sleep_ms=0"}, code=None)
    assert (result.code, f"--- PASS: {name} " in result.out, result.err) == (0, True, ""), result.out + result.err
    box.await_empty()


def test_the_types_are_those_of_the_schema(box: Box) -> None:
    go.build(go.SDK / "internal/generate", "generate")
    shutil.copy(go.ROOT / "schema/rpc.json", box.dir)
    box.run("./generate rpc.json schema.go")
    assert (box.dir / "schema.go").read_text() == (go.SDK / "schema.go").read_text(), "run `go generate` in sdk/go"


def test_each_option_is_a_field_of_the_schema() -> None:
    types = json.loads((go.ROOT / "schema/rpc.json").read_text())["$defs"]
    assert set(re.findall(r'wire:"(\w+)"', (go.SDK / "options.go").read_text())) < set(types["Spec"]["properties"])
    sent = {name for path in SOURCES for name in re.findall(r'wire:"(\w+)"', path.read_text())}
    assert set() < sent <= {field for each in types.values() for field in each.get("properties", [])}
