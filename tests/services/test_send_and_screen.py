"""`--pty` and `--stdin pipe`, through `send` and `screen`."""

import random
from pathlib import Path

import pytest

from support import Actor, Box, Channel, named, until
from support.services import contents, end_of, info, screen, start_bash, status_field, type_line


def test_the_command_has_a_controlling_terminal_of_that_size(box: Box) -> None:
    job = box.start("--pty --size 100x30 -c 'stty size < /dev/tty; echo $TERM >&2; printf é日本'")
    box.tenure("wait", job)
    answer = box.json("screen", job)
    assert (answer["text"], answer["cursor"]) == ("30 100\nxterm-256color\né日本", {"row": 2, "column": 5})


def test_the_screen_is_rendered_and_the_log_is_not(box: Box) -> None:
    job = box.start("--pty -c", r"printf 'old\033[2J\033[H10%%\r99%%'; exec actor idle")
    assert screen(box, job, "99") == "99%\n"
    assert box.tenure("logs", job).out == "old\x1b[2J\x1b[H10%\r99%"


def test_bash_with_history_and_ctrl_c(box: Box) -> None:
    job = start_bash(box)
    type_line(box, job, "echo $((n += 21))")
    screen(box, job, r"^21\n\$$")
    box.tenure("send --key up --enter", job)
    screen(box, job, r"^42\n\$$")
    type_line(box, job, "actor busy")
    busy = Actor("busy")
    box.tenure("send --key ctrl-c", job)
    busy.await_event("INT")
    busy.quit()
    type_line(box, job, "exit 3")
    box.tenure("wait", job, code=3)


def test_a_python_repl(box: Box) -> None:
    job = box.start("--pty python3 -q")
    screen(box, job, "^>>>$")
    type_line(box, job, "'é' * 3 + str(6 * 7)")
    screen(box, job, "'ééé42'\n>>>$")
    box.tenure("send --eof", job)
    box.tenure("wait", job)


@pytest.mark.needs("vim")
def test_vim(box: Box) -> None:
    box.write("notes", "one\ntwo\n")
    job = box.start("--pty vim --clean notes")
    screen(box, job, r"\Aone\ntwo\n~\n")
    box.tenure("send --key down --key A", job)
    screen(box, job, "INSERT")
    box.tenure("send --key escape", job, " more")
    type_line(box, job, ":wq")
    box.tenure("wait", job)
    assert contents("notes") == "one\ntwo more\n"


@pytest.mark.parametrize(
    ("query", "end", "answer"), [("[6n", "R", "[1;3"), ("[c", "c", "[?62;22"), ("[18t", "t", "[8;24;80")]
)
def test_queries_are_answered(box: Box, query: str, end: str, answer: str) -> None:
    job = box.start("--pty bash -c", rf"stty -echo; printf 'ab\033{query}'; read -rd {end} got; printf %s $got > got")
    box.tenure("wait", job)
    assert contents("got") == f"\x1b{answer}"


def test_closing_the_terminal_ends_nohup_and_disown(box: Box) -> None:
    for close in ("stop", "send --eof"):
        job = start_bash(box)
        name = close[:4]
        type_line(box, job, f"nohup actor {name}1 &>out & actor {name}2 & disown -a; setsid -f actor {name}3")
        members = [Actor(f"{name}{number}") for number in (1, 2, 3)]
        screen(box, job, r"^\$\z")
        box.tenure(close, job)
        assert end_of(box, job)["outcome"] == "empty"
        assert not any(member.alive for member in members)
    box.await_empty()


def test_a_pipe_gets_every_byte(box: Box) -> None:
    data = random.Random(1).randbytes(300_000)
    job = box.start("--stdin pipe -c 'cat > got'")
    box.tenure("send", job, "--", b"-\\n\xff")
    box.tenure("send --enter", job)
    with box.write("data", data).open("rb") as file:
        box.tenure("send --stdin --eof", job, stdin=file.fileno())
    box.tenure("wait", job)
    assert Path("got").read_bytes() == b"-\\n\xff\n" + data


@pytest.mark.parametrize("text", ["", "line\n", "part", "tab\t"])
def test_end_of_file_reaches_a_terminal_also_in_the_middle_of_a_line(box: Box, text: str) -> None:
    job = box.start("--pty -c 'cat > got'")
    box.tenure("send --eof", job, text)
    box.tenure("wait", job)
    assert contents("got") == text


