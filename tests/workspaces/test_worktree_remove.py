"""`tenure worktree remove`, with real git: the system's, and the oldest that it is said to work with."""

import os
import shutil
from pathlib import Path

import pytest

from support import Actor, Box, named, until
from support.isolation import MS_BIND, mount

pytestmark = pytest.mark.needs("git")


@pytest.fixture(autouse=True, params=["the system's git", "git 2.34"])
def git(box: Box, request: pytest.FixtureRequest) -> None:
    if request.param == "the system's git":
        return
    if not (prefix := os.environ.get("TENURE_OLD_GIT")):
        pytest.skip("needs TENURE_OLD_GIT=$(scripts/old-git)")
    # Where it was installed may be closed to the test's user.
    mount(prefix, place := box.mkdir("/tmp/old-git"), flags=MS_BIND)
    (box.mkdir("/tmp/old-git-path") / "git").symlink_to(place / "bin/git")
    box.env["PATH"] = f"/tmp/old-git-path:{box.env['PATH']}"
    box.env["GIT_EXEC_PATH"] = f"{place}/libexec/git-core"
    box.env["GIT_TEMPLATE_DIR"] = f"{place}/share/git-core/templates"
    box.env |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
    assert box.run("git --version").out.startswith("git version 2.34.")


@pytest.fixture
def tree(box: Box) -> Path:
    """A linked worktree of the repository that is the test's directory. Git ignores `out` in it."""
    box.write(box.home / ".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
    box.write(".gitignore", "out\n")
    box.run("sh -ec 'git init -q; git add .; git commit -qm first; git worktree add -qd \"../a tree\"'")
    return Path("/tmp/a tree")


def registered(box: Box, tree: Path) -> bool:
    return f"worktree {tree}\n" in box.run("git worktree list --porcelain").out


def test_its_jobs_end_and_it_is_gone(box: Box, tree: Path) -> None:
    box.tenure("run --leftovers keep -C", tree, "-c", "nohup actor server &")
    box.start("actor neighbour")
    server = Actor("server")
    box.tenure("worktree remove '../a tree/'")
    assert (server.signals, tree.exists(), registered(box, tree)) == (["TERM"], False, False)
    assert Actor("neighbour").untouched


def test_from_outside_any_repository(box: Box, tree: Path) -> None:
    box.json("worktree remove", tree, cwd=box.home)
    assert not registered(box, tree)


def test_a_busy_writer_and_eager_starters_do_not_make_git_fail(box: Box, tree: Path) -> None:
    writer = f"trap '' TERM; for n in $(seq 20000); do mkdir -p '{tree}/out/'$n; done"
    for _ in range(2):
        box.start("--grace 300ms -C", tree, "-c", writer)
    box.write("starter", 'for n in $(seq 2000); do tenure start --grace 0 -C "$1" -c "$2"; sleep 0.05; done')
    box.spawn("sh starter", tree, writer)
    until((tree / "out/20").exists, "the writers to be busy")
    box.tenure("worktree remove", tree)
    assert (tree.exists(), registered(box, tree), named("mkdir")) == (False, False, [])


def test_starts_are_refused_while_git_runs(box: Box, tree: Path) -> None:
    git = shutil.which("git", path=box.env["PATH"])
    box.write(
        box.mkdir(box.home / "bin") / "git",
        f'#!/bin/sh\ncase "$*" in *remove*) actor gate;; esac\nexec {git} "$@"\n',
        0o755,
    )
    remove = box.launch("worktree remove", tree, env={"PATH": f"{box.home}/bin:{box.env['PATH']}"})
    gate = Actor("gate")
    assert "stop" in box.tenure("run -C", tree, "true", code=125).complaint
    gate.quit()
    assert remove.wait().code == 0


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [("touch new", "--force"), ("echo more >> .gitignore", "--force"), ("git worktree lock .", "lock")],
)
def test_nothing_is_stopped_if_git_would_refuse(box: Box, tree: Path, spoil: str, cause: str) -> None:
    box.start("actor server", cwd=tree)
    server = Actor("server")
    box.run("sh -c", spoil, cwd=tree)
    assert cause in box.tenure("worktree remove", tree, code=1).complaint
    assert server.untouched
    assert registered(box, tree)


