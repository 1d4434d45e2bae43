"""Jobs on a terminal."""

import os
import re
import signal

import pytest

from support import Actor, Box, Channel, Terminal, await_state, named, settle, until
from support.processes import process_table

FULL_SCREEN = r"stty raw -echo; printf '\033[?1049h\033[?1000h\033[?25l' > /dev/tty; exec actor app --deaf"
RESETS = ["\x1b[?1049l", "\x1b[?1000l", "\x1b[?25h"]


def modes_reset(text: str) -> set[str]:
    """Private modes may be switched one to a sequence, or several."""
    found = re.findall(r"\x1b\[\?([\d;]+)([hl])", text)
    return {f"\x1b[?{mode}{action}" for modes, action in found for mode in modes.split(";")}


@pytest.mark.parametrize("words", ["actor leader", "--new-session actor leader", "setsid actor leader"])
@pytest.mark.parametrize(("key", "name"), [(Terminal.CTRL_C, "INT"), (Terminal.CTRL_BACKSLASH, "QUIT")])
def test_a_key_gives_one_signal_whatever_the_leaders_group(box: Box, words: str, key: str, name: str) -> None:
    terminal = Terminal()
    box.launch(f"run {words}", terminal=terminal)
    leader = Actor("leader")
    for count in range(1, 11):
        terminal.send(key)
        leader.await_event(name, count)
    settle()
    assert leader.signals == [name] * 10


def test_a_resize_is_signalled_once(box: Box) -> None:
    terminal = Terminal()
    box.launch("run actor leader", terminal=terminal)
    leader = Actor("leader")
    for count in range(1, 11):
        terminal.resize(80 + count, 24)
        leader.await_event("WINCH", count)
    settle()
    assert leader.signals == ["WINCH"] * 10


def test_ctrl_c_ends_the_detached_members_too(box: Box) -> None:
    shell = box.shell()
    shell.send("tenure run -c 'actor daemon --detach; echo up-$((1)); exec sleep 100'\n")
    shell.expect("up-1")
    shell.send(Terminal.CTRL_C)
    shell.expect("ready> ")
    assert not Actor("daemon").alive
    shell.send("echo status-$?\n")
    shell.expect("status-130")


@pytest.mark.parametrize("flags", ["", "--spare sessions"])
def test_ctrl_z_then_bg_then_fg(box: Box, flags: str) -> None:
    shell = box.shell()
    shell.send(f"tenure run {flags} actor leader --code 7\n")
    leader = Actor("leader")
    shell.send(Terminal.CTRL_Z)
    shell.expect("Stopped")
    await_state(leader.pid, "T")
    shell.send("bg\n")
    leader.await_event("CONT")
    shell.send("fg; echo status-$?\n")
    until(lambda: shell.foreground_group == leader.stat.group, "fg")
    leader.quit()
    shell.expect("status-7")


def test_a_background_job_that_reads_is_stopped_until_fg(box: Box) -> None:
    shell = box.shell()
    shell.send("set -b; tenure run -c 'read line; echo got-$line' &\n")
    shell.expect("Stopped")
    shell.send("fg\n")
    shell.send("answer\n")
    shell.expect("got-answer")


def test_a_suspended_job_ends_when_its_shell_is_killed(box: Box) -> None:
    shell = box.shell()
    shell.send("tenure run -c 'actor daemon --detach; exec actor leader'\n")
    leader = Actor("leader")
    shell.send(Terminal.CTRL_Z)
    shell.expect("Stopped")
    os.kill(leader.stat.session, signal.SIGKILL)
    box.await_empty()


def test_a_hang_up_under_an_interactive_shell_ends_everything(box: Box) -> None:
    shell = box.shell()
    shell.send("tenure run --grace 500ms -c 'actor daemon --detach; exec actor leader --deaf'\n")
    Actor("leader")
    shell.close()
    box.await_empty()


def test_a_hang_up_starts_the_ladder(box: Box) -> None:
    terminal = Terminal()
    box.launch("run --owner none --report report -c 'actor daemon --detach; exec actor leader'", terminal=terminal)
    Actor("leader")
    terminal.close()
    assert (box.report()["cause"], Actor("daemon").signals) == ("signal", ["TERM"])


@pytest.mark.parametrize("victim", ["front", "keeper"])
def test_the_terminal_is_put_back_after_a_forced_end(box: Box, victim: str) -> None:
    terminal = Terminal()
    before = terminal.settings
    box.spawn("sh -c", 'tenure run --grace 100ms -c "$0"; echo returned; sleep 100', FULL_SCREEN, terminal=terminal)
    app = Actor("app")
    terminal.expect("\x1b[?25l")
    assert terminal.settings != before
    os.kill(*((app.guard, signal.SIGTERM) if victim == "front" else (app.keeper, signal.SIGKILL)))
    assert modes_reset(terminal.expect("returned")) >= set(RESETS)
    assert terminal.settings == before


def test_reset_sequences_never_go_into_a_pipe(box: Box) -> None:
    terminal, out = Terminal(), Channel.of("pipe")
    before = terminal.settings
    box.spawn(
        "sh -c",
        'tenure run --grace 0 -c "$0"; echo returned; sleep 100',
        FULL_SCREEN,
        terminal=terminal,
        stdout=out,
        stderr=out,
    )
    os.kill(Actor("app").guard, signal.SIGTERM)
    assert "\x1b" not in out.expect("returned")
    assert terminal.settings == before


def test_a_command_that_ends_by_itself_may_change_the_terminal(box: Box) -> None:
    terminal = Terminal()
    before = terminal.settings
    box.spawn("sh -c 'tenure run stty -echo; echo returned; sleep 100'", terminal=terminal)
    assert terminal.expect("returned") == "returned"
    assert terminal.settings != before


def test_a_forced_end_in_the_background_leaves_the_terminal_alone(box: Box) -> None:
    shell = box.shell()
    shell.send("tenure run --grace 0 actor app --deaf &\n")
    front = Actor("app").guard
    shell.send("stty -echo; echo changed-$?\n")
    shell.expect("changed-0")
    changed = shell.settings
    os.kill(front, signal.SIGTERM)
    shell.send("wait $!; echo status-$?\n")
    assert "\x1b" not in shell.expect("status-137")
    assert shell.settings == changed


@pytest.mark.parametrize(
    "job",
    [
        """-c 'trap "kill -STOP \\$\\$" TSTP; setsid actor member & until wait; do :; done'""",
        "--leftovers wait -c 'actor member --detach'",
    ],
    ids=["a leader that stops itself with STOP, as top does", "no leader left"],
)
def test_ctrl_z_gives_the_prompt_back(box: Box, job: str) -> None:
    shell = box.shell()
    shell.send(f"tenure run {job}\n")
    member = Actor("member")
    until(lambda: "--detach" not in job or not named("sh"), "the leader to exit")
    settle()
    shell.send(Terminal.CTRL_Z)
    shell.expect("Stopped")
    shell.send("fg; echo status-$?\n")
    until(lambda: all(process.state != "T" for process in process_table().values()), "fg")
    member.quit()
    shell.expect("status-0")


def test_a_terminal_that_the_job_was_not_given_is_left_alone(box: Box) -> None:
    shell = box.shell()
    shell.send("tenure run --timeout 0.2 sleep 100 </dev/null >/dev/null 2>&1; echo status-$?\n")
    assert "?1049l" not in str(shell.expect("status-124"))
