"""Checks that a binary is what its packages will claim, and runs a job with it where that is possible."""

import json
import os
import shutil
import struct
import sys
import tempfile
from pathlib import Path

from . import project
from .platforms import Platform, this_machine
from .project import CACHE, ROOT, ReleaseError, run

ELF_CPUS, MAC_CPUS, PE_X64 = {62: "x64", 183: "arm64"}, {0x1000007: "x64", 0x100000C: "arm64"}, 0x8664
PT_INTERP = 3


def platform_of(image: bytes) -> str | None:
    if image.startswith(b"\x7fELF"):
        cpu, table, size, count = struct.unpack_from("<18xH12xQ14xHH", image)
        static = all(struct.unpack_from("<I", image, table + index * size)[0] != PT_INTERP for index in range(count))
        return f"linux-{ELF_CPUS.get(cpu)}" if static else None
    if image.startswith(b"\xcf\xfa\xed\xfe"):
        return f"macos-{MAC_CPUS.get(struct.unpack_from('<I', image, 4)[0])}"
    if image.startswith(b"MZ"):
        header = struct.unpack_from("<I", image, 0x3C)[0]
        return "windows-x64" if struct.unpack_from("<H", image, header + 4)[0] == PE_X64 else None
    return None


def check(platform: Platform, binary: Path) -> str:
    """Says whether it was run, and how."""
    if platform_of(binary.read_bytes()) != platform.name:
        raise ReleaseError(f"{binary} is not a {'static ' * (platform.system == 'linux')}binary for {platform.name}")
    # Short, for a socket's sake.
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        work = Path(name)
        if platform == this_machine():
            run_a_job([binary], work, "sh", "-c")
            return "run"
        if platform.name == "linux-arm64" and (emulator := qemu()):
            run_a_job([emulator, binary], work, "sh", "-c")
            return "run under qemu"
        if platform.system == "windows":
            run_a_job([*wine(work), binary], work, "cmd", "/c")
            return "run under wine"
    return "only linked"


def run_a_job(tenure: list[str | Path], work: Path, *shell: str) -> None:
    env = {"TENURE_HOME": "Z:" * (shell[0] == "cmd") + str(work / "state")}
    if (said := run(*tenure, "--version", env=env).strip()) != f"tenure {project.version()}":
        raise ReleaseError(f"{tenure[-1]} is {said}, not tenure {project.version()}")
    said = run(*tenure, "run", "--timeout", "5m", "--report", "report", "--", *shell, "echo hello", env=env, cwd=work)
    outcome = json.loads((work / "report").read_text())["outcome"]
    # On a Mac, tenure cannot prove that a job is empty.
    if (said.strip(), outcome) != ("hello", "unverified" if sys.platform == "darwin" else "empty"):
        raise ReleaseError(f"a job of {tenure[-1]} printed {said!r}, and its outcome was {outcome}")


def qemu() -> str | None:
    """That of scripts/sandboxes comes first, since Debian 12's cannot hold a job."""
    return shutil.which("qemu-aarch64", path=f"{CACHE}/emulators/usr/bin{os.pathsep}{os.environ['PATH']}")


def wine(work: Path) -> list[str | Path]:
    """The start of a command that runs a Windows program, with a registry of its own."""
    if not (CACHE / "wine/.whole").exists():
        run(ROOT / "scripts/wine", "--prepare")
    prefix = work / "wine"
    shutil.copytree(CACHE / "wine", prefix, symlinks=True, ignore=shutil.ignore_patterns("drive_c", "wineserver"))
    (prefix / "drive_c").symlink_to(CACHE / "wine/drive_c")
    settings = [f"WINEPREFIX={prefix}", "WINEDEBUG=-all", "WINEDLLOVERRIDES=mscoree=;mshtml=;winedbg.exe="]
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() != 0 else []
    alone = ["unshare", "--pid", "--net", "--mount-proc", "--kill-child", *as_user]
    return ["timeout", "--signal=KILL", "300", "env", *settings, *alone, ROOT / "scripts/wine-inside"]
