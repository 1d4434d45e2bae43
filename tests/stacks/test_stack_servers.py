"""Stacks through `tenure serve` and `tenure mcp`."""

import signal

import pytest

from support import Actor, Box
from support.mcp_client import connect
from support.rpc import Served
from support.stacks import running, service, table, task, three_levels, up, write


def test_rpc_has_up_env_and_down(box: Box) -> None:
    project = str(box.mkdir("project"))
    write(box, table("env", B="${A}"), *three_levels(), to="project/tenure.toml")
    client = Served(box)
    assert client.fail("stack/up")[0] == "bad_path"
    assert client.fail("stack/up", directory=project)[0] == "bad_spec"
    assert client.fail("stack/env", directory=project, env={"A=": ""})[0] == "usage"
    answer = client.call("stack/up", directory=project, env={"A": "1"})
    assert [(e["name"], e["kind"]) for e in answer["entries"]] == [
        ("db", "service"),
        ("migrate", "task"),
        ("api", "service"),
    ]
    found = client.call("stack/env", file="project/tenure.toml", env={"A": "1"})
    assert (found["env"]["B"], found["ports"]) == ("1", answer["ports"])
    assert set(up(box, cwd=project, env={"A": "1"}).values()) == {"unchanged"}
    stopped = client.call("stack/down", directory=project, names=["db"])
    assert stopped["success"] and [report["name"] for report in stopped["jobs"]] == ["api", "db"]


@pytest.mark.parametrize("is_killed", [False, True])
def test_what_a_connection_started_ends_with_it_unless_it_is_detached(box: Box, is_killed: bool) -> None:
    write(box, service("stays"), service("owned", "--slow 200"), service("late", ready="cmd:false"))
    client = Served(box)
    client.call("stack/up", names=["stays"], detach=True)
    client.call("stack/up", names=["stays", "owned"])
    request = client.send("stack/up")
    late = Actor("late")
    if is_killed:
        client.process.signal(signal.SIGKILL)
        late.await_gone()
        Actor("owned").await_gone()
    else:
        client.close()
        assert client.error(request)[0] == "shutting_down" and client.process.wait().code == 0
    assert not late.alive and not Actor("owned").alive and Actor("stays").untouched


def test_a_cancelled_up_ends_what_it_started(box: Box) -> None:
    write(box, service("before"), service("db"), service("late", ready="cmd:false", needs="db"))
    up(box, "before")
    client = Served(box)
    request = client.send("stack/up", detach=True)
    late = Actor("late")
    client.call("request/cancel", request=request)
    assert client.error(request)[0] == "cancelled"
    assert not late.alive and not Actor("db").alive and Actor("before").untouched


def test_mcp_has_them_for_its_own_workspace_only(box: Box) -> None:
    write(box, *three_levels(), task("bad", "echo oops; false"))
    write(box, service("theirs"), to=box.mkdir("/tmp/other") / "tenure.toml")
    up(box, cwd="/tmp/other")
    with connect(box, "--allow-start") as agent:
        for tool in ("up", "down", "env"):
            assert "this server's workspace" in agent.fail(tool, "usage", file="../other/tenure.toml").facts["message"]
        db = agent.call("up").facts["entries"][0]
        assert db["address"] == f"localhost:{agent.call('env').facts['env']['DB_PORT']}"
        assert agent.fail("up", "not_ready", names=["bad"]).output == "oops\n"
        assert [job["name"] for job in agent.call("down", names=["api"]).facts["jobs"]] == ["api"]
    Actor("db").await_gone()
    with connect(box, "--allow-start --owner none") as agent:
        agent.call("up", names=["db"])
    assert running(box) == ["db", "theirs"] and Actor("theirs").untouched
