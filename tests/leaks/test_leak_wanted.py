"""What is never called a leak, though there is evidence against it. Beside each stands a plain leak, which is found."""

import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from support import Actor, Box, Container, Terminal, until
from support.isolation import BIN, mount
from support.leaks import GONE, orphan, trees, verdicts, worktree

ONLY_THE_LEAK = {"leak": ["agent_gone"]}


@pytest.fixture(autouse=True)
def leak(box: Box) -> Actor:
    return orphan(box, "leak", env=GONE)


def test_programs_that_run_without_a_parent_on_purpose(box: Box) -> None:
    for name in ("screen", "gpg-agent", "emacs", "gopls", "ssh", "conmon", "supervisord", "firefox", "opencode"):
        orphan(box, name, env=GONE)
    remote = shutil.copy(BIN / "actor", box.mkdir(box.home / ".vscode-server/bin") / "node")
    box.run(str(remote), "remote", "--background", env=GONE)
    box.run("sh -c", "(actor zellij; :) &", env=GONE)
    assert Actor("zellij").stat.parent != 1
    assert verdicts(box) == ONLY_THE_LEAK


def test_a_terminal_protects_until_it_is_closed(box: Box) -> None:
    terminal = Terminal()
    script = "nohup actor quiet --background </dev/null >/dev/null 2>&1; actor detached --detach; exec actor shell"
    box.spawn("sh -c", script, terminal=terminal, env=GONE)
    shell = Actor("shell")
    assert verdicts(box) == ONLY_THE_LEAK
    shell.quit()
    terminal.close()
    assert set(trees(box)) == {"leak", "quiet", "detached"}


def test_a_program_with_a_window(box: Box) -> None:
    with socket.socket(socket.AF_UNIX) as display, socket.socket(socket.AF_UNIX) as client:
        display.bind("\0/tmp/.X11-unix/X0")
        display.listen()
        client.connect("\0/tmp/.X11-unix/X0")
        with display.accept()[0]:
            orphan(box, "viewer", env=GONE, inherit=[client.fileno()])
            assert verdicts(box) == ONLY_THE_LEAK
    assert set(trees(box)) == {"leak", "viewer"}


def test_a_headless_browser_does_not_speak_for_the_rest_of_its_tree(box: Box) -> None:
    box.write("headless", 'actor "$2" & wait\n')
    box.run("sh -c", "(sh headless --headless chrome & actor firefox; :) &", env=GONE)
    box.run("sh -c", "bash headless --headless chromium &", env=GONE)
    Actor("chrome"), Actor("firefox"), Actor("chromium")
    assert verdicts(box) == ONLY_THE_LEAK | {"bash": ["agent_gone"]}


def test_a_live_agent_that_has_started_a_multiplexer_keeps_its_servers(box: Box) -> None:
    agent = box.bystander("claude", cwd=worktree(box))
    its = {"CLAUDECODE": "1", "CLAUDE_PID": str(agent.pid), "TERM_PROGRAM": "vscode"}
    orphan(box, "screen", env=its)
    orphan(box, "server", "--port 3000", cwd=worktree(box, "other"), env=its)
    assert verdicts(box) == ONLY_THE_LEAK | {"server": "agent_alive"}


@pytest.mark.needs("tmux")
def test_what_a_person_starts_in_a_tmux_that_an_agent_left(box: Box) -> None:
    box.run("tmux new-session -d", "actor mine --detach </dev/null >/dev/null 2>&1; exec actor pane", env=GONE)
    Actor("pane")
    assert verdicts(box) == ONLY_THE_LEAK | {"mine": None}


def test_a_live_agents_servers(box: Box) -> None:
    tree, other, doomed = worktree(box), worktree(box, "other"), box.mkdir("doomed")
    agent = box.bystander("claude", cwd=tree)
    its = {"CLAUDECODE": "1", "CLAUDE_PID": str(agent.pid)}
    orphan(box, "server", "--port 3000", cwd=tree, env=its)
    orphan(box, "homeless", cwd=doomed, env=its)
    # The agent that started this one has gone, and its pid was inherited.
    orphan(box, "mcp", env=GONE | {"CLAUDE_CODE_MESSAGING_SOCKET": f"/tmp/socks/{agent.pid}.sock"})
    orphan(box, "nested", env=its | {"CODEX_THREAD_ID": "7"})
    orphan(box, "traceless", "--port 3001", cwd=tree)
    box.run(f"env -i {BIN}/actor cleared --background --port 3002", cwd=other)
    orphan(box, "strangers", "--port 3003", cwd=other, env={"CURSOR_AGENT": "1"})
    orphan(box, "unrelated", "--port 3004", cwd=other)
    doomed.rmdir()
    assert verdicts(box) == ONLY_THE_LEAK | {
        **dict.fromkeys(("server", "homeless", "mcp", "nested"), "agent_alive"),
        **dict.fromkeys(("traceless", "cleared", "strangers"), "agent_may_be_alive"),
        "unrelated": ["serves_from_worktree"],
    }


