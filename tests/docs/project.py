"""What the pages take for granted: a git repository with a Vite app and tests, and tenure's libraries."""

import json
from pathlib import Path

from support import Box, node, python_sdk
from support.recipes import mount_packages
from support.ssh import add_user

# Like many real suites, it leaves its database running.
TESTS = "redis-server --port 0 --unixsocket /tmp/redis.$$ --save '' --logfile /dev/null & " + (
    "until redis-cli -s /tmp/redis.$$ ping >/dev/null 2>&1; do sleep 0.1; done; echo ok"
)
FILES = {
    "package.json": json.dumps({"name": "shop", "scripts": {"dev": "vite", "test": TESTS}}),
    "index.html": "<h1>Shop</h1>\n",
    "Makefile": "all:\n\tmkdir -m 700 ~/.gnupg && gpgconf --launch gpg-agent\n",
    ".gitignore": "node_modules\n.vite\n",
}


def make_project(box: Box) -> Path:
    """Returns ~/shop."""
    add_user(box)
    box.env["PATH"] = f"{box.home}/.local/bin:{box.env['PATH']}"
    box.write(box.home / ".gitconfig", "[user]\nname = Ada\nemail = ada@localhost\n")
    box.write(box.home / ".npmrc", "offline=true\nupdate-notifier=false\nprogress=false\n")
    mount_packages(box, "stack", box.home)
    python_sdk.install(box)
    shop = box.mkdir(box.home / "shop")
    for name, text in FILES.items():
        box.write(shop / name, text)
    box.run("sh -c 'git init --quiet -b main && git add . && git commit --quiet -m first'", cwd=shop)
    return shop


def add_node_package(box: Box, shop: Path) -> None:
    node.install(box)
    (shop / "node_modules").symlink_to(box.dir / "node_modules")
