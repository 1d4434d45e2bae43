"""Gives tenure's shell to mini-swe-agent, as its environment.

    environment = TenureEnvironment(cwd="repo", timeout=120)
    DefaultAgent(model, environment, **config).run(task)
    environment.cleanup()

The stock prompts tell the model that `cd` and `export` do not last. Here they do, so take those lines out.
"""

import asyncio
import os
from typing import Any

import tenure
from minisweagent.environments.local import LocalEnvironment


class TenureEnvironment(LocalEnvironment):
    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        # The agent is not async, and the shell lasts as long as the loop that it is used in.
        self._loop = asyncio.new_event_loop()
        self._workspace = tenure.Workspace()
        self._shell = self._workspace.shell(cwd=self.config.cwd or None, env=os.environ | self.config.env)

    def execute(self, action: dict[str, Any], cwd: str = "", *, timeout: int | None = None) -> dict[str, Any]:
        # A submission is a command's output, so it must not be cut as early as the default would.
        run = self._shell.run(
            action["command"], cwd=cwd or None, timeout=timeout or self.config.timeout, max_output="4M"
        )
        result = self._loop.run_until_complete(run)
        problems = [] if result.status == "exited" else [f"The command {result.status.replace('_', ' ')}."]
        output = {
            "output": result.output,
            "returncode": -1 if result.code is None else result.code,
            "exception_info": " ".join(problems + result.warnings),
        }
        self._check_finished(output)
        return output

    def cleanup(self) -> None:
        """Ends what the agent left running. That also happens if this program dies."""
        self._loop.run_until_complete(self._workspace.close())
        self._loop.close()
