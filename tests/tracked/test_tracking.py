"""The macOS code, over an imitation of its kernel. `scripts/tracked` builds that, and runs these."""

import os
import resource
import signal
import textwrap
from pathlib import Path

import pytest

from support import Actor, Box, freeze, python_sdk, settle, until
from support.processes import stat, thaw

pytestmark = pytest.mark.skipif(not os.environ.get("TENURE_IMITATE_MACOS"), reason="scripts/tracked runs these")

TRACKED = ("tracked", "unverified", "tracked")
# The marker's slots are above this limit.
UNMARKED = {resource.RLIMIT_NOFILE: 128}
KERNELS = pytest.mark.parametrize("env", [{}, {"TENURE_IMITATE_NO_IDS": "1"}], ids=["unique ids", "no unique ids"])


def verdict(report):
    return report["containment"], report["outcome"], report["reason"]


def unseen(box, command, flags=(), **options):
    """Starts a job whose leader runs `command` while the keeper cannot look. Gives the front and the leader."""
    script = f"actor first; {command}; exec actor leader"
    front = box.launch("run --report report", *flags, "-c", script, **options)
    first = Actor("first")
    freeze(keeper := first.keeper)
    first.quit()
    leader = Actor("leader")
    thaw(keeper)
    return front, leader


@KERNELS
def test_the_marker_holds_a_daemon_whose_parents_were_never_seen(box: Box, env) -> None:
    front, leader = unseen(box, "setsid -w env -i $(command -v actor) daemon --background", env=env)
    leader.quit()
    result = front.wait()
    assert (result.code, result.err) == (0, "")
    assert Actor("daemon").signals == ["TERM"]
    assert verdict(box.report()) == TRACKED
    assert [ended["name"] for ended in box.report()["ended"]] == ["daemon"]
    box.await_empty()


@KERNELS
def test_the_session_holds_an_orphan_with_no_marker(box: Box, env) -> None:
    front, leader = unseen(box, "actor orphan --background", flags=["--new-session"], limits=UNMARKED, env=env)
    leader.quit()
    front.wait()
    assert Actor("orphan").signals == ["TERM"]


def test_a_member_with_no_proof_is_lost_and_the_report_claims_nothing(box: Box) -> None:
    front, leader = unseen(box, "actor daemon --detach", limits=UNMARKED)
    leader.quit()
    front.wait()
    assert Actor("daemon").untouched
    assert verdict(box.report()) == TRACKED


def orphan_by_lineage(box):
    """Gives the front and the leader of a job in which only lineage ties `orphan` to it."""
    script = "sh -c 'setsid actor orphan & exec actor parent'; exec actor leader"
    front = box.launch("run -w w --name job --report report -c", script, limits=UNMARKED)
    orphan, parent = Actor("orphan"), Actor("parent")
    # The keeper scans before it signals.
    box.tenure("signal -w w job CONT --members")
    parent.quit()
    leader = Actor("leader")
    until(lambda: orphan.pid in [one["pid"] for job in box.jobs().values() for one in job["processes"]], "a listing")
    assert orphan.stat.parent == 1
    return front, leader


@pytest.mark.parametrize("killed", ["nobody", "keeper", "front"])
def test_lineage_holds_an_orphan_whoever_is_killed(box: Box, killed) -> None:
    front, leader = orphan_by_lineage(box)
    if killed == "nobody":
        leader.quit()
    else:
        os.kill(leader.keeper if killed == "keeper" else front.pid, signal.SIGKILL)
    box.await_empty()
    assert Actor("orphan").signals[-1:] == ["TERM"]


def test_recovery_finds_members_by_their_marker(box: Box) -> None:
    job = box.start("-c", "actor daemon --detach; exec actor leader")
    bystander = box.bystander()
    box.crash(Actor("leader"))
    (report,) = box.json("stop", job)["jobs"]
    assert verdict(report) == ("tracked", "unverified", "recovered")
    box.await_empty(but=[bystander])
    assert Actor("daemon").signals == ["TERM"] and bystander.untouched


