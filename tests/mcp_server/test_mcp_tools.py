"""The tools of `tenure mcp`, through the official SDK."""

import re

import pytest

from support import PATIENCE, Actor, Box, until
from support.mcp_client import connect

LOOKING = {"list", "logs", "wait", "screen"}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_by_default_a_client_can_only_look_and_stop(box: Box, mode: str) -> None:
    with connect(box, mode=mode) as agent:
        assert str(box.dir) in (agent.client.instructions or "")
        assert set(agent.tools()) == LOOKING | {"stop"}
        for tool in ("start", "send", "restart", "up", "down", "env"):
            assert "--allow-start" in agent.fail(tool, "usage", command="touch ran").facts["message"]
        assert agent.call("list").facts == {"workspace": str(box.dir), "total": 0, "jobs": []}
    assert not (box.dir / "ran").exists()


def test_the_schemas_name_exactly_the_arguments_that_are_taken(box: Box) -> None:
    with connect(box, "--allow-start") as agent:
        tools = agent.tools()
        assert set(tools) == LOOKING | {"stop", "run", "start", "send", "restart", "up", "down", "env"}
        for name, tool in tools.items():
            refusal = agent.fail(name, "usage", nonsense=1).facts["message"]
            properties = tool.input_schema["properties"]
            assert set(re.findall(r"`(\w+)`", refusal)) == {"nonsense", *properties}
            assert all(about["description"] and about["type"] for about in properties.values())
            for required in tool.input_schema.get("required", []):
                assert f"missing field `{required}`" in agent.fail(name, "usage").facts["message"]
            hints = tool.annotations
            is_looking, runs_commands = name in LOOKING | {"env"}, name in {"run", "start", "send", "restart", "up"}
            assert (hints.read_only_hint, hints.destructive_hint) == (is_looking, not is_looking)
            assert hints.open_world_hint == (not hints.idempotent_hint) == runs_commands


def test_a_server_from_start_to_stop(box: Box) -> None:
    bystander = box.bystander()
    command = "echo $WORD in $PWD; actor daemon --detach; exec actor web --port $PORT"
    box.mkdir("sub")
    with connect(box, "--allow-start") as agent:
        web = agent.call("start", command=command, name="web", cwd="sub", env={"WORD": "hi"}, port="auto", ready="port")
        daemon, leader = Actor("daemon"), Actor("web")
        (listed,) = agent.call("list").facts["jobs"]
        assert (listed["job"], listed["state"]) == (web.facts["job"], "running")
        assert listed["listening"] == [web.facts["port"]]
        assert {process["pid"] for process in listed["processes"]} == {daemon.pid, leader.pid}
        assert agent.call("logs", job="web").output == f"hi in {box.dir}/sub\n"
        agent.fail("start", "name_taken", command="true", name="web")
        assert agent.call("start", command="true", name="web", if_running="reuse").facts["reused"]

        assert agent.call("restart", job="web").facts["restarts"] == 1
        assert not daemon.alive and not leader.alive
        agent.call("wait", job="web", until="port")
        for _ in range(2):
            stopped = agent.call("stop", job="web").facts
            assert (stopped["stopped"], stopped["outcome"], stopped["cause"]) == (True, "empty", "stop")
        agent.fail("restart", "not_running", job="web")
        assert agent.call("list").facts["jobs"] == []
        assert [job["state"] for job in agent.call("list", all=True).facts["jobs"]] == ["ended"]
    box.await_empty(but=[bystander])
    assert bystander.untouched


def test_failures_come_with_their_output(box: Box) -> None:
    with connect(box, "--allow-start") as agent:
        assert agent.fail("start", "not_ready", command="echo no such module; exit 1", ready="port").output == (
            "no such module\n"
        )
        job = agent.call("start", command="echo 2 failed >&2; exit 3").facts["job"]
        waited = agent.call("wait", job=job)
        assert (waited.facts["exit_code"], waited.facts["outcome"], waited.output) == (3, "empty", "2 failed\n")
        assert "missing" in agent.fail("start", "bad_path", command="true", cwd="missing").facts["message"]


def test_typing_into_a_terminal_and_a_pipe(box: Box) -> None:
    with connect(box, "--allow-start") as agent:
        agent.call("start", command="printf 'Name? '; read n; echo hello $n; exec cat", name="ask", input="terminal")
        agent.call("screen", job="ask", until=r"Name\?")
        agent.call("send", job="ask", text="Adé", enter=True)
        assert agent.call("screen", job="ask", until="hello").output == "Name? Adé\nhello Adé"
        assert "hello Adé" in agent.fail("screen", "timeout", job="ask", until="never", timeout_seconds=0.1).output
        agent.call("send", job="ask", keys=["ctrl-c"])
        assert agent.call("wait", job="ask").facts["signal"] == "INT"

        agent.call("start", command="sort", name="sort", input="pipe")
        agent.call("send", job="sort", text="b\na\n", eof=True)
        assert agent.call("wait", job="sort").output == "a\nb\n"
        assert "call logs" in agent.fail("screen", "unsupported", job="sort").facts["message"]
        agent.call("start", command="actor deaf", name="deaf")
        assert "takes no input" in agent.fail("send", "unsupported", job="deaf", text="x").facts["message"]


def test_a_paste_and_enter(box: Box) -> None:
    reader = "stty raw -echo; printf '\\033[?2004hup '; head -c 16 | cat -v; sleep 100"
    with connect(box, "--allow-start") as agent:
        agent.call("start", command=reader, name="reader", input="terminal")
        agent.call("screen", job="reader", until="up")
        agent.call("send", job="reader", text="abc", paste=True, enter=True)
        assert agent.call("screen", job="reader", until="M$").output == "up ^[[200~abc^[[201~^M"


