"""Kills and stops tenure's processes at random moments, and checks that it keeps its promises."""

import argparse
import os
import random
import sys
from collections import Counter
from pathlib import Path

from . import kernel
from .campaign import HERE, campaign, keep


def main() -> int:
    parser = argparse.ArgumentParser("scripts/chaos", description=__doc__)
    binary = os.environ.get("TENURE_BIN") or HERE.parents[1] / "dist/tenure"
    parser.add_argument("--binary", type=Path, default=binary, help="default: $TENURE_BIN, else dist/tenure")
    parser.add_argument("--rounds", type=int, default=200, help="default: 200")
    parser.add_argument("--jobs", type=int, default=4, help="rounds at a time (default: 4)")
    parser.add_argument("--seed", type=int, help="of the first round; the others count up from it (default: random)")
    parser.add_argument("--replay", type=int, metavar="SEED", help="give every round this seed")
    parser.add_argument("--patience", type=float, default=30, help="seconds until a wait is a failure (default: 30)")
    parser.add_argument("--keep-going", action="store_true", help="do not stop at the first failure")
    options = parser.parse_args()
    if min(options.rounds, options.jobs) < 1:
        parser.error("--rounds and --jobs must be at least 1")
    if not options.binary.is_file():
        parser.error(f"{options.binary} does not exist: build it, or give --binary")
    if os.geteuid() != 0 or not kernel.tells_exit_statuses():
        parser.error("it needs root, and Linux 6.15 or later")

    first = random.randrange(10**9) if options.seed is None else options.seed
    seeds = [*range(first, first + options.rounds)] if options.replay is None else [options.replay] * options.rounds
    print(f"seeds {seeds[0]} to {seeds[-1]}", flush=True)
    tally: Counter[str] = Counter()
    failures = 0
    for result in campaign(options.binary, seeds, options.jobs, options.patience, options.keep_going):
        tally.update(result.tally)
        for failure in result.failures:
            failures += 1
            print(f"\n{keep(*failure)}\n", flush=True)
        if sys.stderr.isatty():
            print(f"{tally['rounds']} rounds", end="\r", file=sys.stderr)
    rounds, cpu = tally.pop("rounds"), sum(os.times()[:4])
    for what, count in sorted(tally.items()):
        print(f"{count:9}  {what}")
    print(f"{rounds} rounds, {failures} failed, {cpu:.0f} s of CPU ({1000 * cpu / rounds:.0f} ms a round)")
    return 1 if failures else 0


sys.exit(main())
