"""Today's Node package, connected to the released server."""

import json
import shutil

import pytest

from support import Box, released

pytestmark = [released.needs_the_release, pytest.mark.needs("node")]

PROGRAM = """
import { Workspace } from "./lib/index.js";
const ws = await Workspace.connect([process.argv[2], "serve", "--stdio"]);
let seen = "";
const options = { shell: "bash", input: "123456789", maxOutput: 2, maxTail: 3, onOutput: ({ data }) => (seen += data) };
const { stdout, stdoutOmitted, stdoutTail, report } = await ws.run("setsid sleep 600 & cat; echo -n $0", options);
const stopped = await (await ws.start(["sleep", "600"])).stop({ strict: true });
await ws.close();
console.log(JSON.stringify([stdout, stdoutOmitted, stdoutTail, seen, report.success, stopped.success]));
"""


def test_a_run_has_the_new_options_and_a_report_has_success(box: Box) -> None:
    shutil.copytree(released.NEW / "node", "lib")
    result = box.run("node", box.write("main.mjs", PROGRAM), released.install(box))
    assert json.loads(result.out) == ["12", 8, "ash", "123456789bash", True, True]
    box.await_empty()
