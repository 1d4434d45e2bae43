"""`tenure setup codex`, with Codex itself and a scripted model on loopback."""

import os
import re
import signal
from pathlib import Path

import pytest

from support import Actor, Box, named, settle, until
from support.agents import MARKS, end, set_up, shell, start
from support.isolation import BIN
from support.model import Model
from support.settings import put

pytestmark = [*MARKS, pytest.mark.needs("bwrap")]

SERVER = """
# It leaves a browser behind.
[mcp_servers.theirs]
command = 'sh'
args = ["-c", "actor browser --detach; exec tenure mcp -w theirs"]
required = true
"""
RULES = """
prefix_rule(pattern = ["touch", "denied"], decision = "forbidden")
prefix_rule(pattern = ["touch", "asked"], decision = "prompt")
"""
SERVE = "setsid -f python3 -m http.server --bind 127.0.0.1 8123 >/dev/null 2>&1"
ASK = "python3 -c 'import urllib.request as u; print(u.urlopen(\"http://127.0.0.1:8123\").status)' 2>&1 | tail -1"
BACKGROUND = f"{SERVE}; until {ASK} | grep -qx 200; do sleep 0.05; done; echo started"

either_sandbox = pytest.mark.parametrize("sandbox", ["danger-full-access", "workspace-write"])


@pytest.fixture
def model(box: Box) -> Model:
    del box.env["TENURE_HOME"]  # Codex would hide it from servers. The test has its own /tmp.
    return set_up(box)


def furnish(box: Box) -> Path:
    config = box.home / ".codex/config.toml"
    trust = f'[projects."{box.dir}"]\ntrust_level = "trusted"\n'
    config.write_text(f"{config.read_text()}sandbox_workspace_write.network_access = true\n{trust}{SERVER}")
    put(box, box.home / ".codex/rules/mine.rules", RULES)
    return config


def output(model: Model, command: str) -> str:
    answer = shell(model, "codex", command)
    while running := re.search(r"running with session ID (\d+)", answer):
        answer = model.call("write_stdin", session_id=int(running[1]), chars="")
    return answer.split("Output:\n")[-1].strip()


def await_servers(model: Model) -> None:
    for server in ("theirs", "tenure"):
        until(lambda: "jobs" in model.call(f"mcp__{server}__list"), f"{server} to answer")  # noqa: B023


@either_sandbox
def test_from_setup_to_undo(box: Box, model: Model, sandbox: str) -> None:
    config = furnish(box)
    before = config.read_bytes()
    box.tenure("setup codex")
    start(box, model, "codex", sandbox=sandbox)
    await_servers(model)
    jobs = box.jobs("--label agent=codex").values()
    assert [job["agent"]["role"] for job in jobs] == ["mcp_server"] * 2

    box.start("actor other")
    other = Actor("other")
    assert output(model, f"{BIN}/tenure stop -w . >/dev/null; echo $?") == "0"
    assert (other.signals, Actor("browser").untouched) == (["TERM"], True)
    await_servers(model)

    # npm's `codex` is a launcher. The agent is its child.
    (codex,) = named("codex")
    os.kill(codex, signal.SIGKILL)
    box.await_empty()
    assert Actor("browser").signals == ["TERM"]
    box.tenure("setup codex --undo")
    assert config.read_bytes() == before
    assert not (box.home / ".local/share/tenure").exists()


@either_sandbox
def test_prompts_and_servers_are_as_they_were_without_tenure(box: Box, model: Model, sandbox: str) -> None:
    furnish(box)

    def session(line: str) -> list[str]:
        """With nobody to ask, Codex tells the model of each prompt."""
        codex = start(box, model, "codex", line, sandbox=sandbox)
        commands = ["touch allowed", "touch asked", "touch denied", "touch .codex/x ~/.codex/x", BACKGROUND, ASK]
        answers = [output(model, command) for command in commands] + [output_of_tool(model)]
        end(model, codex, "is killed" if line != "codex" else "exits")
        return answers

    def output_of_tool(model: Model) -> str:
        return model.call("mcp__theirs__stop", job="absent").split("Output:")[-1]

    without = session("codex")
    assert [Path(name).exists() for name in ("allowed", "asked", "denied")] == [True, False, False]
    assert (without[4], without[5] == "200") == ("started", sandbox == "danger-full-access")
    box.tenure("sweep . --kill")

    (advice,) = re.findall(r"`(tenure run .*)`", box.tenure("setup codex").out)
    assert session(advice) == without
    box.await_empty()


def test_a_projects_servers_are_held_and_its_commands_are_not(box: Box, model: Model) -> None:
    config = furnish(box)
    config.write_text(config.read_text().removesuffix(SERVER))
    put(box, box.dir / ".codex/config.toml", SERVER)
    assert "commands" in box.json("setup codex --project")["not_covered"][0]
    codex = start(box, model, "codex")
    await_servers(model)
    output(model, f"{BIN}/actor daemon --detach")
    end(model, codex)
    Actor("browser").await_gone()
    settle()
    assert Actor("daemon").untouched