def test_a_job_that_does_not_read_times_the_sender_out(box: Box) -> None:
    job = box.start("--stdin pipe actor deaf")
    said = box.tenure("send --timeout 300ms", job, "x" * 100_000, code=1).complaint
    assert "did not take the input in time" in said
    assert Actor("deaf").untouched


def test_a_sender_hears_that_the_job_has_ended(box: Box) -> None:
    job = box.start("--stdin pipe actor deaf")
    sender = box.launch("send --json --timeout 0", job, "x" * 100_000)
    Actor("deaf").quit()
    assert sender.wait().error_code == "not_running"


def test_what_a_job_lacks_is_said(box: Box) -> None:
    plain, piped = box.start("actor plain"), box.start("--stdin pipe actor piped")
    assert "takes no input" in box.tenure("send", plain, "x", code=1).complaint
    assert "has no terminal" in box.tenure("screen", piped, code=1).complaint
    box.tenure("send --eof", piped)
    assert "is closed" in box.tenure("send", piped, "x", code=1).complaint
    assert "nothing to send" in box.tenure("send", piped, code=2).complaint
    assert "expected a key" in box.tenure("send --key hyper-x", piped, code=2).complaint
    assert "bad regular expression" in box.tenure("screen --until (", piped, code=2).complaint


def test_a_screen_that_never_matches_is_shown_with_the_error(box: Box) -> None:
    job = box.start("--pty -c 'echo so far; exec actor web'")
    screen(box, job, "far")
    said = box.tenure("screen --until never --timeout 100ms", job, code=1).err
    assert "ran out of time" in said
    assert "so far" in said
    waiter = box.launch("screen --until never --timeout 0", job)
    Actor("web").quit()
    assert "has ended" in waiter.wait().err


def test_settle_waits_for_the_output_to_stop(box: Box) -> None:
    job = box.start("--pty -c 'for i in 1 2 3 4 5; do echo $i; sleep 0.1; done; exec actor web'")
    assert box.tenure("screen --until 1 --settle 2s", job).out.split() == list("12345")


def test_a_silent_terminal_is_idle(box: Box) -> None:
    assert end_of(box, box.start("--pty --idle-timeout 200ms sleep 100"))["cause"] == "idle"


def test_nonsense_on_the_terminal_costs_the_job_nothing(box: Box) -> None:
    rng = random.Random(2)
    pieces = [*"日é\u0301😀x\r\n\t\b", *(f"\x1b{rest}" for rest in ("7", "8", "M", "c", "[?1049h", "[?1049l", "[?6h"))]
    pieces += [f"\x1b[{n}{end}" for n in ("", "0", "2", "9;2", "1;3", "65535") for end in "@ABCDGHJKLMPSTXdr"]
    box.write("noise", "".join(rng.choices(pieces, k=20_000)).encode() + rng.randbytes(50_000))
    job = box.start("--pty --size 5x4 -c", r"stty -echo; cat noise; printf '\030\033cend'; exec actor web")
    screen(box, job, "^end$")
    assert info(box, job)["state"] == "running"


def test_a_sequence_that_never_ends_is_not_kept_in_memory(box: Box) -> None:
    box.start("--pty -c", r"printf '\033]0;'; head -c 12000000 /dev/zero | tr '\0' x; exec actor done")
    Actor("done")
    (service,) = named("tenure-service")
    assert status_field(service, "RssAnon") < 6_000


def test_run_pty_gives_output_and_status(box: Box) -> None:
    result = box.tenure("run --pty --size 90x20 -c 'stty size; echo é >&2; seq 20000; exit 3'", code=3)
    assert result.out == "20 90\r\né\r\n" + "".join(f"{n}\r\n" for n in range(1, 20001))
    box.await_empty()


@pytest.mark.parametrize(
    ("command", "typed"),
    [("cat", "42"), ("bash --norc", "echo $((6*7))\n"), ("python3 -q", "6*7\n"), ("bash --norc", "")],
)
def test_run_pty_passes_the_end_of_its_stdin_on(box: Box, command: str, typed: str) -> None:
    with box.write("typed", typed).open() as file:
        result = box.tenure(f"run --pty {command}", stdin=file.fileno())
    assert ("42" if typed else "exit") in result.out


def test_run_pty_ends_when_its_reader_leaves(box: Box) -> None:
    pipe = Channel.of("pipe")
    front = box.launch("run --pty yes", stdout=pipe)
    pipe.expect("y")
    pipe.close()
    until(lambda: not front.running, "the front to exit")
    box.await_empty()
