"""Plants one bug at a time in a scratch copy of the source, and expects the chaos test to catch it."""

import argparse
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .campaign import HERE, campaign

ROOT = HERE.parents[1]
SCRATCH = ROOT / "target/plants"
CRATES = ("tenure-keeper", "tenure-os")
MOST_ROUNDS = 3000


@dataclass(frozen=True)
class Plant:
    right: str  # must occur exactly once in the crate, in whichever file
    wrong: str
    fault: str  # how the oracle's complaint must start


PLANTS = {
    "unchecked-pid": Plant(
        "belongs.then_some(member)",
        "(belongs || true).then_some(member)",
        "exact: bystander got",
    ),
    "no-takeover": Plant(
        "if fate == Fate::Crashed {",
        "if fate == Fate::Alive {",
        "leak: alive after its job's processes had gone",
    ),
    "empty-without-echild": Plant(
        "self.climb_once(rung);",
        "self.climb_once(rung); if rung == Rung::Everyone { return Next::Over(Outcome::Empty); }",
        "untrue: `empty` while a member lived",
    ),
    "kill-the-spared": Plant(
        "_ if self.spares(seen) => {",
        "_ if rung < Rung::Kill && self.spares(seen) => {",
        "exact: spared process got SIGKILL",
    ),
    "forgetful-guard": Plant(
        "announce(step);",
        "let _ = &mut announce;",
        "ladder: more than one TERM",
    ),
}


def build(plant: Plant) -> Path:
    """Only the planted file is newer than the last build, so little is compiled again."""
    for name in ("crates", "schema"):
        shutil.rmtree(SCRATCH / name, ignore_errors=True)
        shutil.copytree(ROOT / name, SCRATCH / name)
    for name in ("Cargo.toml", "Cargo.lock", "README.md"):
        shutil.copy2(ROOT / name, SCRATCH)
    shutil.copytree(ROOT / "examples", SCRATCH / "examples", dirs_exist_ok=True)
    sources = [path for crate in CRATES for path in (SCRATCH / "crates" / crate).rglob("*.rs")]
    places = [path for path in sources for _ in range(path.read_text().count(plant.right))]
    if len(places) != 1:
        sys.exit(f"`{plant.right}` occurs {len(places)} times in {CRATES}: bring {__file__} up to date")
    places[0].write_text(places[0].read_text().replace(plant.right, plant.wrong))
    command = ["cargo", "build", "--quiet", "--package", "tenure-cli", "--no-default-features"]
    subprocess.run(command, cwd=SCRATCH, env=os.environ | {"CARGO_TARGET_DIR": "target"}, check=True)
    return SCRATCH / "target/debug/tenure"


def is_caught(name: str, plant: Plant) -> bool:
    rounds = 0
    binary = build(plant)
    for first in range(0, MOST_ROUNDS, 20):
        for result in campaign(binary, [*range(first, first + 20)], jobs=4, patience=10, keep_going=True):
            rounds += result.tally["rounds"]
            for seed, faults, _ in result.failures:
                for fault in (fault for fault in faults if fault.startswith(plant.fault)):
                    print(f"{name}: caught by seed {seed}: {fault}", flush=True)
                    return True
    print(f"{name}: NOT CAUGHT in {rounds} rounds", flush=True)
    return False


def main() -> int:
    parser = argparse.ArgumentParser("scripts/chaos plants", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(PLANTS)}")
    names = parser.parse_args().names or list(PLANTS)
    if unknown := set(names) - set(PLANTS):
        parser.error(f"there is no plant called {unknown.pop()}")
    caught = [is_caught(name, PLANTS[name]) for name in names]
    return 0 if all(caught) else 1


if __name__ == "__main__":
    sys.exit(main())
