"""A rootless runc container whose image holds only tenure and busybox."""

import json
import shutil
from pathlib import Path

import pytest

from support.box import Box, Process
from support.isolation import BIN, SYSTEM_PATH
from support.waiting import until


class Runc:
    """The image is read-only. The test's working directory is `/work` in there, where commands start."""

    def __init__(self, box: Box, argv: list[str], *, tmp: bool = True) -> None:
        self._box = box
        bundle = box.mkdir("/tmp/bundle")
        self.command = f"runc --root {bundle}/state"
        self._make_image(box.mkdir(bundle / "rootfs"))
        box.run("runc spec --rootless", cwd=bundle)
        spec = json.loads((bundle / "config.json").read_text())
        spec["process"].update(args=argv, terminal=False, cwd="/work")
        # Without /sys it has no cgroup mount, and its user can make no cgroup.
        spec["mounts"] = [mount for mount in spec["mounts"] if not mount["destination"].startswith("/sys")]
        spec["mounts"].append({"destination": "/work", "source": str(box.dir), "options": ["bind"]})
        if tmp:
            spec["mounts"].append({"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"})
        box.write(bundle / "config.json", json.dumps(spec))
        self.runtime = box.spawn(f"{self.command} run --bundle {bundle} box")
        until(lambda: not self.runtime.running or self._status() == "running", "the container to start")

    def _make_image(self, root: Path) -> None:
        busybox = Path(shutil.which("busybox", path=SYSTEM_PATH) or "busybox")
        for program, directory in ((BIN / "tenure", "usr/local/bin"), (busybox, "bin")):
            if "INTERP" in self._box.run("readelf --program-headers", program).out:
                pytest.skip(f"needs a static {program.name}")
            shutil.copy(program, self._box.mkdir(root / directory))
        for applet in set(self._box.run("busybox --list").out.split()) - {"busybox"}:
            (root / "bin" / applet).symlink_to("busybox")

    def _status(self) -> str | None:
        result = self._box.run(f"{self.command} state box", code=None)
        return None if result.code else str(result.json["status"])

    def enter(self, words: str, *args: str) -> Process:
        return self._box.spawn(f"{self.command} exec box {words}", *args)

    def names(self) -> list[str]:
        """Of every process in there, zombies too."""
        return sorted(set(self.enter("ps -o comm=").wait().out.splitlines()) - {"ps"})

    def send_term(self) -> None:
        """The first half of `docker stop`. No KILL follows."""
        self._box.run(f"{self.command} kill box TERM")
