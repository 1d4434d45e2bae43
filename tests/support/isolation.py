"""Runs a function in PID, mount and network namespaces of its own.

    caller ── creator ── reaper (PID 1) ── the function (PID 2)

When the reaper exits the kernel kills everything else in there, so a test cannot leak a process, and a fault in tenure
cannot signal one outside.
"""

import ctypes
import fcntl
import os
import pickle
import resource
import signal
import socket
import struct
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, TypeVar

T = TypeVar("T")

BIN = Path("/tmp/bin")
SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin:/usr/local/bin"

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET = 0x20000, 0x10000000, 0x20000000, 0x40000000
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x40000
PR_SET_PDEATHSIG = 1
SIOCGIFFLAGS, SIOCSIFFLAGS, IFF_UP = 0x8913, 0x8914, 0x1

_libc = ctypes.CDLL(None, use_errno=True)


class IsolationError(Exception):
    """The function gave no answer."""


@dataclass(frozen=True)
class User:
    """Who runs the programs of a test."""

    uid: int
    gid: int

    @staticmethod
    def for_this_process() -> "User":
        if os.geteuid() != 0:
            return User(os.geteuid(), os.getegid())
        # Limits on processes and inotify count per user, across namespaces, so parallel tests must not share one.
        number = 40000 + os.getpid() % 20000
        return User(number, number)

    def become(self) -> None:
        if os.geteuid() == 0:
            os.setgroups([])
            os.setgid(self.gid)
            os.setuid(self.uid)


def _check(status: int, what: str) -> None:
    if status != 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def mount(source: str, target: str | Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    source_, target_, kind_, options_ = map(os.fsencode, (source, target, kind, options))
    _check(_libc.mount(source_, target_, kind_, ctypes.c_ulong(flags), options_), f"mount {target}")


def _unshare() -> None:
    uid, gid = os.geteuid(), os.getegid()
    flags = CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | (CLONE_NEWUSER if uid else 0)
    _check(_libc.unshare(flags), "unshare")
    if uid:
        # The ids stay as they are: the test keeps its new capabilities, and each program loses them at exec.
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")


def _furnish(programs: Path) -> None:
    mount("none", "/", flags=MS_REC | MS_PRIVATE)
    mount("proc", "/proc", "proc")
    # The checkout and Python may lie under the /tmp that is about to be covered.
    needed = {Path(sys.prefix).resolve(), Path(sys.base_prefix).resolve(), Path(__file__).resolve().parents[2]}
    binds = {BIN: programs} | {path: path for path in sorted(needed) if path.is_relative_to("/tmp")}
    sources = {target: os.open(source, os.O_PATH) for target, source in binds.items()}
    for directory in ("/tmp", "/dev/shm"):
        mount("tmpfs", directory, "tmpfs", options="mode=1777")
    for target, source in sources.items():
        target.mkdir(parents=True, exist_ok=True)
        mount(f"/proc/self/fd/{source}", target, flags=MS_BIND | MS_REC)
        os.close(source)
    with socket.socket() as any_socket:
        # gVisor's loopback is up from the start, and cannot be set so.
        _, flags = struct.unpack("16sh22x", fcntl.ioctl(any_socket, SIOCGIFFLAGS, struct.pack("16s24x", b"lo")))
        if not flags & IFF_UP:
            fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", IFF_UP))


def _forget_the_callers_habits() -> None:
    """A suite that is started by `nohup` or `&` has ignored signals, which every program would inherit."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _, hard = resource.getrlimit(resource.RLIMIT_RSS)
    resource.setrlimit(resource.RLIMIT_RSS, (hard, hard))  # the mark, if the suite itself runs in a job


def call_isolated(function: Callable[[], T], programs: Path, seconds: int) -> T:
    """Returns the function's value. `programs` appears as BIN. After `seconds` everything in there is killed."""
    with tempfile.TemporaryFile() as answer:

        def reply(value: object) -> NoReturn:
            pickle.dump(value, answer)
            answer.flush()
            os._exit(0)

        def fork(body: Callable[[], object]) -> int:
            if pid := os.fork():
                return pid
            try:
                _libc.prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
                body()
            except BaseException:
                reply(IsolationError(traceback.format_exc()))
            os._exit(0)

        def creator() -> None:
            _unshare()
            os.waitpid(fork(reaper), 0)

        def reaper() -> None:
            os.setsid()
            _forget_the_callers_habits()
            _furnish(programs)
            body = fork(lambda: reply(function()))
            signal.signal(signal.SIGALRM, lambda *_: reply(IsolationError(f"killed after {seconds}s")))
            signal.alarm(seconds)
            while os.wait()[0] != body:
                pass

        os.waitpid(fork(creator), 0)
        answer.seek(0)
        data = answer.read()
    value: T | IsolationError = pickle.loads(data) if data else IsolationError("the test's process was killed")
    if isinstance(value, IsolationError):
        raise value
    return value
