"""The layers of a stack's environment, `${NAME}`, and `tenure env`."""

import json
import os
from pathlib import Path
from typing import Any

import pytest

from support import Actor, Box
from support.services import end_of
from support.stacks import lines, service, table, task, up, write

SHOW = "env -0 > seen"


def seen() -> dict[str, str]:
    return dict(pair.split("=", 1) for pair in Path("seen").read_text().split("\0")[:-1])


def test_each_layer_is_stronger_than_the_one_before(box: Box) -> None:
    names = ["FILE", "CALLER", "MAIL_PORT", "STACK", "OWN"]
    box.write(".env", "".join(f"{name}=file\n" for name in names))
    write(box, 'ports = ["mail"]', table("env", STACK="stack", OWN="stack"), task("show", SHOW, env={"OWN": "own"}))
    caller = dict.fromkeys(names[1:], "caller")
    answer = box.json("up show", env=caller)
    port = str(answer["ports"]["mail"])
    assert answer["warnings"] == ["the caller's environment overrides the env file for CALLER"]
    assert [seen()[name] for name in names] == ["file", "caller", port, "stack", "own"]
    assert box.json("env", env=caller)["env"] == dict(
        zip(names, ["file", "caller", port, "stack", "stack"], strict=True)
    )


def test_values_expand_in_any_order_and_only_once(box: Box) -> None:
    box.write(".env", "RAW='${B} $$'\n")
    shared = table("env", A="${B}/a", B="${FROM_CALLER}:${SHOW_PORT}", C="$$5 $${A} $A $", D="${RAW}", N=4, T=True)
    write(box, shared, task("show", SHOW, port="auto", env={"A": "${A}+${PORT}"}))
    port = box.json("up show", env={"FROM_CALLER": "x"})["ports"]["show"]
    expected = {"A": f"x:{port}/a+{port}", "B": f"x:{port}", "C": "$5 ${A} $A $", "D": "${B} $$", "N": "4", "T": "true"}
    assert {name: seen()[name] for name in expected} == expected


def test_env_file_and_env_clear(box: Box) -> None:
    for name, text in {".env": "USUAL=1", "a.env": "A=a\nB=a", "b.env": "B=b", "own.env": "OWN=1"}.items():
        box.write(name, text)
    own = task("own", SHOW, env_file="own.env", env_clear=True)
    write(box, 'env_file = ["a.env", "b.env"]', table("env", C="${A}"), task("show", SHOW), own)
    up(box, "show")
    assert [seen().get(name) for name in ("USUAL", "A", "B", "C", "LANG")] == [None, "a", "b", "a", "C.UTF-8"]
    up(box, "own")
    assert [seen().get(name) for name in ("OWN", "A", "C", "LANG")] == ["1", None, "a", None]


def test_a_python_environment_called_dotenv_is_passed_over(box: Box) -> None:
    box.mkdir(".env")
    write(box, table("env", A="1"))
    assert box.json("env")["env"] == {"A": "1"}


def test_checks_expand_but_a_command_reads_the_environment(box: Box) -> None:
    box.write(".env", "WORD='a+(b'\nTRAP='x; touch ran'\n")
    write(
        box,
        'ports = ["side"]',
        service("side-user", run="actor side --port $SIDE_PORT", port=None, ready="port:${SIDE_PORT}"),
        service("log", run='echo "up: $WORD"; actor log', ready="log:^up: ${WORD}$"),
        service("cmd", ready='cmd:test "${TRAP}" = "x; touch ran" -a "${UNSET:-$$}" -gt 1'),
    )
    answer = box.json("up")
    assert answer["entries"][0]["address"] == f"localhost:{answer['ports']['side']}" and not Path("ran").exists()


def test_extending_the_callers_variable_restarts_nothing_in_another_shell(box: Box) -> None:
    write(box, table("env", PATH="/extra:${PATH}"), service("web"))
    up(box)
    assert "unchanged" in box.run("sh -ec", 'eval "$(tenure env)"; tenure up').out
    assert Actor("web").untouched


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_what_env_prints_is_safe_to_eval(box: Box, shell: str) -> None:
    values = {"A": 'it\'s $(touch ran) `touch ran` \\ "x"', "B": "two\nlines\n", "C": "", "D": "'; touch ran; '"}
    traps = {"x;touch ran": "1", "1ST": "1", "OPTIND": "a[$(touch ran)]", "PS4": "$(touch ran)", "PROMPT_COMMAND": "id"}
    pairs = "".join(f"{json.dumps(name)} = {json.dumps(value)}\n" for name, value in (values | traps).items())
    write(box, f"[env]\nENV = 'production'\n{pairs}")
    done = box.run(shell, "-ec", f'eval "$(tenure env)"; set -x; {SHOW}')
    assert {name: seen()[name] for name in values} == values and seen()["ENV"] == "production"
    assert done.err.count("is left out") == len(traps) and not Path("ran").exists()
    assert box.json("env")["env"] == values | traps | {"ENV": "production"}


