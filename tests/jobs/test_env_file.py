"""`--env-file`, and how a `.env` file is read."""

import json
from pathlib import Path

import pytest

from support import Actor, Box

SAMPLE = """\
# The shop's settings
V_PLAIN=one
export V_EXPORTED=two
  V_SPACED = two words   # a comment

V_EMPTY=
V_HASH=a#b
V_URL=postgres://me:pa$word@localhost/app?a=b&c=d
V_SINGLE='it said "hi" # \\n'
V_DOUBLE="café\\n\\"quoted\\""
V_PATH=C:\\Users\\me
V_JSON={"a": [1, 2]}
V_KEY="-----BEGIN-----
# not a comment

-----END-----"
V_PLAIN=last
"""
VALUES = {
    "V_PLAIN": "last",
    "V_EXPORTED": "two",
    "V_SPACED": "two words",
    "V_EMPTY": "",
    "V_HASH": "a#b",
    "V_URL": "postgres://me:pa$word@localhost/app?a=b&c=d",
    "V_SINGLE": 'it said "hi" # \\n',
    "V_DOUBLE": 'café\n"quoted"',
    "V_PATH": "C:\\Users\\me",
    "V_JSON": '{"a": [1, 2]}',
    "V_KEY": "-----BEGIN-----\n# not a comment\n\n-----END-----",
}


def variables(output: str) -> dict[str, str]:
    return dict(entry.split("=", 1) for entry in output.split("\0") if "V_" in entry.partition("=")[0])


def test_a_file_is_the_same_however_it_was_saved(box: Box) -> None:
    windows = SAMPLE.replace("\n", "\r\n")
    saved = {
        "clean": SAMPLE.encode(),
        "no last newline": SAMPLE.rstrip().encode(),
        "CRLF and a mark": windows.encode("utf-8-sig"),
        "CR": SAMPLE.replace("\n", "\r").encode(),
        "PowerShell": windows.encode("utf-16"),
        "joined": SAMPLE.replace("V_EMPTY", "\ufeffV_EMPTY").encode(),
    }
    for how, content in saved.items():
        box.write(".env", content)
        assert variables(box.tenure("run --env-file .env env -0").out) == VALUES, how


def test_the_file_is_the_weakest_and_a_later_one_wins(box: Box) -> None:
    box.write("first", "V_A=first\nV_B=first\nV_C=first\nV_D=first\n")
    box.write("second", "V_B=second\n")
    box.mkdir("inner")
    job = box.start("-C inner -e V_D=flag --env-file first --env-file second env -0", env={"V_C": "caller"})
    box.tenure("wait", job)
    assert variables(box.tenure("logs", job).out) == {"V_A": "first", "V_B": "second", "V_C": "caller", "V_D": "flag"}


def test_a_cleared_environment_hides_nothing_of_the_file(box: Box) -> None:
    box.write(".env", "V_A=file\n")
    box.write("spec", json.dumps({"argv": ["/usr/bin/env", "-0"], "env_clear": True}))
    assert variables(box.tenure("run --spec spec --env-file .env", env={"V_A": "caller"}).out) == {"V_A": "file"}


def test_a_value_is_never_run_and_is_in_no_record(box: Box) -> None:
    value = "hunter2 $(touch ran) `touch ran` ${HOME}; touch ran"
    box.write(".env", f'V_A="{value}"\n')
    job = box.start("--env-file .env --ready", 'cmd:test -n "$V_A"', "-c", 'echo "$V_A" > seen; exec actor leader')
    Actor("leader")
    assert Path("seen").read_text() == value + "\n"
    assert "hunter2" not in box.tenure("ls --json").out + box.tenure("stop --json", job).out
    stored = [path.read_bytes() for path in box.state.rglob("*") if path.is_file()]
    assert stored
    assert not any(b"hunter2" in content for content in stored)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"A=1\r\n\r\nhunter2\r\n", ".env:3: expected NAME=VALUE"),
        (b'A="1\n2"\nB="hunter2\nC=3\n', ".env:3: the quote that opens here is never closed"),
        (b"A='hunter2' more\n", ".env:1: text follows a closing quote"),
        (b"=hunter2\n", ".env:1: there is no name"),
        (b"A=1\nB=hunter2\0\n", ".env:2: the value holds a NUL byte"),
        (b"A=1\nB=hunter2\xe9\n", ".env:2: this line is not UTF-8"),
    ],
)
def test_an_error_gives_the_line_and_the_cause_but_no_value(box: Box, content: bytes, said: str) -> None:
    box.write(".env", content)
    complaint = box.tenure("run --env-file .env touch ran", code=125).complaint
    assert said in complaint
    assert "hunter2" not in complaint
    assert box.tenure("start --json --env-file .env touch ran", code=2).error_code == "bad_spec"
    assert not Path("ran").exists()


def test_a_file_that_cannot_be_read(box: Box) -> None:
    for path, said in [("gone", "gone: No such file"), (".", "Is a directory"), ("/dev/zero", "at most 1 MiB")]:
        assert said in box.tenure("run --env-file", path, "true", code=125).complaint
