"""`--spare`: members that outlive the job."""

import os
import signal
from pathlib import Path

import pytest

from support import Actor, Box, Channel, named, settle, until


def spared(box: Box) -> set[str]:
    return {process["name"] for process in box.report()["spared"]}


def test_sessions_spares_only_what_left_the_session(box: Box) -> None:
    script = "actor daemon --detach; actor plain --background; bash -mc 'actor grouped --background'"
    box.tenure("run --spare sessions --grace 10m --report report -c", script)
    assert (box.report()["outcome"], spared(box)) == ("spared", {"daemon"})
    assert {process["name"] for process in box.report()["ended"]} == {"plain", "grouped"}
    box.await_empty(but=[Actor("daemon")])
    assert Actor("daemon").events == ["ready"]


@pytest.mark.parametrize("words", ["--new-session sh", "setsid sh"])
def test_a_session_that_the_leader_leads_is_not_spared(box: Box, words: str) -> None:
    box.tenure(f"run --spare sessions --report report {words} -c 'actor plain --background; actor daemon --detach'")
    assert spared(box) == {"daemon"}
    assert Actor("plain").signals == ["TERM"]


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("--spare name:cache", {"cache"}),
        ("--spare name:cache*", {"cache", "cache-2"}),
        ("--spare name:cache-?", {"cache-2"}),
        ("--spare name:other --spare name:cache", {"cache", "other"}),
    ],
)
def test_by_name(box: Box, flags: str, names: set[str]) -> None:
    everyone = {"cache", "cache-2", "other"}
    box.tenure(f"run {flags} --report report -c", "; ".join(f"actor {name} --background" for name in everyone))
    assert spared(box) == {name for name in everyone if Actor(name).alive} == names


def test_nothing_to_spare_is_empty(box: Box) -> None:
    box.tenure("run --spare name:absent --report report -c 'actor member --detach'")
    assert (box.report()["outcome"], spared(box)) == ("empty", set())
    box.await_empty()


def test_the_leader_is_never_spared(box: Box) -> None:
    front = box.launch("run --spare name:* --spare sessions setsid actor leader")
    leader = Actor("leader")
    assert front.terminate().code == -signal.SIGTERM
    assert leader.signals == ["TERM"]


def test_an_inner_keeper_is_never_spared(box: Box) -> None:
    script = "tenure start actor inner; exec actor leader"
    front = box.launch("run --spare sessions --spare name:tenure* -c", script)
    inner = Actor("inner")
    Actor("leader").quit()
    front.wait()
    assert inner.signals == ["TERM"]
    box.await_empty()


def test_the_subtree_is_spared_too_even_from_kill(box: Box) -> None:
    script = "actor cache --background --fan 3; actor stubborn --background --deaf"
    box.tenure("run --spare name:cache --grace 200ms --report report -c", script)
    assert not Actor("stubborn").alive
    assert Actor("cache").untouched
    until(lambda: len(named("extra")) == 3, "all three children")


@pytest.mark.parametrize("grace", ["0", "10m"])
def test_a_spared_child_of_a_member_that_is_ended(box: Box, grace: str) -> None:
    front = box.launch(f"run --spare name:cache --grace {grace} --report report -c", "sh -c 'actor cache; :'; :")
    cache = Actor("cache")
    front.terminate()
    assert cache.untouched
    assert spared(box) == {"cache"}


def test_sparing_is_permanent(box: Box) -> None:
    os.symlink("/bin/sh", "cache")
    box.write("script", "trap 'exec actor renamed' USR1; actor child & echo $$ > pid; wait")
    script = "./cache script & actor stubborn --background --deaf; exec actor leader"
    front = box.launch("run --spare name:cache --grace 10m -c", script)
    child, pid = Actor("child"), int(box.await_file("pid"))
    Actor("leader").quit()
    Actor("stubborn").await_event("TERM")
    settle()
    os.kill(pid, signal.SIGUSR1)
    renamed = Actor("renamed")
    settle()
    Actor("stubborn").quit()
    front.wait()
    assert renamed.untouched
    assert child.untouched


def test_the_spared_are_not_waited_for(box: Box) -> None:
    box.tenure("run --spare sessions --leftovers wait -c 'actor daemon --detach'")
    box.tenure("run --spare sessions --linger 10m -c 'actor second --detach'")
    assert Actor("daemon").untouched
    assert Actor("second").untouched


def test_the_spared_lose_the_mark(box: Box) -> None:
    def mark(actor: Actor) -> str:
        (line,) = (line for line in Path(f"/proc/{actor.pid}/limits").read_text().splitlines() if "resident" in line)
        return line.split()[3]

    front = box.launch("run --spare sessions -c 'actor daemon --detach; exec actor leader'")
    leader, daemon = Actor("leader"), Actor("daemon")
    assert int(mark(daemon)) == int(mark(leader)) >= 2**62
    leader.quit()
    front.wait()
    assert mark(daemon) == mark(box.bystander())


def test_a_keeper_stays_to_drain_and_holds_nothing(box: Box) -> None:
    out = Channel.of("pipe")
    front = box.launch("run -w w --spare sessions --report report -c 'actor daemon --detach'", stdout=out)
    assert (out.read_to_end(), front.wait().code) == ("", 0)
    daemon, job = Actor("daemon"), box.report()["job"]
    until(lambda: named("tenure-drain"), "the keeper to rename itself")
    box.await_job_state(job, "draining")
    daemon.speak()
    daemon.await_event("wrote")
    until(lambda: "daemon speaks" in box.tenure("logs", job).out, "the line to reach the log")
    box.tenure("stop -w w")
    settle()
    assert daemon.untouched
    daemon.quit()
    box.await_empty()


def test_the_guard_spares_what_the_keeper_would_have(box: Box) -> None:
    front = box.launch("run --spare sessions --report report -c 'actor daemon --detach; exec actor leader'")
    leader = Actor("leader")
    os.kill(leader.keeper, signal.SIGKILL)
    assert front.wait().code == 125
    assert (box.report()["cause"], spared(box), leader.alive) == ("crash", {"daemon"}, False)
    assert Actor("daemon").untouched


@pytest.mark.needs("tmux")
@pytest.mark.parametrize("flags", ["", "--spare sessions", "--spare name:tmux*"])
def test_a_tmux_server_lives_on_only_when_asked(box: Box, flags: str) -> None:
    front = box.launch(f"run {flags} --report report -c 'tmux new -d \"exec actor pane\"; exec actor leader'")
    pane = Actor("pane")
    Actor("leader").quit()
    assert front.wait().code == 0
    assert (box.run("tmux ls", code=None).code == 0) == pane.alive == ("tmux: server" in spared(box)) == bool(flags)
