"""`pause` and `resume`"""

import os
import signal

import pytest

from support import Actor, Box, await_state, process_table, settle, until
from support.services import await_start, contents, end_of, info, screen, start_bash, starts, type_line


def states(*actors: Actor) -> str:
    return "".join(actor.stat.state for actor in actors)


def test_every_member_is_frozen_when_pause_returns(box: Box) -> None:
    job = box.start("-c 'actor daemon --detach --fan 5; for i in $(seq 3000); do /bin/true; done & exec actor web'")
    web, bystander = Actor("web"), box.bystander()
    assert box.json("pause", job)["jobs"] == [job]
    members = [p for p in process_table().values() if not p.name.startswith("tenure") and p.pid != bystander.pid]
    assert len(members) >= 7
    assert {member.state for member in members} <= set("TZD")
    assert (info(box, job)["state"], bystander.stat.state != "T") == ("paused", True)
    box.tenure("resume", job)
    assert "T" not in states(web, Actor("daemon"))
    assert info(box, job)["state"] == "running"


def test_a_member_that_was_stopped_before_stays_so(box: Box) -> None:
    job = box.start("-c 'actor held --detach; exec actor web'")
    held, web = Actor("held"), Actor("web")
    os.kill(held.pid, signal.SIGSTOP)
    await_state(held.pid, "T")
    for command in ("pause", "pause", "resume"):
        box.tenure(command, job)
    assert (states(held), states(web) != "T") == ("T", True)


def test_a_workspace_is_paused_and_no_other(box: Box) -> None:
    jobs = {box.start(f"-w here actor {name}") for name in "ab"}
    box.start("-w there actor c")
    a, b, c = map(Actor, "abc")
    assert set(box.json("pause -w here")["jobs"]) == jobs
    assert (states(a, b), states(c) != "T") == ("TT", True)
    box.tenure("resume -w here")
    assert "T" not in states(a, b)


def test_a_paused_job_is_stopped_politely(box: Box) -> None:
    job = box.start("--grace 10m -c 'actor daemon --detach; exec actor web'")
    web = Actor("web")
    box.tenure("pause", job)
    box.tenure("stop", job)
    assert web.signals == Actor("daemon").signals == ["TERM"]


def test_end_after_ends_only_a_job_that_is_not_resumed(box: Box) -> None:
    left, resumed = box.start("actor left"), box.start("actor resumed")
    Actor("left"), Actor("resumed")
    box.tenure("pause --end-after 3s", resumed)
    box.tenure("resume", resumed)
    box.tenure("pause --end-after 3s", left)
    assert end_of(box, left)["cause"] == "timeout"
    assert Actor("resumed").untouched


def test_a_frozen_job_is_neither_unhealthy_nor_idle(box: Box) -> None:
    script = "for i in $(seq 2000); do echo beat; sleep 0.05; done"
    job = box.start("--health log:beat --health-interval 500ms --idle-timeout 2s -c", script)
    box.tenure("pause", job)
    settle(2.5)
    box.tenure("resume", job)
    settle()
    assert info(box, job)["state"] == "running"


def test_a_pause_holds_a_restart_back(box: Box) -> None:
    job = box.start("--restart always --restart-delay 2s actor web")
    Actor("web").quit()
    box.await_job_state(job, "backoff")
    box.tenure("pause", job)
    assert info(box, job)["state"] == "paused"
    settle(2.5)
    assert len(starts("web")) == 1
    box.tenure("resume", job)
    await_start("web", 2)


def test_a_job_that_is_killed_while_paused_restarts_only_when_resumed(box: Box) -> None:
    job = box.start("--restart always --restart-delay 0 actor web")
    web = Actor("web")
    box.tenure("pause", job)
    os.kill(web.pid, signal.SIGKILL)
    settle(0.5)
    assert len(starts("web")) == 1
    box.tenure("resume", job)
    await_start("web", 2)
    box.await_job_state(job, "running")


def test_restart_ends_a_pause(box: Box) -> None:
    job = box.start("--grace 10m actor web")
    Actor("web")
    box.tenure("pause", job)
    assert box.json("restart", job)["state"] == "running"


def test_a_stopping_job_is_not_said_to_be_paused(box: Box) -> None:
    job = box.start("--grace 10m actor web --deaf")
    web = Actor("web")
    box.launch("stop", job)
    web.await_event("TERM")
    assert "it is stopping" in box.tenure("pause", job, code=1).complaint
    assert box.json("pause -w .")["jobs"] == []


@pytest.mark.parametrize("inner", ["run", "start", "start --pty"])
def test_a_nested_job_freezes_and_thaws_with_the_outer_one(box: Box, inner: str) -> None:
    job = box.start("-c", f"tenure {inner} actor inner & exec actor outer")
    members = Actor("inner"), Actor("outer")
    box.tenure("pause -w .")
    settle()
    assert states(*members) == "TT"
    box.tenure("resume", job)
    settle()
    assert "T" not in {process.state for process in process_table().values()}
    assert all(member.untouched for member in members)


def test_resuming_a_workspace_reaches_a_nested_job_with_a_pause_of_its_own(box: Box) -> None:
    outer = box.start("-c 'tenure start --name inner actor inner; exec actor outer'")
    members = Actor("inner"), Actor("outer")
    box.tenure("pause inner")
    box.tenure("pause", outer)
    box.tenure("resume -w .")
    assert "T" not in states(*members)


def test_a_job_control_shell_does_not_notice(box: Box) -> None:
    job = start_bash(box)
    type_line(box, job, "actor behind & cat > typed")
    behind = Actor("behind")
    for count in range(1, 6):
        box.tenure("pause", job)
        type_line(box, job, "x")
        box.tenure("resume", job)
        until(lambda n=count: contents("typed") == "x\n" * n, "cat to get the line")  # type: ignore[misc]
    box.tenure("send --eof", job)
    type_line(box, job, "jobs")
    assert "Stopped" not in screen(box, job, "Running")
    assert behind.untouched


def test_a_foreground_job_needs_its_own_session(box: Box) -> None:
    box.launch("run --name shares actor shares")
    box.launch("run --name own --new-session actor own")
    shares, own = Actor("shares"), Actor("own")
    assert "no session of its own" in box.tenure("pause -w .", code=1).complaint
    assert "T" not in states(shares, own)
    box.tenure("pause own")
    assert states(own) == "T"


def test_a_job_cannot_pause_itself(box: Box) -> None:
    job = box.start("-c 'tenure pause $TENURE_JOB'")
    box.tenure("wait", job, code=2)
    assert "would be frozen with it" in box.tenure("logs --json", job).out
