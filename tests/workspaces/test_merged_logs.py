"""`tenure logs` for several jobs or none, and with times."""

import base64
import json
import shutil
import time
from datetime import datetime
from typing import Any

from support import Actor, Box, Channel, Terminal, until


def finished(box: Box, name: str, script: str, flags: str = "") -> str:
    job = box.start(f"--name {name} {flags} -c", script)
    box.tenure("wait", job, code=None)
    return job


def entries(box: Box, words: str = "") -> list[Any]:
    return [json.loads(line) for line in box.tenure(f"logs --json {words}").out.splitlines()]


def data(entry: Any) -> bytes:
    text = entry["data"]
    return text.encode() if isinstance(text, str) else base64.b64decode(text["base64"])


def speak(box: Box, name: str, times: int) -> None:
    Actor(name).speak()
    until(lambda: box.tenure("logs", name).out.count("speaks") == times, f"{name} to be logged")


def test_lines_come_in_the_order_of_their_times(box: Box) -> None:
    began = time.time()
    ids = {name: box.start(f"--name {name} actor {name}") for name in ("db", "worker")}
    finished(box, "other", "echo unseen", "-w other")
    box.tenure("run true")
    for name, times in [("worker", 1), ("db", 1), ("worker", 2)]:
        speak(box, name, times)
    box.tenure("stop db")
    assert box.tenure("logs").out.splitlines() == [
        "db     * started",
        "worker * started",
        "worker | worker speaks",
        "db     | db speaks",
        "worker | worker speaks",
        "db     * ended (cause: stop; signal TERM)",
    ]
    assert box.tenure("logs worker db worker").out == box.tenure("logs").out
    assert box.tenure("logs -n 2").out.splitlines() == box.tenure("logs").out.splitlines()[-2:]
    found = entries(box)
    assert all(entry["version"] == 1 and entry["job"] == ids[entry["name"]] for entry in found)
    moments = [began - 0.001, *(datetime.fromisoformat(entry["time"]).timestamp() for entry in found), time.time()]
    assert moments == sorted(moments)
    assert [line.split()[0] for line in box.tenure("logs --timestamps").out.splitlines()] == [e["time"] for e in found]
    assert entries(box, f"--since {found[3]['time']}") == found[3:]
    assert entries(box, "--since 1h") == found
    assert entries(box, "--since 0") == []


def test_exits_and_restarts_have_their_place_and_their_cause(box: Box) -> None:
    script = "test -e again && exec actor api; touch again; echo one; printf unfinished; exit 3"
    box.start("--name api --restart on-failure -c", script)
    speak(box, "api", 1)
    box.tenure("restart api")
    box.tenure("stop api")
    lines = box.tenure("logs").out.splitlines()
    assert lines[:-1] == [
        "api * started",
        "api | one",
        "api | unfinished",
        "api * exited (exit code 3)",
        "api * restarted as #2 (exit code 3)",
        "api | api speaks",
        "api * exited (cause: stop; signal TERM)",
        "api * restarted as #3 (cause: stop; signal TERM)",
    ]
    assert lines[-1].startswith("api * ended (cause: stop")
    restart = next(entry for entry in entries(box) if entry["event"] == "restarted")
    assert (restart["generation"], restart["cause"], restart["leader"]["code"]) == (2, "exit", 3)


def test_following_takes_in_jobs_that_start_later(box: Box) -> None:
    out = Channel.of("pipe")
    follower = box.launch("logs -f", stdout=out)
    finished(box, "a", "echo brief")
    out.expect("a * started\na | brief\na * ended (exit code 0)\n")
    box.start("--name b -c", "printf 'prompt: '; exec actor b")
    out.expect("b * started\nb | prompt: \n")
    box.crash(Actor("b"))
    out.expect("b * crashed")
    assert follower.running


def test_following_goes_on_in_a_state_directory_that_was_replaced(box: Box) -> None:
    finished(box, "a", "echo before")
    out = Channel.of("pipe")
    box.launch("logs -f", stdout=out)
    out.expect("a * ended")
    shutil.rmtree(box.state)
    finished(box, "b", "echo after")
    out.expect("b | after\n")


