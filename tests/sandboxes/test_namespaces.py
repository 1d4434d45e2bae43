"""What an agent's sandbox does to a command: namespaces of its own, and parts of the machine hidden."""

import json
import os
import signal
from pathlib import Path
from typing import Any

import pytest

from support import Actor, Box, Container, Process, Result, alive, named, settle, until
from support.isolation import mount
from support.processes import kill_together
from support.recipes import RELEASED_PREFIX, install, make_repository
from support.records import edit_header, live_record

pytestmark = pytest.mark.root


def as_user(box: Box) -> str:
    return f"setpriv --reuid {box.user.uid} --regid {box.user.gid} --clear-groups"


def verdicts(answer: Any) -> list[tuple[str, str | None]]:
    return [(report["outcome"], report["reason"]) for report in answer["jobs"]]


def names(job: Any) -> list[str]:
    return sorted(process["name"] for process in job["processes"])


def hide_boot_id() -> None:
    mount("tmpfs", "/proc/sys/kernel/random", "tmpfs")


def test_with_no_boot_id_a_job_is_listed_read_and_stopped(box: Box) -> None:
    hide_boot_id()
    job = box.start("-w w -c", "echo hello; exec actor leader")
    leader = Actor("leader")
    assert names(box.jobs()[job]) == ["leader"]
    assert box.tenure("logs --wait 20s", job).out == "hello\n"
    assert verdicts(box.json("stop -w w")) == [("empty", None)]
    assert leader.signals == ["TERM"]


@pytest.mark.parametrize("hidden_from", ["both", "the stop"])
def test_with_no_boot_id_a_crashed_job_is_recovered_by_its_mark(box: Box, hidden_from: str) -> None:
    if hidden_from == "both":
        hide_boot_id()
    box.start("-w w -c", "actor daemon --detach; exec actor leader")
    daemon, leader, bystander = Actor("daemon"), Actor("leader"), box.bystander()
    box.crash(leader)
    hide_boot_id()
    assert verdicts(box.json("stop -w w")) == [("unverified", "recovered")]
    assert (daemon.signals, leader.signals, bystander.untouched) == (["TERM"], ["TERM"], True)


def test_with_no_boot_id_there_are_no_tokens(box: Box) -> None:
    web = box.bystander("web")
    hide_boot_id()
    assert "boot_id" in box.tenure("find --pid", web.pid, code=1).complaint


def in_time_namespace(box: Box, seconds: int, words: str) -> str:
    if not Path("/proc/self/ns/time").exists():
        pytest.skip("needs time namespaces")
    return box.run(f"unshare --time --boottime {seconds} --fork {as_user(box)} {words}", as_root=True).out.strip()


@pytest.mark.parametrize(("of_the_job", "of_the_stop"), [(100_000, 0), (0, 100_000), (-1, 7)])
def test_a_job_of_another_time_namespace_is_listed_and_recovered(box: Box, of_the_job: int, of_the_stop: int) -> None:
    job = in_time_namespace(box, of_the_job, "tenure start -w w -c 'actor daemon --detach; exec actor leader'")
    daemon, leader = Actor("daemon"), Actor("leader")
    (listed,) = json.loads(in_time_namespace(box, of_the_stop, "tenure ls --json"))["jobs"]
    assert (listed["job"], names(listed)) == (job, ["daemon", "leader"])
    box.crash(leader)
    stopped = json.loads(in_time_namespace(box, of_the_stop, "tenure stop -w w --json"))
    assert verdicts(stopped) == [("unverified", "recovered")]
    assert (daemon.signals, leader.signals, box.jobs()) == (["TERM"], ["TERM"], {})


# One tool call, as the agents make it.

CALL = "bwrap --unshare-pid --die-with-parent --dev-bind / / --proc /proc"
READ_ONLY_CALL = f"{CALL} --ro-bind /tmp/state /tmp/state"
needs_bwrap = pytest.mark.needs("bwrap")


def lose_a_job(box: Box, options: str = "-w w") -> str:
    """Starts a job in a PID namespace that then ends."""
    call = f"unshare --map-current-user --pid --fork --mount-proc tenure start {options} sleep 600"
    return box.run(call).out.strip()


