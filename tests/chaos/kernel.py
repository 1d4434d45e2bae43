"""What the kernel says about processes, and the only way in which the harness signals one."""

import contextlib
import fcntl
import os
import select
import signal
import struct
from dataclasses import dataclass

PIDFD_GET_INFO, PIDFD_INFO_EXIT = 0xC040FF0B, 8
NOTIFY_RECEIVE, NOTIFY_SEND, NOTIFY_CONTINUE = 0xC0502100, 0xC0182101, 1
PIDFD_OPEN = 434


def read(pid: int, name: str) -> bytes:
    """Nothing, for a process that has gone."""
    try:
        file = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
        try:
            return os.read(file, 4096)
        finally:
            os.close(file)
    except (FileNotFoundError, ProcessLookupError):
        return b""


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


@dataclass(eq=False)
class Pinned:
    pid: int
    pidfd: int

    def is_alive(self) -> bool:
        poll = select.poll()
        poll.register(self.pidfd, select.POLLIN)
        return not poll.poll(0)

    def send(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.pidfd, number)

    def holds_a_whole_pipe(self) -> bool:
        with contextlib.suppress(OSError):
            links = {fd: os.readlink(f"/proc/{self.pid}/fd/{fd}") for fd in os.listdir(f"/proc/{self.pid}/fd")}
            pipes = [link for fd, link in links.items() if int(fd) > 2 and link.startswith("pipe:")]
            return len(set(pipes)) < len(pipes)
        return False

    def status(self) -> int | None:
        """Its exit code, or minus the signal, once anybody has reaped it. Needs Linux 6.15."""
        info = bytearray(struct.pack("Q56x", PIDFD_INFO_EXIT))
        fcntl.ioctl(self.pidfd, PIDFD_GET_INFO, info)
        mask, status = struct.unpack("Q52xi", info)
        return os.waitstatus_to_exitcode(status) if mask & PIDFD_INFO_EXIT else None


def tells_exit_statuses() -> bool:
    child = os.posix_spawn("/bin/false", ["false"], {})
    pinned = Pinned(child, os.pidfd_open(child))
    os.waitpid(child, 0)
    try:
        return pinned.status() == 1
    except OSError:
        return False
    finally:
        os.close(pinned.pidfd)


@dataclass(eq=False)
class Staff(Pinned):
    """One of tenure's own processes."""

    name: str
    parent: int
    front: int  # the node that it was forked from, by the environment that it inherited


def find_staff() -> list[Staff]:
    """The caller closes the pidfds."""
    found: dict[int, Staff] = {}
    queue = pids()
    for pid in queue:
        if pid in found or not read(pid, "comm").startswith(b"tenure"):
            continue
        try:
            pinned = Pinned(pid, os.pidfd_open(pid))
        except OSError:
            continue
        head, _, tail = read(pid, "stat").rpartition(b") ")
        _, is_tagged, tag = read(pid, "environ").partition(b"CHAOS_FRONT=")
        name = head.partition(b"(")[2].decode()
        if is_tagged and name.startswith("tenure") and pinned.is_alive():
            found[pid] = Staff(pid, pinned.pidfd, name, int(tail.split()[1]), int(tag.partition(b"\0")[0]))
            queue.append(found[pid].parent)  # its role is told by its parent, who may have been born during this look
        else:
            os.close(pinned.pidfd)
    return list(found.values())


@dataclass
class Step:
    """A system call that is waiting in a trap."""

    trap: int
    id: int
    pid: int
    call: int
    argument: int

    @staticmethod
    def take(trap: int) -> "Step | None":
        notice = bytearray(80)
        try:
            fcntl.ioctl(trap, NOTIFY_RECEIVE, notice)
        except FileNotFoundError:  # a signal got it out
            return None
        return Step(trap, *struct.unpack_from("QI4xi12xQ", notice))

    def release(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            fcntl.ioctl(self.trap, NOTIFY_SEND, struct.pack("QqiI", self.id, 0, 0, NOTIFY_CONTINUE))
