"""The options of a job, and the spec that they make."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from ._errors import UsageError
from ._platform import signal_word
from ._values import Chunk
from ._wire import Duration, Json, Word, duration, text

Command: TypeAlias = Sequence[Word]


class Options(TypedDict, total=False):
    """For every job. Those without a note are the flags of `tenure run`. None is the same as leaving one out."""

    shell: bool | Word
    """The command is one string, for `/bin/sh` or for this shell."""
    name: str | None
    label: Mapping[str, str] | None
    """Labels to find the job by."""
    cwd: Word | None
    env: Mapping[str, Word] | None
    """The whole environment, as in `subprocess`."""
    extra_env: Mapping[str, Word] | None
    """Variables to add."""
    new_session: bool
    best_effort: bool
    timeout: Duration | None
    time_limit: Duration | None
    """The same as `timeout`, by the name that means the same in every language."""
    idle_timeout: Duration | None
    while_exists: Word | None
    leftovers: Literal["end", "keep", "wait"] | None
    linger: Duration | None
    grace: Duration | None
    leader_grace: Duration | None
    kill_wait: Duration | None
    stop_signal: int | str | None
    spare: Sequence[str] | None
    on_end: str | Sequence[Word] | None
    on_end_timeout: Duration | None
    contain: Literal["subreaper", "cgroup"] | None
    cgroup_parent: Word | None
    max_memory: int | str | None
    max_pids: int | None
    max_cpus: float | None
    enforce: Literal["cgroup", "poll"] | None
    fence_signals: bool
    merge_output: bool
    user: str | int
    log_size: int | str | None


class StartOptions(Options, total=False):
    """For background jobs: the further flags of `tenure start`."""

    owner: str | None
    """"none" or "pid:N", in place of this program."""
    ready: str | None
    ready_timeout: Duration | None
    health: str | None
    health_interval: Duration | None
    health_retries: int | None
    http_status: int | str | None
    restart: str | None
    restart_delay: Duration | None
    if_running: Literal["fail", "reuse", "replace"] | None
    port: Literal["auto"] | int | None
    pty: bool
    size: str | None
    stdin: Literal["pipe"] | None


class RunOptions(Options, total=False):
    """The further keywords of `run`, but for `text`."""

    input: str | bytes | None
    max_output: int
    max_tail: int
    on_output: Callable[[Chunk[Any]], object] | None


class Selectors(TypedDict, total=False):
    """Which process to `find` or `replace`. All must hold."""

    pid: int | None
    port: int | None
    argv_contains: Word | None
    exe: Word | None
    uid: int | None
    parent: int | str | None
    """A pid or a token."""


RUN_OPTIONS = frozenset(Options.__annotations__)
START_OPTIONS = frozenset(StartOptions.__annotations__)

# To tenure a timeout of 0 is none at all. In Python it is one that has run out.
_TIMEOUTS = {"timeout", "idle_timeout", "ready_timeout", "on_end_timeout"}
_DURATIONS = {"linger", "grace", "leader_grace", "kill_wait", "health_interval", "restart_delay"}
_WORDS = {"name", "cwd", "while_exists", "cgroup_parent"}


def make(command: Command, workspace: Word | None, options: Mapping[str, Any], allowed: frozenset[str]) -> Json:
    """Holds only what was set, so that an older binary serves every job that it understands."""
    if unknown := options.keys() - allowed:
        hint = ": only `start` takes it" if min(unknown) in START_OPTIONS else ""
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}{hint}")
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    if "time_limit" in given:
        if "timeout" in given:
            raise UsageError("usage", "give time_limit or timeout, not both")
        given["timeout"] = _time_limit(given.pop("time_limit"))
    spec = _command(command, given.pop("shell", False))
    spec |= environment(given.pop("env", None), given.pop("extra_env", {}))
    if workspace is not None:
        spec["workspace"] = text(workspace)
    return spec | {name: _value(name, value) for name, value in given.items()}


def _time_limit(limit: Duration) -> Duration:
    """A zero has run out, also when it is spelled as a string."""
    return 0 if isinstance(limit, str) and re.fullmatch(r"0[0.msdh]*", limit) else limit


def _command(command: Command, shell: bool | Word) -> Json:
    if isinstance(command, str | bytes | os.PathLike):
        if shell and isinstance(shell, str | bytes | os.PathLike):
            return {"argv": [text(shell), "-c", text(command)]}
        if shell:
            return {"shell": text(command)}
        raise TypeError("the command is a list of arguments; for a shell string, add shell=True")
    if shell:
        raise TypeError("with shell=True the command is one string")
    if not (argv := [text(word) for word in command]):
        raise UsageError("usage", "the command is empty")
    return {"argv": argv}


def environment(whole: Mapping[str, Word] | None, extra: Mapping[str, Word]) -> Json:
    # A copy of os.environ would carry this program's workspace into a job of another.
    pairs = [pair for pair in (whole or {}).items() if os.fsdecode(pair[0]) != "TENURE_WORKSPACE"]
    entries = []
    for name, value in [*pairs, *extra.items()]:
        if b"=" in os.fsencode(name):
            raise UsageError("usage", f"the variable name {name!r} holds '='")
        if not isinstance(value, str | bytes | os.PathLike):
            raise TypeError(f"the variable {name!r} must be str, bytes or a path, not {type(value).__name__}")
        entries.append(text(os.fsencode(name) + b"=" + os.fsencode(value)))
    return ({"env": entries} if entries else {}) | ({} if whole is None else {"env_clear": True})


def _value(name: str, value: Any) -> Any:
    if name in _TIMEOUTS:
        return duration(value, least=0.001)
    if name in _DURATIONS:
        return duration(value)
    if name in _WORDS:
        return text(value)
    if name == "stop_signal":
        return signal_word(value)
    if name == "label":
        return dict(value)
    if name == "on_end":
        return text(value) if isinstance(value, str | bytes) else [text(word) for word in value]
    return value


def directory_or_name(workspace: Word, *, local: bool) -> str:
    """A path object is always a directory. On this machine it is fixed now, so that a later chdir does not move it."""
    spelled = os.fsdecode(workspace)
    if not spelled:
        raise UsageError("usage", "the workspace is empty")
    if not is_directory(spelled) and not isinstance(workspace, os.PathLike):
        return spelled
    return os.path.realpath(spelled) if local else os.path.join(".", spelled)


def is_directory(workspace: str) -> bool:
    return "/" in workspace or os.sep in workspace or workspace in (".", "..")
