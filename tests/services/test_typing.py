"""Pastes and Enter, as real prompts take them, and what the emulator makes of real output."""

import json
import time

import pytest

from support import Box, agents, until
from support.services import await_start, contents, screen, start_bash
from support.wrappers import WRAPPERS, wrapped

OPEN, CLOSE = "\x1b[200~", "\x1b[201~"
# It notes each read, with the time. The file `hold` keeps it from reading.
READER = r"""
import json, os, sys, time, tty
tty.setraw(0)
os.write(1, (b"\x1b[?2004h" if sys.argv[1] == "asks" else b"") + b"up\r\n")
while os.path.exists("hold"):
    time.sleep(0.01)
while True:
    before, data = time.monotonic(), os.read(0, 1 << 16)
    with open("reads", "a") as reads:
        print(json.dumps([before, time.monotonic(), os.fsdecode(data)]), file=reads)
"""

behind_any_wrapper = pytest.mark.parametrize("wrapper", WRAPPERS)


def start_reader(box: Box, manner: str = "asks") -> str:
    box.write("reader.py", READER)
    job = box.start("--pty python3 reader.py", manner)
    screen(box, job, "up")
    return job


def reads() -> list[tuple[float, float, str]]:
    return [json.loads(line) for line in contents("reads").split("\n")[:-1]]


def received(ending: str) -> str:
    until(lambda: "".join(data for _, _, data in reads()).endswith(ending), f"{ending!r} to be read")
    return "".join(data for _, _, data in reads())


@pytest.mark.parametrize(("manner", "expected"), [("asks", f"{OPEN}é\n[201~x{CLOSE}"), ("does not", f"é\n{CLOSE}x")])
def test_a_paste_is_bracketed_only_on_request_and_cannot_end_its_bracket(box: Box, manner: str, expected: str) -> None:
    box.tenure("send --paste --key .", start_reader(box, manner), f"é\n{CLOSE}x")
    assert received(".") == expected + "."


def test_a_long_paste_has_one_bracket_and_a_longer_one_is_refused_whole(box: Box) -> None:
    job = start_reader(box)
    box.write("most", "x" * (1 << 20))
    refused = box.run("sh -c", f"(cat most; echo) | tenure send --paste --stdin {job}", code=1)
    assert "at most 1 MiB" in refused.complaint
    assert "nothing to paste" in box.tenure("send --paste --enter", job, code=2).complaint
    box.run("sh -c", f"tenure send --paste --stdin {job} < most")
    is_whole = received(CLOSE) == OPEN + contents("most") + CLOSE
    assert is_whole


def test_a_paste_that_times_out_is_not_left_open(box: Box) -> None:
    hold = box.write("hold", "")
    job = start_reader(box)
    assert "in time" in box.tenure("send --paste --timeout 500ms", job, "x" * 120_000, code=1).complaint
    box.tenure("screen", job)
    hold.unlink()
    text = received(CLOSE)
    assert (text.replace("x", ""), len(text) < 120_000) == (OPEN + CLOSE, True)


def test_bash_runs_no_pasted_line_before_enter(box: Box) -> None:
    job = start_bash(box)
    box.tenure("send --paste", job, f"echo one > one\n\x03{CLOSE}\necho two > two\n: end")
    screen(box, job, ": end")
    assert (contents("one"), contents("two")) == ("", "")
    box.tenure("send --enter", job)
    assert box.await_file("two") == "two\n"


def test_enter_waits_until_the_text_has_been_read_and_then_some(box: Box) -> None:
    hold = box.write("hold", "")
    job = start_reader(box)
    sender = box.launch("send --enter", job, "text")
    time.sleep(0.7)  # longer than the pause
    released = time.monotonic()
    hold.unlink()
    assert (sender.wait().code, received("\r")) == (0, "text\r")
    assert [data for _, _, data in reads()] == ["text", "\r"]
    assert reads()[1][1] >= released + 0.15


def test_enter_reaches_a_program_that_reads_late(box: Box) -> None:
    hold = box.write("hold", "")
    box.tenure("send --enter --timeout 1s", start_reader(box), "text")
    hold.unlink()
    assert received("\r") == "text\r"


@pytest.mark.needs("ipython3")
@behind_any_wrapper
def test_ipython_takes_a_pasted_block_as_it_is(box: Box, wrapper: str) -> None:
    job = box.start("--pty --grace 10m", *wrapped(box, wrapper, "ipython3 --no-banner"))
    screen(box, job, r"In \[1\]:")
    # Typed, these lines would be indented twice, and the empty one would end the block.
    box.tenure("send --paste --enter", job, "def answer():\n    n = 6\n\n    return n * 7\nanswer()")
    screen(box, job, r"Out\[1\]: 42\s+In \[2\]:")
    box.tenure("stop", job)
    box.await_empty()


@pytest.mark.needs("node", "git")
@pytest.mark.time_limit(180)
@behind_any_wrapper
def test_codex_submits_typed_and_pasted_text(box: Box, wrapper: str) -> None:
    model = agents.set_up(box)
    with (box.home / ".codex/config.toml").open("a") as config:
        config.write(f'projects."{box.dir}".trust_level = "trusted"\n')
    job = box.start("--pty --grace 10m", *wrapped(box, wrapper, "codex --sandbox danger-full-access"))
    box.tenure("screen --timeout 2m --until scripted", job)
    for flags, text in (("", "explain this repository"), ("--paste", "first line\nsecond line")):
        box.tenure(f"send --enter {flags}", job, text)
        screen(box, job, rf"{text.split()[-1]}(?s:.*)Working")
        # It also asks the model for a title.
        while model.await_turn()["input"][-1]["content"][-1]["text"] != text:
            model.finish()
        model.finish()
    box.tenure("stop", job)
    box.await_empty()


@pytest.mark.needs("dialog")
@pytest.mark.parametrize("term", ["xterm-256color", "vt100"])
def test_a_curses_box_is_drawn_with_lines(box: Box, term: str) -> None:
    job = box.start(f"--pty --size 20x5 -e LC_ALL=C -e TERM={term} dialog --no-shadow --infobox lqk 3 12")
    box.tenure("wait", job)
    assert "lqq" in box.tenure("logs", job).out or "\x1b(0" in box.tenure("logs", job).out
    assert box.tenure("screen", job).out.split() == ["┌──────────┐", "│", "lqk", "│", "└──────────┘"]


def test_a_busy_emulator_does_not_cancel_a_restart(box: Box) -> None:
    # Each four bytes fill a million cells.
    box.write("costly", "x" + "\x1b[2J\x1b[65535b" * 1000)
    script = "if [ -e again ]; then echo second; exec actor second; fi; touch again; cat costly; exit 1"
    job = box.start("--pty --size 1000x1000 --restart on-failure --restart-delay 1ms -c", script)
    await_start("second", 1)
    screen(box, job, "second")
    assert box.tenure("logs", job).out == contents("costly") + "second\r\n"
