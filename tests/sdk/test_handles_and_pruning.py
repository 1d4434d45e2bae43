"""A job is not pruned while a library has a handle to it."""

import asyncio
import gc
import os
import signal

import pytest

from support import Box, named, node, rpc, until
from support.python_sdk import PLACES, in_a_loop, workspace


def prune_all(box: Box) -> int:
    for path in (box.state / "done").iterdir():
        os.utime(path, (86400, 86400))
    # The Python tests make their jobs as the test's own user.
    pruned: int = box.json("gc", as_root=box.state.stat().st_uid == 0)["pruned"]
    return pruned


def test_pins_are_counted_and_go_with_their_connection(box: Box) -> None:
    jobs = [box.start("true") for _ in range(2)]
    box.await_empty()
    server = rpc.Served(box)
    for job in (jobs[0], *jobs):
        server.call("job/pin", job=job)
    assert server.fail("job/pin", job="nosuchjob")[0] == "no_such_job"
    assert server.fail("job/pin", job="../live")[0] == "usage"
    server.call("job/unpin", job=jobs[0])
    assert prune_all(box) == 0
    for _ in range(2):
        server.call("job/unpin", job=jobs[0])
    assert prune_all(box) == 1
    server.close()
    box.await_empty()
    assert prune_all(box) == 1


@pytest.mark.parametrize("place", PLACES)
@in_a_loop
async def test_python(box: Box, place: str) -> None:
    async with workspace(place) as ws:
        job = await ws.start(["echo", "hello"])
        await job.wait()
        await asyncio.to_thread(until, lambda: not named("tenure-guard"), "its record to be let go")
        assert prune_all(box) == 0
        assert (await job.read()).chunks[0].data == b"hello\n"
        del job
        gc.collect()
        await asyncio.to_thread(until, lambda: prune_all(box) == 1, "the job to be pruned")


NODE = """
import { once } from "node:events";
import { Workspace } from "tenure";
const turn = async (word) => {
  const alive = setInterval(gc, 20);
  const cue = once(process, "SIGUSR2");
  console.log(word);
  await cue;
  clearInterval(alive);
};
const ws = new Workspace();
async function use() {
  const job = await ws.start(["echo", "hello"]);
  await job.wait();
  // Longer than an idle server is kept.
  await new Promise((resolve) => setTimeout(resolve, 1300));
  await turn("held");
  process.stdout.write(await job.logs());
}
await use();
await turn("dropped");
"""


@pytest.mark.needs("node")
def test_node(box: Box) -> None:
    node.install(box)
    host = box.spawn("node --expose-gc", box.write("host.mjs", NODE))
    until(lambda: host.out == "held\n", "the job to end")
    assert prune_all(box) == 0
    host.signal(signal.SIGUSR2)
    until(lambda: host.out == "held\nhello\ndropped\n", "the log to be read")
    until(lambda: prune_all(box) == 1, "the job to be pruned")
    host.signal(signal.SIGUSR2)
    assert host.wait().code == 0
    box.await_empty()
