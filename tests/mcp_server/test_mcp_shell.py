"""The `run` tool and the cursor of `wait`, with the official client."""

from support import Actor, Box, alive, await_gone
from support.mcp_client import Raw, connect


def test_run_needs_permission(box: Box) -> None:
    with connect(box) as agent:
        assert "run" not in agent.tools()
        assert "--allow-start" in agent.fail("run", "usage", command="touch ran").facts["message"]
    assert not (box.dir / "ran").exists()


def test_one_call_runs_a_command_and_the_state_lasts(box: Box) -> None:
    with connect(box, "--allow-start") as agent:
        assert "left_running" in agent.tools()["run"].description
        failed = agent.call("run", command="set -e; cd /usr; x=1; echo out; echo err >&2; false")
        assert failed.facts.pop("job")
        assert failed.facts == {"status": "exited", "code": 1, "omitted_bytes": 0, "cwd": "/usr", "left_running": []}
        assert failed.output == "out\nerr\n"
        assert agent.call("run", command="echo $x $PWD", cwd="bin").output == "1 /usr/bin\n"
        assert agent.call("run", command="echo ${x-apart} $PWD", name="other").output == f"apart {box.dir}\n"
        long = agent.call("run", command="seq 20000")
        assert long.facts["omitted_bytes"] > 0 and long.size < 16_500
        assert long.output.startswith("1\n") and long.output.endswith("\n20000\n")

        left = agent.call("run", command="actor earlier &").facts["left_running"]
        earlier = Actor("earlier")
        assert [one["pid"] for one in left] == [earlier.pid]
        assert agent.call("run", command="while :; do :; done", timeout_seconds=0.1).facts["status"] == "timed_out"
        assert earlier.signals == []
    await_gone(earlier.pid)
    box.await_empty()


def test_a_command_that_goes_on_is_followed_with_send_wait_and_stop(box: Box) -> None:
    with connect(box, "--allow-start") as agent:
        asked = agent.call("run", command="read -p 'Name? ' name; echo got $name", input="terminal")
        assert (asked.facts["status"], asked.output.strip()) == ("needs_input", "Name?")
        agent.call("send", job=asked.facts["job"], text="Ada", enter=True)
        done = agent.call("wait", job=asked.facts["job"])
        assert (done.facts["code"], done.output.lstrip()) == (0, "Ada\ngot Ada\n")

        job = agent.call("run", command="echo up; sleep 600", yield_after_seconds=0).facts["job"]
        agent.call("wait", job=job, until="log:up")
        assert agent.call("wait", job=job, timeout_seconds=0).facts["status"] == "running"
        agent.call("stop", job=job)
        assert agent.call("wait", job=job).facts["status"] == "stopped"


def test_cancelling_run_ends_its_command(box: Box) -> None:
    client = Raw(box, "--allow-start")
    client.use("run", command="actor earlier &")
    request = client.begin("run", command="actor daemon --detach; sleep 600")
    earlier, daemon = Actor("earlier"), Actor("daemon")
    client.notify("notifications/cancelled", requestId=request)
    await_gone(daemon.pid)
    assert alive(earlier.pid) and earlier.signals == []


def test_a_wait_with_a_cursor_does_not_match_old_output(box: Box) -> None:
    with connect(box, "--allow-start") as agent:
        job = agent.call("start", command="while echo built; do read line; done", input="pipe").facts["job"]
        cursor = agent.call("wait", job=job, until="log:built").facts["cursor"]
        assert cursor == len("built\n")
        agent.fail("wait", "timeout", job=job, until="log:built", after=cursor, timeout_seconds=0.2)
        agent.call("send", job=job, enter=True)
        assert agent.call("wait", job=job, until="log:built", after=cursor).facts["cursor"] == 2 * cursor
        agent.fail("wait", "usage", job=job, until="log:built", after=1000)
        agent.fail("wait", "usage", job=job, until="exit", after=0)


def test_256_waits_can_be_open_and_the_other_tools_still_work(box: Box) -> None:
    client = Raw(box, "--allow-start")
    job = client.use("start", command="read line; echo done; sleep 600", input="pipe").facts["job"]
    waits = [client.begin("wait", job=job, until="log:done", timeout_seconds=600) for _ in range(256)]
    assert client.finish(client.begin("wait", job=job)).facts["error"] == "busy"
    assert client.use("run", command="echo free").output == "free\n"
    client.use("send", job=job, enter=True)
    assert [client.finish(wait).is_error for wait in waits] == [False] * 256
