"""Builds the fixture programs once, and moves every test, with its fixtures, into namespaces of its own."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

pytest.register_assert_rewrite("support")

from support import Box  # noqa: E402
from support.isolation import SYSTEM_PATH, IsolationError, User, call_isolated  # noqa: E402

TESTS = Path(__file__).parent
TIME_LIMIT = 90
PROGRAMS = pytest.StashKey[Path]()
USER = pytest.StashKey[User]()


def build_programs(directory: Path) -> None:
    binary = Path(os.environ.get("TENURE_BIN") or TESTS.parent / "dist/tenure")
    if not binary.is_file():
        raise pytest.UsageError(f"{binary} does not exist: build it, or set TENURE_BIN")
    shutil.copy(binary, directory / "tenure")
    for source in (TESTS / "fixtures").glob("*.c"):
        if built := os.environ.get("TENURE_FIXTURES"):
            shutil.copy(Path(built) / source.stem, directory)
        else:
            subprocess.run(["cc", "-O1", "-Wall", "-o", directory / source.stem, source], check=True)
    for path in (directory, *directory.iterdir()):
        path.chmod(0o755)


def pytest_configure(config: pytest.Config) -> None:
    config.stash[USER] = User.for_this_process()
    if worker := getattr(config, "workerinput", None):
        config.stash[PROGRAMS] = Path(worker["programs"])
        return
    directory = config.stash[PROGRAMS] = Path(tempfile.mkdtemp(prefix="tenure-tests-"))
    config.add_cleanup(lambda: shutil.rmtree(directory))
    build_programs(directory)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["programs"] = str(node.config.stash[PROGRAMS])


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    no_namespaces = None
    if os.geteuid() != 0:  # for root this is a failure, so that CI cannot pass by skipping everything
        try:
            call_isolated(os.getpid, config.stash[PROGRAMS], TIME_LIMIT)
        except IsolationError as error:
            no_namespaces = f"needs root or user namespaces ({str(error).splitlines()[-1]})"
    for item in items:
        programs = [program for mark in item.iter_markers("needs") for program in mark.args]
        if no_namespaces:
            item.add_marker(pytest.mark.skip(reason=no_namespaces))
        elif item.get_closest_marker("root") and os.geteuid() != 0:
            item.add_marker(pytest.mark.skip(reason="needs root"))
        elif missing := [program for program in programs if not shutil.which(program, path=SYSTEM_PATH)]:
            item.add_marker(pytest.mark.skip(reason=f"needs {', '.join(missing)}"))


def printable(value: Any) -> Any:
    """Escapes bytes that are not UTF-8, which would crash an xdist worker."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {key: printable(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(printable, value))
    return value


def pytest_runtest_protocol(item: pytest.Item) -> bool:
    hook, config = item.ihook, item.config
    limit = mark.args[0] if (mark := item.get_closest_marker("time_limit")) else TIME_LIMIT

    def run() -> list[Any]:
        signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"over the time limit of {limit}s"))
        signal.alarm(limit)
        reports = runtestprotocol(item, log=False)
        return [printable(hook.pytest_report_to_serializable(config=config, report=report)) for report in reports]

    hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    if item.get_closest_marker("skip"):
        reports = runtestprotocol(item, log=False)
    else:
        try:
            answer = call_isolated(run, config.stash[PROGRAMS], limit + 10)
            reports = [hook.pytest_report_from_serializable(config=config, data=data) for data in answer]
        except IsolationError as error:
            reports = [pytest.TestReport(item.nodeid, item.location, {}, "failed", str(error), "call")]
    for report in reports:
        hook.pytest_runtest_logreport(report=report)
    hook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and (box := getattr(item, "funcargs", {}).get("box")):
        report.sections.append(("commands, processes and journal", box.describe()))
    return report


@pytest.fixture
def box(request: pytest.FixtureRequest) -> Box:
    assert (os.getppid(), os.getpid()) == (1, 2), "not in a PID namespace of its own"
    return Box(request.config.stash[USER])


@pytest.fixture
def tmp_path() -> Path:
    """pytest's own is in the machine's /tmp, which a test cannot see. The test's private one goes with it."""
    return Path(tempfile.mkdtemp())
