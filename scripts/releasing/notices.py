"""Writes NOTICES.txt: everything that is linked into a platform's binary, with its licence."""

import functools
import html
import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import build, debian, project, sources
from .platforms import Platform, this_machine
from .project import HERE, ROOT, ReleaseError, run

LICENCE_FILE = re.compile(r"(licen[cs]e|copying|copyright|notice|unlicense)(?!.*\.(rs|py|sh|toml)$)", re.IGNORECASE)
# Its exception lets the whole have any licence, so it is not among the binary's.
GCC_LICENCE = "GPL-3.0-or-later WITH GCC-exception-3.1"
# Where a crate offers a choice, we take the first of these that it offers.
PREFERRED = ["MIT", "Apache-2.0"]


@dataclass(frozen=True)
class Part:
    name: str
    licence: str
    texts: list[str]


@dataclass(frozen=True)
class Notices:
    text: str
    # An SPDX expression for the whole binary.
    licence: str


def notices(platform: Platform) -> Notices:
    rust = Path(run("rustc", "--print", "sysroot").strip()) if platform == this_machine() else build.toolchain()
    own = Part(f"tenure {project.version()}", "MIT", [(ROOT / "LICENSE").read_text()])
    parts = [own, *runtime(platform, rust), *standard_library(rust), *crates(platform, rust)]
    names = {name for part in parts for name in chosen(part.licence)} - {"MIT", GCC_LICENCE}
    licence = " AND ".join(["MIT", *sorted(names)])

    lines = [f"tenure {project.version()} for {platform.target} is made of the parts below.", f"Together: {licence}"]
    first_with: dict[str, str] = {}
    for part in parts:
        lines += ["", "=" * 80, f"{part.name}: {part.licence}"]
        for text in part.texts:
            words = " ".join(text.split())
            lines += ["", f"(The same text as under {first_with[words]}.)" if words in first_with else text.strip("\n")]
            first_with.setdefault(words, part.name)
    return Notices("\n".join(lines) + "\n", licence)


def chosen(expression: str) -> list[str]:
    """The licences that must all be kept to, once each choice has been made."""
    names = []
    for term in re.split(r" AND (?![^(]*\))", expression.replace("/", " OR ")):
        options = term.strip("()").split(" OR ")
        if "(" in term.strip("()") or (len(options) > 1 and " AND " in term):
            raise ReleaseError(f"cannot choose a licence from {expression}")
        names.append(next((name for name in PREFERRED if name in options), options[0]))
    return names


def standard_text(name: str, rust: Path) -> str:
    path = rust / f"share/doc/rust/licenses/{name}.txt"
    if not path.exists():
        raise ReleaseError(f"no text for the licence {name}: {path} does not exist")
    return path.read_text()


def runtime(platform: Platform, rust: Path) -> list[Part]:
    """What the linker adds."""
    if platform.system == "macos":
        if platform == this_machine():
            return []
        (licence,) = build.zig().parent.glob("lib/python*/site-packages/ziglang/LICENSE")
        return [Part(f"Zig's compiler runtime {build.ZIG}", "MIT", [licence.read_text()])]

    texts = [standard_text(name, rust) for name in ("GCC-exception-3.1", "GPL-3.0-or-later")]
    gcc = Part("GCC's runtime library", GCC_LICENCE, texts)
    if platform.system == "windows":
        # Most of it is in the public domain. Its notice has the terms of the rest.
        terms = Path("/usr/share/doc/mingw-w64-common/copyright").read_text()
        return [Part("The mingw-w64 runtime", "ZPL-2.1", [terms]), gcc]

    from_debian = Path("/usr/share/doc/libc6-dev/copyright")
    version = debian.glibc_version() if shutil.which("dpkg-query") else run("getconf", "GNU_LIBC_VERSION").split()[1]
    notice = (HERE / "glibc-notice.txt").read_text()
    notice = notice.format(
        glibc=version,
        glibc_source=sources.glibc_name(version),
        source=sources.name(),
        version=project.version(),
        rust=project.manifest()["rust_version"],
        where=f", at {project.repository()}/releases/tag/v{project.version()}" if project.repository() else "",
    )
    texts = [notice, *(path.read_text() for path in (HERE / "LGPL-2.1.txt", from_debian) if path.exists())]
    return [Part(f"The GNU C Library {version}", "LGPL-2.1-or-later", texts), gcc]


@functools.cache
def standard_library(rust: Path) -> list[Part]:
    """From the notices that come with Rust. Those of the library leave out some of its crates, so both are read."""
    own, whole = ((rust / f"share/doc/rust/COPYRIGHT{kind}.html").read_text() for kind in ("-library", ""))
    summary = re.sub(r"<[^>]*>", "", own[own.index('<h2 id="short-version">') : own.index('<h2 id="out-of-tree')])
    texts = [re.sub(r"\s*\n\s*", "\n", html.unescape(summary))]
    texts += [standard_text(name, rust) for name in ("MIT", "Apache-2.0", "LLVM-exception", "Unicode-3.0")]
    version = run(rust / "bin/rustc", "--version").split()[1]
    # The exception is that of compiler-builtins.
    licence = "(MIT OR Apache-2.0) AND Unicode-3.0 AND Apache-2.0 WITH LLVM-exception"
    parts = {"std": Part(f"Rust's standard library {version}", licence, texts)}

    linked = {path.name[3:].split("-")[0] for path in rust.glob("lib/rustlib/*/lib/lib*.rlib")}
    for section in (whole + own).split("<h3>")[1:]:
        heading = re.match(r"\S+ ([\w-]+?)-\d+\.\d", section)
        if heading and heading[1].replace("-", "_") in linked:
            licence = re.findall(r"<b>License:</b> (.*?)</p>", section)[0]
            texts = [html.unescape(text) for text in re.findall(r"<pre>(.*?)</pre>", section, re.DOTALL)]
            parts[heading[1]] = Part(f"{heading[1]}, in Rust's standard library", licence, texts)
    return list(parts.values())


def crates(platform: Platform, rust: Path) -> list[Part]:
    """Macros and build scripts are left out, since they are not in the binary."""
    which = ["--package", "tenure-cli", "--target", platform.target, "--edges", "normal,no-proc-macro"]
    tree = run("cargo", "tree", "--locked", *which, "--prefix", "none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = run("cargo", "metadata", "--locked", "--format-version", "1", "--filter-platform", platform.target)
    others = [each for each in json.loads(metadata)["packages"] if each["source"]]
    return [crate(each, rust) for each in others if (each["name"], f"v{each['version']}") in linked]


def crate(package: Any, rust: Path) -> Part:
    name, licence = f"{package['name']} {package['version']}", package["license"]
    if not licence:
        raise ReleaseError(f"the crate {name} declares no licence")
    files = sorted(Path(package["manifest_path"]).parent.rglob("*"))
    texts = [path.read_text(errors="replace") for path in files if LICENCE_FILE.match(path.name) and path.is_file()]
    if not texts:
        texts = [f"By {', '.join(package['authors']) or 'the authors of ' + package['name']}."]
        texts += [standard_text(each, rust) for each in chosen(licence)]
    return Part(name, licence, texts)
