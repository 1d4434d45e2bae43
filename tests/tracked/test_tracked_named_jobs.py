"""`--spare named` over the imitation of macOS, where a named job's orphans are below no keeper."""

import os

import pytest

from support import Actor, Box

pytestmark = pytest.mark.skipif(not os.environ.get("TENURE_IMITATE_MACOS"), reason="scripts/tracked runs these")

SCRIPT = (
    "tenure start --name db -c 'actor daemon --detach; exec actor db';"
    "tenure start --name web --restart always actor web;"
    "tenure start -c 'actor orphan --detach; exec actor unnamed';"
    "actor stray --detach; exec actor leader"
)


@pytest.mark.parametrize("ending", ["exit", "stop --grace 0", "recovery"])
def test_named_jobs_are_spared_with_their_orphans(box: Box, ending: str) -> None:
    outer = box.start("--spare named -c", SCRIPT)
    spared = [Actor(name) for name in ("db", "daemon", "web")]
    leader, *others = (Actor(name) for name in ("leader", "unnamed", "orphan", "stray"))
    if ending == "exit":
        leader.quit()
    elif ending == "recovery":
        box.crash(leader)
        box.tenure("gc")
    else:
        box.tenure(ending, outer)
    box.await_job_state(outer, "ended")
    assert [actor.name for actor in spared if not actor.untouched] == []
    assert [actor.name for actor in (leader, *others) if actor.alive] == []
    box.tenure("stop -w .")
    box.await_empty()