def test_a_job_whose_end_cannot_be_proved_is_given_up_on_request(box: Box) -> None:
    job, other = lose_a_job(box), lose_a_job(box, options="-w other")
    bystander = box.bystander()
    for command in ("stop -w w", "gc", "stop -w w"):
        assert f"`tenure gc --forget {job}`" in box.tenure(command, code=1).err
    assert verdicts(box.json("gc --forget", job)) == [("unverified", "unmarked")]
    assert box.json("stop -w w")["jobs"] == []
    assert verdicts(box.json("gc --forget", job)) == [], "it can be repeated"
    assert (list(box.jobs()), bystander.untouched) == ([other], True)
    assert box.jobs("--all")[job]["report"]["outcome"] == "unverified"


@pytest.mark.needs("git")
def test_worktree_remove_names_the_way_out(box: Box) -> None:
    make_repository(box)
    box.run("git worktree add --quiet --detach tree")
    job = lose_a_job(box, options="-C tree")
    assert f"`tenure gc --forget {job}`" in box.tenure("worktree remove tree", code=1).complaint
    box.tenure("gc --forget", job)
    box.tenure("worktree remove tree")
    assert not Path("tree").exists()


def test_a_job_whose_keeper_lives_is_not_given_up(box: Box) -> None:
    Container(box, "sh -c 'tenure start actor inner > inner; exec actor init'")
    jobs = [box.start("actor leader"), box.await_file("inner").strip()]
    for job in jobs:
        assert "its keeper is alive" in box.tenure("gc --forget", job, code=1).complaint
    assert box.tenure("gc --json --forget nosuchjob", code=1).error_code == "no_such_job"
    assert {job: info["state"] for job, info in box.jobs().items()} == dict.fromkeys(jobs, "running")


def test_giving_up_signals_nothing_and_spares_a_live_namesake(box: Box) -> None:
    box.start("--name web actor old")
    box.crash(Actor("old"))
    new = box.start("--name web actor new")
    answer = box.json("gc --forget web")
    assert verdicts(answer) == [("unverified", "unproved")]
    assert f"such as old ({Actor('old').pid})" in answer["warnings"][0]
    settle()
    assert (Actor("old").untouched, list(box.jobs())) == (True, [new])


@needs_bwrap
def test_giving_up_fails_where_it_cannot_be_recorded(box: Box) -> None:
    job = lose_a_job(box)
    assert "cannot write to" in box.run(f"{READ_ONLY_CALL} tenure gc --forget", job, code=1).complaint


def under_a_live_job(box: Box, call: str) -> str:
    """Has a job that stays make the call, as `tenure run -- codex` does. Gives the job that the call started."""
    box.start("-w agent -c", f"unshare --map-current-user --pid --fork --mount-proc {call} > job; exec actor agent")
    return box.await_file("job").strip()


def test_a_dead_namespace_below_a_job_of_ours_is_a_proof(box: Box) -> None:
    job = under_a_live_job(box, "tenure start -w w sleep 600")
    agent = Actor("agent")
    assert box.jobs("--all")[job]["state"] == "ended"
    assert verdicts(box.json("stop -w w")) == [("empty", None)]
    assert (job in box.jobs(), agent.untouched) == (False, True)


def test_a_namespace_that_lives_is_no_proof_until_it_ends(box: Box) -> None:
    under_a_live_job(box, "sh -c 'tenure start -w w actor leader; exec actor init'")
    until(lambda: named("leader") and named("init"), "the namespace's processes")
    inside = [pid for role in ("tenure-guard", "tenure-keeper") for pid in named(role) if is_in_inner_namespace(pid)]
    kill_together(*inside)
    assert verdicts(box.json("stop -w w", code=1)) == [("unverified", "unmarked")]
    (init,), (leader,) = named("init"), named("leader")
    mount("tmpfs", f"/proc/{init}", "tmpfs")
    assert verdicts(box.json("stop -w w", code=1)) == [("unverified", "unmarked")], "a hidden PID 1 is no dead one"
    assert alive(leader)
    os.kill(init, signal.SIGKILL)
    Actor("agent")
    assert verdicts(box.json("stop -w w")) == [("empty", None)]


def is_in_inner_namespace(pid: int) -> bool:
    return os.readlink(f"/proc/{pid}/ns/pid") != os.readlink("/proc/self/ns/pid")


