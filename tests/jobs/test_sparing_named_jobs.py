"""`--spare named`: nested jobs that have a name outlive the job, and stay held."""

import os
import shlex
import shutil
import signal
from typing import Any

import pytest

from support import Actor, Box, Process, settle, until
from support.processes import kill_together
from support.recipes import make_repository
from support.records import live_record

# With a service process, and without. The daemon is an orphan in a session of its own.
NAMED = (
    "tenure start --name db -c 'actor daemon --detach; exec actor db';"
    "tenure start --name web --restart always --ready port:8123 actor web --port 8123;"
)


def by_name(box: Box) -> dict[str, Any]:
    return {job["name"]: job for job in box.jobs().values()}


def launch(box: Box, flags: str = "", script: str = NAMED) -> Process:
    front = box.launch(f"run --spare named --report report {flags} -c", f"{script} exec actor leader")
    Actor("leader")
    return front


def assert_held(box: Box, *names: str) -> None:
    """These actors live on in their jobs, nothing else does, and a stop of the workspace ends them."""
    __tracebackhide__ = True
    actors = [Actor(name) for name in names]
    assert [actor.events for actor in actors] == [["ready"]] * len(actors)
    until(lambda: all(job["name"] for job in box.jobs().values()), "the other jobs to leave the list")
    jobs = box.jobs().values()
    assert {job["state"] for job in jobs} == {"running"}
    assert {member["name"] for job in jobs for member in job["processes"]} == set(names)
    assert box.json("stop -w .")["outcome"] == "empty"
    box.await_empty()


@pytest.mark.parametrize(
    "ending", ["exit", "stop", "stop --grace 0", "term", "owner", "front", "guard", "keeper", "recovery"]
)
def test_every_ending_spares_them(box: Box, ending: str) -> None:
    owner = box.bystander("owner")
    # With no grace, a nested keeper on a busy machine may be killed before it has closed its record.
    unnamed = "actor unnamed --detach" if ending == "stop --grace 0" else "tenure start actor unnamed"
    script = f"{NAMED} {unnamed}; actor stray --detach;"
    front = launch(box, f"--grace 10m --owner pid:{owner.pid}", script)
    leader, jobs = Actor("leader"), by_name(box)
    accidents = [Actor("unnamed"), Actor("stray")]
    outer = jobs["db"]["parent_job"]
    victims = {"front": front.pid, "guard": leader.guard, "keeper": leader.keeper}
    if ending == "exit":
        leader.quit()
    elif ending == "term":
        front.signal(signal.SIGTERM)
    elif ending == "owner":
        owner.quit()
    elif ending in victims:
        os.kill(victims[ending], signal.SIGKILL)
    elif ending == "recovery":
        box.crash(leader)
        box.tenure("gc")
    else:
        box.tenure(ending, outer)
    box.await_job_state(outer, "ended")

    report = box.jobs("--all")[outer]["report"]
    assert report["outcome"] == ("unverified" if ending == "recovery" else "spared")
    assert set(report["spared_jobs"]) == {jobs["db"]["job"], jobs["web"]["job"]}
    assert {"db", "daemon", "web"} <= {process["name"] for process in report["spared"]}
    assert not any(actor.alive for actor in (leader, *accidents))
    if owner.alive:
        owner.quit()
    assert_held(box, "db", "daemon", "web")


def test_a_timeout_spares_a_stack(box: Box) -> None:
    box.write("tenure.toml", '[services.db]\nrun = "exec actor db"\n')
    # `up` takes no notice of WINCH, so it does its work however soon the time is up.
    box.tenure("run --spare named --timeout 1ms --stop-signal WINCH --grace 10m --report report tenure up", code=124)
    assert (box.report()["cause"], box.report()["outcome"]) == ("timeout", "spared")
    assert_held(box, "db")


def test_a_job_that_keeps_its_leftovers_ends_once_only_they_are_left(box: Box) -> None:
    box.tenure("run --spare named --leftovers keep --linger 10m --report report -c", NAMED)
    assert box.report()["outcome"] == "spared"
    assert_held(box, "db", "daemon", "web")


