"""Rollouts on Ray. Each is an actor with a workspace and a shell of its own, and there is no kill code in it.

    python3 examples/ray_rollouts.py [--rollouts N] COMMAND...

The commands stand in for what a policy would choose. Each rollout runs them in turn, and prints a line of JSON. Ray
finds its cluster as usual, through $RAY_ADDRESS, and every node needs the tenure package.
"""

import argparse
import asyncio
import json
import tempfile
from collections.abc import Sequence
from typing import Any

import ray
import tenure


class Episode:
    """The worker's process owns the jobs, so they end with it, however it ends."""

    def __init__(self) -> None:
        self.directory = tempfile.TemporaryDirectory(prefix="rollout-")
        self.workspace = tenure.Workspace()
        self.shell = self.workspace.shell(cwd=self.directory.name)

    async def step(self, command: str, timeout: float = 120) -> dict[str, object]:
        result = await self.shell.run(command, timeout=timeout)
        return {"status": result.status, "code": result.code, "output": result.output}

    async def close(self) -> None:
        """Returns once all that the episode started has ended. If that is not proved, it raises."""
        await self.workspace.close()
        self.directory.cleanup()


RemoteEpisode = ray.remote(num_cpus=1)(Episode)


async def rollout(commands: Sequence[str]) -> list[dict[str, object]]:
    episode: Any = RemoteEpisode.remote()
    try:
        steps = [await episode.step.remote(command) for command in commands]
        await episode.close.remote()
        return steps
    finally:
        ray.kill(episode)


async def main(rollouts: int, commands: Sequence[str]) -> int:
    lost = 0
    for finished in asyncio.as_completed([rollout(commands) for _ in range(rollouts)]):
        try:
            print(json.dumps({"steps": await finished}), flush=True)
        except ray.exceptions.RayActorError as error:
            print(json.dumps({"lost": str(error)}), flush=True)
            lost += 1
    return 1 if lost else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Runs shell commands in rollouts on a Ray cluster.")
    parser.add_argument("--rollouts", type=int, default=2, help="how many to run")
    parser.add_argument("commands", nargs="+", metavar="COMMAND")
    args = parser.parse_args()
    ray.init()
    raise SystemExit(asyncio.run(main(args.rollouts, args.commands)))
