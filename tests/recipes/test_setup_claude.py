"""`tenure setup claude`, with Claude Code itself and a scripted model on loopback."""

import json
import os
import re
import signal
from pathlib import Path
from typing import Any

import pytest

from support import Actor, Box, Process, alive, named, process_table, until
from support.agents import MARKS, end, set_up, shell, start
from support.isolation import BIN
from support.model import Model
from support.processes import children
from support.recipes import make_repository, paste
from support.settings import put, snapshot

pytestmark = [*MARKS, pytest.mark.needs("bwrap", "socat")]

SERVE = "python3 -m http.server --bind 127.0.0.1 8123 >/dev/null 2>&1 &"
ASK = "python3 -c 'import urllib.request as u; print(u.urlopen(\"http://127.0.0.1:8123\").status)' 2>&1 | tail -1"
BACKGROUND = f"{SERVE} until {ASK} | grep -qx 200; do sleep 0.05; done; echo started"

either_sandbox = pytest.mark.parametrize("sandbox", [False, True], ids=["sandbox off", "sandbox on"])


@pytest.fixture
def model(box: Box) -> Model:
    return set_up(box)


def furnish(box: Box, sandbox: bool, **more: Any) -> Path:
    """A home that has been in use: a hook, and an MCP server that leaves a browser behind."""
    server = {"command": "sh", "args": ["-c", "actor browser --detach; exec tenure mcp -w theirs"]}
    put(box, box.home / ".claude.json", {"numStartups": 3, "mcpServers": {"everything": server}}, 0o600)
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "actor hooked --detach"}]}]}
    settings = {"env": {"MINE": "kept"}, "hooks": hooks, "sandbox": {"enabled": sandbox}, **more}
    return put(box, box.home / ".claude/settings.json", json.dumps(settings))


def await_servers(model: Model) -> None:
    for server in ("everything", "tenure"):
        until(lambda: '"jobs"' in model.call(f"mcp__{server}__list"), f"{server} to answer")  # noqa: B023


@either_sandbox
def test_from_setup_to_undo(box: Box, model: Model, sandbox: bool) -> None:
    settings = furnish(box, sandbox)
    before = settings.read_bytes()
    box.tenure("setup claude")
    claude = start(box, model, "claude")
    await_servers(model)
    assert ("Read-only" in shell(model, "claude", "touch /tmp/outside")) == sandbox
    assert shell(model, "claude", "echo $MINE ${TENURE_JOB:+held}") == "kept held"

    assert shell(model, "claude", BACKGROUND) == "started"
    assert (shell(model, "claude", ASK) == "200") != sandbox, "as a later test shows without tenure"
    jobs = box.jobs("--label agent=claude").values()
    commands = {job["agent"]["command"] for job in jobs if job["agent"]["role"] == "command"}
    assert commands == {"actor hooked --detach"} | (set() if sandbox else {BACKGROUND})
    assert [job["agent"]["role"] for job in jobs].count("mcp_server") == 2
    (conversation,) = {job["labels"]["conversation"] for job in jobs}
    assert shell(model, "claude", "echo $CLAUDE_CODE_SESSION_ID") == conversation

    assert shell(model, "claude", "tenure stop -w . >/dev/null; echo $?").splitlines()[-1] == "0"
    assert (Actor("hooked").signals, named("python3"), Actor("browser").untouched) == (["TERM"], [], True)
    await_servers(model)

    assert shell(model, "claude", BACKGROUND) == "started"
    # Claude Code starts its sandbox's relay with no prefix. The next test ends that too.
    relays = {pid for pid in named("socat") if pid in children(claude.pid)}
    assert bool(relays) == sandbox
    end(model, claude, "is killed")
    until(lambda: {pid for pid in process_table() if pid > claude.pid and alive(pid)} <= relays, "the rest to end")
    assert Actor("browser").signals == ["TERM"]

    box.tenure("setup claude --undo")
    assert settings.read_bytes() == before
    assert list(json.loads((box.home / ".claude.json").read_text())["mcpServers"]) == ["everything"]
    assert not (box.home / ".local/share/tenure").exists()


