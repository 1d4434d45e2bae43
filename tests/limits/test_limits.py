"""`--max-memory`, `--max-pids` and `--max-cpus`, kept by a cgroup or by polling."""

import json
import os
import signal
from pathlib import Path

import pytest

from support import Actor, Box, settle, until
from support.cgroups import Cgroups, pids

EXCESSES = [
    ("--max-memory 32M", "memory 96", "memory"),
    ("--max-pids 20", "forks 64", "pids"),
    ("--max-pids 20", "threads 40", "pids"),
]


@pytest.fixture(params=["cgroup", "poll"])
def how(request: pytest.FixtureRequest) -> str:
    if request.param == "poll":
        return "--enforce poll"
    return f"--enforce cgroup --cgroup-parent {request.getfixturevalue('controllers').jobs}"


@pytest.mark.parametrize(("flag", "greed", "limit"), EXCESSES)
def test_a_job_past_its_limit_ends_and_harms_nobody(box: Box, how: str, flag: str, greed: str, limit: str) -> None:
    box.start(f"{how} {flag} actor neighbour")
    neighbour, bystander = Actor("neighbour"), box.bystander()
    result = box.tenure(f"run {how} {flag} --grace 10m --report report greedy {greed}", code=137)
    assert result.complaint == f"tenure: the job reached its --max-{limit}, so it was ended\n"
    report = box.report()
    assert (report["cause"], report["limit"], report["outcome"]) == ("limit", limit, "empty")
    assert report["enforce"] == how.split()[1]
    assert report["containment"] == ("subreaper" if "poll" in how else "cgroup")
    assert (neighbour.untouched, bystander.untouched) == (True, True)


def test_a_job_within_its_limits_is_left_alone(box: Box, how: str) -> None:
    box.tenure(f"run {how} --max-memory 64M --max-pids 8 --timeout 1s --report report greedy forks 8", code=124)
    report = box.report()
    assert (report["cause"], report["enforce"], report.get("limit")) == ("timeout", how.split()[1], None)


def test_a_limit_is_a_failure_that_a_service_is_restarted_for(box: Box, how: str) -> None:
    script = "test -e again && exec actor second; touch again; exec greedy memory 96"
    job = box.start(f"{how} --max-memory 32M --restart on-failure --restart-delay 0 -c", script)
    second = Actor("second")
    assert box.jobs()[job]["generation"] == 2
    (report,) = box.json("stop", job)["jobs"]
    assert (report["cause"], report.get("limit"), second.signals) == ("stop", None, ["TERM"])


def test_the_limits_are_spec_fields(box: Box) -> None:
    box.write("spec", json.dumps({"argv": ["greedy", "memory", "96"], "max_memory": 32 << 20, "enforce": "poll"}))
    job = box.start("--spec spec")
    assert "it reached its --max-memory" in box.tenure("wait", job, code=137).out + box.tenure("stop", job).out


def test_polling_does_not_count_what_would_be_spared(box: Box) -> None:
    script = "greedy memory 96 & exec actor leader"
    box.tenure("run --enforce poll --max-memory 32M --spare name:greedy --timeout 1500ms -c", script, code=124)


def test_polling_does_not_count_what_an_earlier_generation_spared(box: Box) -> None:
    box.write("daemon", "#!/bin/sh\nactor gate\nexec greedy memory 96\n", 0o755)
    script = "test -e again && exec actor second; touch again; ./daemon & exec actor first"
    job = box.start("--enforce poll --max-memory 32M --spare name:daemon -c", script)
    gate, _ = Actor("gate"), Actor("first")
    box.tenure("restart", job)
    second, daemon = Actor("second"), gate.stat.parent
    gate.quit()
    until(lambda: int(Path(f"/proc/{daemon}/statm").read_text().split()[1]) > 16384, "the daemon to grow")
    settle(0.5)
    assert second.untouched


