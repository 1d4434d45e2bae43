"""`--while-exists`: a job tied to a path."""

import shutil
from collections.abc import Callable
from pathlib import Path

import pytest

from support import Actor, Box, settle

CHANGES: dict[str, Callable[[], object]] = {
    "deleted": lambda: shutil.rmtree("a/b/tree"),
    "moved to the trash": lambda: Path("a/b/tree").rename("trash"),
    "its parent renamed": lambda: Path("a/b").rename("a/c"),
    "a far ancestor renamed": lambda: Path("a").rename("z"),
    "all of it deleted": lambda: shutil.rmtree("a"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_job_ends_when_the_path_goes(box: Box, change: str) -> None:
    tree = box.mkdir("a/b/tree")
    front = box.launch(f"run -C {tree} --while-exists {tree} --report {box.dir}/report actor leader --slow 1")
    leader = Actor("leader")
    CHANGES[change]()
    front.wait()
    assert (box.report()["cause"], leader.signals) == ("path", ["TERM"])


def test_a_plain_file_named_relative_to_the_caller(box: Box) -> None:
    flag = box.write("flag", "")
    job = box.start("--while-exists flag actor leader")
    flag.unlink()
    assert box.json("wait", job, code=None)["cause"] == "path"


def test_changes_around_the_path_end_nothing(box: Box) -> None:
    tree = box.mkdir("a/tree")
    box.start("--while-exists a/tree actor leader")
    leader = Actor("leader")
    box.mkdir("a/tree2").rename("a/tree3")
    Path("a/tree3").rmdir()
    box.write(tree / "tree", "").unlink()
    tree.chmod(0o700)
    settle()
    assert leader.untouched
    tree.rmdir()
    box.await_empty()


def test_kept_members_end_with_the_path(box: Box) -> None:
    tree = box.mkdir("tree")
    box.tenure("run --leftovers keep --while-exists tree actor server --detach")
    assert Actor("server").untouched
    tree.rmdir()
    box.await_empty()


def test_a_path_reached_through_a_symlink(box: Box) -> None:
    tree = box.mkdir("real/tree")
    Path("link").symlink_to("real")
    box.start("--while-exists link/tree sleep 100")
    tree.rmdir()
    box.await_empty()


@pytest.mark.root
def test_the_first_write_to_a_directory_of_a_containers_image_ends_nothing(box: Box) -> None:
    for place in ("layers", "root"):
        box.mkdir(place)
    box.run("mount -t tmpfs tmpfs layers", as_root=True)
    for place in ("lower/tree", "upper", "work"):
        box.mkdir(f"layers/{place}")
    layers = "lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work"
    if box.run(f"mount -t overlay -o {layers} overlay root", as_root=True, code=None).code:
        pytest.skip("needs overlayfs")
    job = box.start("--while-exists root/tree actor leader")
    leader = Actor("leader")
    # The write copies the directory up, and the deletion beside it has the keeper look.
    box.write("root/tree/built", "").unlink()
    box.write("root/beside", "").unlink()
    settle()
    assert leader.untouched
    box.mkdir("root/another").rename("root/tree")
    assert box.json("wait", job, code=None)["cause"] == "path"
