"""`tenure serve`: starting jobs, reading them and waiting for them."""

import json
import resource
import signal
from pathlib import Path

import pytest

from support import Actor, Box, named, until
from support.rpc import Served, to_text

SCHEMA = json.loads((Path(__file__).parents[2] / "schema/rpc.json").read_text())


def test_initialize_lists_what_the_schema_and_the_manual_describe(box: Box) -> None:
    server = Served(box)
    info = server.call("initialize", from_a_newer_client=True)
    assert (info["protocol"], info["pid"]) == (1, server.process.pid)
    assert info["version"] in box.tenure("--version").out
    assert set(info["methods"]) == set(SCHEMA["methods"])
    assert {"argv", "timeout", "owner"} <= set(info["spec_fields"])
    manual = (Path(__file__).parents[2] / "docs/reference/rpc.md").read_text()
    assert [method for method in info["methods"] if f"`{method}`" not in manual] == []


def test_a_command_runs_to_completion(box: Box) -> None:
    server = Served(box)
    started = server.call("job/start", spec={"shell": "echo $$; echo err >&2; exit 3"})
    assert server.received == []
    job, leader = started["job"], {"pid": started["pid"], "code": 3, "signal": None}
    assert (server.output(job), server.output(job, "stderr")) == (b"%d\n" % started["pid"], b"err\n")
    waited = server.call("job/wait", job=job)
    assert waited == {"job": job, "leader": leader, "report": box.json("wait", job, code=3)}
    assert server.notification("job/ended", job) == {"job": job, "report": waited["report"]}
    assert [message["method"] for message in server.received] == ["job/exited", "job/ended"]
    assert server.notification("job/exited", job) == {"job": job, "leader": leader}


def test_bytes_that_are_not_utf8_go_both_ways(box: Box) -> None:
    server = Served(box)
    job = server.call("job/start", spec={"argv": ["printf", "%s", to_text(b"caf\xe9")]})["job"]
    assert server.output(job) == b"caf\xe9"


def test_a_cut_is_counted(box: Box) -> None:
    server = Served(box)
    job = server.start("seq 100000", log_size="8K")
    server.call("job/wait", job=job)
    output = server.call("job/read", job=job)
    whole = box.run("seq 100000").out
    assert 0 < output["dropped_bytes"] < len(whole) == output["cursor"]
    assert output["chunks"] == [{"stream": "stdout", "data": whole[output["dropped_bytes"] :]}]


def test_a_read_waits_for_output_and_gives_up_without_an_error(box: Box) -> None:
    server = Served(box)
    job = server.start("exec actor talker")
    talker = Actor("talker")
    nothing = {"chunks": [], "cursor": 0, "dropped_bytes": 0, "closed": False}
    assert server.call("job/read", job=job) == server.call("job/read", job=job, wait="50ms") == nothing
    read = server.send("job/read", job=job, wait="10m")
    server.sync()
    talker.speak()
    assert server.result(read)["chunks"] == [{"stream": "stdout", "data": "talker speaks\n"}]


def test_last_lines_plain_and_a_bound(box: Box) -> None:
    server = Served(box)
    job = server.start(r"printf 'one\ntwo\n\033[1mthree\033[0m\n'")
    server.call("job/wait", job=job)
    assert server.call("job/read", job=job, lines=2, plain=True)["chunks"][0]["data"] == "two\nthree\n"
    assert server.call("job/read", job=job, max_bytes=2, after=1)["chunks"][0]["data"] == "ne"


def test_the_leaders_exit_comes_before_the_end(box: Box) -> None:
    server = Served(box)
    job = server.start("actor child --background; exit 7", leftovers="wait")
    end = server.send("job/wait", job=job)
    exited = server.call("job/wait", job=job, **{"for": "exit"})
    assert (exited["leader"]["code"], exited["report"]) == (7, None)
    assert server.notification("job/exited", job)["leader"]["code"] == 7
    assert server.fail("job/wait", job=job, timeout="20ms") == ("timeout", f"timed out waiting for job {job} (end)")
    Actor("child").quit()
    assert server.result(end)["report"]["outcome"] == "empty"


def test_a_timeout_is_data(box: Box) -> None:
    server = Served(box)
    job = server.start("sleep 100", timeout=0.05)
    assert server.call("job/wait", job=job)["report"]["cause"] == "timeout"


