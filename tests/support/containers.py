"""A container: one more PID namespace, inside the test's own. Needs root."""

from support.box import Box, Process, Word
from support.processes import children
from support.waiting import until


class Container:
    """Runs a command as PID 1. Pids that actors note in there are the container's, so find them with `named`."""

    def __init__(self, box: Box, words: str, *args: Word) -> None:
        self._box = box
        self._as_user = f"setpriv --reuid {box.user.uid} --regid {box.user.gid} --clear-groups"
        self.runtime = box.spawn(f"unshare --pid --fork --mount-proc {self._as_user} {words}", *args, as_root=True)

    @property
    def init(self) -> int:
        """Its PID 1, as the test sees it."""
        return until(lambda: children(self.runtime.pid), "the container to start").pop()

    def enter(self, words: str, *args: Word) -> Process:
        """As `docker exec` does: the parent stays outside."""
        nsenter = f"nsenter --target {self.init} --pid --mount --wd"
        return self._box.spawn(f"{nsenter} {self._as_user} {words}", *args, as_root=True)
