"""What a command gets, and what comes back."""

import hashlib
import os
import resource
import shlex
import signal
from pathlib import Path

import asyncssh
import pytest

from support import Actor, Channel, Terminal, named
from support.ssh import Sshd, in_loop, make_key, ssh_options

pytestmark = pytest.mark.needs("ssh")
SFTP_SERVER = "/usr/lib/openssh/sftp-server"


def test_a_daemon_neither_delays_the_status_nor_outlives_it(box):
    result = Sshd(box, "--grace 10m").run("setsid sleep 120 & echo hi; echo oh >&2; exit 7")
    assert (result.code, result.out, result.err) == (7, "hi\n", "oh\n")
    assert not named("sleep")


def test_bytes_pass_unchanged_in_both_directions(box):
    data = os.urandom(6 << 20)
    box.write("data", data)
    with open("data", "rb") as stdin:
        result = Sshd(box).run("tee /dev/stderr", stdin=stdin.fileno(), flags="-o RekeyLimit=2M")
    digests = {hashlib.sha256(os.fsencode(text)).digest() for text in (result.out, result.err)}
    assert (result.code, digests) == (0, {hashlib.sha256(data).digest()})


def test_a_command_runs_in_the_workspace_under_the_servers_shell_and_environment(box):
    tree = box.mkdir("tree")
    server = Sshd(box, workspace="./tree", env={"SHELL": "/bin/bash", "OWN": "kept"})
    result = server.run(os.fsdecode(b"echo $0 $PWD $OWN '\xff'; echo $SSH_CONNECTION; tenure ls --json"))
    first, ends, listing = result.out.splitlines()
    assert os.fsencode(first) == b"/bin/bash %s kept \xff" % bytes(tree)
    assert ends.endswith(f" 127.0.0.1 {server.port}")
    assert f'"workspace":"{tree}"' in listing


@in_loop
async def test_a_command_is_told_of_its_client_and_its_own_terminal(box):
    server = Sshd(box, "--accept-env SSH_*", env={"SSH_TTY": "/dev/outer", "SSH_CLIENT": "outer"})
    async with server.connect() as connection:
        port, forged = connection.get_extra_info("sockname")[1], {"SSH_TTY": "x", "SSH_CLIENT": "x"}
        result = await connection.run("echo $SSH_CLIENT ${SSH_TTY-unset}", env=forged)
        assert result.stdout == f"127.0.0.1 {port} {server.port} unset\n"
    named_one, real_one = server.run("echo $SSH_TTY; tty", flags="-tt").out.split()
    assert named_one == real_one and real_one.startswith("/dev/pts/")


@pytest.mark.parametrize("level", [None, "0"])
def test_ssh_client_does_not_make_bash_read_its_start_up_file(box, level):
    box.write(box.home / ".bashrc", "echo from bashrc\n")
    assert Sshd(box, env={"SHELL": "/bin/bash", "SHLVL": level}).run("echo only").out == "only\n"


