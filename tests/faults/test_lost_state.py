"""No mishap of the state directory makes tenure lie or kill. `docs/internals/evidence.md` has the method.

TENURE_SEEDS chooses other days, such as `100-399`.
"""

import os

import pytest

from faults.day import Day
from faults.mishaps import MISHAPS
from support import Actor, Box

FIRST, _, LAST = os.environ.get("TENURE_SEEDS", "0-9").partition("-")
DAYS = [(seed, list(MISHAPS)[seed % len(MISHAPS)]) for seed in range(int(FIRST), int(LAST or FIRST) + 1)]


@pytest.mark.parametrize(("seed", "mishap"), DAYS)
def test_no_lie_and_no_wrong_kill(box: Box, seed: int, mishap: str) -> None:
    day = Day(box, seed)
    try:
        day.run(mishap)
    finally:
        print("\n".join(day.story))


def test_a_terminal_whose_socket_was_deleted_is_not_said_to_have_ended(box: Box) -> None:
    job = box.start("--pty -- actor shown")
    shown = Actor("shown")
    (box.state / f"fifo/{job}.socket").unlink()
    for command in (f"send {job} hello", f"screen {job}"):
        assert f"job {job} runs, but the socket" in box.tenure(command, code=1).complaint
    assert shown.untouched
