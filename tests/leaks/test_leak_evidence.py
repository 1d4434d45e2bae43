"""What makes an orphan a leak, and how it is shown."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import Actor, Box, Channel, Terminal, until
from support.leaks import GONE, orphan, trees, verdicts, worktree
from support.processes import stat


def test_a_clean_machine(box: Box) -> None:
    assert box.tenure("leaks").out.startswith("No leaks.\n")
    assert box.json("leaks --all") == {"version": 1, "trees": [], "unreadable": 0}
    assert not box.state.exists()


def test_each_kind_of_evidence(box: Box) -> None:
    tree, removed = worktree(box), worktree(box, "removed")
    actors = [
        orphan(box, "deleted", cwd=box.mkdir(removed / "web")),
        orphan(box, "abandoned", env=GONE),
        orphan(box, "server", "--port 3000 --fan 2", cwd=box.mkdir(tree / "api")),
        orphan(box, "batch", cwd=tree),
        orphan(box, "elsewhere", "--port 3001"),
    ]
    shutil.rmtree(removed)
    assert verdicts(box) == {
        "deleted": ["directory_deleted"],
        "abandoned": ["agent_gone"],
        "server": ["serves_from_worktree"],
        "batch": None,
        "elsewhere": None,
    }
    deleted, abandoned, server = (trees(box)[name] for name in ("deleted", "abandoned", "server"))
    assert (deleted["worktree"], deleted["worktree_deleted"], deleted["cwd"]) == (str(removed), True, f"{removed}/web")
    assert (abandoned["worktree"], abandoned["agent"]) == (None, "claude")
    assert (server["pid"], server["worktree"], server["ports"]) == (actors[2].pid, str(tree), [3000])
    assert [process["ppid"] for process in server["processes"]] == [1, server["pid"], server["pid"]]
    assert server["rss_bytes"] == sum(process["rss_bytes"] for process in server["processes"]) > 0
    assert all(actor.untouched for actor in actors)


def test_the_listing_for_people(box: Box) -> None:
    tree = worktree(box, "a\x1b[2Jb")
    server = orphan(box, "server", "--port 3000", cwd=tree, env=GONE)
    terminal = Terminal(columns=60)
    box.launch("leaks", terminal=terminal, env={"NO_COLOR": "1"})
    title, heading, row, why, command, _, total, _ = terminal.read_to_end().splitlines()
    assert title == f"{box.dir}/a\\u{{1b}}[2Jb"
    assert heading.split() == ["PID", "AGE", "MEM", "PORTS", "WHOSE", "COMMAND"]
    assert re.fullmatch(rf" +{server.pid} +[\d.]+s +\d+[KM] +3000 +claude +actor server.*…", row)
    assert why.strip() == "leak: the claude that started it has gone; it is an orphan that serves from a worktree"
    assert total.startswith("1 leak: 1 process, ")
    box.run(command)
    assert (server.alive, server.signals) == (False, ["TERM"])


def test_no_variable_is_shown(box: Box) -> None:
    secrets = {"API_KEY": "hush-key", "CLAUDE_CODE_SESSION_ID": "hush-id", "PWD": str(worktree(box, "hush-place"))}
    orphan(box, "abandoned", env=GONE | secrets)
    for flags in ("--all", "--all --json"):
        said = box.tenure(f"leaks {flags}")
        assert "abandoned" in said.out and "hush" not in said.out + said.err


def test_one_that_left_its_directory_is_listed_with_its_worktree(box: Box) -> None:
    tree = worktree(box)
    orphan(box, "database", cwd="/", env=GONE | {"PWD": str(box.mkdir(tree / "api"))})
    assert trees(box, cwd=tree)["database"]["worktree"] == str(tree)


def test_claude_codes_output_file_tells_of_one_that_has_no_variables(box: Box) -> None:
    output = box.mkdir("/tmp/claude-1000/-tmp-work/0678f22c/tasks") / "br8q.output"
    box.run("sh -c", f"env -i $(command -v actor) bare --background >{output}")
    assert verdicts(box) == {"bare": ["agent_gone"]}


def test_a_directory_that_was_made_again_or_only_sounds_deleted(box: Box) -> None:
    orphan(box, "old", cwd=box.mkdir("again"))
    Path("again").rmdir()
    orphan(box, "new", cwd=box.mkdir("again"))
    orphan(box, "namesake", cwd=box.mkdir("again (deleted)"))
    assert verdicts(box) == {"old": ["directory_deleted"], "new": None, "namesake": None}


def test_a_repository_of_dotfiles_is_no_worktree(box: Box) -> None:
    orphan(box, "server", "--port 3000", cwd=worktree(box, str(box.home)))
    assert verdicts(box) == {"server": None}


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_a_server_on_stdio_is_a_leak_once_its_client_has_gone(box: Box, kind: str) -> None:
    requests, answers = Channel.of(kind, to_program=True), Channel.of(kind)
    orphan(box, "mcp", cwd=worktree(box), stdin=requests, stdout=answers)
    assert verdicts(box) == {"mcp": "client_alive"}
    requests.close()
    assert verdicts(box) == {"mcp": ["serves_from_worktree"]}


@pytest.mark.root
def test_a_later_process_with_the_agents_pid_is_not_the_agent(box: Box) -> None:
    agent = box.bystander("claude")
    server = orphan(box, "server", env={"CLAUDECODE": "1", "CLAUDE_PID": str(agent.pid)})
    assert verdicts(box) == {"server": "agent_alive"}
    agent.quit()
    box.await_empty(but=[server])
    assert verdicts(box) == {"server": ["agent_gone"]}
    await_later_tick(server)
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(agent.pid - 1))
    assert box.spawn("actor claude").pid == agent.pid
    assert verdicts(box) == {"server": ["agent_gone"]}


def await_later_tick(actor: Actor) -> None:
    """Two processes that start within a hundredth of a second have the same start time."""

    def ticks(pid: object) -> int:
        return int(subprocess.check_output(["cat", f"/proc/{pid}/stat"]).rsplit(b")")[-1].split()[19])

    until(lambda: ticks("self") > ticks(actor.pid), "the clock to move on")


def test_an_agent_that_leaves_no_pid_may_be_any_that_is_older(box: Box) -> None:
    elder = box.bystander("codex")
    server = orphan(box, "server", env={"CODEX_THREAD_ID": "7"})
    assert verdicts(box) == {"server": "agent_may_be_alive"}
    elder.quit()
    await_later_tick(server)
    younger = box.spawn("actor codex")
    until(lambda: (found := stat(younger.pid)) and found.name == "codex", "its name")
    assert verdicts(box) == {"server": ["agent_gone"]}


@pytest.mark.parametrize("reaper", ["systemd", "tini"])
def test_an_orphan_of_a_subreaper(box: Box, reaper: str) -> None:
    """Its own child is a server in a worktree too, and leads a session as a daemon would."""
    script = f"""