def test_the_callers_own_agent_may_be_out_of_sight(box: Box) -> None:
    assert verdicts(box, env=GONE) == {"leak": "agent_may_be_alive"}


def test_the_servers_of_a_live_script_and_of_a_live_editor(box: Box) -> None:
    tree = worktree(box)
    box.spawn("sh -c", "actor fixture --port 3000 --background; exec actor script", cwd=tree)
    script = Actor("script")
    orphan(box, "preview", "--port 3001", cwd=tree, env={"VSCODE_PID": str(script.pid)})
    orphan(box, "typed", env={"CLAUDECODE": "1", "CLAUDE_CODE_SSE_PORT": "4000"})
    assert verdicts(box) == ONLY_THE_LEAK | {"fixture": "session_alive", "preview": "editor_alive", "typed": None}


def test_the_callers_ancestors_and_pipeline(box: Box) -> None:
    doomed = box.mkdir("doomed")
    # The reader is an orphan of its own, since the subshell that started it has exited.
    script = "(actor go; tenure leaks --all --json | (exec 3<&0; cat <&3 >/tmp/work/said &)) &"
    box.run("sh -c", script, cwd=doomed)
    doomed.rmdir()
    Actor("go").quit()
    assert [tree["processes"][0]["name"] for tree in box.report("said")["trees"]] == ["leak"]


def test_jobs_of_any_state_directory(box: Box) -> None:
    for home in ("ours", "theirs"):
        env = GONE | ({"TENURE_HOME": str(box.dir / home)} if home == "theirs" else {})
        box.start("-c", f"actor {home}-daemon --detach; exec actor {home}", env=env)
        box.start("-c", f"exec actor {home}-crashed", env=env)
        box.crash(Actor(f"{home}-crashed"))
    box.tenure("run --spare sessions -- actor spared --detach", env=GONE)
    until(lambda: Actor("spared").stat.parent == 1, "the spared process to be an orphan")
    assert verdicts(box) == ONLY_THE_LEAK | {"spared": "from_job"}


@pytest.mark.root
def test_other_users(box: Box) -> None:
    box.run("sh -c", "sleep 120 &", env=GONE, as_root=True)
    box.run("sh -c", f"(setpriv --reuid {box.user.uid} actor worker; :) &", env=GONE, as_root=True)
    Actor("worker")
    assert box.json("leaks --all")["unreadable"] == 0
    assert verdicts(box) == ONLY_THE_LEAK
    assert len(box.json("leaks --all", as_root=True)["trees"]) == 1


@pytest.mark.root
def test_a_containers_processes_are_judged_only_inside_it(box: Box) -> None:
    tree = worktree(box)
    stray = "CLAUDECODE=1 CLAUDE_PID=30000 actor stray --background"
    script = f"cd {tree}; actor app --port 3000 & {stray}; exec actor init"
    container = Container(box, "sh -c", script)
    Actor("init"), Actor("app")
    assert verdicts(box) == ONLY_THE_LEAK
    inside = container.enter("tenure leaks --all --json").wait().json["trees"]
    assert [(tree["processes"][0]["name"], tree["leak"]) for tree in inside] == [("stray", True)]


@pytest.mark.root
def test_a_service_managers_units(box: Box) -> None:
    """The cgroup files are stand-ins, mounted in this test's namespace."""
    user = "/user.slice/user-1000.slice/user@1000.service/app.slice"
    tree = worktree(box)
    for port, (name, unit, env) in enumerate(
        [
            ("service", "vite.service", GONE),
            ("application", "app-notes@autostart.service", {}),
            ("in-konsole", "app-org.kde.konsole@1.service", GONE),
            ("in-a-scope", "vte-spawn-1.scope", {}),
        ],
        3000,
    ):
        box.run(f"actor {name} --detach --port {port}", cwd=tree, env=env)
        cgroup = box.write(Path(name), f"0::{user}/{unit}\n")
        subprocess.run(["mount", "--bind", cgroup, f"/proc/{Actor(name).pid}/cgroup"], check=True)
    assert set(verdicts(box)) == set(trees(box)) == {"leak", "in-konsole", "in-a-scope"}


@pytest.mark.needs("redis-server")
def test_a_live_agents_redis_whose_variables_cannot_be_read(box: Box) -> None:
    """Yama's setting is a stand-in, mounted in this test's namespace."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    mount("tmpfs", "/proc/sys/kernel", "tmpfs")
    box.write(box.mkdir("/proc/sys/kernel/random") / "boot_id", boot)
    box.write(box.mkdir("/proc/sys/kernel/yama") / "ptrace_scope", "1\n")
    agent = box.bystander("claude")
    redis = "redis-server --bind 127.0.0.1 --daemonize yes --pidfile ''"
    box.run(redis, cwd=worktree(box), env={"CLAUDE_PID": str(agent.pid)})
    until(lambda: trees(box, "--all").get("redis-server", {}).get("ports"), "Redis to listen")
    assert verdicts(box) == ONLY_THE_LEAK | {"redis-server": "agent_may_be_alive"}
    agent.quit()
    assert verdicts(box) == ONLY_THE_LEAK | {"redis-server": ["serves_from_worktree"]}
