"""The npm tarball, installed where there is no checkout, no Rust, no network and no other tenure."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from support import Box
from support.isolation import SYSTEM_PATH
from support.node import ROOT, SDK

pytestmark = pytest.mark.needs("node", "npm")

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
def tarball() -> Path:
    tarballs = list((ROOT / "dist").glob("*.tgz"))
    if not tarballs and os.environ.get("TENURE_BIN"):
        pytest.skip("needs the tarball that scripts/dist builds")
    assert len(tarballs) == 1, "dist/ must hold one npm tarball: run scripts/dist"
    return tarballs[0]


@pytest.fixture
def installed(box: Box, tarball: Path) -> Box:
    tools = box.mkdir("/tmp/tools")
    for program in ("node", "npm", "sh", "setsid", "sleep", "echo"):
        (tools / program).symlink_to(shutil.which(program, path=SYSTEM_PATH) or program)
    box.env["PATH"] = f"{box.dir}/node_modules/.bin:{tools}"
    box.run("npm install --offline --no-audit", shutil.copy(tarball, "/tmp"))
    return box


def test_it_holds_the_built_binary_and_runs_nothing_at_install_time(tarball: Path) -> None:
    with tarfile.open(tarball) as archive:
        files = {member.name: file.read() for member in archive if (file := archive.extractfile(member))}
    assert files["package/bin/tenure"] == (ROOT / "dist/tenure").read_bytes()
    manifest = json.loads(files["package/package.json"])
    assert [key for key in manifest if key == "scripts" or key.lower().endswith("dependencies")] == []
    assert manifest["os"] == ["linux"]
    assert "package/LICENSE" in files


def test_the_command_is_the_binary_itself_and_runs_a_job(installed: Box) -> None:
    assert Path("node_modules/.bin/tenure").read_bytes().startswith(b"\x7fELF")
    assert installed.tenure("run --report report -c", "setsid sleep 600 & echo hi").out == "hi\n"
    assert installed.report()["ended_total"] == 1
    installed.await_empty()


def test_the_library_runs_a_job_from_import_and_from_require(installed: Box) -> None:
    installed.write("main.mjs", 'import { binaryPath, Workspace } from "tenure";' + PROGRAM)
    installed.write("main.cjs", 'const { binaryPath, Workspace } = require("tenure");' + PROGRAM)
    for program in ("main.mjs", "main.cjs"):
        result = installed.run("node", program, env={"PATH": "/tmp/tools"})
        assert result.out == f"hi 1 true {installed.dir}/node_modules/tenure/bin/tenure\n"
    installed.await_empty()


def test_the_types_serve_both_kinds_of_module(installed: Box) -> None:
    for package in ("typescript", "@types/node", "undici-types"):
        shutil.copytree(SDK / "node_modules" / package, installed.dir / "node_modules" / package)
    files = [installed.write(name, TYPED) for name in ("main.mts", "main.cts")]
    flags = "--noEmit --strict --module node16 --target es2022 --lib es2022,esnext.disposable --skipLibCheck"
    installed.run(f"node node_modules/typescript/bin/tsc {flags}", *files)
