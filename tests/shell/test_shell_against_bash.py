"""Random sequences of commands give the same results here as in one real bash. `SEEDS=200` tries more."""

import os
import random
import shlex

import pytest

from support import Box
from support.shell import Shell

VALUES = ["", "1", "a b", "it's", 'say "x"', "$HOME `id`", "two\nlines\n", "back\\slash\\", "é€😀", "*", "-n", "\x01\t"]
VALUES += ["declare -- v0=1\n", "f1 () \n{ \n", "!!", "a=b", "$'", "[1]=2)"]
SHOPTS = ["dotglob", "extglob", "globstar", "nocaseglob", "nocasematch", "nullglob", "lastpipe", "sourcepath"]
OPTIONS = ["pipefail", "noclobber", "noglob", "allexport", "physical", "braceexpand", "errtrace"]
# All that can be seen of the state.
LOOK = """echo $?; pwd; dirs -l; echo "${OLDPWD-}"; umask; echo $SHELLOPTS $BASHOPTS
{ declare -p v0 v1 v2 a0 a1 m0 n0 r0 LANG IFS; declare -f f0 f1 f2; alias; printenv v0 v1 v2 LANG BASH_FUNC_f0%%
} 2>/dev/null | cat -v"""


def change(chance: random.Random) -> str:
    pick = chance.choice
    value, other = (shlex.quote(pick(VALUES)) for _ in range(2))
    variable, array, function = pick(["v0", "v1", "v2", "LANG"]), pick(["a0", "a1"]), pick(["f0", "f1", "f2"])
    if variable == "LANG":
        value = pick(["C", "C.UTF-8"])
    directory = pick(["/tmp/work", "/tmp/work/a b", "/tmp/work/a b/it's", "/tmp/work/link", "/usr", "missing"])
    return pick(
        [
            f"{variable}={value}",
            f"export {variable}={value}",
            f"v0+={other}",
            f"{pick(['export', 'export -n', 'unset', 'declare'])} {variable}",
            f"declare {pick(['-u', '-l', '+u', '+l'])} v2",
            f"{array}=({value} {other})",
            f"{array}[{chance.randrange(9)}]={other}",
            f"{array}+=({other})",
            f"unset {pick([array, repr(array + '[0]'), 'm0', '-n r0', 'IFS'])}",
            f"declare -A m0; m0[{pick(['k', 'two words', 'é'])}]={other}",
            f"declare -i n0; n0+={chance.randrange(9)}",
            f"declare -n r0={pick(['v0', 'v1'])}; r0={other}",
            f"IFS={pick([':', ',;'])}",
            f"{function}() {{ local x={other}; v1=$x$1; echo called; }}",
            f"{function}() {{ cat <<'END' | cksum\n{pick(VALUES)}\nEND\n}}",
            f"{function}() (case $1 in a | b) echo one ;; *) echo other ;; esac) 2>/dev/null",
            f"{function} {pick('ax')} 2>/dev/null",
            f"{pick(['unset -f', 'export -f', 'export -nf'])} {function} 2>/dev/null",
            f"alias say={shlex.quote('v2=' + other + '; echo said')}",
            pick(["say", "unalias say", "unalias -a"]) + " 2>/dev/null",
            f"{pick(['cd', 'cd -P', 'pushd'])} {shlex.quote(directory)} 2>/dev/null",
            pick(["cd -", "popd", "pushd", "cd ../."]) + " 2>/dev/null",
            f"umask {pick(['022', '077', '002'])}",
            f"shopt -{pick('su')} {pick(SHOPTS)}",
            f"set {pick('-+')}o {pick(OPTIONS)}",
            pick(["false | true", "(cd /; v0=inner; exit 3)", "false"]),
        ]
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 4))))
def test_a_random_session_is_the_same_in_one_real_bash(box: Box, seed: int) -> None:
    os.symlink(box.mkdir("a b/it's"), "link")
    chance, commands = random.Random(seed), []
    for _ in range(30):
        commands += ["\n".join(change(chance) for _ in range(chance.randint(1, 4))), LOOK]

    # A function keeps `$?` for the next command, as a prompt does.
    script = 'shopt -s expand_aliases; mark() { printf "\\0%s\\0" $1; return $1; }\n'
    script += "".join(f"{command}\nmark $?\n" for command in commands)
    fields = box.run("bash --norc -c", f"exec 2>&1; {script}", code=None).out.split("\0")
    shell = Shell(box)
    for number, command in enumerate(commands):
        result = shell.run(command)
        history = "\n--\n".join(commands[: number + 1 : 2])
        assert result["output"].split("\n") == fields[2 * number].split("\n"), history
        assert (result["code"], result.get("warnings")) == (int(fields[2 * number + 1]), None), history
