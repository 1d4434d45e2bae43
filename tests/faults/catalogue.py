"""Which faults there are: each call of a trial that went well, with each error that Linux can give for it."""

import errno
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

DEATH = "KILL"
"""Not an error: the process is killed just before the call."""

# The call, its target, the errors that are tried once, and the one that is also tried from then on. The first row that
# matches counts. Signals are blocked and pipes do not block, so EINTR and EAGAIN are not faults but the usual answers.
ERRORS: list[tuple[str, str, list[str], str | None]] = [
    ("open openat", "/proc*", ["ENFILE"], "ENFILE"),
    ("open openat", "*", ["ENFILE", "EACCES"], "ENFILE"),
    ("pipe2 eventfd2 signalfd4 inotify_init1 dup", "*", ["EMFILE"], None),
    ("pidfd_open", "*", ["ENFILE"], "ENFILE"),
    ("read lseek getdents64", "/proc*", ["ENOMEM"], "ENOMEM"),
    ("read", "*/fifo/*", [], None),
    ("write", "*/fifo/*", ["ENOMEM"], None),
    ("write pwritev2", "pipe:*", ["ENOMEM"], None),
    ("read getdents64 ftruncate unlinkat", "[!pa]*", ["EIO"], "EIO"),
    ("write mkdir mkdirat mknodat renameat renameat2", "[!a]*", ["ENOSPC"], "ENOSPC"),
    ("statx newfstatat fstat readlink readlinkat access faccessat chdir", "[!pa]*", ["ENOMEM"], None),
    ("getcwd execve ppoll", "*", ["ENOMEM"], None),
    ("inotify_add_watch", "*", ["ENOSPC"], None),
    ("flock", "*", ["ENOLCK"], "ENOLCK"),
    ("clone", "*", ["EAGAIN"], "EAGAIN"),
    ("kill pidfd_send_signal rt_sigqueueinfo", "*", ["EPERM"], "EPERM"),
    ("prctl setsid getsid prlimit64", "*", ["EPERM"], None),
    ("getrandom", "*", ["ENOSYS"], None),
    ("memory", "*", ["ENOMEM"], "ENOMEM"),
]

MOST_REPEATS = 60
"""Of one call on one kind of target. Only recovery gets there, as it reads the newest pids over and over."""

# A death before any other call leaves what a death before the next of these does.
HAS_EFFECT = "write pwritev2 clone kill pidfd_send_signal rt_sigqueueinfo setsid prctl execve wait4 ppoll flock"
HAS_EFFECT += " mknodat renameat renameat2 unlinkat ftruncate"


@dataclass(frozen=True)
class Fault:
    process: int
    """Among tenure's processes, in the order of their birth."""
    call: str
    target: str
    nth: int
    error: str
    lasting: bool = False

    def __str__(self) -> str:
        words = f"{self.process} {self.call} {self.target} {self.nth} {self.error}"
        return f"{words} lasting" if self.lasting else words

    @staticmethod
    def parse(text: str) -> "Fault":
        process, call, target, nth, error, *lasting = text.split()
        return Fault(int(process), call, target, int(nth), error, bool(lasting))

    @property
    def is_fatal(self) -> bool:
        return self.error == DEATH or (self.call == "memory" and self.lasting)

    def options(self) -> list[str | int]:
        """For `fixtures/sabotage.c`."""
        number = 0 if self.error == DEATH else getattr(errno, self.error)
        place = ["--process", self.process, "--call", self.call, "--target", self.target, "--nth", self.nth]
        return [*place, "--error", number, *(["--lasting"] if self.lasting else [])]


def pattern(target: str) -> str:
    """A glob that matches the same target in another trial, which has other pids, ids and inodes."""
    target = re.sub(r"\b(live|done|failed|fifo|logs|barriers)/.*", r"\1/*", target)
    return re.sub(r"\[.*\]|\d+| .*", "*", target) or "*"


def faults(log: list[str], first: int) -> Iterator[Fault]:
    """For the calls of `log` from line `first` on."""
    earlier: dict[tuple[str, str], list[str]] = {}
    for number, line in enumerate(log):
        process, call, _, target = line.split(" ", 3)
        targets = earlier.setdefault((process, call), [])
        targets.append(target)
        if number < first:
            continue
        glob = pattern(target)
        place = int(process), call, glob, sum(fnmatchcase(other, glob) for other in targets)
        if place[-1] > MOST_REPEATS:
            continue
        rows = (row[2:] for row in ERRORS if call in row[0].split() and fnmatchcase(target, row[1]))
        errors, lasting = next(rows, ([], None))
        yield from (Fault(*place, error) for error in errors)
        if lasting:
            yield Fault(*place, lasting, lasting=True)
        if call in HAS_EFFECT.split():
            yield Fault(*place, DEATH)
