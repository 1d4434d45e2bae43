"""A server behind shells and npm gets the head start, the stop signal and `tenure signal`."""

import shutil
import signal
import time
from pathlib import Path

import pytest

from support import Actor, Box, await_state, processes, settle, until
from support.wrappers import MORE_WRAPPERS, WRAPPERS, wrapped

SERVER = "sh -c 'actor worker & exec actor server --deaf'"


@pytest.mark.parametrize("stop_signal", ["TERM", "INT", "QUIT", "WINCH"])
@pytest.mark.parametrize("wrapper", WRAPPERS + MORE_WRAPPERS)
def test_the_server_gets_the_stop_signal_once_and_its_worker_waits(box: Box, wrapper: str, stop_signal: str) -> None:
    job = box.start(f"--grace 10m --stop-signal {stop_signal}", *wrapped(box, wrapper, SERVER))
    server, worker = Actor("server"), Actor("worker")
    stop = box.launch("stop", job)
    server.await_event(stop_signal)
    settle()
    assert (server.signals, worker.untouched) == ([stop_signal], True)
    worker.quit()
    server.quit()
    assert stop.wait().code == 0


@pytest.mark.parametrize("depth", [3, 20])
@pytest.mark.parametrize(
    "level",
    [
        'sh "$0" "$@"; exit',
        'python3 -c \'import subprocess, sys; subprocess.run(["sh", *sys.argv[1:]])\' "$0" "$@"',
    ],
    ids=["shells", "programs"],
)
def test_the_head_start_passes_several_deep(box: Box, depth: int, level: str) -> None:
    master = "import os, signal, time; signal.signal(15, lambda *_: open('asked', 'w').write('\\n')); "
    box.write("master.py", master + "os.spawnlp(os.P_NOWAIT, 'actor', 'actor', 'worker'); time.sleep(80)")
    box.write("level", f"[ $# = 0 ] && exec python3 master.py\nshift\n{level}\n")
    job = box.start("--grace 10m sh level", *range(depth))
    worker = Actor("worker")
    box.launch("stop", job)
    box.await_file("asked")
    settle()
    assert worker.untouched


def test_the_head_start_ends_when_the_leaders_would_have(box: Box) -> None:
    job = box.start("--grace 10m --leader-grace 500ms --stop-signal INT -c", f"{SERVER}; exit")
    server, worker, asked = Actor("server"), Actor("worker"), time.monotonic()
    box.launch("stop", job)
    assert worker.await_event("TERM") >= asked + 0.5
    server.await_event("TERM")
    assert server.signals == ["INT", "TERM"]


def test_no_leader_grace_is_still_everyone_at_once(box: Box) -> None:
    job = box.start("--grace 10m --leader-grace 0 -c", f"{SERVER}; exit")
    worker = Actor("worker")
    Actor("server")
    box.launch("stop", job)
    worker.await_event("TERM")


def test_a_member_with_no_handler_for_the_stop_signal_gets_term(box: Box) -> None:
    job = box.start("--grace 10m --stop-signal USR1 -c", "actor server & sleep 80 & wait")
    server = Actor("server")
    until(lambda: "sleep" in str(box.jobs()[job]["processes"]), "sleep to start")
    stop = box.launch("stop --json", job)
    server.await_event("USR1")
    until(lambda: "'name': 'sleep'" not in str(box.jobs()[job]["processes"]), "sleep to end")
    server.quit()
    ended = stop.wait().json["jobs"][0]["ended"]
    assert {member["name"]: member["signal"] for member in ended} == {"server": "USR1", "sleep": "TERM"}


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("stdin", ["", "<&0"])
def test_a_trap_that_stops_background_commands_keeps_its_order(box: Box, shell: str, stdin: str) -> None:
    trap = "trap 'kill $app; wait $app; kill $db; wait; exit' TERM"
    script = f"{trap}; actor db {stdin} & db=$!; actor app --deaf {stdin} & app=$!; wait"
    job = box.start(f"--grace 10m {shell} -c", script)
    app, db = Actor("app"), Actor("db")
    stop = box.launch("stop", job)
    app.await_event("TERM")
    settle()
    assert (app.signals, db.untouched) == (["TERM"], True)
    app.quit()
    assert (stop.wait().code, db.signals) == (0, ["TERM"])


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_trap_that_waits_for_the_foreground_command_does_not_hold_it_up(box: Box, shell: str) -> None:
    job = box.start(f"--grace 10m {shell} -c", f"trap 'kill $db; wait; exit' TERM; actor db & db=$!; {SERVER}; exit")
    server, worker, db = Actor("server"), Actor("worker"), Actor("db")
    stop = box.launch("stop", job)
    server.await_event("TERM")
    settle()
    assert (worker.untouched, db.untouched) == (True, True)
    server.quit()
    assert (stop.wait().code, db.signals, worker.signals) == (0, ["TERM"], ["TERM"])


@pytest.mark.parametrize("step", ["cat gate", "sh -c 'cat gate; exit'"])
def test_a_trap_that_lets_a_step_finish_still_does(box: Box, step: str) -> None:
    box.run("mkfifo gate")
    job = box.start("--grace 10m -c", f"trap 'stop=1' TERM; while [ -z $stop ]; do {step} && echo >done; done")
    with open("gate", "w"):
        stop = box.launch("stop", job)
        box.await_job_state(job, "stopping")
        settle()
    assert stop.wait().code == 0
    assert Path("done").exists()


