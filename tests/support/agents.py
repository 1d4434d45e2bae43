"""Claude Code and Codex themselves, set up to talk to a scripted model."""

import json
import signal
from typing import Any

import pytest

from support.box import Box, Process
from support.model import Model
from support.recipes import mount_packages, paste

MARKS = [pytest.mark.needs("node", "npx", "git", "jq"), pytest.mark.time_limit(180)]

TOOLS = "Bash,EnterWorktree,ExitWorktree,mcp__everything,mcp__tenure"
ARGUMENTS = {
    "claude": f"-p go --permission-mode default --allowedTools {TOOLS}",
    "codex": "exec --skip-git-repo-check --sandbox {sandbox} go",
}
CODEX_CONFIG = """
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
model_providers.scripted = {{ name = "scripted", base_url = "{url}" }}
"""


def set_up(box: Box) -> Model:
    model = Model()
    programs = mount_packages(box, "agents", box.mkdir("/tmp/agents")) / ".bin"
    box.env |= {
        "PATH": f"{programs}:{box.env['PATH']}",
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "none",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    box.mkdir(box.home / ".claude")
    box.write(box.mkdir(box.home / ".codex") / "config.toml", CODEX_CONFIG.format(url=model.url))
    return model


def start(box: Box, model: Model, agent: str, line: str | None = None, sandbox: str = "danger-full-access") -> Process:
    """`sandbox` is Codex's. Claude Code has its own in its settings."""
    process = paste(box, f"{line or agent} {ARGUMENTS[agent].format(sandbox=sandbox)}")
    model.await_turn()
    return process


def shell(model: Model, agent: str, command: str) -> str:
    return model.call("Bash", command=command) if agent == "claude" else model.call("exec_command", cmd=command)


def end(model: Model, process: Process, ending: str = "exits") -> None:
    if ending == "exits":
        model.finish()
    else:
        process.signal(signal.SIGKILL)
    assert process.wait().code == (0 if ending == "exits" else -signal.SIGKILL)


def add_shell_prefix(box: Box, **settings: Any) -> None:
    """Sets Claude Code up, over these settings."""
    box.write(box.home / ".claude/settings.json", json.dumps(settings))
    box.tenure("setup claude")