@pytest.mark.parametrize("crashes", [False, True])
def test_several_deep(box: Box, crashes: bool) -> None:
    box.write("inner", f"{NAMED} exec actor inner")
    front = launch(box, script="tenure run --spare named tenure run --spare named sh inner &")
    inner, leader = Actor("inner"), Actor("leader")
    if crashes:
        box.crash(leader, inner)
        box.tenure("gc")
    else:
        leader.quit()
    front.wait()
    assert inner.signals == ["TERM"]
    assert_held(box, "db", "daemon", "web")


def test_all_that_is_in_a_named_job_goes_with_it(box: Box) -> None:
    launch(box, script="tenure start --name db tenure run actor db;")
    db, outer = Actor("db"), by_name(box)["db"]["parent_job"]
    box.crash(Actor("leader"))
    box.tenure("stop --grace 0", outer)
    assert db.untouched
    box.tenure("stop db")
    box.await_empty()


def test_a_job_in_between_that_does_not_spare_ends_them(box: Box) -> None:
    box.write("inner", f"{NAMED} exec actor inner")
    front = launch(box, script="tenure run sh inner &")
    Actor("inner")
    front.terminate()
    assert (box.report()["outcome"], Actor("db").signals) == ("empty", ["TERM"])
    box.await_empty()


@pytest.mark.parametrize("starter", ["tenure start --name db --ready cmd:./check actor db", "tenure up"])
@pytest.mark.parametrize("is_leader", [False, True])
def test_one_that_is_still_starting_goes_on(box: Box, starter: str, is_leader: bool) -> None:
    box.write("check", "#!/bin/sh\ntest -e go\n", 0o755)
    box.write("tenure.toml", '[services.db]\nrun = "exec actor db"\nready = "cmd:./check"\n')
    front = box.launch("run --spare named --report report -c", f"exec {starter}" if is_leader else f"{starter} & wait")
    Actor("db")
    front.terminate()
    db = by_name(box)["db"]
    assert (db["state"], box.report()["spared_jobs"]) == ("starting", [db["job"]])
    box.write("go", "")
    box.tenure("wait --for ready db")
    assert_held(box, "db")


def test_a_start_that_is_interrupted_in_a_running_job_still_ends(box: Box) -> None:
    launch(box, script="tenure start --name db --ready port:8123 actor db & echo $! > starter;")
    db = Actor("db")
    os.kill(int(box.await_file("starter")), signal.SIGKILL)
    db.await_gone()


def test_only_the_record_earns_it(box: Box) -> None:
    impostors = "actor tenure-guard --detach; actor tenure-service --detach;"
    box.tenure(
        "run --spare named --grace 10m --report report -c", f"{impostors} tenure start --label name=db sleep 100"
    )
    assert box.report()["outcome"] == "empty"
    box.await_empty()


def test_a_named_run_is_spared_only_if_it_would_last(box: Box) -> None:
    script = (
        "tenure run --name free --owner none actor free >/dev/null 2>&1 &"
        "tenure run --name tied actor tied --slow 200 &"
        "tenure start --name owned --owner pid:$$ actor owned --slow 200;"
        "(actor stowaway & exec tenure run --name laden --owner none actor laden) &"
    )
    front = launch(box, "--grace 10m", script)
    Actor("free")
    doomed = [Actor(name) for name in ("tied", "owned", "stowaway", "laden")]
    front.terminate()
    assert [(actor.alive, actor.signals) for actor in doomed] == [(False, ["TERM"])] * 4
    assert box.report()["spared_jobs"] == [by_name(box)["free"]["job"]]
    assert_held(box, "free")


def test_a_named_run_that_is_the_leader_ends(box: Box) -> None:
    front = box.launch("run --spare named --report report tenure run --name db --owner none actor db --slow 200")
    db = Actor("db")
    front.terminate()
    assert (box.report()["outcome"], db.alive) == ("empty", False)


def test_the_members_of_one_that_has_crashed_are_ended(box: Box) -> None:
    front = launch(box, script="tenure start --name db actor db;")
    db = Actor("db")
    kill_together(db.guard, db.keeper)
    front.terminate()
    assert (box.report()["outcome"], db.signals) == ("empty", ["TERM"])


