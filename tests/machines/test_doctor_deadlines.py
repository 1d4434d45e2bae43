"""`tenure doctor` on a machine where something that it tries never returns."""

import os
import signal
from pathlib import Path
from typing import Any

from support import Actor, Box
from support.isolation import MS_BIND, mount


def findings(box: Box, **options: Any) -> dict[str, Any]:
    doctor = box.launch("doctor --json", **options)
    # Several deadlines in a row take longer than the usual patience.
    os.waitid(os.P_PID, doctor.pid, os.WEXITED | os.WNOWAIT)
    result = doctor.wait()
    assert (result.code, result.json["containment"]) == (1, None)
    return {check["name"]: check for check in result.json["checks"]}


def hang_the_shell(box: Box) -> None:
    script = "#!/bin/bash\nactor daemon --detach --deaf; exec actor shell --deaf\n"
    mount(str(box.write("sh", script, 0o755)), Path("/bin/sh").resolve(), flags=MS_BIND)


def test_a_trial_that_hangs_is_reported_and_ended(box: Box) -> None:
    hang_the_shell(box)
    found = findings(box)
    assert "no answer in 5s" in found["containment"]["detail"]
    assert found["state"]["ok"]
    assert not Actor("shell").alive
    assert not Actor("daemon").alive
    box.await_empty()


def test_it_is_so_for_a_caller_that_ignores_sigchld(box: Box) -> None:
    hang_the_shell(box)
    found = findings(box, before_exec=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert "no answer in 5s" in found["containment"]["detail"]
    box.await_empty()


def test_a_child_that_doctor_inherited_is_left_alone(box: Box) -> None:
    hang_the_shell(box)
    result = box.run("bash -c", "actor stranger & exec tenure doctor", code=1)
    assert "no answer in 5s" in result.out
    assert Actor("stranger").untouched


def test_a_read_that_hangs_is_reported(box: Box) -> None:
    os.mkfifo("silent")
    mount("silent", "/proc/1/stat", flags=MS_BIND)
    found = findings(box)
    assert "no answer in 5s" in found["visibility"]["detail"]
    assert found["sockets"]["ok"]
