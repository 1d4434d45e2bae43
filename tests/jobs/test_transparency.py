"""Under `tenure run` a command behaves as it does bare."""

import os
import resource
import signal
from pathlib import Path
from typing import Any

import pytest

from support import Actor, Box, Channel, until

# With the last two the guard is a process of its own, so the start takes another path.
LAYOUTS = ["", "--spare sessions", "--leftovers keep"]
layouts = pytest.mark.parametrize("flags", LAYOUTS)


def compare(box: Box, flags: str, command: str, **options: Any) -> None:
    bare = box.run(command, code=None, **options)
    assert box.tenure(f"run {flags} -- {command}", code=None, **options) == bare


@layouts
@pytest.mark.parametrize("closed", ["0", "1", "2", "012"])
def test_closed_standard_descriptors_stay_closed(box: Box, flags: str, closed: str) -> None:
    def close() -> None:
        for digit in closed:
            os.close(int(digit))

    script = 'for n in 0 1 2 3 4 5 6; do [ -e /proc/$$/fd/$n ] && open="$open$n"; done; echo "[$open]" > open; exit 6'
    box.tenure(f"run {flags} --report report -c", script, before_exec=close, code=6)
    assert Path("open").read_text() == f"[{''.join(n for n in '012' if n not in closed)}]\n"
    assert box.report()["leader"]["code"] == 6


@layouts
@pytest.mark.parametrize("name", ["SIGCHLD", "SIGPIPE", "SIGTERM", "SIGINT", "SIGTSTP", "SIGRTMAX"])
def test_an_ignored_signal_is_still_ignored(box: Box, flags: str, name: str) -> None:
    number = signal.Signals[name]
    compare(
        box, flags, "grep -E ^Sig[BIC] /proc/self/status", before_exec=lambda: signal.signal(number, signal.SIG_IGN)
    )


def test_a_caller_that_ignores_sigchld_still_gets_the_status_and_an_empty_job(box: Box) -> None:
    def ignore() -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    script = "import os; os.system('actor member --detach'); os._exit(9)"
    box.tenure("run --report report python3 -c", script, before_exec=ignore, code=9)
    assert (box.report()["outcome"], Actor("member").signals) == ("empty", ["TERM"])


def test_a_caller_that_blocks_every_signal(box: Box) -> None:
    def block() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())

    compare(box, "", "grep -E ^Sig[BI] /proc/self/status", before_exec=block)
    box.tenure("run --timeout 100ms --grace 100ms sleep 100", before_exec=block, code=124)


@layouts
def test_limits_are_unchanged_but_for_the_mark(box: Box, flags: str) -> None:
    def lower() -> None:
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 900))

    compare(box, flags, "grep -v resident /proc/self/limits", before_exec=lower)


@layouts
def test_umask_priority_and_directory(box: Box, flags: str) -> None:
    script = "sh -c 'umask; nice; pwd; cat /proc/self/oom_score_adj /proc/self/timerslack_ns'"
    compare(box, flags, script, before_exec=lambda: (os.umask(0o027), os.nice(3)))


def test_only_tenure_variables_are_added(box: Box) -> None:
    bare, wrapped = (set(box.run(words).out.splitlines()) for words in ("env", "tenure run env"))
    assert bare <= wrapped
    assert {line.partition("=")[0] for line in wrapped - bare} == {"TENURE_JOB"}


@layouts
def test_a_high_descriptor_is_passed_on(box: Box, flags: str) -> None:
    os.dup2(os.open(box.write("data", "kept\n"), os.O_RDONLY), 700)
    assert box.tenure(f"run {flags} cat /dev/fd/700", inherit=[700]).out == "kept\n"


@layouts
def test_standard_input_is_left_for_the_next_reader(box: Box, flags: str) -> None:
    box.write("lines", "one\ntwo\n")
    script = f"{{ tenure run {flags} -c 'read line; echo inside $line'; cat; }} < lines"
    assert box.run("sh -c", script).out == "inside one\ntwo\n"


@layouts
def test_flags_of_the_callers_descriptors_are_unchanged(box: Box, flags: str) -> None:
    out = Channel.of("pipe")
    shared = os.dup(out.far)
    front = box.launch(f"run {flags} --report fd:1 -c 'echo hello; exec actor leader'", stdout=out)
    out.expect("hello")
    assert os.get_blocking(shared)
    Actor("leader").quit()
    front.wait()
    assert os.get_blocking(shared)


def test_a_file_without_a_shebang_runs_under_sh(box: Box) -> None:
    box.write(box.mkdir("tools") / "plain", 'echo "$# $1"; exit 3\n', 0o755)
    assert box.tenure("run tools/plain 'a b'", code=3).out == "1 a b\n"
    assert box.tenure("run plain x", env={"PATH": f"{box.dir}/tools:{box.env['PATH']}"}, code=3).out == "1 x\n"


def test_argv0_is_as_typed(box: Box) -> None:
    compare(box, "", "cat /proc/self/cmdline")


@pytest.mark.parametrize("code", [0, 1, 124, 125, 127, 255])
def test_any_exit_code_passes_in_silence(box: Box, code: int) -> None:
    compare(box, "", f"sh -c 'exit {code}'")


@layouts
@pytest.mark.parametrize("name", ["KILL", "SEGV", "PIPE", "TERM", "INT"])
def test_the_front_dies_of_the_leaders_signal(box: Box, flags: str, name: str) -> None:
    result = box.tenure(f"run {flags} --report report -c 'kill -{name} $$'", code=-signal.Signals[f"SIG{name}"])
    assert result.err == ""
    assert (box.report()["leader"]["code"], box.report()["leader"]["signal"]) == (None, name)


def test_a_deleted_working_directory_does_not_fail_the_start(box: Box) -> None:
    box.mkdir("gone")
    assert box.run("sh -c 'rmdir ../gone; tenure run echo fine'", cwd="gone").out == "fine\n"


def test_keeper_and_guard_hold_nothing_of_the_callers(box: Box) -> None:
    extra, out = Channel.of("pipe"), Channel.of("pipe")
    script = f"exec {extra.far}>&- >&-; cd /; exec actor leader needle"
    box.launch("start bash -c", script, inherit=[extra], stdout=out)
    leader = Actor("leader")
    assert extra.read_to_end() == ""
    assert out.read_to_end()
    for pid, name in ((leader.keeper, "tenure-keeper"), (leader.guard, "tenure-guard")):
        assert Path(f"/proc/{pid}/comm").read_text() == f"{name}\n"
        assert b"needle" not in Path(f"/proc/{pid}/cmdline").read_bytes()
        assert os.listdir(f"/proc/{pid}/task") == [str(pid)]
    until(lambda: box.dir not in {Path(f"/proc/{p}/cwd").resolve() for p in (leader.keeper, leader.guard)}, "a chdir")
