"""What `tenure top` writes to its terminal, and how it leaves it."""

import fcntl
import os
import re
import signal
import termios

import pytest

from support import Actor, Box, Terminal, await_state, named, settle, until

ENTER, LEAVE = "\x1b[?1049h", "\x1b[?7h\x1b[?25h\x1b[?1049l"
OWN_SEQUENCES = re.compile(r"\x1b\[(\d+;\d+H|[\d;]*m|2J|\?(1049|25|7)[hl])")
HOSTILE = "\x1b]0;t\x07\x1b[5n\x1b[8m\x9b6n\x9d52;\x9c\x0e\x08\r\n\u202e\u2066\u200f\u061c\udc9b\x1bPq\x1b\\\x1bc"


def test_nothing_from_a_job_can_drive_the_terminal(box: Box) -> None:
    directory = box.mkdir(f"dir{HOSTILE}")
    box.write("out", f"{HOSTILE}\n\x1b]never ended\nlastline\n")
    script = f"cat {box.dir}/out; actor child --detach; exec sh -c 'actor leader; :' \"$0\""
    box.start("--name", HOSTILE, "--", "sh", "-c", script, f"arg{HOSTILE}", cwd=directory)
    Actor("leader")
    box.write(box.state / "live" / "bad\x1b]0;t\x07", f"{HOSTILE}\n")
    terminal = Terminal(1000, 40)
    top = box.launch("top", terminal=terminal)
    written = terminal.expect("lastline") + terminal.expect("quit")
    terminal.send("s")
    written += terminal.expect("y/n")
    terminal.send("y")
    written += terminal.expect("TERM")
    terminal.send("q")
    written += terminal.read_to_end()
    assert top.wait().code == 0
    text = OWN_SEQUENCES.sub("", written)
    assert all(rf"{start}\u{{1b}}]0;t" in text for start in ("dir", "arg", "bad"))
    assert [character for character in text if not character.isprintable()] == []
    assert "\x1b[8m" not in written


@pytest.mark.parametrize("how", ["q", "\x03", "TERM", "HUP", "INT", "QUIT"])
def test_every_exit_restores_the_terminal(box: Box, how: str) -> None:
    terminal = Terminal()
    before = terminal.settings
    top = box.launch("top", terminal=terminal)
    terminal.expect("quit")
    assert terminal.settings != before
    number = signal.Signals[f"SIG{how}"] if len(how) > 1 else 0
    if number:
        top.signal(number)
    else:
        terminal.send(how)
    assert terminal.read_to_end().endswith(LEAVE)
    assert top.wait().code == -number
    assert terminal.settings == before


@pytest.mark.parametrize("prefix", ["", "env --ignore-signal=HUP"])
def test_a_hang_up_ends_it_and_no_job(box: Box, prefix: str) -> None:
    box.start("-- actor web")
    terminal = Terminal()
    top = box.spawn(f"{prefix} tenure top", terminal=terminal)
    terminal.expect("quit")
    terminal.close()
    assert top.wait().code == -signal.SIGHUP
    assert Actor("web").untouched


def test_a_terminal_that_takes_nothing_cannot_keep_it(box: Box) -> None:
    terminal = Terminal()
    before = terminal.settings
    termios.tcflow(terminal.far, termios.TCOOFF)
    top = box.launch("top", terminal=terminal)
    until(lambda: terminal.settings != before, "raw mode")
    assert top.terminate().code == -signal.SIGTERM
    assert terminal.settings == before


def test_ctrl_z_gives_the_terminal_back_until_fg(box: Box) -> None:
    shell = box.shell()
    shell.send("tenure top\n")
    shell.expect("quit")
    (top,) = named("tenure")
    for _ in range(2):
        shell.send(Terminal.CTRL_Z)
        assert LEAVE in shell.expect("ready> ")
        await_state(top, "T")
        shell.send("fg\n")
        assert ENTER in shell.expect("quit")
    os.kill(top, signal.SIGTSTP)
    shell.expect("ready> ")
    shell.send("kill %1\n")
    until(lambda: not named("tenure"), "top to end")


def test_it_takes_the_terminal_again_after_a_stop_that_it_could_not_catch(box: Box) -> None:
    shell = box.shell()
    shell.send("tenure top\n")
    shell.expect("quit")
    (top,), raw = named("tenure"), shell.settings
    os.kill(top, signal.SIGSTOP)
    shell.expect("ready> ")
    shell.send("fg\n")
    shell.expect("quit")
    assert shell.settings == raw
    shell.send("q")
    shell.expect("ready> ")


def test_a_question_that_has_not_reached_the_screen_cannot_be_answered(box: Box) -> None:
    box.start("-- actor web")
    web, terminal = Actor("web"), Terminal()
    far = os.dup(terminal.far)
    box.launch("top", terminal=terminal)
    terminal.expect("quit")
    termios.tcflow(far, termios.TCOOFF)
    for key in "sy":
        terminal.send(key)
        settle()
        until(lambda: fcntl.ioctl(far, termios.FIONREAD, bytes(4)) == bytes(4), "the key to be read")
    settle()
    assert web.untouched
    termios.tcflow(far, termios.TCOON)
    terminal.expect("done.")
    assert web.untouched


def test_it_redraws_at_any_size(box: Box) -> None:
    box.start("--name 名前 -c", "echo 日本語; exec actor web --fan 3")
    terminal = Terminal(0, 0)
    top = box.launch("top", terminal=terminal)
    terminal.expect("quit")
    for columns, rows in [(1, 1), (2, 2), (9, 3), (3, 7), (40, 12), (65535, 13), (20, 65535), (50, 1), (100, 30)]:
        terminal.resize(columns, rows)
        # A size that was noticed before its WINCH is drawn twice, so a frame of the last one may come first.
        fits = False
        while not fits:
            terminal.expect("\x1b[2J")
            frame = terminal.expect(f"\x1b[{min(rows, 1000)};1H").split("\x1b[2J")[-1]
            places = re.findall(r"\x1b\[(\d+);(\d+)H", frame)
            fits = all(int(row) <= rows and int(column) <= columns for row, column in places)
        terminal.send("ljk")
    terminal.send("q")
    terminal.read_to_end()
    assert top.wait().code == 0


@pytest.mark.parametrize(("value", "has_colour"), [("1", False), ("", True)])
def test_no_color(box: Box, value: str, has_colour: bool) -> None:
    box.start("-- actor web")
    terminal = Terminal()
    box.launch("top", terminal=terminal, env={"NO_COLOR": value})
    frame = terminal.expect("quit")
    assert ("38;5;" in frame) == has_colour
    assert "\x1b[7m>" in frame
    assert "\x1b[;m" not in frame, "an empty colour, which also turns bold off"


def test_what_it_cannot_run_on(box: Box) -> None:
    assert "top needs a terminal" in box.tenure("top", code=2).complaint
    box.mkdir("app")
    for words, variables, why in (("top", {"TERM": "dumb"}, "TERM is dumb"), ("top -w app", {}, "write -w ./app")):
        terminal = Terminal()
        top = box.launch(words, terminal=terminal, env=variables)
        said = terminal.read_to_end()
        assert why in said and "\x1b" not in said and top.wait().code > 0
