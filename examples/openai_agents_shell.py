"""Gives tenure's shell to the OpenAI Agents SDK, as its shell tool.

    pip install openai-agents
    python openai_agents_shell.py MODEL 'Find out why the tests fail'

The model runs commands as you, with no sandbox. Whatever they leave running ends with this program.
"""

import asyncio
import sys

import tenure
from agents import Agent, Runner, ShellCallOutcome, ShellCommandOutput, ShellCommandRequest, ShellResult, ShellTool

INSTRUCTIONS = """Your shell keeps its directory, variables and functions between commands. Start servers with &.
%1 and wait do not reach the jobs of earlier commands: use the pids that are listed as left running."""


def shell_tool(shell: tenure.Shell) -> ShellTool:
    async def execute(request: ShellCommandRequest) -> ShellResult:
        action, outputs = request.data.action, []
        # The SDK would cut off the end, which is where the error usually is.
        share = action.max_output_length and min(action.max_output_length // len(action.commands), 1 << 20)
        for command in action.commands:
            result = await shell.run(command, timeout=(action.timeout_ms or 120_000) / 1000, max_output=share)
            notes = [f"left running: {left.name}, pid {left.pid}" for left in result.left_running] + result.warnings
            if result.status == "timed_out":
                outcome = ShellCallOutcome("timeout")
            else:
                # A command that was stopped has no code, and the SDK would tell the model 0.
                outcome = ShellCallOutcome("exit", 1 if result.code is None else result.code)
            outputs.append(ShellCommandOutput(result.output, "\n".join(notes), outcome, command))
        return ShellResult(outputs)

    return ShellTool(executor=execute)


async def main(model: str, task: str) -> None:
    async with tenure.Workspace() as workspace:
        agent = Agent("Engineer", instructions=INSTRUCTIONS, model=model, tools=[shell_tool(workspace.shell())])
        print((await Runner.run(agent, task)).final_output)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
