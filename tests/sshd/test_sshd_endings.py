"""Every way for a channel to end, and what the rest of its connection notices."""

import asyncio
import hashlib
import os
import resource
import shutil
import signal
import time

import asyncssh
import pytest

from support import Actor, Channel, named, until
from support.ssh import Sshd, in_loop

pytestmark = pytest.mark.needs("ssh")
TREE = "actor daemon --detach; exec actor leader"


def test_a_killed_client_ends_its_tree_and_no_other(box):
    server, bystander = Sshd(box, "--grace 10m"), box.bystander()
    client, other = server.spawn(TREE), server.spawn("exec actor neighbour --code 4")
    daemon, leader, neighbour = Actor("daemon"), Actor("leader"), Actor("neighbour")
    client.signal(signal.SIGKILL)
    for actor in (daemon, leader):
        actor.await_gone()
        assert actor.signals == ["TERM"]
    assert bystander.untouched and neighbour.untouched
    neighbour.quit()
    assert other.wait().code == 4


@pytest.mark.root
@pytest.mark.needs("ip")
@pytest.mark.parametrize("command", [TREE, "actor daemon --detach; actor leader --detach; yes"], ids=["idle", "busy"])
def test_a_silent_network_ends_the_tree(box, command):
    server = Sshd(box, "--keepalive 500ms --grace 10m")
    with open(os.devnull, "w") as null:
        client = server.spawn(command, stdout=null.fileno())
    actors = Actor("daemon"), Actor("leader")
    box.run("ip link set lo down", as_root=True)
    for actor in actors:
        actor.await_gone()
        assert actor.signals == ["TERM"]
    assert client.running


@in_loop
async def test_a_client_that_says_goodbye_and_keeps_its_socket_ends_its_tree(box):
    async with Sshd(box, "--keepalive 10m").connect() as connection:
        await connection.create_process(TREE)
        actors = Actor("daemon"), Actor("leader")
        # asyncssh has no public way to do only this. Nothing is awaited afterwards, so it cannot close the socket.
        connection._send_disconnect(asyncssh.DISC_BY_APPLICATION, "bye", "")
        for actor in actors:
            actor.await_gone()


@in_loop
async def test_a_channel_or_connection_that_goes_during_the_start_leaves_nothing(box):
    server, command = Sshd(box, "--grace 10m"), "setsid sleep 120 & sleep 120"
    for term in (None, "xterm"):
        async with server.connect() as connection:
            for _ in range(10):
                (await connection.create_process(command, term_type=term)).close()
            await connection.run("true")
            server.await_idle()
            await asyncio.gather(*(connection.create_process(command, term_type=term) for _ in range(10)))
            connection.abort()
        server.await_idle()


@in_loop
async def test_a_variable_that_is_not_utf8_ends_its_connection_and_no_other_and_is_logged(box):
    server = Sshd(box, "--grace 10m")
    async with server.connect() as connection, server.connect() as other:
        await connection.create_process(TREE)
        neighbour = await other.create_process("cat")
        actors, port = (Actor("daemon"), Actor("leader")), connection.get_extra_info("sockname")[1]
        with pytest.raises((asyncssh.ChannelOpenError, asyncssh.ConnectionLost, ConnectionError)):
            await connection.run("touch ran", env={b"LC_NAME": b"Zo\xeb"})
        for actor in actors:
            actor.await_gone()
            assert actor.signals == ["TERM"]
        assert await neighbour.communicate("still") == ("still", "")
    assert not os.path.exists("ran")
    assert server.process.terminate().err == (
        "tenure: dropped a connection, which ends its commands: "
        f"the client sent a variable, terminal type or name that is not UTF-8 (from 127.0.0.1:{port})\n"
    )


def test_a_quiet_client_that_answers_is_kept(box):
    assert Sshd(box, "--keepalive 500ms").run("sleep 3; echo still").out == "still\n"


