"""`leaks` over the imitation of macOS."""

import os
import resource

import pytest

from support import Actor, Box, Terminal, until
from support.leaks import GONE, orphan, trees, verdicts, worktree

pytestmark = pytest.mark.skipif(not os.environ.get("TENURE_IMITATE_MACOS"), reason="scripts/tracked runs these")


@pytest.mark.parametrize("kernel", [{}, {"TENURE_IMITATE_NO_IDS": "1"}], ids=["unique ids", "no unique ids"])
def test_leaks_are_found_and_ended(box: Box, kernel: dict[str, str]) -> None:
    box.env |= kernel
    agent, doomed = box.bystander("claude"), box.mkdir("doomed")
    leaks = [
        orphan(box, "deleted", cwd=doomed),
        orphan(box, "abandoned", "--fan 2", env=GONE),
        orphan(box, "server", "--port 3000", cwd=worktree(box, "/tmp/tree"), env={"XPC_SERVICE_NAME": "0"}),
    ]
    live = orphan(box, "live", env={"CLAUDE_PID": str(agent.pid)})
    doomed.rmdir()
    assert verdicts(box) == {
        "deleted": ["directory_deleted"],
        "abandoned": ["agent_gone"],
        "server": ["serves_from_worktree"],
        "live": "agent_alive",
    }
    tokens = [tree["token"] for name, tree in trees(box, "--all").items() if name != "live"]
    assert [tree["result"] for tree in box.json("leaks --kill", *tokens)["trees"]] == ["ended"] * 3
    assert not any(leak.alive for leak in leaks)
    box.await_empty(but=[agent, live])
    assert live.untouched
    assert box.json("leaks --kill", tokens[0])["trees"][0]["result"] == "gone"


def test_launchds_jobs_applications_and_terminals_are_wanted(box: Box) -> None:
    tree = worktree(box)
    orphan(box, "leak", env=GONE)
    for port, label in enumerate(("homebrew.mxcl.redis", "application.com.example.Notes.1.2", "0"), 3000):
        box.run(f"actor job{port} --detach --port {port}", cwd=tree, env={"XPC_SERVICE_NAME": label})
    box.run("env -i /tmp/bin/actor hidden --detach --port 3003", cwd=tree)
    box.run("bash -c", "exec -a /Applications/Notes.app/Contents/MacOS/Notes actor notes --background", env=GONE)
    box.spawn("sh -c", "actor typed --background; exec actor shell", terminal=(terminal := Terminal()), env=GONE)
    Actor("shell")
    assert verdicts(box) == {"leak": ["agent_gone"]}
    terminal.close()


def test_a_tracked_orphan_is_no_leak(box: Box) -> None:
    orphan(box, "leak", env=GONE)
    box.start("-c", "actor marked --detach; exec actor first", env=GONE)
    # The marker's slots are above this limit, so only the record lists these.
    script = "(env -u TENURE_JOB actor unmarked & exec actor parent); exec actor second"
    box.start("-c", script, env=GONE, limits={resource.RLIMIT_NOFILE: 128})
    unmarked = Actor("unmarked")
    until(lambda: any(p["pid"] == unmarked.pid for job in box.jobs().values() for p in job["processes"]), "its job")
    Actor("parent").quit()
    Actor("first"), Actor("second")
    until(lambda: set(trees(box, "--all")) == {"leak"}, "the record to list the orphan")
    assert verdicts(box, env={"TENURE_HOME": "/tmp/other"}) == {"leak": ["agent_gone"], "unmarked": "from_job"}
