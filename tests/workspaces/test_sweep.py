"""`tenure sweep`: processes in a directory that no stop of it would end."""

import os
import shutil
from pathlib import Path
from typing import Any

import pytest

from support import Actor, Box, named
from support.tracing import release, seize, step


def strays(box: Box, words: str, **options: Any) -> dict[str, Any]:
    return {stray["name"]: stray for stray in box.json(f"sweep {words}", **options)["strays"]}


def test_every_field(box: Box) -> None:
    deep = box.mkdir("tree/deep")
    stray = box.bystander("stray", "an argument", cwd=deep)
    answer = box.json("sweep tree")
    expected = {"pid": stray.pid, "name": "stray", "argv": ["actor", "stray", "an argument"], "cwd": str(deep)}
    expected |= {"deleted": False, "job": None}
    assert [{key: found[key] for key in expected} for found in answer["strays"]] == [expected]
    assert str(stray.pid) in box.tenure("sweep tree").out
    assert stray.untouched


def test_any_spelling_of_the_directory(box: Box) -> None:
    box.bystander("stray", cwd=box.mkdir("a tree"))
    Path("link").symlink_to("a tree")
    for spelling in ("'a tree/'", "link", "./link/.", "."):
        assert list(strays(box, spelling)) == ["stray"]


def test_deleted_lists_only_those_whose_directory_is_gone(box: Box) -> None:
    for name, directory in [("lost", "tree/gone"), ("housed", "tree/here"), ("joker", "tree/joke (deleted)")]:
        box.bystander(name, cwd=box.mkdir(directory))
    shutil.rmtree("tree/gone")
    box.mkdir("tree/gone")
    found = strays(box, "tree")
    assert {name: stray["deleted"] for name, stray in found.items()} == {"lost": True, "housed": False, "joker": False}
    assert found["joker"]["cwd"].endswith("joke (deleted)")
    assert list(strays(box, "tree --deleted --kill")) == ["lost"]
    assert (Actor("lost").alive, Actor("housed").untouched, Actor("joker").untouched) == (False, True, True)


def test_a_member_that_wandered_in_from_another_job_is_a_stray(box: Box) -> None:
    box.mkdir("tree")
    job = box.start("-c 'cd tree; exec actor visitor'")
    box.start("-C tree actor resident")
    Actor("visitor")
    Actor("resident")
    assert {name: stray["job"] for name, stray in strays(box, "tree").items()} == {"visitor": job}


def test_a_member_of_a_job_nested_in_a_covered_one_is_no_stray(box: Box) -> None:
    tree = box.mkdir("tree")
    box.start("-C tree -c", f"tenure start -w other -C / -c 'cd {tree}; exec actor inner'; exec actor outer")
    Actor("inner")
    Actor("outer")
    assert strays(box, "tree") == {}


def test_what_a_job_spared_is_a_stray(box: Box) -> None:
    box.tenure("run --spare sessions actor daemon --detach", cwd=box.mkdir("tree"))
    assert list(strays(box, "tree")) == ["daemon"]


def test_processes_of_tenure_are_never_strays(box: Box) -> None:
    box.launch("run -C / actor leader", cwd=box.mkdir("tree"))
    Actor("leader")
    box.launch("wait", *box.jobs(), cwd="tree")
    assert strays(box, "tree --kill") == {}
    assert Actor("leader").untouched


def test_no_ancestor_of_the_caller_is_a_stray(box: Box) -> None:
    result = box.run("sh -c", "sh -c 'setsid -w tenure sweep . --json; :'; :", cwd=box.mkdir("tree"))
    assert result.json["strays"] == []


def test_a_process_that_cannot_be_checked_is_counted_and_left(box: Box) -> None:
    box.mkdir("tree")
    before = box.json("sweep tree")["unreadable"]
    hidden = box.bystander("hidden", "--private", cwd="tree")
    answer = box.json("sweep tree --kill", code=None)
    assert (answer["strays"], answer["unreadable"] - before, hidden.untouched) == ([], 1, True)


