"""Jobs without a `Workspace`. Unless one is named, they are in the workspace that `tenure run` would use."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _platform, _spec
from ._bridge import block, in_any_loop, unawaited
from ._front import run_blocking
from ._output import MAX_OUTPUT, Collector
from ._popen import Keywords, ProcessOptions, Stdio, StreamOptions, cannot_share, shell_words
from ._prepared import Prepared
from ._process import Process, ProcessFront
from ._remote import Remote
from ._rpc import Link
from ._spec import RUN_OPTIONS, Command, Options, RunOptions
from ._types import Result
from ._values import Chunk
from ._wire import Json, Word, encoded

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _make(command: Command, workspace: Word | None, options: Any) -> Json:
    name = None if workspace is None else _spec.directory_or_name(workspace, local=True)
    return _spec.make(command, name, options, RUN_OPTIONS)


@overload
def run(
    command: Command, *, workspace: Word | None = None, text: Literal[False] = False, **options: Unpack[RunOptions]
) -> Result[bytes]: ...
@overload
def run(
    command: Command, *, workspace: Word | None = None, text: Literal[True], **options: Unpack[RunOptions]
) -> Result[str]: ...
@overload
def run(
    command: Command, *, workspace: Word | None = None, text: bool, **options: Unpack[RunOptions]
) -> Result[Any]: ...
def run(
    command: Command,
    *,
    workspace: Word | None = None,
    input: str | bytes | None = None,
    text: bool = False,
    max_output: int = MAX_OUTPUT,
    max_tail: int = 0,
    on_output: Callable[[Chunk[Any]], object] | None = None,
    **options: Unpack[Options],
) -> Result[Any]:
    """The blocking twin of `Workspace.run`."""
    spec, data = _make(command, workspace, options), encoded(input)
    if _platform.IS_WINDOWS:
        result: Result[Any] = block(_run_served, spec, data, max_output, max_tail, text, on_output=on_output)
        return result
    return run_blocking(spec, data, Collector(max_output, max_tail, text, unawaited("on_output", on_output)))


async def _run_served(spec: Json, input: bytes | None, *limits: Any, **callback: Any) -> Result[Any]:
    async with Link(None) as link:
        return await Remote(link, is_local=True).run(spec, input, Collector(*limits, **callback))


@in_any_loop
async def create_subprocess_exec(
    program: Word, *args: Word, workspace: Word | None = None, limit: int = 1 << 16, **options: Unpack[StreamOptions]
) -> Process:
    """As `asyncio.create_subprocess_exec`, for a job. Not on Windows."""
    if _platform.IS_WINDOWS:
        raise cannot_share()
    keywords = Keywords({**options})
    front = ProcessFront(_make([program, *args], workspace, keywords.options), limit)
    await front.spawn(keywords)
    return Process(front, None)


@in_any_loop
async def create_subprocess_shell(
    cmd: str | bytes,
    stdin: Stdio = None,
    stdout: Stdio = None,
    stderr: Stdio = None,
    limit: int = 1 << 16,
    *,
    workspace: Word | None = None,
    **options: Unpack[ProcessOptions],
) -> Process:
    """As `asyncio.create_subprocess_shell`, for a job. Not on Windows."""
    words = shell_words(cmd, options)
    return await create_subprocess_exec(
        *words, workspace=workspace, stdin=stdin, stdout=stdout, stderr=stderr, limit=limit, **options
    )


def prepare(command: Command, *, workspace: Word | None = None, **options: Unpack[Options]) -> Prepared:
    """A job for another spawner, such as pexpect, to start. Not on Windows."""
    if _platform.IS_WINDOWS:
        raise cannot_share()
    return Prepared(_make(command, workspace, options), lambda _: None)
