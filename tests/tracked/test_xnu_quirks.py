"""Where XNU answers a POSIX call otherwise than Linux. The imitation answers as XNU does."""

import os
import signal
import textwrap
from pathlib import Path

import pytest

from support import Actor, Box, Channel, Terminal, await_state, freeze, named, settle, until
from support.processes import process_table, thaw

pytestmark = pytest.mark.skipif(not os.environ.get("TENURE_IMITATE_MACOS"), reason="scripts/tracked runs these")


def test_ctrl_z_gives_the_prompt_back_each_time(box: Box) -> None:
    """No SIGCHLD tells of `fg`. This leader stops itself with STOP, as top does."""
    shell = box.shell()
    shell.send("""tenure run -c 'trap "kill -STOP \\$\\$" TSTP; setsid actor member & until wait; do :; done'\n""")
    member = Actor("member")
    for _ in range(3):
        settle()
        shell.send(Terminal.CTRL_Z)
        shell.expect("Stopped")
        shell.send("fg; echo status-$?\n")
        until(lambda: all(process.state != "T" for process in process_table().values()), "fg")
    member.quit()
    shell.expect("status-0")


def test_the_front_goes_on_when_only_its_leader_is_continued(box: Box) -> None:
    shell = box.shell()
    shell.send("tenure run actor leader\n")
    leader = Actor("leader")
    shell.send(Terminal.CTRL_Z)
    shell.expect("Stopped")
    await_state(front := leader.stat.group, "T")
    os.kill(leader.pid, signal.SIGCONT)
    await_state(front, "RS")


def await_full_terminal() -> None:
    until(lambda: named("yes"), "the leader")
    settle()
    # It sleeps only when the terminal is full.
    await_state(named("yes")[0], "S")


def test_a_stalled_reader_of_a_terminal_leaves_no_survivor(box: Box) -> None:
    """A session leader cannot finish exiting while its terminal's output is unread."""
    stalled = Channel.of("pipe")
    stalled.fill()
    front = box.launch("run --pty --grace 300ms --report report yes", stdout=stalled)
    await_full_terminal()
    front.terminate()
    report = box.report()
    assert (report["survivors"], report["reason"], report["truncated"]) == ([], "tracked", True)
    assert report["leader"]["signal"] == "HUP"
    box.await_empty()


def test_an_unread_terminal_that_the_caller_made_leaves_no_survivor(box: Box) -> None:
    """That is how `sshd` runs a command, and it stops reading when its client does."""
    caller = """
        import os, subprocess
        _, device = os.openpty()
        words = "tenure run --new-session --take-terminal --grace 300ms --report report yes".split()
        subprocess.run(words, stdin=device, stdout=device)
    """
    box.spawn("python3 -c", textwrap.dedent(caller))
    await_full_terminal()
    os.kill(*named("tenure"), signal.SIGTERM)
    report = box.report()
    assert (report["survivors"], report["reason"], report["leader"]["signal"]) == ([], "tracked", "TERM")
    box.await_empty()


def test_losing_the_race_to_make_a_lock_is_no_error(box: Box) -> None:
    """`openat` tells the loser that the file is missing."""
    job = box.start("--port auto actor leader")
    assert list(box.state.glob("*.lock"))
    assert box.jobs()[job]["port"]


def test_losing_the_race_to_make_an_events_file_is_no_error(box: Box) -> None:
    box.tenure("run --events events true")
    assert '"ended"' in Path("events").read_text()


def test_an_http_answer_counts_though_a_reset_follows_it(box: Box) -> None:
    """A socket that was reset takes no options, though its answer can still be read."""
    server = """
        import os, socket, struct, subprocess
        with socket.create_server(("127.0.0.1", 8080)) as listener:
            client = listener.accept()[0]
            client.recv(4096)
            subprocess.run(["actor", "asked"])
            client.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: 2\\r\\n\\r\\nok")
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.close()
            subprocess.run(["actor", "reset"])
    """
    job = box.start("--ready port:8080 python3 -c", textwrap.dedent(server))
    probe = box.launch("probe --json --timeout 10m --check http://127.0.0.1:8080/", job)
    asked = Actor("asked")
    # So that both the answer and the reset are there before its next read.
    await_state(probe.pid, "S")
    freeze(probe.pid)
    asked.quit()
    Actor("reset")
    thaw(probe.pid)
    answer = probe.wait().json
    assert (answer["result"], answer["status"]) == ("healthy", 200), answer
