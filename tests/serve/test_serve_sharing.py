"""`tenure serve --socket`: no client can stall another."""

import os
from contextlib import suppress

import pytest

from support import Actor, Box, until
from support.rpc import Client, Served, connect, listen, status

# More than a pipe holds.
BIG = "x" * (100 << 10)


def sockets(pid: int) -> int:
    links = []
    for number in os.listdir(f"/proc/{pid}/fd"):
        with suppress(FileNotFoundError):
            links.append(os.readlink(f"/proc/{pid}/fd/{number}"))
    return len({link for link in links if link.startswith("socket:")})


def test_the_waits_and_writes_of_a_client_end_when_it_goes(box: Box) -> None:
    deaf, shown = box.start("--stdin pipe -- actor deaf"), box.start("--pty -- actor shown")
    server = box.launch("serve --socket s")
    until(lambda: os.path.exists("s"), "the server to listen")
    goes = connect(box, "s")
    goes.sync()
    idle = sockets(server.pid) - 1
    goes.send("job/write", job=deaf, data=BIG)
    goes.send("job/screen", job=shown, until="never", settle="10m")
    until(lambda: sockets(server.pid) == idle + 3, "the server to reach both jobs")
    goes.close()
    until(lambda: sockets(server.pid) == idle, "the server to let go of both jobs")
    assert Actor("deaf").untouched and Actor("shown").untouched


def fill_the_turns_for_waits(box: Box, server: int, client: Client) -> None:
    """With work that cannot be called off."""
    job = box.start("--grace 10m -- actor stubborn --deaf")
    Actor("stubborn")
    for _ in range(80):
        client.send("job/restart", job=job)
    until(lambda: status(server, "Threads") >= 64 + 4, "the restarts to take their turns")


@pytest.mark.parametrize("leaves", [False, True])
def test_a_client_that_takes_every_turn_keeps_nobody_out(box: Box, leaves: bool) -> None:
    server = listen(box, "s")
    greedy, other = connect(box, "s"), connect(box, "s")
    fill_the_turns_for_waits(box, server.pid, greedy)
    if leaves:
        greedy.close()
        # It takes the turn that is this connection's own, so the next start needs one that was given back.
        other.send("job/start", spec={"shell": "exec actor never", "ready": "log:never", "ready_timeout": "10m"})
        Actor("never")
    other.start("echo up; exec sleep 60", ready="log:up")


@pytest.mark.parametrize(
    ("method", "params", "code", "cause"),
    [
        ("job/wait", {"job": "j" * (8 << 20)}, "no_such_job", "`tenure ls` lists them"),
        ("job/wait", {"job": "web", "workspace": "a/../" * (2 << 20)}, "bad_path", "longer than 32 KiB"),
        ("job/stop", {"job": "web", "g" * (8 << 20): 1}, "usage", "`grace`"),
    ],
    ids=["job", "path", "field"],
)
def test_an_error_quotes_little_of_a_huge_value_and_keeps_its_cause(
    box: Box, method: str, params: dict[str, object], code: str, cause: str
) -> None:
    found, message = Served(box).fail(method, **params)
    assert (found, cause in message, len(message) < 2000) == (code, True, True), message[-300:]
