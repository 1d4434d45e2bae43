"""Compiles and links the binary for each platform."""

import os
import shutil
import sys
from pathlib import Path

from . import debian
from .platforms import Platform, this_machine
from .project import CACHE, ROOT, TARGET, run

ZIG, ZIGBUILD = "0.15.2", "0.24.0"
QUICK = [
    "--no-default-features",
    "--config=profile.dev.package.tenure-cli.strip=true",
    # With no optimisation at all, an emulated keeper takes seconds to end a large job.
    "--config=profile.dev.package.tenure-os.opt-level=1",
    "--config=profile.dev.package.tenure-keeper.opt-level=1",
]


def toolchain() -> Path:
    """The Rust that builds for other platforms than this machine's."""
    return Path(run(ROOT / "scripts/toolchain").strip())


def zig() -> Path:
    """A directory of programs with zig, which has macOS's headers and the list of its symbols."""
    place = CACHE / f"zig-{ZIG}"
    if not (place / ".whole").exists():
        run(sys.executable, "-m", "venv", "--clear", place)
        packages = [f"ziglang=={ZIG}", f"cargo-zigbuild=={ZIGBUILD}"]
        run(place / "bin/pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile", *packages)
        (place / ".whole").touch()
    return place / "bin"


def build(platform: Platform, quick: bool) -> Path:
    """Returns the binary. This machine's own is always the tuned one."""
    if platform == this_machine():
        run(ROOT / "scripts/dist", "binary")
        return ROOT / "dist/tenure"

    path = [str(toolchain() / "bin"), os.environ["PATH"]]
    # Apart, or this compiler and the usual one would each rebuild what the other built.
    directory = TARGET / "platforms"
    env = {"CARGO_TARGET_DIR": str(directory), "CARGO_PROFILE_DEV_DEBUG": "false", "RUSTC_BOOTSTRAP": "1"}
    command, flags = ["cargo", "build"], []
    match platform.name:
        case "linux-arm64":
            debian.install("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross")
            env["CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER"] = "aarch64-linux-gnu-gcc"
            flags = ["-Ctarget-feature=+crt-static"]
            # The cross compiler's own glibc gets no security updates, so it will do only for tests.
            if not quick:
                glibc = debian.glibc() / "arm64"
                flags += [f"-Clink-arg=-B{glibc}", f"-Lnative={glibc}"]
        case "windows-x64":
            debian.install("x86_64-w64-mingw32-gcc", "gcc-mingw-w64-x86-64-win32")
        case "macos-arm64" | "macos-x64":
            path.insert(0, str(zig()))
            command = ["cargo-zigbuild", "zigbuild"]
    # conda-forge has this version of the standard library for only one of the targets.
    if platform.name != "macos-arm64":
        command.append("-Zbuild-std=std,panic_abort")
    env |= {"PATH": os.pathsep.join(path), "CARGO_ENCODED_RUSTFLAGS": "\x1f".join(flags)}
    how = QUICK if quick else ["--release"]
    run(*command, "--locked", "--package", "tenure-cli", "--target", platform.target, *how, env=env)

    # One place for both profiles, so that other scripts can find it.
    binary = directory / platform.name / platform.program
    binary.parent.mkdir(exist_ok=True)
    binary.unlink(missing_ok=True)
    shutil.copy(directory / platform.target / ("debug" if quick else "release") / platform.program, binary)
    return binary
