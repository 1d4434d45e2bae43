"""Every measurement, in the order in which they run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from . import (
    ending,
    footprint,
    launch,
    leaks,
    node,
    output,
    ports,
    prefix,
    python,
    serve,
    services,
    shell,
    soak,
    ssh,
    stack,
    top,
    workspaces,
)
from .lab import Lab
from .programs import WRAPPERS
from .table import Row


@dataclass(frozen=True)
class Measurement:
    measure: Callable[[Lab], Iterator[Row]]
    title: str
    needs: tuple[str, ...] = ()
    is_slow: bool = False  # It runs only when it is named.


MEASUREMENTS = {
    "launch": Measurement(launch.launch, "launching /bin/true, from spawn to reap", WRAPPERS),
    "prefix": Measurement(prefix.command, "one command of Claude Code's, through the prefix that setup installs"),
    "python": Measurement(python.run, "running /bin/true from Python, with its output captured"),
    "node": Measurement(node.run, "running /bin/true from Node, with its output captured", ("node",)),
    "shell": Measurement(shell.command, "one command of a shell, from Python"),
    "shells": Measurement(shell.crowd, "64 shells with 100 commands each, and then the host's SIGKILL"),
    "shell-output": Measurement(shell.flood, "a command of a shell that writes 1 GiB"),
    "memory": Measurement(footprint.memory, "memory of the supervising processes, with 50 jobs", WRAPPERS),
    "idle": Measurement(footprint.idle, "wake-ups while a job sleeps", WRAPPERS),
    "end": Measurement(ending.end, "ending a large job, from TERM until all are gone", WRAPPERS),
    "bystanders": Measurement(ending.bystanders, "ending a small job on a crowded machine", WRAPPERS),
    "stop": Measurement(workspaces.stop, "stopping a workspace"),
    "ls": Measurement(workspaces.ls, "listing jobs", ("ps",)),
    "crowd": Measurement(workspaces.crowd, "CPU time of a command, among the live jobs of other workspaces"),
    "nested": Measurement(workspaces.nested, "listing jobs that are nested in each other"),
    "top": Measurement(top.idle, "tenure top on 200 idle jobs"),
    "relay": Measurement(output.relay, "output through the relay of --leftovers keep"),
    "log": Measurement(output.log, "a background job that floods its log"),
    "ready": Measurement(services.ready, "from a server's listen until start --ready port returns"),
    "ports": Measurement(ports.at_once, "256 of start --port auto at once, beside 8 busy loops a core"),
    "stack": Measurement(stack.up, "a stack of ten services in three levels, each of which takes 0.5 s"),
    "find": Measurement(services.find, "finding one process by its arguments", ("pgrep",)),
    "leaks": Measurement(leaks.among_many, "finding ten leaks among 2,000 processes", ("ps",)),
    "pty": Measurement(services.pty, "output through a terminal job", ("tmux",)),
    "terminal": Measurement(services.terminal, "what an idle terminal job costs", ("tmux",)),
    "serve-bytes": Measurement(serve.transfer, "input and output through the RPC server"),
    "serve-jobs": Measurement(serve.many, "many jobs on one connection, each with an open wait"),
    "serve-exit": Measurement(serve.shutdown, "from TERM until the RPC server exits, with a wait open on each job"),
    "sshd": Measurement(ssh.commands, "commands on an open SSH connection", ("ssh", "sshd")),
    "sshd-channels": Measurement(ssh.channels, "200 SSH channels at once, each with a daemon", ("ssh", "sshd")),
    "sshd-memory": Measurement(ssh.memory, "what one SSH connection keeps", ("ssh",), is_slow=True),
    "scale": Measurement(ending.scale, "ending a job of 10,000, against one of 1,000", WRAPPERS, is_slow=True),
    "soak": Measurement(soak.soak, "what grows over 100,000 jobs", is_slow=True),
}
