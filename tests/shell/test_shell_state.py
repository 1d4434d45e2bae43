"""What carries over from one command to the next, and that no command can break the shell."""

import os
import shutil

import pytest

from support import Actor, Box, await_gone
from support.shell import Shell

CHANGE = "mkdir -p sub; cd sub; plain=1; export exported=2; list=(a 'b c'); unset LANG; f() { echo f; }; umask 027"
LOOK = 'echo "${PWD##*/} $plain $(printenv exported) ${list[1]} ${LANG-unset} $(f) $(umask)"'
SEEN = "sub 1 2 b c unset f 0027\n"


def test_a_result_has_the_documented_shape(box: Box) -> None:
    result = Shell(box).run("echo out; echo err >&2; exit 3")
    assert result.pop("job") in box.jobs("--all")
    expected = {"status": "exited", "code": 3, "output": "out\nerr\n", "omitted_bytes": 0, "left_running": []}
    assert result == {"version": 1, "cwd": str(box.dir), **expected}


def test_without_json_it_prints_the_output_and_exits_as_run_would(box: Box) -> None:
    result = box.tenure("shell run 'echo out; echo err >&2; exit 3'", code=3)
    assert (result.out, result.err) == ("out\nerr\n", "")
    box.tenure("shell run 'kill -USR1 $$'", code=138)
    box.tenure("shell run --timeout 50ms 'sleep 600'", code=124)


def test_everything_that_is_promised_carries_over(box: Box) -> None:
    shell = Shell(box)
    shell.ok(CHANGE)
    shell.ok("declare -A map=([k 1]=$'v\\n2'); declare -i sum=1; declare -n ref=plain; readonly fixed=x; export -f f")
    shell.ok("alias greet='echo \"it'\\''s\"'; shopt -s nullglob; shopt -u sourcepath; set -o pipefail; pushd /usr")
    assert shell.ok(f"popd >/dev/null; {LOOK}") == SEEN
    assert shell.ok('sum+=2; echo "${map[k 1]} $sum $ref"; bash -c f; printenv plain; greet') == "v\n2 3 1\nf\nit's\n"
    assert shell.ok("echo *.none; shopt -q sourcepath || echo off; false | true; echo $?") == "\noff\n1\n"
    assert "readonly" in shell.run("fixed=y")["output"]
    assert shell.ok("echo $?; cd -") == "1\n/usr\n"
    shell.ok("unalias greet; unset -f f; unset list; export -n exported; set +o pipefail")
    assert (
        shell.ok('type -t greet f; printenv exported; false | true; echo "$? ${list-gone} $exported"') == "0 gone 2\n"
    )


@pytest.mark.parametrize(
    ("command", "code", "output"),
    [
        ("{}; exit 7", 7, ""),
        ("trap 'echo bye $?' EXIT; {}; false", 1, "bye 1\n"),
        ("trap 'echo bye $?' EXIT; {}; exit 7", 7, "bye 7\n"),
        ("set -eu; trap 'echo bye; exit 9' INT 0; {}; false; echo no", 9, "bye\n"),
        ("end() {{ {}; }}; trap end EXIT", 0, ""),
        ("trap 'echo no' EXIT; trap - EXIT; {}; exit 7", 7, ""),
        ("trap 'echo once' EXIT; old=$(trap -p EXIT); trap EXIT; eval \"$old\"; {}; exit 7", 7, "once\n"),
        ("builtin trap 'echo bye' EXIT; {}", 0, "bye\n"),
        ("{}; (trap 'echo inner' EXIT; plain=no; exit 1); true", 0, "inner\n"),
        ("{}; in() {{ :; }}", 2, None),
        ("{}; a() {{ local plain=no LANG=C only=1; b; }}; b() {{ local -a list=(no); exit 7; }}; a", 7, ""),
    ],
)
def test_state_carries_over_however_the_command_ends(box: Box, command: str, code: int, output: str | None) -> None:
    shell = Shell(box)
    # bash runs nothing of a line with a syntax error.
    result = shell.run(command.format(CHANGE).replace("; in()", "\nin()"))
    assert (result["status"], result["code"], result.get("warnings")) == ("exited", code, None)
    assert result["output"] == output or (output is None and "syntax error" in result["output"])
    assert shell.ok(LOOK + '"${only+leaked}"') == SEEN


