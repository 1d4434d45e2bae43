"""The binary that is shipped."""

import os
import platform
import struct
from pathlib import Path

import pytest

from support import Actor, Box
from support.isolation import BIN

ET_DYN, PT_INTERP = 3, 3
DIST = Path(__file__).resolve().parents[2] / "dist/tenure"
IS_DIST = Path(os.environ.get("TENURE_BIN") or DIST).resolve() == DIST.resolve()

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="Rust links a static PIE only for x86-64")


@pytest.mark.skipif(not IS_DIST, reason="only dist/tenure is static")
def test_it_is_a_static_pie() -> None:
    image = (BIN / "tenure").read_bytes()
    kind, table, size, count = struct.unpack_from("<16xH14xQ14xHH", image)
    segments = [struct.unpack_from("<I", image, table + index * size)[0] for index in range(count)]
    assert (kind, len(segments) > 0, PT_INTERP in segments) == (ET_DYN, True, False)


def test_its_code_is_at_another_address_in_each_job(box: Box) -> None:
    if Path("/proc/sys/kernel/randomize_va_space").read_text().strip() == "0":
        pytest.skip("this kernel places nothing at random")
    addresses = set()
    for name in ("one", "two", "three"):
        box.start("-- actor", name)
        maps = Path(f"/proc/{Actor(name).keeper}/maps").read_text().splitlines()
        addresses.add(next(line for line in maps if " r-xp " in line and line.endswith("/tenure")).split("-")[0])
    assert len(addresses) == 3
