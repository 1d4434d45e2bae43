"""The `box` fixture: runs programs as the test's unprivileged user, in a scratch directory."""

import fcntl
import json
import os
import resource
import shlex
import signal
import subprocess
import termios
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support import actors, processes
from support.isolation import BIN, SYSTEM_PATH, User
from support.streams import Channel, Terminal
from support.waiting import until

Word = str | bytes | int | Path


def command_line(words: str, args: Iterable[Word]) -> list[str]:
    """`words` is split as a shell would split it, and `args` are added as they are."""
    return shlex.split(words) + [os.fsdecode(arg) if isinstance(arg, bytes) else str(arg) for arg in args]


@dataclass(frozen=True)
class Result:
    code: int
    """The exit code, or minus the fatal signal."""
    out: str
    err: str

    @property
    def json(self) -> Any:
        return json.loads(self.out)

    @property
    def complaint(self) -> str:
        """The one line of an error, which must be all that was printed."""
        assert self.out == ""
        assert self.err.startswith("tenure: ")
        assert self.err.count("\n") == 1
        return self.err

    @property
    def error_code(self) -> str:
        """The code of the error object that `--json` printed."""
        answer = self.json
        assert answer["version"] == 1
        assert answer["error"]["message"]
        code: str = answer["error"]["code"]
        assert code.isidentifier() and code.islower()
        return code


class Process:
    """A program that is running. Output that the test did not redirect goes to files."""

    def __init__(self, argv: list[str], popen: "subprocess.Popen[bytes]", out: Path, err: Path) -> None:
        self.argv, self.pid = argv, popen.pid
        self._popen, self._out, self._err = popen, out, err

    def __repr__(self) -> str:
        return f"<pid {self.pid}, exit {self._popen.poll()}: {shlex.join(self.argv)[:300]}>"

    @property
    def running(self) -> bool:
        return self._popen.poll() is None

    @property
    def out(self) -> str:
        return os.fsdecode(self._out.read_bytes())

    @property
    def err(self) -> str:
        return os.fsdecode(self._err.read_bytes())

    def signal(self, number: int) -> None:
        assert self.running
        os.kill(self.pid, number)

    def wait(self) -> Result:
        __tracebackhide__ = True
        until(lambda: not self.running, f"`{shlex.join(self.argv)[:300]}` to exit")
        return Result(self._popen.returncode, self.out, self.err)

    def terminate(self) -> Result:
        __tracebackhide__ = True
        self.signal(signal.SIGTERM)
        return self.wait()


