"""Which workspace a job is in, and what names a job."""

import base64
import os
from pathlib import Path
from typing import Any

import pytest

from support import Actor, Box


def workspace(box: Box, flags: str = "", **options: Any) -> Any:
    box.tenure(f"run {flags} --report /tmp/work/report true", **options)
    return box.report()["workspace"]


def test_the_flag_then_the_variable_then_the_directory(box: Box) -> None:
    assert workspace(box, "-w flag", env={"TENURE_WORKSPACE": "variable"}) == "flag"
    assert workspace(box, "--workspace flag") == "flag"
    assert workspace(box, env={"TENURE_WORKSPACE": "variable"}) == "variable"
    assert workspace(box, cwd=box.mkdir("plain/deep")) == f"{box.dir}/plain/deep"


@pytest.mark.needs("git")
def test_inside_git_it_is_the_worktree_of_the_starting_directory(box: Box) -> None:
    box.run("git init -q repo")
    box.run("git -C repo -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m first")
    box.run("git -C repo worktree add -q linked")
    assert workspace(box, cwd=box.mkdir("repo/src/deep")) == f"{box.dir}/repo"
    assert workspace(box, cwd=box.mkdir("repo/linked/src")) == f"{box.dir}/repo/linked"
    assert workspace(box, "-C repo/linked/src") == f"{box.dir}/repo/linked"
    assert workspace(box, "-w repo/src") == f"{box.dir}/repo/src"


def test_a_value_is_a_directory_only_if_it_looks_like_one(box: Box) -> None:
    box.mkdir("tree")
    assert workspace(box, "-w tree") == "tree"
    assert workspace(box, "-w ./tree") == f"{box.dir}/tree"
    assert workspace(box, "-w .") == str(box.dir)
    assert workspace(box, "-w ..", cwd="tree") == str(box.dir)


def test_naming_a_directory_does_not_enter_it(box: Box) -> None:
    assert box.tenure("run -w", box.mkdir("tree"), "pwd").out == f"{box.dir}\n"


def test_members_are_told_their_job_and_a_named_workspace(box: Box) -> None:
    show = "--report report -c 'echo $TENURE_JOB ${TENURE_WORKSPACE-unset}'"
    assert box.tenure(f"run -w named {show}").out.split() == [box.report()["job"], "named"]
    assert box.tenure(f"run -w . {show}").out.split() == [box.report()["job"], "unset"]


@pytest.mark.parametrize(
    "name", ["with space", "new\nline", os.fsdecode(b"caf\xe9"), "-dash", "x (deleted)"], ids=ascii
)
def test_every_spelling_of_a_path_is_the_same_workspace(box: Box, name: str) -> None:
    tree = box.mkdir(name)
    box.mkdir(tree / "sub")
    Path("link").symlink_to(tree)
    job = box.start("actor leader", cwd=tree)
    for spelling in (f"./{name}", f"{tree}/", f"{tree}//.", f"{tree}/sub/..", "./link", "link/"):
        assert list(box.jobs("-w", spelling)) == [job], spelling
    assert [report["job"] for report in box.json("stop --under link/")["jobs"]] == [job]


def test_a_path_that_is_not_utf8_is_base64(box: Box) -> None:
    tree = box.mkdir(os.fsdecode(b"caf\xe9"))
    assert workspace(box, cwd=tree) == {"base64": base64.b64encode(bytes(tree)).decode()}


def test_a_directory_that_is_gone_is_still_found_through_a_symlinked_parent(box: Box) -> None:
    tree = box.mkdir("real/tree")
    Path("link").symlink_to("real")
    job = box.start("actor leader", cwd=tree)
    tree.rmdir()
    assert [report["job"] for report in box.json("stop -w link/tree/")["jobs"]] == [job]


@pytest.mark.parametrize("name", ["a b", "a\nb", "x" * 200, "ü*?"], ids=lambda name: ascii(name[:5]))
def test_odd_names(box: Box, name: str) -> None:
    job = box.start("-w", name, "--name", name, "actor", "leader")
    assert (box.jobs()[job]["workspace"], box.jobs()[job]["name"]) == (name, name)
    assert box.json("stop -w", name, name)["jobs"][0]["job"] == job


@pytest.mark.parametrize("command", ["stop", "ls"])
def test_a_name_that_is_a_directory_here_is_a_slip(box: Box, command: str) -> None:
    box.start("actor leader", cwd=box.mkdir("tree"))
    result = box.tenure(f"{command} -w tree", code=None)
    assert result.code in (1, 2)
    assert "/tree" in result.complaint
    assert Actor("leader").untouched


@pytest.mark.parametrize("command", ["stop", "ls"])
def test_a_directory_inside_a_workspace_is_a_slip(box: Box, command: str) -> None:
    box.mkdir("tree/src")
    box.start("actor leader", cwd="tree")
    result = box.tenure(f"{command} -w tree/src", code=None)
    assert result.code in (1, 2)
    assert f"{box.dir}/tree" in result.complaint.replace("tree/src", "")
    assert Actor("leader").untouched


def test_a_name_that_has_been_used_is_no_slip(box: Box) -> None:
    box.mkdir("tree")
    box.tenure("run -w tree true")
    assert box.json("stop -w tree")["jobs"] == []


def test_a_job_name_is_unique_among_the_live_jobs_of_one_workspace(box: Box) -> None:
    first = box.start("-w one --name web actor first")
    assert "web" in box.tenure("start -w one --name web touch ran", code=1).complaint
    assert "web" in box.tenure("run -w one --name web touch ran", code=125).complaint
    assert not Path("ran").exists()
    box.start("-w two --name web actor second")
    box.tenure("stop -w one web")
    assert box.start("-w one --name web actor third") != first
    assert Actor("second").untouched


def test_of_many_starts_with_one_name_exactly_one_wins(box: Box) -> None:
    starts = [box.launch("start --name web sleep 100") for _ in range(20)]
    assert sorted(start.wait().code for start in starts) == [0] + [1] * 19
    assert len(box.jobs()) == 1


def test_a_job_name_is_looked_up_in_the_current_workspace(box: Box) -> None:
    box.start("--name web actor here")
    box.start("--name web actor there", cwd=box.mkdir("other"))
    here, there = Actor("here"), Actor("there")
    box.tenure("stop web", cwd="other")
    assert (here.untouched, there.alive) == (True, False)


def test_a_reused_name_means_the_live_job(box: Box) -> None:
    box.tenure("run --name web true")
    job = box.start("--name web sleep 100")
    assert box.json("stop web")["jobs"][0]["job"] == job
