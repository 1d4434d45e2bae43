"""What can befall a state directory while jobs run. Each takes no lock, as `rm -rf /tmp/*` takes none."""

import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from random import Random

from support.box import Box
from support.isolation import mount

DISK = Path("/tmp/disk")
HOME = DISK / "state"
BALLAST = DISK / "ballast"


def make_disk(box: Box) -> None:
    """A small one, which only the state directory is on."""
    DISK.mkdir()
    mount("tmpfs", DISK, "tmpfs", options="size=4m,nr_inodes=512,mode=1777")
    box.env["TENURE_HOME"] = str(HOME)


def _under(is_wanted: Callable[[Path], bool]) -> list[Path]:
    found = [Path(top, name) for top, directories, files in os.walk(HOME) for name in directories + files]
    return sorted(filter(is_wanted, found))


def wipe(_: Random) -> str:
    shutil.rmtree(HOME, ignore_errors=True)
    return "everything"


def wipe_part(random: Random) -> str:
    part = random.choice(_under(Path.is_dir) or [HOME])
    shutil.rmtree(part, ignore_errors=True)
    return part.name


def delete_files(random: Random) -> str:
    chosen = [path for path in _under(lambda path: not path.is_dir()) if random.random() < 0.4]
    for path in chosen:
        path.unlink(missing_ok=True)
    return " ".join(str(path.relative_to(HOME)) for path in chosen)


def fill(random: Random) -> str:
    BALLAST.mkdir(exist_ok=True)
    kind = random.choice(["blocks", "inodes"])
    with contextlib.suppress(OSError):
        for number in range(1024):
            with open(BALLAST / f"{kind}{number}", "ab", 0) as file:
                file.write(bytes(1 << 20 if kind == "blocks" else 0))
    return kind


def make_room() -> None:
    shutil.rmtree(BALLAST, ignore_errors=True)


def garble(random: Random) -> str:
    """In place, so that whoever has a file open or locked has the garbled one."""
    done = []
    for path in [path for path in _under(Path.is_file) if random.random() < 0.5]:
        how = random.choice(["cut", "empty", "append", "overwrite", "zero"])
        with contextlib.suppress(OSError), open(path, "r+b", 0) as file:
            size = file.seek(0, os.SEEK_END)
            at = random.randrange(size + 1)
            if how in ("cut", "empty"):
                file.truncate(at if how == "cut" else 0)
            else:
                file.seek(size if how == "append" else at)
                file.write(bytes(40) if how == "zero" else random.randbytes(40))
            done.append(f"{how} {path.relative_to(HOME)}")
    return ", ".join(done)


MISHAPS = {mishap.__name__: mishap for mishap in (wipe, wipe_part, delete_files, fill, garble)}
