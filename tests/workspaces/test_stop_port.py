"""`tenure stop --port`."""

import re
import shutil
import socket
from pathlib import Path

import pytest

from support import Actor, Box, settle
from support.isolation import BIN
from support.leaks import GONE

LISTEN = """
import os, socket, sys
host, name = sys.argv[1:]
server = socket.create_server((host, 4000), family=socket.AF_INET6 if ":" in host else socket.AF_INET, reuse_port=True)
server.set_inheritable(True)
os.execvp("sh", ["sh", "-c", name])
"""


def listener(host: str, script: str) -> list[str]:
    """A command that listens on port 4000 with SO_REUSEPORT, and hands the socket to a shell script."""
    return ["python3", "-c", LISTEN, host, script]


def refusal(box: Box, *untouched: Actor) -> str:
    complaint = box.tenure("stop --port 4000", code=1).complaint
    settle()
    assert all(actor.untouched for actor in untouched)
    return complaint


def first_command(complaint: str) -> str:
    command: str = re.findall(r"`tenure ([^`]+)`", complaint)[0]
    return command


def test_it_ends_the_innermost_job_of_any_workspace(box: Box) -> None:
    inner = "tenure run -w elsewhere --name web -c 'actor worker & exec actor web --port 4000'"
    box.start("--name outer -c", f"{inner} & exec actor outer")
    box.start("actor other --port 4001")
    outer, other, web, worker = map(Actor, ("outer", "other", "web", "worker"))
    assert [job["name"] for job in box.json("stop --port 4000 --dry-run")["jobs"]] == ["web"] and web.untouched
    stopped = box.json("stop --port 4000")
    assert stopped["outcome"] == "empty" and [job["name"] for job in stopped["jobs"]] == ["web"]
    assert not web.alive and not worker.alive and outer.untouched and other.untouched


def test_several_sockets_and_workers_of_one_job(box: Box) -> None:
    second = "python3 -c \"$LISTEN\" ::1 'exec actor six'"
    box.start("--", *listener("127.0.0.1", f"{second} & exec actor four --fan 3"), env={"LISTEN": LISTEN})
    four, six = Actor("four"), Actor("six")
    assert "freed" in box.tenure("stop --port 4000 --then 'echo freed'").out
    assert not four.alive and not six.alive


@pytest.mark.parametrize("second", ["127.0.0.1", "::1"])
def test_two_jobs_on_one_port_are_both_left(box: Box, second: str) -> None:
    one = box.start("--", *listener("127.0.0.1", "exec actor one"))
    two = box.start("--", *listener(second, "exec actor two"))
    complaint = refusal(box, Actor("one"), Actor("two"))
    assert f"`tenure stop {one}`" in complaint and f"`tenure stop {two}`" in complaint
    assert box.tenure("stop --port 4000 --json", code=1).error_code == "not_stopped"


def test_a_socket_that_a_job_shares_with_an_outsider(box: Box) -> None:
    box.spawn("", *listener("127.0.0.1", "tenure run actor inside & exec actor outside"))
    inside, outside = Actor("inside"), Actor("outside")
    assert f"outside (pid {outside.pid}), which is in no job" in refusal(box, inside, outside)


def test_a_process_of_no_job_is_named_with_a_command_that_ends_it(box: Box) -> None:
    box.start("actor other --port 4001")
    stranger, other = box.bystander("stranger", "--port", 4000), Actor("other")
    complaint = refusal(box, stranger, other)
    assert f"stranger (pid {stranger.pid}), which is in no job" in complaint
    assert box.tenure("stop --port 4000 --json", code=1).error_code == "no_such_job"
    assert not first_command(complaint).split()[-1].isdigit()
    box.tenure(first_command(complaint))
    assert not stranger.alive and other.untouched


@pytest.mark.parametrize("is_leak", [False, True])
def test_the_command_ends_an_orphans_other_children_only_in_a_leak_and_says_so(box: Box, is_leak: bool) -> None:
    box.run("sh -c", "(actor web --port 4000 & actor sibling; :) &", env=GONE if is_leak else {})
    web, sibling = Actor("web"), Actor("sibling")
    complaint = refusal(box, web, sibling)
    assert (f"one of the 3 processes of the leak sh (pid {web.stat.parent})" in complaint) == is_leak
    box.tenure(first_command(complaint))
    assert (web.alive, sibling.alive) == (False, not is_leak)


