"""`tenure logs`, and the bound on a log."""

import base64
import os
import random
from typing import Any

import pytest

from support import Actor, Box, Channel, await_state, freeze, process_table, settle
from support.processes import thaw


def finished(box: Box, script: str, flags: str = "") -> str:
    job = box.start(f"{flags} -c", script)
    box.tenure("wait", job)
    return job


def data(answer: Any, stream: str | None = None) -> bytes:
    texts = [chunk["data"] for chunk in answer["chunks"] if stream in (None, chunk["stream"])]
    return b"".join(text.encode() if isinstance(text, str) else base64.b64decode(text["base64"]) for text in texts)


def test_streams_are_told_apart(box: Box) -> None:
    job = finished(box, "echo out; echo err >&2", "--name build")
    answer = box.json("logs", job)
    assert (data(answer, "stdout"), data(answer, "stderr")) == (b"out\n", b"err\n")
    assert (answer["dropped_bytes"], answer["closed"]) == (0, True)
    result = box.tenure("logs build")
    assert sorted((result.out + result.err).split()) == ["err", "out"]


def test_any_bytes_come_back(box: Box) -> None:
    noise = random.Random(2).randbytes(300_000)
    box.write("noise", noise)
    job = finished(box, "cat noise")
    assert os.fsencode(box.tenure("logs", job).out) == noise
    assert data(box.json("logs --max-bytes 1M", job)) == noise


def test_a_silent_job(box: Box) -> None:
    answer = box.json("logs", finished(box, "true"))
    assert (answer["chunks"], answer["closed"]) == ([], True)


@pytest.mark.parametrize(("count", "tail"), [(0, ""), (1, "end"), (3, "2\n3\nend"), (99, "1\n2\n3\nend")])
def test_last_lines(box: Box, count: int, tail: str) -> None:
    assert box.tenure(f"logs -n {count}", finished(box, "seq 3; printf end")).out == tail


def test_last_lines_of_a_long_log(box: Box) -> None:
    assert box.tenure("logs -n 2", finished(box, "seq 200000")).out == "199999\n200000\n"


def test_paging_by_cursor_gives_each_byte_once(box: Box) -> None:
    job = finished(box, "for n in $(seq 400); do echo línea $n; done")
    pages = [box.json("logs --max-bytes 333", job)]
    while data(pages[-1]):
        assert len(data(pages[-1])) <= 333
        pages.append(box.json("logs --max-bytes 333 --after", pages[-1]["cursor"], job))
    assert b"".join(map(data, pages)).decode() == "".join(f"línea {n}\n" for n in range(1, 401))
    assert (pages[0]["closed"], pages[-1]["closed"]) == (False, True)


def test_wait_returns_with_the_next_output_or_the_end(box: Box) -> None:
    job = box.start("actor leader")
    leader = Actor("leader")
    nothing = box.json("logs --wait 100ms", job)
    assert (nothing["chunks"], nothing["closed"]) == ([], False)
    reader = box.launch("logs --json --wait 10m --after", nothing["cursor"], job)
    settle()
    assert reader.running
    leader.speak()
    line = reader.wait().json
    assert data(line) == b"leader speaks\n"
    reader = box.launch("logs --json --wait 10m --after", line["cursor"], job)
    leader.quit()
    assert (reader.wait().json["chunks"], reader.wait().json["closed"]) == ([], True)


def test_follow_ends_when_the_job_does(box: Box) -> None:
    job, out = box.start("-c 'echo first; actor child; echo last'"), Channel.of("pipe")
    reader = box.launch("logs -f", job, stdout=out)
    out.expect("first\n")
    Actor("child").speak()
    out.expect("child speaks\n")
    Actor("child").quit()
    assert (out.read_to_end(), reader.wait().code) == ("last\n", 0)


def test_follow_ends_when_guard_and_keeper_both_die(box: Box) -> None:
    out = Channel.of("pipe")
    reader = box.launch("logs -f", box.start("-c 'echo first; exec actor leader'"), stdout=out)
    out.expect("first\n")
    box.crash(Actor("leader"))
    reader.wait()


def test_plain_strips_terminal_sequences(box: Box) -> None:
    job = finished(box, r"printf '\033[1;31mred\033[0m \033]0;title\007te\033['; sleep 0.1; printf '2Kxt\n'")
    assert box.tenure("logs --plain", job).out == "red text\n"
    assert data(box.json("logs --plain", job)) == b"red text\n"
    assert "\x1b[1;31m" in box.tenure("logs", job).out


BAR = "warning\n" + "".join(f"\r\x1b[32m{done:4}/3000 é\x1b[m" for done in range(3001)) + "\nfinished\n"