@pytest.mark.parametrize("doubt", ["hidepid", "no boot id", "an unknown clock"])
def test_what_could_hide_a_namespace_is_no_proof(box: Box, doubt: str) -> None:
    job = under_a_live_job(box, "tenure start -w w sleep 600")
    Actor("agent")
    if doubt == "hidepid":
        mount("proc", "/proc", "proc", options="hidepid=2")
    elif doubt == "no boot id":
        hide_boot_id()
    else:
        edit_header(live_record(box, job), lambda header: header["machine"].pop("clock_offset_ns"))
    assert verdicts(box.json("stop -w w", code=1)) == [("unverified", "unmarked")]


def test_a_namespace_whose_number_we_have_is_dead(box: Box) -> None:
    """Which number a new namespace gets depends on the rest of the machine, so the record is given ours."""
    settle()  # so that the two did not begin within one tick
    job = lose_a_job(box)
    ours = os.stat("/proc/self/ns/pid").st_ino
    edit_header(live_record(box, job), lambda header: header["machine"].update(pid_namespace=ours))
    assert verdicts(box.json("stop -w w")) == [("empty", None)]


def test_a_keeper_that_listens_is_of_this_boot_whatever_its_boot_id(box: Box) -> None:
    """gVisor has one for each mount of /proc."""
    job = box.start("-w w actor leader")
    leader = Actor("leader")
    edit_header(live_record(box, job), lambda header: header["machine"].update(boot="another"))
    assert verdicts(box.json("stop -w w")) == [("empty", None)]
    assert leader.signals == ["TERM"]


@needs_bwrap
def test_a_start_that_will_die_with_its_call_starts_and_warns(box: Box) -> None:
    result = box.run(f"{CALL} sh -c 'tenure start --json sleep 600; tenure ls > listing'")
    job = result.json["job"]
    assert result.err == f"tenure: {result.json['warnings'][0]}\n"
    assert f"job {job} will not last" in result.err and "start it outside" in result.err
    assert "running" in Path("listing").read_text()
    until(lambda: not named("sleep"), "the job to die with the call")


def test_a_start_that_is_pid_1_warns(box: Box) -> None:
    assert "will not last" in Container(box, "tenure start sleep 600").runtime.wait().err


@needs_bwrap
def test_a_start_with_an_owner_is_not_meant_to_last(box: Box) -> None:
    assert box.run(f"{CALL} sh -c 'tenure start --owner parent sleep 600; true'").err == ""


AGENT = "import os; os.environ['CLAUDE_PID'] = str(os.getpid()); os.system('tenure start true')"


@needs_bwrap
def test_a_container_that_lasts_gets_no_warning(box: Box) -> None:
    container = Container(box, "env CLAUDE_PID=4242 sh -c 'tenure start true; exec actor init'")
    Actor("init")
    results: list[Process | Result] = [
        container.runtime,
        container.enter("tenure start true").wait(),
        Container(box, "tenure init -c 'tenure start true'").runtime.wait(),
        # The agent itself is in the sandbox, which lasts as long as it does.
        box.run(f"{CALL} python3 -c", AGENT, env={"SANDBOX_RUNTIME": "1"}),
    ]
    assert [(len(result.out.split()), result.err) for result in results] == [(1, "")] * 4


@pytest.fixture
def prefix(box: Box) -> None:
    install(box, "claude-shell", RELEASED_PREFIX)
    box.tenure("run true")  # which makes the state directory


@needs_bwrap
@pytest.mark.usefixtures("prefix")
@pytest.mark.parametrize("call", [CALL, READ_ONLY_CALL], ids=["writable", "read-only"])
def test_the_prefix_runs_a_command_once_and_ends_what_nobody_else_could(box: Box, call: str) -> None:
    command = "echo ran; actor daemon --detach; exit 7"
    result = box.run(f"{call} claude-shell", command, env={"CLAUDE_PID": "4242"}, code=7)
    assert (result.out, result.err) == ("ran\n", "")
    assert (Actor("daemon").signals, box.jobs()) == (["TERM"], {})


@needs_bwrap
@pytest.mark.usefixtures("prefix")
def test_a_stranger_that_has_the_agents_pid_is_not_watched(box: Box) -> None:
    command = "kill -KILL $CLAUDE_PID; while [ -e /proc/$CLAUDE_PID ]; do sleep 0.01; done; exec actor leader"
    call = box.spawn(f"{CALL} sh -c", 'sleep 600 & CLAUDE_PID=$! claude-shell "$0"', command)
    leader = Actor("leader")
    settle()
    assert (leader.signals, call.running) == ([], True)


