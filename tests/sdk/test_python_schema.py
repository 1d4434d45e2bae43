"""The Python package's types say what `schema/rpc.json` says."""

import dataclasses
import json
import re
import typing
from typing import Any

import pytest

from support.python_sdk import ROOT, tenure

SCHEMA = json.loads((ROOT / "schema/rpc.json").read_text())
DEFINED = SCHEMA["$defs"]
RENAMED = {"Spared": "Named", "Stopped": "JobStopped"}
# A Result is put together by the package.
TYPES = [name for name in tenure.__all__ if dataclasses.is_dataclass(getattr(tenure, name)) and name != "Result"]
SCALARS = {str: "string", bytes: "string", int: "integer", bool: "boolean", type(None): "null"}


def in_schema(schema: Any) -> set[str]:
    """The kinds of value that it allows."""
    if "$ref" in schema:
        name = schema["$ref"].rsplit("/", 1)[1]
        if name == "Text":
            return {"string"}
        return {name} if "properties" in DEFINED[name] else in_schema(DEFINED[name])
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return {kind for choice in choices for kind in in_schema(choice)}
    kinds = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
    return {f"list of {sorted(in_schema(schema['items']))}" if kind == "array" else kind for kind in kinds}


def in_python(hint: Any) -> set[str]:
    if typing.get_origin(hint) is list:
        return {f"list of {sorted(in_python(typing.get_args(hint)[0]))}"}
    if choices := typing.get_args(hint):
        return {kind for choice in choices for kind in in_python(choice)}
    return {SCALARS.get(hint) or RENAMED.get(hint.__name__, hint.__name__)}


@pytest.mark.parametrize("name", TYPES)
def test_a_result_has_the_schemas_fields_and_types(name: str) -> None:
    kind, schema = getattr(tenure, name), DEFINED[RENAMED.get(name, name)]
    ours = {field: in_python(hint) for field, hint in typing.get_type_hints(kind).items()}
    assert ours == {field: in_schema(value) for field, value in schema["properties"].items()}
    fields = dataclasses.fields(kind)
    needed = {field.name for field in fields if field.default is field.default_factory is dataclasses.MISSING}
    assert needed <= set(schema["required"])
    assert [field for field in needed if "null" in ours[field]] == []


def test_the_options_are_the_specs_fields() -> None:
    set_by_the_package = {"argv", "workspace", "env_clear", "events", "report"}
    ours = set(tenure.StartOptions.__annotations__) - {"extra_env"}
    assert ours | set_by_the_package == set(DEFINED["Spec"]["properties"])


def test_the_methods_and_error_codes_exist() -> None:
    sources = "".join(path.read_text() for path in (ROOT / "sdk/python/tenure").glob("*.py"))
    methods = set(re.findall(r'"((?:job|workspace|worktree|barrier)/\w+)"', sources))
    methods |= {f"job/{name}" for name in re.findall(r'self\._call\("(\w+)"', sources)}
    assert {"job/start", "job/read"} <= methods <= set(SCHEMA["methods"])
    codes = {choice.get("const") for choice in DEFINED["Code"]["oneOf"]}
    assert set(tenure._errors._CLASSES) - codes == {"disconnected"}
