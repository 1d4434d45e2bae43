"""`--on-end`: a command that runs after the job."""

import json
import os
import signal
from pathlib import Path

import pytest

from support import Actor, Box, settle
from support.tracing import seize

HOOK = "--on-end 'echo ran >> /tmp/work/hook'"


def runs() -> int:
    return len(Path("hook").read_text().splitlines()) if Path("hook").exists() else 0


def test_after_the_ladder_and_the_report_and_before_the_return(box: Box) -> None:
    front = box.launch("run --report report --on-end 'actor hook' actor member --detach --slow 100")
    hook = Actor("hook")
    assert not Actor("member").alive
    assert json.loads(Path("report").read_text())["outcome"] == "empty"
    settle()
    assert front.running
    hook.quit()
    assert front.wait().code == 0


@pytest.mark.parametrize("hook", ["exit 9", "true", "kill -9 $$", "absent"])
@pytest.mark.parametrize("code", [0, 3])
def test_it_never_changes_the_exit_code(box: Box, hook: str, code: int) -> None:
    box.tenure("run --on-end", f"echo ran >> hook; {hook}", "-c", f"exit {code}", code=code)
    assert runs() == 1


@pytest.mark.parametrize("words", ["run", "start"])
@pytest.mark.parametrize("ending", ["stop", "term", "keeper killed", "guard killed"])
def test_it_runs_once_however_the_job_ends(box: Box, words: str, ending: str) -> None:
    box.launch(f"{words} -w w {HOOK} actor leader")
    leader = Actor("leader")
    if ending == "stop":
        box.tenure("stop -w w")
    elif ending == "term":
        os.kill(leader.guard, signal.SIGTERM)
    else:
        os.kill(leader.keeper if ending == "keeper killed" else leader.guard, signal.SIGKILL)
    box.await_empty()
    assert runs() == 1


def test_it_runs_after_a_timeout(box: Box) -> None:
    box.tenure(f"run {HOOK} --timeout 100ms sleep 100", code=124)
    assert runs() == 1


def test_a_keeper_killed_during_the_hook_does_not_cause_a_second(box: Box) -> None:
    box.start("--on-end 'echo ran >> hook; exec actor hook' actor leader")
    leader = Actor("leader")
    keeper = leader.keeper
    leader.quit()
    Actor("hook")
    os.kill(keeper, signal.SIGKILL)
    box.await_empty()
    assert runs() == 1


def test_what_the_hook_leaves_is_ended(box: Box) -> None:
    box.tenure("run --on-end 'actor daemon --detach' true")
    assert not Actor("daemon").alive
    box.await_empty()


def test_a_hook_that_hangs_is_ended(box: Box) -> None:
    box.tenure("run --on-end 'echo ran >> hook; setsid sleep 100 & sleep 100' --on-end-timeout 1s -c 'exit 4'", code=4)
    assert runs() == 1
    box.await_empty()


def test_an_outer_deadline_bounds_the_hook(box: Box) -> None:
    box.tenure("run --grace 1s -c", "tenure start --on-end 'actor hook --deaf' --on-end-timeout 10m sleep 100")
    assert not Actor("hook").alive
    box.await_empty()


def test_it_runs_in_the_starting_directory_or_else_the_root(box: Box) -> None:
    tree = box.mkdir("tree")
    box.tenure("run -C tree --on-end 'pwd -P >> /tmp/work/hook' -c 'cd /tmp'")
    box.tenure("run -C tree --on-end 'pwd -P >> /tmp/work/hook' rmdir", tree)
    assert Path("hook").read_text() == f"{tree}\n/\n"


def test_under_keep_it_waits_for_the_kept(box: Box) -> None:
    box.tenure(f"run --leftovers keep {HOOK} actor server --detach")
    settle()
    assert runs() == 0
    Actor("server").quit()
    box.await_empty()
    assert runs() == 1


def test_in_a_spec_it_may_be_an_argv(box: Box) -> None:
    box.write("spec", json.dumps({"argv": ["true"], "on_end": ["touch", "a b; $c"]}))
    box.tenure("run --spec spec")
    assert Path("a b; $c").exists()


def test_it_can_remove_what_an_outside_daemon_holds(box: Box) -> None:
    container = box.bystander("container")
    front = box.launch(f"run --on-end 'kill {container.pid}' actor client")
    Actor("client")
    front.signal(signal.SIGKILL)
    box.await_empty()
    assert container.signals == ["TERM"]


def test_a_keeper_killed_during_the_hook_does_not_release_the_waiters_early(box: Box) -> None:
    job = box.start("--on-end 'exec actor hook --deaf' actor leader")
    leader = Actor("leader")
    keeper = leader.keeper
    leader.quit()
    hook = Actor("hook")
    settle()
    os.kill(keeper, signal.SIGKILL)
    box.tenure("wait", job)
    assert not hook.alive


def test_stop_waits_for_a_hook_that_has_no_limit(box: Box) -> None:
    job = box.start("--grace 0 --kill-wait 100ms --on-end 'exec actor hook' --on-end-timeout 0 actor leader")
    stop = box.launch("stop --json", job)
    hook = Actor("hook")
    settle(7)  # longer than `stop` gives a keeper beyond its deadlines
    assert stop.running and hook.untouched
    hook.quit()
    assert stop.wait().json["outcome"] == "empty"


def test_stop_does_not_succeed_if_it_gives_up_on_a_hook(box: Box) -> None:
    job = box.start("--grace 0 --kill-wait 100ms --on-end 'exec actor hook' --on-end-timeout 3s actor leader")
    keeper = Actor("leader").keeper
    stop = box.launch("stop --json", job)
    Actor("hook")
    seize(keeper)
    result = stop.wait()
    assert (result.code, result.json["jobs"][0]["reason"]) == (1, "no_answer")


@pytest.mark.parametrize("timeout", ["0", "10m"])
def test_a_hook_that_stops_its_own_job_does_not_wait_for_itself(box: Box, timeout: str) -> None:
    box.start(f"--name web --on-end 'tenure stop web; echo $? > hook' --on-end-timeout {timeout} actor leader")
    assert box.json("stop web")["outcome"] == "empty"
    assert box.await_file("hook") == "0\n"


def test_a_hook_has_its_time_when_the_guard_hears_of_an_outer_deadline_first(box: Box) -> None:
    job = box.start("--on-end 'exec actor hook' --on-end-timeout 10m actor leader")
    leader = Actor("leader")
    guard, keeper = leader.guard, leader.keeper
    box.run("/bin/kill --queue 3000 -TERM", guard)
    hook = Actor("hook")
    box.run("/bin/kill --queue 3000 -TERM", keeper)
    box.tenure("wait", job, code=143)
    assert (hook.alive, hook.signals) == (False, []), "its timeout was cut to the deadline, with no grace"
