"""Who gets in, what is refused, and what the server is started with."""

import asyncio
import contextlib
import json
import os
import re
import socket
import time
from pathlib import Path
from unittest import mock

import asyncssh
import pytest

from support import until
from support.ssh import Sshd, add_user, in_loop, make_key
from support.waiting import PATIENCE

pytestmark = pytest.mark.needs("ssh")
START = "sshd -w ws --listen 0 --authorized-keys keys"


def read_to_end(connection):
    received = b""
    with contextlib.suppress(ConnectionResetError):
        while chunk := connection.recv(4096):
            received += chunk
    return received


def refusals(server):
    """Stops the server, and gives its lines without what those about one login have in common."""
    lines = server.process.terminate().err.splitlines()
    return [re.sub(r"^tenure: refused a login: (.*) from 127\.0\.0\.1:\d+\)$", r"\1)", line) for line in lines]


@in_loop
async def test_a_wrong_key_and_a_password_are_refused(box):
    server = Sshd(box)
    make_key(box, "wrong")
    result = server.run("touch ran", key="wrong")
    assert (result.code, result.err.strip()) == (255, "anyone@127.0.0.1: Permission denied (publickey).")
    with pytest.raises(asyncssh.PermissionDenied):
        async with server.connect(client_keys=None, password="secret"):
            pass
    assert not Path("ran").exists()
    wrong = asyncssh.read_private_key("wrong").get_fingerprint()
    assert sorted(refusals(server)) == [
        'the client offered no key (user "anyone")',
        f'the key {wrong} is not authorized (user "anyone")',
    ]


@in_loop
async def test_a_login_that_succeeds_with_its_second_key_is_not_logged(box):
    server = Sshd(box)
    make_key(box, "wrong")
    async with server.connect(client_keys=["wrong", "key"]) as connection:
        assert (await connection.run("echo in")).stdout == "in\n"
    with server.socket() as health_check:
        health_check.recv(100)
    assert refusals(server) == []


@in_loop
async def test_a_refused_name_stays_text_on_one_short_line(box):
    server = Sshd(box)
    for name in ('a" from 10.0.0.1:1)\ntenure: \x1b[2J\u202e', "é" * 5000):
        # asyncssh would refuse such a name, which OpenSSH's client only does on its command line.
        with mock.patch("asyncssh.connection.saslprep", str), pytest.raises(asyncssh.PermissionDenied):
            async with server.connect(client_keys=None, username=name):
                pass
    assert sorted(refusals(server)) == [
        r'the client offered no key (user "a\" from 10.0.0.1:1)\ntenure: \u{1b}[2J\u{202e}")',
        f'the client offered no key (user "{"é" * 64}...")',
    ]


@in_loop
async def test_past_ten_refusals_only_their_number_is_logged(box):
    server = Sshd(box)
    for _ in range(25):
        with pytest.raises(asyncssh.PermissionDenied):
            async with server.connect(client_keys=None, kex_algs=["curve25519-sha256"]):
                pass
    expected = ['the client offered no key (user "anyone")'] * 10
    assert refusals(server) == [*expected, "tenure: refused 15 more logins in the last minute"]


def test_an_inherited_socket_is_served_and_no_command_gets_it(box):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, number = listener.getsockname(), listener.fileno()
        early = socket.create_connection(address, PATIENCE)
        server = Sshd(box, listen=f"fd:{number}", inherit=[number])
    assert server.announced["address"] == f"127.0.0.1:{address[1]}"
    with early:
        assert early.recv(100) == b"SSH-2.0-tenure\r\n"
    assert server.run("ls /proc/self/fd").out.split() == ["0", "1", "2", "3"]
    assert server.process.terminate().code == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)


def test_a_descriptor_that_is_no_tcp_listener_is_refused(box):
    box.write("keys", make_key(box, "key"))
    start = "sshd -w ws --authorized-keys keys --listen"
    with (
        open("keys") as file,
        socket.socket() as idle,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server("socket", family=socket.AF_UNIX) as unix,
    ):
        for it, reason in [
            (idle, "the socket is not listening"),
            *((it, "not a TCP socket") for it in (file, udp, unix)),
        ]:
            complaint = box.tenure(start, f"fd:{it.fileno()}", inherit=[it.fileno()], code=2).complaint
            assert f"cannot listen on fd:{it.fileno()}: " in complaint and reason in complaint
    # By then the server has files of its own at the low numbers.
    for number in (3, 4, 99):
        assert "the descriptor is closed" in box.tenure(start, f"fd:{number}", code=2).complaint
    for text in ("fd:", "fd:-1", "fd:x"):
        assert "expected fd: and a number" in box.tenure(start, text, code=2).complaint


