"""The keywords of `subprocess.Popen`, which asyncio passes on, for a command that is not this program's child."""

from __future__ import annotations

import asyncio
import errno
import functools
import json
import operator
import os
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, suppress
from typing import IO, Any, Literal, TypeAlias

from ._errors import TenureError, UsageError, also, error_for, with_errno
from ._launch import Launch, pipe
from ._spec import Options
from ._wire import Json, Word, data_of, text

Stdio: TypeAlias = int | IO[Any] | None


class PopenOptions(Options, total=False):
    """A job's options, and the rarer keywords of `asyncio.create_subprocess_exec`."""

    executable: Word | None
    preexec_fn: Callable[[], object] | None
    close_fds: bool
    restore_signals: bool
    group: str | int | None
    extra_groups: Iterable[str | int] | None
    umask: int
    pipesize: int
    process_group: int | None
    bufsize: Literal[0]
    text: Literal[False] | None
    universal_newlines: Literal[False]
    encoding: None
    errors: None
    startupinfo: None
    creationflags: Literal[0]


class ProcessOptions(PopenOptions, total=False):
    pass_fds: Collection[int]
    start_new_session: bool


class StreamOptions(ProcessOptions, total=False):
    stdin: Stdio
    stdout: Stdio
    stderr: Stdio


_STDIO = "stdin", "stdout", "stderr"
_FOR_THE_COMMAND = {"executable", "group", "extra_groups", "umask", "process_group"}
_FOR_THE_FRONT = StreamOptions.__annotations__.keys() - Options.__annotations__.keys() - _FOR_THE_COMMAND


def cannot_share() -> TenureError:
    return TenureError("unsupported", "a server cannot share descriptors: use `start`, `write` and `read`")


def shell_words(command: str | bytes, options: ProcessOptions) -> list[Word]:
    """Takes the keywords that choose the shell out of `options`."""
    if not isinstance(command, str | bytes):
        raise UsageError("usage", "cmd must be a string")
    if not (shell := options.pop("shell", True)):
        raise UsageError("usage", "shell must be True")
    program = options.pop("executable", None) or ("/bin/sh" if isinstance(shell, int) else shell)
    return [program, "-c", command]


