"""Claude Code and Codex themselves, with their sandboxes off and a scripted model on loopback."""

import json
from pathlib import Path

import pytest

from support import Actor, Box, settle, until
from support.agents import MARKS, add_shell_prefix, end, set_up, shell, start
from support.fence import fenced
from support.isolation import BIN
from support.model import Model
from support.recipes import RELEASED_PREFIX, install, install_mcp_server, make_repository, snippets

pytestmark = MARKS

DAEMON = f"{BIN}/actor daemon --detach"  # a login shell resets the PATH

either_agent = pytest.mark.parametrize("agent", ["claude", "codex"])
either_ending = pytest.mark.parametrize("ending", ["exits", "is killed"])


@pytest.fixture
def model(box: Box) -> Model:
    return set_up(box)


def add_mcp_server(box: Box) -> None:
    for_claude, for_codex = snippets("An MCP server")
    box.write(".mcp.json", for_claude)
    with (box.home / ".codex/config.toml").open("a") as config:
        config.write(f"{for_codex}env_vars = ['TENURE_HOME']\nrequired = true\n")


def use_mcp_server(model: Model, agent: str) -> None:
    if agent == "claude":  # it may take its first turn before the server is up
        until(lambda: "Echo: hello" in model.call("mcp__everything__echo", message="hello"), "the server's answer")
    else:
        assert "Resource 1" in model.call(
            "read_mcp_resource", server="everything", uri="demo://resource/dynamic/text/1"
        )


@either_agent
def test_an_mcp_server_is_used_and_ended(box: Box, model: Model, agent: str) -> None:
    install_mcp_server(box)
    add_mcp_server(box)
    process = start(box, model, agent)
    use_mcp_server(model, agent)
    end(model, process)
    box.await_empty()
    assert {job["report"]["outcome"] for job in box.jobs("--all").values()} == {"empty"}


@either_agent
def test_an_mcp_server_keeps_its_grace(box: Box, model: Model, agent: str) -> None:
    install_mcp_server(box)
    add_mcp_server(box)
    install(box, "npx", "actor browser --detach --deaf >/dev/null; exec node_modules/.bin/mcp-server-everything")
    for config in (box.dir / ".mcp.json", box.home / ".codex/config.toml"):
        config.write_text(config.read_text().replace("1500ms", "10m"))
    process = start(box, model, agent)
    use_mcp_server(model, agent)
    end(model, process)
    browser = Actor("browser")
    browser.await_event("TERM")
    settle()
    assert (browser.alive, browser.signals) == (True, ["TERM"])


@either_agent
def test_without_tenure_a_daemon_outlives_the_agent(box: Box, model: Model, agent: str) -> None:
    process = start(box, model, agent)
    shell(model, agent, DAEMON)
    end(model, process)
    settle()
    assert Actor("daemon").untouched


@fenced
@either_agent
@either_ending
def test_a_whole_agent(box: Box, model: Model, agent: str, ending: str) -> None:
    (line,) = [line for line in snippets("A whole agent")[0].splitlines() if agent in line]
    front = start(box, model, agent, line)
    shell(model, agent, DAEMON)
    assert Actor("daemon").untouched
    end(model, front, ending)
    box.await_empty()
    assert Actor("daemon").signals == ["TERM"]


def test_the_released_shell_prefix_holds_commands_hooks_and_servers(box: Box, model: Model) -> None:
    install(box, "claude-shell", RELEASED_PREFIX)
    variables = {"CLAUDE_CODE_SHELL_PREFIX": "claude-shell", "CLAUDE_CODE_SHELL": "/bin/bash"}
    box.write(box.home / ".claude/settings.json", json.dumps({"env": variables}))
    install_mcp_server(box)
    server = {"command": "sh", "args": ["-c", "actor browser --detach; exec node_modules/.bin/mcp-server-everything"]}
    box.write(".mcp.json", json.dumps({"mcpServers": {"everything": server}}))
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "actor hooked --detach"}]}]}
    box.write(box.mkdir(".claude") / "settings.json", json.dumps({"hooks": hooks}))
    box.mkdir("it's here")
    claude = start(box, model, "claude")

    assert shell(model, "claude", f"""{DAEMON}; cd "it's here"; echo started""") == "started"
    assert shell(model, "claude", "pwd") == f"{box.dir}/it's here"
    assert "Exit code 7" in shell(model, "claude", "exit 7")
    use_mcp_server(model, "claude")
    actors = [Actor(name) for name in ("daemon", "hooked", "browser")]
    assert all(actor.untouched for actor in actors)
    assert len({actor.keeper for actor in actors}) == 3

    end(model, claude, "is killed")
    box.await_empty()
    assert [actor.signals for actor in actors] == [["TERM"]] * 3


@pytest.mark.parametrize("prefix", [False, True])
def test_worktree_hooks(box: Box, model: Model, prefix: bool) -> None:
    make_repository(box)
    box.write(box.mkdir(".claude") / "settings.json", snippets("Worktree managers")[2])
    if prefix:
        add_shell_prefix(box)
    box.start("actor neighbour")
    start(box, model, "claude")
    tree = Path(".claude/worktrees/feature").absolute()

    assert str(tree) in model.call("EnterWorktree", name="feature")
    shell(model, "claude", DAEMON if prefix else "tenure start actor daemon")
    daemon = Actor("daemon")
    assert "removed" in model.call("ExitWorktree", action="remove", discard_changes=True)
    assert (tree.exists(), daemon.alive, daemon.signals) == (False, False, ["TERM"])
    assert Actor("neighbour").untouched
