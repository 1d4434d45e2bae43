"""`find`, against real processes. Races are played in the Rust tests, on a made-up tree."""

import os
import shutil
import socket
from pathlib import Path

import pytest

from support import Actor, Box, await_state, named, until
from support.foreign import find, gateway, token
from support.isolation import BIN, mount

ABSENT: tuple[str, str, list[int]] = ("absent", "no_match", [])


def oddity(box: Box, kind: str, *words: str) -> int:
    box.spawn("oddity", kind, "odd", *words)
    return int(box.await_file("odd"))


def test_one_match_is_described(box: Box) -> None:
    web = box.bystander("web", b"caf\xff", "", "two words")
    answer = box.json("find --argv-contains web")
    (process,) = answer["processes"]
    assert (answer["result"], answer["reason"]) == ("found", None)
    assert process["argv"] == ["actor", "web", {"base64": "Y2Fm/w=="}, "", "two words"]
    assert (process["pid"], process["ppid"], process["uid"]) == (web.pid, os.getpid(), box.user.uid)
    assert process["start_ticks"] == int(Path(f"/proc/{web.pid}/stat").read_text().split()[21])
    assert process["job"] is None
    assert process["token"] == token(box, web.pid)
    assert process["token"] in box.tenure("find --argv-contains web").out
    assert web.untouched


def test_every_selector_must_hold(box: Box) -> None:
    web, other = box.bystander("web", "--port", 8080), box.bystander("other")
    right = {"pid": web.pid, "port": 8080, "argv-contains": "'web --port'", "exe": BIN / "actor"}
    right |= {"uid": box.user.uid, "parent": token(box, os.getpid())}
    wrong = {"pid": other.pid, "argv-contains": "other", "exe": "sleep", "uid": 1, "parent": other.pid}

    def flags(values: dict[str, object]) -> str:
        return " ".join(f"--{name} {value}" for name, value in values.items())

    assert find(box, flags(right)) == ("found", None, [web.pid])
    for name, value in wrong.items():
        assert find(box, flags(right | {name: value})) == ABSENT, name
    assert find(box, flags(right | {"port": 8081})) == ("absent", "no_listener", [])


def test_two_matches_are_ambiguous(box: Box) -> None:
    pids = [box.bystander(name).pid for name in ("web-1", "web-2")]
    assert find(box, "--argv-contains web") == ("ambiguous", "several_matches", pids)
    assert "ambiguous: 2 processes match" in box.tenure("find -q --argv-contains web", code=1).complaint


def test_a_match_far_into_a_long_command_line(box: Box) -> None:
    web = box.bystander("web", *["x" * 100_000] * 5, "needle")
    assert find(box, "--argv-contains needle") == ("found", None, [web.pid])


def test_a_stable_zombie_is_ignored(box: Box) -> None:
    zombie = oddity(box, "zombie")
    assert find(box, "--argv-contains gateway") == ABSENT
    assert find(box, "--pid", zombie) == ABSENT


def test_a_zombie_leader_with_live_threads_is_alive(box: Box) -> None:
    pid = oddity(box, "zombie-leader", "gateway")
    await_state(pid, "Z")
    for selector in ("--argv-contains gateway", "--exe oddity", f"--pid {pid}"):
        assert find(box, selector) == ("found", None, [pid]), selector
    assert box.json("stop --process", token(box, pid))["signal"] == "TERM"
    assert find(box, "--pid", pid) == ABSENT


def test_a_live_process_with_no_command_line_is_never_absent(box: Box) -> None:
    pid = oddity(box, "blank", "gateway")
    assert find(box, "--argv-contains gateway") == ("unknown", "empty_argv", [])
    assert f"oddity (pid {pid})" in box.tenure("find --argv-contains gateway", code=1).complaint
    assert find(box, "--argv-contains gateway --exe actor") == ABSENT


def test_an_unreadable_candidate_is_never_absent(box: Box) -> None:
    box.bystander("secretive", "--private")
    assert find(box, "--exe actor") == ("unknown", "unreadable", [])
    assert find(box, "--exe actor --argv-contains gateway") == ABSENT


@pytest.mark.root
def test_exe_looks_among_the_users_own_processes_unless_told(box: Box) -> None:
    theirs = box.bystander("theirs", as_root=True)
    assert find(box, "--exe actor") == ABSENT
    assert find(box, "--exe actor --uid 0") == ("unknown", "unreadable", [])
    assert find(box, "--exe actor", as_root=True) == ("found", None, [theirs.pid])


def test_exe_follows_links_and_outlasts_an_upgrade(box: Box) -> None:
    for name in ("web-1.0", "web-1.0 (deleted)"):
        shutil.copy(BIN / "actor", name)
    Path("web").symlink_to("web-1.0")
    box.spawn("./web real")
    box.spawn("'./web-1.0 (deleted)' decoy")
    found = ("found", None, [Actor("real").pid])
    Actor("decoy")
    assert find(box, "--exe web", env={"PATH": f"{box.dir}:{BIN}"}) == found
    Path("web-1.0").unlink()
    for exe in ("./web", "web-1.0", box.dir / "web-1.0"):
        assert find(box, "--exe", exe) == found, exe


