"""Writing stacks of actors, and reading what `up` says of them."""

import json
from pathlib import Path
from typing import Any

from support import actors
from support.box import Box


def table(heading: str, **fields: Any) -> str:
    def spell(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{json.dumps(key)} = {spell(item)}" for key, item in value.items()) + "}"
        return json.dumps(value)

    return f"[{heading}]\n" + "".join(f"{field} = {spell(value)}\n" for field, value in fields.items())


def service(name: str, options: str = "", **fields: Any) -> str:
    """An actor that listens on its own port."""
    usual = {"run": f"exec actor {name} --port $PORT {options}", "port": "auto", "ready": "port"}
    return table(f"services.{name}", **{k: v for k, v in (usual | fields).items() if v is not None})


def task(name: str, run: str | list[str], **fields: Any) -> str:
    return table(f"tasks.{name}", run=run, **fields)


def write(box: Box, *parts: str, to: str | Path = "tenure.toml") -> None:
    box.write(to, "\n".join(parts))


def three_levels(options: str = "") -> list[str]:
    """api needs the task migrate, which needs db and adds a line to the file `migrations`."""
    migrate = task("migrate", "echo $DB_PORT >> migrations", needs=["db"])
    return [service("api", options, needs=["migrate"]), migrate, service("db")]


def up(box: Box, words: str = "", **options: Any) -> dict[str, str]:
    """What was done about each entry."""
    __tracebackhide__ = True
    return {entry["name"]: entry["action"] for entry in box.json(f"up {words}", **options)["entries"]}


def running(box: Box) -> list[str]:
    return sorted(job["name"] for job in box.jobs().values())


def lines(name: str) -> list[str]:
    return Path(name).read_text().splitlines() if Path(name).exists() else []


def ended_before(first: actors.Actor, second: actors.Actor) -> bool:
    """Whether the first, which must be `--slow`, had exited before the second was asked to."""
    return first.await_event("exit") < second.await_event("TERM")
