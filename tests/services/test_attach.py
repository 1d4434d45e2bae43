"""`attach` and `run --pty`, driven through a real terminal."""

import os
import signal
import socket

import pytest

from support import Actor, Box, Process, Terminal, settle, until
from support.services import activity, info, screen, service_above, start_bash, type_line

DETACH = "\x10\x11"
SHOW_CURSOR = "\x1b[?25h"


def attach(box: Box, job: str, options: str = "", columns: int = 80, shows: str = "$") -> tuple[Terminal, Process]:
    terminal = Terminal(columns)
    client = box.launch(f"attach {options}", job, terminal=terminal)
    terminal.expect(shows)
    return terminal, client


def test_it_draws_the_screen_goes_live_and_detaches(box: Box) -> None:
    job = start_bash(box)
    type_line(box, job, "echo $((6*7))")
    screen(box, job, "42")
    terminal, client = attach(box, job, shows="42")
    terminal.send("echo $((7*8))\r")
    terminal.expect("56")
    terminal.send(DETACH)
    terminal.expect("detached")
    assert client.wait().code == 0
    assert info(box, job)["state"] == "running"


def test_the_first_screen_is_drawn_at_the_new_size(box: Box) -> None:
    job = box.start("--pty -c", r"printf 'left\033[60Gright\nend'; exec actor web")
    screen(box, job, "end")
    terminal, _ = attach(box, job, columns=40, shows="left")
    assert "right" not in terminal.expect("end")


def test_it_follows_resizes(box: Box) -> None:
    job = start_bash(box)
    terminal, _ = attach(box, job, columns=120)
    terminal.send("stty size\r")
    terminal.expect("24 120")
    terminal.resize(90, 33)
    until(lambda: box.json("screen", job)["size"] == "90x33", "the new size")
    terminal.send("stty size\r")
    terminal.expect("33 90")


def test_other_detach_keys_and_a_false_start(box: Box) -> None:
    job = box.start("--pty -c 'stty raw -echo; echo $; exec cat -v'")
    terminal, client = attach(box, job, "--detach-keys ctrl-a,d")
    terminal.send(f"{DETACH}\x01")
    terminal.expect("^P^Q")
    terminal.send("x\x03")
    terminal.expect("^Ax^C")
    terminal.send("last\x01d")
    assert client.wait().code == 0
    assert screen(box, job, "last").endswith("last\n")


def test_one_writer_at_a_time_and_any_number_of_watchers(box: Box) -> None:
    job = start_bash(box)
    writer, first = attach(box, job)
    second = Terminal(50)
    assert box.launch("attach", job, terminal=second).wait().code == 1
    second.expect("attached to job")
    watcher, _ = attach(box, job, "--read-only", columns=60)
    watcher.send("exit\r")
    writer.send("stty size\r")
    watcher.expect("24 80")
    first.signal(signal.SIGKILL)
    first.wait()
    attach(box, job)


@pytest.mark.parametrize("how", ["keys", "stop", "service killed", "SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT"])
def test_the_terminal_is_restored_on_every_exit(box: Box, how: str) -> None:
    job = box.start("--pty --grace 0 -c", r"printf '\033[?1049h\033[?25lfull'; exec actor web")
    web, terminal = Actor("web"), Terminal()
    before = terminal.settings
    client = box.launch("attach", job, terminal=terminal)
    terminal.expect("full")
    assert terminal.settings != before
    if how == "keys":
        terminal.send(DETACH)
    elif how == "stop":
        box.tenure("stop", job)
    elif how == "service killed":
        os.kill(service_above(web), signal.SIGKILL)
    else:
        client.signal(signal.Signals[how])
    terminal.expect("\x1b[?1049l")
    terminal.expect(SHOW_CURSOR)
    code = -signal.Signals[how] if how.startswith("SIG") else int(how == "service killed")
    assert (client.wait().code, terminal.settings) == (code, before)


