"""The two source archives that glibc's licence asks for."""

import lzma
import tempfile
from pathlib import Path

from . import debian, project
from .files import File, as_tar, read_tree, under
from .project import ROOT, run

VENDORED = '[source.crates-io]\nreplace-with = "vendored"\n\n[source.vendored]\ndirectory = "vendor"\n'


def name() -> str:
    return f"source-of-tenure-{project.version()}.tar.xz"


def glibc_name(version: str) -> str:
    # GitHub renames a file that has a plus sign.
    return f"source-of-glibc-{version.replace('+', '.')}.tar"


def write(out: Path) -> None:
    (out / glibc_name(debian.glibc_version())).write_bytes(as_tar(read_tree(debian.glibc() / "source")))
    files = {each: File.read(ROOT / each) for each in project.sources()}
    files[".cargo/config.toml"] = File.of(VENDORED)
    with tempfile.TemporaryDirectory() as vendor:
        run("cargo", "vendor", "--quiet", "--locked", vendor)
        files |= under("vendor", read_tree(Path(vendor)))
    (out / name()).write_bytes(lzma.compress(as_tar(under(f"tenure-{project.version()}", files)), preset=1))
