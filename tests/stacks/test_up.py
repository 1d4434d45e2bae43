"""`tenure up` makes the jobs match the file, and touches nothing else."""

import signal

import pytest

from support import Actor, Box, await_gone, until
from support.services import await_start, starts
from support.stacks import lines, running, service, task, three_levels, up, write


def test_it_starts_in_order_and_a_second_up_does_nothing(box: Box) -> None:
    write(box, *three_levels())
    first = box.tenure("up")
    ports = box.json("env")["ports"]
    assert [line.split() for line in first.out.splitlines()] == [
        ["SERVICE", "STATUS", "ADDRESS"],
        ["db", "started", f"localhost:{ports['db']}"],
        ["api", "started", f"localhost:{ports['api']}"],
    ]
    steps = [" ".join(line.split()[:2]) for line in first.err.splitlines()]
    assert steps == ["db: starting", "db: ready", "migrate: running", "migrate: done", "api: starting", "api: ready"]
    assert up(box) == {"db": "unchanged", "api": "unchanged"}
    assert box.tenure("up").err == ""
    assert lines("migrations") == [str(ports["db"])]
    assert Actor("db").untouched and Actor("api").untouched


def test_entries_start_side_by_side_and_wait_only_for_what_they_need(box: Box) -> None:
    # `slow` can get ready only after `second`, which is a level further down.
    slow = service("slow", ready="cmd:test -e second-began")
    write(
        box,
        slow,
        service("first"),
        service("second", run="touch second-began; actor second", ready=None, needs="first"),
    )
    assert up(box) == dict.fromkeys(["slow", "first", "second"], "started")


def test_an_edit_restarts_only_what_changed(box: Box) -> None:
    write(box, *three_levels(), service("old"))
    up(box)
    db, api, old = Actor("db"), Actor("api"), Actor("old")
    write(box, "# A comment, another order and one more port change nothing.", service("new"), *three_levels()[::-1])
    answer = box.json("up")
    assert {e["name"]: e["action"] for e in answer["entries"]} == {
        "new": "started",
        "db": "unchanged",
        "api": "unchanged",
    }
    assert answer["stopped"] == ["old"] and not old.alive and api.untouched
    write(box, service("new"), *three_levels("--code 3"))
    assert up(box) == {"new": "unchanged", "db": "unchanged", "migrate": "ran", "api": "restarted"}
    assert db.untouched and api.signals == ["TERM"] and len(lines("migrations")) == 2


def test_an_edit_of_dotenv_restarts_those_that_get_it(box: Box) -> None:
    write(box, service("gets"), service("overrides", env={"A": "own"}), service("apart", env_file=[]))
    box.write(".env", "A=1\n")
    up(box)
    box.write(".env", "# The same.\nexport A='1'\n")
    assert set(up(box, env={"UNRELATED": "x"}).values()) == {"unchanged"}
    box.write(".env", "A=2\n")
    assert up(box) == {"gets": "restarted", "overrides": "unchanged", "apart": "unchanged"}
    box.write(".env", "A=secret\n")
    told = box.tenure("up").err
    assert "gets: stopping, since its entry in the file, or a variable that it gets, has changed" in told
    assert "secret" not in told


def test_a_new_port_restarts_an_entry_that_names_it(box: Box) -> None:
    user = service("user", run="echo ${MAIL_PORT:-none} >> seen; exec actor user --port $PORT")
    write(box, user, service("other"))
    up(box)
    write(box, 'ports = ["mail"]', user, service("other"))
    assert up(box) == {"user": "restarted", "other": "unchanged"}
    assert lines("seen") == ["none", str(box.json("env")["ports"]["mail"])]


def test_names_choose_entries_and_a_task_runs_only_for_a_start(box: Box) -> None:
    write(box, *three_levels(), service("web"), task("seed", "echo >> seeds", needs="migrate"))
    assert up(box, "db") == {"db": "started"}
    assert up(box) == {"db": "unchanged", "migrate": "ran", "api": "started", "web": "started"}
    box.tenure("stop db")
    assert up(box, "api") == {"db": "started", "api": "unchanged"}
    assert (len(lines("migrations")), lines("seeds")) == (1, [])
    write(box, *three_levels(), task("seed", "echo >> seeds", needs="migrate"))
    assert up(box, "seed") == {"db": "unchanged", "migrate": "ran", "seed": "ran"}
    assert running(box) == ["api", "db", "web"]
    assert "no service or task nope; it has: db, migrate, api, seed" in box.tenure("up nope", code=2).complaint


def test_it_restarts_a_service_whose_listener_has_gone(box: Box) -> None:
    write(box, service("web", run="actor app --port $PORT; exec actor watcher"), service("db"))
    up(box)
    Actor("app").quit()
    watcher = Actor("watcher")
    again = box.tenure("up")
    assert "web: stopping, since it no longer listens" in again.err
    assert not watcher.alive and len(starts("app")) == 2 and Actor("db").untouched


def test_it_mends_a_crashed_a_paused_and_a_backing_off_service(box: Box) -> None:
    failing = service("failing", "--code 1", restart="always", restart_delay="10m")
    write(box, service("crashed", ready=None), service("paused"), failing)
    jobs = {entry["name"]: entry["job"] for entry in box.json("up")["entries"]}
    box.crash(Actor("crashed"))
    box.tenure("pause paused")
    Actor("failing").quit()
    box.await_job_state(jobs["failing"], "backoff")
    box.await_job_state(jobs["crashed"], "crashed")
    assert up(box) == {"crashed": "restarted", "paused": "unchanged", "failing": "restarted"}
    assert not Actor("crashed").alive
    assert [job["state"] for job in box.jobs().values()] == ["running"] * 3


