"""Claude Code and Codex themselves: what they start by name, and what their own stop leaves alone."""

import json

import pytest

from support import Actor, Box, until
from support.agents import MARKS, end, set_up, shell, start
from support.fence import fenced
from support.isolation import BIN
from support.model import Model
from support.recipes import install_mcp_server, snippets

pytestmark = MARKS

TENURE, ACTOR = f"{BIN}/tenure", f"{BIN}/actor"  # a login shell resets the PATH
SERVER = ["-c", f"{ACTOR} browser --detach >/dev/null; exec node_modules/.bin/mcp-server-everything"]


@pytest.fixture
def model(box: Box) -> Model:
    return set_up(box)


@fenced
@pytest.mark.parametrize(("agent", "ending"), [("claude", "is killed"), ("codex", "exits")])
def test_a_whole_agent_kills_no_stranger_and_leaves_its_database(
    box: Box, model: Model, agent: str, ending: str
) -> None:
    stranger = box.bystander("stranger")
    (line,) = [line for line in snippets("A whole agent")[0].splitlines() if agent in line]
    front = start(box, model, agent, line)
    shell(model, agent, f"{ACTOR} daemon --detach; {TENURE} start --name db {ACTOR} db")
    assert "not permitted" in shell(model, agent, f"kill {stranger.pid}").lower()
    end(model, front, ending)
    Actor("daemon").await_gone()
    until(lambda: [job["name"] for job in box.jobs().values()] == ["db"], "only the database to be left")
    assert Actor("db").untouched and stranger.untouched
    box.tenure("stop -w .")
    box.await_empty(but=[stranger])


@pytest.mark.parametrize(
    ("agent", "sandbox"),
    [
        ("claude", ""),
        ("codex", "danger-full-access"),
        pytest.param("codex", "workspace-write", marks=pytest.mark.needs("bwrap")),
    ],
)
def test_an_agents_own_stop_leaves_its_server(box: Box, model: Model, agent: str, sandbox: str) -> None:
    install_mcp_server(box)
    box.write(box.home / ".claude.json", json.dumps({"mcpServers": {"everything": {"command": "sh", "args": SERVER}}}))
    with (box.home / ".codex/config.toml").open("a") as config:
        config.write(f"[mcp_servers.everything]\ncommand = 'sh'\nargs = {json.dumps(SERVER)}\n")
        config.write("env_vars = ['TENURE_HOME']\nrequired = true\n")
    box.tenure("setup", agent)
    box.start("--name db actor db")
    process = start(box, model, agent, sandbox=sandbox)
    browser, db = Actor("browser"), Actor("db")

    output = shell(model, agent, f"{TENURE} stop -w . && {TENURE} down; echo status $?")
    assert "status 0" in output and "passed over" in output
    assert (browser.untouched, db.alive) == (True, False)
    end(model, process)
    browser.await_gone()