@pytest.mark.parametrize("wait", ["sleep 600", "while :; do :; done", "g() { local plain=no; sleep 600; }; g"])
def test_state_carries_over_when_the_command_is_ended(box: Box, wait: str) -> None:
    shell = Shell(box)
    job = shell.run(f"trap 'echo bye' EXIT; {CHANGE}; echo > ../begun; {wait}", "--yield-after 0")["job"]
    box.await_file("begun")
    box.tenure("stop", job)
    result = shell.wait(job)
    assert (result["status"], result["code"], result["output"]) == ("stopped", None, "bye\n")
    assert shell.ok(LOOK) == SEEN


def test_state_carries_over_a_timeout(box: Box) -> None:
    shell = Shell(box)
    assert shell.run("x=1; cd /usr; while :; do :; done", "--timeout 1s")["status"] == "timed_out"
    assert shell.ok("echo $x $PWD") == "1 /usr\n"


def test_set_e_u_and_x_last_for_one_command(box: Box) -> None:
    shell = Shell(box)
    result = shell.run("set -eux; x=1; false; echo no")
    assert (result["code"], result["output"]) == (1, "++ x=1\n++ false\n")
    assert shell.ok("set -x; true") == "++ true\n"
    assert shell.ok("false; echo $nothing $x") == "1\n"


def test_other_traps_work_as_in_bash_and_last_for_one_command(box: Box) -> None:
    shell = Shell(box)
    for command in [
        "trap 'echo failed $?' ERR; (exit 3); false",
        "trap 'echo failed' ERR; trap - ERR; false",
        "f() { trap 'echo back; trap - RETURN' RETURN; echo in; }; f; g() { :; }; g",
        "trap 'echo got' USR1; trap -p USR1; kill -USR1 $$; trap USR1; trap -p USR1; trap '' 2; trap -p INT",
        "trap 'echo no' NONE 2>/dev/null",
    ]:
        result, bare = shell.run(command), box.run("bash -c", command, code=None)
        assert (result["code"], result["output"]) == (bare.code, bare.out), command
    assert shell.run("false")["output"] == ""


HOSTILE = [
    "if then fi (",
    "echo 'open",
    "cat <<END\nnever closed",
    "echo \\",
    "exec true",
    "exec no-such-program",
    "exec >/dev/null 2>&1 <&-",
    'for fd in {3..255}; do eval "exec $fd>&-"; done',
    "for fd in {3..255}; do echo junk >&$fd; done",
    "exec 3>a 9>b 10>c; echo x >&10",
    "PATH=",
    "unset $(compgen -v)",
    "unset -f $(compgen -A function)",
    "IFS=0123456789e",
    "export LD_PRELOAD=/none BASH_ENV=/none ENV=/none",
    "set -n",
    "set -t\ntrue",
    "set -akfCpv",
    "set -o posix",
    "set -r",
    "shopt -s $(compgen -A shopt | grep -v compat)",
    "FUNCNEST=1",
    "ulimit -f 0",
    "ulimit -n 5",
    "umask 777",
    "readonly PWD OLDPWD IFS",
    "readonly __tenure_status __tenure_command",
    "enable -n declare printf trap set pwd eval",
    "for name in cd declare printf eval exec set shopt trap unset pwd umask exit alias command; do"
    ' eval "$name() { return 1; }"; done',
    "builtin() { return 1; }; command() { :; }; kept=2",
    "for name in builtin eval declare set trap '{' '}' if; do alias \"$name=exit 9;\"; done",
    "trap 'exit 5' DEBUG",
    "shopt -s extdebug; trap false DEBUG",
    "kill -9 $$",
    "kill -9 $PPID; sleep 600",
    "kill 0",
    "return; break; logout",
    "rm -rf $TENURE_HOME",
    "--version",
    "",
]


