"""Finding and reading `tenure.toml` and `Procfile`, as people write and save them."""

import json
import os
import re
from pathlib import Path

import jsonschema  # type: ignore[import-untyped]
import pytest
import tomllib

from support import Actor, Box
from support.python_sdk import ROOT
from support.stacks import lines, running, service, task, up, write

SCHEMA = json.loads((ROOT / "schema/tenure.json").read_text())
SPEC = json.loads((ROOT / "schema/rpc.json").read_text())["$defs"]["Spec"]
EXAMPLE = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/reference/stacks.md").read_text(), re.DOTALL)[0]

A = '[services.a]\nrun = "actor a"\n'
MISTAKES = [
    (A + 'needs = ["b"]\n[tasks.b]\nrun = "x"\nneeds = ["a"]', 6, "a cycle: a needs b needs a"),
    (A + 'needs = "a"', 3, "a cycle: a needs a"),
    (A + 'needs = [\n"bb"]', 4, "a needs `bb`, which is no service or task"),
    (A + "graze = 1", 3, "unknown field `graze` in a"),
    (A + "depends_on = []", 3, "it is `needs`"),
    (A + 'grace = "soon"', 3, "grace: expected a duration"),
    (A + "port = true", 3, "port: expected auto, or a port"),
    (A + "restart = true", 3, "expected no, on-failure"),
    (A + 'port = "auto"\nready = "http://localhost:$PORT/"', 4, "write `${PORT}`"),
    (A + "pty = 1", 3, "pty: invalid type"),
    (A + "timeout = 1979-05-27", 3, "date"),
    (A + "timeout = inf", 3, "out of range"),
    (A + 'workspace = "x"', 3, "a cannot have `workspace`"),
    (A + 'ready = "8080"', 3, "expected a check"),
    (A + 'ready = "${CHECK}"', 3, "a variable cannot make a `cmd:` check"),
    (A + 'ready = "port:${NOPE}"', 3, "unknown variable NOPE"),
    (A + "ready_timeout = 1", 1, "a: ready_timeout needs ready"),
    (A + 'report = "fd:3"', 1, "must be paths"),
    (A + 'while_exists = ".."', 1, "inside the worktree"),
    (A + 'port = "auto"\nenv.PORT = "1"', 4, "which is its PORT"),
    (A + 'env_file = "absent"', 3, "absent"),
    (A + 'run = "again"', 3, "duplicate key"),
    (A + '[tasks.a]\nrun = "x"', 3, "already used on line 1"),
    (A + 'port = 80\n[services.b]\nrun = "x"\nport = 80', 4, "b and a (line 1) both have the port 80"),
    ('ports = ["my_db"]\n[services.my-db]\nrun = "x"\nport = "auto"', 2, "both make the variable MY_DB_PORT"),
    ("", 1, "the file is empty"),
    ("\n[service.a]", 2, "unknown field `service`"),
    ("[services.a]\nport = 1", 1, "a has no `run`"),
    ("[services.a]\nrun = []", 2, "is empty"),
    ('[services.a]\nrun = ["x", 1]', 2, "expected a string, found integer"),
    ('[services.a]\nrun = "x\\u0000"', 1, "NUL"),
    ('[services]\na = "x"', 2, "services.a: expected a table"),
    ('[services."a\\u001b b"]\nrun = "x"', 1, "`a\\u{1b} b` cannot be a name"),
    ('[tasks.a]\nrun = "x"\nready = "port"', 1, "are for services"),
    ('[env]\n\nA = "${NOPE}"', 3, "unknown variable NOPE"),
    ('[env]\nA = "${B:-x}"', 2, "`${` must be followed"),
    ('[env]\nA = "${B}"\nB = "${A}"', 2, "a cycle: A uses B uses A"),
    ("[env]\nA = [1]", 2, "A: expected a string"),
    ('[env]\nV0 = "xx"\n' + "".join(f'V{n + 1} = "${{V{n}}}${{V{n}}}"\n' for n in range(50)), 19, "128 KiB"),
    ("[env]\n" + "".join(f'V{n:04} = "${{V{n + 1:04}}}"\n' for n in range(5000)), 66, "64 deep"),
    ("a = " + "[" * 100_000, 1, "recurs"),
    ("".join(f'[tasks.t{n:03}]\nrun = "x"\n' for n in range(300)), 513, "256 entries"),
    ("\n\n# caf\udce9", 3, "not UTF-8"),
]


def test_a_mistake_has_its_file_line_and_cause_and_nothing_is_started_or_stopped(box: Box) -> None:
    write(box, service("old"))
    up(box)
    box.write(".env", "CHECK='cmd:touch ran'\n")
    for text, line, cause in MISTAKES:
        write(box, text)
        complaint = box.tenure("up", code=2).complaint
        assert complaint.startswith(f"tenure: /tmp/work/tenure.toml:{line}: ") and cause in complaint, text[:200]
    assert box.tenure("env --json", code=2).error_code == "bad_spec"
    write(box, A)
    box.write(".env", "A=1\nSECRET='hunter2\n")
    complaint = box.tenure("up", code=2).complaint
    assert ".env:2: " in complaint and "hunter2" not in complaint
    assert running(box) == ["old"] and Actor("old").untouched and not Path("ran").exists()


