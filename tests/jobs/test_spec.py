"""`--spec`: the whole job as JSON."""

import base64
import json
import os
from pathlib import Path

import pytest

from support import Actor, Box, Channel, process_table

RAN = '"argv": ["touch", "ran"]'


def save(box: Box, **spec: object) -> None:
    box.write("spec", json.dumps(spec))


def encoded(data: bytes) -> dict[str, str]:
    return {"base64": base64.b64encode(data).decode()}


def test_fields_are_the_flags_in_snake_case(box: Box) -> None:
    inner = box.mkdir("inner")
    argv = ["sh", "-c", 'echo "$PWD $A"; exec actor leader --deaf']
    save(box, argv=argv, cwd=str(inner), env={"A": "b"}, stop_signal="usr1", grace="10m", new_session=True, name="n")
    front = box.launch("run --spec spec --report report")
    leader = Actor("leader")
    assert leader.stat.session == leader.pid
    front.signal(15)
    leader.await_event("USR1")
    leader.quit()
    assert front.wait().out == f"{inner} b\n"
    assert box.report()["name"] == "n"


@pytest.mark.parametrize("timeout", ["200ms", 0.2])
def test_a_duration_is_a_string_or_seconds(box: Box, timeout: object) -> None:
    save(box, argv=["sleep", "100"], timeout=timeout)
    box.tenure("run --spec spec", code=124)


@pytest.mark.parametrize("env", [{"A": "b"}, ["A=b"]])
def test_env_clear_leaves_only_what_was_given(box: Box, env: object) -> None:
    save(box, argv=["/usr/bin/env"], env=env, env_clear=True)
    assert [line for line in box.tenure("run --spec spec").out.split() if not line.startswith("TENURE_")] == ["A=b"]


@pytest.mark.parametrize("spare", ["sessions", ["name:nobody", "sessions"]])
def test_a_repeatable_flag_is_a_string_or_a_list(box: Box, spare: object) -> None:
    save(box, shell="actor daemon --detach", spare=spare, owner=["parent"])
    box.tenure("run --spec spec")
    assert Actor("daemon").untouched


def test_flags_override_the_spec(box: Box) -> None:
    save(box, shell="sleep 0.2; echo $A", timeout="1ms", env={"A": "spec"})
    assert box.tenure("run --spec spec --timeout 10m -e A=flag").out == "flag\n"


def test_text_that_is_not_utf8(box: Box) -> None:
    directory = box.mkdir(os.fsdecode(b"d\xfd"))
    argv = ["sh", "-c", 'printf "%s %s %s" "$0" "$A" "$PWD"', encoded(b"\xff")]
    save(box, argv=argv, env={"A": encoded(b"\xfe")}, cwd=encoded(bytes(directory)))
    assert os.fsencode(box.tenure("run --spec spec").out) == b"\xff \xfe " + bytes(directory)


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_from_a_descriptor_that_is_not_inherited(box: Box, kind: str) -> None:
    spec = Channel.of(kind, to_program=True)
    front = box.launch(f"run --spec {spec.flag}", inherit=[spec])
    spec.send(json.dumps({"argv": ["actor", "leader"], "env": {f"BIG{n}": "x" * 50_000 for n in range(4)}}))
    spec.close()
    assert sorted(os.listdir(f"/proc/{Actor('leader').pid}/fd")) == ["0", "1", "2", "3"]  # 3 is the journal
    assert os.readlink(f"/proc/{Actor('leader').pid}/fd/3") == "/tmp/journal"
    assert front.running


def test_the_command_stays_off_the_argv_of_tenure(box: Box) -> None:
    save(box, argv=["actor", "leader", "hunter2"])
    box.launch("run --spec spec")
    leader = Actor("leader")
    assert [p for p in process_table() if b"hunter2" in Path(f"/proc/{p}/cmdline").read_bytes()] == [leader.pid]


def test_saved_by_a_windows_editor(box: Box) -> None:
    box.write("spec", b'\xef\xbb\xbf{\r\n  "argv": ["echo", "hello"],\r\n  "grace": "1s"\r\n}\r\n')
    assert box.tenure("run --spec spec").out == "hello\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param("", "spec", id="empty"),
        pytest.param('{"argv": ["touch", "ran"', "spec", id="cut"),
        pytest.param('["touch", "ran"]', "spec", id="array"),
        pytest.param(f"{{{RAN}}} trailing", "spec", id="trailing"),
        pytest.param(f'{{{RAN}, "timeuot": "1s"}}', "timeuot", id="unknown-field"),
        pytest.param(f'{{{RAN}, "grace": "a while"}}', "grace", id="duration"),
        pytest.param(f'{{{RAN}, "grace": -1}}', "grace", id="negative"),
        pytest.param(f'{{{RAN}, "stop_signal": "NOPE"}}', "stop_signal", id="signal"),
        pytest.param('{"argv": "touch ran"}', "spec", id="argv-is-a-string"),
        pytest.param('{"argv": []}', "command", id="no-command"),
        pytest.param('{"argv": ["touch", "ran", "a\\u0000b"]}', "nul", id="nul"),
        pytest.param('{"argv": ["touch", "ran", {"base64": "!!"}]}', "base64", id="base64"),
        pytest.param(f'{{{RAN}, "env": {"[" * 100_000}{"]" * 100_000}}}', "spec", id="deep"),
        pytest.param(f"{{{RAN}{' ' * (16 << 20)}}}", "16 MiB", id="large"),
    ],
)
def test_a_bad_spec_is_refused(box: Box, text: str, cause: str) -> None:
    box.write("spec", text)
    assert cause.lower() in box.tenure("run --spec spec", code=125).complaint.lower()
    assert not Path("ran").exists()


def test_an_endless_spec_is_refused(box: Box) -> None:
    assert "16 MiB" in box.tenure("run --spec /dev/zero", code=125).complaint


def test_a_spec_chooses_the_shell_and_the_name_that_the_program_sees(box: Box) -> None:
    save(box, shell="echo $0 ${BASH_VERSION:+bash}", shell_program="bash")
    assert box.tenure("run --spec spec").out == "bash bash\n"
    save(box, argv=["sh", "-c", "echo $0"], argv0="another name")
    assert box.tenure("run --spec spec").out == "another name\n"


def test_resizes_set_the_size_of_a_runs_terminal(box: Box) -> None:
    sizes, keys = Channel.of("socket"), Channel.of("pipe", to_program=True)
    save(box, shell="read line; stty size; ls /proc/$$/fd", pty=True, resizes=sizes.flag)
    front = box.launch("run --spec spec", stdin=keys, inherit=[sizes])
    sizes.send("90x30\n120x40\n")
    sizes.expect("\n\n")
    sizes.send("large\n")
    assert sizes.read_to_end() == "", "it hangs up on what is no size, and nobody else holds the socket"
    keys.send("\n")
    assert front.wait().out.split() == ["40", "120", "0", "1", "2"]
    save(box, argv=["true"], resizes="fd:3")
    assert "resizes is for `run` with a pty" in box.tenure("run --spec spec", code=125).complaint