@needs_bwrap
def test_without_the_flag_nothing_changes(box: Box) -> None:
    box.tenure("run true")
    assert "the owner is dead" in box.run(f"{CALL} tenure run --owner pid:4242 touch ran", code=125).complaint
    assert "state directory" in box.run(f"{READ_ONLY_CALL} tenure run --leftovers keep touch ran", code=125).complaint
    assert not Path("ran").exists()


@needs_bwrap
def test_best_effort_gives_way_on_nothing_else(box: Box) -> None:
    box.start("-w w --name web sleep 600")
    assert "is taken" in box.tenure("run --best-effort -w w --name web touch ran", code=125).complaint
    named_again = f"{READ_ONLY_CALL} tenure run --best-effort -w w --name web touch ran"
    assert "is taken" in box.run(named_again, code=125).complaint
    assert "out of sight" in box.tenure("start --best-effort --owner pid:4242 touch ran", code=1).complaint
    assert "--owner fd:9" in box.tenure("run --best-effort --owner fd:9 touch ran", code=125).complaint
    complaint = box.run(f"{READ_ONLY_CALL} tenure start --best-effort touch ran", code=1).complaint
    assert "state directory" in complaint and "start it outside" in complaint
    assert not Path("ran").exists()


@needs_bwrap
@pytest.mark.parametrize("call", [CALL, READ_ONLY_CALL], ids=["writable", "read-only"])
def test_a_barrier_still_refuses(box: Box, call: str) -> None:
    box.launch("stop -w w --then 'actor remover'")
    Actor("remover")
    run = f"{call} tenure run --best-effort --leftovers keep --owner pid:4242"
    assert "being stopped" in box.run(f"{run} -w w touch ran", code=125).complaint
    assert not Path("ran").exists()
    box.run(f"{run} -w other true")


@pytest.mark.usefixtures("prefix")
def test_with_no_record_leftovers_still_last_as_long_as_an_owner_in_sight(box: Box) -> None:
    script = "CLAUDE_PID=$$ claude-shell 'actor daemon --detach' | cat; exec actor agent"
    agent = box.spawn("sh -c", script, env={"TENURE_HOME": "/proc/none"})
    Actor("agent")
    settle()
    assert Actor("daemon").untouched
    agent.signal(signal.SIGKILL)
    box.await_empty()
    assert Actor("daemon").signals == ["TERM"]


def test_leftovers_with_no_record_and_no_owner_are_not_kept(box: Box) -> None:
    box.tenure("run --best-effort --leftovers keep actor daemon --detach", env={"TENURE_HOME": "/proc/none"})
    assert (Actor("daemon").alive, Actor("daemon").signals) == (False, ["TERM"])


WITH_OUTER_PROC = "bwrap --dev-bind / / --unshare-pid --die-with-parent"


@needs_bwrap
@pytest.mark.usefixtures("prefix")
def test_with_the_proc_of_another_namespace_the_prefix_runs_the_command_bare(box: Box) -> None:
    result = box.run(f"{WITH_OUTER_PROC} claude-shell", "echo ran $TENURE_JOB; exit 7", code=7)
    assert (result.out, result.err) == ("ran\n", "")
    run = f"{WITH_OUTER_PROC} tenure run --best-effort"
    assert box.run(f"{run} -C /usr -e A=b=c -c 'echo $PWD $A'").out == "/usr b=c\n"
    assert "cannot run absent" in box.run(f"{run} absent", code=127).complaint
    assert "without /proc" in box.run(f"{run} --timeout 1m touch ran", code=125).complaint
    box.launch("stop -w w --then 'actor remover'")
    Actor("remover")
    assert "being stopped" in box.run(f"{run} -w w touch ran", code=125).complaint
    assert not Path("ran").exists()


def test_a_clock_offset_that_is_only_for_children_proves_no_namespace_dead(box: Box) -> None:
    job = box.start("-w w actor leader")
    box.crash(Actor("leader"))
    # What a host records that has unshared its time namespace, and stayed in the old one.
    edit_header(live_record(box, job), lambda header: header["machine"].update(clock_offset_ns=10**12))
    assert verdicts(box.json("stop -w w", code=1)) == [("unverified", "unmarked")]