@in_loop
async def test_a_command_inherits_neither_ignored_signals_nor_the_raised_limit(box):
    def start_as_a_shell_does():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_NOFILE, (300, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    # This user has no passwd entry.
    server = Sshd(box, env={"SHELL": None}, before_exec=start_as_a_shell_does)
    async with server.connect() as connection:
        result = await connection.run("echo $0; ulimit -n; grep SigIgn /proc/self/status; ls /proc/self/fd")
    assert result.stdout.split() == ["/bin/sh", "300", "SigIgn:", "0" * 16, "0", "1", "2", "3"]


@in_loop
async def test_only_listed_variables_are_set(box):
    sent = {"LC_TIME": "C", "MINE_A": "a b=c", "LD_PRELOAD": "x.so", "BASH_ENV": "x", "MINE_NUL": "a\0b", "PATH": "/"}
    async with Sshd(box, "--accept-env MINE_*").connect() as connection:
        result = await connection.run("env", env=sent)
    got = dict(line.split("=", 1) for line in result.stdout.splitlines())
    assert {name: got[name] for name in sent.keys() & got} == {
        "LC_TIME": "C",
        "MINE_A": "a b=c",
        "PATH": box.env["PATH"],
    }


def test_a_shell_without_a_terminal_reads_its_script_to_the_end(box):
    with box.write("script", "echo one\nsh -c 'exit 3'\n").open() as script:
        result = Sshd(box).run(flags="-T", stdin=script.fileno())
    assert (result.code, result.out) == (3, "one\n")


def test_an_interactive_shell_has_job_control_and_follows_resizes(box):
    terminal = Terminal(columns=100, rows=30)
    server = Sshd(box, "--grace 10m", env={"PS1": "ready> "})
    client = server.spawn(terminal=terminal, env={"TERM": "vt220"})
    terminal.expect("ready> ")
    terminal.send("echo $TERM $(stty size)\n")
    terminal.expect("vt220 30 100")
    terminal.send("actor front\n")
    front = Actor("front")
    terminal.resize(91, 17)
    front.await_event("WINCH")
    terminal.send(Terminal.CTRL_C)
    front.await_event("INT")
    front.quit()
    terminal.send("stty size; actor daemon --detach; exit 5\n")
    terminal.expect("17 91")
    assert client.wait().code == 5
    assert (Actor("daemon").signals, Actor("daemon").alive) == (["TERM"], False)


@in_loop
async def test_a_terminal_has_the_clients_modes_and_loses_no_output(box):
    modes = {asyncssh.PTY_ECHO: 0, asyncssh.PTY_VINTR: 7, asyncssh.PTY_VSUSP: 255, asyncssh.PTY_ONLCR: 0}
    async with Sshd(box).connect() as connection:
        # The input has no newline, and `cat` still sees its end.
        result = await connection.run("stty -a; cat; seq 50000", term_type="xterm", term_modes=modes, input="typed")
    for setting in (" -echo ", "intr = ^G;", "susp = <undef>;", "rows 24; columns 80;"):
        assert setting in result.stdout
    assert result.stdout.endswith("\ntyped" + "".join(f"{n}\n" for n in range(1, 50001)))


@in_loop
async def test_signals_go_in_and_come_back(box):
    async with Sshd(box).connect() as connection:
        assert (await connection.run("kill -USR2 $$")).exit_signal[0] == "USR2"
        process = await connection.create_process("trap : USR1; actor child; true")
        child = Actor("child")
        process.send_signal("NONSENSE")
        process.send_signal("USR1")
        child.await_event("USR1")
        process.kill()
        assert (await process.wait()).exit_signal[0] == "KILL"
        assert (child.signals, child.alive) == (["USR1"], False)


def test_a_timeout_ends_the_tree_and_says_so(box):
    result = Sshd(box, "--timeout 1s --grace 100ms").run("trap '' TERM; echo begun; setsid sleep 120 & sleep 120")
    assert (result.code, result.out, result.err) == (124, "begun\n", "tenure: the command timed out after 1s\n")
    assert not named("sleep")


@in_loop
async def test_a_command_that_cannot_start_costs_only_its_channel(box):
    tree = box.mkdir("tree")
    async with Sshd(box, "-- ./wrapper 'one word'", workspace="./tree").connect() as connection:

        async def failure(command="true"):
            result = await connection.run(command)
            assert result.stderr.startswith("tenure: ") and result.stderr.count("\n") == 1
            return result.exit_status, result.stderr

        code, said = await failure()
        assert code == 127 and "./wrapper" in said
        wrapper = box.write("tree/wrapper", '#!/bin/sh\nprintf "<%s>" "$@"')
        assert (await failure())[0] == 126
        wrapper.chmod(0o755)
        code, said = await failure("echo \0")
        assert code == 125 and "NUL" in said
        tree.rename("moved")
        code, said = await failure()
        assert code == 125 and str(tree) in said
        Path("moved").rename(tree)
        assert (await connection.run("a b")).stdout == "<one word></bin/sh><-c><a b>"


@pytest.mark.needs("sftp", SFTP_SERVER)
def test_sftp_copies_files_when_it_is_offered(box):
    data = box.write("original", os.urandom(3 << 20)).read_bytes()
    box.mkdir("tree")
    server = Sshd(box, "--sftp-server", SFTP_SERVER, workspace="./tree")
    box.write("batch", "put original there\nget there back\n")
    box.run(f"sftp {ssh_options(box)} -b batch -P {server.port} 127.0.0.1")
    assert Path("tree/there").read_bytes() == Path("back").read_bytes() == data
    assert "subsystem request failed" in server.run("other", flags="-s").err


def test_stdio_serves_ssh_as_its_proxy_command(box):
    box.write("keys", make_key(box, "key"))
    proxy = shlex.quote("ProxyCommand=tenure sshd -w ws --stdio --authorized-keys keys")
    ssh = f"ssh {ssh_options(box)} -o {proxy} -o StrictHostKeyChecking=accept-new box"
    first = box.run(ssh, "setsid sleep 120 & seq 100000; exit 7", code=7)
    assert first.out.split() == [str(n) for n in range(1, 100001)]
    assert (
        first.err.removeprefix("tenure: generated the host key ").strip() in box.run("ssh-keygen -lf known_hosts").out
    )
    box.await_empty()

    client = box.spawn(ssh, "actor daemon --detach; exec actor leader", stdin=Channel.of("pipe", to_program=True))
    actors = Actor("daemon"), Actor("leader")
    client.signal(signal.SIGKILL)
    box.await_empty()
    assert [actor.signals for actor in actors] == [["TERM"], ["TERM"]]
    assert client.err == ""
