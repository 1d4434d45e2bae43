"""The Rust library, as a dependency of a program outside the checkout. Third-party crates come from cargo's cache."""

import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or ROOT / "target").absolute()
CRATES = ["tenure", "tenure-keeper", "tenure-ops", "tenure-os", "tenure-proto", "tenure-service", "tenure-store"]
MAIN = """
fn main() -> tenure::Result<()> {
    tenure::helper_main();
    print!("{}", tenure::Command::new("echo hello").shell().max_tail(9).output()?.stdout_text());
    Ok(())
}
"""

pytestmark = [pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo"), pytest.mark.time_limit(900)]


def run(directory: Path, *argv: str | Path) -> str:
    done = subprocess.run(argv, cwd=directory, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def check(directory: Path, dependency: str, *options: str) -> dict[str, Path]:
    """Checks a program that uses the library, and gives the directory that each of our crates was compiled from."""
    (directory / "src").mkdir(parents=True)
    (directory / "src/main.rs").write_text(MAIN)
    manifest = f'[package]\nname = "user"\nedition = "2024"\n[profile.dev]\ndebug = false\n[dependencies]\n{dependency}'
    (directory / "Cargo.toml").write_text(manifest)
    # With these versions, cargo has no need of the registry.
    shutil.copy(ROOT / "Cargo.lock", directory)
    lines = run(
        directory, "cargo", "check", "--message-format=json-render-diagnostics", "--target-dir", TARGET, *options
    )
    built = [Path(message["manifest_path"]) for message in map(json.loads, lines.splitlines()) if "target" in message]
    return {name: path.parent for path in built if (name := path.parent.name.rsplit("-0.", 1)[0]) in CRATES}


def test_from_its_packages(tmp_path: Path) -> None:
    chosen = [f"--package={name}" for name in CRATES]
    run(ROOT, "cargo", "package", "--offline", "--no-verify", "--allow-dirty", "--target-dir", tmp_path, *chosen)
    for archive in (tmp_path / "package").glob("*.crate"):
        with tarfile.open(archive) as crate:
            assert all(member.name.startswith(f"{archive.stem}/") for member in crate)
        run(tmp_path, "tar", "xzf", archive)
    unpacked = {name: next(tmp_path.glob(f"{name}-[0-9]*")) for name in CRATES}
    patches = "".join(f'{name} = {{ path = "{path}" }}\n' for name, path in unpacked.items())
    assert check(tmp_path / "user", f'tenure = "0"\n[patch.crates-io]\n{patches}', "--offline") == unpacked


def test_from_a_git_url(tmp_path: Path) -> None:
    # The files as they are now, whether or not they have been committed.
    repository = tmp_path / "tenure-from-git"
    for name in run(ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--message", "All"]):
        run(repository, *git, *command)
    cache = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo") / "git"
    try:
        built = check(tmp_path / "user", f'tenure = {{ git = "{repository.as_uri()}" }}')
    finally:
        for copy in cache.glob(f"*/{repository.name}-*"):
            shutil.rmtree(copy)
    assert sorted(built) == CRATES
    assert all(path.is_relative_to(cache) for path in built.values())
