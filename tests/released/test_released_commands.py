"""No command, flag or field of `--json` has gone."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pytest

from support import Actor, Box, released, until
from support.box import Word
from support.recipes import make_repository
from support.ssh import make_key

pytestmark = released.needs_the_release


def usage(box: Box, program: str, command: str = "") -> Iterator[str]:
    """Every command and flag below `command`, and whether the flag needs a value."""
    text = box.run(f"{program} {command} --help").out
    for short, long, value in re.findall(r"^ {2,6}(?:(-\w), )?(--[\w-]+)( <)?", text, re.MULTILINE):
        yield from (f"{command} {flag}{' VALUE' * bool(value)}".strip() for flag in (short, long) if flag)
    listed = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    if "\nTerms:\n" in text:  # the overview, where the commands are in groups
        listed = text.partition("\nTerms:\n")[0]
    for name in set(re.findall(r"^  (\w[\w-]*)", listed, re.MULTILINE)) - {"help"}:
        yield (inner := f"{command} {name}".strip())
        yield from usage(box, program, inner)


def test_commands_and_flags(box: Box) -> None:
    old, new = (usage(box, program) for program in (released.install(box), "tenure"))
    released.assert_none_gone(old, new, "worktree remove --occupants VALUE")


def test_the_alias_that_the_help_leaves_out(box: Box) -> None:
    job = box.start("seq 3")
    box.tenure("wait", job)
    assert box.tenure("logs --tail 1", job).out == "3\n"


def choices(box: Box, program: str) -> Iterator[str]:
    """The help leaves most of them out, and the completions do not."""
    script = box.run(f"{program} completions bash").out
    for command, body in re.findall(r"^ {8}(tenure\w*)\)\n(.*?)^ {12};;", script, re.MULTILINE | re.DOTALL):
        name = " ".join(word for word in command.split("__")[1:] if word != "subcmd")
        for flag, words in re.findall(r'(--[\w-]+)\)\n *COMPREPLY=\(\$\(compgen -W "([^"]+)"', body):
            yield from (f"{name} {flag} {word}" for word in words.split())


def test_the_values_of_flags(box: Box) -> None:
    old, new = (choices(box, program) for program in (released.install(box), "tenure"))
    released.assert_none_gone(old, new, "run --leftovers keep")


def fields(path: str, value: Any) -> Iterator[str]:
    yield path
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from fields(f"{path}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from fields(f"{path}[]", inner)
    elif value is not None:
        yield f"{path}: {type(value).__name__}"


class Tour:
    """Uses each command that prints JSON, and collects the fields, with their types."""

    def __init__(self, box: Box, program: str, name: str) -> None:
        self.box, self.program, self.name = box, program, name
        self.seen: set[str] = set()
        self.directory = box.mkdir(name)
        self.options: dict[str, Any] = {"cwd": self.directory, "env": {"TENURE_HOME": f"/tmp/state-{name}"}}

    def note(self, label: str, lines: str) -> None:
        assert lines, f"{self.program} gave no JSON for {label}"
        for value in map(json.loads, lines.splitlines()):
            self.seen.update(fields(f"{label} {value.get('event', '')}".strip(), value))

    def ask(self, command: str, words: str = "", *args: Word, code: int = 0) -> Any:
        __tracebackhide__ = True
        result = self.box.run(f"{self.program} {command} --json {words}", *args, code=code, **self.options)
        self.note(command, result.out)
        return result.json

    def run(self) -> None:
        script = f"actor ended-{self.name} --detach; actor spared --detach; exit 3"
        flags = "-w shop --name once --spare name:spared --on-end true --report report --events events"
        self.box.run(f"{self.program} run {flags} -c", script, code=3, **self.options)
        for file in ("report", "events"):
            self.note(file, self.box.await_file(self.directory / file))
        self.ask("wait", "-w shop once", code=3)

    def services(self) -> None:
        script = f"printf 'a\\377\\n'; echo b >&2; exec actor web-{self.name} --port $PORT"
        job = self.ask("start", "--name web --port auto --ready port -c", script)["job"]
        self.ask("start", "--name web true", code=1)
        self.ask("start", "--ready port -c 'echo no; exit 1'", code=1)
        self.ask("wait --for ready", job)
        self.ask("wait --for log:b", job)
        self.ask("ls")
        self.ask("logs", job)
        self.ask("probe", "--check port", job)
        for command, words in [("signal", "USR1"), ("pause", ""), ("resume", ""), ("restart", ""), ("stop", "")]:
            self.ask(command, f"{job} {words}")
        self.ask("ls --all")
        self.ask("gc")
        self.ask("doctor")

    def terminals(self) -> None:
        job = self.ask("start", "--pty cat")["job"]
        self.ask("send", "--enter", job, "hello")
        self.ask("screen", "--until hello", job)
        self.ask("screen", "--until never --timeout 50ms", job, code=1)
        self.ask("stop", "--then true --under .")

    def processes(self) -> None:
        script = f"for _ in 1 2; do actor gateway-{self.name} --port 8000; done"
        parent = self.box.spawn("sh -c", script, cwd=self.directory)
        Actor(f"gateway-{self.name}")
        self.ask("replace", "--port 8000 --ready port:8000")
        self.ask("sweep", ".")
        (process,) = self.ask("find", "--port 8000")["processes"]
        self.ask("probe", "--check port:8000 --process", process["token"])
        self.ask("stop", "--process", process["token"])
        parent.wait()

    def worktrees(self) -> None:
        tree = self.directory / "tree"
        self.box.run("git worktree add --quiet --detach", tree)
        self.ask("start", "-C tree sleep 600")
        for command, words in [("sweep", "--kill tree"), ("worktree remove", "--occupants end tree")]:
            self.box.bystander(f"{command[:5]}-{self.name}", cwd=tree)
            self.ask(command, words)

    def sshd(self) -> None:
        self.box.write(self.directory / "key.pub", make_key(self.box, f"key-{self.name}") + "\n")
        flags = "--json -w . --listen 127.0.0.1:0 --authorized-keys key.pub"
        server = self.box.spawn(f"{self.program} sshd {flags}", **self.options)
        until(lambda: server.out.endswith("\n"), "the server to listen")
        self.note("sshd", server.terminate().out)


SAMPLES = {
    "run": "report.ended[].signal: str",
    "services": "ls.jobs[].processes[].ports[]: int",
    "terminals": "screen.cursor.row: int",
    "processes": "replace.new.token: str",
    "worktrees": "worktree remove.strays[].pid: int",
    "sshd": "sshd.fingerprint: str",
}


@pytest.mark.needs("git")
@pytest.mark.parametrize("topic", SAMPLES)
def test_json_fields(box: Box, topic: str) -> None:
    make_repository(box)
    old, new = Tour(box, released.install(box), "old"), Tour(box, "tenure", "new")
    for tour in (old, new):
        getattr(tour, topic)()
    released.assert_none_gone(old.seen, new.seen, SAMPLES[topic])
