"""A start that cannot be honoured: one line that names the cause, exit 125, and the command never runs."""

import os
from pathlib import Path

import pytest

from support import Box, Channel, Result, await_state


def refused(box: Box, result: Result, *causes: str) -> None:
    assert result.code == 125
    for cause in causes:
        assert cause in result.complaint
    box.await_empty()
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--no-such-flag", "--no-such-flag"),
        ("--timeout 5parsecs", "5parsecs"),
        ("--timeout=-1s", "-1s"),
        ("--timeout ''", "timeout"),
        ("--timeout nan", "nan"),
        ("--timeout 99999999999999999999999h", "99999999999999999999999h"),
        ("--idle-timeout 1..5s", "1..5s"),
        ("--grace ms", "grace"),
        ("--leader-grace later", "later"),
        ("--kill-wait 1h30x", "1h30x"),
        ("--linger inf", "inf"),
        ("--on-end true --on-end-timeout never", "never"),
        ("--stop-signal SIGNOPE", "SIGNOPE"),
        ("--stop-signal 999", "999"),
        ("--stop-signal=-15", "-15"),
        ("--leftovers eat", "eat"),
        ("--spare everything", "everything"),
        ("--spare name:", "name:"),
        ("--owner landlord", "landlord"),
        ("--owner pid:abc", "pid:abc"),
        ("--owner pid:0", "0"),
        ("--owner pid:-1", "-1"),
        ("--owner pid:31999", "31999"),
        ("--owner fd:47", "47"),
        ("-e NO_EQUALS_SIGN", "NO_EQUALS_SIGN"),
        ("-e =value", "=value"),
        ("-C nowhere", "nowhere"),
        ("-C /etc/passwd", "/etc/passwd"),
        ("--report nowhere/report", "nowhere/report"),
        ("--report /tmp/work", "/tmp/work"),
        ("--report fd:47", "47"),
        ("--events nowhere/events", "nowhere/events"),
        ("--events fd:47", "47"),
        ("--spec nowhere.json", "nowhere.json"),
        ("--spec fd:47", "47"),
        ("--while-exists nowhere", "nowhere"),
        ("--log-size huge", "--log-size"),
        ("-w ''", "workspace"),
        ("--name ''", "name"),
    ],
)
def test_bad_flag(box: Box, flags: str, cause: str) -> None:
    refused(box, box.tenure(f"run {flags} -- touch /tmp/work/ran", code=None), cause)


def test_init_refuses_bad_flags_too(box: Box) -> None:
    refused(box, box.tenure("init --grace whenever -- touch ran", code=None), "whenever")


@pytest.mark.parametrize("words", ["run", "run --", "init"])
def test_no_command(box: Box, words: str) -> None:
    assert "command" in box.tenure(words, code=125).complaint.lower()


def test_a_shell_string_and_a_command_together(box: Box) -> None:
    refused(box, box.tenure("run -c 'touch ran' -- touch ran", code=None), "")


def test_a_newline_in_the_bad_value_stays_on_the_one_line(box: Box) -> None:
    refused(box, box.tenure("run -C", "no\nwhere\x1b[31m", "touch", "ran", code=None), "where")


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_owner_has_closed_its_end_already(box: Box, kind: str) -> None:
    lease = Channel.of(kind, to_program=True)
    lease.close()
    refused(box, box.tenure(f"run --owner {lease.flag} -- touch ran", inherit=[lease], code=None), "owner")


def test_owner_descriptor_is_a_plain_file(box: Box) -> None:
    file = os.open(box.write("file", "text"), os.O_RDONLY)
    refused(box, box.tenure(f"run --owner fd:{file} -- touch ran", inherit=[file], code=None), "owner")


def test_owner_is_a_zombie(box: Box) -> None:
    owner = box.spawn("true")
    await_state(owner.pid, "Z")
    refused(box, box.tenure(f"run --owner pid:{owner.pid} -- touch ran", code=None), "owner", str(owner.pid))


def test_directory_that_cannot_be_entered(box: Box) -> None:
    box.mkdir("locked").chmod(0)
    refused(box, box.tenure("run -C locked -- touch /tmp/work/ran", code=None), "locked", "ermission denied")


@pytest.mark.parametrize(
    ("command", "code"),
    [("absent", 127), ("./absent", 127), ("./data", 126), ("./folder", 126), ("./lost-interpreter", 127)],
)
def test_command_that_cannot_be_executed_is_named(box: Box, command: str, code: int) -> None:
    box.write("data", "true\n")
    box.write("lost-interpreter", "#!/no/such/interpreter\n", 0o755)
    box.mkdir("folder")
    assert command in box.tenure("run --", command, code=code).complaint
    box.await_empty()


@pytest.mark.parametrize("words", ["--help", "run --help", "init --help", "stop --help", "--version"])
def test_asking_for_help_is_no_error(box: Box, words: str) -> None:
    result = box.tenure(words)
    assert "tenure" in result.out
    assert result.err == ""


def test_unknown_subcommand_is_bad_usage(box: Box) -> None:
    assert "frobnicate" in box.tenure("frobnicate", code=2).complaint