class Box:
    def __init__(self, user: User) -> None:
        self.user = user
        self.dir = self.mkdir("/tmp/work")
        self.home = self.mkdir("/tmp/home")
        self.state = Path("/tmp/state")
        self.env = {
            "PATH": f"{BIN}:{SYSTEM_PATH}",
            "HOME": str(self.home),
            "SHELL": "/bin/sh",
            "TERM": "xterm",
            "LANG": "C.UTF-8",
            "TENURE_HOME": str(self.state),
        }
        self._output = self.mkdir("/tmp/output")
        self._started: list[Process] = []
        self.before_every_exec: Callable[[], object] = lambda: None
        self.write(actors.JOURNAL, "")
        os.chdir(self.dir)

    # Files, owned by the user. Relative paths start at `dir`, which is also the test's working directory.

    def mkdir(self, name: str | Path) -> Path:
        path = Path(name).absolute()
        if not path.parent.exists():
            self.mkdir(path.parent)
        path.mkdir()
        os.chown(path, self.user.uid, self.user.gid)
        return path

    def write(self, name: str | Path, content: str | bytes, mode: int = 0o644) -> Path:
        path = Path(name).absolute()
        path.write_bytes(os.fsencode(content))
        os.chown(path, self.user.uid, self.user.gid)
        path.chmod(mode)
        return path

    def await_file(self, name: str | Path) -> str:
        """Its text, once that ends in a whole line."""
        __tracebackhide__ = True
        path = Path(name)
        until(lambda: path.exists() and path.read_bytes().endswith(b"\n"), f"a line in {name}")
        return os.fsdecode(path.read_bytes())

    def report(self, name: str | Path = "report") -> Any:
        __tracebackhide__ = True
        return json.loads(self.await_file(name))

    # Any program.

    def spawn(
        self,
        words: str,
        *args: Word,
        cwd: str | Path | None = None,
        env: Mapping[str, str | None] | None = None,
        stdin: Channel | int = subprocess.DEVNULL,
        stdout: Channel | int | None = None,
        stderr: Channel | int | None = None,
        inherit: Iterable[Channel | int] = (),
        terminal: Terminal | None = None,
        limits: Mapping[int, int] | None = None,
        before_exec: Callable[[], object] | None = None,
        as_root: bool = False,
    ) -> Process:
        """Starts a program as the leader of a new session. In `env`, None removes a variable."""
        if terminal:
            stdin, stdout, stderr = terminal, stdout or terminal, stderr or terminal
        inherit = list(inherit)
        channels = {end for end in (stdin, stdout, stderr, *inherit) if isinstance(end, Channel)}
        for channel in channels:
            os.fchown(channel.far, self.user.uid, self.user.gid)

        def descriptor(end: Channel | int) -> int:
            return end.far if isinstance(end, Channel) else end

        def prepare() -> None:
            if terminal:
                fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            if not as_root:
                self.user.become()
            for which, value in (limits or {}).items():
                resource.setrlimit(which, (value, value))
            self.before_every_exec()
            if before_exec:
                before_exec()

        argv = command_line(words, args)
        out, err = (self.write(self._output / f"{len(self._started)}.{name}", "") for name in ("out", "err"))
        with out.open("ab") as out_file, err.open("ab") as err_file:
            popen = subprocess.Popen(
                argv,
                cwd=cwd,
                env={key: value for key, value in {**self.env, **(env or {})}.items() if value is not None},
                stdin=descriptor(stdin),
                stdout=out_file if stdout is None else descriptor(stdout),
                stderr=err_file if stderr is None else descriptor(stderr),
                pass_fds=[descriptor(end) for end in inherit],
                start_new_session=True,
                preexec_fn=prepare,
            )
        for channel in channels:
            os.close(channel.far)
        self._started.append(Process(argv, popen, out, err))
        return self._started[-1]

    def run(self, words: str, *args: Word, code: int | None = 0, **options: Any) -> Result:
        """Runs a program to its end, and checks the exit code unless that is None."""
        __tracebackhide__ = True
        process = self.spawn(words, *args, **options)
        result = process.wait()
        if code not in (None, result.code):
            said = f"stdout: {result.out[-1500:]}\nstderr: {result.err[-1500:]}"
            raise AssertionError(f"expected exit {code} from {process}\n{said}")
        return result

    def shell(self) -> Terminal:
        """An interactive bash, at its prompt `ready> `."""
        terminal = Terminal(columns=200)
        self.spawn("bash --norc --noprofile --noediting -i", terminal=terminal, env={"PS1": "ready> "})
        terminal.expect("ready> ")
        return terminal

    def bystander(self, name: str = "bystander", *args: Word, **options: Any) -> actors.Actor:
        """An actor that belongs to no job."""
        self.spawn("actor", name, *args, **options)
        return actors.Actor(name)

    # tenure.

    def launch(self, words: str, *args: Word, **options: Any) -> Process:
        return self.spawn(f"tenure {words}", *args, **options)

    def tenure(self, words: str, *args: Word, **options: Any) -> Result:
        __tracebackhide__ = True
        return self.run(f"tenure {words}", *args, **options)

    def json(self, words: str, *args: Word, **options: Any) -> Any:
        __tracebackhide__ = True
        answer = self.tenure(words, *args, "--json", **options).json
        assert answer["version"] == 1
        return answer

    def start(self, words: str, *args: Word, **options: Any) -> str:
        """`tenure start`, returning the job's id."""
        __tracebackhide__ = True
        (job,) = self.tenure(f"start {words}", *args, **options).out.splitlines()
        return job

    def jobs(self, words: str = "", *args: Word, **options: Any) -> dict[str, Any]:
        """`tenure ls`, by id."""
        __tracebackhide__ = True
        return {job["job"]: job for job in self.json(f"ls {words}", *args, **options)["jobs"]}

    def await_job_state(self, job: str, state: str) -> None:
        __tracebackhide__ = True
        until(lambda: self.jobs("--all")[job]["state"] == state, f"job {job} to be {state}")

    def crash(self, *members: actors.Actor) -> None:
        """Kills the guard and keeper above each member, so that none of them can react."""
        processes.kill_together(*(pid for member in members for pid in (member.guard, member.keeper)))

    def await_empty(self, *, but: Iterable[actors.Actor | Process] = ()) -> None:
        """Waits until no process is left but these and their descendants."""
        __tracebackhide__ = True
        allowed = {os.getpid(), *(process.pid for process in but)}

        def roots() -> set[int]:
            # In this order, since a process moves from the first set to the second, and never back.
            return {process.pid for process in self._started if process.running} | processes.children(1)

        until(lambda: roots() <= allowed, "every process to end")

    def describe(self) -> str:
        """What to show under a failure."""
        commands = [f"{process}\n{process.err[-600:]}".strip() for process in self._started[-12:]]
        journal = actors.JOURNAL.read_text().splitlines()[-30:]
        return "\n".join([*commands, "", processes.describe(), "", *journal])