@in_loop
async def test_forwarding_and_subsystems_are_refused_and_the_connection_goes_on(box):
    server = Sshd(box)
    async with server.connect() as connection:
        with socket.create_server(("127.0.0.1", 0)) as target:
            for opening in (connection.open_connection(*target.getsockname()), connection.open_unix_connection("s")):
                with pytest.raises(asyncssh.ChannelOpenError) as refusal:
                    await opening
                assert refusal.value.code == asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED
        with pytest.raises(asyncssh.ChannelListenError):
            await connection.forward_remote_port("127.0.0.1", 0, "127.0.0.1", server.port)
        with pytest.raises(asyncssh.ChannelListenError):
            await connection.forward_remote_path("there", "here")
        for subsystem in ("sftp", "netconf"):
            with pytest.raises(asyncssh.ChannelOpenError, match="Session request failed"):
                await connection.create_process(subsystem=subsystem)
        assert (await connection.run("echo on")).stdout == "on\n"
    result = server.run("echo $DISPLAY on", flags="-Y", env={"DISPLAY": ":0"})
    assert result.out == "on\n" and "X11 forwarding request failed" in result.err
    assert server.process.err == ""


@in_loop
async def test_the_usual_keys_and_ciphers_work_and_sha1_does_not(box):
    kinds = ["ssh-ed25519", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp521", "ssh-rsa"]
    box.write("keys", "".join(make_key(box, kind, kind) + "\n" for kind in kinds))
    server = Sshd(box, "--host-key ssh-rsa")
    ciphers = ["chacha20-poly1305@openssh.com", "aes256-gcm@openssh.com", "aes128-ctr", "aes256-ctr"]
    for kind, cipher in zip(kinds, ciphers, strict=True):
        assert server.run("echo in", key=kind, flags=f"-c {cipher}").out == "in\n"
    with pytest.raises(asyncssh.PermissionDenied):
        async with server.connect("ssh-rsa", signature_algs=["ssh-rsa"]):
            pass
    assert len(refusals(server)) == 1


def test_keys_are_read_as_editors_save_them(box):
    first, second, third = (make_key(box, name) for name in ("first", "second", "third"))
    lines = [f"\ufeff{first}", "", " \t", "  # a comment", f"  {second.replace(' ', chr(9))}  Zo\udceb's laptop "]
    box.write("keys", "\r\n".join([*lines, f"restrict,no-X11-forwarding {third}"]))
    server = Sshd(box)
    assert [server.run("echo in", key=name).out for name in ("first", "second", "third")] == ["in\n"] * 3
    assert "PTY allocation request failed" in server.run("tty", key="third", flags="-tt").err


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('command="echo a, b" {key}', "does not enforce the option 'command'"),
        ('no-pty,from="10.0.0.1" {key}', "does not enforce the option 'from'"),
        ("cert-authority {key}", "does not enforce the option 'cert-authority'"),
        ("{cut}", "expected a public key"),
        ("hunter2", "expected a public key"),
        ("{weak}", "an RSA key needs 2048 bits"),
    ],
)
def test_a_bad_line_is_named_by_its_number(box, line, reason):
    key, weak = make_key(box, "key"), make_key(box, "weak", "ssh-rsa", key_size=1024)
    box.write("keys", f"# team\r\n{key}\r\n\r\n{line.format(key=key, cut=key[:-8], weak=weak)}\r\n")
    complaint = box.tenure(START, code=1).complaint
    assert "keys, line 4: " in complaint and reason in complaint
    assert "hunter2" not in complaint


def test_the_keys_are_read_again_for_each_login(box):
    server = Sshd(box)
    box.write("keys", new := make_key(box, "new"))
    assert [server.run("true", key=name).code for name in ("key", "new")] == [255, 0]
    box.write("keys", f"{new}\nbroken\n")
    assert server.run("true", key="new").err.strip().endswith("Permission denied (publickey).")
    old, broken = sorted(refusals(server), reverse=True)
    assert "is not authorized" in old and broken.startswith("keys, line 2: ")


def test_servers_that_start_together_share_one_private_host_key(box):
    box.write("keys", make_key(box, "key"))
    servers = [box.launch(START) for _ in range(6)]
    until(lambda: all(server.out.count("\n") == 2 for server in servers), "every server to listen")
    add_user(box)
    path = box.state / "sshd/host_key"
    fingerprint = box.run("ssh-keygen -lf", path).out.split()[1]
    for server in servers:
        assert server.out.startswith("listening on 127.0.0.1:")
        assert server.out.endswith(f"\nhost key {fingerprint}\n")
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_name_that_is_also_a_directory_is_warned_of(box):
    box.mkdir("app")
    assert "for the directory, write -w ./app" in Sshd(box, workspace="app").process.err


