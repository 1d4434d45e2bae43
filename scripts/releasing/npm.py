"""The package `tenure`, which has the library, and a package `@tenure/SYSTEM-CPU` for each platform's binary.

Both kinds offer the command `tenure`. In a project npm links the first by name, and that is the binary itself. A global
install sees only the library's, which is a shell script that replaces itself with the binary.
"""

import json
import shutil
from pathlib import Path
from typing import Any

from . import project, pypi
from .bundle import Bundle
from .files import File, Files, as_gzip, as_tar, read_tree, under
from .platforms import Platform
from .project import HERE, ROOT, ReleaseError, run

SDK = ROOT / "sdk/node"


def name(platform: Platform) -> str:
    return f"@tenure/{platform.node_system}-{platform.cpu}"


def write(bundles: list[Bundle], out: Path) -> None:
    manifest = json.loads((SDK / "package.json").read_text())
    if manifest["version"] != project.version():
        raise ReleaseError(f"sdk/node/package.json has version {manifest['version']}, not {project.version()}")
    del manifest["scripts"], manifest["devDependencies"]
    manifest["bin"] = {"tenure": "bin/tenure"}
    manifest["optionalDependencies"] = {name(bundle.platform): project.version() for bundle in bundles}
    files = {
        "bin/tenure": File((HERE / "npm-command.sh").read_bytes(), 0o755),
        "LICENSE": File.read(ROOT / "LICENSE"),
        "README.md": File.read((ROOT / pypi.settings()["readme"]).with_name("node.md")),
    }
    pack(manifest, {**files, **under("lib", library())}, out)
    for bundle in bundles:
        write_binary(bundle, out)


def library() -> Files:
    if not (SDK / "node_modules/.bin/tsc").exists():
        run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel", "error", cwd=SDK)
    shutil.rmtree(SDK / "lib", ignore_errors=True)
    run("npm", "run", "--silent", "build", cwd=SDK)
    return read_tree(SDK / "lib")


def write_binary(bundle: Bundle, out: Path) -> None:
    platform, program = bundle.platform, f"bin/{bundle.platform.program}"
    manifest = {
        "name": name(platform),
        "version": project.version(),
        "description": f"The tenure binary for {platform.name}. The package tenure installs it.",
        "license": bundle.notices.licence,
        "os": [platform.node_system],
        "cpu": [platform.cpu],
        "bin": {"tenure": program},
        # Yarn would leave it in a zip file, where it cannot be run.
        "preferUnplugged": True,
    }
    pack(manifest, {program: bundle.binary, **bundle.licences}, out)


def pack(manifest: dict[str, Any], files: Files, out: Path) -> None:
    if project.repository():
        manifest["repository"] = {"type": "git", "url": f"git+{project.repository()}.git"}
    files = {"package.json": File.of(json.dumps(manifest, indent=2) + "\n"), **files}
    stem = manifest["name"].lstrip("@").replace("/", "-")
    out.mkdir(exist_ok=True)
    (out / f"{stem}-{project.version()}.tgz").write_bytes(as_gzip(as_tar(under("package", files))))
