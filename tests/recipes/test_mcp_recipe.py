"""A real MCP server from npm, behind npx."""

import os
import shutil
import signal
from pathlib import Path

import pytest
import tomllib

from support import Actor, Box, Channel, Process, process_table, settle
from support.recipes import RECIPES, install, install_mcp_server, mcp_command, snippets

needs_node = pytest.mark.needs("node", "npx")


def connect(box: Box, command: list[str]) -> Process:
    install_mcp_server(box)
    shutil.copy(RECIPES / "client.mjs", box.dir)
    output = Channel.of("pipe")
    client = box.spawn("node client.mjs", *command, stdout=output)
    output.expect("Echo: hello")
    assert len(servers()) == 1
    return client


def servers() -> list[int]:
    return [
        pid for pid in process_table() if b".bin/mcp-server-everything" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]


def test_both_clients_are_given_the_same_command() -> None:
    (server,) = tomllib.loads(snippets("An MCP server")[1])["mcp_servers"].values()
    assert [server["command"], *server["args"]] == mcp_command()


@needs_node
def test_without_tenure_the_server_outlives_a_killed_client(box: Box) -> None:
    command = mcp_command()
    client = connect(box, command[command.index("--") + 1 :])
    client.signal(signal.SIGKILL)
    client.wait()
    settle(1)
    assert len(servers()) == 1


@needs_node
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["is killed", "closes"])
def test_nothing_is_left_when_the_client(box: Box, ending: int) -> None:
    connect(box, mcp_command()).signal(ending)
    box.await_empty()
    (job,) = box.jobs("--all").values()
    assert job["report"]["outcome"] == "empty"
    assert job["report"]["cause"] == ("owner" if ending == signal.SIGKILL else "signal")


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_the_server_gets_one_term_and_its_grace_from_a_client_that_kills(box: Box, client: str) -> None:
    install(box, "npx", "exec actor server --deaf")
    front = box.spawn("", *["10m" if word == "1500ms" else word for word in mcp_command()])
    server, send = Actor("server"), os.killpg if client == "codex" else os.kill
    send(front.pid, signal.SIGTERM)
    server.await_event("TERM")
    send(front.pid, signal.SIGKILL)
    front.wait()
    settle()
    assert (server.alive, server.signals) == (True, ["TERM"])
    server.quit()
    box.await_empty()