def test_a_bad_start_says_why(box):
    box.write("key.pub", key := make_key(box, "key"))
    box.write("none", "# nobody\n")
    box.write("keys", key)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, code, reason in [
            ("-w ws --authorized-keys keys", 2, "--listen"),
            ("-w ws --authorized-keys keys --listen 70000", 2, "expected a port"),
            ("-w ws --authorized-keys keys --listen 0 --stdio", 2, "cannot be used with"),
            ("-w ws --authorized-keys keys --listen 0 --keepalive 0", 2, "--keepalive cannot be 0"),
            ("-w ws --authorized-keys keys --listen 0 --leftovers wait", 2, "end, keep"),
            (f"-w ws --authorized-keys keys --listen {taken.getsockname()[1]}", 1, "Address already in use"),
            ("-w ws --authorized-keys absent --listen 0", 1, "cannot read absent: No such file"),
            ("-w ws --authorized-keys none --listen 0", 1, "none holds no key"),
            ("-w ws --authorized-keys key --listen 0", 1, "key, line 1: expected a public key"),
            ("-w ws --authorized-keys /dev/zero --listen 0", 1, "larger than 4 MiB"),
            ("-w ws --authorized-keys keys --listen 0 --host-key key.pub", 1, "key.pub is not a host key"),
            ("-w ws --authorized-keys keys --listen 0 --sftp-server /absent", 1, "--sftp-server /absent"),
            ("-w ./absent --authorized-keys keys --listen 0", 1, "cannot start commands in /tmp/work/absent"),
        ]:
            assert reason in box.tenure(f"sshd {flags}", code=code).complaint
    assert json.loads(box.tenure(f"{START} --json --host-key absent", code=1).out)["error"]["code"] == "bad_path"


@in_loop
async def test_garbage_and_idle_sockets_cost_no_session(box):
    server = Sshd(box, "--keepalive 10m")
    async with server.connect() as connection:
        for garbage in (b"GET / HTTP/1.1\r\n\r\n" * 2000, b"SSH-2.0-x\r\n" + b"\xff" * 64, os.urandom(1 << 16)):
            with server.socket() as stranger, contextlib.suppress(ConnectionError):
                stranger.sendall(garbage)
                assert read_to_end(stranger)[:8] in (b"SSH-2.0-", b"")
        before, idle = server.descriptors, []
        for _ in range(300):
            idle.append(server.socket())
            assert idle[-1].recv(100) == b"SSH-2.0-tenure\r\n"
        assert read_to_end(idle[0]) == b""
        until(lambda: server.descriptors <= before + 256, "the oldest handshakes to give way")
        assert server.run("echo new").out == "new\n"
        assert (await connection.run("echo old")).stdout == "old\n"


@in_loop
async def test_a_connection_past_the_limit_is_told_so(box):
    server = Sshd(box)
    async with contextlib.AsyncExitStack() as stack:
        options = {"kex_algs": ["curve25519-sha256"], "client_keys": [asyncssh.read_private_key("key")]}
        # Together, and without what the client would otherwise read or look up for each.
        options |= {"known_hosts": None, "x509_trusted_certs": None, "gss_host": None}
        connections = await asyncio.gather(*(stack.enter_async_context(server.connect(**options)) for _ in range(256)))
        assert "the server has 256 connections already" in server.run("touch ran").err
        assert not Path("ran").exists()
        connections[0].close()
        await connections[0].wait_closed()
        assert server.run("echo room").out == "room\n"
    assert refusals(server) == ['the server has 256 connections already (user "anyone")']


def test_a_handshake_that_never_ends_is_cut_off(box):
    server, began = Sshd(box, "--keepalive 250ms"), time.monotonic()

    def is_cut_off():
        try:
            slow.sendall(b"\0\0\0\x0c\x06\x02" + bytes(10))  # a valid packet that asks to be ignored
            return not slow.recv(4096)
        except (BlockingIOError, ConnectionError) as error:
            return isinstance(error, ConnectionError)

    with server.socket() as slow:
        slow.sendall(b"SSH-2.0-slow\r\n")
        slow.setblocking(False)
        until(is_cut_off, "the server to hang up")
    assert time.monotonic() - began >= 1, "it was dropped for some other reason than its time"
