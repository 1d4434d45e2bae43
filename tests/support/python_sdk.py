"""The Python package, from the checkout: in the test's own process, or in a host program that can be killed."""

import asyncio
import functools
import os
import shutil
import sys
import textwrap
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, ParamSpec

from support.actors import Actor
from support.box import Box, Process

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "sdk/python"))

import tenure as tenure  # noqa: E402
from tenure import sync as sync  # noqa: E402

P = ParamSpec("P")

SERVER = ["tenure", "serve", "--stdio"]
# Today's server, behind a filter that hides what the released one lacked.
_HIDE = """read -r hello; echo "$hello" | sed 's,"job/run","",; s,"request/cancel","",'; exec cat"""
OLDER = ["bash", "-c", f"exec tenure serve --stdio > >({_HIDE})"]
PLACES = ["local", "remote"]


def adopt(box: Box) -> None:
    """Gives the test's own process the environment of the box's programs."""
    os.environ.clear()
    os.environ.update(box.env)


def in_a_loop(test: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    """Runs an async test that takes `box`. Whatever asyncio would only log fails it."""

    @functools.wraps(test)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        box, logged = kwargs["box"], []
        assert isinstance(box, Box)
        adopt(box)

        async def main() -> None:
            asyncio.get_running_loop().set_exception_handler(lambda _, context: logged.append(context))
            await test(*args, **kwargs)

        asyncio.run(main())
        assert logged == []

    return run


def workspace(place: str, name: str | Path | None = None) -> tenure.Workspace:
    if place == "local":
        return tenure.Workspace(name)
    return tenure.Workspace.connect(OLDER if place == "older" else SERVER, name)


async def actor(name: str) -> Actor:
    """Waits for it without blocking the event loop."""
    return await asyncio.to_thread(Actor, name)


def install(box: Box) -> None:
    """Lets the box's programs import the package. Their user may be unable to read the checkout."""
    shutil.copytree(ROOT / "sdk/python/tenure", "/tmp/site/tenure", dirs_exist_ok=True)
    box.env["PYTHONPATH"] = "/tmp/site"


def host(box: Box, body: str, **options: Any) -> Process:
    """Runs `body` as the inside of an async function, in a Python of its own."""
    install(box)
    program = "import asyncio, os, signal, subprocess, sys, time, tenure\nasync def main():\n{}\nasyncio.run(main())"
    indented = textwrap.indent(textwrap.dedent(body), "    ")
    return box.spawn("python3 -W default -c", program.format(indented), **options)
