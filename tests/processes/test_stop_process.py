"""`stop --process`: the token's process, and never another."""

import os
import signal
from pathlib import Path
from typing import Any

import pytest

from support import Box, await_state, named, settle, until
from support.foreign import retouched, token


def verdict(answer: Any) -> tuple[str, str | None, str | None]:
    return answer["outcome"], answer["reason"], answer["signal"]


def test_only_that_process_gets_one_term(box: Box) -> None:
    web, other = box.bystander("web", "--fan", 1, "--slow", 300), box.bystander("other")
    children = until(lambda: named("extra"), "its child")
    name = token(box, web.pid)
    assert verdict(box.json("stop --grace 10m --process", name)) == ("empty", None, "TERM")
    assert (web.alive, web.signals) == (False, ["TERM"])
    assert other.untouched
    assert named("extra") == children
    assert verdict(box.json("stop --process", name)) == ("empty", "exited", None)


def test_kill_follows_the_grace(box: Box) -> None:
    web = box.bystander("web", "--deaf")
    assert verdict(box.json("stop --grace 200ms --process", token(box, web.pid))) == ("empty", None, "KILL")
    assert not web.alive


def test_a_stopped_process_runs_its_handler(box: Box) -> None:
    web = box.bystander("web")
    os.kill(web.pid, signal.SIGSTOP)
    await_state(web.pid, "T")
    assert (
        box.tenure("stop --grace 10m --process", token(box, web.pid)).out == f"web (pid {web.pid}) ended after TERM\n"
    )
    assert web.signals == ["TERM"]


def test_a_reused_pid_is_left_alone(box: Box) -> None:
    first = box.spawn("sleep 100")
    name = token(box, first.pid)
    first.terminate()
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(first.pid - 1))
    heir = box.bystander("heir")
    assert heir.pid == first.pid
    assert verdict(box.json("stop --process", name)) == ("empty", "pid_reused", None)
    probed = box.json("probe --check port --process", name, code=1)
    assert (probed["result"], probed["reason"]) == ("gone", "pid_reused")
    settle()
    assert heir.untouched


@pytest.mark.parametrize(
    ("field", "outcome", "reason"),
    [
        ("inode", "empty", "pid_reused"),
        ("start_ticks", "empty", "pid_reused"),
        ("boot", "unverified", "other_boot"),
        ("namespace", "unverified", "other_pid_namespace"),
        ("init_ticks", "unverified", "other_pid_namespace"),
    ],
)
def test_every_part_of_a_token_must_fit(box: Box, field: str, outcome: str, reason: str) -> None:
    web = box.bystander("web")
    name = token(box, web.pid)
    if field == "inode" and name == retouched(name, inode="x"):
        pytest.skip("pidfds have inodes of their own only from Linux 6.9")
    answer = box.json("stop --process", retouched(name, **{field: 1}), code=int(outcome != "empty"))
    assert verdict(answer) == (outcome, reason, None)
    settle()
    assert web.untouched


def test_without_pidfds_nothing_is_signalled(box: Box) -> None:
    web = box.bystander("web")
    sandboxed = "without pidfds ENOSYS tenure"
    for name in (token(box, web.pid), box.run(f"{sandboxed} find -q --pid", web.pid).out.strip()):
        answer = box.run(f"{sandboxed} stop --json --process", name, code=1).json
        assert (answer["reason"], answer["signal"]) == ("no_pidfd", None)
    settle()
    assert web.untouched


def test_the_callers_ancestors_are_protected(box: Box) -> None:
    for pid in ("$$", "1"):
        result = box.run("sh -c", f'tenure stop --json --process "$(tenure find -q --pid {pid})"; exit $?', code=1)
        assert verdict(result.json) == ("survivors", "protected", None)


@pytest.mark.root
def test_another_users_process_is_reported_without_waiting(box: Box) -> None:
    theirs = box.bystander("theirs", as_root=True)
    answer = box.json("stop --grace 10m --process", token(box, theirs.pid), code=1)
    assert verdict(answer) == ("survivors", "permission_denied", None)
    assert theirs.untouched


def test_bad_usage_signals_nothing(box: Box) -> None:
    web = box.bystander("web")
    name = token(box, web.pid)
    for bad in ("", web.pid, name[:-1], name + "0"):
        assert "expected a whole token" in box.tenure("stop --process", bad, code=2).complaint
    for flag in ("--all", "--dry-run", "job", "--then true"):
        assert "cannot be used with" in box.tenure(f"stop {flag} --process", name, code=2).complaint
    assert web.untouched
