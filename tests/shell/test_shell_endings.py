"""What ends a command, what it leaves, and its output."""

import signal
from pathlib import Path

import pytest

from support import Actor, Box, alive, await_gone, until
from support.shell import Shell


def test_a_timeout_ends_all_that_this_command_started_and_nothing_else(box: Box) -> None:
    shell, bystander = Shell(box), box.bystander()
    shell.ok("actor earlier & actor earlier-daemon --detach")
    earlier = [Actor("earlier"), Actor("earlier-daemon")]
    result = shell.run("echo begun; actor child & actor daemon --detach; while :; do :; done", "--timeout 2s")
    assert (result["status"], result["code"], result["output"]) == ("timed_out", None, "begun\n")
    assert result["left_running"] == [] and box.jobs("--all")[result["job"]]["report"]["outcome"] == "empty"
    for own in Actor("child"), Actor("daemon"):
        assert not alive(own.pid) and own.signals == ["TERM"]
    for other in *earlier, bystander:
        assert alive(other.pid) and other.signals == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_caller_that_is_interrupted_or_killed_cancels_its_command(box: Box, number: int) -> None:
    Shell(box).ok("actor earlier &")
    caller = box.launch("shell run --json", "actor daemon --detach; actor child")
    earlier, own = Actor("earlier"), [Actor("daemon"), Actor("child")]
    caller.signal(number)
    result = caller.wait()
    if number != signal.SIGKILL:
        assert result.json["status"] == "stopped" and not any(alive(actor.pid) for actor in own)
    for actor in own:
        await_gone(actor.pid)
    assert alive(earlier.pid) and earlier.signals == []


def test_an_interrupted_wait_leaves_the_command_and_its_output(box: Box) -> None:
    shell = Shell(box)
    job = shell.run("read; echo later; actor child", "--input pipe")["job"]
    box.tenure("send --enter", job)
    child = Actor("child")
    waiting = box.launch("shell wait --json", job)
    until(lambda: len(list(Path(f"/proc/{waiting.pid}/task").iterdir())) == 2, "it to take signals")
    assert waiting.terminate().error_code == "shutting_down"
    child.quit()
    result = shell.wait(job)
    assert (result["status"], result["output"], child.signals) == ("exited", "later\n", [])


@pytest.mark.parametrize("kind", ["none", "pipe", "terminal"])
@pytest.mark.parametrize("ending", ["shell close", "stop -w .", "stop --all"])
def test_what_is_left_lives_until_the_shell_ends(box: Box, kind: str, ending: str) -> None:
    shell = Shell(box)
    result = shell.run("x=1; actor left & until grep -q left /tmp/journal; do sleep 0.01; done", f"--input {kind}")
    left = Actor("left")
    assert (result["status"], result["left_running"]) == ("exited", [{"pid": left.pid, "name": "left", "ports": []}])
    assert shell.run("true")["left_running"] == []
    assert alive(left.pid) and left.signals == []
    box.tenure(ending)
    assert not alive(left.pid) and len(left.signals) == 1
    box.await_empty()
    assert shell.ok("echo ${x-forgotten}") == "forgotten\n"


def test_a_leftover_outlives_its_timeout_and_is_listed_with_its_port(box: Box) -> None:
    shell = Shell(box)
    server = "python3 -m http.server -b 127.0.0.1 5173"
    job = shell.run(f"{server} &", "--timeout 1s")["job"]
    until(lambda: shell.wait(job)["left_running"][0]["ports"] == [5173], "the port")
    assert shell.run("sleep 600", "--timeout 1s")["status"] == "timed_out"
    (left,) = shell.wait(job)["left_running"]
    box.tenure("stop", job)
    assert not alive(left["pid"])
    assert shell.wait(job)["status"] == "exited"


