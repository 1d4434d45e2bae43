"""Runs a command where arm64 programs are executed by qemu-user, as they are under `docker --platform`.

    as_arm64.py QEMU COMMAND...

The emulator is registered in the command's own user namespace, so the machine is not changed. That takes Linux 6.7.
"""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
REGISTRY = Path("/proc/sys/fs/binfmt_misc")
# The start of a little-endian, 64-bit ELF executable for AArch64, with any ABI, and fixed or not.
MAGIC = b"\x7fELF\x02\x01\x01" + bytes(9) + b"\x02\x00\xb7\x00"
MASK = b"\xff" * 7 + b"\x00" + b"\xff" * 8 + b"\xfe\xff\xff\xff"


def enter_namespaces() -> None:
    """Every user stays who they are, which only a process that is still outside can arrange."""
    waits, goes = os.pipe()
    if (mapper := os.fork()) == 0:
        os.close(goes)
        os.read(waits, 1)
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{os.getppid()}/{name}").write_text("0 0 65536")
        os._exit(0)
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0:
        sys.exit(f"cannot make a user namespace: {os.strerror(ctypes.get_errno())}")
    os.close(goes)
    if os.waitpid(mapper, 0)[1] != 0:
        sys.exit("cannot map users into the namespace: run this as root")


def register(qemu: str) -> None:
    if subprocess.run(["mount", "-t", "binfmt_misc", "none", REGISTRY], check=False).returncode != 0:
        sys.exit("cannot register qemu-user in a user namespace: that takes Linux 6.7, with binfmt_misc")
    magic, mask = ("".join(f"\\x{byte:02x}" for byte in pattern) for pattern in (MAGIC, MASK))
    # The flags are Docker's.
    (REGISTRY / "register").write_text(f":arm64:M::{magic}:{mask}:{qemu}:POCF")


if __name__ == "__main__":
    enter_namespaces()
    register(os.path.abspath(sys.argv[1]))
    os.execvp(sys.argv[2], sys.argv[2:])