def test_a_pattern_skips_tenure_and_the_caller_and_names_the_job(box: Box) -> None:
    front = box.launch("run -- tenure run --name inner -- actor gateway")
    member = Actor("gateway")
    (process,) = box.run("sh -c", "tenure find --json --argv-contains gateway; true").json["processes"]
    assert process["pid"] == member.pid
    assert box.jobs()[process["job"]]["name"] == "inner"
    assert find(box, "--argv-contains tenure") == ABSENT
    assert find(box, "--pid", front.pid) == ("found", None, [front.pid])


def test_a_port_is_unknown_only_if_its_holder_cannot_be_read(box: Box) -> None:
    box.bystander("secretive", "--private", "--port", 8081)
    web = box.bystander("web", "--port", 8080)
    assert find(box, "--port 8080") == ("found", None, [web.pid])
    assert find(box, "--port 8081") == ("unknown", "holder_unreadable", [])
    assert find(box, "--port 8082") == ("absent", "no_listener", [])
    with socket.create_connection(("127.0.0.1", 8080)) as client:
        assert find(box, "--port", client.getsockname()[1]) == ("absent", "no_listener", [])


@pytest.mark.root
@pytest.mark.needs("python3")
def test_an_unreadable_process_that_shares_a_listener_is_never_absent(box: Box) -> None:
    """As with a master that is root's, and a worker that is ours."""
    script = f"""import os, socket
listener = socket.create_server(("127.0.0.1", 8080))
listener.set_inheritable(True)
if os.fork():
    os.execvp("actor", ["actor", "master"])
os.setgid({box.user.gid})
os.setuid({box.user.uid})
os.execvp("actor", ["actor", "worker"])
"""
    box.spawn("python3", box.write("share.py", script), as_root=True)
    master, worker = Actor("master"), Actor("worker")
    assert find(box, "--port 8080") == ("found", None, [worker.pid])
    for selector in (f"--pid {master.pid}", "--argv-contains master"):
        assert find(box, f"--port 8080 {selector}") == ("unknown", "unreadable", []), selector
    assert find(box, "--port 8080 --argv-contains gateway") == ABSENT
    mount("proc", "/proc", "proc", options="hidepid=2")
    assert find(box, "--port 8080 --argv-contains master") == ("unknown", "hidden", [])
    assert find(box, "--port 8080") == ("found", None, [worker.pid])
    assert find(box, "--port 8081") == ("absent", "no_listener", [])


@pytest.mark.needs("python3")
@pytest.mark.parametrize("sandbox", ["", "without sockets EPERM"])
def test_a_port_on_ipv6(box: Box, sandbox: str) -> None:
    pid = gateway(box, "web", "--host ::1")
    assert box.run(f"{sandbox} tenure find --port 8080 --json").json["processes"][0]["pid"] == pid


def test_a_parent_that_has_gone_has_no_children(box: Box) -> None:
    parent = box.bystander("parent", "--fan", 1)
    (child,) = until(lambda: named("extra"), "the child")
    selector = f"--parent {token(box, parent.pid)}"
    assert find(box, selector) == ("found", None, [child])
    parent.quit()
    assert find(box, selector) == ("absent", "parent_gone", [])


def test_a_process_that_forks_and_exits_at_full_speed_is_never_absent(box: Box) -> None:
    box.bystander("hopper", "--hop")
    for _ in range(5):
        assert find(box, "--argv-contains hopper")[0] != "absent"


def test_unrelated_churn_does_not_spoil_an_answer(box: Box) -> None:
    web = box.bystander("web")
    box.spawn("sh -c", "i=0; while [ $((i += 1)) -lt 100000 ]; do /bin/true; done")
    for _ in range(10):
        assert find(box, "--argv-contains web") == ("found", None, [web.pid])
        assert find(box, "--argv-contains gateway") == ABSENT


@pytest.mark.root
@pytest.mark.parametrize("level", [1, 2])
def test_what_proc_hides_is_never_absent(box: Box, level: int) -> None:
    theirs, ours = box.bystander("theirs", as_root=True), box.bystander("ours")
    mount("proc", "/proc", "proc", options=f"hidepid={level}")
    assert find(box, "--argv-contains theirs") == ("unknown", "hidden", [])
    assert find(box, "--pid", theirs.pid) == ("unknown", "hidden" if level == 2 else "unreadable", [])
    assert find(box, "--pid 30000") == ABSENT
    assert find(box, "--argv-contains ours --uid", box.user.uid) == ("found", None, [ours.pid])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "a selector is needed"),
        ("--argv-contains ''", "would match every process"),
        ("--exe ''", "--exe is empty"),
        ("--pid 0", "--pid must be from 1"),
        ("--pid 4294967295", "--pid must be from 1"),
        ("--port 0", "--port must be from 1"),
        ("--port 65536", "65536"),
        ("--parent 0", "expected a pid, or a whole token"),
        ("--parent p1.x", "expected a pid, or a whole token"),
    ],
)
def test_bad_selectors_are_refused(box: Box, words: str, cause: str) -> None:
    assert cause in box.tenure(f"find {words}", code=2).complaint
