"""`--label`: giving a job labels, and selecting by them."""

import json

import pytest

from support import Actor, Box, Channel, Terminal
from support.records import live_record


@pytest.fixture
def jobs(box: Box) -> dict[str, str]:
    flags = {
        "red-shop": "-w shop --label team=red --label tier=web",
        "blue-shop": "-w shop --label team=blue --label tier=web",
        "red-blog": "-w blog --label team=red",
        "plain": "-w shop",
    }
    jobs = {name: box.start(f"{more} -c", f"echo from {name}; exec actor {name}") for name, more in flags.items()}
    assert all(Actor(name).untouched for name in jobs)
    return jobs


def ended(jobs: dict[str, str]) -> set[str]:
    return {name for name in jobs if not Actor(name).untouched}


def test_labels_come_from_flags_a_spec_and_a_stack(box: Box) -> None:
    box.write("spec", json.dumps({"argv": ["true"], "label": {"a": "spec", "b": "x=é y"}}))
    box.tenure("run --spec spec --label a=flag --label c=")
    box.write("tenure.toml", '[services.db]\nrun = "actor db"\nlabel = { tier = "data" }\n')
    box.tenure("up")
    box.start("actor plain")
    labels = [job.get("labels") for job in box.jobs("--all").values()]
    assert labels == [{"a": "flag", "b": "x=é y", "c": ""}, {"tier": "data"}, None]


def test_the_limits_themselves_are_allowed(box: Box) -> None:
    labels = {f"{number:063}": "v" * 255 for number in range(32)}
    job = box.start(" ".join(f"--label {key}={value}" for key, value in labels.items()), "sleep", 100)
    assert box.jobs()[job]["labels"] == labels


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["team"], "expected KEY=VALUE"),
        (["=red"], "a key is 1 to 63"),
        (["a b=red"], "a key is 1 to 63"),
        (["k" * 64 + "=red"], "a key is 1 to 63"),
        (["k=" + "v" * 256], "at most 255 bytes"),
        (["k=\x1b[2J"], "control character"),
        (["k=\udcff"], "must be UTF-8"),
        ([f"k{number}=v" for number in range(33)], "at most 32 labels"),
    ],
)
def test_a_bad_label_starts_nothing(box: Box, labels: list[str], cause: str) -> None:
    flags = [f"--label={label}" for label in labels]
    complaint = box.tenure("run", *flags, "touch", "ran", code=125).complaint
    assert cause in complaint and "\x1b" not in complaint
    assert not (box.dir / "ran").exists()


def test_ls_top_and_logs_select_by_label(box: Box, jobs: dict[str, str]) -> None:
    assert set(box.jobs("--label team=red")) == {jobs["red-shop"], jobs["red-blog"]}
    assert set(box.jobs("--label team=red --label tier=web")) == {jobs["red-shop"]}
    assert set(box.jobs("-w blog --label team=red")) == {jobs["red-blog"]}
    assert box.jobs("--label team=re") == {}

    log = box.tenure("logs -w shop --label team=red").out
    assert {name for name in jobs if f"from {name}" in log} == {"red-shop"}
    assert "has a log and the label team=green" in box.tenure("logs -w shop --label team=green").complaint

    terminal = Terminal(columns=200)
    top = box.launch("top --label team=blue", terminal=terminal)
    terminal.expect(jobs["blue-shop"])
    terminal.send("q")
    shown = terminal.read_to_end()
    assert top.wait().code == 0
    assert {name for name, job in jobs.items() if job in shown} <= {"blue-shop"}


def test_a_follower_takes_only_later_jobs_with_the_label(box: Box) -> None:
    output = Channel.of("pipe")
    box.start("--label team=red echo first")
    follower = box.launch("logs -f --label team=red", stdout=output)
    output.expect("first")
    box.tenure("wait", box.start("echo stranger"))
    box.start("--label team=red echo later")
    assert "stranger" not in output.expect("later")
    follower.terminate()


@pytest.mark.parametrize(
    ("target", "names"),
    [
        ("--label team=red", {"red-shop", "red-blog"}),
        ("--label team=red -w shop", {"red-shop"}),
        ("--label team=red --label tier=web --all", {"red-shop"}),
        ("--label tier=web --under .", {"red-shop", "blue-shop"}),
        ("--label team=red {red-blog} {plain}", {"red-blog"}),
    ],
)
def test_a_label_narrows_a_stop(box: Box, jobs: dict[str, str], target: str, names: set[str]) -> None:
    target, chosen = target.format_map(jobs), {jobs[name] for name in names}
    assert {job["job"] for job in box.json(f"stop --dry-run {target}")["jobs"]} == chosen
    assert {report["job"] for report in box.json(f"stop {target}")["jobs"]} == chosen
    assert ended(jobs) == names


def test_a_selector_that_is_wrong_ends_nothing(box: Box, jobs: dict[str, str]) -> None:
    for target in ("", "--all", "-w shop", jobs["plain"]):
        assert box.tenure(f"stop --label team= {target}").out == "no jobs to stop: none has the label team=\n"
    assert box.json("stop --label team=red --label team=blue")["jobs"] == []
    for label in ("", "team"):
        assert "expected KEY=VALUE" in box.tenure("stop --all --label", label, code=2).err
    assert "--then" in box.tenure("stop -w shop --label team=red --then true", code=2).err
    assert ended(jobs) == set()


def test_a_stop_by_label_refuses_no_start(box: Box) -> None:
    box.start("--label team=red --grace 10m actor slow --deaf")
    slow = Actor("slow")
    stop = box.launch("stop -w . --label team=red")
    slow.await_event("TERM")
    box.tenure("run true")
    slow.quit()
    assert stop.wait().code == 0


def test_a_damaged_record_counts_unless_it_is_known_to_lack_the_label(box: Box) -> None:
    job = box.start("--label team=red actor red")
    with live_record(box, job).open("a") as record:
        record.write("garbage\n")
    assert box.json("stop --label team=blue")["outcome"] == "empty"
    answer = box.json("stop --label team=red", code=1)
    assert (answer["outcome"], answer["skipped"]) == ("unverified", [job])
    assert Actor("red").untouched
