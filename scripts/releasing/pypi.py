"""A wheel for each platform, and the sdist. maturin would compile a binary of its own, so it is not used here."""

import base64
import hashlib
from pathlib import Path
from typing import Any

import tomllib

from . import project
from .bundle import Bundle
from .files import File, as_gzip, as_tar, as_zip, under
from .project import ROOT

# Beside the crates, Cargo wants the files that their manifests name.
SDIST = ["pyproject.toml", "Cargo.*", "LICENSE", "README.md", "crates", "sdk/python", "*.rs", ":!fuzz"]


def settings() -> Any:
    return tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def metadata(licence: str, *fields: str) -> File:
    given = settings()
    lines = [
        "Metadata-Version: 2.4",
        f"Name: {given['name']}",
        f"Version: {project.version()}",
        f"Summary: {given['description']}",
        f"Requires-Python: {given['requires-python']}",
        *(f"Classifier: {classifier}" for classifier in given["classifiers"]),
        *([f"Project-URL: Repository, {project.repository()}"] if project.repository() else []),
        f"License-Expression: {licence}",
        *fields,
        "Description-Content-Type: text/markdown",
    ]
    return File.of("\n".join(lines) + "\n\n" + (ROOT / given["readme"]).read_text())


def write_wheel(bundle: Bundle, out: Path) -> None:
    name, tags = f"tenure-{project.version()}", bundle.platform.wheel_tags
    info = f"{name}.dist-info"
    files = {each.removeprefix("sdk/python/"): File.read(ROOT / each) for each in project.sources("sdk/python/tenure")}
    files[f"{name}.data/scripts/{bundle.platform.program}"] = bundle.binary
    files |= under(f"{info}/licenses", bundle.licences)
    files[f"{info}/METADATA"] = metadata(bundle.notices.licence, *(f"License-File: {each}" for each in bundle.licences))
    head = "Wheel-Version: 1.0\nGenerator: tenure\nRoot-Is-Purelib: false\n"
    files[f"{info}/WHEEL"] = File.of(head + "".join(f"Tag: py3-none-{tag}\n" for tag in tags))
    record = [f"{path},sha256={digest(file)},{len(file.data)}\n" for path, file in files.items()]
    files[f"{info}/RECORD"] = File.of("".join(record) + f"{info}/RECORD,,\n")
    (out / f"{name}-py3-none-{'.'.join(tags)}.whl").write_bytes(as_zip(files))


def digest(file: File) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(file.data).digest()).decode().rstrip("=")


def write_sdist(out: Path) -> None:
    name = f"tenure-{project.version()}"
    files = {each: File.read(ROOT / each) for each in project.sources(*SDIST, settings()["readme"])}
    # The wheels hold more than this source, and so name more licences.
    varying = ["Dynamic: License-Expression", "Dynamic: License-File"]
    files["PKG-INFO"] = metadata(settings()["license"], "License-File: LICENSE", *varying)
    (out / f"{name}.tar.gz").write_bytes(as_gzip(as_tar(under(name, files))))
