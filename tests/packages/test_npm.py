"""The npm packages, installed where there is no checkout, no Rust, no network and no other tenure."""

import json
import shutil
from pathlib import Path

import pytest

from support import Actor, Box
from support.isolation import BIN, SYSTEM_PATH
from support.node import ROOT, SDK
from support.release import VERSION, Release, contents, installs

pytestmark = [pytest.mark.needs("node", "npm"), pytest.mark.time_limit(300)]

PROGRAM = """
const ws = new Workspace();
ws.run(["sh", "-c", "setsid sleep 600 & echo hi"]).then(async ({ stdout, report }) => {
  console.log(stdout.trim(), report.ended_total, (await ws.stop()).success, binaryPath());
});
"""

TYPED = """
import { spawn, Workspace, type Report, type RunOptions } from "tenure";
import type { SpawnOptions } from "node:child_process";
export async function typed(ws: Workspace, options: Omit<RunOptions, "encoding">, native: SpawnOptions) {
  const text: string = (await ws.run(["true"], options)).stdoutTail;
  const bytes: Buffer = (await ws.run(["true"], { text: false, onOutput: ({ data }) => data.readUInt8() })).stdout;
  await ws.run(["true"], { onOutput: ({ data }) => data.trim() });
  return [text, bytes, spawn("sleep", [1], native).jobId];
}
export async function main(): Promise<[string, Buffer, Report]> {
  await using ws = new Workspace();
  const child = ws.spawn("cat", ["-"], { timeout: "5s" });
  child.stdin.end();
  // @ts-expect-error only a background job has checks
  await ws.run(["true"], { ready: "port" });
  return [(await ws.run(["true"])).stdout, (await ws.run(["true"], { encoding: "buffer" })).stdout, await child.report];
}
"""


@pytest.fixture
def release(box: Box) -> Release:
    tools = box.mkdir("/tmp/tools")
    for program in ("node", "npm", "sh", "setsid", "sleep", "echo"):
        (tools / program).symlink_to(shutil.which(program, path=SYSTEM_PATH) or program)
    box.env |= {"PATH": f"{box.dir}/node_modules/.bin:{tools}", "npm_config_update_notifier": "false"}
    return Release()


@pytest.fixture
def installed(box: Box, release: Release) -> Box:
    installs(box.spawn("npm install --no-audit tenure --registry", release.npm_registry(box)))
    return box


def test_they_hold_the_built_binary_and_run_nothing_at_install_time(release: Release) -> None:
    library, binary = contents(release.npm_library), contents(release.npm_binary)
    assert binary["package/bin/tenure"] == (ROOT / "dist/tenure").read_bytes()
    first, second = (json.loads(files["package/package.json"]) for files in (library, binary))
    asks = [key for key in (*first, *second) if key == "scripts" or key.lower().endswith("dependencies")]
    assert asks == ["optionalDependencies"]
    assert first["optionalDependencies"][second["name"]] == second["version"] == VERSION
    assert second["os"] == ["linux"]
    assert "package/LICENSE" in library


def test_installed_globally_the_command_becomes_the_binary(box: Box, release: Release) -> None:
    prefix = box.dir / "it's $global"
    installs(
        box.spawn("npm install --no-audit --global tenure --prefix", prefix, "--registry", release.npm_registry(box))
    )
    box.env |= {"PATH": f"{prefix}/bin:/tmp/tools", "place": "mine", "found": "too"}
    assert box.tenure("run -c", 'echo "$place $found $PATH"; exit 3', code=3).out == f"mine too {box.env['PATH']}\n"
    front = box.launch("run --", BIN / "actor", "leader")
    Actor("leader")
    assert Path(f"/proc/{front.pid}/exe").read_bytes() == release.binary
    front.signal(9)
    box.await_empty()


def test_they_install_from_files(box: Box, release: Release) -> None:
    for how in ("--no-save", "--global"):
        installs(
            box.spawn(f"npm install --offline --no-audit {how} --prefix .", release.npm_library, release.npm_binary)
        )
    for command in ("node_modules/.bin/tenure", "node_modules/tenure/bin/tenure", "bin/tenure"):
        assert box.run(f"{command} run echo hi").out == "hi\n"


def test_the_one_tarball_in_dist_carries_the_binary(box: Box, release: Release) -> None:
    """As it did before there was a package for each platform."""
    (tarball,) = (ROOT / "dist").glob("*.tgz")
    box.run("npm install --offline --no-audit", shutil.copy(tarball, box.dir))
    binary = box.dir / "node_modules/tenure/bin/tenure"
    assert binary.read_bytes() == Path("node_modules/.bin/tenure").read_bytes() == release.binary
    assert Path("node_modules/tenure/NOTICES.txt").exists()
    box.write("main.cjs", 'const { binaryPath, Workspace } = require("tenure");' + PROGRAM)
    assert box.run("node main.cjs", env={"PATH": "/tmp/tools"}).out == f"hi 1 true {binary}\n"


def test_without_its_binary_the_command_says_so_and_the_library_uses_the_path(box: Box, release: Release) -> None:
    installs(box.spawn("npm install --offline --no-audit", release.npm_library))
    assert f"@tenure/{release.node} is not installed" in box.tenure("run echo hi", code=125).err
    box.write("main.cjs", 'const { binaryPath, Workspace } = require("tenure");' + PROGRAM)
    assert box.run("node main.cjs", env={"PATH": f"{BIN}:/tmp/tools"}).out == "hi 1 true tenure\n"


def test_the_command_is_the_binary_itself_and_runs_a_job(installed: Box) -> None:
    assert Path("node_modules/.bin/tenure").read_bytes().startswith(b"\x7fELF")
    assert installed.tenure("run --report report -c", "setsid sleep 600 & echo hi").out == "hi\n"
    assert installed.report()["ended_total"] == 1
    installed.await_empty()


def test_the_library_runs_a_job_from_import_and_from_require(installed: Box, release: Release) -> None:
    installed.write("main.mjs", 'import { binaryPath, Workspace } from "tenure";' + PROGRAM)
    installed.write("main.cjs", 'const { binaryPath, Workspace } = require("tenure");' + PROGRAM)
    for program in ("main.mjs", "main.cjs"):
        result = installed.run("node", program, env={"PATH": "/tmp/tools"})
        assert result.out == f"hi 1 true {installed.dir}/node_modules/@tenure/{release.node}/bin/tenure\n"
    installed.await_empty()


def test_the_types_serve_both_kinds_of_module(installed: Box) -> None:
    for package in ("typescript", "@types/node", "undici-types"):
        shutil.copytree(SDK / "node_modules" / package, installed.dir / "node_modules" / package)
    files = [installed.write(name, TYPED) for name in ("main.mts", "main.cts")]
    flags = "--noEmit --strict --module node16 --target es2022 --lib es2022,esnext.disposable --skipLibCheck"
    installed.run(f"node node_modules/typescript/bin/tsc {flags}", *files)
