"""`tenure init`, and other commands, in a container."""

import os
import signal

import pytest

from support import Actor, Box, Container, Terminal, named, process_table, settle, until

pytestmark = [pytest.mark.root, pytest.mark.needs("unshare", "nsenter", "setpriv")]


def test_init_is_one_process_and_sets_no_mark(box: Box) -> None:
    container = Container(box, "tenure init -c 'ulimit -m > mark; exec actor leader'")
    Actor("leader")
    (leader,) = named("leader")
    assert set(process_table()) == {container.runtime.pid, container.init, leader}
    assert box.await_file("mark") == box.run("sh -c 'ulimit -m'").out


@pytest.mark.parametrize(
    ("script", "code"), [("exit 0", 0), ("exit 42", 42), ("kill -USR1 $$", 138), ("kill -9 $$", 137)]
)
def test_exit_status(box: Box, script: str, code: int) -> None:
    result = Container(box, "tenure init -c", script).runtime.wait()
    assert (result.code, result.out, result.err) == (code, "", "")


def test_a_missing_command(box: Box) -> None:
    result = Container(box, "tenure init absent").runtime.wait()
    assert result.code == 127
    assert "absent" in result.complaint


def test_signals_are_forwarded_and_term_ends_it_without_waiting(box: Box) -> None:
    container = Container(box, "tenure init --grace 10m -c 'actor member --detach; exec actor leader'")
    leader = Actor("leader")
    for name in ("HUP", "INT", "USR2"):
        os.kill(container.init, signal.Signals[f"SIG{name}"])
        leader.await_event(name)
    os.kill(container.init, signal.SIGTERM)
    assert container.runtime.wait().code == 143
    assert (leader.signals, Actor("member").signals) == (["HUP", "INT", "USR2", "TERM"], ["TERM"])


def test_orphans_of_entered_processes_are_reaped(box: Box) -> None:
    container = Container(box, "tenure init actor leader")
    Actor("leader")
    container.enter("sh -c 'for n in $(seq 20); do sleep 0.01 & done'").wait()
    until(lambda: len(process_table()) == 3, "the orphans to be reaped")


@pytest.mark.parametrize("ending", ["term", "leader exits"])
def test_entered_processes_get_their_term_and_time(box: Box, ending: str) -> None:
    container = Container(box, "tenure init --grace 10m --report report actor leader")
    Actor("leader")
    container.enter("sh -c 'actor visitor --deaf; :'")
    visitor = Actor("visitor")
    os.kill(*((container.init, signal.SIGTERM) if ending == "term" else (named("leader")[0], signal.SIGRTMAX)))
    visitor.await_event("TERM")
    settle()
    assert container.runtime.running
    os.kill(named("visitor")[0], signal.SIGRTMAX)
    container.runtime.wait()
    assert (visitor.signals, visitor.events[-1], box.report()["outcome"]) == (["TERM"], "exit", "empty")


def test_an_entered_process_that_ignores_term_is_killed_at_the_deadline(box: Box) -> None:
    container = Container(box, "tenure init --grace 500ms --report report actor leader")
    Actor("leader")
    container.enter("actor visitor --deaf")
    Actor("visitor")
    os.kill(container.init, signal.SIGTERM)
    assert container.runtime.wait().code == 143
    assert [(p["name"], p["signal"]) for p in box.report()["ended"]] == [("visitor", "KILL")]


def test_a_job_started_by_an_entered_process_is_handed_the_stop(box: Box) -> None:
    container = Container(box, "tenure init --grace 10m actor leader")
    Actor("leader")
    container.enter("tenure start --stop-signal INT --leader-grace 100ms --report inner actor server").wait()
    server = Actor("server")
    os.kill(container.init, signal.SIGTERM)
    container.runtime.wait()
    assert (server.signals, box.report("inner")["outcome"]) == (["INT", "TERM"], "empty")


def test_timeout(box: Box) -> None:
    assert Container(box, "tenure init --timeout 200ms sleep 100").runtime.wait().code == 124


@pytest.mark.parametrize("home", ["/proc/none", "/etc/passwd"])
def test_no_state_directory_is_needed(box: Box, home: str) -> None:
    result = Container(box, f"env TENURE_HOME={home} tenure init echo fine").runtime.wait()
    assert (result.code, result.out, result.err) == (0, "fine\n", "")


def test_a_second_exec_stops_what_the_first_one_left(box: Box) -> None:
    container = Container(box, "tenure init actor leader")
    Actor("leader")
    client = container.enter("tenure run -w task -c 'actor daemon --detach; exec actor command'")
    command = Actor("command")
    client.signal(signal.SIGKILL)
    settle()
    assert named("command"), "a parent outside the namespace is no owner"
    answer = container.enter("tenure stop -w task --json").wait()
    assert (answer.code, answer.json["outcome"], len(answer.json["jobs"])) == (0, "empty", 1)
    assert (command.signals, named("daemon"), len(named("leader"))) == (["TERM"], [], 1)


def test_no_zombie_is_left_to_a_pid_1_that_never_reaps(box: Box) -> None:
    container = Container(box, "actor lazy")
    Actor("lazy")
    for _ in range(5):
        assert container.enter("tenure run true").wait().code == 0
    assert set(process_table()) == {container.runtime.pid, container.init}


def test_a_start_fails_where_proc_belongs_to_another_namespace(box: Box) -> None:
    as_user = f"setpriv --reuid {box.user.uid} --regid {box.user.gid} --clear-groups"
    result = box.run(f"unshare --pid --fork {as_user} sh -c 'tenure run touch ran; exit $?'", as_root=True, code=125)
    assert "/proc" in result.complaint
    assert not (box.dir / "ran").exists()


def test_the_members_of_an_init_inside_a_job_get_one_term(box: Box) -> None:
    container = "unshare --pid --fork --mount-proc tenure init --grace 10m --leader-grace 0"
    front = box.launch(
        f"run --grace 10m --leader-grace 0 {container} -c 'actor member --detach --deaf; exec actor leader --deaf'",
        as_root=True,
        env={"TENURE_HOME": "/tmp/root-state"},
    )
    actors = Actor("member"), Actor("leader")
    front.signal(signal.SIGTERM)
    for actor in actors:
        actor.await_event("TERM")
    settle()
    assert [actor.signals for actor in actors] == [["TERM"]] * 2


def test_a_member_that_is_itself_a_container_ends(box: Box) -> None:
    front = box.launch(
        "run --grace 500ms unshare --pid --fork actor inner --deaf --fan 3",
        as_root=True,
        env={"TENURE_HOME": "/tmp/root-state"},
    )
    Actor("inner")
    front.terminate()
    box.await_empty()


def test_an_entry_points_kill_0_is_not_a_stop(box: Box) -> None:
    script = "actor helper --background; trap '' TERM; kill 0; exec actor leader --code 3"
    container = Container(box, "setsid tenure init --grace 0 --report report -c", script)
    Actor("helper").await_event("TERM")
    leader = Actor("leader")
    settle()
    os.kill(named("leader").pop(), signal.SIGRTMAX)
    assert (container.runtime.wait().code, box.report()["cause"], leader.signals) == (3, "exit", [])


def test_a_terminal_from_outside_the_namespace_stays_its_callers(box: Box) -> None:
    terminal = Terminal()
    script = "unshare --pid --fork --mount-proc tenure init -c 'read a; echo in $a'; read b; echo out $b"
    box.spawn("sh -c", script, terminal=terminal, as_root=True)
    terminal.send("one\ntwo\n")
    terminal.expect("in one\r\nout two")
