"""Writes tar and zip files that depend only on what is in them."""

import gzip
import io
import stat
import tarfile
import time
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

# Tools that compare times take 1970 for "missing", and zip cannot say it.
MOMENT = 1_700_000_000


@dataclass(frozen=True)
class File:
    data: bytes
    mode: int = 0o644

    @staticmethod
    def read(path: Path) -> "File":
        return File(path.read_bytes(), 0o755 if path.stat().st_mode & stat.S_IXUSR else 0o644)

    @staticmethod
    def of(text: str) -> "File":
        return File(text.encode())


Files = Mapping[str, File]


def read_tree(directory: Path) -> Files:
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): File.read(path) for path in paths}


def under(directory: str, files: Files) -> Files:
    return {f"{directory}/{name}": file for name, file in files.items()}


def as_tar(files: Files) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, file in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.mtime = len(file.data), file.mode, MOMENT
            archive.addfile(member, io.BytesIO(file.data))
    return out.getvalue()


def as_gzip(data: bytes) -> bytes:
    return gzip.compress(data, compresslevel=6, mtime=0)


def as_zip(files: Files) -> bytes:
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, file in files.items():
            member = zipfile.ZipInfo(name, time.gmtime(MOMENT)[:6])
            member.external_attr = (stat.S_IFREG | file.mode) << 16
            archive.writestr(member, file.data, zipfile.ZIP_DEFLATED)
    return out.getvalue()
