"""`tenure sshd`, and its clients: OpenSSH's and asyncssh."""

import asyncio
import functools
import json
import socket
import time
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, ParamSpec

import asyncssh

from support.box import Box, Process, Result, Word
from support.isolation import MS_BIND, mount
from support.processes import process_table
from support.waiting import PATIENCE, until

P = ParamSpec("P")


def in_loop(test: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    @functools.wraps(test)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 3 * PATIENCE))

    return run


def make_key(box: Box, name: str, kind: str = "ssh-ed25519", **options: Any) -> str:
    """Writes the private key, and returns the public one without a newline."""
    key = asyncssh.generate_private_key(kind, **options)
    box.write(name, key.export_private_key(), 0o600)
    return key.export_public_key().decode().strip()


def add_user(box: Box) -> None:
    """OpenSSH's programs insist on a passwd entry."""
    if not Path("/tmp/passwd").exists():
        entry = f"tester:x:{box.user.uid}:{box.user.gid}::{box.home}:/bin/sh\n"
        mount(str(box.write("/tmp/passwd", entry)), "/etc/passwd", flags=MS_BIND)


def ssh_options(box: Box, key: str = "key") -> str:
    add_user(box)
    settings = ["BatchMode=yes", "IdentitiesOnly=yes", "LogLevel=ERROR", f"UserKnownHostsFile={box.dir}/known_hosts"]
    return f"-F none -i {box.dir / key} " + " ".join(f"-o {setting}" for setting in settings)


class Sshd:
    """A listening server. Unless the test has made the file `keys`, it admits the new key `key`."""

    def __init__(
        self, box: Box, words: str = "", *args: Word, workspace: str = "ws", listen: str = "0", **options: Any
    ) -> None:
        self.box = box
        if not Path("keys").exists():
            box.write("keys", make_key(box, "key") + "\n")
        command = f"sshd -w {workspace} --listen {listen} --authorized-keys keys --json {words}"
        self.process = box.launch(command, *args, **options)
        until(lambda: self.process.out.endswith("\n") or not self.process.running, "the server to listen")
        assert self.process.running, self.process.err
        self.announced = json.loads(self.process.out)
        self.port: int = self.announced["port"]
        box.write("known_hosts", f"[127.0.0.1]:{self.port} {self.announced['host_key']}\n")

    def spawn(self, *command: str, flags: str = "", key: str = "key", **options: Any) -> Process:
        """OpenSSH's `ssh`."""
        words = f"ssh {flags} {ssh_options(self.box, key)} -p {self.port} anyone@127.0.0.1"
        return self.box.spawn(words, *command, **options)

    def run(self, *command: str, **options: Any) -> Result:
        __tracebackhide__ = True
        return self.spawn(*command, **options).wait()

    def connect(self, key: str = "key", **options: Any) -> AbstractAsyncContextManager[asyncssh.SSHClientConnection]:
        usual = {"username": "anyone", "client_keys": [key], "known_hosts": "known_hosts", "config": None}
        return asyncssh.connect("127.0.0.1", self.port, agent_path=None, **usual | options)

    def socket(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def await_idle(self) -> None:
        """Waits until the server is the only process."""
        __tracebackhide__ = True
        self.box.await_empty(but=[self.process])
        until(lambda: set(process_table()) == {self.process.pid}, "every job to end")

    def await_backed_up(self) -> None:
        """Waits until the server has bytes for a client, and has added none for half a second."""
        __tracebackhide__ = True

        def unsent() -> int:
            rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
            return sum(int(row[4].split(":")[0], 16) for row in rows if row[1].endswith(f":{self.port:04X}"))

        def is_still() -> bool:
            before = unsent()
            time.sleep(0.5)
            return 0 < before == unsent()

        until(is_still, "the socket to fill")

    @property
    def descriptors(self) -> int:
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))

    @property
    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024
