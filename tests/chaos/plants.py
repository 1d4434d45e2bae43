"""Plants one bug at a time in a copy of the source, and expects the chaos test or the simulation to catch it."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass

from .campaign import HERE, campaign

ROOT = HERE.parents[1]
SCRATCH = ROOT / "target/plants"
CRATES = ("tenure-keeper", "tenure-os")
MOST_ROUNDS = 3000


@dataclass(frozen=True)
class Plant:
    right: str  # must occur exactly once in the crates, in whichever file
    wrong: str
    fault: str | None  # how the chaos test's complaint must start, if it is asked
    simulated: str | None = None  # the same for the simulation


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
        "(Found::Members | Found::Nobody, _) => State::Stopping,",
        "(_, Rung::Everyone) => self.generation_is_over(Outcome::Empty), _ => State::Stopping,",
        "untrue: `empty` while a member lived",
        "untrue: `empty` while a member lived",
    ),
    "kill-the-spared": Plant(
        "_ if self.spares(seen) => {",
        "_ if rung < Rung::Kill && self.spares(seen) => {",
        "exact: spared process got SIGKILL",
        "exact: a spared process got a signal",
    ),
    "forgetful-guard": Plant(
        "announce(step);",
        "let _ = &mut announce;",
        "ladder: more than one TERM",
        "ladder: more than one TERM",
    ),
    "wrapper-takes-the-head-start-along": Plant(
        "Some(_) if self.head_start.is_passed_down => Rung::Topmost,",
        "",
        "ladder: a worker was signalled",
        "ladder: a worker was asked",
    ),
    "no-successor": Plant(
        "let is_vacant = may_be_succeeded &&", "let is_vacant = false &&", "exact: member got", "exact: "
    ),
    "takeover-ends-nothing": Plant(
        "Spawning | Gated { .. } | holding!() | Stopping | resting!() | Measuring =>",
        "same @ holding!() => same, Spawning | Gated { .. } | Stopping | resting!() | Measuring =>",
        None,
        "bounded: the job did not end in time",
    ),
    "cancelled-restart-is-an-exit": Plant(
        "Some(stop) if self.current.is_to_be_followed => stop.cause,",
        "",
        None,
        "untrue: a stop cancelled a restart",
    ),
    "timeout-does-not-lapse": Plant("self.job.timeout_at = None;", "", None, "exact: "),
    "takeover-does-not-thaw": Plant(
        "if self.job.pause == Pause::Thawing {", "if false {", None, "leak: a process was left frozen"
    ),
}


def cargo(plant: Plant, *command: str, **variables: str) -> "subprocess.CompletedProcess[str]":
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
    env = os.environ | {"CARGO_TARGET_DIR": "target", **variables}
    return subprocess.run(["cargo", *command], cwd=SCRATCH, env=env, capture_output=True, text=True)


def is_caught_in_simulation(name: str, plant: Plant) -> bool:
    command = ["test", "--package", "tenure-keeper", "--lib", "--", "--nocapture", "simulation"]
    said = cargo(plant, *command, TENURE_SIMULATION_ROUNDS="20000").stderr
    found = re.search(rf"(seed \d+) broke a promise: ({re.escape(plant.simulated or '')}.*)", said)
    print(f"{name}: caught by {found[1]}: {found[2]}" if found else f"{said}\n{name}: NOT CAUGHT", flush=True)
    return found is not None


def is_caught_in_chaos(name: str, plant: Plant) -> bool:
    built = cargo(plant, "build", "--quiet", "--package", "tenure-cli", "--no-default-features")
    if built.returncode:
        sys.exit(built.stderr)
    rounds, binary = 0, SCRATCH / "target/debug/tenure"
    for first in range(0, MOST_ROUNDS, 20):
        for result in campaign(binary, [*range(first, first + 20)], jobs=4, patience=10, keep_going=True):
            rounds += result.tally["rounds"]
            for seed, faults, _ in result.failures:
                for fault in (fault for fault in faults if fault.startswith(plant.fault or "")):
                    print(f"{name}: caught by seed {seed}: {fault}", flush=True)
                    return True
    print(f"{name}: NOT CAUGHT in {rounds} rounds", flush=True)
    return False


def main() -> int:
    parser = argparse.ArgumentParser("scripts/chaos plants", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all")
    parser.add_argument("--simulation", action="store_true", help="ask the simulation, and not the chaos test")
    options = parser.parse_args()
    known = [name for name, plant in PLANTS.items() if (plant.simulated if options.simulation else plant.fault)]
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no such plant as {unknown.pop()}: choose from {', '.join(known)}")
    is_caught = is_caught_in_simulation if options.simulation else is_caught_in_chaos
    caught = [is_caught(name, PLANTS[name]) for name in options.names or known]
    return 0 if all(caught) else 1


if __name__ == "__main__":
    sys.exit(main())
