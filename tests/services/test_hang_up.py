"""A job's terminal, when its leader goes before the other members."""

import signal

import pytest

from support import Actor, Box, Channel, settle, until
from support.actors import journal
from support.processes import named
from support.services import await_start, end_of, screen, type_line
from support.ssh import Sshd

WRAPPED = "actor server --slow 300; echo over"


@pytest.mark.parametrize("verb", ["start", "run"])
def test_a_server_behind_a_wrapper_gets_its_term_and_no_hang_up(box: Box, verb: str) -> None:
    box.launch(f"{verb} --name web --pty --stop-signal TERM --grace 10m -- sh -c", WRAPPED)
    server = Actor("server")
    (report,) = box.json("stop web")["jobs"]
    assert server.signals == ["TERM"]
    assert report["ended"] == [{"pid": server.pid, "name": "server", "signal": "TERM"}]


@pytest.mark.parametrize("flags", ["", "--leftovers keep"])
def test_a_stop_with_hup_hangs_up_and_the_report_says_so(box: Box, flags: str) -> None:
    job = box.start(f"--pty --grace 10m {flags} -- sh -c 'sleep 100; echo over'")
    (sleeper,) = until(lambda: named("sleep"), "sleep to start")
    (report,) = box.json("stop", job)["jobs"]
    assert report["ended"] == [{"pid": sleeper, "name": "sleep", "signal": "HUP"}]


def test_a_shell_behind_a_wrapper_is_hung_up_in_each_generation(box: Box) -> None:
    script = 'echo >> runs; PS1="$(wc -l < runs)> " bash --norc; echo over'
    job = box.start("--pty --grace 10m --leftovers keep -- sh -c", script)
    for generation in (1, 2):
        screen(box, job, f"{generation}>$")
        type_line(box, job, "echo $((6 * 7)) > /dev/tty")
        screen(box, job, rf"^42\n{generation}>$")
        box.tenure("restart", job)
    box.tenure("stop", job)
    box.await_empty()


@pytest.mark.parametrize("flags", ["--leftovers keep", "--leftovers wait"])
def test_members_that_stay_keep_the_terminal(box: Box, flags: str) -> None:
    job = box.start(f"--pty {flags} -- sh -c 'actor member --background; exec actor leader'")
    member = Actor("member")
    Actor("leader").quit()
    settle()
    member.speak()
    screen(box, job, "member speaks")
    assert member.signals == []
    box.tenure("stop", job)
    assert member.signals == ["TERM"]


def test_a_spared_member_is_not_hung_up_by_the_jobs_end(box: Box) -> None:
    job = box.start("--pty --spare name:cache -- sh -c 'actor cache --background'")
    assert end_of(box, job)["outcome"] == "spared"
    until(lambda: not named("tenure-keeper") and not named("tenure-service"), "tenure to leave")
    settle()
    assert Actor("cache").untouched


@pytest.mark.needs("ssh")
def test_a_kept_member_outlives_an_ssh_terminal(box: Box) -> None:
    server = Sshd(box, "--leftovers keep --grace 10m")
    assert server.run("actor member --background; echo bye > /dev/tty", flags="-tt").out == "bye\r\n"
    settle()
    assert Actor("member").untouched
    box.tenure("stop -w ws")
    assert Actor("member").signals == ["TERM"]


def test_keys_act_as_they_do_on_a_sessions_leader(box: Box) -> None:
    job = box.start("--pty --stop-signal TERM -- sh -c 'echo up; sed s/in/out/; echo over'")
    screen(box, job, "up")
    until(lambda: named("sed"), "sed to start")
    box.tenure("send --key ctrl-z", job)
    type_line(box, job, "in")
    screen(box, job, "^out$")
    box.tenure("send --key ctrl-c", job)
    report = end_of(box, job)
    assert (report["cause"], report["leader"]["signal"]) == ("exit", "INT")


def test_a_reader_that_leaves_still_hangs_up_on_the_command(box: Box) -> None:
    out = Channel.of("pipe")
    front = box.launch("run --pty --stop-signal TERM -- sh -c 'while :; do echo more; sleep 0.05; done'", stdout=out)
    out.expect("more")
    out.close()
    assert front.wait().code == -signal.SIGHUP


def test_a_restart_gets_the_terminal_again(box: Box) -> None:
    job = box.start("--pty --stop-signal TERM actor leader")
    await_start("leader", 1)
    box.tenure("restart", job)
    await_start("leader", 2)
    box.tenure("send --key ctrl-c", job)
    until(lambda: journal()[-1].event == "INT", "Ctrl-C to arrive")


def ignore_and_block() -> None:
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGCHLD, signal.SIGRTMIN + 3):
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGQUIT])


MASKS = "grep -E 'Sig(Blk|Ign)' /proc/self/status"
DEFAULTS = ["SigBlk:", "0" * 16, "SigIgn:", "0" * 16]


def test_a_started_terminal_has_default_signals_and_a_foreground_one_the_callers(box: Box) -> None:
    job = box.start(f"--pty {MASKS}", before_exec=ignore_and_block)
    box.tenure("wait", job)
    assert box.tenure("logs", job).out.split() == DEFAULTS
    bare = box.run(MASKS, before_exec=ignore_and_block).out.split()
    assert box.tenure(f"run --pty {MASKS}", before_exec=ignore_and_block).out.split() == bare != DEFAULTS


@pytest.mark.needs("ssh")
def test_an_ssh_terminal_has_default_signals(box: Box) -> None:
    server = Sshd(box, before_exec=lambda: signal.signal(signal.SIGRTMIN + 3, signal.SIG_IGN))
    assert server.run(f"exec {MASKS}", flags="-tt").out.split() == DEFAULTS
