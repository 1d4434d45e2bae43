"""tenure inside proot, and around it."""

import os
import signal

import pytest

from support import Actor, Box, settle
from support.recipes import LEAKY

pytestmark = pytest.mark.needs("proot")

# It exits 1 if its heap seems to end elsewhere once a child has run.
SPAWNER = """
#define _GNU_SOURCE
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
static char stack[1 << 16];
static int run(void *unused) { return execl("/bin/true", "true", NULL); }
int main(void) {
    long before = syscall(SYS_brk, 0);
    pid_t child = clone(run, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL);
    if (child < 0 || waitpid(child, NULL, 0) != child) _exit(2);
    _exit(syscall(SYS_brk, 0) != before);
}
"""


@pytest.mark.needs("cc")
def test_proot_itself_loses_the_heap_of_a_program_that_shared_its_memory(box: Box) -> None:
    if " 5.1.0" not in box.run("proot --version").out:
        pytest.skip("needs proot 5.1.0")
    box.run("cc -o spawner", box.write("spawner.c", SPAWNER))
    box.run("./spawner", code=0)
    box.run("proot ./spawner", code=1)


def test_a_killed_run_ends_politely_and_leaves_its_report(box: Box) -> None:
    """Whether a lost heap is fatal depends on where it was placed at random, so there are many jobs."""
    names = [f"job{number}" for number in range(12)]
    for name in names:
        box.spawn(f"proot tenure run --report {name} -c", f"actor {name}-daemon --detach; exec actor {name}")
    leaders = [Actor(name) for name in names]
    # An idle keeper gives back the end of its heap.
    settle(1)
    for leader in leaders:
        os.kill(leader.guard, signal.SIGKILL)
    box.await_empty()
    for name, leader in zip(names, leaders, strict=True):
        assert (leader.signals, Actor(f"{name}-daemon").signals) == (["TERM"], ["TERM"])
        assert box.report(name)["outcome"] == "empty"


def test_a_terminal_is_started_listed_and_stopped(box: Box) -> None:
    script = """
        tenure start --name sh --pty -c 'actor daemon --detach; exec sh'
        tenure send sh 'echo $((6 * 7))' --enter
        tenure screen sh --until '42$'
        tenure ls --json > listing
        tenure stop --json --grace 0 sh > stopped
    """
    box.run("proot sh -ec", script)
    (job,) = box.report("listing")["jobs"]
    assert {member["name"] for member in job["processes"]} >= {"daemon"}
    assert box.report("stopped")["outcome"] == "empty"
    box.await_empty()


def test_from_outside_the_job_ends_though_proot_is_killed(box: Box) -> None:
    front = box.launch("run --grace 1s --report report -- proot sh -c", LEAKY)
    daemon, leader = Actor("daemon"), Actor("leader")
    os.kill(leader.stat.parent, signal.SIGKILL)
    assert front.wait().code == -signal.SIGKILL
    assert (daemon.alive, leader.alive, box.report()["outcome"]) == (False, False, "empty")
