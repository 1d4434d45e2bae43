"""A day of leaks, left by real agents with no tenure under them, beside the things that their user still wants."""

import glob
import json
import socket
import subprocess
from pathlib import Path
from typing import Any

import pytest

from support import Box, alive, named, process_table, until
from support.agents import MARKS, end, set_up, shell, start
from support.model import Model
from support.processes import children, kill_together
from support.recipes import install_mcp_server, make_repository, mount_packages

POSTGRES = max(glob.glob("/usr/lib/postgresql/*/bin"), default="/usr/bin")
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
CHROMIUM = "chromium-headless-shell"
pytestmark = [*MARKS, pytest.mark.needs(f"{POSTGRES}/initdb", "redis-server", CHROMIUM, "tmux", "ssh-agent", "less")]

VITE, BROWSER, DATABASE, CACHE, LIVE, LIVE_CACHE = 5173, 9222, 5432, 6379, 8000, 6380
REDIS = "redis-server --bind 127.0.0.1 --daemonize yes --pidfile ''"
# A timer, such as many servers have, keeps it running after its stdin has closed.
MCP_SERVER = {"command": "node", "args": ["-r", "./timer.cjs", "node_modules/.bin/mcp-server-everything"]}


def await_port(port: int) -> None:
    def answers() -> bool:
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    until(answers, f"a server on port {port}")


def furnish(box: Box) -> None:
    # Postgres refuses a user that has no name. The mount is in this test's own namespace.
    passwd = box.write("/tmp/passwd", f"dev:x:{box.user.uid}:{box.user.gid}::/tmp/home:/bin/sh\n")
    subprocess.run(["mount", "--bind", passwd, "/etc/passwd"], check=True)
    make_repository(box)
    install_mcp_server(box)
    mount_packages(box, "stack", box.mkdir("/tmp/trees"))
    box.write("timer.cjs", "setInterval(() => {}, 60000)\n")
    box.run(f"{POSTGRES}/initdb --no-sync --no-locale --auth trust --wal-segsize 1 /tmp/data/pg")


def leak(box: Box, model: Model) -> None:
    """Claude Code works for a while, and is killed."""
    config = box.write(".mcp.json", json.dumps({"mcpServers": {"everything": MCP_SERVER}}))
    claude = start(box, model, "claude")
    until(lambda: "Echo: hi" in model.call("mcp__everything__echo", message="hi"), "the MCP server's answer")
    offline = "--host-resolver-rules='MAP * ~NOTFOUND' --no-sandbox --disable-gpu --user-data-dir=/tmp/data/profile"
    for command, port in [
        ("git worktree add -q /tmp/trees/feature", None),
        ("(cd /tmp/trees/feature && nohup ../node_modules/.bin/vite --host 127.0.0.1 >/dev/null 2>&1 &)", VITE),
        (f"{CHROMIUM} {offline} --remote-debugging-port={BROWSER} about:blank >/dev/null 2>&1 &", BROWSER),
        (f"{POSTGRES}/pg_ctl -D /tmp/data/pg -l /tmp/data/pg.log -o '-h 127.0.0.1 -k /tmp/data -F' start", DATABASE),
        (f"{REDIS} --dir /tmp/data", CACHE),
        ("tmux new-session -d 'sleep 600'; ssh-agent", None),
        ("git worktree remove --force /tmp/trees/feature", None),
    ]:
        assert "Exit code" not in (said := shell(model, "claude", command)), said
        if port:
            await_port(port)
    end(model, claude, "is killed")
    config.unlink()


def describe(tree: Any) -> str:
    return " ".join(tree["processes"][0]["argv"])


