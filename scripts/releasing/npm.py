"""The package `tenure`, which has the library, and a package `@tenure/SYSTEM-CPU` for each platform's binary.

Both kinds offer the command `tenure`. In a project npm links the first by name, and that is the binary itself. A global
install sees only the library's, which is a shell script that replaces itself with the binary.
"""

import functools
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
    manifest = library_manifest() | {"bin": {"tenure": "bin/tenure"}}
    manifest["optionalDependencies"] = {name(bundle.platform): project.version() for bundle in bundles}
    pack(manifest, {"bin/tenure": File((HERE / "npm-command.sh").read_bytes(), 0o755), **library()}, out)
    for bundle in bundles:
        write_binary(bundle, out)


def write_whole(bundle: Bundle, out: Path) -> None:
    """The library and one platform's binary in one package, which is for installing from a file."""
    fields, files = binary(bundle)
    pack(library_manifest() | fields, {**library(), **files}, out)


def library_manifest() -> dict[str, Any]:
    manifest: dict[str, Any] = json.loads((SDK / "package.json").read_text())
    if manifest["version"] != project.version():
        raise ReleaseError(f"sdk/node/package.json has version {manifest['version']}, not {project.version()}")
    del manifest["scripts"], manifest["devDependencies"]
    return manifest


@functools.cache
def library() -> Files:
    if not (SDK / "node_modules/.bin/tsc").exists():
        run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel", "error", cwd=SDK)
    shutil.rmtree(SDK / "lib", ignore_errors=True)
    run("npm", "run", "--silent", "build", cwd=SDK)
    readme = File.read((ROOT / pypi.settings()["readme"]).with_name("node.md"))
    return {"LICENSE": File.read(ROOT / "LICENSE"), "README.md": readme, **under("lib", read_tree(SDK / "lib"))}


def binary(bundle: Bundle) -> tuple[dict[str, Any], Files]:
    """What the manifest of a package with a binary must say, and the files."""
    platform, program = bundle.platform, f"bin/{bundle.platform.program}"
    fields = {
        "license": bundle.notices.licence,
        "os": [platform.node_system],
        "cpu": [platform.cpu],
        "bin": {"tenure": program},
        # Yarn would leave it in a zip file, where it cannot be run.
        "preferUnplugged": True,
    }
    return fields, {program: bundle.binary, **bundle.licences}


def write_binary(bundle: Bundle, out: Path) -> None:
    fields, files = binary(bundle)
    description = f"The tenure binary for {bundle.platform.name}. The package tenure installs it."
    pack(
        {"name": name(bundle.platform), "version": project.version(), "description": description, **fields}, files, out
    )


def pack(manifest: dict[str, Any], files: Files, out: Path) -> None:
    if project.repository():
        manifest["repository"] = {"type": "git", "url": f"git+{project.repository()}.git"}
    files = {"package.json": File.of(json.dumps(manifest, indent=2) + "\n"), **files}
    stem = manifest["name"].lstrip("@").replace("/", "-")
    out.mkdir(exist_ok=True)
    (out / f"{stem}-{project.version()}.tgz").write_bytes(as_gzip(as_tar(under("package", files))))