def test_a_hog_among_the_members_ends_the_rest_politely(box: Box, controllers: Cgroups) -> None:
    script = "actor daemon --detach; greedy memory 96 & exec sleep 100"
    box.tenure("run --max-memory 32M --report report --cgroup-parent", controllers.jobs, "-c", script, code=137)
    assert Actor("daemon").signals == ["TERM"]
    assert 24 << 20 < box.report()["usage"]["peak_memory_bytes"] < 33 << 20
    assert controllers.left() == []


def test_a_limit_too_small_for_exec_takes_only_the_leader(box: Box, controllers: Cgroups) -> None:
    words = ["x" * 100_000] * 15
    box.tenure("run --max-memory 1M --report report --cgroup-parent", controllers.jobs, "true", *words, code=137)
    assert box.report()["cause"] == "limit"


def test_the_kernel_has_the_limits_and_swap_is_shut(box: Box, controllers: Cgroups) -> None:
    job = box.start("--max-memory 64M --max-pids 9 --max-cpus 1.5 --cgroup-parent", controllers.jobs, "actor", "one")
    made = controllers.of(Actor("one").pid)
    expected = {"memory.max": str(64 << 20), "memory.swap.max": "0", "pids.max": "9", "cpu.max": "150000 100000"}
    assert {name: (made / name).read_text().strip() for name in expected} == expected
    (made / "pids.max").write_text("max")
    box.tenure("restart", job)
    assert {name: (made / name).read_text().strip() for name in expected} == expected


def test_max_cpus_slows_a_job_and_does_not_end_it(box: Box, controllers: Cgroups) -> None:
    box.tenure("run --max-cpus 0.1 --report report --cgroup-parent", controllers.jobs, "greedy", "cpu", "300")
    report = box.report()
    assert report["cause"] == "exit"
    assert report["usage"]["wall_ms"] > 6 * report["usage"]["cpu_ms"] > 6 * 290


@pytest.mark.parametrize("command", ["run", "start", "start --restart always"])
def test_tenure_alone_in_a_cgroup_steps_aside_and_comes_back(box: Box, controllers: Cgroups, command: str) -> None:
    scope = controllers.make("scope")
    box.launch(f"{command} --max-pids 9 --max-memory 64M actor leader", before_exec=controllers.enter(scope))
    leader = Actor("leader")
    made, leaf = controllers.of(leader.pid), controllers.of(leader.keeper)
    assert (made.parent, leaf.parent, pids(scope)) == (scope, scope, set())
    assert (made / "pids.max").read_text() == "9\n"
    box.tenure("stop --all")
    assert (controllers.left(), (scope / "cgroup.subtree_control").read_text().strip()) == ([], "")


def test_gc_removes_the_leaf_after_a_crash(box: Box, controllers: Cgroups) -> None:
    scope = controllers.make("scope")
    box.start("--max-pids 9 actor leader", before_exec=controllers.enter(scope))
    box.crash(Actor("leader"))
    assert box.json("gc")["outcome"] == "empty"
    assert (controllers.left(), (scope / "cgroup.subtree_control").read_text().strip()) == ([], "")


def test_a_job_that_ends_leaves_its_neighbours_limits_on(box: Box, controllers: Cgroups) -> None:
    scope = controllers.make("scope")
    first = box.start("--max-pids 9 actor first", before_exec=controllers.enter(scope))
    box.start("--max-pids 7 --cgroup-parent", scope, "actor", "second")
    box.tenure("stop", first)
    assert (controllers.of(Actor("second").pid) / "pids.max").read_text() == "7\n"
    box.tenure("stop --all")
    box.await_empty()
    box.tenure("gc")
    assert controllers.left() == []


@pytest.mark.parametrize("flag", ["--max-memory 64M", "--max-pids 9"])
def test_another_process_in_the_parent_is_never_moved(box: Box, controllers: Cgroups, flag: str) -> None:
    bystander = box.bystander()
    assert "it holds other processes" in box.tenure(f"run {flag} true", code=125).complaint
    assert (controllers.of(bystander.pid), controllers.left()) == (controllers.home, [])
    assert (controllers.home / "cgroup.type").read_text() == "domain\n"