import ctypes, signal, subprocess
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
ctypes.CDLL(None).prctl(15, b"{reaper}", 0, 0, 0)
subprocess.Popen("actor own --port 3000".split(), start_new_session={reaper == "tini"})
subprocess.run("actor adopted --port 3001 --background".split(), start_new_session=True)
print(flush=True)
signal.pause()
"""
    ready = Channel.of("pipe")
    box.spawn("python3 -c", script, cwd=worktree(box), stdout=ready)
    ready.expect("\n")
    assert Actor("own").stat.parent == Actor("adopted").stat.parent != 1
    assert verdicts(box) == {"adopted": ["serves_from_worktree"]}


def test_an_orphan_that_cannot_be_read_is_counted(box: Box) -> None:
    orphan(box, "private", "--private", env=GONE)
    assert box.json("leaks --all") == {"version": 1, "trees": [], "unreadable": 1}
    assert "1 orphan of yours could not be checked" in box.tenure("leaks").out


def test_a_shell_loop_is_shown_as_itself(box: Box) -> None:
    box.run("setsid --fork sh -c", "for i in 1 2; do actor round; done")
    child = Actor("round")
    until(lambda: box.json("leaks --all")["trees"], "the loop to be an orphan")
    assert "for i in 1 2" in box.tenure("leaks --all").out
    assert child.untouched
