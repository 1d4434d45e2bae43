"""Each page is followed from top to bottom, with real programs. `exceptions.py` has the blocks that are not."""

import os
import re
import signal
from collections.abc import Callable
from pathlib import Path

import pytest

from docs.exceptions import ELSEWHERE, Elsewhere, placed, typed
from docs.project import add_node_package, make_project
from docs.reader import Reader
from docs.transcript import steps
from support import Box, Process, agents, manual, named, settle, until
from support.isolation import BIN
from support.manual import ROOT
from support.podman import Podman
from support.recipes import snippets

PAGES = ["README.md", "docs/README.md", "docs/getting-started.md", *manual.guides()]
NEEDS = ["git", "npm", "curl", "jq", "pgrep", "redis-server", "ssh", "bwrap", "make", "gpgconf"]

pytestmark = [pytest.mark.needs(*NEEDS), pytest.mark.time_limit(300)]


def press(reader: Reader, command: str, after: str, keys: str) -> None:
    def hand() -> str:
        read = reader.terminal.expect(after)
        reader.terminal.send(keys)
        return read

    reader.hands[command] = hand


def pick_a_leak(reader: Reader) -> None:
    def hand() -> str:
        read = reader.terminal.expect("Enter for none: ")
        reader.terminal.send("1\n")
        return f"{read}1\n"

    reader.hands["tenure leaks --kill"] = hand


def await_server(box: Box, port: int) -> None:
    box.run(f"curl --silent --retry-connrefused --retry 60 --retry-delay 1 localhost:{port}")


def readme(box: Box, shop: Path) -> Reader:
    model = agents.set_up(box)
    reader = Reader(box, shop)
    hangs = steps("console", typed("README.md")[0].text)[0].command

    def give_up() -> str:
        read = reader.terminal.expect("done")
        (sleep,) = until(lambda: named("sleep"), "the sleep")
        settle()
        assert named("cat"), "it hangs"
        os.kill(sleep, signal.SIGTERM)
        return read

    def leak_vite() -> None:
        box.run("git worktree add --quiet ../shop-login", cwd=shop)
        os.chdir(box.home / "shop-login")
        claude = agents.start(box, model, "claude")
        agents.shell(model, "claude", "nohup npm run dev >/dev/null 2>&1 &")
        await_server(box, 5173)
        agents.end(model, claude)
        os.chdir(shop)
        box.run("git worktree remove --force ../shop-login")

    reader.hands[hangs] = give_up
    reader.before["tenure leaks"] = [leak_vite]
    pick_a_leak(reader)
    return reader


def getting_started(box: Box, shop: Path) -> Reader:
    return Reader(box, box.home)


def stacks(box: Box, shop: Path) -> Reader:
    reader = Reader(box, shop)
    press(reader, "tenure top", after="running", keys="q")
    return reader


def servers(box: Box, shop: Path) -> Reader:
    reader = Reader(box, shop)
    press(reader, "tenure attach py", after="42", keys="\x10\x11")
    return reader


def with_claude_code(box: Box, shop: Path) -> Reader:
    model = agents.set_up(box)
    os.chdir(shop)
    running: list[Process] = []

    def ask_for_a_server() -> None:
        running.append(agents.start(box, model, "claude"))
        until(lambda: any(job["agent"]["role"] == "mcp_server" for job in box.jobs().values()), "tenure's MCP server")
        agents.shell(model, "claude", "python3 -m http.server -b 127.0.0.1 8000 &")
        await_server(box, 8000)

    reader = Reader(box, shop)
    reader.before["tenure ls --short"] = [ask_for_a_server, lambda: agents.end(model, running[0])]
    return reader


def leaks(box: Box, shop: Path) -> Reader:
    reader = Reader(box, shop)
    reader.before["git worktree remove ../old"] = [lambda: await_server(box, 8000)]
    pick_a_leak(reader)
    return reader


def with_node(box: Box, shop: Path) -> Reader:
    add_node_package(box, shop)
    return Reader(box, shop)


