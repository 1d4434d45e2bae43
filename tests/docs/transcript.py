"""Compares the output that a page shows with the output that came."""

import re
from dataclasses import dataclass

HOME = "/home/ada"
"""What the pages call the reader's home directory."""

# A page gives an example of each. The real value takes its place in all the output and commands that follow.
NAMES = {
    "job": (r"\b(?=[a-z]*\d)(?=\d*[a-z])[a-z0-9]{10}\b", r"[a-z0-9]{10}"),
    "conversation": (r"\b(?=[a-f]*\d)(?=\d*[a-f])[a-f0-9]{8}\b", r"[a-f0-9]{8}"),
    "port": (r"\b2\d{4}\b", r"2\d{4}"),
    "pid": (r"\b4\d{3}\b", r"\d+"),
}
# These differ from one moment to the next.
AMOUNTS = {
    "time": (r"(?<![\w.])\d[\d.]*(?:ms|s|m|h|d)(?:\d+[smh])?\b", r"\d[\d.]*(?:ms|s|m|h|d)(?:\d+[smh])?"),
    "size": (r"(?<![\w.])\d[\d.]*[KMG]\b", r"\d[\d.]*[KMG]"),
    "cut": (r"\.\.\.", r".*"),
}
KINDS = NAMES | AMOUNTS
VARYING = re.compile("|".join(f"(?P<{kind}>{shown})" for kind, (shown, _) in KINDS.items()))


@dataclass(frozen=True)
class Step:
    command: str
    output: str | None
    """None if the page does not show it."""


def steps(language: str, text: str) -> list[Step]:
    """A `sh` block is commands. In a `console` block they follow `$ `, and all else is output."""
    lines = re.findall(r"(?:.*\\\n)*.*\n", text)
    if language == "sh":
        return [Step(line.strip(), None) for line in lines if line.strip() and not line.startswith("#")]
    assert text.startswith("$ "), "a console block begins with a command"
    found: list[Step] = []
    for line in lines:
        if line.startswith("$ "):
            found.append(Step(line[2:].strip(), ""))
        else:
            found[-1] = Step(found[-1].command, f"{found[-1].output}{line}")
    return found


def as_seen(raw: str) -> str:
    """What stays on a terminal: no escape sequences, and only the last state of a line that was redrawn."""
    lines = re.sub(r"\r+\n", "\n", raw)
    plain = re.sub(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[ -/]*[0-~])|\x0f", "", lines)
    return "\n".join(line.rpartition("\r")[2] for line in plain.split("\n"))


def squeezed(text: str) -> list[str]:
    """A table's columns are as wide as its values, so spaces and blank lines do not count."""
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


class Transcript:
    """One page's output so far."""

    def __init__(self, home: str) -> None:
        self._home = home
        self._real: dict[str, str] = {}

    def to_type(self, command: str) -> str:
        return VARYING.sub(lambda match: self._real.get(match[0], match[0]), command).replace(HOME, self._home)

    def matches(self, shown: str, came: str) -> bool:
        """In `shown`, `...` is any part of a line, or alone on a line any number of lines."""
        new: dict[str, str] = {}
        lines = squeezed(shown.replace(HOME, self._home))
        pattern = "".join(r"(?:.*\n)*?" if line == "..." else self._pattern(line, new) + "\n" for line in lines)
        match = re.fullmatch(pattern, "".join(f"{line}\n" for line in squeezed(came)))
        if not match:
            return False
        real = self._real | {example: match[group] for example, group in new.items()}
        if len(set(real.values())) < len(real):  # the page shows two where there is one
            return False
        self._real = real
        return True

    def _pattern(self, line: str, new: dict[str, str]) -> str:
        pattern, end = "", 0
        for match in VARYING.finditer(line):
            example, kind = match[0], str(match.lastgroup)
            pattern += re.escape(line[end : match.start()])
            end = match.end()
            if kind in AMOUNTS:
                pattern += AMOUNTS[kind][1]
            elif example in self._real:
                pattern += re.escape(self._real[example])
            elif example in new:
                pattern += f"(?P={new[example]})"
            else:
                new[example] = f"name{len(new)}"
                pattern += f"(?P<{new[example]}>{NAMES[kind][1]})"
        return pattern + re.escape(line[end:])
