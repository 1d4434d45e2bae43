"""Starting jobs on this machine, each through a tenure process of its own."""

from __future__ import annotations

import asyncio
import json
import os
from contextlib import suppress
from typing import Any

from ._errors import TenureError
from ._front import AsyncFront
from ._output import Collector
from ._popen import Keywords
from ._process import Process, ProcessFront
from ._rpc import Link
from ._tasks import outlast
from ._types import Result
from ._wire import Json


class Local:
    def __init__(self, link: Link) -> None:
        self.owned: set[str] = set()
        """Jobs that were started here and may have outlived their front."""
        self._link = link
        self._fronts: set[AsyncFront | ProcessFront] = set()

    def _track(self, front: AsyncFront | ProcessFront) -> None:
        def forget(_: object) -> None:
            self._fronts.remove(front)
            launch = front.launch
            if launch.job and launch.may_live_on and "owner" not in launch.spec:
                self.owned.add(launch.job)

        self._fronts.add(front)
        front.done.add_done_callback(forget)

    async def _attend(self, front: AsyncFront) -> None:
        self._track(front)
        host = os.getpid()
        try:
            await front.output.deliver_until(front.done)
        except GeneratorExit:
            raise
        except BaseException:
            # A forked child that exits through `asyncio.run` cancels its copies of the parent's tasks.
            if os.getpid() != host:
                raise
            front.output.abandon()
            front.end()
            await outlast(front.done)
            # The front may have returned already, leaving a background job or kept members.
            if front.launch.may_live_on:
                with suppress(TenureError):
                    await self._link.finish("job/stop", job=front.launch.job)
            raise

    async def run(self, spec: Json, input: bytes | None, output: Collector) -> Result[Any]:
        front = AsyncFront(["run"], spec, input, output)
        await self._attend(front)
        return front.result()

    async def start(self, spec: Json) -> Json:
        front = AsyncFront(["start", "--json"], spec, None, Collector())
        await self._attend(front)
        with suppress(ValueError, LookupError, TypeError):
            answer: Json = json.loads(front.output.streams["stdout"].parts()[0])
            if "job" in answer:
                return answer
            front.launch.failure = answer["error"]
        raise front.error()

    async def spawn(self, spec: Json, keywords: Keywords, limit: int) -> Process:
        front = ProcessFront(spec, limit)
        self._track(front)
        await front.spawn(keywords)
        return Process(front, self._link)

    @property
    def under_way(self) -> set[asyncio.Future[None]]:
        """The ends of fronts whose jobs a stop may not find yet."""
        return {front.done for front in self._fronts if not front.launch.job}

    @property
    def foreground(self) -> set[str]:
        return {front.launch.job for front in self._fronts if front.launch.job and "owner" not in front.launch.spec}

    def end_unheard(self) -> None:
        """Owned jobs whose ids are not known yet. They should not have to wait until the others have ended."""
        for front in list(self._fronts):
            if not front.launch.job and "owner" not in front.launch.spec:
                front.end()

    async def end_fronts(self) -> None:
        """Also those that have no record yet, which a stop would miss."""
        fronts = list(self._fronts)
        for front in fronts:
            front.end()
        if await outlast(*(front.done for front in fronts)):
            raise asyncio.CancelledError
