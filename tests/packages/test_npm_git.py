"""`npm install` of a git URL. There is no network, so the repository brings the compiler, and a binary is given."""

import json
import shutil

import pytest

from support import Box, Result, until
from support.isolation import BIN, MS_BIND, SYSTEM_PATH, mount
from support.node import ROOT, SDK

pytestmark = pytest.mark.needs("node", "npm", "git")

SOURCES = [".gitignore", "LICENSE", "package.json", "scripts/npm-prepare"]
SOURCES += [f"sdk/node/{name}" for name in (".gitignore", "package.json", "tsconfig.json", "src")]

PROGRAM = """
import { binaryPath, Workspace } from "tenure";
const { stdout, report } = await new Workspace().run(["sh", "-c", "setsid sleep 600 & echo hi"]);
console.log(stdout.trim(), report.ended_total, binaryPath());
"""


def install(box: Box, **env: str) -> Result:
    repository = box.mkdir("/tmp/repository")
    for name in SOURCES:
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, repository / name)
    mount(str(SDK / "node_modules"), tools := box.mkdir("/tmp/tools/node_modules"), flags=MS_BIND)
    (repository / "sdk/node/node_modules").symlink_to(tools)
    commit = "git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm first"
    box.run("sh -c", commit, cwd=repository)
    box.write("package.json", "{}")
    box.env |= {"PATH": SYSTEM_PATH, "npm_config_update_notifier": "false"}
    npm = box.spawn(f"npm install --offline --no-audit git+file://{repository}", env=env)
    until(lambda: not npm.running, "npm", patience=240)
    return npm.wait()


@pytest.mark.time_limit(300)
def test_it_gives_the_library_and_the_binary(box: Box) -> None:
    installed = install(box, TENURE_BIN=f"{BIN}/tenure")
    assert installed.code == 0, installed.err
    package = box.dir / "node_modules/tenure"
    assert box.run("node", box.write("main.mjs", PROGRAM)).out == f"hi 1 {package}/bin/tenure\n"
    assert box.run("node_modules/.bin/tenure run echo hi").out == "hi\n"
    assert {path.name for path in package.iterdir()} == {"LICENSE", "bin", "lib", "package.json"}
    assert (package / "lib/index.d.ts").exists()


@pytest.mark.time_limit(300)
@pytest.mark.skipif(bool(shutil.which("cargo", path=SYSTEM_PATH)), reason="cargo is among the system's programs")
def test_without_rust_it_says_what_to_do(box: Box) -> None:
    refused = install(box)
    assert refused.code != 0
    assert "cargo is not on the PATH" in refused.err and "Install Rust, or set TENURE_BIN" in refused.err


def test_both_manifests_describe_one_package() -> None:
    root, own = (json.loads((place / "package.json").read_text()) for place in (ROOT, SDK))
    shared = ["name", "version", "license", "main", "types", "exports", "engines"]
    assert [root[key] for key in shared] == [own[key] for key in shared]
