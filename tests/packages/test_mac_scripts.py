"""The scripts that a Mac user runs keep to BSD's tools and bash 3.2. This reads them, and runs none."""

import re
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
FOR_MACS = ["cross", "dist", "lint", "setup", "test", "toolchain"]

COMMAND = r"(?:^|[;&|({]|\b(?:if|then|else|do|exec|xargs)\b)\s*(?:! )?"
# Up to the end of that command.
WORDS = r"(?: +[^ ;&|)]+)*? +"
TOOLS = "awk|basename|cat|chmod|cp|cut|date|dirname|head|install|ln|ls|mkdir|mktemp|mv|rm|sed|stat|tail|touch|tr|wc"

# Each with a line that it must catch.
FAULTS = {
    "a long option": (rf"{COMMAND}(?:{TOOLS}){WORDS}--[a-z]", "install --strip a b"),
    "install -D or -t": (rf"{COMMAND}install{WORDS}-[a-z]*[DtT]", "install -m 644 -t a b"),
    "cp, ln or mv -t": (rf"{COMMAND}(?:cp|ln|mv){WORDS}-[a-z]*[tTu]", "mv -T a b"),
    "sed -i or -z": (rf"{COMMAND}sed{WORDS}-[a-zE]*[iz]", "sed -i -E s/a/b/ c"),
    "GNU's formats": (
        rf"{COMMAND}(?:stat{WORDS}-c|date{WORDS}-d|grep{WORDS}-\w*P|find{WORDS}-printf)",
        "x=$(stat -c %s a)",
    ),
    "mktemp -p": (rf"{COMMAND}mktemp{WORDS}-p", "x=$(mktemp -d -p /tmp)"),
    "a program that macOS lacks": (
        rf"{COMMAND}(?:realpath|readlink -[a-z]*[fem]|nproc|timeout|flock|tac|sha256sum|md5sum|setsid)\b",
        'x=$(realpath -m "$1")',
    ),
    "a builtin of bash 4": (
        rf"{COMMAND}(?:mapfile|readarray|coproc|wait -n|(?:declare|local) -[a-z]*[Ang])\b",
        "mapfile a",
    ),
    "syntax of bash 4": (r"\$\{\w+(?:,,?|\^\^?|@[A-Za-z]|\[-\d+\])\}|&>>|\|&|;;?&|\[\[ -v |globstar", "echo ${a,,}"),
    "an empty array, which `set -u` takes for unset": (r"\w=\(\)", "words=()"),
}


def faults(line: str) -> list[str]:
    return [name for name, (pattern, _) in FAULTS.items() if re.search(pattern, line)]


@pytest.mark.parametrize("name", FOR_MACS)
def test_a_script_needs_nothing_that_a_mac_lacks(name: str) -> None:
    lines = (SCRIPTS / name).read_text().replace("\\\n", "").splitlines()
    assert {line: faults(line) for line in lines if not line.lstrip().startswith("#") and faults(line)} == {}


def test_each_fault_is_noticed() -> None:
    assert [faults(example) for _, example in FAULTS.values()] == [[name] for name in FAULTS]
