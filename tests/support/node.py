"""The compiled Node package, where a test's programs can import it."""

import shutil
from pathlib import Path

from support.box import Box

ROOT = Path(__file__).resolve().parents[2]
SDK = ROOT / "sdk/node"


def install(box: Box) -> None:
    """It has no binary of its own there, so it runs the `tenure` on the PATH."""
    built = SDK / "lib/index.js"
    newest = max(source.stat().st_mtime for source in (SDK / "src").iterdir())
    assert built.exists() and built.stat().st_mtime >= newest, "run `npm ci && npm run build` in sdk/node"
    shutil.copytree(SDK / "lib", box.dir / "node_modules/tenure/lib")
    shutil.copy(SDK / "package.json", box.dir / "node_modules/tenure")