@pytest.mark.parametrize("is_task", [True, False])
def test_a_failure_is_named_and_what_needs_it_does_not_start(box: Box, is_task: bool) -> None:
    run = "echo no such table; exit 3"
    broken = task("broken", run) if is_task else service("broken", run=run)
    write(box, broken, service("api", needs="broken"), service("web", needs="api"), service("apart"))
    failed = box.tenure("up", code=1)
    assert failed.out == "" and failed.err.endswith("; not started: api, web\nno such table\n")
    assert "tenure: broken failed: " in failed.err and "code 3" in failed.err
    assert running(box) == ["apart"] and starts("api") == []
    error = box.tenure("up --json", code=1).json["error"]
    assert (error["code"], error["output"]) == ("not_ready", "no such table\n")


def test_a_service_that_ends_while_others_start_is_a_failure(box: Box) -> None:
    write(box, service("brief", run="echo bye", ready=None), task("later", "tenure wait brief", needs="brief"))
    assert "brief failed" in box.tenure("up later", code=1).err


def test_a_missing_program_is_a_failure_of_its_entry(box: Box) -> None:
    write(box, service("web", run=["no such program"]))
    failed = box.tenure("up --json", code=1)
    assert failed.error_code == "not_found" and "web failed" in failed.json["error"]["message"]
    assert failed.json["error"]["message"].endswith("give `run` without the brackets")


def test_a_service_with_no_check_is_not_called_ready(box: Box) -> None:
    write(box, service("web", ready=None))
    assert box.tenure("up").err.splitlines() == ["web: starting", "web: started, with no `ready` to wait for"]


def test_a_job_of_that_name_which_is_not_the_stacks_is_left_alone(box: Box) -> None:
    write(box, service("old"))
    up(box)
    box.start("--name db -- actor theirs")
    write(box, *three_levels())
    assert box.tenure("up --json", code=1).error_code == "name_taken"
    assert Actor("old").untouched
    write(box, service("old"), to="other.toml")
    assert "down -f /tmp/work/tenure.toml" in box.tenure("up -f other.toml", code=1).complaint
    assert box.json("down -f other.toml")["jobs"] == []
    box.tenure("down")
    assert Actor("theirs").untouched and running(box) == ["db"]


def test_several_ups_at_once_start_each_service_once(box: Box) -> None:
    write(box, *three_levels(), service("gate", ready="cmd:test -e open"))
    ups = [box.launch("up") for _ in range(3)]
    until(lambda: sum("waiting for another" in one.err for one in ups) == 2, "two to queue")
    box.write("open", "")
    assert [one.wait().code for one in ups] == [0, 0, 0]
    await_start("gate", 1)
    assert [len(starts(name)) for name in ("db", "api", "gate")] == [1, 1, 1] and len(lines("migrations")) == 1


def test_a_task_may_ask_for_the_variables_but_not_for_an_up(box: Box) -> None:
    write(box, task("asks", "tenure env > printed; tenure up 2> refusal; test $? = 2"), service("web", needs="asks"))
    up(box)
    assert "WEB_PORT" in lines("printed")[0] and "is inside asks" in lines("refusal")[0]


def test_an_interrupted_up_leaves_its_jobs_for_the_next(box: Box) -> None:
    write(box, service("db", ready="cmd:test -e open"), service("api", needs="db"))
    first = box.launch("up")
    db = Actor("db")
    first.signal(signal.SIGINT)
    await_gone(first.pid)
    second = box.launch("up")
    until(lambda: "db: waiting" in second.err, "the second to find the job")
    assert starts("api") == []
    box.write("open", "")
    assert second.wait().code == 0 and db.untouched and running(box) == ["api", "db"]


def test_an_up_that_had_to_queue_goes_by_the_file_as_it_is_by_then(box: Box) -> None:
    gate = service("gate", ready="cmd:test -e open")
    write(box, gate)
    first = box.launch("up")
    Actor("gate")
    queued = box.launch("up")
    until(lambda: "waiting for another" in queued.err, "it to queue")
    write(box, gate, service("added"))
    box.write("open", "")
    assert (first.wait().code, queued.wait().code) == (0, 0) and running(box) == ["added", "gate"]


@pytest.mark.parametrize(
    ("state", "why"),
    [("backoff", "it ended with exit code 3, and waits to be restarted"), ("stopping", "it is ending")],
)
def test_a_service_that_is_no_longer_ready_when_the_rest_are_is_a_failure(box: Box, state: str, why: str) -> None:
    early = service("early", "--code 3 --deaf", restart="always", restart_delay="10m", grace="10m")
    write(box, early, service("gate", ready="cmd:test -e open", needs="early"))
    waiting = box.launch("up")
    Actor("gate")
    (job,) = [job for job, facts in box.jobs().items() if facts["name"] == "early"]
    if state == "backoff":
        Actor("early").quit()
    else:
        box.launch("stop early")
    box.await_job_state(job, state)
    box.write("open", "")
    assert waiting.wait().code == 1 and f"early failed: job {job}: {why}" in waiting.err


@pytest.mark.parametrize("command", ["up", "down"])
def test_a_stack_keeps_its_jobs_when_a_repository_is_made_above_it(box: Box, command: str) -> None:
    app = box.mkdir("app")
    write(box, service("db"), to=app / "tenure.toml")
    ports = box.json("up", cwd=app)["ports"]
    old = Actor("db")
    box.mkdir(".git")
    answer = box.json(command, cwd=app)
    assert not old.alive and running(box) == (["db"] if command == "up" else [])
    assert command == "down" or answer["ports"] == ports
