"""The ways that the packages take on Windows and macOS, taken here by making them believe that they are there."""

import signal
import sys

import pytest

from support import Actor, Box, node, python_sdk
from support.python_sdk import tenure

NODE_ON = """
Object.defineProperty(process, "platform", { value: process.argv[1] });
const { Workspace } = require("tenure");
const ws = new Workspace();
(async () => { %s })();
"""


def test_on_windows_pythons_jobs_go_through_a_server_and_end_with_their_host(box: Box) -> None:
    box.mkdir("below")
    host = python_sdk.host(
        box,
        """
        tenure._platform.IS_WINDOWS = True
        ws = await tenure.Workspace()
        os.chdir("below")
        for result in await ws.run(["pwd"]), await asyncio.to_thread(tenure.run, ["pwd"]):
            print(result.ok, os.path.basename(result.stdout.strip().decode()))
        try:
            await ws.create_subprocess_exec("true")
        except tenure.TenureError as error:
            print(error.code, flush=True)
        await ws.start(["actor", "owned"])
        await asyncio.sleep(60)
        """,
    )
    owned = Actor("owned")
    assert host.out == "True below\nTrue below\nunsupported\n"
    host.signal(signal.SIGKILL)
    box.await_empty()
    assert owned.signals == ["TERM"]


@pytest.mark.needs("node")
def test_on_windows_nodes_jobs_go_through_a_server_and_end_with_their_host(box: Box) -> None:
    node.install(box)
    box.mkdir("below")
    body = """
        await ws.jobs();
        process.chdir("below");
        console.log(require("node:path").basename((await ws.run(["pwd"])).stdout.trim()));
        try { ws.spawn("true"); } catch (error) { console.log(error.code); }
        await ws.start(["actor", "owned"]);
        setTimeout(() => {}, 60000);
    """
    host = box.spawn("node -e", NODE_ON % body, "win32")
    owned = Actor("owned")
    assert host.out == "below\nunsupported\n"
    host.signal(signal.SIGKILL)
    box.await_empty()
    assert owned.signals == ["TERM"]


@pytest.mark.needs("node")
def test_on_windows_node_keeps_no_server_for_a_closed_workspace_and_no_cmd_for_another_machine(box: Box) -> None:
    node.install(box)
    body = """
        const far = await Workspace.connect(["tenure", "serve", "--stdio"]);
        const { stdout } = await far.run("echo $0", { shell: true });
        await Promise.all([far.close(), ws.close()]);
        await ws.jobs();
        const children = require("node:fs").readFileSync(`/proc/self/task/${process.pid}/children`, "utf8");
        console.log(stdout + children);
    """
    assert box.run("node -e", NODE_ON % body, "win32").out == "/bin/sh\n\n"


def test_python_has_a_code_for_a_signal_that_only_the_jobs_machine_has(box: Box) -> None:
    python_sdk.install(box)
    program = "import enum, signal; signal.Signals = enum.IntEnum('Signals', {'SIGTERM': 15}); import tenure; "
    program += "print(tenure.run(['sh', '-c', 'kill -PIPE $$']).code)"
    assert box.run("python3 -c", program).out == "-13\n"


def test_away_from_linux_python_names_a_signal_that_is_given_by_number(monkeypatch: pytest.MonkeyPatch) -> None:
    def spelled():
        return tenure._spec.make(["true"], None, {"stop_signal": signal.SIGUSR1}, tenure._spec.RUN_OPTIONS)

    assert spelled()["stop_signal"] == 10
    monkeypatch.setattr(sys, "platform", "darwin")
    assert spelled()["stop_signal"] == "SIGUSR1"
