"""Where state is kept, what it holds, and what happens when it cannot be used."""

import fcntl
import os
import resource
import stat
from collections.abc import Callable
from pathlib import Path

import pytest

from machines.kinds import full, read_only
from support import Actor, Box
from support.records import live_record

STRANGER = 65534


def someone_elses(box: Box) -> None:
    box.mkdir(box.state).chmod(0o777)
    os.chown(box.state, STRANGER, STRANGER)


def symlink(box: Box) -> None:
    box.mkdir("real").chmod(0o700)
    box.state.symlink_to(box.dir / "real")


def plain_file(box: Box) -> None:
    box.write(box.state, "")


unusable = pytest.mark.parametrize(
    "spoil", [full, read_only, symlink, plain_file, pytest.param(someone_elses, marks=pytest.mark.root)]
)


@unusable
def test_a_plain_run_goes_on_in_silence(box: Box, spoil: Callable[[Box], None]) -> None:
    spoil(box)
    for command in ("run", "init"):
        result = box.tenure(f"{command} --linger 0 --report report -c 'setsid sleep 100 & echo fine; exit 3'", code=3)
        assert (result.out, result.err, box.report()["outcome"]) == ("fine\n", "", "empty")
    box.await_empty()


@unusable
def test_a_job_that_must_be_found_again_is_refused(box: Box, spoil: Callable[[Box], None]) -> None:
    spoil(box)
    for words, code in [("start", 1), ("run -w w", 125), ("run --name n", 125), ("run --leftovers keep", 125)]:
        assert box.env["TENURE_HOME"] in box.tenure(f"{words} touch ran", code=code).complaint
    box.await_empty()
    assert not Path("ran").exists()


@pytest.mark.parametrize("spoil", [symlink, plain_file, pytest.param(someone_elses, marks=pytest.mark.root)])
def test_stop_cannot_vouch_for_what_it_cannot_see(box: Box, spoil: Callable[[Box], None]) -> None:
    spoil(box)
    assert box.json("stop -w w --then 'touch ran'", code=1)["outcome"] == "unverified"
    assert not Path("ran").exists()
    assert not box.state.is_dir() or not list(box.state.iterdir())


def test_a_file_size_limit_does_not_kill_the_keeper(box: Box) -> None:
    job = box.start("-c 'seq 1000000; exec actor leader'", limits={resource.RLIMIT_FSIZE: 64 << 10})
    Actor("leader")
    assert box.json("stop", job)["jobs"][0]["cause"] == "stop"


def test_the_default_is_private_and_ignores_the_session_variables(box: Box) -> None:
    del box.env["TENURE_HOME"]
    env = {"TMPDIR": str(box.mkdir("temp")), "XDG_RUNTIME_DIR": str(box.mkdir("runtime"))}
    job = box.start("sleep 100", env=env, before_exec=lambda: os.umask(0))
    status = Path(f"/tmp/tenure-{box.user.uid}").lstat()
    assert (stat.S_IMODE(status.st_mode), status.st_uid) == (0o700, box.user.uid)
    assert list(box.jobs()) == [job]


@pytest.mark.root
def test_when_the_default_is_taken_the_home_is_used_and_readers_look_in_both(box: Box) -> None:
    del box.env["TENURE_HOME"]
    taken = Path(f"/tmp/tenure-{box.user.uid}")
    taken.mkdir()
    taken.chmod(0o777)
    os.chown(taken, STRANGER, STRANGER)
    first = box.start("-w w sleep 100")
    assert list(box.home.rglob(first))
    taken.rmdir()
    second = box.start("-w w sleep 100")
    assert set(box.jobs()) == {first, second}
    box.tenure("stop -w w")
    box.await_empty()


def test_a_very_long_path(box: Box) -> None:
    deep = box.mkdir(Path(*["d" * 250] * 15))
    box.env["TENURE_HOME"] = str(deep / "state")
    job = box.start("-c 'echo hello; exec actor leader'")
    Actor("leader")
    assert box.json("stop", job)["outcome"] == "empty"
    assert box.tenure("logs", job).out == "hello\n"


def test_the_first_starts_may_all_come_at_once(box: Box) -> None:
    starts = [box.launch("start sleep 100") for _ in range(20)]
    assert {start.wait().out.strip() for start in starts} == set(box.jobs())
    assert len(box.jobs()) == 20


def test_the_record_exists_before_the_command_runs_and_holds_no_environment(box: Box) -> None:
    script = 'test -s "$TENURE_HOME/live/$TENURE_JOB"'
    box.tenure("run -e GIVEN=secret-one -c", script, env={"INHERITED": "secret-two"})
    files = [path for path in box.state.rglob("*") if path.is_file()]
    assert files
    assert not [path for path in files if b"secret-" in path.read_bytes()]


def test_locks_are_held_by_tenure_and_not_by_members(box: Box) -> None:
    def locked(path: Path, how: int) -> bool:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, how | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
        return False

    record = live_record(box, box.start("actor leader"))
    assert locked(record, fcntl.LOCK_SH)
    assert (locked(box.state, fcntl.LOCK_EX), locked(box.state, fcntl.LOCK_SH)) == (True, False)
    box.crash(Actor("leader"))
    assert not locked(record, fcntl.LOCK_SH)
    assert not locked(box.state, fcntl.LOCK_EX)