@pytest.mark.parametrize(("flag", "greed"), [("--max-memory {}M", "memory 96"), ("--max-pids {}", "forks 64")])
def test_a_nested_jobs_limit_is_not_the_outer_ones(box: Box, controllers: Cgroups, flag: str, greed: str) -> None:
    inner = f"tenure run {flag.format(20)} --report inner greedy {greed}"
    box.tenure(f"run {flag.format(200)} --report outer --cgroup-parent {controllers.jobs} {inner}", code=137)
    assert (box.report("inner")["cause"], box.report("outer")["cause"], controllers.left()) == ("limit", "exit", [])


def test_a_limit_above_the_job_is_not_reported_as_its_own(box: Box, controllers: Cgroups) -> None:
    (controllers.jobs / "pids.max").write_text("8")
    job = box.start("--max-pids 50 --cgroup-parent", controllers.jobs, "greedy", "forks", "32")
    until(lambda: (controllers.jobs / "pids.current").read_text() == "8\n", "the outer limit to be reached")
    assert box.json("stop", job)["jobs"][0]["cause"] == "stop"


def test_a_guard_that_takes_over_reports_the_limit(box: Box, controllers: Cgroups) -> None:
    script = "actor deaf --detach --deaf; exec greedy forks 64"
    job = box.start("--max-pids 20 --grace 10m --cgroup-parent", controllers.jobs, "-c", script)
    deaf = Actor("deaf")
    deaf.await_event("TERM")
    os.kill(deaf.keeper, signal.SIGKILL)
    (report,) = box.json("stop --grace 0", job)["jobs"]
    assert (report["cause"], report["limit"], controllers.left()) == ("limit", "pids", [])


def test_doctor_says_whether_limits_can_be_had(box: Box, controllers: Cgroups) -> None:
    def check() -> dict[str, object]:
        return next(check for check in box.json("doctor")["checks"] if check["name"] == "limits")

    assert check()["ok"]
    box.bystander()
    assert "it holds other processes" in str(check()["detail"])


@pytest.mark.parametrize("flag", ["--max-memory 64M", "--max-pids 9", "--max-cpus 1"])
@pytest.mark.parametrize(("command", "code"), [("run", 125), ("start", 1)])
def test_a_missing_controller_fails_the_start(box: Box, cgroups: Cgroups, flag: str, command: str, code: int) -> None:
    said = box.tenure(f"{command} {flag} touch ran", code=code).complaint
    assert f"cannot give the job a cgroup in {cgroups.home}: it has no " in said
    assert "systemd-run --user --scope -p Delegate=yes" in said
    assert ("--enforce poll" in said) == ("cpus" not in flag)
    assert (Path("ran").exists(), cgroups.left(), box.jobs("--all")) == (False, [], {})


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ("--cgroup-parent /tmp", "cgroup in /tmp: it is not a version 2 cgroup"),
        ("--cgroup-parent /nowhere", "cgroup in /nowhere: No such file"),
        ("--cgroup-parent ''", "--cgroup-parent is empty"),
        ("--contain cgroup --spare sessions", "--spare cannot go with a cgroup"),
        ("--max-pids 9 --spare name:x", "--spare cannot go with a cgroup"),
        ("--contain subreaper --max-pids 9", "contradicts"),
        ("--contain jail", "invalid value 'jail'"),
        ("--enforce poll", "needs a limit"),
        ("--enforce poll --max-cpus 1", "cannot be polled"),
        ("--max-memory 4K", "at least 1M"),
        ("--max-pids 0", "from 1 to 4194304"),
        ("--max-cpus nan", "expected a number of CPUs"),
        ("--max-cpus 0", "expected a number of CPUs"),
    ],
)
def test_bad_limits_say_why_and_run_nothing(box: Box, flags: str, why: str) -> None:
    assert why in box.tenure(f"run {flags} touch ran", code=125).err
    assert not Path("ran").exists()
