"""Grades submissions side by side, each in a workspace of its own. There is no kill code in it.

    python3 examples/grader.py [--timeout SECONDS] DIRECTORY...

A submission is a directory with executable `check-*` files, and perhaps a `server` that listens on $PORT. The server
stays up for all of that submission's checks. Each check prints a line of JSON.
"""

import argparse
import asyncio
import json
from pathlib import Path

import tenure


async def grade(submission: Path, timeout: float) -> bool:
    # However this block is left, everything that the submission started has ended by then.
    async with tenure.Workspace() as ws:
        variables = {}
        if (submission / "server").exists():
            try:
                server = await ws.start(["./server"], cwd=submission, port="auto", ready="port", ready_timeout=timeout)
            except tenure.TenureError as error:
                say(submission, "server", "error", output=str(error))
                return False
            variables["PORT"] = str(server.port)
        return all([await run(ws, check, variables, timeout) for check in sorted(submission.glob("check-*"))])


async def run(ws: tenure.Workspace, check: Path, variables: dict[str, str], timeout: float) -> bool:
    try:
        result = await ws.run(
            [f"./{check.name}"], cwd=check.parent, extra_env=variables, timeout=timeout, max_output=64 << 10
        )
    except (FileNotFoundError, PermissionError) as error:
        say(check.parent, check.name, "error", output=str(error))
        return False
    verdict = "passed" if result.ok else "timeout" if result.timed_out else "failed"
    output = (result.stdout + result.stderr).decode(errors="replace")
    say(check.parent, check.name, verdict, output=output, ended=[member.name for member in result.report.ended])
    return result.ok


def say(submission: Path, check: str, verdict: str, **more: object) -> None:
    print(json.dumps({"submission": str(submission), "check": check, "verdict": verdict, **more}), flush=True)


async def main() -> int:
    parser = argparse.ArgumentParser(description="Grades submissions side by side.")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each check")
    parser.add_argument("submissions", type=Path, nargs="+", metavar="DIRECTORY")
    args = parser.parse_args()
    for submission in args.submissions:
        if not any(submission.glob("check-*")):
            parser.error(f"{submission} has no check-* files")
    # Ctrl-C cancels these, and each cancellation completes only when its jobs have ended.
    grades = await asyncio.gather(*(grade(submission, args.timeout) for submission in args.submissions))
    return 0 if all(grades) else 1


if __name__ == "__main__":
    raise SystemExit(asyncio.run(main()))
