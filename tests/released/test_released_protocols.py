"""No RPC method, MCP tool, parameter, field or word has gone, and no request needs more than it did."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from support import Box, released
from support.mcp_client import Raw
from support.rpc import Served

pytestmark = released.needs_the_release

REQUIRED = " is required"


def facts(path: str, schema: Any, definitions: Any) -> Iterator[str]:
    """What a JSON schema allows, by path, so that its definitions may be renamed."""
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        yield from facts(path, definitions[schema["$ref"].rpartition("/")[2]], definitions)
    for choice in (choice for key in ("anyOf", "oneOf", "allOf") for choice in schema.get(key, [])):
        yield from facts(path, choice, definitions)
    kinds = schema.get("type", [])
    yield from (f"{path}: {kind}" for kind in ([kinds] if isinstance(kinds, str) else kinds))
    yield from (f"{path} = {word}" for word in ([schema["const"]] if "const" in schema else schema.get("enum", [])))
    yield from (f"{path}.{name}{REQUIRED}" for name in schema.get("required", []))
    for name, inner in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from facts(f"{path}.{name}", inner, definitions)
    for key in ("items", "additionalProperties"):
        yield from facts(f"{path}[]", schema.get(key), definitions)


def assert_requests_still_fit(old: set[str], new: set[str], sample: str) -> None:
    released.assert_none_gone((fact for fact in old if not fact.endswith(REQUIRED)), new, sample)
    # What a new and optional object requires is no burden on a released client.
    demands = [fact for fact in new - old if fact.endswith(REQUIRED) and f"{fact.rpartition('.')[0]}: object" in old]
    assert not demands, f"the release did not require this: {demands}"


def rpc(version: Path) -> tuple[set[str], set[str]]:
    """The facts of what a client sends, and of what it gets."""
    schema = json.loads((version / "rpc.json").read_text())
    sent, got = set(), set(facts("error", schema["error"], schema["$defs"]))
    for name, method in schema["methods"].items():
        sent.update(facts(name, method["params"], schema["$defs"]))
        got.update(facts(name, method["result"], schema["$defs"]))
    for name, notification in schema["notifications"].items():
        got.update(facts(name, notification["params"], schema["$defs"]))
    return sent, got


def test_rpc_requests() -> None:
    assert_requests_still_fit(rpc(released.OLD)[0], rpc(released.NEW)[0], "job/start.spec.leftovers = keep")


def test_rpc_answers() -> None:
    released.assert_none_gone(rpc(released.OLD)[1], rpc(released.NEW)[1], "job/ended.report.cause = timeout")


def test_the_server_knows_every_released_method(box: Box) -> None:
    client = Served(box)

    def is_known(method: str) -> bool:
        answer = client.answer(client.send(method, no_such_parameter=1))
        return "result" in answer or answer["error"]["data"]["code"] != "unknown_method"

    assert not is_known("job/nonsense")
    methods = json.loads((released.OLD / "rpc.json").read_text())["methods"]
    released.assert_none_gone(methods, filter(is_known, methods), "job/start")


def tools(box: Box, program: str) -> set[str]:
    listed = Raw(box, "--allow-start", program=program).call("tools/list")["tools"]
    schemas = {tool["name"]: tool["inputSchema"] for tool in listed}
    return {fact for name, schema in schemas.items() for fact in facts(name, schema, schema.get("$defs"))}


def test_mcp_tools(box: Box) -> None:
    assert_requests_still_fit(tools(box, released.install(box)), tools(box, "tenure"), "start.command")
