"""Fails each system call in turn. `docs/internals/evidence.md` has the method.

By default one fault in forty is tried. TENURE_FAULTS is a glob that chooses others, such as `*` or `1 openat *`, and
`-s` shows the counts.
"""

import os
from fnmatch import fnmatchcase

import pytest

from faults.catalogue import faults
from faults.scenarios import SCENARIOS, Bench
from support import Box

CHOICE = os.environ.get("TENURE_FAULTS")


@pytest.mark.time_limit(3600 if CHOICE else 180)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_no_fault_breaks_a_promise(box: Box, scenario: str) -> None:
    bench = Bench(box)
    bench.attempt(scenario, None)
    chosen = sorted(set(faults(bench.calls, bench.first_call)), key=str)
    if CHOICE:
        chosen = [fault for fault in chosen if fnmatchcase(str(fault), CHOICE)]
    else:
        # Those that last wait out a deadline.
        chosen = [fault for fault in chosen if not fault.lasting][::40]
    reached, broken = 0, []
    for fault in chosen:
        try:
            reached += bench.attempt(scenario, fault)
        except AssertionError as error:
            broken.append(f'("{scenario}", "{fault}"): {str(error).splitlines()[0][:300]}')
            print(broken[-1], flush=True)
    print(f"\n{scenario}: {len(chosen)} faults, {reached + len(broken)} reached, {len(broken)} broken", flush=True)
    assert not broken, "\n".join(broken)
    assert reached >= len(chosen) / 3, "the faults did not happen"
