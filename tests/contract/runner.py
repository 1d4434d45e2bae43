"""Runs the contract's operations through the Python package. CONTRACT_API=sync chooses the blocking API."""

import asyncio
import base64
import inspect
import json
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import tenure
import tenure.sync

Json = dict[str, Any]
IS_SYNC = os.environ.get("CONTRACT_API") == "sync"


class MainThread:
    """Blocking calls are cancelled by an interrupt, which only the main thread gets. So the pending one runs there."""

    def __init__(self) -> None:
        self.calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        self.entered = threading.Event()

    def serve(self) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        while True:
            with suppress(KeyboardInterrupt):
                if (work := self.calls.get()) is None:
                    return
                try:
                    self.entered.set()
                    work[1].set_result(work[0]())
                except KeyboardInterrupt:
                    work[1].set_result(None)
                except Exception as error:
                    work[1].set_exception(error)

    async def call(self, function: Callable[[], Any]) -> Any:
        outcome: Future[Any] = Future()
        self.entered.clear()
        self.calls.put((function, outcome))
        waiting = asyncio.wrap_future(outcome)
        try:
            return await asyncio.shield(waiting)
        except asyncio.CancelledError:
            self.entered.wait()
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            await waiting
            raise


def spelled(data: bytes | str) -> str:
    return data if isinstance(data, str) else base64.b64encode(data).decode()


def status(leader: tenure.Leader | None) -> Json:
    return {"code": leader and leader.code, "signal": leader and leader.signal}


def summary(report: tenure.Report) -> Json:
    return {"cause": report.cause, "outcome": report.outcome, "success": report.success} | status(report.leader)


class Runner:
    ws: Any
    job: Any
    pending: asyncio.Task[Json]
    token: str

    def __init__(self, server: list[str], main: MainThread) -> None:
        self.server, self.main = server, main

    async def call(self, function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        if not IS_SYNC:
            value = function(*args, **keywords)
            return await value if inspect.isawaitable(value) else value
        is_pending = asyncio.current_task() is getattr(self, "pending", None)
        return await (self.main.call if is_pending else asyncio.to_thread)(lambda: function(*args, **keywords))

    async def answer(self, request: Json) -> Json:
        if request.pop("pending", False):
            self.pending = asyncio.create_task(self.answer(request))
            await asyncio.sleep(0)
            return {}
        try:
            answer: Json = await getattr(self, f"do_{request.pop('op')}")(**request)
        except tenure.TenureError as error:
            return {"error": error.code}
        return answer

    async def do_join(self) -> Json:
        return await self.pending

    async def do_cancel(self) -> Json:
        self.pending.cancel()
        await asyncio.wait([self.pending])
        return {}

    async def do_open(self, name: str, new_session: bool = False) -> Json:
        kind = tenure.sync.Workspace if IS_SYNC else tenure.Workspace
        where = (kind.connect, self.server) if self.server else (kind,)
        self.ws = await self.call(*where, name, new_session=new_session)
        return {}

    async def do_close(self) -> Json:
        await self.call(self.ws.close)
        return {}

    async def do_run(self, command: Any, input: str | None = None, on_output: bool = False, **options: Any) -> Json:
        chunks: list[tenure.Chunk[Any]] = []
        options |= {"input": None if input is None else base64.b64decode(input)}
        result = await self.call(self.ws.run, command, on_output=chunks.append if on_output else None, **options)
        answer = {name: spelled(getattr(result, name)) for name in ("stdout", "stderr", "stdout_tail", "stderr_tail")}
        counts = {
            name: getattr(result, name) for name in ("stdout_omitted", "stderr_omitted", "truncated", "timed_out")
        }
        seen = {
            name: spelled(result.stdout[:0].join(chunk.data for chunk in chunks if chunk.stream == name))
            for name in ("stdout", "stderr")
        }
        return answer | counts | {"report": summary(result.report)} | ({"seen": seen} if on_output else {})

    async def do_start(self, command: Any, **options: Any) -> Json:
        self.job = await self.call(self.ws.start, command, **options)
        return {}

    async def do_wait_for_exit(self) -> Json:
        return status(await self.call(self.job.wait_for_exit))

    async def do_wait_for_end(self) -> Json:
        return summary(await self.call(self.job.wait_for_end))

    async def do_stop(self) -> Json:
        return summary(await self.call(self.job.stop))

    async def do_follow(self, until_exit: bool = False) -> Json:
        following = self.job.follow(until_exit=until_exit)
        chunks = await asyncio.to_thread(list, following) if IS_SYNC else [chunk async for chunk in following]
        data = b"".join(chunk.data for chunk in chunks)
        return {"data": spelled(data), "dropped_bytes": sum(chunk.dropped_bytes for chunk in chunks)}

    async def do_pause(self) -> Json:
        return {"jobs": len((await self.call(self.ws.pause)).jobs)}

    async def do_resume(self) -> Json:
        return {"jobs": len((await self.call(self.ws.resume)).jobs)}

    async def do_stop_workspace(self) -> Json:
        await self.call(self.ws.stop)
        return {}

    async def do_find(self, **selectors: Any) -> Json:
        found = await self.call(self.ws.find, **selectors)
        if found.processes:
            self.token = found.processes[0].token
        return {"result": found.result, "pids": [process.pid for process in found.processes]}

    async def do_probe(self, check: str) -> Json:
        return {"result": (await self.call(self.ws.probe, self.token, check)).result}

    async def do_replace(self, **params: Any) -> Json:
        return {"result": (await self.call(self.ws.replace, **params)).result}


async def converse(main: MainThread) -> None:
    runner = Runner(sys.argv[2:], main)
    try:
        while line := await asyncio.to_thread(sys.stdin.readline):
            print(json.dumps(await runner.answer(json.loads(line))), flush=True)
    finally:
        main.calls.put(None)


if __name__ == "__main__":
    main = MainThread()
    if IS_SYNC:
        threading.Thread(target=asyncio.run, args=[converse(main)]).start()
        main.serve()
    else:
        asyncio.run(converse(main))
