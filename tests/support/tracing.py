"""Holding a process between two of its system calls."""

import ctypes
import os
from pathlib import Path

_DETACH, _SYSCALL, _SEIZE, _INTERRUPT = 17, 24, 0x4206, 0x4207
_ptrace = ctypes.CDLL(None).ptrace


def seize(pid: int) -> None:
    assert (_ptrace(_SEIZE, pid, None, None), _ptrace(_INTERRUPT, pid, None, None)) == (0, 0)
    os.waitpid(pid, 0)


def step(pid: int) -> tuple[int, ...]:
    """To the next beginning or end of a system call. Gives its number and first two arguments."""
    _ptrace(_SYSCALL, pid, None, None)
    os.waitpid(pid, 0)
    return tuple(int(field, 0) for field in Path(f"/proc/{pid}/syscall").read_text().split()[:3])


def release(pid: int) -> None:
    _ptrace(_DETACH, pid, None, None)