@in_loop
async def test_a_channel_closed_during_teardown_leaves_the_connection_usable(box):
    server = Sshd(box, "--grace 10m")
    async with server.connect() as connection:
        process = await connection.create_process("actor deaf --detach --deaf; exit 3")
        deaf = Actor("deaf")
        deaf.await_event("TERM")
        process.close()
        await process.wait_closed()
        assert (await connection.run("echo during")).stdout == "during\n"
        assert deaf.signals == ["TERM"]
        deaf.quit()
        server.await_idle()
        assert (await connection.run("echo after")).stdout == "after\n"


@in_loop
async def test_a_closed_channel_hangs_up_a_terminal_and_lets_cleanup_write(box):
    server = Sshd(box, "--grace 10m")
    script = "trap 'seq 100000 && echo {0} > {0}; exit' {0}; echo up; while sleep 0.05; do :; done"
    async with server.connect() as connection:
        for name, term in (("TERM", None), ("HUP", "xterm")):
            process = await connection.create_process(script.format(name), term_type=term)
            await process.stdout.readline()
            process.close()
            assert box.await_file(name) == f"{name}\n"
        server.await_idle()


@in_loop
async def test_term_to_the_server_tells_every_open_channel(box):
    server = Sshd(box, "--grace 10m")
    client = server.spawn("trap 'echo bye; exit 9' TERM; actor other --detach; sleep 120 & wait")
    async with server.connect() as connection:
        process = await connection.create_process(TREE)
        stalled = await connection.create_process("yes", window=1000)
        await stalled.stdout.readline()
        actors = [Actor(name) for name in ("daemon", "leader", "other")]
        with server.socket() as handshake:
            handshake.recv(100)
            server.process.signal(signal.SIGTERM)
            assert (await process.wait()).exit_signal[0] == "TERM"
            await connection.wait_closed()
    assert stalled.exit_signal[0] == "TERM"
    assert (server.process.wait().code, server.process.err) == (0, "")
    assert [(actor.signals, actor.alive) for actor in actors] == [(["TERM"], False)] * 3
    assert (client.wait().code, client.out) == (9, "bye\n")
    box.await_empty()


def test_kill_to_the_server_still_ends_every_tree(box):
    server = Sshd(box, "--grace 10m --leftovers keep")
    assert server.run("actor kept --detach").code == 0
    server.spawn(TREE)
    server.spawn("actor on-pty --detach; sleep 120", flags="-tt", stdin=Channel.of("pipe", to_program=True))
    actors = [Actor(name) for name in ("kept", "daemon", "leader", "on-pty")]
    server.process.signal(signal.SIGKILL)
    box.await_empty()
    assert [actor.signals for actor in actors] == [["TERM"]] * 4


def test_stopping_the_workspace_ends_the_channels_and_not_the_server(box):
    server = Sshd(box, "--grace 10m")
    client = server.spawn("trap 'exit 9' TERM; actor daemon --detach; sleep 120 & wait")
    Actor("daemon")
    assert box.json("stop -w ws")["outcome"] == "empty"
    assert client.wait().code == 9
    assert server.run("echo again").out == "again\n"


def test_kept_leftovers_outlive_the_connection_and_end_with_the_server(box):
    server = Sshd(box, "--leftovers keep --grace 10m")
    result = server.run("actor kept --detach --slow 200; echo hi; exit 7")
    assert (result.code, result.out) == (7, "hi\n")
    assert server.run("actor on-pty --detach", flags="-tt").code == 0
    kept, on_pty = Actor("kept"), Actor("on-pty")
    kept.speak()
    kept.await_event("wrote")
    assert kept.untouched and on_pty.untouched
    assert [job["state"] for job in box.jobs("-w ws").values()] == ["kept", "kept"]
    assert server.process.terminate().code == 0
    assert (kept.signals, kept.alive, on_pty.alive) == (["TERM"], False, False)


@in_loop
async def test_under_keep_a_leader_that_dies_of_its_clients_signal_loses_its_tree(box):
    async with Sshd(box, "--leftovers keep --grace 10m").connect() as connection:
        process = await connection.create_process("actor daemon --detach --slow 200; echo up; exec sleep 120")
        await process.stdout.readline()
        process.send_signal("USR1")
        assert (await process.wait()).exit_signal[0] == "USR1"
        assert (Actor("daemon").signals, Actor("daemon").alive) == (["USR1", "TERM"], False)

        process = await connection.create_process("actor deaf --detach --deaf; echo up; exec sleep 120")
        await process.stdout.readline()
        process.terminate()
        await asyncio.to_thread(Actor("deaf").await_event, "TERM", 2)
        process.kill()
        assert ((await process.wait()).exit_signal[0], Actor("deaf").alive) == ("TERM", False)


