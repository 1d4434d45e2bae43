"""Why some conformance cases fail under gVisor, shown with no tenure. `scripts/sandboxes` excuses only these.

When one of these fails, gVisor has changed: run its cases again, and correct docs/reference/sandboxes.md.
"""

import errno
import os
import shutil
from pathlib import Path

import pytest

from sandboxes.inside_gvisor import only_there
from support import Box, Terminal, settle

pytestmark = only_there


def test_there_are_no_pidfds() -> None:
    # Explains manners/deaf-leader-does-not-shield-its-child
    # Explains lifecycle/init-stops-within-its-grace
    # Explains workspaces/recovered-after-every-supervisor-is-killed
    with pytest.raises(OSError, match=os.strerror(errno.ENOSYS)):
        os.pidfd_open(os.getpid())


def test_a_user_cannot_read_where_their_own_process_is(box: Box) -> None:
    # Explains discovery/sweep-lists-and-kills-only-when-asked
    # Explains discovery/sweep-spares-its-caller
    other = box.bystander()
    assert "Permission denied" in box.run(f"readlink -v /proc/{other.pid}/cwd", code=1).err


def test_a_namespace_has_another_name_each_time(box: Box) -> None:
    # Explains manners/same-pids-and-privileges
    assert box.run("readlink /proc/self/ns/user").out != box.run("readlink /proc/self/ns/user").out


def test_the_controlling_terminal_cannot_be_opened(box: Box) -> None:
    # Explains manners/password-prompt-in-a-script
    terminal = Terminal()
    box.spawn("cat /dev/tty", terminal=terminal)
    assert "/dev/tty: Input/output error" in terminal.expect("\n")


def test_closing_a_terminal_hangs_nobody_up(box: Box) -> None:
    # Explains manners/closing-the-terminal-ends-it
    terminal = Terminal()
    leader = box.bystander("leader", terminal=terminal)
    terminal.close()
    settle(1)
    assert leader.untouched


def test_set_user_id_is_ignored(box: Box) -> None:
    # Explains lifecycle/unkillable-member-is-reported-in-time
    program = Path(shutil.copy("/usr/bin/id", "/tmp/id"))
    program.chmod(0o4755)
    assert program.stat().st_uid == 0
    assert int(box.run("/tmp/id -u").out) == box.user.uid


def test_wake_ups_are_not_counted() -> None:
    # Explains lifecycle/asleep-when-idle
    assert "ctxt_switches" not in Path("/proc/self/status").read_text()
