"""Runs each test of sdk/node/test in namespaces of its own, and checks that it leaves no process behind."""

import re
import shutil

import pytest

from support import Box, node

pytestmark = pytest.mark.needs("node", "git")

FOR_BOTH_MACHINES = {"run", "job", "process", "shell", "stack", "workspace"}
CASES = [
    pytest.param(path.name, name, machine, id=f"{topic}-{machine}-{name.replace(' ', '_')}")
    for path in sorted((node.SDK / "test").glob("*.test.mjs"))
    for topic in [path.name.split(".")[0]]
    for name in re.findall(r'^test\("([\w ,]+)"', path.read_text(), re.MULTILINE)
    for machine in (["local", "connected"] if topic in FOR_BOTH_MACHINES else ["local"])
]


@pytest.mark.parametrize(("file", "name", "machine"), CASES)
def test_node(box: Box, file: str, name: str, machine: str) -> None:
    node.install(box)
    shutil.copytree(node.SDK / "test", "test")
    arguments = ["--test-reporter=spec", f"--test-name-pattern=^{name}$", f"test/{file}"]
    result = box.run("node --unhandled-rejections=strict", *arguments, env={"MACHINE": machine}, code=None)
    shown = "\n".join(line for line in result.out.splitlines() if "does not match" not in line)
    assert (result.code, " pass 1\n" in result.out, result.err) == (0, True, ""), shown
    box.await_empty()


def test_no_node_test_is_passed_over() -> None:
    written = sum(len(re.findall(r"(?<![.\w])test\(", path.read_text())) for path in node.SDK.glob("test/*.test.mjs"))
    assert written == len({case.values[:2] for case in CASES}) > 0


def test_the_types_are_those_of_the_schema(box: Box) -> None:
    for path in ("sdk/node/scripts/generate.mjs", "sdk/node/src/schema.ts", "schema/rpc.json"):
        (box.dir / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(node.ROOT / path, path)
    check = "node sdk/node/scripts/generate.mjs --check"
    box.run(check)
    schema = box.dir / "schema/rpc.json"
    schema.write_text(schema.read_text().replace("ended_total", "ended_count"))
    assert "npm run generate" in box.run(check, code=1).err