def test_signal_and_stop(box: Box) -> None:
    server = Served(box)
    job = server.start("actor daemon --detach; exec actor leader", grace="10m")
    server.start("exec actor neighbour")
    leader = Actor("leader")
    assert server.call("job/signal", job=job, signal="USR1") == {}
    leader.await_event("USR1")
    for _ in range(2):
        stopped = server.call("job/stop", job=job)
        assert (stopped["success"], stopped["outcome"], stopped["jobs"][0]["cause"]) == (True, "empty", "stop")
    assert (leader.signals, Actor("daemon").signals) == (["USR1", "TERM"], ["TERM"])
    assert Actor("neighbour").untouched
    assert server.fail("job/signal", job=job, signal=15)[0] == "not_running"


def test_a_job_with_no_owner_is_found_again_by_name(box: Box) -> None:
    first = Served(box)
    job = first.start("exec actor web", owner="none", workspace="site", name="web")
    web = Actor("web")
    first.process.signal(signal.SIGKILL)
    first.process.wait()
    second = Served(box)
    (found,) = second.call("job/list", job="web", workspace="site")["jobs"]
    assert (found["job"], found["processes"][0]["pid"], web.untouched) == (job, web.pid, True)
    assert [info["job"] for info in second.call("job/list")["jobs"]] == [job]
    assert second.fail("job/list", job="web", workspace="other")[0] == "no_such_job"
    assert second.call("job/stop", job="web", workspace="site")["success"]
    assert second.call("job/list")["jobs"] == []
    assert second.call("job/list", all=True)["jobs"][0]["state"] == "ended"


@pytest.mark.parametrize(
    ("spec", "code", "cause"),
    [
        ({"argv": ["no-such-program"]}, "not_found", "no-such-program"),
        ({"argv": ["/etc/passwd"]}, "not_executable", "/etc/passwd"),
        ({"argv": ["true"], "cwd": "/nowhere"}, "bad_path", "/nowhere"),
        ({"argv": ["true"], "owner": "pid:999999"}, "bad_owner", "dead"),
        ({"argv": ["true"], "graze": 1}, "bad_spec", "unknown field `graze`"),
        ({"argv": ["true"], "owner": "fd:0"}, "bad_spec", "the owner fd:0"),
        ({"argv": ["true"], "owner": ["pid:1", "parent"]}, "bad_spec", "the owner parent"),
        ({"argv": ["true"], "report": "fd:1"}, "bad_spec", "report and events"),
        ({"argv": ["true"], "events": "/dev/stdout"}, "bad_spec", "report and events"),
        ({}, "usage", "no command"),
    ],
)
def test_a_start_that_fails_says_why(box: Box, spec: object, code: str, cause: str) -> None:
    server = Served(box)
    said = server.fail("job/start", spec=spec)
    assert said[0] == code and cause in said[1]
    box.await_empty(but=[server.process])


