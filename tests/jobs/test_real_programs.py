"""Programs that people really run, and the ways that agent tools run them."""

import json
import os
import signal
import socket
import urllib.request
from collections.abc import Callable
from pathlib import Path

import pytest

from support import Actor, Box, Channel, Terminal, named


def test_bash_with_job_control(box: Box) -> None:
    terminal = Terminal()
    front = box.launch("run --grace 10m bash --norc --noediting -i", terminal=terminal, env={"PS1": "ready> "})
    assert "job control" not in terminal.expect("ready> ")
    terminal.send("actor disowned & disown\nactor editor\n")
    editor, disowned = Actor("editor"), Actor("disowned")
    terminal.send(Terminal.CTRL_Z)
    terminal.expect("Stopped")
    terminal.send("fg\n")
    editor.await_event("CONT")
    terminal.send(Terminal.CTRL_C)
    editor.await_event("INT")
    editor.quit()
    terminal.send("exit 5\n")
    assert front.wait().code == 5
    assert (editor.signals, disowned.signals) == (["INT"], ["TERM"])


def test_an_interactive_bash_inside_another_gives_the_terminal_back(box: Box) -> None:
    shell = box.shell()
    shell.send("PS1='inner''> ' tenure run bash --norc --noediting -i\n")
    shell.expect("inner> ")
    shell.send("exit 3\n")
    shell.expect("ready> ")
    shell.send("echo status-$?\n")
    shell.expect("status-3")


@pytest.mark.needs("vim")
def test_vim_is_suspended_and_resumed(box: Box) -> None:
    box.write("notes", "first line\n")
    shell = box.shell()
    shell.send("tenure run vim -u NONE -i NONE -n notes\n")
    shell.expect("first line")
    shell.send(Terminal.CTRL_Z)
    shell.expect("Stopped")
    shell.send("fg; echo status-$?\n")
    shell.expect("first line")
    shell.send("osecond line\x1b:wq\r")
    shell.expect("status-0")
    assert Path("notes").read_text() == "first line\nsecond line\n"


@pytest.mark.needs("vim")
def test_a_killed_vim_leaves_a_usable_terminal(box: Box) -> None:
    box.write("notes", "first line\n")
    terminal = Terminal()
    before = terminal.settings
    box.spawn("sh -c 'tenure run --grace 0 vim -u NONE -i NONE -n notes; echo returned; sleep 100'", terminal=terminal)
    terminal.expect("first line")
    box.tenure("stop --all")
    terminal.expect("returned")
    assert terminal.settings == before


@pytest.mark.needs("less")
@pytest.mark.parametrize("pipeline", ["tenure run seq 100000 | less", "seq 100000 | tenure run less"])
def test_less_at_either_end_of_a_pipe(box: Box, pipeline: str) -> None:
    shell = box.shell()
    shell.send(f"{pipeline}; echo status-$?\n")
    shell.expect("23")
    shell.send("4321g")
    shell.expect("4330")
    shell.send("q")
    shell.expect("status-0")


@pytest.mark.needs("git")
def test_git_with_a_hook_that_leaves_a_daemon(box: Box) -> None:
    box.run("git init -q .")
    box.write(box.dir / ".git/hooks/post-commit", "#!/bin/sh\nactor indexer --detach\n", 0o755)
    box.tenure("run git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m first")
    assert Actor("indexer").signals == ["TERM"]
    assert box.tenure("run git log --format=%s").out == "first\n"


@pytest.mark.needs("make")
def test_the_jobserver_of_make_works_through_a_job(box: Box) -> None:
    box.write("Makefile", "all:\n\t+@tenure run $(MAKE) -s one two three\none two three:\n\t@actor $@\n")
    make = box.spawn("make -s -j3")
    for actor in [Actor(name) for name in ("one", "two", "three")]:
        actor.quit()
    assert (make.wait().code, make.err) == (0, "")


@pytest.mark.needs("make")
def test_a_parallel_make_gets_to_delete_its_half_made_targets(box: Box) -> None:
    box.write("Makefile", "all: one two\none two:\n\t@touch $@; actor daemon-$@ --detach; exec actor $@\n")
    front = box.launch("run --grace 10m make -j2")
    for name in ("one", "two"):
        Actor(name)
    front.terminate()
    assert os.listdir() == ["Makefile"]
    box.await_empty()