SCENES: dict[str, Callable[[Box, Path], Reader]] = {
    "README.md": readme,
    "docs/getting-started.md": getting_started,
    "docs/guides/agents.md": with_claude_code,
    "docs/guides/leaks.md": leaks,
    "docs/guides/stacks.md": stacks,
    "docs/guides/servers.md": servers,
    "docs/guides/bash-tool.md": with_node,
    "docs/guides/harness.md": with_node,
}
"""How a page begins, if not in the project with nothing running."""

LEFT = {"docs/guides/daemons.md": "gpg-agent"}
"""What a page says will be left running. The others must leave nothing."""


@pytest.mark.parametrize("page", [page for page in PAGES if typed(page)])
def test_a_page(box: Box, page: str) -> None:
    reader = SCENES.get(page, Reader)(box, make_project(box))
    reader.follow(typed(page))
    reader.leave()
    if page in LEFT:
        assert named(LEFT[page])
    else:
        box.await_empty()


def test_commands_in_the_prose_have_real_flags(box: Box) -> None:
    spans = {span for page in PAGES for span in manual.code_spans(page) if span.startswith("tenure ")}
    assert "tenure setup codex" in spans
    for span in sorted(spans):
        words = span.partition(" -- ")[0].split()
        usage = box.run(" ".join(words[: 3 if words[1] in ("worktree", "shell") else 2]), "--help").out
        assert {word for word in words if word.startswith("-")} <= set(re.findall(r"-[\w-]+", usage)), span


def test_every_saved_file_is_used_by_a_later_command() -> None:
    for page in PAGES:
        blocks = manual.blocks(page)
        for index, block in enumerate(blocks):
            if block.title:
                use = "tenure up" if block.title == "tenure.toml" else Path(block.title).name
                assert any(use in later.text for later in blocks[index + 1 :] if not later.title), f"{block}"


@pytest.mark.parametrize("entry", ELSEWHERE, ids=lambda entry: f"{entry.heading}-{entry.index}")
def test_a_block_that_is_not_typed_in_has_a_test(entry: Elsewhere) -> None:
    place = (entry.heading, entry.index)
    (block,) = (blocks[place] for blocks in map(placed, PAGES) if place in blocks)
    assert block.text.count("\n") == entry.lines, f"{block} has changed: does {entry.test} run all of it?"
    file, name = entry.test.split("::")
    source = (ROOT / "tests" / file).read_text()
    assert re.search(rf"def {name}\(", source)
    assert f'"{entry.heading}"' in source + (ROOT / "tests/support/agents.py").read_text()
    if entry.missing:
        pytest.skip(f"{block} is not run as written: {entry.missing}")


def test_the_ci_step_with_npm(box: Box) -> None:
    shop = make_project(box)
    (step,) = snippets("A CI step")
    assert box.run("bash -ec", step.removeprefix("- run: "), cwd=shop).out.endswith("\nok\n")
    assert [member["name"] for member in box.report(shop / "report.json")["ended"]] == ["redis-server"]
    box.await_empty()


@pytest.mark.needs("tmux")
def test_claude_codes_tmux_is_spared(box: Box) -> None:
    model = agents.set_up(box)
    (line,) = snippets("tmux")
    claude = agents.start(box, model, "claude", line.strip())
    agents.shell(model, "claude", f"{BIN}/actor daemon --detach; tmux new -d -s work 'sleep 600'")
    assert named("daemon")
    agents.end(model, claude)
    assert not named("daemon")
    box.run("tmux has-session -t work")


@pytest.mark.root
@pytest.mark.needs("podman", "crun", "busybox", "readelf")
def test_jobs_in_a_container(box: Box) -> None:
    Podman(box, snippets("Docker and Kubernetes")[0]).start()
    blocks = manual.blocks("docs/guides/containers.md")
    reader = Reader(box, make_project(box), as_root=True)
    reader.follow(block for block in blocks if block.heading == "Run jobs from outside")
    assert len(named("sleep")) == 1, "only the container's own"
