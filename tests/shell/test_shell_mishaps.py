"""Commands and surroundings that could leak a shell's state, lose it, or move the shell unawares."""

import shutil
import signal
from pathlib import Path

import pytest

from support import Actor, Box, await_gone
from support.shell import Shell

SECRET = "hunter2"
# The secret is not in the command's own text.
SET_SECRET = "TOKEN=hunter$((1+1))"


def files_with_secret(box: Box) -> list[Path]:
    files = (path for top in (box.state, box.dir) for path in top.rglob("*") if path.is_file())
    return [path for path in files if SECRET.encode() in path.read_bytes()]


@pytest.mark.parametrize("ending", ["", "; exit"])
def test_the_state_is_written_only_to_its_own_file(box: Box, ending: str) -> None:
    shell = Shell(box)
    shell.ok(SET_SECRET)
    # The state's file is hidden at 59, and comes back to 57 at an `exit`.
    for command, is_lost in [
        ('for fd in {3..255}; do eval "exec $fd>&-"; done', True),
        ("exec 59>&-", True),
        ("exec 57>>mine", False),
        ("exec 59>&-; exec 57>>mine", True),
        ("exec 59>&-; exec 59>>mine 57>>mine 10>>mine", True),
        ("exec >>mine 59>&-", True),
    ]:
        Path("mine").write_text("mine\n")
        Path("mine").chmod(0o666)
        result = shell.run(command + ending)
        assert SECRET not in result["output"] and Path("mine").read_text() == "mine\n", command
        assert ("are lost" in str(result.get("warnings"))) == is_lost, command
    assert files_with_secret(box) == []


@pytest.mark.root
def test_without_bash_too_the_state_is_written_only_to_its_own_file(box: Box) -> None:
    box.run("mount --bind /usr/bin/busybox /bin/sh", as_root=True)
    box.run("mount --bind /dev/null /usr/bin/bash", as_root=True)
    result = Shell(box).run(f'export {SET_SECRET}; for fd in $(seq 3 40); do eval "exec $fd>>mine"; done')
    assert Path("mine").read_text() == "" and "are lost" in result["warnings"][0]


@pytest.mark.parametrize("variable", ["SHELLOPTS=verbose", "SHELLOPTS=xtrace", "BASH_ENV=./startup"])
def test_tracing_from_the_environment_does_not_show_the_state(box: Box, variable: str) -> None:
    box.write("startup", "set -vx\n")
    for command in SET_SECRET, "true":
        assert box.run(f"env {variable} tenure shell run", command).out == ""
    assert files_with_secret(box) == []


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_result_that_nobody_reads_does_not_move_the_shell(box: Box, is_cancelled: bool) -> None:
    shell = Shell(box)
    shell.ok("echo > precious; mkdir sub; cd sub")
    if is_cancelled:
        caller = box.launch("shell run", "rmdir $PWD; actor child")
        Actor("child")
        (job,) = (id for id, job in box.jobs().items() if not job["name"])
        caller.signal(signal.SIGKILL)
        caller.wait()
    else:
        job = shell.run("read; rmdir $PWD", "--input pipe")["job"]
        box.tenure("send --enter", job)
    box.await_job_state(job, "ended")
    result = shell.run("rm -f ./*")
    assert Path("precious").exists()
    assert result["cwd"] == str(box.dir) and "sub is gone" in result["warnings"][0]


def test_a_command_does_not_run_above_its_deleted_directory(box: Box) -> None:
    shell = Shell(box)
    shell.ok("mkdir -p a/b; cd a/b; x=1")
    shutil.rmtree("a/b")
    Path("a").chmod(0o555)
    result = shell.run("echo ran")
    assert result["code"] == 125 and result["output"].startswith("tenure: the command did not run")
    assert shell.ok("echo $x $PWD") == f"1 {box.dir}/a\n"


def test_ifs_changes_no_code_and_loses_nothing(box: Box) -> None:
    shell = Shell(box)
    for digits in "0", "2", "0123456789":
        shell.ok(f"IFS={digits}; x=a{digits}")
        assert shell.run("trap : INT && f() { exit 20; } && f")["code"] == 20
        assert shell.ok('echo "$? $x $IFS"') == f"20 a{digits} {digits}\n"


def test_an_earlier_command_that_ends_late_keeps_the_directory_and_the_code(box: Box) -> None:
    shell = Shell(box)
    box.mkdir("app")
    job = shell.run("read", "-C app --input pipe")["job"]
    assert shell.run("pwd; cd /usr; exit 7")["output"] == f"{box.dir}/app\n"
    box.tenure("stop", job)
    assert shell.wait(job)["status"] == "stopped"
    assert shell.ok("echo $? $PWD") == "7 /usr\n"


@pytest.mark.parametrize("limit", [50, 200])
def test_a_shell_works_under_a_low_limit_on_open_files(box: Box, limit: int) -> None:
    result = box.run("bash -c", f"ulimit -Sn {limit}; tenure shell run x=1; tenure shell run 'echo $x'")
    assert (result.out, result.err) == ("1\n", "")


@pytest.mark.parametrize("target", ["job", "process"])
def test_a_caller_can_be_interrupted_while_the_holder_does_not_answer(box: Box, target: str) -> None:
    caller = box.launch("shell run --json", "actor child")
    child = Actor("child")
    ((job, pid),) = ((id, job["processes"][0]["pid"]) for id, job in box.jobs().items() if job["name"])
    if target == "job":
        box.tenure("pause", job)
    else:
        box.run(f"kill -STOP {pid}")
        caller.signal(signal.SIGINT)
    assert caller.terminate().error_code == "shutting_down"
    box.run(f"tenure resume {job}" if target == "job" else f"kill -CONT {pid}")
    await_gone(child.pid)


def test_the_trap_function_outlasts_posix_mode_and_its_removal(box: Box) -> None:
    for number, command in enumerate(["set -o posix", "unset -f trap"]):
        shell = Shell(box, f"--name {number}")
        shell.ok(command)
        assert shell.ok("trap : INT; trap 'echo t' EXIT; y=1; exit") == "t\n"
        assert shell.ok("echo $y") == "1\n"


@pytest.mark.parametrize("word", ["E", "'E F'", "-E"])
def test_a_here_document_that_looks_like_a_function_is_none(box: Box, word: str) -> None:
    shell, text, end = Shell(box), "}\ng () \n{ \n", word.strip("'-")
    shell.ok("; ".join(f"{name}() {{ cat <<{word}\n{text}{end}\n}}" for name in "fgh"))
    assert shell.ok("f; g; h") == text * 3


def test_set_a_exports_nothing_of_the_shells_own(box: Box) -> None:
    shell = Shell(box)
    shell.ok("set -a")
    assert shell.ok("x=1; env | grep __tenure; trap : INT; env | grep __tenure; printenv x") == "1\n"


def test_limits_that_a_command_sets_change_neither_its_code_nor_its_output(box: Box) -> None:
    shell = Shell(box)
    for ending, code in ("", 0), ("; exit 3", 3):
        for limit in "-f 1", "-n 64":
            result = shell.run(f"ulimit {limit}; echo hi{ending}")
            assert (result["code"], result["output"]) == (code, "hi\n"), limit


def test_without_json_a_timeout_and_what_is_left_are_told_of(box: Box) -> None:
    assert "timed out" in box.tenure("shell run --timeout 50ms 'sleep 600'", code=124).err
    result = box.tenure("shell run", "actor left & until grep -q left /tmp/journal; do sleep 0.01; done")
    assert f"left running: left ({Actor('left').pid})" in result.err
