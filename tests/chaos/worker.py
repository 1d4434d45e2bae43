"""Plays rounds one after another, as PID 2 of a namespace of its own."""

import os
import shutil
import socket
import traceback
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from support.isolation import BIN, SYSTEM_PATH, User

from . import kernel
from .director import Director, Overdue
from .facts import MS, Facts
from .plan import Plan
from .stage import HARNESS, Stage

HOME = Path("/tmp/chaos/state")
# Each `stop` reads the records of finished jobs too, so a long history would only cost time.
ROUNDS_A_HOME = 8


@dataclass
class Result:
    tally: Counter[str] = field(default_factory=Counter)
    failures: list[tuple[int, list[str], str]] = field(default_factory=list)  # seed, faults, story


def listen(name: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    listener.bind(name)
    os.chmod(name, 0o666)
    return listener


def furnish(user: User) -> socket.socket:
    """Returns the journal."""
    assert os.getpid() == HARNESS, "not in a PID namespace of its own"
    HOME.parent.mkdir()
    os.chdir(HOME.parent)
    os.chown(".", user.uid, user.gid)
    os.environ.clear()
    os.environ.update(PATH=SYSTEM_PATH, TENURE_HOME=str(HOME), CHAOS_USER=str(user.uid))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    Path("/proc/sys/net/unix/max_dgram_qlen").write_text("10000")  # of this network namespace only
    journal = listen("journal")
    journal.setblocking(False)
    with listen("crowd") as crowd:
        os.posix_spawn(BIN / "crowd", ["crowd"], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, crowd.fileno(), 0)])
    return journal


def describe(facts: Facts, errors: str) -> str:
    lines = [f"node {node.id}: {node.line()}".replace("\t", " ") for node in facts.plan.nodes]
    lines += [f"{(time - facts.began) / MS:9.2f} ms  {text}" for time, text in sorted(facts.story)]
    lines += [f"stderr: {line}" for line in errors.splitlines()]
    left = [kernel.read(pid, "stat").decode().split()[:6] for pid in kernel.pids()[3:]]
    return "\n".join(lines + ["still there: " + " ".join(words) for words in left if words[1:2] != ["(bystander)"]])


def play(seed: int, journal: socket.socket, patience: float, result: Result) -> None:
    plan = Plan(seed)
    pipe = os.pipe()
    with open(os.devnull, "w") as null, open("errors", "w+") as errors:
        stage = Stage(plan, journal, pipe[1] if plan.has_pipe else null.fileno(), errors.fileno())
        stage.descriptors += pipe
        facts = stage.facts
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as crowd:
            crowd.connect("crowd")
            crowd.send(b"begin %d" % plan.bystander_percent)
            try:
                Director(stage, int(patience * 1e9)).play(lambda: crowd.send(b"end"))
            except Overdue as overdue:
                facts.faults.append(str(overdue))
            except Exception:
                facts.faults.append(f"harness: {traceback.format_exc()}")
        if facts.faults:
            result.failures.append((seed, facts.faults, describe(facts, Path("errors").read_text())))
    stage.close()
    result.tally.update(facts.tally)
    result.tally["rounds"] += 1


def work(seeds: Iterable[int], user: User, patience: float) -> Result:
    """Returns at the first failure, since what that left behind would spoil the next round."""
    journal, result = furnish(user), Result()
    for index, seed in enumerate(seeds):
        if index % ROUNDS_A_HOME == 0:
            shutil.rmtree(HOME, ignore_errors=True)
        play(seed, journal, patience, result)
        if result.failures:
            break
    return result