@pytest.mark.skipif(YAMA.exists() and YAMA.read_text() != "0\n", reason="Yama hides where Redis and Chromium came from")
@pytest.mark.time_limit(300)
def test_every_leak_is_found_and_nothing_that_is_wanted(box: Box) -> None:
    model = set_up(box)
    furnish(box)

    # This agent is the older one, so it could have started anything that follows.
    live_model = Model()
    live = start(box, live_model, "claude", f"env ANTHROPIC_BASE_URL={live_model.url} claude")
    leak(box, model)
    shell(live_model, "claude", f"nohup python3 -m http.server -b 127.0.0.1 {LIVE} >/dev/null 2>&1 &")
    shell(live_model, "claude", f"{REDIS} --port {LIVE_CACHE}")
    await_port(LIVE), await_port(LIVE_CACHE)
    terminal = box.shell()
    terminal.send("mkdir /tmp/gone; cd /tmp/gone; rmdir /tmp/gone; less /etc/passwd\n")
    (less,) = until(lambda: named("less"), "less")
    # A killed agent's brief helpers, such as git, are orphans too until they finish.
    until(lambda: len(box.json("leaks --all")["trees"]) <= 7, "the agents' helpers to finish")

    found = box.json("leaks")["trees"]
    by_port = {port: tree for tree in found for port in tree["ports"]}
    (mcp,) = [tree for tree in found if "mcp-server-everything" in describe(tree)]
    assert set(by_port) == {VITE, BROWSER, DATABASE, CACHE}, box.tenure("leaks --all").out
    assert len(found) == 5, box.tenure("leaks").out
    assert all(tree["agent"] == "claude" and "agent_gone" in tree["evidence"] for tree in found)
    assert by_port[VITE]["evidence"] == ["directory_deleted", "agent_gone"]
    assert by_port[VITE]["worktree"] == "/tmp/trees/feature"
    assert {tree["worktree"] for tree in (mcp, *map(by_port.get, (BROWSER, DATABASE, CACHE)))} == {str(box.dir)}
    assert (by_port[DATABASE]["cwd"], by_port[CACHE]["cwd"]) == ("/tmp/data/pg", "/tmp/data")
    others = [(tree["ports"], tree["doubt"]) for tree in box.json("leaks --all")["trees"] if not tree["leak"]]
    assert sorted(others) == [([LIVE_CACHE], "agent_alive"), ([LIVE], "agent_alive")]

    (tmux,), (keys,) = named("tmux: server"), named("ssh-agent")
    wanted = [live.pid, less, process_table()[less].parent, tmux, *children(tmux), keys]
    ended = box.json("leaks --kill", *(tree["token"] for tree in found))["trees"]
    assert [tree["result"] for tree in ended] == ["ended"] * 5
    assert not any(alive(process["pid"]) for tree in found for process in tree["processes"])
    until(lambda: box.json("leaks")["trees"] == [], "any child that was born during the stop to follow its parent")
    assert all(map(alive, wanted))
    await_port(LIVE), await_port(LIVE_CACHE)


def test_what_codex_leaves(box: Box) -> None:
    model = set_up(box)
    make_repository(box)
    install_mcp_server(box)
    box.write("timer.cjs", "setInterval(() => {}, 60000)\n")
    with (box.home / ".codex/config.toml").open("a") as config:
        config.write(f"[mcp_servers.everything]\ncommand = 'node'\nargs = {MCP_SERVER['args']}\nrequired = true\n")
    launcher = start(box, model, "codex")
    shell(model, "codex", "setsid -f /tmp/bin/actor daemon >/dev/null 2>&1")
    until(lambda: [tree["doubt"] for tree in box.json("leaks --all")["trees"]] == ["agent_may_be_alive"], "the daemon")
    assert box.json("leaks")["trees"] == []

    kill_together(launcher.pid, *named("codex"))

    def found() -> list[Any]:
        trees = box.json("leaks")["trees"]
        return sorted((describe(tree).rpartition(" ")[2], tree["agent"], tree["evidence"]) for tree in trees)

    # It gives an MCP server no variable of its own.
    expected = [("daemon", "codex", ["agent_gone"]), (MCP_SERVER["args"][-1], None, ["serves_from_worktree"])]
    until(lambda: found() == expected, "the daemon and the MCP server to be leaks")
