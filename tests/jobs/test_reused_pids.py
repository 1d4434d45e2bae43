"""A member takes the pid of an earlier member, in the middle of a stop."""

import signal
from pathlib import Path

from support import Actor, Box, settle


def test_cleanup_work_with_the_pid_of_an_earlier_child_gets_no_term(box: Box) -> None:
    cue = box.dir / "cue"
    box.run("mkfifo cue")
    tidy = "trap 'wait $!; read line < cue; actor cleanup; exit' TERM; actor elder --deaf & wait"
    front = box.launch("run --grace 10m --leader-grace 0 -c", tidy)
    elder = Actor("elder")
    front.signal(signal.SIGTERM)
    elder.await_event("TERM")
    elder.quit()
    with cue.open("w"):  # the shell has reaped it by now
        Path("/proc/sys/kernel/ns_last_pid").write_text(str(elder.pid - 1))
    cleanup = Actor("cleanup")
    assert cleanup.pid == elder.pid
    settle()
    assert cleanup.untouched
    cleanup.quit()
    front.wait()
