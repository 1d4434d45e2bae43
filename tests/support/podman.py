"""Rootful podman, with all its state in the test's own /tmp and /run, and an image that holds tenure and busybox."""

import shutil
from pathlib import Path
from typing import Any

import pytest

from support.box import Box, Process, Result, Word
from support.isolation import BIN, SYSTEM_PATH, mount
from support.recipes import install

CONFIGURATION = """
[containers]
cgroups = "disabled"
netns = "none"
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "crun"
"""
STORAGE = """
[storage]
driver = "vfs"
graphroot = "/tmp/podman/images"
runroot = "/run/containers"
"""


class Podman:
    """It is `docker` on the PATH, which only root may run. The test's working directory is `/work` in a container."""

    def __init__(self, box: Box, dockerfile: str) -> None:
        self._box = box
        # With no cgroups in sight it can touch none, and crun does not refuse a hybrid hierarchy.
        for directory in ("/run", "/var/lib", "/var/tmp", "/sys/fs/cgroup"):
            mount("tmpfs", directory, "tmpfs")
        home = box.mkdir("/tmp/podman")
        box.env["CONTAINERS_CONF"] = str(box.write(home / "containers.conf", CONFIGURATION))
        box.env["CONTAINERS_STORAGE_CONF"] = str(box.write(home / "storage.conf", STORAGE))
        install(box, "docker", 'exec podman "$@"')
        self._import_busybox(box.mkdir(home / "busybox"))
        context = box.mkdir(home / "context")
        self._copy_static(BIN / "tenure", context)
        box.write(context / "Dockerfile", f"FROM localhost/busybox\n{dockerfile}")
        self.run("build --quiet --pull=never --network none --tag localhost/image", context)

    def _copy_static(self, program: Path, directory: Path) -> None:
        if "INTERP" in self._box.run("readelf --program-headers", program).out:
            pytest.skip(f"needs a static {program.name}")
        shutil.copy(program, directory)

    def _import_busybox(self, root: Path) -> None:
        self._copy_static(Path(shutil.which("busybox", path=SYSTEM_PATH) or "busybox"), self._box.mkdir(root / "bin"))
        for applet in set(self._box.run("busybox --list").out.split()) - {"busybox"}:
            (root / "bin" / applet).symlink_to("busybox")
        self._box.mkdir(root / "tmp").chmod(0o1777)
        self._box.run(f"tar --create --owner 0 --group 0 --file {root}.tar --directory {root} .")
        self.run(f"import --quiet {root}.tar localhost/busybox")

    def spawn(self, words: str, *args: Word, **options: Any) -> Process:
        return self._box.spawn(f"docker {words}", *args, as_root=True, **options)

    def run(self, words: str, *args: Word, **options: Any) -> Result:
        __tracebackhide__ = True
        return self._box.run(f"docker {words}", *args, as_root=True, **options)

    def start(self, flags: str = "", *command: Word) -> None:
        """Starts the container `box`."""
        place = f"--volume {self._box.dir}:/work --workdir /work --env PATH=/work:/usr/local/bin:/bin"
        self.run(f"run --detach --pull=never --name box {place} {flags} localhost/image", *command)

    def names(self) -> list[str]:
        """Of every process in there, zombies too."""
        return sorted(set(self.run("exec box ps -o comm=").out.splitlines()) - {"ps"})

    def exit_code(self) -> int:
        return int(self.run("wait box").out)
