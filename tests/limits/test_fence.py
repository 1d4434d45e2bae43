"""`--fence-signals`. The broad kills in here reach at most the test's own PID namespace."""

import json
import signal
from pathlib import Path

import pytest

from support import Actor, Box, await_state
from support.fence import CAN_FENCE, fenced


def test_a_machine_without_landlock_fails_the_start(box: Box) -> None:
    prefix = "without landlock ENOSYS" if CAN_FENCE else ""
    said = box.run(f"{prefix} tenure run --fence-signals touch ran", code=125).complaint
    assert "cannot use --fence-signals" in said
    assert "Linux 6.12" in said
    assert not Path("ran").exists()
    checks = box.run(f"{prefix} tenure doctor --json").json["checks"]
    assert [check["ok"] for check in checks if check["name"] == "fence"] == [False]


@fenced
@pytest.mark.needs("pkill")
@pytest.mark.parametrize("attack", ["pkill -KILL node", "kill -9 -1"])
def test_a_broad_kill_reaches_only_the_job(box: Box, attack: str) -> None:
    outsider = box.bystander("node")
    script = f"actor node-inside --detach; {attack}; exec actor leader"
    front = box.launch("run --fence-signals --report report -c", script)
    inside, leader = Actor("node-inside"), Actor("leader")
    inside.await_gone()
    leader.quit()
    assert (front.wait().code, box.report()["cause"], outsider.untouched) == (0, "exit", True)


@fenced
def test_a_kill_of_the_callers_group_stays_inside(box: Box) -> None:
    script = "actor peer --background; tenure run --fence-signals -c 'kill -TERM 0'; echo $?"
    assert (box.run("sh -c", script).out, Actor("peer").untouched) == ("143\n", True)


@fenced
def test_the_fence_holds_after_a_restart_and_not_for_the_hook(box: Box) -> None:
    outsider = box.bystander()
    script = f"kill -USR1 {outsider.pid}; test -e again && exec actor second; touch again; exec actor first"
    job = box.start("--fence-signals --on-end", f"kill -USR2 {outsider.pid}", "-c", script)
    Actor("first")
    box.tenure("restart", job)
    second = Actor("second")
    assert "NoNewPrivs:\t1" in Path(f"/proc/{second.pid}/status").read_text()
    box.tenure("stop", job)
    outsider.await_event("USR2")
    assert (outsider.signals, second.signals) == (["USR2"], ["TERM"])


@fenced
def test_a_nested_job_works_and_a_nested_fence_is_tighter(box: Box) -> None:
    script = """
        actor outer --detach
        tenure run --fence-signals pkill outer
        tenure start --name inner actor inner >/dev/null
        until grep -q ^inner /tmp/journal; do sleep 0.01; done
        tenure stop inner --json >stopped
        exec actor leader
    """
    box.launch("run --fence-signals -c", script)
    Actor("leader")
    assert json.loads(Path("stopped").read_text())["outcome"] == "empty"
    assert (Actor("inner").signals, Actor("outer").untouched) == (["TERM"], True)


@fenced
def test_stop_from_inside_works_by_name_on_any_live_job(box: Box) -> None:
    box.start("--name other actor other")
    other = Actor("other")
    assert box.tenure("run --fence-signals tenure stop other --json").json["outcome"] == "empty"
    assert other.signals == ["TERM"]
    box.tenure("run --fence-signals --name own --report report tenure stop own", code=-signal.SIGTERM)
    assert (box.report()["cause"], box.report()["outcome"]) == ("stop", "empty")


@fenced
def test_recovery_from_inside_reports_survivors_and_keeps_the_record(box: Box) -> None:
    job = box.start("--grace 0 --kill-wait 100ms actor leader")
    leader = Actor("leader")
    box.crash(leader)
    (report,) = box.tenure("run --fence-signals tenure gc --json", code=1).json["jobs"]
    assert (report["outcome"], report["ended"]) == ("survivors", [])
    assert [(one["pid"], one["reason"]) for one in report["survivors"]] == [(leader.pid, "permission_denied")]
    assert (leader.untouched, box.jobs()[job]["state"]) == (True, "crashed")


@fenced
def test_sweep_from_inside_says_what_it_could_not_see(box: Box) -> None:
    outsider = box.bystander(cwd=box.mkdir("tree"))
    swept = box.tenure("run --fence-signals tenure sweep tree --kill --json").json
    assert (swept["strays"], swept["unreadable"], outsider.untouched) == ([], 1, True)


@fenced
@pytest.mark.needs("git")
def test_worktree_remove_from_inside_does_not_take_blindness_for_emptiness(box: Box) -> None:
    box.run(
        "sh -ec 'git init -q; git -c user.name=A -c user.email=a@b commit -qm a --allow-empty; git worktree add -qd t'"
    )
    outsider, inside = box.bystander(cwd=Path("t")), "run --fence-signals tenure worktree remove ./t --occupants"
    for occupants in ("refuse", "end"):
        assert "a signal fence hides its occupants" in box.tenure(inside, occupants, code=1).complaint
    assert Path("t").exists()
    box.tenure(inside, "leave")
    assert (Path("t").exists(), outsider.untouched) == (False, True)


@fenced
def test_stop_process_and_replace_from_inside_fail_and_say_why(box: Box) -> None:
    box.spawn("sh -c", "actor server --port 4000; exec actor parent")
    server = Actor("server")
    (found,) = box.json("find --pid", server.pid)["processes"]
    stopped = box.tenure("run --fence-signals tenure stop --json --process", found["token"], code=1).json
    assert (stopped["outcome"], stopped["reason"]) == ("survivors", "permission_denied")
    assert "signal fence" in stopped["detail"]
    replaced = box.tenure("run --fence-signals tenure replace --json --ready port:4000 --pid", server.pid, code=1).json
    assert (replaced["result"], server.untouched) == ("failed", True)


@fenced
def test_the_terminals_job_control_passes_the_fence(box: Box) -> None:
    shell = box.shell()
    shell.send("tenure run --fence-signals -c 'echo $$ >pid; exec cat'\n")
    leader = int(box.await_file("pid"))
    shell.send("\x1a")
    shell.expect("Stopped")
    shell.expect("ready> ")
    await_state(leader, "T")
    shell.send("fg\n")
    await_state(leader, "S")
    shell.send("\x03")
    shell.expect("ready> ")
    shell.send("tenure run --fence-signals -c 'kill -TSTP 0; echo re$((1+1))sumed'\n")
    shell.expect("Stopped")
    shell.send("fg\n")
    shell.expect("re2sumed")
