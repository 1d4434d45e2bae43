"""The platforms that a release is for, and what each packaging system calls them."""

import platform
from dataclasses import dataclass


@dataclass(frozen=True)
class Platform:
    name: str
    target: str
    wheel_tags: tuple[str, ...]

    @property
    def system(self) -> str:
        return self.name.split("-")[0]

    @property
    def cpu(self) -> str:
        """As Node calls it."""
        return self.name.split("-")[1]

    @property
    def debian_cpu(self) -> str:
        """Container images use this name too."""
        return "amd64" if self.cpu == "x64" else self.cpu

    @property
    def node_system(self) -> str:
        return {"linux": "linux", "macos": "darwin", "windows": "win32"}[self.system]

    @property
    def program(self) -> str:
        return "tenure.exe" if self.system == "windows" else "tenure"


# A static binary needs no C library, so one wheel serves glibc and musl.
PLATFORMS = {
    each.name: each
    for each in (
        Platform("linux-x64", "x86_64-unknown-linux-gnu", ("manylinux_2_17_x86_64", "musllinux_1_1_x86_64")),
        Platform("linux-arm64", "aarch64-unknown-linux-gnu", ("manylinux_2_17_aarch64", "musllinux_1_1_aarch64")),
        Platform("macos-arm64", "aarch64-apple-darwin", ("macosx_13_0_arm64",)),
        Platform("macos-x64", "x86_64-apple-darwin", ("macosx_13_0_x86_64",)),
        Platform("windows-x64", "x86_64-pc-windows-gnu", ("win_amd64",)),
    )
}


def this_machine() -> Platform | None:
    system = {"Darwin": "macos"}.get(platform.system(), platform.system().lower())
    cpu = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64", "arm64": "arm64"}.get(platform.machine().lower())
    return PLATFORMS.get(f"{system}-{cpu}")
