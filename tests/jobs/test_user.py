"""`--user`."""

from pathlib import Path

import pytest

from support import Actor, Box, Terminal

pytestmark = pytest.mark.root
ROOT = {"as_root": True, "env": {"TENURE_HOME": "/tmp/roots-state"}}


@pytest.fixture(autouse=True)
def _accounts(box: Box) -> None:
    """In this test's own mount namespace."""
    for name, lines in (("passwd", "ada:x:4001:4002::/home/ada:/bin/sh\n"), ("group", "ops:x:4003:bob,ada\n")):
        box.write(name, Path("/etc", name).read_text() + lines)
        box.run("mount --bind", name, f"/etc/{name}", as_root=True)
    box.dir.chmod(0o777)
    Path("/tmp/journal").chmod(0o666)


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ("ada", "4001 4002 4002,4003 /home/ada ada"),
        ("4001", "4001 4002 4002,4003 /home/ada ada"),
        ("ada:ops", "4001 4003 4003 /home/ada ada"),
        ("5001:5002", "5001 5002 5002 / none"),
    ],
)
def test_members_have_the_users_ids_groups_and_home(box: Box, user: str, expected: str) -> None:
    script = 'echo $(id -u) $(id -g) $(id -G | tr " " ,) $HOME ${USER-none}; grep CapEff /proc/self/status'
    assert box.tenure("run --user", user, "-c", script, **ROOT).out == f"{expected}\nCapEff:\t{0:016}\n"


def test_a_spec_takes_a_number_and_env_wins_over_the_users_home(box: Box) -> None:
    box.write("spec", '{"user": 4001, "env": {"HOME": "/else"}, "shell": "echo $(id -u) $HOME"}')
    assert box.tenure("run --spec spec", **ROOT).out == "4001 /else\n"


@pytest.mark.parametrize("verb", ["run", "start"])
@pytest.mark.parametrize(
    ("user", "why"),
    [
        ("nemo", "no such user"),
        ("5001", "UID:GID"),
        ("ada:nemo", "no such group"),
        ("ada:", "no such group"),
        ("4294967295:1", "no such user"),
        ("1:4294967295", "no such group"),
    ],
)
def test_an_unknown_user_runs_nothing(box: Box, verb: str, user: str, why: str) -> None:
    assert why in box.tenure(verb, "--user", user, "touch", "ran", code=125, **ROOT).complaint
    assert not Path("ran").exists()


def test_without_the_right_to_it_nothing_runs(box: Box) -> None:
    assert "only root" in box.tenure("run --user ada touch ran", code=125).complaint
    unable = box.run("setpriv --bounding-set -kill tenure run --user ada touch ran", code=125, **ROOT)
    assert "CAP_KILL" in unable.complaint
    assert not Path("ran").exists()


def test_members_cannot_signal_their_keeper_and_get_their_whole_grace(box: Box) -> None:
    script = "kill -KILL $PPID 2>refusal; exec actor server --deaf"
    job = box.start("--user ada --grace 10m -c", script, **ROOT)
    server = Actor("server")
    assert "not permitted" in box.await_file("refusal")
    stop = box.launch("stop", job, **ROOT)
    server.await_event("TERM")
    server.quit()
    assert stop.wait().code == 0


def test_checks_hooks_and_later_generations_are_the_users_too(box: Box) -> None:
    flags = ["--ready", "cmd:id -u >check", "--on-end", "id -u >hook"]
    job = box.start("--user ada", *flags, "-c", "id -u >>leader; exec sleep 80", **ROOT)
    box.tenure("restart", job, **ROOT)
    box.tenure("stop", job, **ROOT)
    assert [set(box.await_file(name).split()) for name in ("check", "hook", "leader")] == [{"4001"}] * 3


def test_a_check_that_is_asked_for_later_is_the_users_too(box: Box) -> None:
    check = "cmd:id -u >>ids"
    for _ in range(2):
        box.start("--name web --user ada --if-running reuse --ready", check, "sleep", "80", **ROOT)
    box.tenure("wait web --for", check, **ROOT)
    box.tenure("probe web --check", check, **ROOT)
    assert box.await_file("ids").split() == ["4001"] * 4


def test_a_script_is_known_for_a_wrapper_where_root_may_not_trace_others(box: Box) -> None:
    box.write("serve", "#!/bin/sh\ntrap : TERM INT\nactor server\nexit\n", 0o755)
    box.run("setpriv --bounding-set -sys_ptrace tenure start --user ada --stop-signal INT --grace 10m ./serve", **ROOT)
    server = Actor("server")
    box.launch("stop --all", **ROOT)
    server.await_event("INT")


def test_a_port_check_passes_where_root_may_not_trace_others(box: Box) -> None:
    start = "tenure start --user ada --ready port:4100 actor server --port 4100"
    box.run(f"setpriv --bounding-set -sys_ptrace {start}", **ROOT)


@pytest.mark.parametrize("verb", ["start", "run"])
def test_a_terminal_of_tenures_is_the_users_and_no_more_open_than_before(box: Box, verb: str) -> None:
    script = "stat -c '%u %a' $(tty) >$0; echo >$(tty) && echo opened >>$0; echo >$0.done"
    box.tenure(f"{verb} --pty sh -c", script, "roots", **ROOT)
    box.tenure(f"{verb} --pty --user ada sh -c", script, "adas", **ROOT)
    box.await_file("roots.done"), box.await_file("adas.done")
    assert box.await_file("adas").split() == ["4001", box.await_file("roots").split()[1], "opened"]


def test_the_callers_own_terminal_is_left_as_it_is(box: Box) -> None:
    terminal = Terminal()
    script = "before=$(stat -c %u:%a $(tty)); tenure run --user ada true; echo $before $(stat -c %u:%a $(tty)) >owners"
    box.run("sh -c", script, terminal=terminal, **ROOT)
    before, after = box.await_file("owners").split()
    assert before == after


@pytest.mark.parametrize("how", ["--user ada --", "-- setpriv --reuid 4001 --regid 4002 --clear-groups"])
def test_a_member_of_another_user_can_open_its_output_by_name(box: Box, how: str) -> None:
    job = box.start(f"{how} sh -c", "echo out >/dev/stdout; echo err >/dev/stderr", **ROOT)
    box.tenure("wait", job, **ROOT)
    logs = box.tenure("logs", job, **ROOT)
    assert sorted((logs.out + logs.err).split()) == ["err", "out"]
