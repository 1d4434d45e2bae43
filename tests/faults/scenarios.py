"""The lives that faults are put into. Each copes with a job that a fault has ended early, or never let start."""

import signal
from collections.abc import Callable

from faults.catalogue import Fault
from faults.trial import LEADERS_CODE, Trial, lines, members, noted, send
from support import Actor, Box, Channel, until
from support.processes import named, stat

QUIT = signal.SIGRTMAX
# On a busy machine the leader may not get to act on its TERM within the grace.
STOPPED = (-signal.SIGTERM, -signal.SIGKILL)


def run(trial: Trial) -> None:
    """The front is the guard. The leader exits, and leaves members."""
    front = trial.sabotaged(f"run {trial.flags} -c", trial.script())
    if leader := trial.leader(lambda: not front.running):
        send(leader, QUIT)
    trial.check_run(front.wait(), LEADERS_CODE)


def spare(trial: Trial) -> None:
    """A guard of its own, relayed output, a spared process and a hook. The front gets TERM."""
    output = Channel.of("pipe")
    script = trial.script("echo hello; actor spared --detach;")
    hook = ["--on-end-timeout", "1s", "--on-end", "printf x >> hooked"]
    front = trial.sabotaged(f"run {trial.flags} --spare name:spared", *hook, "-c", script, stdout=output)
    if trial.leader(lambda: not front.running):
        send(front.pid, signal.SIGTERM)
    result = front.wait()
    trial.check_run(result, *STOPPED)
    relayed = output.read_to_end()
    output.close()
    assert relayed == "hello\n" or result.err or trial.is_fatal, "output was lost, and no word of it"


def owner(trial: Trial) -> None:
    """A job inside a job, and the outer one's owner is killed. The faults come after that."""
    pid = trial.box.bystander("owner").pid
    front = trial.sabotaged(f"run {trial.flags} --owner pid:{pid} tenure run --linger 0 -c", trial.script())
    trial.leader(lambda: not front.running)
    trial.begin_here()
    send(pid, signal.SIGKILL)
    # An outer ladder that cannot tell a keeper by its name may signal the members itself.
    trial.may_repeat_term = True
    trial.check_run(front.wait(), *STOPPED)


def start(trial: Trial, flags: str = "") -> None:
    """The faults are in `start`, its guard and its keeper. A sound `stop` ends the job."""
    started = trial.sabotaged(f"start {trial.flags} {flags} -c", trial.script("echo hello;")).wait()
    trial.check_start(started)
    if started.code == 0:
        trial.leader(lambda: trial.is_unheld() or any(line["event"] == "exited" for line in lines("events")))
        trial.check_stop(trial.box.tenure("stop --all --json", code=None))


def service(trial: Trial) -> None:
    """The same, with a service process."""
    start(trial, "--restart on-failure --restart-delay 10m")


def stop(trial: Trial) -> None:
    """The faults are in `stop`."""
    trial.box.tenure(f"start -w work {trial.flags} -c", trial.script())
    Actor("leader")
    trial.check_stop(trial.sabotaged("stop -w work --json").wait())


def recovery(trial: Trial) -> None:
    """The faults are in a `stop` that finds guard and keeper killed."""
    trial.box.tenure(f"start {trial.flags} --spare name:spared -c", trial.script("actor spared --detach;"))
    trial.box.crash(Actor("leader"))
    trial.check_stop(trial.sabotaged("stop --all --json").wait())
    # A second recovery does not know whom the first has signalled.
    trial.may_repeat_term = trial.is_left_to_stop


def kill_the_keeper(trial: Trial, is_over: Callable[[], bool]) -> None:
    if leader := trial.leader(is_over):
        trial.begin_here()
        if (found := stat(leader)) and found.parent in named("tenure-keeper"):
            send(found.parent, signal.SIGKILL)


def takeover(trial: Trial) -> None:
    """The keeper is killed, and the faults are in the front, which takes over."""
    front = trial.sabotaged(f"run {trial.flags} -c", trial.script())
    kill_the_keeper(trial, lambda: not front.running)
    result = front.wait()
    trial.check_run(result, 125)
    # Guard and keeper have both died.
    trial.is_left_to_stop |= result.code < 0
    trial.may_repeat_term = trial.is_left_to_stop


def takeover_by_guard(trial: Trial) -> None:
    """The same, in a background job, whose guard is a process of its own."""
    trial.check_start(trial.sabotaged(f"start {trial.flags} -c", trial.script("echo hello;")).wait())
    kill_the_keeper(trial, trial.is_unheld)
    until(lambda: trial.is_unheld() or lines("report"), "the guard to report, or leave")
    for report in lines("report"):
        trial.check_report(report)
    assert not members() or trial.is_fatal or trial.is_lasting, f"leak: {members()}"
    trial.may_repeat_term = bool(members())


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (run, spare, owner, start, service, stop, recovery, takeover, takeover_by_guard)
}


class Bench:
    """Runs trials one after another."""

    def __init__(self, box: Box) -> None:
        # The default has two places to look in, and so more ways to go wrong.
        del box.env["TENURE_HOME"]
        self.box = box
        self.calls: list[str] = []
        self.first_call = 0

    def attempt(self, scenario: str, fault: Fault | None) -> bool:
        """Raises if a promise was broken. Returns whether the call was reached: rounds of the ladder vary."""
        trial = Trial(self.box, fault)
        try:
            SCENARIOS[scenario](trial)
            self.calls, self.first_call = trial.calls(), trial.first_call
            trial.check_the_end()
            assert fault or (noted("leader") and not trial.is_left_to_stop)
            return any(" failed " in line for line in trial.calls())
        finally:
            trial.clear_away()
