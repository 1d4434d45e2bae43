"""What a release takes from Debian: cross compilers, and glibc as a library and as source."""

import functools
import os
import re
import shutil
import tempfile
from pathlib import Path

from .project import CACHE, ReleaseError, run


def install(program: str, *packages: str) -> None:
    """Installs the packages, unless the program is there."""
    if not shutil.which(program):
        as_root = ["sudo"] if os.geteuid() != 0 else []
        run(*as_root, "apt-get", "update", "-qq")
        quietly = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-y", "-qq"]
        run(*as_root, *quietly, "--no-install-recommends", *packages)


@functools.cache
def glibc_version() -> str:
    """Both Linux binaries link the version that this machine has, so that one source serves both."""
    return run("dpkg-query", "--show", "--showformat=${source:Version}\n", "libc6-dev").split()[0]


def glibc() -> Path:
    """A directory with that version's source package in `source`, and its libraries for arm64 in `arm64`."""
    place = CACHE / f"glibc-{glibc_version()}"
    if not (place / ".whole").exists():
        shutil.rmtree(place, ignore_errors=True)
        (place / "source").mkdir(parents=True)
        with tempfile.TemporaryDirectory() as name:
            work = Path(name)
            apt = private_apt(work)
            try:
                run(*apt, "source", "--download-only", f"glibc={glibc_version()}", cwd=place / "source")
                run(*apt, "download", f"libc6-dev:arm64={glibc_version()}", cwd=work)
            except ReleaseError as error:
                raise ReleaseError(f"cannot fetch glibc {glibc_version()}: upgrade libc6-dev, and try again") from error
            run("dpkg", "--extract", *work.glob("*.deb"), work / "unpacked")
            shutil.move(work / "unpacked/usr/lib/aarch64-linux-gnu", place / "arm64")
        # This linker script names its two parts by where they would be installed.
        if (libm := place / "arm64/libm.a").read_bytes().startswith(b"/*"):
            libm.write_text(libm.read_text().replace("/usr/lib/aarch64-linux-gnu/", ""))
        (place / ".whole").touch()
    return place


def private_apt(work: Path) -> list[str]:
    """An apt-get that knows this machine's mirrors, with sources and arm64 too, and changes nothing outside `work`."""
    for name in ("lists/partial", "cache", "parts"):
        (work / name).mkdir(parents=True)
    for path in [*Path("/etc/apt").glob("sources.list"), *Path("/etc/apt/sources.list.d").glob("debian.sources")]:
        text = re.sub(r"(?m)^Types: .*", "Types: deb deb-src", path.read_text())
        (work / "parts" / path.name).write_text(re.sub(r"(?m)^deb (.*)", r"deb \1\ndeb-src \1", text))
    settings = [
        "APT::Sandbox::User=root",
        "APT::Architectures::=amd64",
        "APT::Architectures::=arm64",
        "Dir::Etc::sourcelist=-",
        f"Dir::Etc::sourceparts={work}/parts",
        f"Dir::State::lists={work}/lists",
        f"Dir::Cache={work}/cache",
    ]
    apt = ["apt-get", "-qq", *(f"--option={setting}" for setting in settings)]
    run(*apt, "update")
    return apt
