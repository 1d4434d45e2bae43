"""A short run of the chaos test."""

import pytest

from chaos import kernel
from chaos.campaign import campaign, keep
from support import PATIENCE
from support.isolation import BIN


@pytest.mark.root
@pytest.mark.time_limit(400)
def test_a_few_hundred_seeded_rounds() -> None:
    if not kernel.tells_exit_statuses():
        pytest.skip("needs Linux 6.15, where a pidfd tells an exit status")
    results = list(campaign(BIN / "tenure", list(range(300)), 6, PATIENCE, keep_going=False))
    if failures := [keep(*failure) for result in results for failure in result.failures]:
        pytest.fail("\n\n".join(failures), pytrace=False)
    assert sum(result.tally["rounds"] for result in results) == 300
    for covered in ("blow: kill keeper", "blow: stop guard", "outcome: spared", "pids reused: by bystanders"):
        assert any(result.tally[covered] for result in results), covered
