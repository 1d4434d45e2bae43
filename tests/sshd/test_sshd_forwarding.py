"""`ssh -L` reaches the loopback ports that the workspace holds, and no others."""

import asyncio
import hashlib
import os
import signal
import socket
from pathlib import Path

import asyncssh
import pytest

from support import Actor, until
from support.ssh import Sshd, in_loop, make_key
from support.waiting import PATIENCE

pytestmark = pytest.mark.needs("ssh", "python3")
PORT = 8000
NO_MEMBER = (asyncssh.OPEN_CONNECT_FAILED, f"no member of the workspace listens on port {PORT}")
LISTEN = f"""
import hashlib, os, signal, socket, sys, threading
listener = socket.create_server((sys.argv[1], {PORT}), backlog=int(sys.argv[2]), reuse_port=True)
print("up", flush=True)
"""
# Greets, and at the end of its input writes down and answers with the digest of it.
DIGEST = """
def serve(peer):
    with peer, peer.makefile("rb") as stream:
        peer.sendall(b"hi\\n")
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
        open(digest, "w").write("read\\n")
        peer.sendall(digest.encode())
while True:
    threading.Thread(target=serve, args=listener.accept()[:1]).start()
"""


def start_member(box, program=DIGEST, workspace="ws", host="127.0.0.1", backlog=16):
    return box.start(f"-w {workspace} --ready log:up -- python3 -c", LISTEN + program, host, str(backlog))


async def refusal(connection, host="localhost", port=PORT):
    with pytest.raises(asyncssh.ChannelOpenError) as raised:
        await connection.open_connection(host, port)
    return raised.value.code, raised.value.reason


async def greeting(connection, host="localhost"):
    reader, writer = await connection.open_connection(host, PORT)
    line = await reader.readline()
    writer.close()
    return line


def assert_never_called(listener):
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_ssh_reaches_a_server_that_an_earlier_command_left(box):
    server, data = Sshd(box, "--allow-forwarding --leftovers keep"), os.urandom(6 << 20)
    box.write("member.py", LISTEN + DIGEST)
    assert server.run("(python3 member.py 127.0.0.1 16 &) | head -n 1").out == "up\n"
    server.spawn("exec actor session", flags=f"-L 127.0.0.1:9000:localhost:{PORT}")
    Actor("session")
    with socket.create_connection(("127.0.0.1", 9000), PATIENCE) as near, near.makefile("rb") as stream:
        near.sendall(data)
        near.shutdown(socket.SHUT_WR)
        assert stream.read() == b"hi\n" + hashlib.sha256(data).hexdigest().encode()


@in_loop
async def test_a_members_port_needs_the_flag_and_a_key_that_may_forward(box):
    options = {"key": "", "a": "restrict ", "b": "no-port-forwarding ", "c": "restrict,port-forwarding "}
    box.write("keys", "".join(f"{words}{make_key(box, name)}\n" for name, words in options.items()))
    start_member(box)
    for flag, allowed in [("", []), ("--allow-forwarding", ["key", "c"])]:
        server = Sshd(box, flag)
        for name in options:
            async with server.connect(name) as connection:
                if name in allowed:
                    assert await greeting(connection) == b"hi\n"
                else:
                    assert (await refusal(connection))[0] == asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED


@in_loop
async def test_only_loopback_addresses_and_real_ports_are_forwarded_to(box):
    server = Sshd(box, "--allow-forwarding")
    start_member(box, host="0.0.0.0")
    async with server.connect() as connection:
        for host in ("localhost", "LocalHost", "127.0.0.1", "127.0.0.2", "::ffff:127.0.0.1"):
            assert await greeting(connection, host) == b"hi\n"
        # Each of these would lead to the member, if anywhere.
        for host in ("0.0.0.0", "::", "", "127.1", "localhost."):
            assert await refusal(connection, host) == (1, "only localhost and loopback addresses are forwarded to")
        for port in (0, PORT + (1 << 16)):
            assert await refusal(connection, port=port) == (1, "a port is a number from 1 to 65535")
        with pytest.raises(asyncssh.ChannelListenError):
            await connection.forward_remote_port("127.0.0.1", 0, "127.0.0.1", PORT)


