"""What a client of `tenure mcp` cannot reach."""

from typing import Any

from support import Actor, Box
from support.mcp_client import connect

TOOLS: dict[str, dict[str, Any]] = {name: {} for name in ("list", "logs", "wait", "screen", "stop", "restart")} | {
    "send": {"keys": ["ctrl-c"]}
}


def test_a_job_of_another_workspace_looks_like_no_job(box: Box) -> None:
    below = box.mkdir("below")
    named = box.start("-w other --name theirs --pty -- actor named")
    nested = box.start("--name beneath --pty -- actor nested", cwd=below)
    finished = box.start("-w other -- true")
    box.tenure("wait", finished)
    others = [Actor("named"), Actor("nested")]
    with connect(box, "--allow-start") as agent:
        nothing = agent.fail("stop", "no_such_job", job="nosuch").facts
        for tool, more in TOOLS.items():
            for job in (named, nested, finished, named[:4], "theirs", "beneath", f"../live/{named}", "*"):
                assert agent.fail(tool, "no_such_job", job=job, **more).facts == nothing
            assert "`workspace`" in agent.fail(tool, "usage", job=named, workspace="other", **more).facts["message"]
        assert agent.call("list", all=True).facts["jobs"] == []
    assert all(other.untouched for other in others)


def test_a_started_job_is_in_the_servers_workspace_wherever_it_runs(box: Box) -> None:
    elsewhere = box.mkdir("/tmp/elsewhere")
    box.start("--name web -- actor theirs", cwd=elsewhere)
    theirs = Actor("theirs")
    with connect(box, "-w mine --allow-start") as agent:
        where = {"cwd": str(elsewhere), "env": {"TENURE_WORKSPACE": str(elsewhere)}}
        job = agent.call("start", command="actor ours", name="web", if_running="replace", **where).facts["job"]
        assert box.jobs()[job]["workspace"] == "mine"
        for field in ("workspace", "owner", "spare", "spec", "report"):
            assert f"`{field}`" in agent.fail("start", "usage", command="true", **{field: "none"}).facts["message"]
    assert theirs.untouched


def test_a_workspace_that_becomes_a_link_does_not_lead_to_another(box: Box) -> None:
    ours, other = box.mkdir("ours"), box.mkdir("other")
    job = box.start("--name web -- actor web", cwd=other)
    web = Actor("web")
    with connect(box, "-w ./ours --allow-start") as agent:
        ours.rmdir()
        ours.symlink_to(other)
        agent.fail("stop", "bad_path", job=job)
        agent.fail("start", "bad_path", command="true", name="web", if_running="replace")
    assert web.untouched


def test_the_processes_of_a_nested_job_of_another_workspace_are_not_listed(box: Box) -> None:
    box.start("--name outer -c", "tenure start -w other -- actor inner; exec actor outer")
    Actor("inner")
    outer = Actor("outer")
    with connect(box) as agent:
        assert [process["pid"] for process in agent.call("list", job="outer").facts["processes"]] == [outer.pid]


def test_the_jobs_around_the_server_cannot_be_ended(box: Box) -> None:
    with connect(box, "--allow-start", prefix="tenure run --name client -- tenure run --name server --") as agent:
        jobs = agent.call("list").facts["jobs"]
        assert [(job["name"], job["holds_this_client"]) for job in jobs] == [("server", True), ("client", True)]
        for job in jobs:
            refusals = [agent.fail("start", "usage", command="true", name=job["name"], if_running="replace")]
            for tool in ("stop", "restart", "send"):
                refusals += [agent.fail(tool, "usage", job=job[key], **TOOLS[tool]) for key in ("job", "name")]
            assert all("holds this server or its client" in refusal.facts["message"] for refusal in refusals)
        agent.call("start", command="actor inside", name="inside")
        assert agent.call("stop", job="inside").facts["stopped"]
        assert [job["state"] for job in box.jobs().values()] == ["running", "running"]


def test_wait_runs_no_command(box: Box) -> None:
    box.start("--name web -- actor web")
    with connect(box) as agent:
        assert "runs no commands" in agent.fail("wait", "usage", job="web", until="cmd:touch ran").facts["message"]
    assert not (box.dir / "ran").exists()
