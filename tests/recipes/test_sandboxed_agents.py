"""Claude Code and Codex themselves, with their sandboxes on and a scripted model on loopback."""

import json
import re
from pathlib import Path
from typing import Any

import pytest

from support import Box, named, settle, until
from support.agents import MARKS, add_shell_prefix, end, set_up, shell, start
from support.fence import fenced
from support.isolation import BIN
from support.model import Model
from support.recipes import snippets

pytestmark = [*MARKS, pytest.mark.needs("bwrap", "socat")]

TENURE = f"{BIN}/tenure"  # a login shell resets the PATH
SERVER = {"command": "exec python3 -m http.server --bind 127.0.0.1 8123", "port": 8123, "ready": "port"}
CONNECT = """python3 -c 'import socket; socket.create_connection(("127.0.0.1", 8123)); print("reach" + "ed")'"""

# With Unix sockets allowed there is one namespace in place of two, and its PID 1 is hidden.
either_sandbox = pytest.mark.parametrize(
    "options", [{}, {"network": {"allowAllUnixSockets": True}}], ids=["usual", "with sockets"]
)


@pytest.fixture
def model(box: Box) -> Model:
    return set_up(box)


def job_that_will_not_last(output: str) -> str:
    (job,) = re.findall(r"tenure: job (\w+) will not last", output)
    assert job in output.splitlines(), "it was started"
    return str(job)


@either_sandbox
def test_the_prefix_runs_claude_codes_commands(box: Box, model: Model, options: dict[str, Any]) -> None:
    add_shell_prefix(box, sandbox={"enabled": True, **options})
    box.mkdir("it's here")
    box.write("daemon", "trap 'echo TERM >> signals; exit' TERM; touch up; sleep 600 & wait")
    claude = start(box, model, "claude")

    assert "Read-only file system" in shell(model, "claude", "touch /tmp/outside"), "the sandbox is on"
    assert shell(model, "claude", "echo once >> ran; echo ${TENURE_JOB:+held}; exit 7") == "Exit code 7\nheld"
    assert Path("ran").read_text() == "once\n"
    leaky = """setsid -f sh daemon; until [ -e up ]; do sleep 0.01; done; cd "it's here"; echo started"""
    assert shell(model, "claude", leaky) == "started"
    assert Path("signals").read_text() == "TERM\n", "the sandbox alone would have sent KILL"
    assert shell(model, "claude", "pwd") == f"{box.dir}/it's here"

    end(model, claude)
    box.await_empty()


@pytest.mark.parametrize(("has_sockets", "how"), [(False, "held"), (True, "bare")])
def test_the_prefix_runs_in_claude_codes_weaker_sandbox(box: Box, model: Model, has_sockets: bool, how: str) -> None:
    network = {"allowAllUnixSockets": has_sockets}
    add_shell_prefix(box, sandbox={"enabled": True, "enableWeakerNestedSandbox": True, "network": network})
    claude = start(box, model, "claude")
    assert "Read-only file system" in shell(model, "claude", "touch /tmp/outside"), "the sandbox is on"
    command = "echo once >> ran; printenv TENURE_JOB >/dev/null && echo held || echo bare; exit 7"
    assert shell(model, "claude", command) == f"Exit code 7\n{how}"
    assert Path("ran").read_text() == "once\n"
    end(model, claude)


@either_sandbox
def test_a_start_in_claude_codes_sandbox_names_what_works(box: Box, model: Model, options: dict[str, Any]) -> None:
    add_shell_prefix(box, sandbox={"enabled": True, **options})
    box.write(".mcp.json", snippets("With the agent's sandbox on")[0])
    claude = start(box, model, "claude")

    refusal = shell(model, "claude", "tenure start sleep 600")
    assert all(words in refusal for words in ("Exit code 1", "Read-only", "TENURE_HOME", "run_in_background"))
    warning = shell(model, "claude", "TENURE_HOME=$TMPDIR/tenure tenure start sleep 600")
    job_that_will_not_last(warning)
    assert "run_in_background" in warning and "tenure mcp" in warning
    until(lambda: not named("sleep"), "the job to die with its call")

    model.call("Bash", command="tenure run sleep 600", run_in_background=True)
    until(lambda: named("sleep"), "the command in the background")
    until(lambda: '"running"' in model.call("mcp__tenure__start", **SERVER), "the MCP server's answer")
    assert "Connection refused" in shell(model, "claude", CONNECT)
    assert (len(named("sleep")), len(named("python3"))) == (1, 1)

    end(model, claude, "is killed")
    until(lambda: not named("sleep") and not named("python3"), "both to end with Claude Code")


