"""`tenure setup opencode`, with OpenCode itself and a scripted model on loopback. OpenCode has no sandbox."""

import json
import signal
from pathlib import Path

import pytest

from support import Actor, Box, named, settle, until
from support.agents import set_up
from support.editor import SLOW_START, Editor
from support.model import Model
from support.recipes import install_mcp_server, make_repository
from support.settings import put, snapshot

pytestmark = [pytest.mark.needs("node", "git"), pytest.mark.time_limit(480)]

SETTINGS = """// Mine.
{
  "$schema": "https://opencode.ai/config.json",
  "model": "scripted/scripted",
  "provider": {"scripted": {
    "npm": "@ai-sdk/anthropic", "options": {"baseURL": "ADDRESS", "apiKey": "none"}, "models": {"scripted": {}},
  }},
  "agent": {"title": {"disable": true}},
  "shell": "/bin/bash", // not my login shell
  "permission": {
    "bash": {"*": "ask", "echo *": "allow", "rm *": "deny"}, /* the last match counts */
  },
  "mcp": {
    "everything": {
      "type": "local",
      "timeout": 120000,
      "command": [
        "sh", "-c", // it starts a browser
        "actor $ROUND-browser --detach >/dev/null 2>&1; exec node_modules/.bin/mcp-server-everything",
      ],
    },
  },
}
"""


@pytest.fixture
def model(box: Box) -> Model:
    model = set_up(box)
    box.env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1", "npm_config_offline": "true"}
    install_mcp_server(box)
    put(box, box.home / ".config/opencode/opencode.jsonc", SETTINGS.replace("ADDRESS", model.url))
    return model


def shell(model: Model, command: str, timeout: int = 120_000) -> str:
    return model.call("bash", command=command, description="a test", timeout=timeout)


def work(box: Box, model: Model, name: str, port: int) -> tuple[Editor, list[Actor]]:
    """What must go the same with tenure and without. Returns what is still running."""
    box.env["ROUND"] = name
    editor = Editor(box, model, "opencode acp")
    (tool,) = [tool for tool in editor.first_request["tools"] if tool["name"] == "bash"]
    assert "Shell: bash" in tool["description"]

    assert shell(model, """echo "it's" $0""") == "it's /bin/bash\n"
    assert "a rule which prevents you" in shell(model, "echo first; rm -f file")
    assert "Echo: hello" in model.call("everything_echo", message="hello")
    assert editor.prompts == []
    commands = [
        f"actor $ROUND-server --port {port} >/dev/null 2>&1 &",
        "actor $ROUND-daemon --detach >/dev/null 2>&1",
        f": </dev/tcp/127.0.0.1/{port} && printf reached",
    ]
    assert [shell(model, command) for command in commands[:2]] == ["(no output)"] * 2
    actors = [Actor(f"{name}-{role}") for role in ("server", "daemon", "browser")]
    assert shell(model, commands[2]) == "reached"
    assert editor.prompts == commands

    # On a timeout or a failure, OpenCode signals the process group.
    assert "exceeding timeout" in shell(model, "sleep 600 & sleep 600", timeout=1000)
    until(lambda: not named("sleep"), "the command that timed out to end")
    shell(model, "actor $ROUND-failed --background >/dev/null 2>&1; exit 3")
    Actor(f"{name}-failed").await_gone()
    assert all(actor.untouched for actor in actors)
    return editor, actors


def test_opencode_works_as_before_and_leaves_nothing(box: Box, model: Model) -> None:
    editor, leaked = work(box, model, "bare", 8123)
    editor.agent.signal(signal.SIGKILL)
    editor.agent.wait()
    settle()
    assert all(actor.untouched for actor in leaked)
    for actor in leaked:
        actor.quit()
    box.await_empty()

    before = snapshot(box.home / ".config")
    box.tenure("setup opencode --allow-start")
    editor, held = work(box, model, "held", 8124)
    assert len({actor.keeper for actor in held}) == 3
    jobs = [job for job in box.jobs().values() if job["agent"]["role"] == "command"]
    assert [job["labels"] for job in jobs] == [{"agent": "opencode"}] * 2
    assert {job["agent"]["command"] for job in jobs} == set(editor.prompts[:2])

    editor.prompts.clear()
    assert jobs[0]["job"] in model.call("tenure_list")
    model.call("tenure_start", command="exec actor database", name="database")
    assert editor.prompts == ["tenure_list", "tenure_start"], "or `start` would get round the rules for commands"
    database = Actor("database")

    editor.agent.signal(signal.SIGKILL)
    for actor in held:
        actor.await_gone()
    assert [actor.signals for actor in held] == [["TERM"]] * 3
    until(lambda: all(job["state"] != "stopping" for job in box.jobs().values()), "the stops to finish")
    assert database.untouched, "it has a name"
    box.tenure("stop -w .")
    box.await_empty()

    box.tenure("setup opencode --undo")
    assert snapshot(box.home / ".config") == before
    assert not (box.home / ".local/share/tenure").exists()


def test_a_projects_setup_with_opencode_run(box: Box, model: Model) -> None:
    make_repository(box)
    own = {"permission": {"bash": "allow"}, "mcp": {"everything": {"enabled": False}}}
    box.write("opencode.json", json.dumps({"$schema": "https://opencode.ai/config.json", **own}))
    before = Path("opencode.json").read_text()
    box.tenure("setup opencode --project")
    opencode = box.spawn("opencode run go")
    model.await_turn(SLOW_START)

    assert shell(model, "actor first --detach >/dev/null 2>&1; echo $0") == "/bin/bash\n"
    assert shell(model, "tenure stop -w . >/dev/null 2>&1; echo $?") == "0\n"
    assert not Actor("first").alive
    assert [job["agent"]["role"] for job in box.jobs().values()].count("mcp_server") == 1
    assert shell(model, "actor second --detach; echo back") == "back\n", "without tenure, OpenCode waits for the daemon"
    second = Actor("second")
    assert second.untouched

    model.finish()
    assert opencode.wait().code == 0
    box.await_empty()
    assert second.signals == ["TERM"]
    box.tenure("setup opencode --project --undo")
    assert Path("opencode.json").read_text() == before
