"""The archive for each platform, the script that installs one, and the checksums."""

import hashlib
import shlex
import tempfile
from pathlib import Path

from . import project
from .bundle import Bundle
from .files import File, Files, as_gzip, as_tar, as_zip, read_tree, under
from .project import HERE, ROOT, run

COMPLETIONS = {
    "bash": "tenure.bash",
    "zsh": "_tenure",
    "fish": "tenure.fish",
    "elvish": "tenure.elv",
    "powershell": "_tenure.ps1",
}


def documents(binary: Path) -> Files:
    """The binary must be one that this machine can run."""
    with tempfile.TemporaryDirectory() as pages:
        run(binary, "man", pages)
        files = {"README.md": File.read(ROOT / "README.md"), **under("man", read_tree(Path(pages)))}
    scripts = {name: File.of(run(binary, "completions", shell)) for shell, name in COMPLETIONS.items()}
    return {**files, **under("completions", scripts)}


def write(bundle: Bundle, documents: Files, out: Path) -> None:
    """`package.metadata.binstall` and install.sh know these names."""
    name = f"tenure-{bundle.platform.target}"
    files = under(name, {bundle.platform.program: bundle.binary, **bundle.licences, **documents})
    if bundle.platform.system == "windows":
        (out / f"{name}.zip").write_bytes(as_zip(files))
    else:
        (out / f"{name}.tar.gz").write_bytes(as_gzip(as_tar(files)))


def checksums(paths: list[Path], out: Path) -> str:
    digests = {path.relative_to(out): hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(paths)}
    return "".join(f"{digest}  {name}\n" for name, digest in digests.items())


def write_installer(out: Path) -> None:
    values = {
        "@VERSION@": project.version(),
        "@DOWNLOADS@": project.downloads() or "",
        "@CHECKSUMS@": checksums(list(out.glob("tenure-*-*-*.tar.gz")), out),
    }
    script = (HERE / "install.sh").read_text()
    for name, value in values.items():
        script = script.replace(name, shlex.quote(value))
    (out / "install.sh").write_text(script)
    (out / "install.sh").chmod(0o755)


def write_checksums(out: Path) -> None:
    (out / "SHA256SUMS").write_text(checksums([path for path in out.rglob("*") if path.is_file()], out))
