"""A server that its launcher sends to the background takes the leader's place."""

import json
import os
import signal

import pytest

from support import Actor, Box, settle, until
from support.services import await_leader, await_start, end_of, info, starts
from support.wrappers import WRAPPERS, wrapped

CHECKS = ["port:4100", "cmd:grep -q 'server.*ready' /tmp/journal", "log:launched"]
LAUNCH = "actor server --port 4100 --code 7 --fan 1"

# Forks at HUP and exits, with no setsid, and with the listener left open.
RE_EXEC = """
import os, signal, socket, sys, time
listener = socket.socket(fileno=int(sys.argv[1])) if sys.argv[1:] else socket.create_server(("127.0.0.1", 4100))
listener.set_inheritable(True)
def again(*_):
    if os.fork() == 0:
        os.execv(sys.executable, [sys.executable, sys.argv[0], str(listener.fileno())])
    os._exit(0)
signal.signal(signal.SIGHUP, again)
print(os.getpid(), file=open("masters", "a"), flush=True)
time.sleep(80)
"""


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("how", ["--detach", "--background"])
def test_a_server_whose_launcher_left_before_the_check_is_the_job(box: Box, check: str, how: str) -> None:
    late = f"{{ while [ -e /proc/$$ ]; do sleep 0.01; done; sleep 0.4; {LAUNCH} {how}; echo launched; }} &"
    job = box.start("--events events --ready", check, "-c", late)
    server = Actor("server")
    await_leader(box, job, server.pid)
    box.tenure("signal", job, "HUP")
    server.await_event("HUP")
    assert info(box, job)["state"] == "running"
    server.quit()
    report = box.json("wait", job, code=7)
    assert (report["cause"], report["outcome"]) == ("exit", "empty")
    assert report["leader"] == {"pid": server.pid, "code": 7, "signal": None}
    assert report["successors"] == [{"pid": server.pid, "name": "server"}]
    assert [member["name"] for member in report["ended"]] == ["extra"]
    events = [json.loads(line) for line in box.await_file("events").splitlines()]
    assert [event["leader"] for event in events if event["event"] == "exited"] == [report["leader"]]


@pytest.mark.parametrize("check", CHECKS)
def test_a_daemon_outlives_a_launcher_that_returns_after_the_check(box: Box, check: str) -> None:
    job = box.start("--ready", check, "-c", f"{LAUNCH} --detach; echo launched; actor launcher")
    server = Actor("server")
    Actor("launcher").quit()
    await_leader(box, job, server.pid)
    settle(0.5)
    assert server.untouched


def test_a_signal_just_after_the_start_is_not_refused(box: Box) -> None:
    for round in range(10):
        box.start(
            "--name web --ready port -c", f"(while [ -e /proc/$$ ]; do :; done; exec actor s{round} --port 4100) &"
        )
        box.tenure("signal web USR1")
        Actor(f"s{round}").await_event("USR1")
        box.tenure("stop web")


@pytest.mark.parametrize("tests", ["actor tests", "exec actor tests", "actor agent --detach; actor tests"])
def test_a_server_in_the_background_of_tests_ends_with_them(box: Box, tests: str) -> None:
    job = box.start("--ready log:both -c", f"{LAUNCH} --background; (sleep 0.2; echo both) & {tests}")
    Actor("tests").quit()
    report = end_of(box, job)
    assert (report["leader"]["code"], "successors" in report) == (0, False)
    assert Actor("server").signals == ["TERM"]


@pytest.mark.parametrize("last", ["{}; exit", "exec {}"])
def test_tests_in_the_same_interpreter_as_the_server_do_not_hand_over_to_it(box: Box, last: str) -> None:
    box.write("server.py", "import socket, time\ns = socket.create_server(('127.0.0.1', 4100))\ntime.sleep(80)")
    box.write("tests.py", "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)")
    job = box.start("--ready port -c", "python3 -m server & " + last.format("python3 -m tests"))
    box.write("go", "")
    assert [member["name"] for member in end_of(box, job)["ended"]] == ["python3"]


def test_a_launcher_that_fails_has_no_successor(box: Box) -> None:
    job = box.start("--ready port -c", f"{LAUNCH} --detach; actor launcher --code 3")
    Actor("launcher").quit()
    box.tenure("wait", job, code=3)
    assert Actor("server").signals == ["TERM"]


def test_a_launcher_that_leaves_nothing_fails_the_start_at_once(box: Box) -> None:
    assert "exit code 0" in box.tenure("start --ready port --ready-timeout 10m true", code=1).err


@pytest.mark.parametrize("leftovers", ["", "--leftovers wait"])
def test_a_daemons_crash_is_a_failure(box: Box, leftovers: str) -> None:
    flags = f"{leftovers} --ready port --restart on-failure --restart-delay 10ms"
    job = box.start(f"{flags} {LAUNCH} --detach")
    for count in (1, 2):
        await_leader(box, job, await_start("server", count))
        os.kill(await_start("server", count), signal.SIGKILL)
    await_start("server", 3)
    assert [one["leader"]["signal"] for one in info(box, job)["generations"][:2]] == ["KILL", "KILL"]