def test_a_value_of_dotenv_is_not_run_and_is_in_no_record(box: Box) -> None:
    secret = "hunter2secret"
    box.write(".env", f"TOKEN={secret}\nTRAP=$(touch ran)`touch ran`\n")
    ill = service("ill", health="log:${TOKEN}", health_interval="20ms", needs="gate")
    late = service("late", run="actor late", ready="http://localhost/?key=${TOKEN}", ready_timeout="100ms")
    write(box, table("env", URL="db://${TOKEN}"), task("gate", 'echo "$TRAP" > trap'), ill, late)
    assert "http://localhost/?key=${TOKEN} did not pass" in box.tenure("up", code=1).err
    assert end_of(box, "ill")["last_check"].startswith("log:${TOKEN}: ")
    box.await_empty()
    stored = [path.read_bytes() for path in box.state.rglob("*") if path.is_file()]
    assert stored and not any(secret.encode() in data or b"touch ran" in data for data in stored)
    assert lines("trap") == ["$(touch ran)`touch ran`"] and not Path("ran").exists()


def test_a_record_alone_cannot_confirm_a_guess(box: Box) -> None:
    box.write(".env", "PIN=1234\n")
    write(box, service("web"))

    def header_and_salt() -> tuple[Any, str]:
        job = box.json("up")["entries"][0]["job"]
        text = (box.state / "live" / job).read_text()
        (reservation,) = (box.state / "stacks").iterdir()
        salt = json.loads(reservation.read_text())["salt"]
        assert len(salt) == 32 and salt not in text
        box.tenure("down")
        reservation.unlink()
        return json.loads(text.splitlines()[0])["stack"], salt

    (first, one_salt), (second, other_salt) = header_and_salt(), header_and_salt()
    assert first["ports"] == second["ports"] and first["digest"] != second["digest"] and one_salt != other_salt


def test_a_dotenv_that_is_a_pipe_is_refused_and_not_waited_for(box: Box) -> None:
    write(box, service("db"))
    os.mkfifo(".env", 0o644)
    assert "/tmp/work/.env is a pipe" in box.tenure("up --attach", code=1).complaint


def test_what_env_exported_is_not_the_callers_in_another_worktree_or_after_an_edit(box: Box) -> None:
    for tree in "ab":
        write(box, task("show", "echo $DB $MINE $BY_HAND >> ../seen"), to=box.mkdir(tree) / "tenure.toml")
        box.write(f"{tree}/.env", f"DB={tree}\nMINE={tree}\nBY_HAND={tree}\n")
    script = """
        cd a; eval "$(tenure env)"; BY_HAND=hand
        cd ../b; tenure up show
        eval "$(tenure env)"; echo $DB $MINE $BY_HAND >> ../seen
        echo DB=edited >> .env; tenure up show
    """
    box.run("sh -ec", script, env={"MINE": "mine"})
    assert lines("seen") == ["b mine hand", "b mine hand", "edited mine hand"]


def test_what_looks_like_a_variable_and_is_not_expanded_is_warned_of(box: Box) -> None:
    box.write(".env", "URL=secret:${SHOW_PORT}\nPASSWORD='a${b}'\nREPLACED=${URL}\n")
    shared = table("env", A="x:$SHOW_PORT", FINE="$$SHOW_PORT $NONE $", REPLACED="")
    write(box, shared, task("show", "true", port="auto", env={"B": "$PORT/x"}))
    assert box.json("up show")["warnings"] == [
        "an env file does not expand `${...}`; set URL in [env]",
        "/tmp/work/tenure.toml:2: `$SHOW_PORT` is not expanded; write `${SHOW_PORT}`, or `$$` for a `$`",
        "/tmp/work/tenure.toml:9: `$PORT` is not expanded; write `${PORT}`, or `$$` for a `$`",
    ]
