"""The Python package's types say what `schema/rpc.json` says."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support.python_sdk import ROOT, tenure

SCHEMA = json.loads((ROOT / "schema/rpc.json").read_text())
DEFINED = SCHEMA["$defs"]


def test_the_generated_files_are_current_and_a_change_is_noticed(tmp_path: Path) -> None:
    for part in ("scripts", "schema", "sdk/python"):
        shutil.copytree(ROOT / part, tmp_path / part)
    shutil.copy(ROOT / "ruff.toml", tmp_path)
    (tmp_path / ".venv").symlink_to(sys.prefix)

    def check() -> str:
        argv = [sys.executable, str(tmp_path / "scripts/python-types"), "--check"]
        return subprocess.run(argv, capture_output=True, text=True).stderr

    assert check() == ""
    schema = tmp_path / "schema/rpc.json"
    schema.write_text(schema.read_text().replace("wall_ms", "wall_us"))
    assert "_schema.py is out of date" in check()


def test_the_options_are_the_specs_fields() -> None:
    not_options = {"argv", "workspace", "env_clear", "events", "report", "shell_program", "argv0", "resizes", "stack"}
    ours = set(tenure.StartOptions.__annotations__) - {"extra_env", "time_limit"}
    assert ours == set(DEFINED["Spec"]["properties"]) - not_options


def test_the_methods_and_error_codes_exist() -> None:
    sources = "".join(path.read_text() for path in (ROOT / "sdk/python/tenure").glob("*.py"))
    methods = set(re.findall(r'"((?:job|run|request|process|shell|stack|workspace|worktree|barrier)/\w+)"', sources))
    methods |= {f"job/{name}" for name in re.findall(r'self\._call\("(\w+)"', sources)}
    assert {"job/start", "job/read"} <= methods <= {*SCHEMA["methods"], *SCHEMA["notifications"]}
    codes = {choice.get("const") for choice in DEFINED["Code"]["oneOf"]}
    assert set(tenure._errors._CLASSES) - codes == {"disconnected"}