NODE_SERVER = """
const child = require("child_process").spawn("actor", ["browser"], { detached: true, stdio: "ignore" });
child.unref();
const server = require("http").createServer((_, response) => response.end("hello"));
server.listen(3000, "127.0.0.1", () => console.log("listening"));
process.on("SIGTERM", () => { console.log("closing"); process.exit(0); });
"""


@pytest.mark.needs("node")
def test_a_node_server_with_a_detached_child(box: Box) -> None:
    out = Channel.of("pipe")
    front = box.launch("run --grace 10m node -e", NODE_SERVER, stdout=out)
    out.expect("listening\n")
    browser = Actor("browser")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open("http://127.0.0.1:3000") as response:
        assert response.read() == b"hello"
    assert (front.terminate().code, out.read_to_end(), browser.signals) == (0, "closing\n", ["TERM"])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", 3000))


NODE_CLIENT = """
const args = ["run", "--owner", "fd:3", "--report", "fd:4", "-c", "actor server --detach; exec cat"];
const job = require("child_process").spawn("tenure", args, { stdio: Array(5).fill("pipe") });
job.stdio[4].pipe(process.stdout);
job.stdin.write("ping");
job.stdout.once("data", () => job.stdio[3].destroy());
"""


@pytest.mark.needs("node")
def test_node_as_the_caller(box: Box) -> None:
    report = box.run("node -e", NODE_CLIENT).json
    assert (report["cause"], report["outcome"], Actor("server").alive) == ("owner", "empty", False)


POOL = """
import multiprocessing, os, sys, time

if __name__ == "__main__":
    pool = multiprocessing.get_context(sys.argv[1]).Pool(2)
    print(sum(pool.map(abs, range(-10, 0))), flush=True)
    pool.map_async(time.sleep, [100, 100])
    time.sleep(0.1)
    os._exit(0)
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_python_pool_whose_parent_exits_abruptly(box: Box, method: str) -> None:
    box.write("pool.py", POOL)
    assert box.tenure(f"run --report report python3 pool.py {method}").out == "55\n"
    assert (box.report()["outcome"], named("python3")) == ("empty", [])


def test_a_crashed_client_takes_shim_and_server_with_it(box: Box) -> None:
    box.spawn("sh -c", "tenure run -c 'setsid actor server & wait' & exec actor client")
    server = Actor("server")
    os.kill(Actor("client").pid, signal.SIGKILL)
    box.await_empty()
    assert server.signals == ["TERM"]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_an_mcp_client_with_its_bare_environment_and_short_patience(box: Box, send: Callable[[int, int], None]) -> None:
    del box.env["TENURE_HOME"]
    stdin, stdout = Channel.of("socket"), Channel.of("socket")
    script = "actor helper --detach --deaf; cat; exec actor server --deaf"
    front = box.launch("run --grace 2s -c", script, stdin=stdin, stdout=stdout, env={"LANG": None})
    stdin.send(json.dumps({"method": "ping"}) + "\n")
    stdout.expect("ping")
    users_shell = {"XDG_RUNTIME_DIR": str(box.mkdir("runtime")), "TMPDIR": str(box.mkdir("temp"))}
    assert len(box.jobs(env=users_shell)) == 1
    stdin.close()
    server = Actor("server")
    send(front.pid, signal.SIGTERM)
    server.await_event("TERM")
    send(front.pid, signal.SIGKILL)
    stdout.read_to_end()
    box.await_empty()


def test_a_shell_prefix_keeps_background_jobs_until_the_agent_exits(box: Box) -> None:
    agent = box.bystander("agent")
    box.write("prefix", '#!/bin/sh\nexec tenure run --leftovers keep --owner "pid:$CLAUDE_PID" -c "$1"\n', 0o755)
    box.env["CLAUDE_PID"] = str(agent.pid)
    out = Channel.of("pipe")
    call = box.spawn("./prefix 'actor server --port 3000 & echo started'", stdout=out)
    assert (out.read_to_end(), call.wait().code) == ("started\n", 0)
    server = Actor("server")
    box.run("./prefix", "bash -c ': < /dev/tcp/127.0.0.1/3000'")
    agent.quit()
    box.await_empty()
    assert server.signals == ["TERM"]