def test_a_barrier_refuses_a_sandboxed_command(box: Box, model: Model) -> None:
    add_shell_prefix(box, sandbox={"enabled": True})
    start(box, model, "claude")
    assert shell(model, "claude", "echo before") == "before"
    box.launch("stop -w . --then 'sleep 600'")
    until(lambda: named("sleep"), "the barrier")
    assert "being stopped" in shell(model, "claude", "touch ran")
    assert not Path("ran").exists()


def test_a_sandbox_that_cannot_read_the_state_directory_cannot_restart_a_job(box: Box, model: Model) -> None:
    job = box.start("sleep 600")
    add_shell_prefix(box, sandbox={"enabled": True, "filesystem": {"denyRead": [str(box.state)]}})
    start(box, model, "claude")
    assert f"no job {job}" in shell(model, "claude", f"tenure restart {job}")
    assert box.jobs()[job]["generation"] == 1


def test_a_start_in_codexs_sandbox_warns_and_can_be_given_up(box: Box, model: Model) -> None:
    start(box, model, "codex", sandbox="workspace-write")
    warning = shell(model, "codex", f"{TENURE} start -w w sleep 600")
    job = job_that_will_not_last(warning)
    assert "tenure mcp" in warning and "network_access" in warning
    until(lambda: not named("sleep"), "the job to die with its call")

    # The test's own namespace is as a container's: nothing shows that the sandbox was made below it.
    assert f"`tenure gc --forget {job}`" in box.tenure("stop -w w", code=1).err
    assert "exited with code 0" in shell(model, "codex", f"{TENURE} gc --forget {job}")
    box.tenure("stop -w w")


@fenced
def test_under_a_whole_codex_the_end_of_its_sandbox_is_proved(box: Box, model: Model) -> None:
    (line,) = [line for line in snippets("A whole agent")[0].splitlines() if "codex" in line]
    front = start(box, model, "codex", line, sandbox="workspace-write")
    job = job_that_will_not_last(shell(model, "codex", f"{TENURE} start -w w sleep 600"))
    until(lambda: box.jobs("--all")[job]["state"] == "ended", "the sandbox to end")
    (report,) = box.json("stop -w w")["jobs"]
    assert (report["job"], report["outcome"], front.running) == (job, "empty", True)


def test_codexs_read_only_sandbox_runs_a_job(box: Box, model: Model) -> None:
    start(box, model, "codex", sandbox="read-only")
    run = f"{TENURE} run -w w --best-effort -c 'setsid -f sleep 600; touch file; exit 7'; echo $?; pgrep -c sleep"
    output = shell(model, "codex", run)
    assert "Read-only file system" in output
    assert output.split()[-2:] == ["7", "0"]


def test_codexs_commands_reach_a_server_that_the_mcp_tool_started(box: Box, model: Model) -> None:
    with (box.home / ".codex/config.toml").open("a") as config:
        recipe = snippets("With the agent's sandbox on")[1]
        config.write(f"{recipe}env_vars = ['TENURE_HOME']\nrequired = true\ndefault_tools_approval_mode = 'approve'\n")
    codex = start(box, model, "codex", sandbox="workspace-write")
    assert '"running"' in model.call("mcp__tenure__start", **SERVER)
    assert "Read-only file system" in shell(model, "codex", "touch /tmp/work/.codex/file"), "the sandbox is on"
    assert "reached" in shell(model, "codex", CONNECT)
    end(model, codex)
    box.await_empty()
    (job,) = box.jobs("--all").values()
    assert job["report"]["outcome"] == "empty"


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_with_the_sandbox_off_a_start_lasts_and_does_not_warn(box: Box, model: Model, agent: str) -> None:
    process = start(box, model, agent)
    answer = json.loads(shell(model, agent, f"{TENURE} start --json sleep 600").split("Output:")[-1])
    end(model, process)
    settle()
    assert ("warnings" in answer, box.jobs()[answer["job"]]["state"]) == (False, "running")