def test_as_one_job_it_leaves_not_even_its_sandboxs_relay(box: Box, model: Model) -> None:
    furnish(box, sandbox=True)
    (advice,) = re.findall(r"`(tenure run .*)`", box.tenure("setup claude").out)
    start(box, model, "claude", advice)
    assert shell(model, "claude", BACKGROUND) == "started"
    assert named("socat")
    (claude,) = named("claude")
    os.kill(claude, signal.SIGKILL)
    box.await_empty()


@either_sandbox
def test_prompts_and_servers_are_as_they_were_without_tenure(box: Box, model: Model, sandbox: bool) -> None:
    rules = {
        "allow": ["Bash(touch allowed)", "Bash(sh *)"],
        "ask": ["Bash(touch asked)"],
        "deny": ["Bash(touch denied)"],
    }
    guard = {"type": "command", "command": "if grep -q guarded; then echo my hook says no >&2; exit 2; fi"}
    furnish(box, sandbox, permissions=rules, hooks={"PreToolUse": [{"matcher": "Bash", "hooks": [guard]}]})
    commands = ["touch allowed", "touch asked", "touch denied", "touch guarded", "echo read", "python3 -c 'print(1)'"]
    box.write("serve", BACKGROUND)
    box.write("ask", ASK)

    def session() -> tuple[Process, list[str]]:
        """With nobody to ask, Claude Code tells the model of each prompt."""
        claude = paste(box, "claude -p go --permission-mode default")
        model.await_turn()
        answers = [shell(model, "claude", command) for command in [*commands, "sh serve", "sh ask"]]
        return claude, [re.sub(r"\s*<system-reminder>.*", "", answer, flags=re.DOTALL) for answer in answers]

    claude, without = session()
    end(model, claude)
    box.tenure("sweep . --kill")
    assert [Path(name).exists() for name in ("allowed", "asked", "denied", "guarded")] == [True, False, False, False]
    assert "my hook says no" in without[3]
    assert (without[-2], without[-1] == "200") == ("started", not sandbox)

    box.tenure("setup claude")
    claude, with_tenure = session()
    assert with_tenure == without
    until(lambda: "permission" in model.call("mcp__tenure__stop", job="x"), "a prompt for tenure's own tool")
    end(model, claude)
    box.await_empty()


@pytest.mark.needs("zsh")
def test_a_worktree_in_zsh_and_what_has_a_name_outlives_claude_code(box: Box, model: Model) -> None:
    make_repository(box)
    box.env["SHELL"] = "/usr/bin/zsh"
    box.write(box.home / ".zshrc", "greet() { print -r -- ${(U)1} }\n")
    before = snapshot(box.dir / ".git/info")
    box.run("git worktree add /tmp/tree")
    os.chdir("/tmp/tree")
    box.tenure("setup claude --project --allow-start")
    claude = start(box, model, "claude")
    assert shell(model, "claude", "greet zsh; echo ${TENURE_JOB:+held}") == "ZSH\nheld"
    shell(model, "claude", f"tenure start --name db actor db; tenure start actor nameless; {BIN}/actor stray --detach")
    until(lambda: '"running"' in model.call("mcp__tenure__start", command="exec actor web", name="web"), "the tool")
    model.call("mcp__tenure__start", command="exec actor passing")
    actors = {name: Actor(name) for name in ("db", "web", "nameless", "stray", "passing")}

    end(model, claude, "is killed")
    for name in ("nameless", "stray", "passing"):
        actors[name].await_gone()
    until(lambda: sorted(str(job["name"]) for job in box.jobs().values()) == ["db", "web"], "only named jobs")
    assert actors["db"].untouched and actors["web"].untouched
    box.tenure("stop -w .")
    box.await_empty()
    box.tenure("setup claude --project --undo")
    assert (snapshot(box.dir / ".git/info"), (box.dir / ".claude").exists()) == (before, False)
