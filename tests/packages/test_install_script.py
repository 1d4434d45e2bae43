"""install.sh, against a server on loopback."""

import hashlib
import shutil
from pathlib import Path

import pytest

from support import Actor, Box
from support.isolation import SYSTEM_PATH
from support.release import VERSION, Release, serve
from support.settings import put


@pytest.fixture
def release(box: Box) -> Release:
    box.env |= {"PATH": SYSTEM_PATH, "TMPDIR": str(box.mkdir("/tmp/scratch"))}
    return Release()


def only_busybox(box: Box) -> dict[str, str]:
    box.run("busybox --install -s", tools := box.mkdir("/tmp/busybox"))
    return {"PATH": str(tools)}


@pytest.mark.needs("curl")
def test_piped_to_a_shell_it_installs_everything(box: Box, release: Release) -> None:
    address = serve(release.dir)
    said = box.run("sh -c", f"curl -fsS {address}/install.sh | sh -s -- --from {address}").out
    prefix = box.home / ".local"
    assert said == f"Installed tenure {VERSION} as {prefix}/bin/tenure\nAdd {prefix}/bin to your PATH to use it.\n"
    assert box.run(f"{prefix}/bin/tenure run -c", "setsid sleep 600 & echo hi").out == "hi\n"
    assert ".TH tenure-run" in (prefix / "share/man/man1/tenure-run.1").read_text()
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in (prefix / "share/doc/tenure/NOTICES.txt").read_text()
    completion = f". {prefix}/share/bash-completion/completions/tenure && complete -p tenure"
    assert "-F _tenure" in box.run("bash -c", completion).out
    assert list(Path("/tmp/scratch").iterdir()) == []
    box.await_empty()


@pytest.mark.needs("busybox")
def test_with_only_busybox_it_replaces_a_tenure_that_is_running(box: Box, release: Release) -> None:
    prefix = "-it's $here"
    words = [f"{release.dir}/install.sh", "--from", serve(release.dir), "--prefix", prefix]
    box.run("sh", *words, env=(env := only_busybox(box)))
    tenure = box.dir / prefix / "bin/tenure"
    front, old = box.spawn("env", tenure, "run", "/tmp/bin/actor", "leader"), tenure.stat().st_ino
    leader = Actor("leader")
    box.run("sh", *words, env=env)
    assert tenure.stat().st_ino != old
    leader.quit()
    assert front.wait().code == 0


@pytest.mark.needs("curl")
def test_a_changed_archive_is_refused_though_the_servers_checksums_agree(box: Box, release: Release) -> None:
    released = hashlib.sha256(release.archive.read_bytes()).hexdigest()
    # A byte of gzip's time stamp, so that it would still unpack.
    changed = bytearray(release.archive.read_bytes())
    changed[4] ^= 1
    release.archive.write_bytes(changed)
    digest = hashlib.sha256(changed).hexdigest()
    (release.dir / "SHA256SUMS").write_text(f"{digest}  {release.archive.name}\n")
    refused = box.run("sh", release.dir / "install.sh", "--from", serve(release.dir), code=1)
    assert f"its SHA-256 is {digest}, not {released}. Nothing was installed." in refused.err
    assert [*box.home.iterdir(), *Path("/tmp/scratch").iterdir()] == []


@pytest.mark.needs("curl")
def test_it_says_what_is_wrong(box: Box, release: Release) -> None:
    script = shutil.copy(release.dir / "install.sh", ".")
    empty = serve(box.mkdir("empty"))
    box.write(box.mkdir("other") / "uname", "#!/bin/sh\necho Plan9 mips", 0o755)
    for words, path, complaint in [
        (f"--from {empty}", "", f"cannot get {empty}/{release.archive.name}"),
        ("--from", "", "--from needs a value"),
        ("--fast", "", "unknown argument '--fast'"),
        (f"--from {release.dir} --prefix /usr", "", "cannot write /usr/"),
        (f"--from {release.dir}", f"{box.dir}/other:", "no archive for Plan9 mips"),
    ]:
        assert complaint in box.run(f"sh {script} {words}", env={"PATH": path + SYSTEM_PATH}, code=1).err
    assert list(box.home.iterdir()) == []


@pytest.mark.parametrize("obstacle", ["locked", "directory"])
def test_if_the_program_cannot_be_installed_nothing_is(box: Box, release: Release, obstacle: str) -> None:
    prefix = box.mkdir("prefix")
    put(box, prefix / "share/doc/tenure/LICENSE", "the old one")
    box.mkdir(prefix / "bin/tenure") if obstacle == "directory" else box.mkdir(prefix / "bin").chmod(0o555)
    refused = box.run(f"sh {release.dir}/install.sh --from {release.dir} --prefix {prefix}", code=1)
    assert f"cannot write {prefix}/bin/tenure" in refused.err
    assert [path.read_text() for path in prefix.rglob("*") if path.is_file()] == ["the old one"]
