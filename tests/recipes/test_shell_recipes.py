"""Recipes that are a line of shell, around a stand-in for the tool that they name."""

import json
import shlex
import signal
from pathlib import Path

import pytest
import tomllib

from support import Actor, Box, Channel, Process, settle
from support.fence import fenced
from support.recipes import LEAKY, RELEASED_PREFIX, install, make_repository, paste, snippets


@fenced
@pytest.mark.parametrize(("agent", "line"), [("claude", 0), ("codex", 1)])
def test_a_whole_agent(box: Box, agent: str, line: int) -> None:
    install(box, agent, LEAKY)
    front = paste(box, snippets("A whole agent")[0].splitlines()[line])
    Actor("leader").quit()
    assert front.wait().code == 0
    assert Actor("daemon").signals == ["TERM"]
    box.await_empty()


@pytest.mark.parametrize("call", ["claude-shell", "CLAUDE_PID=$$ timeout 1m claude-shell"], ids=["child", "grandchild"])
def test_the_released_shell_prefix_keeps_a_daemon_until_the_agent_is_killed(box: Box, call: str) -> None:
    install(box, "claude-shell", RELEASED_PREFIX)
    command = "actor daemon --detach; [[ -n $BASH ]] && exit 7"
    agent = box.spawn("sh -c", f'{call} "$1"; echo $? > status; exec actor agent', "sh", command)
    assert box.await_file("status") == "7\n"
    settle()
    assert Actor("daemon").untouched
    agent.signal(signal.SIGKILL)
    box.await_empty()
    assert Actor("daemon").signals == ["TERM"]


def pre_remove_hook(box: Box, manager: str, tree: Path) -> str:
    """What the manager would have a shell run, in the worktree."""
    worktrunk, gtr, claude = snippets("Worktree managers")
    if manager == "worktrunk":
        (template,) = tomllib.loads(worktrunk)["pre-remove"].values()
        return str(template).replace("{{ worktree_path }}", shlex.quote(str(tree)))
    if manager == "gtr":
        box.run("sh -c", gtr)
        return box.run("git config --get-all gtr.hook.preRemove").out
    command = json.loads(claude)["hooks"]["WorktreeRemove"][0]["hooks"][0]["command"]
    return f"echo {shlex.quote(json.dumps({'worktree_path': str(tree)}))} | ({command})"


@pytest.mark.needs("git", "jq")
@pytest.mark.parametrize("manager", ["worktrunk", "gtr", "claude"])
@pytest.mark.parametrize("from_a_job", [False, True])
def test_a_pre_remove_hook_ends_the_jobs_of_that_worktree(box: Box, manager: str, from_a_job: bool) -> None:
    make_repository(box)
    tree = box.home / "it's a tree"
    box.run("git worktree add --quiet --detach", tree)
    box.start("-c", LEAKY, cwd=tree)
    box.start("actor neighbour")
    members, editor = [Actor("leader"), Actor("daemon")], box.bystander("editor", cwd=tree)

    hook = pre_remove_hook(box, manager, tree)
    result = box.run("tenure run -c" if from_a_job else "sh -c", hook, cwd=tree, code=None)
    assert result.code == (1 if from_a_job and manager != "claude" else 0)
    assert [(member.alive, member.signals) for member in members] == [(False, ["TERM"])] * 2
    assert editor.untouched and Actor("neighbour").untouched
    assert tree.exists() == (manager != "claude")


@pytest.mark.parametrize("ending", ["tests end", "run is killed"])
def test_compose_is_taken_down(box: Box, ending: str) -> None:
    install(box, "docker", 'echo "$*" >> calls')
    install(box, "npm", "exec actor tests --code 3")
    front, tests = paste(box, *snippets("Docker Compose")), Actor("tests")
    assert box.await_file("calls") == "compose up --wait\n"
    if ending == "tests end":
        tests.quit()
        assert front.wait().code == 3
    else:
        front.signal(signal.SIGKILL)
    box.await_empty()
    assert box.await_file("calls") == "compose up --wait\ncompose down\n"


@pytest.mark.needs("tmux")
@pytest.mark.parametrize("already_running", [False, True])
def test_tmux_and_its_panes_are_spared_and_nothing_else(box: Box, already_running: bool) -> None:
    (line,) = snippets("tmux")
    if already_running:
        box.run("tmux new -d 'sleep 100'")
        line = "tenure run claude"
    install(box, "claude", f"tmux new -d -s agent 'exec actor pane'; {LEAKY}")
    front, pane = paste(box, line), Actor("pane")
    Actor("leader").quit()
    assert front.wait().code == 0
    assert (pane.untouched, Actor("daemon").alive) == (True, False)
    box.run("tmux has-session -t agent")


def ci_step(box: Box, tests: str, idle: str = "5m") -> tuple[Process, Channel]:
    """The runner writes the step to a file, runs that with `bash -e`, and reads its output from a pipe."""
    install(box, "npm", tests)
    (step,) = snippets("A CI step")
    box.write("step.sh", step.removeprefix("- run: ").replace("5m", idle))
    output = Channel.of("pipe")
    return box.spawn("bash -e step.sh", stdout=output, stderr=output), output


def test_a_ci_step_names_what_the_tests_leaked(box: Box) -> None:
    step, output = ci_step(box, "actor daemon --detach; echo passed")
    assert (output.read_to_end(), step.wait().code) == ("passed\n", 0)
    assert [member["name"] for member in box.report("report.json")["ended"]] == ["daemon"]


def test_a_ci_step_that_hangs_fails(box: Box) -> None:
    step, _ = ci_step(box, LEAKY, idle="200ms")
    assert (step.wait().code, box.report("report.json")["cause"]) == (124, "idle")


def test_a_ci_step_is_cancelled(box: Box) -> None:
    step, _ = ci_step(box, LEAKY)
    leader = Actor("leader")
    step.signal(signal.SIGINT)
    leader.await_event("INT")
    step.terminate()
    assert (Actor("daemon").signals, box.report("report.json")["outcome"]) == (["TERM"], "empty")
