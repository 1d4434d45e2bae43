"""Each Linux package, installed in a container that has no checkout, no Rust and no network.

For arm64 the container's own programs stay as they are, and only tenure is emulated.
"""

import os
import shutil
from pathlib import Path

import pytest

from support import Box
from support.podman import Podman
from support.release import HERE, VERSION, Release, installs

pytestmark = [pytest.mark.root, pytest.mark.needs("podman", "crun", "busybox", "readelf"), pytest.mark.time_limit(300)]
each_cpu = pytest.mark.parametrize("platform", ["linux-x64", "linux-arm64"])

QEMU = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tenure/emulators/usr/bin/qemu-aarch64")
# The daemon holds the pipe, so `cat` ends only if tenure ends it.
JOB = """
! command -v cargo && ! command -v tenure || exit
job() { $EMULATOR "$1" run --report /tmp/report -c 'setsid sleep 600 & echo hi' | cat; grep -o '"empty"' /tmp/report; }
install_script() (
    [ -z "$EMULATOR" ] || uname() { echo Linux aarch64; }
    set -- --from /release
    . /release/install.sh >&2
)
"""
DONE = 'hi\n"empty"\n'


def prepare(box: Box, platform: str) -> tuple[Podman, Release, str]:
    """The last is the start of a command that runs a container."""
    release, work = Release(platform), box.mkdir("/tmp/mounted")
    flags = f"run --rm --pull=never --network none -v {release.dir}:/release:ro -v {work}:/work"
    flags += " --env PATH=/work:/usr/bin:/bin --env HOME=/tmp --workdir /tmp"
    if platform != HERE:
        if HERE != "linux-x64" or not QEMU.exists():
            pytest.skip("needs the emulator that scripts/sandboxes fetches")
        shutil.copy(QEMU, work)
        flags += f" --env EMULATOR={QEMU.name}"
    return Podman(box, ""), release, flags


@each_cpu
def test_with_only_busybox(box: Box, platform: str) -> None:
    """It has no pip and no npm, so their packages are unpacked."""
    podman, release, run = prepare(box, platform)
    script = f"""
        install_script && job .local/bin/tenure
        unzip -q /release/{release.wheel.name} && job tenure-{VERSION}.data/scripts/tenure
        tar xzf /release/npm/{release.npm_binary.name} && job package/bin/tenure
    """
    assert installs(podman.spawn(f"{run} localhost/busybox sh -ec", JOB + script)) == DONE * 3


@each_cpu
@pytest.mark.needs("python3", "npm")
def test_with_glibc(box: Box, platform: str) -> None:
    """The container has this machine's /usr."""
    podman, release, run = prepare(box, platform)
    root = box.mkdir("/tmp/root")
    box.mkdir(root / "tmp")
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    run += " -v /usr:/usr:ro --rootfs /tmp/root"
    if not (pips := list(Path("/usr/share/python-wheels").glob("pip-*.whl"))):
        pytest.skip("needs Debian's python3-venv")
    for_pip, for_npm = ("", "") if platform == HERE else (f"--platform {release.tag} --no-deps", "--force")
    script = f"""
        getconf GNU_LIBC_VERSION >&2
        install_script && job .local/bin/tenure
        python3 {pips[0]}/pip install -q --no-index --find-links /release {for_pip} --target site tenure
        job site/bin/tenure
        npm install --offline {for_npm} /release/npm/tenure-{VERSION}.tgz /release/npm/{release.npm_binary.name} >&2
        job node_modules/.bin/tenure
    """
    assert installs(podman.spawn(f"{run} sh -ec", JOB + script)) == DONE * 3


@each_cpu
def test_copied_from_the_image(box: Box, platform: str) -> None:
    podman, release, run = prepare(box, platform)
    cpu = "amd64" if platform == "linux-x64" else "arm64"
    installs(podman.spawn(f"pull --quiet --arch {cpu} oci-archive:{release.image}"))
    image = f"localhost/tenure:{VERSION}"
    assert podman.run("image inspect --format {{.Architecture}}", image).out == f"{cpu}\n"
    if platform == HERE:
        assert podman.run(f"run --rm --pull=never {image} --version").out == f"tenure {VERSION}\n"
    box.write(box.mkdir("context") / "Dockerfile", f"FROM localhost/busybox\nCOPY --from={image} / /copy/\n")
    installs(podman.spawn("build --quiet --pull=never --network none --tag localhost/copy context"))
    said = installs(podman.spawn(f"{run} localhost/copy sh -ec", JOB + "ls -A /copy; job /copy/tenure"))
    assert said == "LICENSE\nNOTICES.txt\ntenure\n" + DONE