def test_a_long_log_is_cut_and_can_be_paged_without_loss(box: Box) -> None:
    box.tenure("wait", box.start("--name count -- seq 20000"))
    whole = "".join(f"{number}\n" for number in range(1, 20001))
    with connect(box) as agent:
        tail = agent.call("logs", job="count")
        assert tail.output == whole[tail.facts["start"] :] and tail.output.count("\n") == 100
        assert f"{tail.facts['start']} bytes come before" in tail.facts["note"]
        assert agent.call("logs", job="count", lines=10**9).output == whole[-16000:]
        pages = [agent.call("logs", job="count", after=0)]
        while not pages[-1].facts["closed"]:
            assert f"after {pages[-1].facts['cursor']}" in pages[-1].facts["note"]
            pages.append(agent.call("logs", job="count", after=pages[-1].facts["cursor"]))
        assert "".join(page.output for page in pages) == whole
        assert max(page.size for page in pages) < 16500


def test_output_is_plain_text(box: Box) -> None:
    box.write("out", b"\x1b[31mred\x1b[0m\r\n\x1b]0;title\x07\xc2\x9b\xe2\x80\xae\xff\tx\n\x1b]open\n1%\r2%\n")
    box.tenure("wait", box.start("--name", "a\x1b[2J", "--", "cat", "out"))
    with connect(box) as agent:
        logs = agent.call("logs", job="a\x1b[2J")
        assert logs.output == "red\n\ufffd\ufffd\ufffd\tx\n\n2%\n"
        assert logs.facts["name"] == r"a\u{1b}[2J"


def test_a_started_jobs_streams_stay_in_order(box: Box) -> None:
    with connect(box, "--allow-start") as agent:
        agent.call("start", name="turns", command="for n in $(seq 40); do echo o$n; echo e$n >&2; done")
        agent.call("wait", job="turns")
        assert agent.call("logs", job="turns").output == "".join(f"o{n}\ne{n}\n" for n in range(1, 41))


def test_the_end_of_a_log_begins_between_characters(box: Box) -> None:
    box.write("out", "日本語" * 100)
    box.tenure("wait", box.start("--name text cat out"))
    with connect(box) as agent:
        assert {agent.call("logs", job="text", max_bytes=size).output for size in (7, 8, 9)} == {"日本語"}


def test_long_lists_and_screens_are_bounded(box: Box) -> None:
    box.start("--name wide -- actor wide --fan 120", "x" * 3000)
    box.start("--name big --pty --size 500x200 -c", "yes | tr -d '\\n' | head -c 90000; echo end; exec actor big")
    Actor("wide")
    with connect(box) as agent:
        brief = agent.call("list")
        assert brief.facts["jobs"][1]["process_count"] == 121 and brief.size < 4000
        pages = [agent.call("list", job="wide")]
        while offset := pages[-1].facts.get("next_offset"):
            pages.append(agent.call("list", job="wide", offset=offset))
        assert len({process["pid"] for page in pages for process in page.facts["processes"]}) == 121
        assert len(pages) > 1 and max(page.size for page in pages) <= 16000
        assert [job["name"] for job in agent.call("list", offset=1).facts["jobs"]] == ["wide"]
        assert agent.call("list", offset=2**64 - 1).facts["jobs"] == []
        screen = agent.call("screen", job="big", until="end")
        assert screen.size < 16500 and screen.output.startswith("[the first ") and screen.output.endswith("end")


def test_waits_block_nothing_and_end_nothing(box: Box) -> None:
    box.start("--name slow -- actor slow")
    slow = Actor("slow")
    with connect(box) as agent:
        ending = agent.begin("wait", job="slow", timeout_seconds=600)
        reading = agent.begin("logs", job="slow", after=0, wait_seconds=600)
        cancelled = agent.begin("wait", job="slow", until="port", timeout_seconds=600)
        agent.fail("wait", "timeout", job="slow", timeout_seconds=0.1)
        until(cancelled.cancel, "the call to be cancelled")
        assert agent.call("list").facts["total"] == 1
        assert slow.untouched and not ending.done() and not reading.done()
        slow.speak()
        assert reading.result(PATIENCE).output == "slow speaks\n"
        agent.call("wait", job="slow", until="log:spe+aks")
        slow.quit()
        assert ending.result(PATIENCE).facts["exit_code"] == 0


def test_stop_recovers_a_crashed_job(box: Box) -> None:
    box.start("--name lost --on-end true -- actor lost")
    lost = Actor("lost")
    box.crash(lost)
    with connect(box) as agent:
        until(lambda: agent.call("list").facts["jobs"][0]["state"] == "crashed", "the crash to show")
        facts = agent.call("stop", job="lost").facts
        assert facts["reason"] == "recovered" and "hook" in facts["warning"]
    assert not lost.alive


def test_a_model_is_told_that_its_background_process_was_ended(box: Box) -> None:
    with connect(box, "--allow-start") as agent:
        agent.call("start", command="actor daemon --detach", name="quiet")
        assert agent.call("wait", job="quiet").facts["leftovers_ended"] == 1
        assert agent.call("logs", job="quiet").facts["note"] == "The job has written nothing."


def test_it_works_in_a_sandbox_without_sockets(box: Box) -> None:
    with connect(box, "--allow-start", prefix="without sockets EPERM") as agent:
        agent.call("start", command="exit 3", name="brief")
        assert agent.call("wait", job="brief").facts["exit_code"] == 3