def test_closing_ends_a_command_that_is_running_and_answers_its_caller(box: Box) -> None:
    assert Shell(box).close()["jobs"] == []
    caller = box.launch("shell run --json", "x=1; actor child")
    child = Actor("child")
    assert Shell(box).close()["outcome"] == "empty"
    result = caller.wait().json
    assert (result["status"], child.signals) == ("stopped", ["TERM"])
    assert Shell(box).wait(result["job"])["status"] == "stopped"
    box.await_empty()


def test_later_output_stays_with_its_own_command(box: Box) -> None:
    shell = Shell(box)
    box.run("mkfifo gate back")
    first = shell.run("(read < gate; seq 100000; echo > back) & echo first")
    assert first["output"] == "first\n"
    assert shell.ok("echo > gate; read < back; echo second") == "second\n"
    box.tenure("wait", first["job"])
    until(lambda: shell.wait(first["job"])["output"].endswith("100000\n"), "the leftover's output")
    assert box.tenure("logs", first["job"]).out.startswith("first\n1\n2\n")


def test_output_is_merged_in_order_and_plain(box: Box) -> None:
    shell = Shell(box)
    both = shell.ok("for n in {1..500}; do echo out $n; echo err $n >&2; done")
    assert both == "".join(f"out {n}\nerr {n}\n" for n in range(1, 501))
    for kind in "none", "terminal":
        drawn = shell.ok(r"printf '\e[31mred\e[0m\n10%%\r99%%\ndone \xff'", f"--input {kind}")
        assert drawn == "red\n99%\ndone \ufffd"


@pytest.mark.parametrize("is_watched", [True, False])
def test_past_the_limit_the_head_and_the_tail_are_kept(box: Box, is_watched: bool) -> None:
    shell, middle = Shell(box), 10 << 20  # more than a log holds
    flood = f"echo head; yes {'x' * 1023} | head -c {middle}; echo tail"
    if is_watched:
        result = shell.run(flood)
    else:
        job = shell.run(f"echo before; read; {flood}", "--input pipe")["job"]
        box.tenure("send --enter", job)
        box.tenure("wait", job)
        result = shell.wait(job)
    head, tail = result["output"].split(f"\n[... {result['omitted_bytes']} bytes omitted ...]\n")
    assert head.startswith("head\nxxx") and tail.endswith("xxx\ntail\n")
    assert len(head) + len(tail) + result["omitted_bytes"] == middle + 10
    assert 30_000 < len(result["output"]) <= 30 << 10


def test_the_limit_cuts_between_characters(box: Box) -> None:
    result = Shell(box).run("printf '€%.0s' {1..1000}", "--max-output 200")
    assert set(result["output"]) - set("\n[.] 0123456789bytesomitted") == {"€"}
    assert result["output"].count("€") * 3 + result["omitted_bytes"] == 3000


def test_a_command_that_yields_goes_on_under_its_timeout(box: Box) -> None:
    shell = Shell(box)
    box.run("mkfifo gate")
    yielded = box.tenure("shell run --yield-after 50ms 'read < gate; echo one; read < gate; echo two; exit 4'", code=75)
    (job,) = (id for id in box.jobs() if id in yielded.err)
    Path("gate").write_text("\n")
    result = until(lambda: (now := shell.wait(job, "--yield-after 20ms"))["output"] and now, "output")
    assert (result["status"], result["code"], result["output"]) == ("running", None, "one\n")
    Path("gate").write_text("\n")
    assert box.tenure("shell wait", job, code=4).out == "two\n"
    assert box.tenure("shell wait", job, code=4).out == ""

    result = shell.run("actor child", "--yield-after 0 --timeout 1s")
    assert result["status"] == "running"
    await_gone(Actor("child").pid)
    assert shell.wait(result["job"])["status"] == "timed_out"


def test_a_paused_shell_says_so(box: Box) -> None:
    Shell(box).ok("x=1")
    box.tenure("pause -w .")
    assert "paused" in box.tenure("shell run true", code=125).complaint
    box.tenure("resume -w .")
    assert Shell(box).ok("echo $x") == "1\n"