def test_a_command_inherits_nothing_of_the_servers(box: Box) -> None:
    def lower_limit() -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (777, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    look = "ulimit -n; grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; cat"
    server = Served(box, before_exec=lower_limit)
    assert server.output(server.start(look)).decode() == box.run("sh -c", look, before_exec=lower_limit).out


def test_a_crashed_job_is_told_at_once_and_recovered_at_the_close(box: Box) -> None:
    server = Served(box)
    job = server.start("exec actor orphan")
    orphan = Actor("orphan")
    wait = server.send("job/wait", job=job)
    server.sync()
    box.crash(orphan)
    assert server.result(wait)["report"]["outcome"] == "unverified"
    server.close()
    assert (server.process.wait().code, orphan.alive) == (0, False)


def test_a_state_directory_that_is_made_anew(box: Box) -> None:
    server = Served(box)
    for word in ("before", "after"):
        assert server.output(server.start(f"sleep 0.1; echo {word}")) == f"{word}\n".encode()
        until(lambda: not named("tenure-guard"), "the job's processes to go")
        box.run("rm -r", box.state)


# Idempotency keys.

COUNTED = {"shell": "echo ran >> runs"}


def test_retries_side_by_side_and_later_start_once(box: Box) -> None:
    servers = [Served(box), Served(box)]
    tries = [(server, server.send("job/start", spec=COUNTED, key="k/../1")) for server in servers * 10]
    first, *others = [server.result(request) for server, request in tries]
    assert others == [first] * 19
    servers[0].call("job/wait", job=first["job"])
    late = Served(box)
    assert late.call("job/start", spec=COUNTED, key="k/../1") == first
    assert late.notification("job/ended", first["job"])["report"]["leader"]["code"] == 0
    assert (box.await_file("runs"), list(box.jobs("--all"))) == ("ran\n", [first["job"]])


def test_a_key_with_another_spec_is_refused(box: Box) -> None:
    server = Served(box)
    server.call("job/start", spec=COUNTED, key="k")
    assert server.fail("job/start", spec={"shell": "true"}, key="k")[0] == "key_reused"
    assert server.fail("job/start", spec=COUNTED, key="k" * 101) == ("usage", "key must be 1 to 100 bytes")
    assert len(box.jobs("--all")) == 1


def test_a_start_that_never_ran_frees_its_key(box: Box) -> None:
    server = Served(box)
    assert server.fail("job/start", spec={"argv": ["./later"]}, key="k")[0] == "not_found"
    box.write("later", "#!/bin/sh\necho here", 0o755)
    assert server.output(server.call("job/start", spec={"argv": ["./later"]}, key="k")["job"]) == b"here\n"


def test_a_retry_does_not_make_its_connection_the_owner(box: Box) -> None:
    owner, other, spec = Served(box), Served(box), {"argv": ["actor", "worker"]}
    assert owner.call("job/start", spec=spec, key="k") == other.call("job/start", spec=spec, key="k")
    worker = Actor("worker")
    other.close()
    assert (other.process.wait().code, worker.untouched) == (0, True)


# Workspaces.


def test_a_barrier_stands_until_it_is_released_or_its_connection_closes(box: Box) -> None:
    server, other = Served(box), Served(box)
    server.start("exec actor inside", workspace="w")
    server.start("exec actor outside", workspace="sibling")
    inside, outside = Actor("inside"), Actor("outside")
    stopped = server.call("workspace/stop", workspace="w", keep_barrier=True)
    assert (stopped["success"], len(stopped["jobs"]), inside.alive, outside.untouched) == (True, 1, False, True)
    assert other.fail("job/start", spec={"shell": "true", "workspace": "w"})[0] == "stopping"
    for _ in range(2):
        assert server.call("barrier/release", barrier=stopped["barrier"]) == {}
    other.start("true", workspace="w")
    assert server.call("workspace/stop", workspace="w")["barrier"] is None
    other.start("true", workspace="w")
    server.call("workspace/stop", workspace="w", keep_barrier=True)
    server.close()
    server.process.wait()
    other.start("true", workspace="w")


def test_too_many_barriers_are_refused_before_anything_is_stopped(box: Box) -> None:
    server = Served(box)
    for number in range(64):
        server.call("workspace/stop", workspace=f"w{number}", keep_barrier=True)
    server.start("exec actor worker", workspace="last")
    assert server.fail("workspace/stop", workspace="last", keep_barrier=True)[0] == "busy"
    assert Actor("worker").untouched


@pytest.mark.parametrize(
    "target", [{}, {"all": False}, {"workspace": ""}, {"under": ""}, {"workspace": "w", "all": True}]
)
def test_a_stop_needs_one_target(box: Box, target: dict[str, object]) -> None:
    server = Served(box)
    server.start("exec actor worker", workspace="w")
    worker = Actor("worker")
    assert server.fail("workspace/stop", **target)[0] == "usage"
    assert worker.untouched


def test_sweep_ends_strays_only_when_told_to(box: Box) -> None:
    place = box.mkdir("place")
    stray, server = box.bystander("stray", cwd=place), Served(box)
    (found,) = server.call("workspace/sweep", directory=str(place))["strays"]
    assert (found["pid"], stray.untouched) == (stray.pid, True)
    assert server.call("workspace/sweep", directory=str(place), kill=True)["strays"][0]["outcome"] == "empty"
    assert stray.signals == ["TERM"]


@pytest.mark.needs("git")
def test_a_worktree_is_removed_and_its_occupant_left(box: Box) -> None:
    box.write(box.home / ".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
    box.run("sh -ec 'git init -q; git commit -q --allow-empty -m first; git worktree add -qd ../tree'")
    occupant, server = box.bystander("occupant", cwd="/tmp/tree"), Served(box)
    server.start("exec actor worker", cwd="/tmp/tree")
    worker = Actor("worker")
    assert (server.fail("worktree/remove", path="/tmp/tree")[0], worker.untouched) == ("occupied", True)
    removed = server.call("worktree/remove", path="/tmp/tree", occupants="leave")
    assert (removed["removed"], [stray["pid"] for stray in removed["strays"]]) == ("/tmp/tree", [occupant.pid])
    assert (Path("/tmp/tree").exists(), worker.alive, occupant.untouched) == (False, False, True)