def test_force_removes_a_dirty_tree_but_not_a_locked_one(box: Box, tree: Path) -> None:
    box.start("actor server", cwd=tree)
    server = Actor("server")
    box.write(tree / "new", "")
    box.run("git worktree lock", tree)
    assert "lock" in box.tenure("worktree remove --force", tree, code=1).complaint
    assert server.untouched
    box.run("git worktree unlock", tree)
    box.tenure("worktree remove --force", tree)
    assert (server.alive, tree.exists()) == (False, False)


@pytest.mark.parametrize("path", ["/tmp/work", "/tmp/home", "/tmp/a tree/out", "/tmp"])
def test_only_a_linked_worktree_is_accepted(box: Box, tree: Path, path: str) -> None:
    box.mkdir(tree / "out")
    box.start("actor server", cwd=path)
    server = Actor("server")
    assert path in box.tenure("worktree remove --force", path, code=1).complaint
    assert server.untouched
    assert Path(path).exists()


@pytest.mark.parametrize(
    "name", ["two\nlines", "a\n\nworktree b", "a\nlocked", "a\nHEAD b\nbare\n", b"caf\xe9"], ids=ascii
)
def test_a_path_may_hold_anything(box: Box, tree: Path, name: str | bytes) -> None:
    odd = box.home / os.fsdecode(name)
    box.run("git worktree add -qd", odd)
    box.run("git worktree lock --reason", f"because\n\nworktree {odd}\n", tree)
    assert "it is locked" in box.tenure("worktree remove", tree, code=1).complaint
    box.tenure("worktree remove", odd)
    assert (odd.exists(), registered(box, odd), registered(box, tree)) == (False, False, True)


def test_a_worktree_of_a_bare_repository(box: Box, tree: Path) -> None:
    box.run("sh -ec 'git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -qd ../linked'")
    assert "it is the main worktree" in box.tenure("worktree remove /tmp/bare.git", code=1).complaint
    box.tenure("worktree remove /tmp/linked")
    assert not Path("/tmp/linked").exists()


def test_an_empty_path_is_bad_usage(box: Box, tree: Path) -> None:
    assert box.tenure("worktree remove ''", cwd=tree, code=2).complaint
    assert tree.exists()


@pytest.mark.parametrize("flags", ["", "--occupants refuse", "--force"])
def test_an_occupant_refuses_the_removal_before_anything_is_stopped(box: Box, tree: Path, flags: str) -> None:
    box.start("actor server", cwd=tree)
    server, shell = Actor("server"), box.bystander("users-shell", cwd=tree)
    result = box.tenure(f"worktree remove {flags}", tree, code=1)
    assert "users-shell" in result.err
    assert "--occupants" in result.err
    assert (server.untouched, shell.untouched, tree.exists()) == (True, True, True)


@pytest.mark.parametrize(("choice", "signals"), [("leave", []), ("end", ["TERM"])])
def test_occupants_may_be_left_or_ended(box: Box, tree: Path, choice: str, signals: list[str]) -> None:
    shell = box.bystander("users-shell", cwd=tree)
    box.tenure(f"worktree remove --occupants {choice}", tree)
    assert (shell.signals, shell.alive, tree.exists()) == (signals, not signals, False)


def test_the_callers_own_shell_is_no_occupant(box: Box, tree: Path) -> None:
    box.run("sh -c 'tenure worktree remove .; exit $?'", cwd=tree)
    assert not tree.exists()


def test_from_inside_one_of_its_jobs_it_refuses(box: Box, tree: Path) -> None:
    result = box.tenure("run --report /tmp/work/report tenure worktree remove .", cwd=tree, code=1)
    assert box.report()["job"] in result.out + result.err
    assert tree.exists()


def test_a_crashed_job_is_recovered_first(box: Box, tree: Path) -> None:
    box.start("actor server", cwd=tree)
    box.crash(Actor("server"))
    box.tenure("worktree remove", tree)
    assert (Actor("server").alive, tree.exists()) == (False, False)


@pytest.mark.root
def test_a_survivor_refuses_the_removal(box: Box, tree: Path) -> None:
    Path(shutil.copy("/tmp/bin/actor", "/tmp/setuid-actor")).chmod(0o4755)
    box.start("--grace 100ms --kill-wait 100ms /tmp/setuid-actor rooted --root", cwd=tree)
    Actor("rooted")
    result = box.tenure("worktree remove --force", tree, code=1)
    assert "surviv" in result.out + result.err
    assert tree.exists()