@in_loop
async def test_under_keep_ctrl_c_is_the_clients_signal_too(box):
    async with Sshd(box, "--leftovers keep --grace 10m").connect() as connection:
        process = await connection.create_process("actor daemon --detach; echo up; exec sleep 120", term_type="xterm")
        await process.stdout.readline()
        process.stdin.write("\x03")
        assert (await process.wait()).exit_signal[0] == "INT"
        assert not Actor("daemon").alive


@in_loop
async def test_under_keep_a_leader_that_ends_in_another_way_leaves_its_tree(box):
    async with Sshd(box, "--leftovers keep --grace 10m").connect() as connection:
        for name, answer, code in [("exited", "exit 3", 3), ("killed", "kill -USR2 $$", -signal.SIGUSR2)]:
            script = f"trap '{answer}' USR1; actor {name} --detach; echo up; while :; do sleep 0.05; done"
            process = await connection.create_process(script)
            await process.stdout.readline()
            process.send_signal("USR1")
            assert (await process.wait()).returncode == code
            Actor(name).await_event("USR1")
            assert (Actor(name).signals, Actor(name).alive) == (["USR1"], True)
        # Here Ctrl-C is only a byte.
        script = "stty raw; actor raw --detach; echo up; head -c 1; kill -INT $$"
        process = await connection.create_process(script, term_type="xterm")
        await process.stdout.readline()
        process.stdin.write("\x03")
        assert (await process.wait()).exit_signal[0] == "INT"
        assert Actor("raw").untouched


def test_a_crashed_job_is_recovered_before_its_status_is_sent(box):
    server = Sshd(box, "--grace 10m")
    client = server.spawn("actor daemon --detach --slow 300; exec actor leader")
    daemon, leader = Actor("daemon"), Actor("leader")
    box.crash(leader)
    assert client.wait().code == 125 and "was killed" in client.err
    assert [(actor.signals, actor.alive) for actor in (daemon, leader)] == [(["TERM"], False)] * 2
    assert server.process.terminate().code == 0


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_kept_job_whose_record_is_deleted_is_found_and_ended(box, when):
    server = Sshd(box, "--leftovers keep --grace 10m")
    client = server.spawn("actor kept --detach; exec actor leader")
    kept, leader = Actor("kept"), Actor("leader")
    if when == "before":
        shutil.rmtree(box.state)
    leader.quit()
    assert client.wait().code == 0
    if when == "after":
        shutil.rmtree(box.state)
    # This also makes the directory anew, so that the job has a place for its report.
    assert [job["state"] for job in box.jobs().values()] == ["kept"]
    assert (server.process.terminate().code, kept.alive) == (0, False)


def test_a_kept_job_that_has_ended_and_been_pruned_is_no_failure(box):
    server = Sshd(box, "--leftovers keep")
    assert server.run("actor kept --detach").code == 0
    Actor("kept").quit()
    server.await_idle()
    shutil.rmtree(box.state)
    assert server.process.terminate().code == 0


@in_loop
async def test_a_stranger_who_holds_the_output_cannot_hold_the_channel(box):
    async with Sshd(box).connect() as connection:
        process = await connection.create_process("echo hi; exec actor leader --code 7")
        leader = Actor("leader")
        with open(f"/proc/{leader.pid}/fd/1", "w"):
            leader.quit()
            result = await process.wait()
    assert (result.exit_status, result.stdout) == (7, "hi\n")


@in_loop
async def test_a_reader_that_stalls_gets_its_status_and_later_all_its_output(box):
    server = Sshd(box)
    async with server.connect() as connection:
        before = server.peak_mib
        await connection.create_process("yes", window=1000)
        slow = await connection.create_process("seq 10000; exit 7", window=1000)
        while slow.exit_status is None:
            assert (await connection.run("echo next; sleep 0.2")).stdout == "next\n"
        assert (slow.exit_status, slow.is_closing()) == (7, False)
        assert (await slow.wait()).stdout.split() == [str(n) for n in range(1, 10001)]
        assert server.peak_mib - before < 16


