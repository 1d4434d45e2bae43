"""`tenure up`, on ten services in three levels that each take half a second to listen."""

import json
import time
from collections.abc import Iterator

from .lab import IDLE_SECONDS, Lab, check, idle_wakeups, interleaved, medians
from .table import Row, count, seconds

LEVELS = (3, 4, 3)
SERVICES = sum(LEVELS)
DELAY_MS = 500


def up(lab: Lab) -> Iterator[Row]:
    file = _write_file(lab)
    command = [lab.tenure, "up", "-f", file]

    def down() -> None:
        lab.output(lab.tenure, "down", "-f", file)
        lab.check_nothing_left()

    def actions() -> list[str]:
        return [entry["action"] for entry in json.loads(lab.output(*command, "--json"))["entries"]]

    def first() -> float:
        began = time.monotonic()
        done = actions()
        took = time.monotonic() - began
        check(done == ["started"] * SERVICES, f"the first `up` did {done}")
        check(took >= len(LEVELS) * DELAY_MS / 1000, "`up` did not wait for each level")
        down()
        return took

    figures = interleaved(5, {"tenure": first}) | {"longest chain": len(LEVELS) * DELAY_MS / 1000}
    yield Row("up", seconds, figures, over="longest chain", must=1.1)

    actions()
    supervisors = lab.supervisors(SERVICES)
    figures = medians(lab.race(30, {"tenure": command, "tenure ls": [lab.tenure, "ls"]}))
    check(actions() == ["unchanged"] * SERVICES, "a second `up` did something")
    check(lab.supervisors(SERVICES) == supervisors, "a second `up` replaced a job")
    yield Row("a second up", seconds, figures, over="tenure ls", must=3.0)

    time.sleep(1)
    yield Row(f"wake-ups in {IDLE_SECONDS} s", count, idle_wakeups({"tenure": supervisors}), must=0)
    down()


def _write_file(lab: Lab) -> str:
    """Each service needs all those of the level before."""
    path = lab.new_path().with_name("tenure.toml")
    lines: list[str] = []
    needs: list[str] = []
    for level, width in enumerate(LEVELS):
        names = [f"s{level}{index}" for index in range(width)]
        for name in names:
            run = json.dumps([lab.fixture, "listen", str(DELAY_MS), f"{name}.note"])
            lines += [f"[services.{name}]", f"run = {run}", f"needs = {needs}", 'port = "auto"', 'ready = "port"']
        needs = names
    path.write_text("\n".join(lines))
    return str(path)
