"""`examples/openai_agents_shell.py` and `examples/mini_swe_agent_shell.py`, in the real agents with scripted models."""

import os
import runpy
from typing import Any

import pytest

from support import Actor, Box, alive
from support.python_sdk import ROOT, adopt, in_a_loop, tenure

MISSING = "needs `pip install --no-deps -r tests/examples/requirements.txt`"
SET_UP = "mkdir app; cd app; export MODE=test; actor server & set -e; false"
OVERRUN = "actor stuck --detach; echo begun; while :; do :; done"


@in_a_loop
async def test_the_openai_agents_sdk_gets_a_shell_that_lasts(box: Box) -> None:
    agents = pytest.importorskip("agents", reason=MISSING)
    testing, responses = pytest.importorskip("agents.testing"), pytest.importorskip("openai.types.responses")
    example = runpy.run_path(str(ROOT / "examples/openai_agents_shell.py"))

    def call(name: str, *commands: str, **action: Any) -> list[Any]:
        fields = {"id": name, "call_id": name, "status": "completed", "action": {"commands": commands, **action}}
        return [responses.ResponseFunctionShellToolCall(type="shell_call", **fields)]

    steps = [
        call("a", SET_UP),
        call("b", OVERRUN, timeout_ms=2000),
        call("c", "echo $MODE $PWD", "kill -9 $PPID; sleep 600"),
    ]
    model = testing.ScriptedModel([*steps, [testing.assistant_message("done")]])
    async with tenure.Workspace() as workspace:
        agent = agents.Agent("Engineer", model=model, tools=[example["shell_tool"](workspace.shell())])
        result = await agents.Runner.run(agent, "task", run_config=agents.RunConfig(tracing_disabled=True))
        server = Actor("server")
        assert (result.final_output, alive(server.pid), alive(Actor("stuck").pid)) == ("done", True, False)
    assert not alive(server.pid)

    told = [one for item in model.last_call.input if item.get("type") == "shell_call_output" for one in item["output"]]
    assert [(one["stdout"], one["outcome"]) for one in told] == [
        ("", {"type": "exit", "exit_code": 1}),
        ("begun\n", {"type": "timeout"}),
        (f"test {box.dir}/app\n", {"type": "exit", "exit_code": 0}),
        ("", {"type": "exit", "exit_code": 1}),
    ]
    assert f"pid {server.pid}" in told[0]["stderr"]


def test_mini_swe_agent_gets_a_shell_that_lasts(box: Box) -> None:
    adopt(box)
    os.environ["MSWEA_SILENT_STARTUP"] = "1"
    default = pytest.importorskip("minisweagent.agents.default", reason=MISSING)
    models = pytest.importorskip("minisweagent.models.test_models")
    example = runpy.run_path(str(ROOT / "examples/mini_swe_agent_shell.py"))

    commands = [SET_UP, OVERRUN, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; echo $MODE $GIVEN $PWD"]
    model = models.DeterministicModel(outputs=[models.make_output("", [{"command": one}], 0) for one in commands])
    environment = example["TenureEnvironment"](env={"GIVEN": "yes"}, timeout=2)
    agent = default.DefaultAgent(model, environment, system_template="system", instance_template="{{task}}")
    assert agent.run("task") == {"exit_status": "Submitted", "submission": f"test yes {box.dir}/app\n"}
    assert "<returncode>1<" in agent.messages[3]["content"]
    assert "timed out" in agent.messages[5]["content"] and "begun" in agent.messages[5]["content"]
    server = Actor("server")
    assert alive(server.pid) and not alive(Actor("stuck").pid)
    environment.cleanup()
    assert not alive(server.pid)