def test_what_is_no_small_text_file_is_refused(box: Box) -> None:
    assert "no tenure.toml or Procfile in /tmp/work" in box.tenure("up", code=1).complaint
    os.mkfifo("fifo")
    box.write("large", "#" * (2 << 20))
    box.write("wide", A.encode("utf-16"))
    causes = {"fifo": "not a regular file", "large": "1 MiB", "wide": "UTF-8", ".": "directory", "absent": "No such"}
    for file, cause in causes.items():
        refused = box.tenure("up -f", file, code=None)
        assert refused.code in (1, 2) and cause in refused.complaint


@pytest.mark.parametrize("name", ["tenure.toml", "Procfile"])
def test_files_as_windows_saves_them_are_the_same_files(box: Box, name: str) -> None:
    text = '[services.a]\nrun = """\ntrue\nactor a\n"""  # A comment.\n' if name == "tenure.toml" else "a: actor a\n"
    box.write(name, text)
    box.write(".env", 'A=1\nB="two\nlines"\n')
    up(box)
    box.write(name, "\ufeff" + text.replace("\n", "\r\n"))
    box.write(".env", '\ufeffexport A="1" # A comment.\r\n\r\nB="two\r\nlines"')
    assert up(box) == {"a": "unchanged"} and box.json("env")["env"]["B"] == "two\nlines"


def test_the_search_ends_at_the_worktrees_root_and_paths_start_from_the_file(box: Box) -> None:
    write(box, service("outside"))
    deep = box.mkdir("tree/app/src/deep")
    box.mkdir("tree/.git")
    assert "up to /tmp/work/tree" in box.tenure("up", cwd=deep, code=1).complaint
    box.write("tree/app/.env", "WORD=beside\n")
    box.write(deep / "Procfile", "nearer: actor nearer\n")
    where = ["sh", "-c", "echo $PWD $WORD $0 >> /tmp/work/seen", "$WORD"]
    entries = [task("usual", where), task("below", where, cwd="src", report="report", needs="usual")]
    write(box, *entries, to="tree/app/tenure.toml")
    assert box.json("up below", cwd=deep, env={"TENURE_WORKSPACE": "other"})["workspace"] == "/tmp/work/tree"
    assert lines("seen") == ["/tmp/work/tree/app beside $WORD", "/tmp/work/tree/app/src beside $WORD"]
    assert box.report("tree/app/report")["name"] == "below"
    assert box.json("up usual -f tree/app/src/../tenure.toml")["file"] == "/tmp/work/tree/app/tenure.toml"


def test_a_procfile_is_read_as_foreman_reads_it(box: Box) -> None:
    ignored = "# old: actor no\n\nnot a line\n  indented: actor no\nempty:\nweb: actor no\n"
    box.write(
        "Procfile.dev", ignored + "web:exec actor web --port $PORT\nmy-job:  echo $PS a:b $A >seen; actor job # x"
    )
    box.write(".env", "A=1\nPORT=5000\n")
    answer = box.json("up -f Procfile.dev")
    assert [entry["name"] for entry in answer["entries"]] == ["web", "my-job"]
    assert [warning.split(": ")[0] for warning in answer["warnings"]] == [
        f"/tmp/work/Procfile.dev:{n}" for n in (3, 4, 5)
    ]
    Actor("web"), Actor("job")
    (web,) = (job for job in box.jobs().values() if job["name"] == "web")
    assert web["processes"][0]["ports"] == [answer["ports"]["web"]] and lines("seen") == ["my-job.1 a:b 1"]
    for text, cause in {
        "# nothing\n": ":1: no line has",
        "a-b: x\nA_B: y": ":2: A_B and a-b (line 1) both make",
    }.items():
        box.write("Procfile", text)
        assert cause in box.tenure("up", code=2).complaint


def test_the_schema_has_the_specs_fields_and_agrees_with_the_reader(box: Box) -> None:
    fields = set(SCHEMA["definitions"]["Entry"]["properties"])
    assert fields - set(SPEC["properties"]) == {"run", "needs", "env_file"}
    for field in SPEC["properties"]:
        write(box, A + f"{field} = {{ no = [] }}")
        complaint = box.tenure("env", code=2).complaint
        assert ("cannot have" in complaint) == (field not in fields) and "unknown field" not in complaint
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    validator = jsonschema.Draft7Validator(SCHEMA)
    write(box, EXAMPLE)
    assert set(box.json("env")["ports"]) == {"mail", "db", "api"}
    validator.validate(tomllib.loads(EXAMPLE))
    for wrong in (A + "graze = 1", A + "pty = 1", "[services.a]", "[service.a]", A + 'name = "x"'):
        assert not validator.is_valid(tomllib.loads(wrong))
