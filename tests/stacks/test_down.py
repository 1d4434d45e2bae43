"""`tenure down`, and the other ways in which a stack ends."""

import json
import shutil
from pathlib import Path

import pytest

from support import Actor, Box, until
from support.records import edit_header, live_record
from support.services import end_of, starts
from support.stacks import ended_before, running, service, three_levels, up, write


@pytest.mark.parametrize("file", ["as it was", "broken", "gone", "another"])
def test_dependents_go_first_whatever_became_of_the_file(box: Box, file: str) -> None:
    write(box, *three_levels("--slow 200"))
    up(box)
    box.start("--name apart -- actor apart")
    if file == "gone":
        Path("tenure.toml").unlink()
    elif file != "as it was":
        write(box, "[[[" if file == "broken" else service("db", on_end="touch ran"))
    assert [report["name"] for report in box.json("down")["jobs"]] == ["api", "db"]
    assert ended_before(Actor("api"), Actor("db"))
    assert Actor("apart").untouched and not Path("ran").exists()
    assert box.tenure("down").out == "no jobs to stop\n"


def test_a_name_takes_its_dependents_and_leaves_the_rest(box: Box) -> None:
    write(box, *three_levels(), service("web"))
    up(box)
    assert "no service or task dbb" in box.tenure("down web dbb", code=2).complaint
    box.tenure("down api")
    assert running(box) == ["db", "web"]
    up(box)
    box.tenure("down db")
    assert running(box) == ["web"] and Actor("web").untouched


def test_a_failed_entry_is_listed_until_it_is_down_or_removed(box: Box) -> None:
    write(box, service("first", run="exit 3"), service("second", run="exit 3"))
    box.tenure("up", code=1)
    assert "first" in box.tenure("ls").out
    box.tenure("down first")
    assert "first" not in box.tenure("ls").out and "second" in box.tenure("ls").out
    write(box, "[services]")
    box.tenure("up")
    assert "second" not in box.tenure("ls").out


def test_it_ends_an_up_that_is_waiting(box: Box) -> None:
    write(box, service("db", ready="cmd:false", ready_timeout=0), service("api", needs="db"))
    waiting = box.launch("up")
    Actor("db")
    box.tenure("down")
    assert waiting.wait().code == 1 and "cause: stop" in waiting.err and starts("api") == []
    box.await_empty()


def test_from_inside_it_skips_its_own_job(box: Box) -> None:
    inside = "until test -e go; do sleep 0.05; done; tenure down --json > answer; actor still"
    write(box, service("db"), service("shell", run=inside, ready=None))
    job = box.json("up")["entries"][1]["job"]
    box.write("go", "")
    assert Actor("still").untouched and box.report("answer")["skipped"] == [job] and not Actor("db").alive


def test_a_damaged_record_is_a_doubt_and_no_reason_to_start_a_twin(box: Box) -> None:
    write(box, service("db"))
    job = box.json("up")["entries"][0]["job"]
    edit_header(live_record(box, job), lambda header: header.update(version=99))
    assert box.tenure("up --json", code=1).error_code == "bad_record"
    answer = box.json("down", code=1)
    assert (answer["outcome"], answer["skipped"]) == ("unverified", [job]) and Actor("db").untouched


@pytest.fixture
def trees(box: Box) -> list[Path]:
    """Two worktrees with one file. An actor's name ends in its worktree's."""
    box.write(box.home / ".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
    run = "exec actor {}-${{PWD##*/}} --port $PORT --slow 200".format
    write(box, service("db", run=run("db")), service("api", run=run("api"), needs="db"))
    box.run(
        "sh -ec 'git init -q; git add .; git commit -qm first; git worktree add -qd ../a; git worktree add -qd ../b'"
    )
    return [Path("/tmp/a"), Path("/tmp/b")]


def reserved(box: Box) -> list[str]:
    return sorted(json.loads(path.read_text())["file"] for path in (box.state / "stacks").iterdir())


@pytest.mark.needs("git")
def test_removing_a_worktree_stops_dependents_first_and_frees_its_ports(box: Box, trees: list[Path]) -> None:
    for tree in trees:
        up(box, cwd=tree)
    box.write(trees[0] / "tenure.toml", "[[[")
    box.tenure("worktree remove --force", trees[0])
    assert ended_before(Actor("api-a"), Actor("db-a"))
    assert Actor("api-b").untouched and Actor("db-b").untouched
    assert reserved(box) == ["/tmp/b/tenure.toml"]


@pytest.mark.needs("git")
def test_a_stack_ends_when_its_worktree_is_deleted(box: Box, trees: list[Path]) -> None:
    doomed = box.json("up", cwd=trees[0])["entries"]
    up(box, cwd=trees[1])
    shutil.rmtree(trees[0])
    assert [end_of(box, entry["job"])["cause"] for entry in doomed] == ["path", "path"]
    until(lambda: running(box) == ["api", "db"], "only the other stack to be left")
    assert Actor("api-b").untouched and Actor("db-b").untouched
    box.tenure("env")
    assert reserved(box) == ["/tmp/b/tenure.toml", "/tmp/work/tenure.toml"]


@pytest.mark.parametrize("has_usual_file", [True, False])
def test_with_nothing_to_stop_it_names_the_other_stacks_that_are_up(box: Box, has_usual_file: bool) -> None:
    box.write("Procfile.dev", "web: exec actor web\n")
    up(box, "-f Procfile.dev")
    if has_usual_file:
        write(box, service("db"))
    answer = box.json("down")
    assert answer["jobs"] == [] and "`tenure down -f /tmp/work/Procfile.dev` stops it" in answer["warnings"][-1]
    assert Actor("web").untouched
