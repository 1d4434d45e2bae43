"""A subtree of the machine's version 2 cgroups, made for one test and delegated to its user."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support.box import Box
from support.waiting import until

CONTROLLERS = {"cpu", "memory", "pids"}


def below(top: Path) -> list[Path]:
    """Each cgroup after its own."""
    return [Path(path) for path, _, _ in os.walk(top, topdown=False)][:-1]


def has_flag(cgroup: Path, flag: str) -> bool:
    return f"{flag} 1" in (cgroup / "cgroup.events").read_text()


def pids(cgroup: Path) -> set[int]:
    return set(map(int, (cgroup / "cgroup.procs").read_text().split()))


class Cgroups:
    """Every program of the box starts in `home`. `jobs` is empty, for `--cgroup-parent`."""

    def __init__(self, box: Box, top: Path) -> None:
        self.top, self._user = top, box.user
        self._delegate(top)
        self._made: list[Path] = []
        self.home, self.jobs = self.make("home"), self.make("jobs")
        box.before_every_exec = self.enter(self.home)

    def _delegate(self, cgroup: Path) -> None:
        for path in (cgroup, cgroup / "cgroup.procs", cgroup / "cgroup.subtree_control"):
            os.chown(path, self._user.uid, self._user.gid)

    def make(self, name: str) -> Path:
        (self.top / name).mkdir()
        self._delegate(self.top / name)
        self._made.append(self.top / name)
        return self.top / name

    def enter(self, cgroup: Path) -> Callable[[], object]:
        """For `before_exec`. The file is opened now, as root."""
        procs = os.open(cgroup / "cgroup.procs", os.O_WRONLY)
        return lambda: os.write(procs, b"0")

    def of(self, pid: int) -> Path:
        return next(cgroup for cgroup in below(self.top) if pid in pids(cgroup))

    def left(self) -> list[Path]:
        """The cgroups that the test did not make."""
        return [cgroup for cgroup in below(self.top) if cgroup not in self._made]

    def need_controllers(self) -> None:
        if missing := CONTROLLERS - set((self.top / "cgroup.controllers").read_text().split()):
            pytest.skip(f"needs the cgroup v2 controllers {', '.join(sorted(missing))}: use scripts/guest")
        (self.top / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in CONTROLLERS))


@contextmanager
def subtree(box: Box) -> Iterator[Cgroups]:
    mounts = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines() if " cgroup2 " in line]
    if os.geteuid() != 0 or not mounts or not os.access(mounts[0], os.W_OK):
        pytest.skip("needs root and a writable cgroup v2: use scripts/guest")
    top = Path(mounts[0]) / f"test-{secrets.token_hex(6)}"
    top.mkdir()
    try:
        if not (top / "cgroup.kill").exists():
            pytest.skip("needs cgroup.kill, of Linux 5.14")
        yield Cgroups(box, top)
    finally:
        with suppress(FileNotFoundError):
            (top / "cgroup.kill").write_text("1")
            until(lambda: not has_flag(top, "populated"), "the test's cgroups to be empty")
        for cgroup in (*below(top), top):
            cgroup.rmdir()
