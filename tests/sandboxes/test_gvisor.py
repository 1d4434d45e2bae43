"""tenure under gVisor. Every program here leads a session, so a `setsid` that can freeze the sandbox does."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from sandboxes.inside_gvisor import only_there
from support import Actor, Box, Channel, Container, Terminal, await_state, named, node, python_sdk, until
from support.mcp_client import Raw
from support.records import edit_header, live_record
from support.rpc import Served
from support.services import await_start, screen, start_bash, type_line
from support.ssh import Sshd

pytestmark = only_there

TREE = "actor daemon --detach; exec actor leader"
THREADED = """
import os, threading, time
for _ in range(3):
    threading.Thread(target=time.sleep, args=(100,), daemon=True).start()
with open("threaded", "w") as file:
    print(os.getpid(), file=file)
time.sleep(100)
"""


def check_tree_ended(box: Box) -> None:
    box.await_empty()
    assert Actor("leader").signals == Actor("daemon").signals == ["TERM"]


def test_run_ends_a_daemon_and_gives_the_status(box: Box) -> None:
    script = "actor daemon --detach; echo out; exit 3"
    result = box.tenure("run --linger 0 --grace 10m --report report -c", script, code=3)
    assert (result.out, result.err, box.report()["outcome"]) == ("out\n", "", "empty")
    assert [ended["name"] for ended in box.report()["ended"]] == ["daemon"]
    assert Actor("daemon").signals == ["TERM"]


@pytest.mark.parametrize("flags", ["", "--spare name:nobody"], ids=["the front guards", "a guard of its own"])
def test_the_command_stays_in_the_group_of_a_caller_that_leads_a_session(box: Box, flags: str) -> None:
    front = box.launch(f"run --grace 10m {flags} -c", TREE)
    leader = Actor("leader")
    assert (leader.stat.group, leader.stat.session) == (front.pid, front.pid)
    assert os.getsid(leader.keeper) == leader.keeper
    front.signal(signal.SIGKILL)
    check_tree_ended(box)


def test_the_guard_takes_over_from_a_killed_keeper(box: Box) -> None:
    front = box.launch("run --grace 10m --report report -c", TREE)
    os.kill(Actor("leader").keeper, signal.SIGKILL)
    front.wait()
    assert (box.report()["cause"], box.report()["outcome"]) == ("crash", "empty")
    check_tree_ended(box)


def test_guard_and_keeper_drop_the_commands_arguments(box: Box) -> None:
    box.start("-c", TREE)
    leader = Actor("leader")
    titles = [Path(f"/proc/{pid}/cmdline").read_bytes().strip(b"\0") for pid in (leader.guard, leader.keeper)]
    assert titles == [b"tenure-guard", b"tenure-keeper"]


@pytest.mark.parametrize("kind", ["pipe", "socket", "terminal"])
def test_a_stalled_reader_cannot_hold_up_a_timeout(box: Box, kind: str) -> None:
    out = Terminal() if kind == "terminal" else Channel.of(kind)
    # After this byte no write fits exactly, and a pipe with a byte of room passes for writable.
    os.write(out.far, b"x")
    box.tenure("run --idle-timeout 10m --timeout 2s --grace 200ms --report report yes", stdout=out, code=124)
    assert (box.report()["outcome"], box.report()["truncated"]) == ("empty", True)


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_the_relay_loses_and_repeats_nothing(box: Box, kind: str) -> None:
    out = Channel.of(kind)
    front = box.launch("run --idle-timeout 10m seq 400000", stdout=out)
    assert out.read_to_end().split() == [str(number) for number in range(1, 400001)]
    assert front.wait().code == 0


def test_a_reader_that_leaves_gives_the_writer_sigpipe(box: Box) -> None:
    out = Channel.of("pipe")
    front = box.launch("run --idle-timeout 10m yes", stdout=out)
    out.expect("y\n")
    out.close()
    assert front.wait().code == -signal.SIGPIPE


def test_a_service_from_ready_to_stop(box: Box) -> None:
    stranger = box.bystander("stranger", "--port", 4000)
    script = "actor daemon --detach --port 4001; echo hello; exec actor leader --port $PORT"
    started = box.json("start -w shop --grace 10m --port auto --ready port -c", script)
    job, leader, daemon = started["job"], Actor("leader"), Actor("daemon")
    listed = {process["pid"]: (process["name"], process["ports"]) for process in box.jobs()[job]["processes"]}
    assert listed == {leader.pid: ("leader", [started["port"]]), daemon.pid: ("daemon", [4001])}
    assert box.tenure("logs", job).out == "hello\n"
    assert box.json("stop -w shop")["outcome"] == "empty"
    assert leader.signals == daemon.signals == ["TERM"]
    assert stranger.untouched
    box.await_empty(but=[stranger])


@pytest.mark.parametrize("check", ["log:hello", "cmd:test -e up"])
def test_readiness_and_a_restart(box: Box, check: str) -> None:
    job = box.start("--ready", check, "-c", "touch up; echo hello; exec actor leader")
    first = Actor("leader")
    box.tenure("restart", job)
    assert await_start("leader", 2) != first.pid
    assert first.signals == ["TERM"]


def test_an_http_server_is_ready_paused_and_resumed(box: Box) -> None:
    job = box.start("--ready http://127.0.0.1:4000/ python3 -m http.server --bind 127.0.0.1 4000")
    (server,) = named("python3")
    box.tenure("pause", job)
    await_state(server, "T")
    box.tenure("resume", job)
    box.tenure("wait --for http://127.0.0.1:4000/", job)


def test_sweep_counts_what_it_cannot_see_and_root_sees_it(box: Box) -> None:
    stray = box.bystander("stray", cwd=box.mkdir("tree"))
    swept = box.json("sweep tree")
    assert (swept["strays"], swept["unreadable"]) == ([], 1)
    swept = box.json("sweep tree", as_root=True, env={"TENURE_HOME": "/tmp/roots-state"})
    assert [found["pid"] for found in swept["strays"]] == [stray.pid]


def test_a_strangers_port_is_not_readiness(box: Box) -> None:
    stranger = box.bystander("stranger", "--port", 4000)
    answer = box.tenure("start --json --ready port:4000 --ready-timeout 2s actor leader", code=1).json
    assert answer["error"]["code"] == "wrong_owner"
    assert stranger.untouched


def test_threads_are_not_listed_as_processes(box: Box) -> None:
    job = box.start("python3 -c", THREADED)
    pid = int(box.await_file("threaded"))
    assert [process["pid"] for process in box.jobs()[job]["processes"]] == [pid]


def test_a_spared_daemon_with_threads_lets_the_job_end(box: Box) -> None:
    script = 'setsid python3 -c "$THREADED" & until [ -s threaded ]; do sleep 0.01; done'
    box.tenure("run --spare sessions --grace 10m --report report -c", script, env={"THREADED": THREADED})
    assert box.report()["outcome"] == "spared"
    assert [spared["pid"] for spared in box.report()["spared"]] == [int(box.await_file("threaded"))]


def test_init_reaps_and_stops(box: Box) -> None:
    container = Container(box, "tenure init --grace 10m --report report -c", f"(true &); {TREE}")
    Actor("leader")
    os.kill(container.init, signal.SIGTERM)
    assert container.runtime.wait().code == 128 + signal.SIGTERM
    assert box.report()["outcome"] == "empty"
    check_tree_ended(box)


def test_init_exits_with_a_code_when_its_command_was_killed(box: Box) -> None:
    result = Container(box, "tenure init -c", "kill -9 $$").runtime.wait()
    assert (result.code, result.err) == (137, "")


def test_ctrl_c_reaches_the_command_once(box: Box) -> None:
    terminal = Terminal()
    front = box.launch("run actor leader", terminal=terminal)
    leader = Actor("leader")
    terminal.send(Terminal.CTRL_C)
    leader.await_event("INT")
    front.terminate()
    assert leader.signals == ["INT", "TERM"]


def test_run_gives_a_command_a_terminal(box: Box) -> None:
    assert box.tenure("run --pty --size 100x30 stty size").out.split() == ["30", "100"]


def test_a_background_terminal_takes_keys(box: Box) -> None:
    job = start_bash(box, "--grace", "200ms")
    type_line(box, job, "echo $((6 * 7))")
    screen(box, job, "^42$")
    type_line(box, job, "actor busy")
    busy = Actor("busy")
    box.tenure("send --key ctrl-c", job)
    busy.await_event("INT")
    assert box.json("stop", job)["outcome"] == "empty"
    box.await_empty()


def test_serve_runs_jobs_and_ends_them_with_its_client(box: Box) -> None:
    server = Served(box)
    assert server.output(server.start("echo hello")) == b"hello\n"
    server.start(TREE)
    Actor("leader")
    server.close()
    check_tree_ended(box)


def test_mcp_starts_lists_and_stops(box: Box) -> None:
    agent = Raw(box, "--allow-start")
    web = agent.use("start", command=f"{TREE} --port $PORT", name="web", port="auto", ready="port").facts
    (listed,) = agent.use("list").facts["jobs"]
    assert listed["listening"] == [web["port"]]
    assert agent.use("stop", job="web").facts["outcome"] == "empty"
    agent.close()
    check_tree_ended(box)


@pytest.mark.needs("ssh")
@pytest.mark.parametrize("flags", ["-T", "-tt"])
def test_sshd_runs_a_command_and_ends_one_whose_client_has_gone(box: Box, flags: str) -> None:
    server = Sshd(box)
    result = server.run("echo hello; exit 3", flags=flags)
    assert (result.code, result.out.strip()) == (3, "hello")
    client = server.spawn(TREE, flags=flags)
    leader, daemon = Actor("leader"), Actor("daemon")
    client.signal(signal.SIGKILL)
    server.await_idle()
    assert "TERM" in leader.signals
    assert daemon.signals == ["TERM"]


def test_python_jobs_end_with_their_host(box: Box) -> None:
    body = f"""
        print(tenure.run(["echo", "hello"]).code, flush=True)
        workspace = tenure.Workspace()
        child = await workspace.create_subprocess_exec("sh", "-c", "exit 3", start_new_session=True)
        print(await child.wait(), flush=True)
        await workspace.start("{TREE} --port $PORT", shell=True, ready="port", port="auto")
        print("ready", flush=True)
        await asyncio.sleep(100)
    """
    host = python_sdk.host(box, body)
    until(lambda: "ready" in host.out or not host.running, "the host's jobs")
    assert host.out.split()[-3:] == ["0", "3", "ready"]
    host.signal(signal.SIGKILL)
    check_tree_ended(box)


@pytest.mark.needs("node")
def test_node_jobs_end_with_their_host(box: Box) -> None:
    node.install(box)
    program = f"""
        import {{ Workspace }} from "tenure";
        const workspace = new Workspace();
        console.log(String((await workspace.run(["sh", "-c", "exit 3"])).code));
        await workspace.start("{TREE} --port $PORT", {{ shell: true, ready: "port", port: "auto" }});
        console.log("ready");
        setTimeout(() => {{}}, 100_000);
    """
    host = box.spawn("node", box.write("host.mjs", program))
    until(lambda: "ready" in host.out or not host.running, "the host's jobs")
    assert host.out.split() == ["3", "ready"]
    host.signal(signal.SIGKILL)
    check_tree_ended(box)


def test_a_rust_hosts_job_ends_with_it(box: Box) -> None:
    example = shutil.copy(Path(os.environ["TENURE_EXAMPLES"], "plugin-host"), "/tmp")
    host = box.spawn(example, "sh", "-c", "actor backend --detach; actor child --background; exec actor plugin")
    plugin, child, backend = Actor("plugin"), Actor("child"), Actor("backend")
    host.signal(signal.SIGKILL)
    until(lambda: not named("tenure-keeper"), "the job to end")
    assert plugin.signals == child.signals == ["TERM"]
    assert backend.untouched


def test_doctor_names_what_is_missing(box: Box) -> None:
    answer = box.json("doctor")
    assert answer["containment"] == "subreaper"
    assert [check["name"] for check in answer["checks"] if not check["ok"]] == ["pidfd", "cgroup", "limits", "fence"]


def test_another_boot_id_is_no_proof_that_a_crashed_job_has_ended(box: Box) -> None:
    job = box.start("-w w actor leader")
    leader = Actor("leader")
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in (*named("tenure-guard"), *named("tenure-keeper")):
            os.kill(pid, number)
    box.await_job_state(job, "crashed")
    edit_header(live_record(box, job), lambda header: header["machine"].update(boot="another"))
    assert f"gc --forget {job}" in box.tenure("stop -w w", code=1).err
    assert leader.alive
    box.tenure("gc --forget", job)
    box.tenure("stop -w w")
