"""Saying what to run, and where."""

import os

import pytest

from support import Actor, Box


def test_the_first_word_that_is_no_flag_starts_the_command(box: Box) -> None:
    assert box.tenure("run --grace 1s echo --grace 2s -- -c").out == "--grace 2s -- -c\n"


@pytest.mark.parametrize("flag", ["-C", "--cwd"])
def test_working_directory(box: Box, flag: str) -> None:
    inner = box.mkdir("in here")
    box.write(inner / "where", "#!/bin/sh\npwd -P\n", 0o755)
    assert box.tenure("run", flag, "in here", "./where").out == f"{inner}\n"


@pytest.mark.parametrize("flag", ["-e", "--env"])
def test_environment_is_added_to(box: Box, flag: str) -> None:
    settings = [word for pair in ("A=first", "A=x=y z", "EMPTY=", b"RAW=\xff", "TERM=dumb") for word in (flag, pair)]
    lines = box.tenure("run", *settings, "env").out.splitlines()
    assert {"A=x=y z", "EMPTY=", os.fsdecode(b"RAW=\xff"), "TERM=dumb", f"HOME={box.home}"} <= set(lines)
    assert not {"A=first", "TERM=xterm"} & set(lines)


def test_the_command_is_looked_up_in_its_own_path(box: Box) -> None:
    box.write(box.mkdir("tools") / "tool", "#!/bin/sh\necho found\n", 0o755)
    assert box.tenure(f"run -e PATH={box.dir}/tools tool").out == "found\n"


def test_a_file_that_is_not_executable_does_not_end_the_search(box: Box) -> None:
    box.write(box.mkdir("first") / "echo", "")
    assert box.tenure("run echo found", env={"PATH": f"{box.dir}/first:{box.env['PATH']}"}).out == "found\n"


@pytest.mark.parametrize("flag", ["-c", "--shell"])
def test_a_shell_string_runs_under_sh_whatever_the_users_shell(box: Box, flag: str) -> None:
    result = box.tenure("run", flag, "readlink /proc/$$/exe | cat; exit 4", env={"SHELL": "/bin/false"}, code=4)
    assert result.out == os.path.realpath("/bin/sh") + "\n"


@pytest.mark.parametrize("duration", ["90000ms", "90s", "1.5m", "2h", "1h30m", "90", "90.5", "0"])
def test_duration_spellings(box: Box, duration: str) -> None:
    assert box.tenure(f"run --timeout {duration} -c 'sleep 0.1; echo finished'").out == "finished\n"


def test_the_leader_stays_in_the_callers_group_and_session(box: Box) -> None:
    front = box.launch("run actor leader")
    leader = Actor("leader")
    assert (leader.stat.group, leader.stat.session) == (front.pid, front.pid)
    assert os.getsid(leader.keeper) == leader.keeper


def test_new_session(box: Box) -> None:
    front = box.launch("run --new-session actor leader")
    leader = Actor("leader")
    assert (leader.stat.group, leader.stat.session) == (leader.pid, leader.pid) != (front.pid, front.pid)