@in_loop
async def test_a_port_that_no_member_holds_is_not_even_connected_to(box):
    server = Sshd(box, "--allow-forwarding")
    async with server.connect() as connection:
        await connection.create_process("exec actor member --port 8001")
        Actor("member")
        assert await refusal(connection) == NO_MEMBER
        with socket.create_server(("127.0.0.1", PORT)) as stranger:
            assert await refusal(connection) == NO_MEMBER
            assert_never_called(stranger)
        start_member(box, workspace="other")
        assert await refusal(connection) == NO_MEMBER
        # Now it is shared, and a connection could go to either.
        start_member(box)
        assert await refusal(connection) == NO_MEMBER
        box.tenure("stop -w other")
        assert await greeting(connection) == b"hi\n"
        assert (await refusal(connection, port=server.port))[1].startswith("no member")


async def await_dialling():
    def is_dialling():
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
        return any(row[2].endswith(f":{PORT:04X}") and row[3] == "02" for row in rows)

    await asyncio.to_thread(until, is_dialling, "the server to send its SYN")


@in_loop
async def test_a_stranger_who_takes_the_port_after_the_check_is_not_forwarded_to(box):
    server = Sshd(box, "--allow-forwarding")
    job = start_member(box, "signal.pause()", backlog=0)
    async with server.connect() as connection:
        # With the member's queue full, the server's connection waits between its check and its arrival.
        with socket.create_connection(("127.0.0.1", PORT)):
            opening = asyncio.create_task(refusal(connection))
            await await_dialling()
            # A SYN that is sent again while nobody listens would end the attempt.
            stranger = box.spawn("python3 -c", LISTEN + "print(listener.accept()[0].recv(1))", "0.0.0.0", "1")
            until(lambda: stranger.out, "the stranger to listen")
            box.tenure("stop", job)
        assert await opening == NO_MEMBER
        assert stranger.wait().out == "up\nb''\n"


@in_loop
async def test_what_was_sent_before_a_close_arrives_and_nothing_is_left_open(box):
    server, data = Sshd(box, "--allow-forwarding"), os.urandom(1 << 20)
    start_member(box)
    async with server.connect() as connection:
        before = server.descriptors
        reader, writer = await connection.open_connection("localhost", PORT)
        await reader.readline()
        writer.write(data)
        writer.close()
        await writer.channel.wait_closed()
        box.await_file(hashlib.sha256(data).hexdigest())
        # More than a connection has room for, if either kind kept its place.
        for _ in range(260):
            assert await greeting(connection) == b"hi\n"
            assert (await refusal(connection, port=1))[0] == asyncssh.OPEN_CONNECT_FAILED
        await connection.run("true")
        until(lambda: server.descriptors == before, "the server to close what the forwards used")


@in_loop
async def test_a_stalled_forward_holds_up_neither_commands_nor_the_exit(box):
    server = Sshd(box, "--allow-forwarding")
    start_member(box, "peer = listener.accept()[0]\nwhile True: peer.sendall(bytes(1 << 16))", backlog=0)
    async with server.connect() as connection:
        before = server.peak_mib
        _, writer = await connection.open_connection("localhost", PORT, window=1000)
        writer.write(bytes(40 << 20))
        with socket.create_connection(("127.0.0.1", PORT)):
            opening = asyncio.create_task(refusal(connection))
            await await_dialling()
            for _ in range(5):
                assert (await connection.run("echo on")).stdout == "on\n"
            assert writer.channel.get_write_buffer_size() > 16 << 20 and server.peak_mib - before < 32
            server.process.signal(signal.SIGTERM)
            await opening
            await connection.wait_closed()
    assert (server.process.wait().code, server.process.err) == (0, "")