def test_recovery_leaves_a_stranger_that_was_handed_the_marker(box: Box) -> None:
    take = """
        import os, socket
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as door:
            door.bind("door")
            os.dup2(socket.recv_fds(door, 1, 1)[1][0], 220)
        os.execlp("sh", "sh", "-c", "actor its-child & exec actor stranger")
    """
    give = "import socket as s; d = s.socket(s.AF_UNIX, s.SOCK_DGRAM); d.connect('door'); s.send_fds(d, [b'.'], [220])"
    box.spawn("python3 -c", textwrap.dedent(take))
    until(Path("door").exists, "the stranger's socket")
    job = box.start("sh -c", 'python3 -c "$0"; exec actor leader', give)
    leader, strangers = Actor("leader"), [Actor("stranger"), Actor("its-child")]
    box.crash(leader)
    box.tenure("stop", job)
    assert leader.signals == ["TERM"] and all(stranger.untouched for stranger in strangers)


@KERNELS
def test_no_bystander_is_signalled(box: Box, env) -> None:
    """They are all born during the job: in its session, with its environment, and in another job."""
    script = """
        tenure run --grace 0 -c 'env > env.new; mv env.new env; actor daemon --detach; exec actor leader' &
        until [ -e env ]; do sleep 0.01; done
        actor sibling --background
        env $(grep ^TENURE_JOB= env) actor copy --detach
        tenure run --leftovers keep -- actor neighbour --detach > /dev/null 2>&1
        actor done --background
        wait
    """
    caller = box.spawn("sh -c", script, env=env)
    leader, _ = Actor("leader"), Actor("done")
    assert Actor("sibling").stat.session == leader.stat.session
    leader.quit()
    caller.wait()
    Actor("daemon").await_gone()
    settle()
    assert all(Actor(name).untouched for name in ("sibling", "copy", "neighbour", "done"))


@pytest.mark.root
def test_a_bystander_with_a_dead_members_pid_and_session_is_not_signalled(box: Box) -> None:
    job = box.start("-c", "setsid actor member & wait; exec actor leader")
    member = Actor("member")
    box.tenure("signal", job, "CONT", "--members")
    freeze(keeper := member.keeper)
    member.quit()
    Actor("leader")
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(member.pid - 1))
    box.spawn("sh -c", "actor its-child --background; exec actor heir")
    heir, child = Actor("heir"), Actor("its-child")
    assert heir.pid == child.stat.session == member.pid
    thaw(keeper)
    box.tenure("stop --grace 0", job)
    assert heir.untouched and child.untouched


def test_an_inner_job_leaves_the_outer_one_alone_and_ends_with_it(box: Box) -> None:
    script = """
        actor outer --detach
        tenure run -- actor brief --detach
        exec tenure run --report inner -c 'actor inner --detach; exec actor leader'
    """
    job = box.start("-c", script)
    Actor("leader")
    assert Actor("brief").signals == ["TERM"] and Actor("outer").untouched
    box.tenure("stop", job)
    box.await_empty()
    assert Actor("inner").signals == Actor("outer").signals == ["TERM"]
    assert verdict(box.report("inner")) == TRACKED


def test_the_spared_are_listed_and_not_waited_for(box: Box) -> None:
    box.tenure("run --spare sessions --grace 10m --report report -c", "actor daemon --detach; actor left --background")
    assert Actor("daemon").untouched and Actor("left").signals == ["TERM"]
    assert verdict(box.report()) == TRACKED
    assert [spared["name"] for spared in box.report()["spared"]] == ["daemon"]


def test_an_orphan_is_listed_passes_a_port_check_and_is_no_stray(box: Box) -> None:
    tree = box.mkdir("tree")
    job = box.start("--ready port:4000 -c", "actor server --detach --port 4000; exec actor leader", cwd=tree)
    stray = box.bystander("stray", cwd=tree)
    assert {one["name"]: one["ports"] for one in box.jobs()[job]["processes"]}["server"] == [4000]
    assert [one["pid"] for one in box.json("sweep --kill", tree)["strays"]] == [stray.pid]
    assert stray.signals == ["TERM"] and Actor("server").untouched