def test_a_shell_that_exits_from_its_trap_passes_the_head_start_on(box: Box) -> None:
    job = box.start("--grace 10m -c", f"trap 'exit 0' TERM; {SERVER} & wait")
    server, worker = Actor("server"), Actor("worker")
    box.launch("stop", job)
    server.await_event("TERM")
    settle()
    assert worker.untouched


def test_once_the_leader_has_stopped_cleanly_everyone_is_asked(box: Box) -> None:
    job = box.start("--grace 10m -c", f"{SERVER} & exec actor leader --slow 1")
    worker = Actor("worker")
    Actor("server"), Actor("leader")
    box.launch("stop", job)
    worker.await_event("TERM")


def test_a_leader_that_wraps_nothing_takes_the_head_start_with_it(box: Box) -> None:
    job = box.start("--grace 10m -c", "actor worker --detach --deaf --chain 2; exec actor leader")
    worker = Actor("worker")
    Actor("leader")
    box.launch("stop", job)
    worker.await_event("TERM")


def test_a_guard_that_takes_over_keeps_the_head_start(box: Box) -> None:
    front = box.launch("run --grace 10m -c", f"{SERVER}; exit")
    server, worker = Actor("server"), Actor("worker")
    front.signal(signal.SIGTERM)
    server.await_event("CONT")
    box.run("kill -KILL", server.keeper)
    settle()
    assert (server.signals, worker.untouched) == (["TERM"], True)
    server.quit()
    front.wait()
    assert worker.signals == ["TERM"]


def test_recovery_gives_the_head_start_too(box: Box) -> None:
    job = box.start("--grace 10m -c", f"{SERVER}; exit")
    server, worker = Actor("server"), Actor("worker")
    box.crash(server)
    box.launch("stop", job)
    server.await_event("TERM")
    settle()
    assert worker.untouched


@pytest.mark.parametrize("name", ["HUP", "USR1", "USR2", "INT"])
@pytest.mark.parametrize("wrapper", WRAPPERS + MORE_WRAPPERS)
def test_signal_reaches_the_server_and_the_job_goes_on(box: Box, wrapper: str, name: str) -> None:
    job = box.start("", *wrapped(box, wrapper, SERVER, before="actor helper & "))
    server, worker, helper = Actor("server"), Actor("worker"), Actor("helper")
    box.tenure("signal", job, name)
    server.await_event(name)
    settle(0.4)
    assert (server.signals, worker.untouched, helper.untouched) == ([name], True, True)
    assert box.jobs()[job]["state"] == "running"


@pytest.mark.needs("npm")
@pytest.mark.parametrize("runner", ["node runner.js", "flock lock npm run serve", "flock lock actor server"])
def test_a_reload_passes_through_other_runners(box: Box, runner: str) -> None:
    # npm's own runner of scripts, under node's name and with a handler, as pnpm's and yarn's are.
    npm = Path(shutil.which("npm", path=box.env["PATH"])).resolve().parents[1]
    script = "{event: 'serve', path: '.', stdio: 'inherit'}"
    box.write(
        "runner.js", f"process.on('SIGHUP', process.exit); require('{npm}/node_modules/@npmcli/run-script')({script})"
    )
    wrapped(box, "npm run", "actor server")
    job = box.start(runner)
    server = Actor("server")
    box.tenure("signal", job, "HUP")
    server.await_event("HUP")
    settle(0.4)
    assert (server.signals, box.jobs()[job]["state"]) == (["HUP"], "running")


def test_signal_passes_over_the_end_of_a_pipeline(box: Box) -> None:
    job = box.start("-c", "actor server | actor logger")
    server, logger = Actor("server"), Actor("logger")
    box.tenure("signal", job, "HUP")
    server.await_event("HUP")
    settle()
    assert logger.untouched


@pytest.mark.parametrize("name", ["HUP", "INT"])
@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_shell_with_a_trap_for_the_signal_gets_it_itself(box: Box, shell: str, name: str) -> None:
    job = box.start(f"{shell} -c", f"trap 'echo trapped >got' {name}; actor server & wait; wait")
    server = Actor("server")
    box.tenure("signal", job, name)
    assert box.await_file("got") == "trapped\n"
    assert server.untouched


@pytest.mark.parametrize("name", ["TERM", "KILL", "USR1"])
def test_a_signal_that_the_command_dies_of_ends_its_shell_too(box: Box, name: str) -> None:
    for _ in range(10):
        job = box.start("-c", "sleep 80; : >went-on")
        until(lambda: processes.named("sleep"), "sleep to start")
        box.tenure("signal", job, name)
        assert box.json("wait", job, code=128 + signal.Signals["SIG" + name])["leader"]["signal"] == name
    assert not Path("went-on").exists()


def test_a_shell_that_is_at_work_gets_a_signal_alone(box: Box) -> None:
    job = box.start("--leftovers wait --timeout 60s -c", "sleep 80 & while :; do :; done")
    (daemon,) = until(lambda: processes.named("sleep"), "sleep to start")
    box.tenure("signal", job, "USR1")
    until(lambda: not processes.named("sh"), "the shell to die")
    settle()
    assert processes.named("sleep") == [daemon]


def test_stop_and_cont_reach_the_server(box: Box) -> None:
    job = box.start("-c", "actor server; exit")
    server = Actor("server")
    box.tenure("signal", job, "STOP")
    await_state(server.pid, "T")
    box.tenure("signal", job, "CONT")
    server.await_event("CONT")
