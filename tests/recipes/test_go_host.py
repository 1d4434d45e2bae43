"""`examples/lease-host.go`."""

import signal

import pytest

from support import Actor, Box, go, settle
from support.recipes import ROOT, snippets

EXAMPLE = ROOT / "examples/lease-host.go"


def test_the_recipe_is_from_the_example() -> None:
    (function,) = snippets("A Go host")
    assert function in EXAMPLE.read_text()


@pytest.mark.needs("go")
@pytest.mark.time_limit(go.BUILD_TIME)
def test_the_lease_ends_the_job(box: Box) -> None:
    go.build(EXAMPLE.parent, "lease-host")
    assert box.run("./lease-host echo hello").out == "hello\n"
    assert "exit status 3" in box.run("./lease-host sh -c 'exit 3'", code=1).err

    host = box.spawn("./lease-host sh -c 'actor slow --detach --deaf; exec actor first'")
    Actor("first")
    host.signal(signal.SIGTERM)
    Actor("slow").await_event("TERM")
    settle()
    assert host.running, "a cancelled call returns only when the job has ended"
    Actor("slow").quit()
    host.wait()

    host = box.spawn("./lease-host sh -c 'actor daemon --detach; exec actor second'")
    Actor("second")
    host.signal(signal.SIGKILL)
    box.await_empty()
    assert Actor("daemon").signals == ["TERM"]
    assert sorted(job["report"]["cause"] for job in box.jobs("--all").values()) == ["exit", "exit", "owner", "owner"]
