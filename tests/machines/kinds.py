"""Machines that lack something, each made with a seccomp filter or a mount."""

import contextlib
import errno
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import Box, freeze
from support.isolation import MS_BIND, MS_RDONLY, MS_REMOUNT, mount

ERRORS = ["EPERM", "ENOSYS"]


@dataclass(frozen=True)
class Machine:
    name: str
    lacks: str
    """The checks of `doctor` that must fail there. What the tests expect follows from these alone."""
    prefix: str = ""
    prepare: Callable[[Box], None] = lambda _: None

    def has(self, check: str) -> bool:
        return check not in self.lacks.split()

    def enter(self, box: Box) -> None:
        """From now on, `box.tenure` and its kin run there."""
        scope = Path("/proc/sys/kernel/yama/ptrace_scope")
        if "sabotage" in self.prefix and scope.exists() and int(scope.read_text()):
            pytest.skip("needs kernel.yama.ptrace_scope=0")
        self.prepare(box)
        wrapper = box.write(
            box.mkdir("/tmp/machine") / "tenure", f'#!/bin/sh\nexec {self.prefix} /tmp/bin/tenure "$@"\n'
        )
        wrapper.chmod(0o755)
        box.env["PATH"] = f"{wrapper.parent}:{box.env['PATH']}"


def small_disk(box: Box) -> None:
    """Puts the state directory on a disk of its own, and uses it once."""
    mount("tmpfs", box.mkdir("/tmp/disk"), "tmpfs", options="size=1m,nr_inodes=64,mode=777")
    box.env["TENURE_HOME"] = "/tmp/disk/state"
    box.tenure("run true")
    box.await_empty()


def fill_disk() -> None:
    with contextlib.suppress(OSError), open("/tmp/disk/filler", "wb", buffering=0) as filler:
        for _ in range(1024):
            filler.write(bytes(4096))


def use_up_inodes() -> None:
    with contextlib.suppress(OSError):
        for number in range(64):
            Path(f"/tmp/disk/{number}").touch()


def full(box: Box) -> None:
    small_disk(box)
    fill_disk()


def read_only(box: Box) -> None:
    small_disk(box)
    mount("tmpfs", "/tmp/disk", flags=MS_REMOUNT | MS_RDONLY)


def hide_processes(_: Box) -> None:
    mount("proc", "/proc", "proc", options="hidepid=2")


def never_reap(_: Box) -> None:
    """PID 1 runs again when the test's process has gone."""
    freeze(1)


def cover_proc(box: Box) -> None:
    mount(str(box.mkdir("/tmp/nothing")), "/proc", flags=MS_BIND)


def no_children_file(error: int = errno.ENOENT) -> str:
    return f"sabotage --call openat --target '/proc/*/children' --error {error} --"


def refusing(feature: str, lacks: str) -> list[Machine]:
    return [Machine(f"no-{feature}-{error}", lacks, f"without {feature} {error}") for error in ERRORS]


EVERY_FILTER = " ".join(f"without {feature} ENOSYS" for feature in ("pidfds", "sockets", "inotify", "prlimit"))

USABLE = [
    Machine("sound", ""),
    *refusing("pidfds", "pidfd"),
    *refusing("pidfd-signals", "pidfd"),
    *refusing("sockets", "sockets"),
    *refusing("inotify", "inotify"),
    *refusing("prlimit", "recovery"),
    Machine("no-children-ENOENT", "children", no_children_file()),
    Machine("no-children-EPERM", "children", no_children_file(errno.EPERM)),
    Machine("hidepid", "visibility", prepare=hide_processes),
    Machine("never-reaps", "", prepare=never_reap),
    Machine("read-only-state", "state", prepare=read_only),
    Machine("full-state", "state", prepare=full),
    Machine(
        "all-at-once", "pidfd sockets inotify recovery children", f"{no_children_file()} {EVERY_FILTER}", never_reap
    ),
]
