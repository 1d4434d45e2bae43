"""What every other test takes for granted."""

import os
import socket
from pathlib import Path

import pytest

from support import Actor, Box, named, process_table, waiting


def test_sees_no_process_and_no_network_but_its_own(box: Box) -> None:
    assert process_table() == {}
    assert [name for _, name in socket.if_nameindex() if name.startswith(("lo", "e", "w"))] == ["lo"]
    box.bystander("server", "--port", 8000)
    socket.create_connection(("127.0.0.1", 8000)).close()


def test_programs_have_no_privileges(box: Box) -> None:
    assert box.run("id -u").out == f"{box.user.uid}\n" != "0\n"
    assert box.run("grep CapEff /proc/self/status").out.split() == ["CapEff:", "0" * 16]


def test_tmp_is_private(box: Box) -> None:
    assert os.path.ismount("/tmp")
    assert not list(Path("/tmp").glob("tenure-*"))


@pytest.mark.parametrize("shape", ["--detach", "--detach --hop"])
def test_a_leak_is_noticed(box: Box, monkeypatch: pytest.MonkeyPatch, shape: str) -> None:
    box.run(f"actor leak {shape}")
    monkeypatch.setattr(waiting, "PATIENCE", 0.3)
    with pytest.raises(AssertionError, match="every process to end"):
        box.await_empty()


def test_an_actor_notes_its_signals(box: Box) -> None:
    process = box.spawn("actor one --deaf --fan 3 --code 7")
    actor = Actor("one")
    process.signal(15)
    actor.await_event("TERM")
    actor.quit()
    assert (process.wait().code, actor.events) == (7, ["ready", "TERM", "exit"])
    waiting.until(lambda: len(named("extra")) == 3, "the children")