@pytest.mark.parametrize("lost", ["record", "directory"])
def test_one_whose_record_was_deleted_is_spared(box: Box, lost: str) -> None:
    front = launch(box, script="tenure start --name db actor db;")
    job = by_name(box)["db"]["job"]
    if lost == "record":
        live_record(box, job).unlink()
    else:
        shutil.rmtree(box.state)
    Actor("db")
    front.terminate()
    assert box.report()["spared_jobs"] == [job]
    assert_held(box, "db")


def test_one_whose_record_is_damaged_is_not_signalled(box: Box) -> None:
    front = launch(box, "--grace 1s --kill-wait 500ms", "tenure start --name db actor db;")
    db = Actor("db")
    with live_record(box, by_name(box)["db"]["job"]).open("a") as record:
        record.write("garbage\n")
    front.terminate()
    survivors = {(process["pid"], process["reason"]) for process in box.report()["survivors"]}
    assert survivors == {(db.guard, "unreadable"), (db.keeper, "unreadable")}
    assert db.untouched


def test_a_stop_that_ends_both_calls_nothing_spared(box: Box) -> None:
    launch(box, script="tenure start --name db actor db --slow 300;")
    Actor("db")
    answer = box.json("stop -w .")
    assert [(report["outcome"], report["spared"]) for report in answer["jobs"]] == [("empty", [])] * 2
    assert answer["outcome"] == "empty"
    box.await_empty()


def test_they_end_with_their_worktree(box: Box) -> None:
    make_repository(box)
    box.run("git worktree add ../feature")
    box.tenure("run --spare named -c", NAMED, cwd="../feature")
    assert Actor("db").untouched
    box.tenure("worktree remove ../feature")
    box.await_empty()


def test_one_that_a_stopping_job_starts_does_not_escape_the_stop(box: Box) -> None:
    late = shlex.quote("tenure start --name late actor late --slow 100; exit")
    box.start("--spare named --grace 10m -c", f"trap {late} TERM; actor first & wait")
    Actor("first")
    assert box.json("stop -w .")["outcome"] == "empty"
    assert len(box.jobs("--all")) == 2
    box.await_empty()


def test_the_spared_do_not_count_against_a_polled_limit(box: Box) -> None:
    front = launch(box, "--enforce poll --max-pids 12", "tenure start --name db actor db --fan 20;")
    Actor("db")
    settle()
    Actor("leader").quit()
    assert (front.wait().code, box.report()["cause"]) == (0, "exit")


def test_reuse_warns_of_a_job_that_will_end_with_someone_else(box: Box) -> None:
    def warnings(name: str, more: str = "") -> list[str]:
        answer = box.tenure(f"start --json --if-running reuse --name {name} {more} true").json
        assert answer["reused"]
        return list(answer.get("warnings", []))

    owner = box.bystander("owner")
    box.start(f"--name owned --owner pid:{owner.pid} sleep 100")
    box.start("--name free sleep 100")
    box.write("tenure.toml", '[services.db]\nrun = "exec actor db"\n')
    again = "tenure start --name nested --if-running reuse sleep 100"
    outer = box.start("-c", f"{again}; {again} 2> own; tenure up; exec actor plain")
    launch(box, script="tenure start --name spared sleep 100;")
    Actor("plain")

    assert warnings("free") == warnings("spared") == warnings("owned", f"--owner pid:{owner.pid}") == []
    assert (box.dir / "own").read_text() == ""
    assert f"will end with its owner, owner ({owner.pid})" in warnings("owned")[0]
    assert f"will end with job {outer}, which it was started in" in warnings("nested")[0]
    assert box.json("up")["warnings"] == [f"db will end with job {outer}, which it was started in"]


def test_starts_that_race_with_the_end_are_held_or_gone(box: Box) -> None:
    starts = [f"tenure start --name n{n} {'--restart always' * (n % 2)} sleep 100 &" for n in range(6)]
    script = f"{' '.join(starts)} tenure start --name first sleep 100"
    box.tenure("run --spare named --linger 0 --grace 10m --report report -c", script)
    assert by_name(box)["first"]["job"] in box.report()["spared_jobs"]
    assert set(box.jobs()) <= set(box.report()["spared_jobs"])
    assert box.json("stop -w .")["outcome"] == "empty"
    box.await_empty()
