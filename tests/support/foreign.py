"""Processes that tenure did not start, and tokens for them."""

from pathlib import Path
from typing import Any

from support.box import Box, Word

URL = "http://127.0.0.1:8080/health"
_GATEWAY = (Path(__file__).parents[1] / "fixtures/gateway.py").read_text()


def gateway_command(box: Box) -> str:
    """Runs `fixtures/gateway.py`, from a copy that the test's user can read."""
    script = box.dir / "gateway.py"
    return f"python3 {script if script.exists() else box.write(script, _GATEWAY)}"


def gateway(box: Box, name: str, options: str = "", *, under: str = "", **how: Any) -> int:
    """Starts a server, through the command `under` if there is one, and gives its pid once it listens."""
    box.spawn(f"{under} {gateway_command(box)} {name} {options}", **how)
    return int(box.await_file(f"{name}.up"))


def find(box: Box, words: str, *args: Word, **how: Any) -> tuple[str, str | None, list[int]]:
    """The result, the reason and the pids, having checked the exit code."""
    result = box.tenure(f"find --json {words}", *args, code=None, **how)
    answer = result.json
    assert result.code == (0 if answer["result"] == "found" else 1)
    return answer["result"], answer["reason"], [process["pid"] for process in answer["processes"]]


def token(box: Box, pid: int) -> str:
    return box.tenure("find --quiet --pid", pid).out.strip()


def retouched(original: str, **fields: str | int) -> str:
    """The token that a process which differs in these fields would have."""
    names = ["prefix", "boot", "namespace", "init_ticks", "pid", "start_ticks", "inode"]
    body = ".".join(str(fields.get(name, old)) for name, old in zip(names, original.split(".")[:-1], strict=True))
    checksum = 0
    for byte in body.encode():
        checksum = (checksum * 31 + byte) & 0xFFFF
    return f"{body}.{checksum:04x}"