def test_plain_keeps_the_last_state_of_a_redrawn_line(box: Box) -> None:
    box.write("bar", BAR)
    job = finished(box, "cat bar")
    for flags in ("", "-n 3", "-f"):
        assert box.tenure(f"logs --plain {flags}", job).out == "warning\n3000/3000 é\nfinished\n"
    first = box.json("logs --plain --max-bytes 100", job)
    assert data(first).decode() == "warning\n3000/3000 é\n"
    assert box.tenure("logs --plain --after", first["cursor"], job).out == "finished\n"


def test_a_check_sees_each_state_and_a_failure_shows_the_last(box: Box) -> None:
    box.write("bar", BAR)
    box.start("--ready", "log:^1234/3000 é$", "-c", "cat bar; exec actor leader")
    failure = box.tenure("start --json --ready log:never -c 'cat bar; exit 1'", code=1).json["error"]
    assert failure["output"] == "warning\n3000/3000 é\nfinished\n"


@pytest.mark.parametrize("size", [1, 5])
def test_plain_pages_are_cut_between_characters_and_sequences(box: Box, size: int) -> None:
    box.write("text", "é\x1b[31m日😀\x1b[m\x9b!\r\n")
    job = finished(box, "cat text")
    pages = [{"cursor": 0, "closed": False, "chunks": []}]
    while not pages[-1]["closed"]:
        pages.append(box.json(f"logs --plain --max-bytes {size} --after", pages[-1]["cursor"], job))
    assert "".join(data(page).decode() for page in pages) == "é日😀\ufffd!\n"


def test_plain_output_after_dropped_bytes_begins_with_a_character(box: Box) -> None:
    for extra in range(3):
        box.write("text", "日" * 2000 + "x" * extra)
        assert set(box.tenure("logs --plain", finished(box, "cat text", "--log-size 1K")).out) - {"x"} == {"日"}


def test_following_plain_output_shows_a_prompt_once(box: Box) -> None:
    job, out = box.start("--stdin pipe -c", "printf 'Name? '; read name; echo $name"), Channel.of("pipe")
    box.launch("logs -f --plain", job, stdout=out)
    out.expect("Name? ")
    box.tenure("send --enter", job, "Ada")
    assert out.read_to_end() == "Ada\n"


def test_last_words_during_a_stop_are_logged(box: Box) -> None:
    job = box.start("-c", "trap 'echo goodbye; exit' TERM; actor child & wait")
    Actor("child")
    box.tenure("stop", job)
    assert box.tenure("logs", job).out == "goodbye\n"


@pytest.mark.parametrize(
    ("flags", "bound"),
    [("--log-size 64K", 64 << 10), ("--log-size 0.25MiB", 256 << 10), ("--log-size 100000", 100_000), ("", 4 << 20)],
)
def test_the_oldest_bytes_go_first(box: Box, flags: str, bound: int) -> None:
    written = box.run("seq 1500000").out.encode()
    answer = box.json("logs --max-bytes 16M", finished(box, "seq 1500000", flags))
    kept = data(answer)
    assert bound // 4 <= len(kept) <= bound
    assert written.endswith(kept)
    assert answer["dropped_bytes"] == len(written) - len(kept)
    assert sum(file.stat().st_size for file in (box.state / "logs").iterdir()) <= bound * 1.1


def test_a_stalled_follower_never_stalls_the_job(box: Box) -> None:
    job, out = box.start("--log-size 64K -c 'echo first; actor gate; seq 2000000'"), Channel.of("pipe")
    box.launch("logs -f", job, stdout=out)
    out.expect("first\n")
    Actor("gate").quit()
    box.tenure("wait", job)
    assert out.read_to_end().endswith("1999999\n2000000\n")


@pytest.mark.parametrize("flags", ["-n many", "--after nonsense", "--max-bytes lots", "--wait ages"])
def test_bad_usage(box: Box, flags: str) -> None:
    assert flags.split()[1] in box.tenure(f"logs {flags}", finished(box, "true"), code=2).complaint


def test_a_job_ends_that_left_a_large_pipe_full(box: Box) -> None:
    """The keeper reads so much at a turn, and the rest only once it has seen the exit."""
    size = 1_000_000
    fill = f"import fcntl, os; fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 1 << 20); os.write(1, b'x' * {size})"
    job = box.start("-c", f'actor cue; exec python3 -c "{fill}"')
    cue = Actor("cue")
    keeper, leader = cue.keeper, process_table()[cue.pid].parent
    freeze(keeper)
    cue.quit()
    await_state(leader, "Z")
    thaw(keeper)
    assert box.json("wait", job)["outcome"] == "empty"
    assert box.tenure("logs", job).out == "x" * size