def test_a_worker_never_succeeds_a_crashed_master(box: Box) -> None:
    job = box.start(f"--ready port {LAUNCH} --detach")
    server = Actor("server")
    await_leader(box, job, server.pid)
    os.kill(server.pid, signal.SIGKILL)
    report = box.json("wait", job, code=137)
    assert [member["name"] for member in report["ended"]] == ["extra"]


def test_a_worker_does_not_succeed_a_master_whose_crash_a_wrapper_hides(box: Box) -> None:
    job = box.start("--ready port -c", f"{LAUNCH}; echo finished")
    os.kill(Actor("server").pid, signal.SIGKILL)
    assert [member["name"] for member in end_of(box, job)["ended"]] == ["extra"]


def test_a_helper_does_not_succeed_a_server_that_has_closed_its_listener(box: Box) -> None:
    job = box.start("--ready port -c", "setsid sleep 80 & exec actor server --port 4100")
    Actor("server").quit()
    assert [member["name"] for member in end_of(box, job)["ended"]] == ["sleep"]


def test_a_stop_gives_the_successor_the_stop_signal_and_the_head_start(box: Box) -> None:
    launch = "actor helper --detach; actor server --port 4100 --detach"
    job = box.start("--ready port --grace 10m --stop-signal QUIT -c", launch)
    server, helper = Actor("server"), Actor("helper")
    await_leader(box, job, server.pid)
    stop = box.launch("stop", job)
    server.await_event("QUIT")
    settle()
    assert helper.untouched
    server.quit()
    assert (stop.wait().code, helper.signals) == (0, ["TERM"])


def test_several_are_all_waited_for_and_a_failure_is_not_hidden(box: Box) -> None:
    job = box.start("--ready log:up -c", "actor one --detach --code 5; actor two --detach; echo up")
    one, two = Actor("one"), Actor("two")
    await_leader(box, job, one.pid)
    box.tenure("signal", job, "USR2")
    one.await_event("USR2"), two.await_event("USR2")
    one.quit()
    settle(0.5)
    assert two.signals == ["USR2"]
    two.quit()
    report = box.json("wait", job, code=5)
    assert (report["leader"]["pid"], [it["name"] for it in report["successors"]]) == (one.pid, ["one", "two"])


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_each_new_master_after_a_re_exec_succeeds_the_last(box: Box, wrapper: str) -> None:
    box.write("master.py", RE_EXEC)
    job = box.start("--ready port", *wrapped(box, wrapper, "python3 master.py"))
    for count in (1, 2, 3):
        box.await_file("masters")
        box.tenure("signal", job, "HUP")
        master = until(lambda count=count: box.await_file("masters").split()[count:], "a new master")[0]
        await_leader(box, job, int(master))


def test_a_server_below_a_wrapper_in_the_background_is_reached_through_it(box: Box) -> None:
    job = box.start("--ready port -c", f"sh -c 'sleep 0.2; {LAUNCH}; exit $?' &")
    server = Actor("server")
    box.tenure("signal", job, "HUP")
    server.await_event("HUP")
    server.quit()
    box.tenure("wait", job, code=7)


def test_explicit_leftovers_are_as_they_say(box: Box) -> None:
    script = "actor {0} --port 4100 --detach; actor {0}-launcher"
    job = box.start("--ready port --leftovers end -c", script.format("ended"))
    Actor("ended-launcher").quit()
    assert (end_of(box, job)["outcome"], Actor("ended").signals) == ("empty", ["TERM"])
    job = box.start("--ready port --leftovers keep -c", script.format("kept"))
    Actor("kept-launcher").quit()
    box.await_job_state(job, "kept")


def test_a_spared_daemon_is_spared_and_no_successor(box: Box) -> None:
    job = box.start(f"--ready port --spare sessions {LAUNCH} --detach")
    assert end_of(box, job)["outcome"] == "spared"
    assert Actor("server").untouched


@pytest.mark.parametrize("victims", ["keeper", "both"])
def test_a_successor_ends_when_its_keeper_is_killed(box: Box, victims: str) -> None:
    job = box.start(f"--ready port {LAUNCH} --detach")
    server = Actor("server")
    await_leader(box, job, server.pid)
    if victims == "both":
        box.crash(server)
        box.tenure("stop", job)
    else:
        os.kill(server.keeper, signal.SIGKILL)
    box.await_empty()
    assert (server.signals, len(starts("server"))) == (["TERM"], 1)


def test_a_recovered_report_names_the_successor(box: Box) -> None:
    job = box.start(
        "--grace 10m --ready", CHECKS[1], "-c", "setsid sh -c 'actor worker --deaf & exec actor server --code 7' &"
    )
    server, worker = Actor("server"), Actor("worker")
    await_leader(box, job, server.pid)
    server.quit()
    worker.await_event("TERM")
    box.crash(worker)
    (report,) = box.json("stop --grace 0", job)["jobs"]
    assert (report["reason"], report["leader"]["pid"]) == ("recovered", server.pid)
    assert [successor["pid"] for successor in report["successors"]] == [server.pid]


def test_the_line_of_a_stop_names_the_successor(box: Box) -> None:
    job = box.start("--ready port:4100 -- actor server --port 4100 --detach")
    pid = Actor("server").pid
    await_leader(box, job, pid)
    assert f"({pid}), which took over from its command, ended with " in box.tenure("stop", job).out