def test_names_are_followed_into_their_next_jobs_and_ids_to_their_end(box: Box) -> None:
    finished(box, "a", "echo earlier")
    ids = [finished(box, "a", "echo last"), box.start("--name b actor b")]
    by_name, by_id = box.launch("logs -f a b"), box.launch("logs -f -n 1", *ids)
    until(lambda: "b * started" in by_name.out and "b * started" in by_id.out, "both to follow")
    finished(box, "c", "echo unwanted")
    finished(box, "a", "echo next")
    Actor("b").quit()
    assert by_id.wait().out == "b * started\nb * ended (exit code 0)\n"
    until(lambda: "b * ended" in by_name.out, "the end")
    assert [line for line in by_name.out.splitlines() if "|" in line] == ["a | last", "a | next"]


def test_a_follower_misses_nothing_of_jobs_that_write_at_once(box: Box) -> None:
    script = 'actor "$0"; seq 20000'
    ids = [box.start("sh -c", script, name) for name in "abc"]
    follower = box.launch("logs -f --json", *ids)
    until(lambda: follower.out.count("started") == 3, "it to follow")
    for name in "abc":
        Actor(name).quit()
    found = [json.loads(line) for line in follower.wait().out.splitlines()]
    for job in ids:
        own = [entry.get("data", entry["event"]) for entry in found if entry["job"] == job]
        assert own == ["started", *(f"{number}\n" for number in range(1, 20001)), "ended"]


def test_a_jobs_bytes_stay_as_they_were(box: Box) -> None:
    written = b"\x1b[31mred\x1b[0m\r\n\xff\0\n\n" + "é".encode() * 70_000 + b"\nx" + "é".encode() * 40_000
    box.write("bytes", written)
    finished(box, "a", "cat bytes")
    assert box.tenure("logs a").out.encode(errors="surrogateescape") == written
    lines = [entry for entry in entries(box) if entry["event"] == "output"]
    assert b"".join(map(data, lines)) == written
    assert [isinstance(line["data"], str) for line in lines].count(False) == 1
    assert max(len(data(line)) for line in lines) == 64 << 10
    assert "a | \x1b[31mred\x1b[0m\r\n" in box.tenure("logs").out
    assert "a | red\n" in box.tenure("logs --plain").out


def test_on_a_terminal_a_line_keeps_only_its_colours(box: Box) -> None:
    box.write("bytes", "\x1b[31mred\n\x1b[2J\x1b[Hcleared\n10%\r99%\n")
    box.tenure("wait", box.start("--name", "a\x1b[2J", "cat", "bytes"))
    terminal = Terminal(columns=200)
    box.launch("logs", terminal=terminal)
    shown = terminal.read_to_end()
    assert all(text in shown for text in (" \x1b[31mred\x1b[0m", " cleared", " 99%"))
    assert "\x1b[2J" not in shown and "10%" not in shown


def test_grep_matches_whole_lines_of_plain_text(box: Box) -> None:
    finished(box, "a", r"printf 'fine\n\033[1mERR'; sleep 0.05; printf 'OR\033[0m one\nno ERROR\n'")
    finished(box, "b", "echo ERROR two >&2; echo fine")
    assert box.tenure("logs --plain --grep", "^ERROR .*[eo]$").out == "a | ERROR one\nb | ERROR two\n"
    assert box.tenure("logs a --grep ERROR -n 1").out == "no ERROR\n"
    (entry,) = entries(box, "b --grep two")
    assert (entry["name"], entry["stream"], entry["data"]) == ("b", "stderr", "ERROR two\n")
    assert box.tenure("logs b -f -t --grep two").out == f"{entry['time']} ERROR two\n"


def test_a_loss_is_told(box: Box) -> None:
    finished(box, "a", "seq 5000", "--log-size 2K")
    _, dropped, *lines, _ = entries(box)
    kept = b"".join(map(data, lines))
    assert box.run("seq 5000").out.encode()[dropped["bytes"] :] == kept != b""
    assert all(line["time"] for line in lines)
    assert "no longer in the log" in box.tenure("logs a --grep nothing").complaint
    shutil.rmtree(box.state / "logs")
    assert [entry.get("bytes") for entry in entries(box)] == [None, dropped["bytes"] + len(kept), None]


def test_bad_usage(box: Box) -> None:
    assert box.tenure("logs").out == ""
    finished(box, "a", "true")
    assert box.tenure("logs --json a typo", code=1).error_code == "no_such_job"
    assert "need exactly one JOB" in box.tenure("logs --after 0", code=2).complaint
    assert "need exactly one JOB" in box.tenure("logs a -t --wait 1s", code=2).complaint
    assert "with its offset" in box.tenure("logs --since 2030-01-31T12:00", code=2).complaint
    assert "--grep" in box.tenure("logs --grep (", code=2).complaint
