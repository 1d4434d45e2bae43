"""`--if-running` and `--port`"""

import fcntl
import shutil
import socket
import urllib.request

import pytest

from support import Actor, Box, settle
from support.services import info, starts

WEB = "--name web --port auto --ready port -c 'exec actor web --port $PORT'"


def test_a_taken_name_fails_by_default(box: Box) -> None:
    box.start(WEB)
    assert box.tenure(f"start --json {WEB}", code=1).error_code == "name_taken"
    assert Actor("web").untouched


def test_starts_that_race_to_reuse_share_one_job(box: Box) -> None:
    starters = [box.launch(f"start --json --if-running reuse {WEB}") for _ in range(4)]
    answers = [starter.wait().json for starter in starters]
    assert len({(answer["job"], answer["port"]) for answer in answers}) == len(starts("web")) == 1
    assert sorted(answer["reused"] for answer in answers) == [False, True, True, True]


def test_reuse_waits_for_the_callers_check(box: Box) -> None:
    job = box.start("--name web -c 'until [ -e go ]; do sleep 0.02; done; exec actor web --port 8080'")
    again = "start --name web --if-running reuse --ready port:8080"
    assert box.tenure(f"{again} --json --ready-timeout 200ms true", code=1).error_code == "not_ready"
    starter = box.launch(f"{again} true")
    settle()
    assert starter.running
    box.write("go", "")
    assert starter.wait().out == f"{job}\n"


def test_replace_ends_the_old_job_and_keeps_its_port(box: Box) -> None:
    old = box.json(f"start {WEB}")
    new = box.json(f"start --if-running replace {WEB}")
    assert (new["port"], Actor("web").signals) == (old["port"], ["TERM"])
    assert list(box.jobs()) == [new["job"]] != [old["job"]]


def test_a_replacement_with_a_mistake_costs_nothing(box: Box) -> None:
    box.start(WEB)
    assert box.tenure(f"start --json --if-running replace -w . -C nowhere {WEB}", code=1).error_code == "bad_path"
    assert Actor("web").untouched


def test_a_job_cannot_replace_itself(box: Box) -> None:
    inside = "tenure start --name web --if-running replace -- true 2> said; echo $? > code"
    job = box.start("--name web -c", f"actor web --background; {inside}; exec sleep 60")
    assert box.await_file("code") == "2\n"
    assert f"inside job {job}, which it would replace" in box.await_file("said")
    assert Actor("web").untouched and list(box.jobs("--all")) == [job]


def test_the_port_is_the_same_again_while_it_is_free(box: Box) -> None:
    first = box.json(f"start {WEB}")
    assert info(box, first["job"])["port"] == first["port"]
    assert str(first["port"]) in box.tenure("ls").out
    box.tenure("stop web")
    box.await_empty()
    shutil.rmtree(box.state)
    assert box.json(f"start {WEB}")["port"] == first["port"]
    box.tenure("stop web")
    with socket.create_server(("127.0.0.1", first["port"])):
        assert box.json(f"start {WEB}")["port"] != first["port"]


def test_a_bare_port_check_means_the_jobs_port(box: Box) -> None:
    result = box.tenure("start --port 8080 --ready port --ready-timeout 1s actor web --port 8081", code=1)
    assert "not listening" in result.err


def fetch(port: int) -> str:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/") as answer:
        return str(answer.read().decode())


@pytest.mark.needs("node", "git")
def test_a_node_server_in_two_worktrees_at_once(box: Box) -> None:
    box.run("git init -q one")
    server = "require('http').createServer((_, r) => r.end(process.cwd())).listen(process.env.PORT, '127.0.0.1')"
    box.write("one/server.js", server)
    box.run("git -C one add .")
    box.run("git -C one -c user.name=t -c user.email=t@localhost commit -qm server")
    box.run("git -C one worktree add -q ../two")
    start = "start --json --name web --port auto --ready http://localhost/ node --watch server.js"
    one, two = (starter.wait().json for starter in [box.launch(start, cwd=tree) for tree in ("one", "two")])
    assert (fetch(one["port"]), fetch(two["port"])) == ("/tmp/work/one", "/tmp/work/two")
    box.tenure("restart web", cwd="two")
    box.tenure("stop web", cwd="one")
    assert fetch(two["port"]) == "/tmp/work/two"
    with pytest.raises(OSError, match="refused"):
        fetch(one["port"])
    box.tenure("stop web", cwd="two")
    box.await_empty()


def test_pythons_http_server(box: Box) -> None:
    box.write("index.html", "hello")
    started = box.json("start --port auto --ready port -c 'python3 -m http.server --bind 127.0.0.1 $PORT'")
    assert fetch(started["port"]) == "hello"
    box.tenure("restart", started["job"])
    assert fetch(started["port"]) == "hello"


@pytest.mark.parametrize("is_named", [False, True])
def test_starts_at_once_get_ports_of_their_own_and_leave_no_claims(box: Box, is_named: bool) -> None:
    names = [f"--name web{number}" if is_named else "" for number in range(24)]
    starters = [box.launch(f"start --json --port auto {name} sleep 100") for name in names]
    assert len({starter.wait().json["port"] for starter in starters}) == 24
    assert not list(box.state.glob("*-*.lock"))


def test_a_start_that_is_stuck_with_a_port_holds_up_no_other(box: Box) -> None:
    port = box.json(f"start {WEB}")["port"]
    box.tenure("stop web")
    with box.write(box.state / f"ports-{port}.lock", "").open() as claim:
        fcntl.flock(claim, fcntl.LOCK_EX)
        starter = box.launch(f"start --json {WEB}")
        box.start("--name other --port auto sleep 100")
        assert starter.wait().json["port"] != port
