"""What every platform's packages hold and declare, and what scripts/release refuses."""

import email
import json
import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import tomllib

from support import Box
from support.release import PLATFORMS, RELEASE, ROOT, VERSION, Release, contents, installs

each_platform = pytest.mark.parametrize("platform", PLATFORMS)


def named(files: dict[str, bytes], name: str) -> bytes:
    (data,) = (data for path, data in files.items() if path.endswith(f"/{name}"))
    return data


@each_platform
def test_every_package_has_the_binary_and_its_notices(platform: str) -> None:
    release = Release(platform)
    archive, wheel, npm = map(contents, (release.archive, release.wheel, release.npm_binary))
    for name in (release.program, "LICENSE", "NOTICES.txt"):
        assert named(archive, name) == named(wheel, name) == named(npm, name)
    assert b".TH tenure" in named(archive, "man/tenure.1")
    assert named(archive, "completions/_tenure").startswith(b"#compdef tenure")

    notices = named(archive, "NOTICES.txt").decode()
    parts = dict(re.findall(r"={80}\n(.*?): (.*)", notices))
    expected = {"linux": ["The GNU C Library", "GCC's", "ring "], "macos": ["Zig's", "ring "], "windows": ["The mingw"]}
    for start in ["Rust's standard library", "hashbrown, in Rust's", "clap ", *expected[platform.split("-")[0]]]:
        assert any(part.startswith(start) for part in parts), start
    # The paths of a panic's messages show which crates really are in there.
    linked = set(re.findall(rb"index\.crates\.io-\w+[/\\]([\w-]+?)-\d+\.\d+\.\d+", named(archive, release.program)))
    assert b"clap_builder" in linked
    assert {name.decode() for name in linked} <= {re.split("[ ,]", part)[0] for part in parts}

    licence = email.message_from_bytes(named(wheel, "METADATA"))["License-Expression"]
    assert licence == json.loads(named(npm, "package.json"))["license"]
    on_linux = platform.startswith("linux")
    assert ("LGPL-2.1-or-later" in licence.split(" AND ")) == on_linux
    assert ("GNU LESSER GENERAL PUBLIC LICENSE" in notices and "To link tenure with a glibc" in notices) == on_linux


@each_platform
@pytest.mark.needs("npm")
@pytest.mark.time_limit(300)
def test_npm_takes_the_platforms_package_and_links_the_binary_itself(box: Box, platform: str) -> None:
    release = Release(platform)
    system, cpu = release.node.split("-")
    installs(
        box.spawn(f"npm install --no-audit --os {system} --cpu {cpu} tenure --registry", release.npm_registry(box))
    )
    assert os.listdir("node_modules/@tenure") == [release.node]
    assert Path("node_modules/.bin/tenure").read_bytes() == release.binary


@each_platform
def test_the_binstall_metadata_names_the_archive_and_the_binary_in_it(platform: str) -> None:
    release = Release(platform)
    given = tomllib.loads((ROOT / "crates/tenure-cli/Cargo.toml").read_text())["package"]["metadata"]["binstall"]
    given |= given["overrides"].get(f'cfg(target_os = "{platform.split("-")[0]}")', {})
    values = {"repo": "REPO", "version": VERSION, "target": release.target, "bin": "tenure", "binary-ext": ""}
    values["target-arch"] = release.target.split("-")[0]
    url, path = (re.sub(r"{ (\S+) }", lambda found: values[found[1]], given[key]) for key in ("pkg-url", "bin-dir"))
    assert url == f"REPO/releases/download/v{VERSION}/{release.archive.name}"
    assert given["pkg-fmt"] == {".gz": "tgz", ".zip": "zip"}[release.archive.suffix]
    assert contents(release.archive)[path] == release.binary


@pytest.mark.parametrize("platform", ["macos-arm64", "macos-x64"])
def test_a_mac_binary_asks_only_for_what_its_wheel_promises(platform: str) -> None:
    image, commands, offset = Release(platform).binary, [], 32
    count, _, flags = struct.unpack_from("<III", image, 16)
    for _ in range(count):
        kind, size = struct.unpack_from("<II", image, offset)
        commands.append((kind, image[offset : offset + size]))
        offset += size
    load_library, signature, build_version, no_undefined_symbols = 0xC, 0x1D, 0x32, 1
    assert flags & no_undefined_symbols
    libraries = {command[24:].rstrip(b"\0") for kind, command in commands if kind == load_library}
    assert b"/usr/lib/libSystem.B.dylib" in libraries and all(name.startswith(b"/usr/lib/") for name in libraries)
    assert struct.unpack_from("<I", dict(commands)[build_version], 12)[0] <= 13 << 16
    # Apple's own processors run nothing that is unsigned.
    assert signature in dict(commands) or platform == "macos-x64"


def test_every_file_has_its_checksum() -> None:
    Release()
    checked = subprocess.run(["sha256sum", "--check", "SHA256SUMS"], cwd=RELEASE, capture_output=True, text=True)
    files = {str(path.relative_to(RELEASE)) for path in RELEASE.rglob("*") if path.is_file()} - {"SHA256SUMS"}
    assert set(checked.stdout.splitlines()) == {f"{name}: OK" for name in files}


@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")
@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("here=/bin/sh", "is not a static binary for linux-"),
        ("here=/nowhere", "/nowhere is not a file"),
        ("plan9", "'plan9' is none of linux-x64, "),
        ("here=/bin/sh --out .", ". would be replaced, and it holds something other than a release"),
    ],
)
def test_the_script_refuses(tmp_path: Path, words: str, complaint: str) -> None:
    (tmp_path / "precious").touch()
    argv = [sys.executable, str(ROOT / "scripts/release"), "--quick", "--out", "out", *words.split()]
    refused = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert refused.returncode != 0 and complaint in refused.stderr
    assert os.listdir(tmp_path) == ["precious"]
