"""Follows a page as a reader would: types its commands into an interactive bash, and saves its files."""

import os
import re
import termios
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from docs.transcript import Step, Transcript, as_seen, steps
from support import PATIENCE, Box, Terminal
from support.manual import Block

BEGIN, END = "<status ", "/status>"
LOOKS = re.compile(r"tenure (ls|logs)\b.*|tenure leaks")


class Reader:
    def __init__(self, box: Box, directory: Path, *, as_root: bool = False) -> None:
        self.box, self.terminal = box, Terminal(columns=160, rows=50)
        self.hands: dict[str, Callable[[], str]] = {}
        """What the reader does while a command runs, such as press a key. It returns what it read of the output."""
        self.before: dict[str, list[Callable[[], object]]] = {}
        """What the prose has the reader do elsewhere, before each use of a command."""
        self._transcript = Transcript(str(box.home))
        settings = self.terminal.settings
        settings[3] &= ~termios.ECHO
        termios.tcsetattr(self.terminal.near, termios.TCSANOW, settings)
        env = {"PS1": f"{BEGIN}$?{END}", "PS2": "", "SHELL": "/bin/bash", "NO_COLOR": "1"}
        bash = "bash --norc --noprofile --noediting -i"
        self._bash = box.spawn(bash, terminal=self.terminal, cwd=directory, env=env, as_root=as_root)
        self.terminal.expect(END)

    def type(self, command: str) -> tuple[int, str]:
        """Its exit code and output."""
        self.terminal.send(self._transcript.to_type(command) + "\n")
        read = self.hands.pop(command)() if command in self.hands else ""
        output, _, status = (read + self.terminal.expect(END)).removesuffix(END).rpartition(BEGIN)
        return int(status), as_seen(output)

    def follow(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            if block.title:
                self._save(block.title, block.text)
                continue
            assert block.language in ("sh", "console"), f"{block}: no test runs this block"
            commands = steps(block.language, block.text)
            for step, following in zip(commands, [*commands[1:], None], strict=True):
                self._take(block, step, may_fail=following is not None and following.command == "echo $?")
        assert not self.hands and not any(self.before.values()), "the page no longer has these commands"

    def leave(self) -> None:
        self.terminal.send("exit 0\n")
        assert self._bash.wait().code == 0

    def _take(self, block: Block, step: Step, may_fail: bool) -> None:
        __tracebackhide__ = True
        if self.before.get(step.command):
            self.before[step.command].pop(0)()
        deadline = time.monotonic() + PATIENCE
        status, output = self.type(step.command)
        # A person types slowly enough for a server to have written its log. These only look, so they can be repeated.
        while step.output and LOOKS.fullmatch(step.command) and time.monotonic() < deadline:
            if self._transcript.matches(step.output, output):
                break
            time.sleep(0.1)
            status, output = self.type(step.command)
        where = f"{block}: $ {step.command}"
        if status != 0 and not may_fail:
            raise AssertionError(f"{where}\nexited with {status}:\n{output}")
        if step.output is not None and not self._transcript.matches(step.output, output):
            raise AssertionError(f"{where}\nthe page shows:\n{step.output}\nbut this came:\n{output}")

    def _save(self, name: str, text: str) -> None:
        here = Path(os.readlink(f"/proc/{self._bash.pid}/cwd"))
        path = self.box.home / name[2:] if name.startswith("~/") else here / name
        if not path.parent.exists():
            self.box.mkdir(path.parent)
        self.box.write(path, text, 0o755 if text.startswith("#!") else 0o644)
