"""The command line: checks what is needed, builds the fixture, and gives each measurement its namespaces."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from . import programs
from .catalogue import MEASUREMENTS
from .lab import FIXTURE, Failure, check

BENCH = Path(__file__).resolve().parent.parent


def main() -> int:
    options = _options()
    if options.list:
        width = max(map(len, MEASUREMENTS))
        for name, measurement in MEASUREMENTS.items():
            print(f"{name:<{width}}  {measurement.title}{' (slow)' * measurement.is_slow}")
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that TERM cleans up as Ctrl-C does.
    usual = [name for name, measurement in MEASUREMENTS.items() if not measurement.is_slow]
    try:
        _run(options.names or usual, options.tenure, options.against, options.scratch)
    except (Failure, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measure tenure beside its peers. A missed bound is printed; only work not done fails the run.",
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="the measurements to run (default: all but the slow ones)")
    add("--list", action="store_true", help="list the measurements")
    add("--tenure", type=Path, default=BENCH.parent / "dist/tenure", metavar="PATH", help="default: dist/tenure")
    add("--against", type=Path, metavar="PATH", help="another build of tenure, to measure among the wrappers")
    # /tmp is often held in memory, where writing a record costs less.
    add("--scratch", type=Path, default=Path("/var/tmp"), metavar="DIR", help="a place on disk (default: /var/tmp)")
    options = parser.parse_intermixed_args()
    for name in options.names:
        if name not in MEASUREMENTS:
            parser.error(f"no measurement is called {name!r}: see --list")
    return options


def _run(names: list[str], tenure: Path, against: Path | None, place: Path) -> None:
    absent = programs.missing(["gcc", "unshare", *(program for name in names for program in MEASUREMENTS[name].needs)])
    packages = " ".join(sorted({programs.PACKAGES[program] for program in absent}))
    check(not absent, f"cannot find {', '.join(absent)}. On Debian: apt-get install {packages}")
    check(tenure.is_file() and os.access(tenure, os.X_OK), f"{tenure} is not a program: build it, or give --tenure")
    check(place.is_dir(), f"{place} is not a directory: give another with --scratch")
    allowed = subprocess.run([*_unshare(), "true"]).returncode == 0
    check(allowed, "cannot make namespaces: run as root, or allow unprivileged user namespaces")

    failed = []
    with tempfile.TemporaryDirectory(prefix="tenure-bench-", dir=place.resolve()) as directory:
        root = Path(directory)
        _install(tenure, root / "tenure")
        if against:
            _install(against, root / programs.AGAINST)
        build = subprocess.run(["gcc", "-O2", "-Wall", "-Wextra", "-o", root / FIXTURE, BENCH / "fixture.c"])
        check(build.returncode == 0, "cannot build fixture.c. On Debian: apt-get install gcc libc6-dev")
        print(f"Linux {os.uname().release}, {len(os.sched_getaffinity(0))} CPUs, load {os.getloadavg()[0]:.2f}")
        for name in names:
            print(f"\n{name}: {MEASUREMENTS[name].title}", flush=True)
            if not _measure(name, root):
                failed.append(name)
    check(not failed, f"no figures for {', '.join(failed)}")


def _install(source: Path, target: Path) -> None:
    """A private copy: a rebuild cannot change it mid-run, and no tenure elsewhere takes a share of its PSS."""
    target.parent.mkdir(exist_ok=True)
    shutil.copy(source, target)
    # Pages that were just written are mapped differently from those read from disk, as the peers' are.
    with target.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _unshare() -> list[str]:
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    return ["unshare", *user, "--pid", "--fork", "--kill-child", "--mount-proc", "--net"]


def _measure(name: str, root: Path) -> bool:
    with tempfile.TemporaryDirectory(prefix=f"{name}-", dir=root) as scratch:
        # Fixed, because the caller's locale alone moves GNU timeout's launch by a fifth.
        environment = {"PATH": os.environ.get("PATH", os.defpath), "HOME": scratch, "LANG": "C.UTF-8"}
        command = [*_unshare(), sys.executable, "-m", f"{__package__}.inside", name, str(root), scratch]
        # Away from our terminal, whose presence changes what the wrappers do.
        process = subprocess.Popen(
            command, cwd=BENCH, env=environment, stdin=subprocess.DEVNULL, start_new_session=True
        )
        try:
            succeeded = process.wait() == 0
        finally:
            process.kill()
            process.wait()
        stderr = Path(scratch, "stderr")
        if not succeeded and stderr.exists():
            for line in stderr.read_text(errors="replace").splitlines()[-10:]:
                print(f"  stderr: {line}", file=sys.stderr)
        return succeeded
