"""The project in `stack/` in three worktrees at once: Vite, an API, Postgres, Redis, a migration and a worker."""

import glob
import http.client
import itertools
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from support import Box, manual, processes, until
from support.recipes import RECIPES, mount_packages

POSTGRES = max(glob.glob("/usr/lib/postgresql/*/bin"), default="/usr/bin")
SERVICES = {"db", "redis", "api", "worker", "web"}


@dataclass(frozen=True)
class Tree:
    box: Box
    path: Path
    ports: dict[str, int]

    def get(self, path: str, body: str | None = None) -> str:
        """From Vite, which passes /api on to the API."""
        connection = http.client.HTTPConnection("127.0.0.1", self.ports["web"], timeout=20)
        connection.request("GET" if body is None else "POST", path, body)
        response = connection.getresponse()
        assert response.status == 200
        return response.read().decode()

    def api(self) -> Any:
        return json.loads(self.get("/api"))

    def store(self, note: str) -> None:
        self.get("/api", note)
        until(lambda: note in self.api()["notes"], f"the worker to store {note}")

    def jobs(self) -> dict[str, Any]:
        return {job["name"]: job for job in self.box.jobs("-w", self.path).values()}

    def leaders(self) -> dict[str, int]:
        return {name: job["processes"][0]["pid"] for name, job in self.jobs().items()}


def await_start(box: Box, path: Path, name: str) -> None:
    until(lambda: box.tenure("logs", name, cwd=path, code=None).code == 0, f"{name} to start in {path}")


def allow_postgres(box: Box) -> None:
    # Postgres refuses a user that has no name. The mount is in this test's own namespace.
    box.write("passwd", f"dba:x:{box.user.uid}:{box.user.gid}::/tmp/home:/bin/sh\n")
    subprocess.run(["mount", "--bind", "passwd", "/etc/passwd"], check=True)
    box.env["PATH"] = f"{POSTGRES}:{box.env['PATH']}"
    box.write(box.home / ".npmrc", "offline=true\nupdate-notifier=false\n")


def make_project(box: Box) -> list[Path]:
    allow_postgres(box)
    mount_packages(box, "stack", box.dir)
    main = box.mkdir("main")
    for file in filter(Path.is_file, (RECIPES / "stack").iterdir()):
        box.write(main / file.name, file.read_bytes())
    box.write(main / ".gitignore", ".data\n.env\n.vite\nnode_modules\n")
    for words in ("init --quiet", "add .", "-c user.name=test -c user.email=test@localhost commit --quiet -m first"):
        box.run(f"git {words}", cwd=main)
    paths = [box.dir / name for name in ("one", "two", "three")]
    for path in paths:
        box.run("git worktree add --quiet", path, cwd=main)
        box.write(path / ".env", f"SECRET='of {path.name}'\n")
    return paths


@pytest.mark.needs(f"{POSTGRES}/initdb", "redis-server", "npm", "git")
@pytest.mark.time_limit(300)
def test_three_worktrees_each_have_a_stack_of_their_own(box: Box) -> None:
    paths = make_project(box)
    ups = [box.launch("up --json", cwd=path) for path in paths]
    # A step at a time, since all of it can take a busy machine longer than one wait.
    for name, path in itertools.product(("initdb", "db", "migrate", "api", "web"), paths):
        await_start(box, path, name)
    assert [up.wait().code for up in ups] == [0, 0, 0], [up.out + up.err for up in ups]
    one, two, three = trees = [Tree(box, path, up.wait().json["ports"]) for path, up in zip(paths, ups, strict=True)]
    assert len({port for tree in trees for port in tree.ports.values()}) == 12

    # Each API reaches its own database, and each note goes through its own Redis and its own worker.
    for tree in trees:
        assert "/@vite/client" in tree.get("/")
        tree.store(tree.path.name)
    for tree in trees:
        name = tree.path.name
        own = {"notes": [name], "data_directory": f"{tree.path}/.data/pg", "greeting": "hello", "secret": f"of {name}"}
        assert tree.api() == own
        assert box.tenure("logs --grep ^stored", cwd=tree.path).out.split() == ["worker", "|", "stored", name]
    before = [tree.leaders() for tree in trees]
    assert all(leaders.keys() == SERVICES for leaders in before)

    # A second `up` does nothing, and an edit restarts one service.
    assert {entry["action"] for entry in box.json("up", cwd=one.path)["entries"]} == {"unchanged"}
    file = one.path / "tenure.toml"
    file.write_text(file.read_text().replace("hello", "howdy"))
    edited = box.json("up", cwd=one.path)
    done = {entry["name"]: entry["action"] for entry in edited["entries"] if entry["action"] != "unchanged"}
    assert (done, edited["ports"]) == ({"migrate": "ran", "api": "restarted"}, one.ports)
    assert [tree.api()["greeting"] for tree in trees] == ["howdy", "hello", "hello"]
    after = [tree.leaders() for tree in trees]
    assert {name for name in SERVICES if after[0][name] != before[0][name]} == {"api"}
    assert after[1:] == before[1:]

    # Removing a worktree ends all that it had, and leaves the others untouched.
    members = [member["pid"] for job in two.jobs().values() for member in job["processes"]]
    box.tenure("worktree remove", two.path)
    assert not two.path.exists()
    assert not any(map(processes.alive, members))
    assert [one.leaders(), three.leaders()] == [after[0], after[2]]
    for tree in (one, three):
        tree.store("later")
        assert tree.api()["notes"] == [tree.path.name, "later"]

    for tree in (one, three):
        order = [report["name"] for report in box.json("down", cwd=tree.path)["jobs"]]
        assert order.index("web") < order.index("api") < order.index("db") > order.index("worker")
        assert "database system is shut down" in box.tenure("logs db", cwd=tree.path).out
    box.await_empty()


@pytest.mark.needs(f"{POSTGRES}/initdb", "npm")
@pytest.mark.time_limit(300)
def test_the_example_in_the_reference_works_as_written(box: Box) -> None:
    allow_postgres(box)
    box.write("tenure.toml", manual.blocks("docs/reference/stacks.md")[0].text)
    scripts = {
        "migrate": "psql $DATABASE_URL -c 'create table if not exists notes (body text)'",
        "api": "python3 -m http.server -b 127.0.0.1 $PORT",
    }
    box.write("package.json", json.dumps({"scripts": scripts}))
    box.write("health", "")
    first = box.launch("up")
    for name in ("initdb", "db", "migrate", "api"):
        await_start(box, box.dir, name)
    assert first.wait().code == 0, first.err
    url = box.json("env")["env"]["DATABASE_URL"]
    box.run("psql", url, "-c", "insert into notes values ('kept')")
    box.tenure("down")
    box.tenure("up db")
    assert box.run("psql -At", url, "-c", "select * from notes").out == "kept\n"
    box.tenure("down")
    box.await_empty()