def test_a_sweep_leaves_the_orphan_of_a_job_that_starts_meanwhile(box: Box) -> None:
    tree = box.mkdir("tree")
    box.spawn("actor stray --deaf", cwd=tree)
    stray = Actor("stray")
    sweep = box.launch("sweep --kill --grace 10m", tree)
    until(lambda: stray.signals, "the stray's TERM")
    box.start("-c", "actor daemon --detach; exec actor leader", cwd=tree)
    Actor("leader")
    settle()
    stray.quit()
    sweep.wait()
    assert Actor("daemon").untouched


@pytest.mark.needs("git")
def test_a_tracked_end_counts_as_success(box: Box) -> None:
    box.run("sh -c", "git init -q top && git -C top -c user.name=a -c user.email=a@b commit -qm a --allow-empty")
    box.run("git -C top worktree add -q ../tree")
    job = box.start("-w w true")
    result = box.tenure("wait", job)
    assert result.err == ""
    box.start("-w w actor first")
    box.tenure("stop -w w --then", "touch then")
    box.start("actor second", cwd="tree")
    box.tenure("worktree remove tree")
    assert Path("then").exists() and not Path("tree").exists()
    host = python_sdk.host(box, "async with tenure.Workspace() as ws:\n    print((await ws.run(['true'])).ok)")
    assert host.wait().out == "True\n"


@pytest.mark.parametrize("leader", ["exec actor leader", "exit"])
def test_a_polled_limit_counts_orphans(box: Box, leader) -> None:
    script = f"( (actor first; exec actor many --fan 8) & ); {leader}"
    job = box.start("--enforce poll --max-pids 6 --leftovers keep -c", script)
    Actor("first").quit()
    box.await_empty()
    assert box.json("wait", job, code=None)["limit"] == "pids"


@pytest.mark.parametrize(
    "words",
    [
        "find --pid 1",
        "replace --pid 1 --ready port:1",
        "start --stop-signal PWR -- touch ran",
        "start --max-memory 1G -- touch ran",
        "start --contain cgroup -- touch ran",
        "start --contain subreaper -- touch ran",
        "start --fence-signals -- touch ran",
        "start --pty --restart always -- touch ran",
    ],
)
def test_what_macos_lacks_is_refused(box: Box, words) -> None:
    command, _, rest = words.partition(" ")
    result = box.tenure(f"{command} --json {rest}", code=1)
    assert result.error_code == "unsupported" and "macOS" in result.out
    assert not Path("ran").exists()


def test_a_job_with_a_terminal_is_not_restarted(box: Box) -> None:
    job = box.start("--pty actor leader")
    assert box.tenure("restart --json", job, code=1).error_code == "unsupported"
    assert Actor("leader").untouched


@KERNELS
def test_doctor_says_what_holds(box: Box, env) -> None:
    diagnosis = box.json("doctor", env=env, code=None)
    assert diagnosis["containment"] == "tracked"
    assert [check["name"] for check in diagnosis["checks"] if not check["ok"]] == (["lineage"] if env else [])


def test_doctor_returns_when_its_trial_loses_the_orphan(box: Box) -> None:
    diagnosis = box.json("doctor", limits=UNMARKED, code=None)
    assert "a trial job went wrong" in next(it["detail"] for it in diagnosis["checks"] if it["name"] == "containment")


def test_a_sandbox_that_refuses_the_boot_id_keeps_listing_logs_stop_and_the_marker(box: Box) -> None:
    box.env["TENURE_IMITATE_SANDBOX"] = "1"
    job = box.start("-c", "echo hello; actor first; setsid -w actor daemon --background; exec actor leader")
    first = Actor("first")
    # So that only the marker can hold the daemon. The sandbox also refuses the keeper its name.
    freeze(keeper := stat(first.stat.parent).parent)
    first.quit()
    daemon, _ = Actor("daemon"), Actor("leader")
    thaw(keeper)
    assert daemon.pid in [one["pid"] for one in box.jobs()[job]["processes"]]
    until(lambda: box.tenure("logs", job).out == "hello\n", "the log")
    (report,) = box.json("stop", job)["jobs"]
    assert verdict(report) == TRACKED and daemon.signals == ["TERM"]
    box.await_empty()