def test_no_command_can_make_the_shell_unusable(box: Box) -> None:
    for number, command in enumerate(HOSTILE):
        shell = Shell(box, f"--name {number}")
        shell.ok("kept=1")
        assert shell.run(command, "--timeout 10s")["status"] in ("exited", "stopped"), command
        kept = "2" if "kept=2" in command else "" if command.startswith("unset $") else "1"
        # It starts from what was kept, and can still keep more.
        results = [shell.run(text) for text in ("more=3", 'echo "<$kept $more>"')]
        assert [(result["code"], result.get("warnings")) for result in results] == [(0, None)] * 2, command
        assert results[1]["output"].endswith(f"<{kept} 3>\n"), command
        shell.close()


@pytest.mark.parametrize("kind", ["none", "pipe"])
def test_a_command_that_kills_its_keeper_at_once_has_a_result(box: Box, kind: str) -> None:
    # On one core the command often runs before the keeper does again.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for _ in range(20):
        result = Shell(box).run("echo last words; kill -9 $PPID; sleep 600", f"--input {kind}")
        assert (result["status"], result["output"]) == ("stopped", "last words\n")


def test_a_script_of_a_mebibyte_leaves_its_state(box: Box) -> None:
    box.write("big.sh", f"big={'x' * (1 << 20)}; f() {{ echo ${{#big}}; }}")
    Shell(box).ok("source big.sh")
    assert Shell(box).ok("f") == f"{1 << 20}\n"


def test_changes_that_are_lost_are_told_of(box: Box) -> None:
    shell = Shell(box)
    result = shell.run("x=1; exec echo replaced")
    assert (result["code"], result["output"]) == (0, "replaced\n")
    assert "changes to the shell are lost" in result["warnings"][0]
    assert shell.ok("echo ${x-unset}") == "unset\n"


def test_a_shell_that_was_killed_opens_afresh(box: Box) -> None:
    shell = Shell(box)
    shell.ok("x=1; actor left &")
    left = Actor("left")
    (holder,) = (job["processes"][0]["pid"] for job in box.jobs().values() if job["name"])
    box.tenure("shell run --json", f"kill -9 {holder}; sleep 600", code=125)
    assert shell.ok("echo ${x-unset}") == "unset\n"
    await_gone(left.pid)


def test_a_deleted_directory_leads_nowhere_until_the_caller_has_been_told(box: Box) -> None:
    shell = Shell(box)
    result = shell.run("mkdir -p a/b; cd a/b; rmdir ../b")
    assert result["cwd"] == f"{box.dir}/a" and f"{box.dir}/a/b is gone" in result["warnings"][0]
    shell.ok("echo > precious; mkdir c; cd c")
    shutil.rmtree("a/c")
    result = shell.run("rm -f ./*; echo ran")
    assert (result["code"], result["output"], result["cwd"]) == (0, "ran\n", f"{box.dir}/a")
    assert "a/c is gone" in result["warnings"][0]
    assert shell.ok("ls -A") == "precious\n"
    assert shell.run("mv ../a ../renamed")["cwd"] == f"{box.dir}/renamed"


def test_odd_text_stays_text(box: Box) -> None:
    shell = Shell(box)
    odd = "-a'b\"c$(touch planted)`x`\\\n"
    os.symlink(box.mkdir(odd), "link")
    assert shell.run("cd ./-a*; here=$PWD; bytes=$'\\xff\\x01'; alias -- -='echo dash'")["cwd"] == f"{box.dir}/{odd}"
    assert shell.ok('[[ $here == "$PWD" && $bytes == \xff\x01 ]] && -'.encode("latin-1")) == "dash\n"
    assert shell.run("cd ../link")["cwd"] == shell.ok("pwd").strip() == f"{box.dir}/link"
    shell.ok("a() { cat <<E\nb () \n{ \nE\n}; b() { cat <<E\nb () \n{ \nE\n}; a-b.c() { echo odd; }")
    assert shell.ok("a; b; a-b.c") == "b () \n{ \n" * 2 + "odd\n"
    shell.ok("number='a[$(touch planted)]'; declare -i number")
    assert shell.ok("echo $number") == "a[$(touch planted)]\n"
    assert not list(box.dir.rglob("planted"))