class Keywords:
    """Sorts them: `options` are the job's, some go to asyncio with the front, and `_exec` applies the rest."""

    def __init__(self, given: dict[str, Any]) -> None:
        if given.pop("shell", False):
            raise also(UsageError("usage", "shell must be False: use create_subprocess_shell"), TypeError)
        if given.pop("start_new_session", False):
            given["new_session"] = True
        if given.get("cwd") is not None and not os.fspath(given["cwd"]):
            raise with_errno(UsageError("usage", "cwd is empty"), errno.ENOENT, "")
        # A loop's own default is a pipe.
        self._front: dict[str, Any] = dict.fromkeys(_STDIO)
        self._front |= {name: given.pop(name) for name in _FOR_THE_FRONT & given.keys()}
        self._executable = given.pop("executable", None)
        self._settings: Json = {}
        self._errors: IO[bytes] | None = None
        self.files = ExitStack()
        """To close after `executed`."""
        for name, value in (("umask", given.pop("umask", -1)), ("process_group", given.pop("process_group", None))):
            if value is not None and operator.index(value) >= 0:
                self._settings[name] = value
        if (group := given.pop("group", None)) is not None:
            self._settings["group"] = _id("group", group)
        if (groups := given.pop("extra_groups", None)) is not None:
            if isinstance(groups, str):
                raise UsageError("usage", "extra_groups is a list, not a string")
            self._settings["extra_groups"] = [_id("group", group) for group in groups]
        # The job option `user` is for root only, and would leave `_exec` without the right to do its work.
        if given.get("user") is not None and (os.geteuid() != 0 or self._settings):
            self._settings = _identity(given.pop("user"), self._settings.get("group")) | self._settings
        elif not isinstance(given.get("user"), str | None):
            _id("user", given["user"])
        # A closed number would be reused for one of the job's own pipes.
        self._front["pass_fds"] = list(self._front.get("pass_fds", ()))
        for number in (*self._front["pass_fds"], *map(self._front.get, _STDIO)):
            if isinstance(number, int) and number >= 0:
                os.fstat(number)
        self.options = given

    def for_asyncio(self, launch: Launch) -> dict[str, Any]:
        keywords = dict(self._front)
        if not keywords["pass_fds"] and not keywords.pop("close_fds", True):
            keywords["pass_fds"] = _inheritable()
        keywords["pass_fds"] = [*keywords["pass_fds"], *launch.pass_fds]
        if self._settings:
            self._errors, far = pipe(self.files, launch.theirs)
            keywords["pass_fds"].append(far.fileno())
            launch.amend(argv=self._through_exec(launch.spec, far.fileno()))
        elif self._executable is not None:
            name, *args = launch.spec["argv"]
            launch.spec["argv"] = [text(self._executable), *args]
            launch.amend(argv=launch.spec["argv"], argv0=name)
        if (hook := keywords.get("preexec_fn")) is not None:
            keywords["preexec_fn"] = functools.partial(_before_exec, hook, launch)
        return keywords

    def _through_exec(self, spec: Json, errors: int) -> list[str | Json]:
        changes = (os.fsdecode(data_of(entry)).split("=", 1) for entry in spec.get("env", ()))
        env = ({} if spec.get("env_clear") else dict(os.environ)) | dict(changes)
        self._program = os.fsdecode(data_of(spec["argv"][0]) if self._executable is None else self._executable)
        directories = [""] if os.path.dirname(self._program) else os.get_exec_path(env)
        settings = self._settings | {
            "errors": errors,
            "paths": [os.path.join(directory, self._program) for directory in directories],
            "restore_signals": bool(self._front.get("restore_signals", True)),
            "locale": {name: env[name] for name in env.keys() & {"LC_CTYPE"}},
        }
        script = os.path.join(os.path.dirname(__file__), "_exec.py")
        return [*map(text, (sys.executable, "-I", "-S", script, json.dumps(settings))), *spec["argv"]]

    async def executed(self, ended: asyncio.Future[None]) -> None:
        """Waits until `_exec` has become the command, and raises what kept it from that."""
        if not self._errors:
            return
        loop, number = asyncio.get_running_loop(), self._errors.fileno()
        readable: asyncio.Future[None] = loop.create_future()
        loop.add_reader(number, lambda: None if readable.done() else readable.set_result(None))
        try:
            await asyncio.wait([readable, ended], return_when=asyncio.FIRST_COMPLETED)
        finally:
            loop.remove_reader(number)
        os.set_blocking(number, False)
        if said := self._errors.read(100):
            cause, is_exec = json.loads(said)
            if is_exec:
                code = "not_found" if cause in (errno.ENOENT, errno.ENOTDIR) else "not_executable"
                error = error_for(code, f"cannot run {self._program}: {os.strerror(cause)}")
            else:
                code = "bad_user" if self._settings.keys() & {"user", "group", "extra_groups"} else "system"
                error = TenureError(code, f"cannot set {' and '.join(self._settings)}: {os.strerror(cause)}")
            raise with_errno(error, cause, self._program if is_exec else None)


def _before_exec(hook: Callable[[], object], launch: Launch) -> None:
    """In the front. A caller that makes it a leader is going to signal the group that has the command's pid."""
    hook()
    if os.getpgrp() == os.getpid():
        launch.amend(new_session=True)


def _id(kind: str, given: object) -> int:
    import grp  # Windows has neither.
    import pwd

    if isinstance(given, str):
        try:
            return pwd.getpwnam(given).pw_uid if kind == "user" else grp.getgrnam(given).gr_gid
        except KeyError:
            raise also(TenureError("bad_user", f"there is no {kind} {given!r}"), KeyError) from None
    if not isinstance(given, int):
        raise TypeError(f"a {kind} is a name or a number, not {type(given).__name__}")
    # The largest number means "leave it as it is" to the kernel.
    if not 0 <= given < 0xFFFFFFFF:
        raise also(TenureError("bad_user", f"the {kind} id {given} is out of range"), ValueError)
    return given


def _identity(user: object, group: int | None) -> Json:
    """As with the job option, a user that root chooses does not keep root's groups."""
    import pwd

    uid = _id("user", user)
    if os.geteuid() != 0:
        return {"user": uid}
    with suppress(KeyError):
        entry = pwd.getpwuid(uid)
        group = entry.pw_gid if group is None else group
        return {"user": uid, "group": group, "extra_groups": os.getgrouplist(entry.pw_name, group)}
    if group is None:
        raise error_for("bad_user", f"/etc/passwd has no such user as {uid}, so give its group too")
    return {"user": uid, "extra_groups": [group]}


def _inheritable() -> list[int]:
    numbers = []
    for number in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            if number > 2 and os.get_inheritable(number):
                numbers.append(number)
    return numbers