def test_a_hang_up_leaves_the_job_running(box: Box) -> None:
    job = start_bash(box)
    terminal, client = attach(box, job)
    terminal.close()
    client.wait()
    type_line(box, job, "echo $((6*7))")
    screen(box, job, "42")


def test_a_terminal_that_is_not_read_stalls_nobody(box: Box) -> None:
    job = start_bash(box)
    slow, _ = attach(box, job)
    _, stuck = attach(box, job, "--read-only")
    type_line(box, job, "seq 200000; echo $((6*7))end")
    screen(box, job, "42end")
    slow.expect("42end")
    assert stuck.terminate().code == -signal.SIGTERM


def test_an_idle_attachment_does_not_wake(box: Box) -> None:
    _, client = attach(box, start_bash(box))

    def is_quiet() -> bool:
        before = activity(client.pid)
        settle(1)
        return activity(client.pid) == before

    until(is_quiet, "a second without a wake-up")


def test_an_attachment_lasts_through_a_restart(box: Box) -> None:
    job = box.start("--pty -c 'echo >> runs; echo run $(wc -l < runs); read word; echo got $word'")
    terminal, client = attach(box, job, shows="1\r\n")
    box.tenure("restart", job)
    terminal.expect("run 2")
    terminal.send("this\r")
    terminal.expect("got this")
    terminal.expect("ended with exit code 0")
    assert client.wait().code == 0


def test_it_needs_a_terminal_that_is_not_the_jobs_own(box: Box) -> None:
    job = start_bash(box, "--size", "200x24")
    assert "needs a terminal" in box.tenure("attach", job, code=2).complaint
    type_line(box, job, "tenure attach $TENURE_JOB")
    screen(box, job, "would show it to itself")


def test_too_many_clients_are_told_so(box: Box) -> None:
    job = start_bash(box)
    clients = [socket.socket(socket.AF_UNIX) for _ in range(64)]
    os.seteuid(box.user.uid)
    for client in clients:
        client.connect(str(box.state / "fifo" / f"{job}.socket"))
    os.seteuid(os.getuid())
    assert "64 clients already" in box.tenure("send", job, "x", code=1).complaint
    clients.pop().close()
    box.tenure("send", job, "x")


def test_run_pty_follows_the_callers_terminal_and_restores_it(box: Box) -> None:
    terminal = Terminal(101, 31)
    before = terminal.settings
    front = box.launch("run --pty -c 'stty size; read _; stty size; exec sleep 100'", terminal=terminal)
    terminal.expect("31 101")
    terminal.resize(70, 20)
    terminal.send("\r")
    terminal.expect("20 70")
    terminal.send(Terminal.CTRL_C)
    assert (front.wait().code, terminal.settings) == (-signal.SIGINT, before)
    box.await_empty()


def test_ctrl_c_gets_through_a_flood(box: Box) -> None:
    job = box.start("--pty -c", "trap : INT; timeout --foreground 60 yes; echo interrupted; exec actor web")
    terminal, _ = attach(box, job, shows="y\r\n" * 100)
    terminal.send("x")
    terminal.expect("y\r\n" * 100)
    terminal.send(Terminal.CTRL_C)
    terminal.expect("interrupted")


def test_resizing_amid_wide_characters_costs_the_job_nothing(box: Box) -> None:
    box.write(
        "noise", "日本語😀é\x1b7\x1b[2;5r\x1b[3@語\x1b[2P\x1b8\x1b[?1049h語語\x1b[K\x1b[?1049l\x1b[r語\x1b[X" * 20
    )
    job = box.start("--pty -c 'while read _; do cat noise; echo; echo ok; done'")
    terminal, _ = attach(box, job, shows=SHOW_CURSOR)
    for size in [(7, 3), (2, 2), (3, 9), (41, 2), (5, 5), (1, 1), (2000, 4), (9, 6)]:
        terminal.resize(*size)
        terminal.send("\r")
        terminal.expect("ok")
    assert info(box, job)["state"] == "running"
