"""`tenure setup gemini`, with Gemini CLI itself and a scripted model on loopback.

The sandbox here is `security.toolSandboxing`, which uses bubblewrap. `--sandbox` needs a container image.
"""

import os
import re
import signal

import pytest

from support import Actor, Box, alive, settle
from support.actors import journal
from support.agents import set_up
from support.editor import SLOW_START, Editor
from support.model import Model
from support.processes import children
from support.recipes import install_mcp_server, paste
from support.settings import put

pytestmark = [pytest.mark.needs("node"), pytest.mark.time_limit(480)]

SETTINGS = """// Mine.
{
  "model": {"name": "scripted"},
  "privacy": {"usageStatisticsEnabled": false},
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
  "security": {"auth": {"selectedType": "gemini-api-key"}, "toolSandboxing": SANDBOX},
  "mcpServers": {
    "everything": {
      "trust": true, /* it asks nothing */
      "command": "sh",
      "args": [
        "-c", // it starts a browser
        "actor $ROUND-browser --detach >/dev/null 2>&1; exec node_modules/.bin/mcp-server-everything"
      ]
    }
  }
}
"""
RULES = """
[[rule]]
toolName = "run_shell_command"
commandPrefix = "echo"
decision = "allow"
priority = 100

[[rule]]
toolName = "run_shell_command"
commandPrefix = "rm"
decision = "deny"
priority = 200
"""


def furnish(box: Box, sandbox: bool) -> Model:
    model = set_up(box)
    box.env |= {"GEMINI_API_KEY": "none", "GOOGLE_GEMINI_BASE_URL": model.url, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    install_mcp_server(box)
    put(box, box.home / ".gemini/settings.json", SETTINGS.replace("SANDBOX", str(sandbox).lower()))
    put(box, box.home / ".gemini/policies/mine.toml", RULES)
    return model


def shell(model: Model, command: str) -> str:
    return model.call("run_shell_command", command=command)


def work(box: Box, model: Model, name: str, port: int, sandbox: bool) -> Editor:
    """What must go the same with tenure and without."""
    box.env["ROUND"] = name
    editor = Editor(box, model, "gemini --acp")
    assert "Output: hello" in shell(model, "echo hello")
    assert "denied by policy" in shell(model, "rm -f file")
    assert "Echo: hello" in model.call("mcp_everything_echo", message="hello")
    assert editor.prompts == []

    commands = ["ls /tmp"]
    assert ("journal" not in shell(model, commands[0])) == sandbox, "the sandbox has a /tmp of its own"
    if not sandbox:  # in which nothing outlasts its call
        commands += [
            f"actor {name}-server --port {port} --detach",
            f"bash -c 'echo reached </dev/tcp/127.0.0.1/{port}'",
        ]
        shell(model, commands[1])
        assert "Output: reached" in shell(model, commands[2])
    assert editor.prompts == commands
    return editor


def kill(editor: Editor) -> None:
    """`gemini` is a launcher, and its child is the agent, which goes on if the launcher alone is killed."""
    os.killpg(editor.agent.pid, signal.SIGKILL)
    editor.agent.wait()


def browsers(name: str) -> set[int]:
    """Gemini CLI starts a server once for itself, and once for each of an editor's sessions."""
    return {entry.pid for entry in journal() if entry.name == f"{name}-browser"}


@pytest.mark.parametrize("sandbox", [False, pytest.param(True, marks=pytest.mark.needs("bwrap"))])
def test_gemini_works_as_before_and_leaves_no_mcp_server(box: Box, sandbox: bool) -> None:
    model = furnish(box, sandbox)
    kill(work(box, model, "bare", 8123, sandbox))
    settle()
    assert Actor("bare-browser").untouched
    for pid in filter(alive, {entry.pid for entry in journal()}):
        os.kill(pid, signal.SIGKILL)
    box.await_empty()

    file = box.home / ".gemini/settings.json"
    before = file.read_bytes()
    box.tenure("setup gemini")
    editor = work(box, model, "held", 8124, sandbox)
    jobs = box.jobs().values()
    assert {(job["labels"]["agent"], job["agent"]["role"]) for job in jobs} == {("gemini", "mcp_server")}
    editor.prompts.clear()
    assert '"jobs"' in model.call("mcp_tenure_list")
    assert editor.prompts == ["list (tenure MCP Server)"]
    if not sandbox:
        assert "Output: 0" in shell(model, "tenure stop -w . >/dev/null 2>&1; echo $?")
    assert Actor("held-browser").untouched

    kill(editor)
    not_covered = [] if sandbox else [Actor("held-server")]
    box.await_empty(but=not_covered)
    assert {entry.pid for entry in journal() if entry.event == "TERM"} == browsers("held")
    box.tenure("setup gemini --undo")
    assert file.read_bytes() == before


def test_the_line_that_setup_advises_holds_geminis_commands(box: Box) -> None:
    model = furnish(box, sandbox=False)
    box.env["ROUND"] = "held"
    (line,) = re.findall(r"start it with `(.*?)`", box.tenure("setup gemini").out)
    front = paste(box, f"{line} --approval-mode yolo -p go")
    model.await_turn(SLOW_START)
    shell(model, "actor daemon --detach >/dev/null 2>&1")
    actors = [Actor("daemon"), Actor("held-browser")]
    assert all(actor.untouched for actor in actors)

    (launcher,) = children(actors[0].keeper) - {actors[0].pid}
    os.kill(launcher, signal.SIGKILL)
    front.wait()
    box.await_empty()
    assert [actor.signals for actor in actors] == [["TERM"]] * 2
