"""An agent's own `stop -w .` passes over its command and its MCP servers, and nothing else does."""

import json
from pathlib import Path

import pytest

from support import Actor, Box, Channel, Result, until
from support.recipes import make_repository


class Agent:
    """A shell that stands for an agent: the wrapper's jobs are its children."""

    def __init__(self, box: Box, server: str, kind: str = "claude", cwd: str | None = None) -> None:
        self.box, self.kind, self.input, self.calls = box, kind, Channel.of("pipe", to_program=True), 0
        box.spawn("sh", stdin=self.input, cwd=cwd)
        self.input.send(f"tenure wrap {kind} server -- actor {server} &\n")
        self.server = Actor(server)
        self.job = next(job for job, info in box.jobs().items() if info["argv"] == ["actor", server])

    def run(self, command: str, *, is_wrapped: bool = True) -> Result:
        self.calls += 1
        base = f"/tmp/home/{self.server.name}-{self.calls}"
        wrapper = f"tenure wrap {self.kind} command --meant 'the command' --" if is_wrapped else ""
        self.input.send(f"{wrapper} {command} >{base}.out 2>{base}.err; echo $? >{base}.code\n")
        code = int(self.box.await_file(f"{base}.code"))
        return Result(code, Path(f"{base}.out").read_text(), Path(f"{base}.err").read_text())


@pytest.fixture
def agent(box: Box) -> Agent:
    return Agent(box, "server")


def test_the_record_says_whose_job_it_is(box: Box, agent: Agent) -> None:
    agent.run("true")
    assert [job["agent"] for job in box.jobs("--all").values()] == [
        {"name": "claude", "role": "mcp_server"},
        {"name": "claude", "role": "command", "command": "the command"},
    ]


def test_its_own_stop_ends_everything_else(box: Box, agent: Agent) -> None:
    other = Agent(box, "others-server")
    agent.run("actor leftover --detach")
    agent.run("tenure start --name db actor db")
    ended = [Actor("leftover"), Actor("db"), other.server]

    preview = agent.run("tenure stop -w . --dry-run --json").json
    result = agent.run("tenure stop -w . --json")
    answer = result.json
    assert (result.code, answer["outcome"], answer["skipped"]) == (0, "empty", [])
    assert [actor.signals for actor in ended] == [["TERM"]] * 3
    assert agent.server.untouched
    (command,) = set(answer["passed_over"]) - {agent.job}
    assert "stop" in box.jobs("--all")[command]["argv"]
    assert agent.job in answer["passed_over"] and agent.job in preview["passed_over"]
    assert agent.job not in {job["job"] for job in answer["jobs"] + preview["jobs"]}
    assert f"{agent.job}: passed over" in agent.run("tenure stop -w .").out


def test_a_label_does_not_bring_them_back_in(agent: Agent) -> None:
    assert agent.run("tenure stop -w . --label agent=claude").code == 0
    assert agent.server.untouched


def test_an_agent_whose_commands_are_not_wrapped(box: Box) -> None:
    agent, other = Agent(box, "server", "codex"), Agent(box, "others-server", "codex")
    result = agent.run("tenure stop -w . --json", is_wrapped=False)
    assert (result.code, result.json["passed_over"]) == (0, [agent.job])
    assert (agent.server.untouched, other.server.alive) == (True, False)


def test_its_own_down(box: Box, agent: Agent) -> None:
    box.write("tenure.toml", '[services.db]\nrun = "exec actor db"\n')
    assert agent.run("tenure up").code == 0
    db = Actor("db")
    assert agent.run("tenure down").code == 0
    assert (agent.server.untouched, db.alive) == (True, False)


@pytest.mark.parametrize("target", ["--all", "--under .", "-w . --then 'touch ran'", "--label agent=claude"])
def test_other_stops_pass_nothing_over(agent: Agent, target: str) -> None:
    result = agent.run(f"tenure stop --json {target}")
    assert (result.code, len(result.json["skipped"]), "passed_over" in result.json) == (1, 1, False)
    assert (agent.server.alive, Path("ran").exists()) == (False, False)


def test_worktree_remove_passes_nothing_over(box: Box) -> None:
    make_repository(box)
    box.run("git worktree add ../feature")
    agent = Agent(box, "server", cwd="../feature")
    result = agent.run("tenure worktree remove /tmp/feature")
    assert (result.code, "inside" in result.err) == (1, True)
    box.tenure("worktree remove /tmp/feature --occupants end")
    assert not agent.server.alive


def test_a_persons_stop_ends_the_server(box: Box, agent: Agent) -> None:
    assert "passed_over" not in box.json("stop -w .")
    assert not agent.server.alive


def test_another_job_around_the_command_is_skipped_as_ever(agent: Agent) -> None:
    result = agent.run("tenure run tenure stop -w . --json")
    assert (result.code, len(result.json["skipped"]), len(result.json["passed_over"])) == (1, 1, 2)


def test_no_label_and_no_spec_earns_it(box: Box, agent: Agent) -> None:
    labels = "--label agent=claude --label role=mcp_server"
    agent.input.send(f"tenure run {labels} actor pretender &\n")
    pretender = Actor("pretender")
    assert agent.run(f"tenure run {labels} tenure stop -w .", is_wrapped=False).code == 1
    assert not pretender.alive
    box.write("spec", json.dumps({"argv": ["true"], "agent": {"name": "claude", "role": "mcp_server"}}))
    assert "unknown field `agent`" in box.tenure("run --spec spec", code=125).complaint


def test_its_stop_still_keeps_new_jobs_out(box: Box, agent: Agent) -> None:
    box.start("--grace 10m actor slow --deaf")
    slow = Actor("slow")
    agent.input.send("tenure wrap claude command -- tenure stop -w . >/dev/null; echo $? > code\n")
    slow.await_event("TERM")
    assert box.tenure("start --json true", code=1).error_code == "stopping"
    slow.quit()
    assert box.await_file("code") == "0\n"
    until(lambda: set(box.jobs()) == {agent.job}, "only the server to be left")