@pytest.mark.root
def test_processes_of_other_users_are_not_counted(box: Box) -> None:
    box.spawn("sleep 100", cwd=box.mkdir("tree"), as_root=True)
    assert box.json("sweep tree --kill")["unreadable"] == 0
    assert named("sleep")


def test_kill_climbs_the_ladder(box: Box) -> None:
    tree = box.mkdir("tree")
    polite, stubborn = box.bystander("polite", "--slow", 100, cwd=tree), box.bystander("stubborn", "--deaf", cwd=tree)
    found = strays(box, "tree --kill")
    assert (polite.signals, polite.events[-1], stubborn.signals, stubborn.alive) == (["TERM"], "exit", ["TERM"], False)
    assert all(found[name]["outcome"] for name in ("polite", "stubborn"))


def test_kill_leaves_a_strays_child_that_lives_elsewhere(box: Box) -> None:
    box.spawn("sh -c '(cd /; exec actor child) & exec actor stray'", cwd=box.mkdir("tree"))
    child, stray = Actor("child"), Actor("stray")
    box.tenure("sweep tree --kill")
    assert (stray.alive, child.untouched) == (False, True)


@pytest.mark.parametrize("directory", ["/", "//", "/tmp/..", "/tmp/home", "/tmp/home/", "../home/.", "link", ""])
def test_kill_refuses_the_root_the_home_and_nothing(box: Box, directory: str) -> None:
    os.symlink(box.home, "link")
    bystanders = [box.bystander("at-home", cwd=box.home), box.bystander("here")]
    assert box.tenure("sweep --kill", directory, code=2).complaint
    assert all(bystander.untouched for bystander in bystanders)


def test_the_home_may_be_listed(box: Box) -> None:
    box.bystander("stray", cwd=box.home)
    assert list(strays(box, str(box.home))) == list(strays(box, "/")) == ["stray"]


def test_a_job_that_starts_once_the_records_were_read_is_no_stray(box: Box) -> None:
    tree = box.mkdir("tree")
    box.run("mkfifo cue")
    sweep = box.spawn("sh -c", "read line <cue; exec tenure sweep --json tree")
    with open("cue", "w") as cue:
        seize(sweep.pid)
        print(file=cue, flush=True)
    while Path("/proc") not in [link.resolve() for link in Path(f"/proc/{sweep.pid}/fd").iterdir()]:
        step(sweep.pid)
    box.start("-C", tree, "actor", "late")
    Actor("late")
    release(sweep.pid)
    assert sweep.wait().json["strays"] == []


@pytest.mark.parametrize(
    "line",
    [
        "tenure sweep . --kill | sort | cat",
        "tenure sweep . --kill 2>&1 | (cd / && exec sort) | cat",
        "sh -c 'tenure sweep . --kill >/dev/null; echo ended' | sort",
        "yes | cat | tenure sweep . --kill",
    ],
)
def test_the_callers_pipeline_is_spared_but_not_a_stray_that_shares_its_output(box: Box, line: str) -> None:
    # As under an agent: no job control, so all are in one process group, and the output of all goes into one pipe.
    script = f"actor stray --background; {line}; echo ${{PIPESTATUS[*]}}"
    shown = box.run("bash -c", 'bash -c "$0" | (cd / && exec cat)', script, cwd=box.mkdir("tree")).out
    assert str(128 + 15) not in shown.splitlines()[-1].split()
    assert (Actor("stray").signals, Actor("stray").alive) == (["TERM"], False)
    assert not {"sort", "cat", "yes"} & set(shown.split())


def test_a_process_that_the_caller_feeds_is_a_stray(box: Box) -> None:
    script = "exec 7> >(exec actor stray); until grep -q stray /tmp/journal; do sleep 0.01; done; tenure sweep . --kill"
    box.run("bash -c", f"{script}; true", cwd=box.mkdir("tree"))
    assert Actor("stray").signals == ["TERM"]
