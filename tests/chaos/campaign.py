"""Many rounds, several at a time."""

import os
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from multiprocessing import get_context
from pathlib import Path

from support.isolation import IsolationError, User, call_isolated

from .worker import Result, work

HERE = Path(__file__).parent
KEPT = HERE.parents[1] / "target/chaos"
ROUNDS_A_NAMESPACE = 100


def build(binary: Path, programs: Path) -> None:
    shutil.copy(binary, programs / "tenure")
    for name in ("puppet", "crowd"):
        subprocess.run(["cc", "-O1", "-Wall", "-static", "-o", programs / name, HERE / f"{name}.c"], check=True)
    for path in (programs, *programs.iterdir()):
        path.chmod(0o755)


def play_batch(seeds: list[int], programs: Path, patience: float) -> Result:
    user = User.for_this_process()
    try:
        return call_isolated(lambda: work(seeds, user, patience), programs, int(len(seeds) * 10 + 4 * patience))
    except IsolationError as error:
        fault = f"harness: one of the seeds {seeds[0]} to {seeds[-1]} gave no verdict"
        return Result(Counter(rounds=len(seeds)), [(seeds[0], [fault], str(error))])


def keep(seed: int, faults: list[str], story: str) -> str:
    """Saves a failure, which may never come again. Gives the text, with where it is."""
    text = "\n".join([story, *(f"FAILED {seed}: {fault}" for fault in faults)])
    KEPT.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=KEPT, prefix=f"{seed}-", suffix=".txt", delete=False) as file:
        file.write(f"{text}\n")
    return f"{text}\nkept in {file.name}\nto replay it: scripts/chaos --replay {seed}"


def campaign(binary: Path, seeds: list[int], jobs: int, patience: float, keep_going: bool) -> Iterator[Result]:
    """Gives the result of each batch of rounds as it comes."""
    size = max(1, min(ROUNDS_A_NAMESPACE, len(seeds) // jobs))
    batches = [seeds[at : at + size] for at in range(0, len(seeds), size)]
    running: dict[Future[Result], list[int]] = {}
    has_failed = False
    with tempfile.TemporaryDirectory(prefix="tenure-chaos-") as programs:
        build(binary, Path(programs))
        with ProcessPoolExecutor(jobs, get_context("fork"), initializer=os.chdir, initargs=("/",)) as pool:
            while batches or running:
                while batches and len(running) < jobs:
                    batch = batches.pop(0)
                    running[pool.submit(play_batch, batch, Path(programs), patience)] = batch
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    result = future.result()
                    if unplayed := running.pop(future)[result.tally["rounds"] :]:
                        batches.insert(0, unplayed)
                    has_failed |= bool(result.failures)
                    yield result
                if has_failed and not keep_going:
                    batches.clear()