def test_nothing_listens(box: Box) -> None:
    assert box.tenure("stop --port 4000", code=1).complaint == "tenure: nothing listens on port 4000\n"
    job = box.start("--port 4000 actor slow")
    slow = Actor("slow")
    with socket.socket() as bound, socket.socket(type=socket.SOCK_DGRAM) as udp:
        bound.bind(("127.0.0.1", 4000))
        udp.bind(("127.0.0.1", 4000))
        assert f"has it as its $PORT: `tenure stop {job}`" in refusal(box, slow)


@pytest.mark.parametrize("wrapper", ["", "tenure run"])
def test_a_job_that_the_caller_is_inside(box: Box, wrapper: str) -> None:
    script = f"actor web --background --port 4000; {wrapper} tenure stop --port 4000 2>said; echo $? >code"
    job = box.start("-c", f"{script}; exec actor leader")
    web, leader = Actor("web"), Actor("leader")
    said = Path("said").read_text()
    assert box.await_file("code") == "1\n" and web.untouched
    assert f"web (pid {web.pid}), of job {job}, which this command is inside" in said
    box.tenure(first_command(said))
    assert not web.alive and leader.untouched


def test_a_whole_agent_is_left_and_a_job_inside_it_is_not(box: Box) -> None:
    shutil.copy(Path(BIN, "actor"), "claude")
    box.start("-c", "actor web --port 4000 & tenure run actor held --port 4001 & exec ./claude claude")
    agent, web, held = Actor("claude"), Actor("web"), Actor("held")
    complaint = refusal(box, agent, web, held)
    assert f"web (pid {web.pid})" in complaint and "a whole agent (claude)" in complaint
    box.tenure(first_command(complaint))
    box.tenure("stop --port 4001")
    assert not web.alive and not held.alive and agent.untouched


def test_an_outer_job_does_not_stand_in_for_one_that_is_not_listed(box: Box) -> None:
    box.start("-c", "TENURE_HOME=/tmp/other tenure run actor web --port 4000 & exec actor outer")
    assert "of a job that is not listed here" in refusal(box, Actor("web"), Actor("outer"))


def test_a_listener_that_cannot_be_read_stops_everything(box: Box) -> None:
    box.start("--", *listener("::1", "exec actor seen"))
    box.start("actor hidden --private --port 4000")
    assert "a process that cannot be seen" in refusal(box, Actor("seen"), Actor("hidden"))


def test_the_same_port_in_another_network_namespace(box: Box) -> None:
    job = box.start("unshare -Urn sh -c 'ip link set lo up; exec actor far --port 4000'")
    far = Actor("far")
    assert f"in another network namespace: `tenure stop {job}`" in refusal(box, far)
    box.start("actor near --port 4000")
    near = Actor("near")
    box.tenure("stop --port 4000")
    assert not near.alive and far.untouched


def test_whoever_takes_the_port_during_the_stop_is_named_and_left(box: Box) -> None:
    box.start("--grace 10m --", *listener("127.0.0.1", "exec actor old --deaf"))
    old = Actor("old")
    stop = box.launch("stop --port 4000 --then 'touch ran'")
    old.await_event("TERM")
    job = box.start("--", *listener("127.0.0.1", "exec actor new"))
    new = Actor("new")
    old.quit()
    result = stop.wait()
    assert result.code == 1 and f"port 4000 is still held by new (pid {new.pid}), of job {job}" in result.err
    assert new.untouched and not Path("ran").exists()


def test_a_crashed_job_is_recovered(box: Box) -> None:
    box.start("actor web --port 4000")
    web = Actor("web")
    box.crash(web)
    assert "recovered" in box.tenure("stop --port 4000").out and not web.alive


@pytest.mark.parametrize("words", ["0", "65536", "http", "4000 web", "4000 --all", "4000 -w ."])
def test_bad_input(box: Box, words: str) -> None:
    assert "--port" in box.tenure(f"stop --port {words}", code=2).complaint


def test_a_port_in_place_of_a_job_gets_a_hint(box: Box) -> None:
    box.start("-- actor web --port 8101")
    web = Actor("web")
    for guess in ("8101", ":8101", "localhost:8101"):
        assert box.tenure("stop", guess, code=1).complaint.endswith("use `tenure stop --port 8101`\n")
    for other in ("web", "0", "81010"):
        assert "--port" not in box.tenure("stop", other, code=1).complaint
    assert web.untouched