@in_loop
async def test_output_that_was_cut_does_not_come_with_success(box):
    server = Sshd(box, "--grace 10m")
    async with server.connect() as connection:
        commands = ["seq 10000", "trap 'exit 0' TERM; seq 10000; actor member & wait"]
        ended, stopped = [await connection.create_process(command, window=1000) for command in commands]
        Actor("member")
        while ended.exit_status is None:
            await asyncio.sleep(0.05)
        server.process.signal(signal.SIGTERM)
        await connection.wait_closed()
    # A status that has been sent is never taken back: that would cost the connection, and so the other status.
    assert (ended.exit_status, stopped.exit_status) == (0, 125)


@in_loop
async def test_output_that_is_given_up_on_does_not_follow_its_end_of_file(box):
    server = Sshd(box)
    async with server.connect() as connection:
        # Several, so that each has to queue between its end of file and its close.
        options = {"window": 1 << 30, "max_pktsize": 8192, "encoding": None}
        processes = [await connection.create_process("read go; exec yes >&2", **options) for _ in range(16)]
        for process in processes:
            process.stdin.write(b"\n")
        # Nothing is awaited for a while, so the socket fills up although the window is open.
        until(lambda: len(named("yes")) == len(processes), "the commands to start")
        server.await_backed_up()
        box.tenure("stop -w ws")
        time.sleep(3)  # past the drain
        for process in processes:
            assert (await process.wait()).exit_signal[0] == "TERM"
        assert (await connection.run("echo after")).stdout == "after\n"


@in_loop
async def test_input_that_is_not_read_waits_at_the_client_and_holds_up_no_other_channel(box):
    server, data = Sshd(box), os.urandom(1 << 20) * 40
    async with server.connect() as connection:
        await connection.run("true")
        before = server.peak_mib
        stalled = await connection.create_process("actor gate; sha256sum", encoding=None)
        stalled.stdin.write(data)
        stalled.stdin.write_eof()
        for _ in range(10):
            assert (await connection.run("sleep 0.1; wc -c", input="x" * 100000)).stdout == "100000\n"
        assert stalled.channel.get_write_buffer_size() > 24 << 20
        Actor("gate").quit()
        assert (await stalled.wait()).stdout.split()[0].decode() == hashlib.sha256(data).hexdigest()
        assert server.peak_mib - before < 32


@in_loop
async def test_an_upload_gets_past_a_channel_that_reads_nothing(box):
    async with Sshd(box).connect() as connection:
        stalled = await connection.create_process("sleep 120")
        stalled.stdin.write("x" * (40 << 20))
        while stalled.channel.get_write_buffer_size() > 35 << 20:
            await asyncio.sleep(0.05)
        # At the stalled channel's pace, this would take days.
        assert (await connection.run("wc -c", input="x" * (8 << 20))).stdout == f"{8 << 20}\n"
        assert stalled.exit_status is None


@in_loop
async def test_channels_up_to_the_limit_leave_nothing_behind(box):
    def usual_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    server = Sshd(box, "--grace 10m", before_exec=usual_limit)
    before = server.descriptors
    async with server.connect() as connection:
        command = "setsid sleep 120 & echo up; read line; echo $line"
        processes = await asyncio.gather(*(connection.create_process(command) for _ in range(256)))
        assert {await process.stdout.readline() for process in processes} == {"up\n"}
        with pytest.raises(asyncssh.ChannelOpenError) as refusal:
            await connection.run("true")
        assert refusal.value.code == asyncssh.OPEN_RESOURCE_SHORTAGE
        answers = await asyncio.gather(*(process.communicate(f"{n}\n") for n, process in enumerate(processes[:128])))
        assert answers == [(f"{n}\n", "") for n in range(128)]
        assert (await connection.run("echo room")).stdout == "room\n"
    server.await_idle()
    assert not named("sleep")
    until(lambda: server.descriptors == before, "the server to close what the channels used")