def test_each_name_and_workspace_has_a_shell_of_its_own(box: Box) -> None:
    shells = [Shell(box, flags) for flags in ("", "--name other", "-w elsewhere")]
    for number, shell in enumerate(shells):
        assert shell.ok(f"echo -n $x; x={number}") == ""
    assert [shell.ok("echo $x") for shell in [*shells, Shell(box, "--name default")]] == ["0\n", "1\n", "2\n", "0\n"]
    box.mkdir("sub")
    assert shells[0].ok("pwd", "-C sub") == shells[0].ok("pwd") == f"{box.dir}/sub\n"


def test_commands_at_once_each_add_their_own_changes(box: Box) -> None:
    shell = Shell(box)
    box.run("mkfifo gate")
    slow = shell.run("both=slow; slow=1; read < gate; echo ${quick-unseen}", "--yield-after 0")["job"]
    shell.ok("both=quick; quick=1; cd /usr; unset LANG; f() { :; }; echo > $OLDPWD/gate")
    assert shell.wait(slow)["output"] == "unseen\n"
    assert shell.ok("echo $slow $quick $PWD ${LANG-unset} $(type -t f)") == "1 1 /usr unset function\n"

    shell = Shell(box, "--name many")
    runs = [box.launch("shell run --name many", f"v{n}={n}; all=({n} {n} {n})") for n in range(12)]
    assert [run.wait().code for run in runs] == [0] * 12
    assert shell.ok("echo " + " ".join(f"$v{n}" for n in range(12))).split() == [str(n) for n in range(12)]
    assert len(set(shell.ok("echo ${all[@]}").split())) == 1


def test_the_command_that_ends_last_wins(box: Box) -> None:
    shell = Shell(box)
    slow = shell.run("x=slow; read", "--input pipe")["job"]
    shell.ok("x=quick")
    box.tenure("send --enter", slow)
    shell.wait(slow, "")
    assert shell.ok("echo $x") == "slow\n"


@pytest.mark.root
@pytest.mark.parametrize("program", ["/usr/bin/dash", "/usr/bin/busybox"])
def test_without_bash_the_directory_and_the_exports_carry_over(box: Box, program: str) -> None:
    box.run("mount --bind", program, "/bin/sh", as_root=True)
    box.run("mount --bind /dev/null /usr/bin/bash", as_root=True)
    shell = Shell(box)
    assert shell.run('cd /usr; export a="it\'s\n2"; plain=1; unset LANG; echo out; echo err >&2; exit 3')["code"] == 3
    assert shell.run("if then")["code"] == 2
    assert shell.run("export b=1; while :; do :; done", "--timeout 1s")["status"] == "timed_out"
    look = 'echo "$PWD $a $b ${plain-unset} ${LANG-unset} ${BASH_VERSION-no bash}"; echo err >&2'
    assert shell.ok(look) == "/usr it's\n2 1 unset unset no bash\nerr\n"


def test_bad_input_is_refused_before_anything_runs(box: Box) -> None:
    for flags, cause in [
        ("-C missing", "cannot start in the directory missing"),
        ("--max-output 5M", "at most 4M"),
        ("--name ''", "--name must be"),
        ("--input keyboard", "keyboard"),
    ]:
        assert cause in box.tenure(f"shell run {flags} 'touch ran'", code=125).complaint
    assert box.jobs("--all") == {}
    assert "no command of `tenure shell run`" in box.tenure("shell wait", box.start("true"), code=125).complaint
