"""`tenure sshd` beside OpenSSH's, on loopback, each with one open connection from OpenSSH's client."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from . import procfs, programs
from .lab import Lab, check, interleaved, medians, until
from .table import GIB, MIB, Row, count, seconds, size

CHANNELS = 200
COMMANDS = 20_000
WARM_UP = 1_000
PORTS = {"tenure": 2201, "sshd": 2202}


def commands(lab: Lab) -> Iterator[Row]:
    with _connections(lab) as clients:
        samples = lab.race(200, {name: [*ssh, "true"] for name, ssh in clients.items()})
        yield Row("true", seconds, medians(samples), over="sshd", must=1.0)
        bulk = interleaved(3, {name: partial(_time_to_drain, lab, ssh) for name, ssh in clients.items()})
        yield Row("1 GiB of output", seconds, bulk, over="sshd", must=1.5)


def channels(lab: Lab) -> Iterator[Row]:
    took, left = {}, {}
    with _connections(lab) as clients:
        for name, ssh in clients.items():
            before, began = set(procfs.names()), time.monotonic()
            command = f"setsid {' '.join(lab.sleeper)} </dev/null >/dev/null 2>&1 & exec cat"
            sessions = [lab.spawn([*ssh, command], stdin=subprocess.PIPE) for _ in range(CHANNELS)]
            lab.await_workers(CHANNELS)
            for session in sessions:
                assert session.stdin is not None
                session.stdin.close()
            check(all(session.wait() == 0 for session in sessions), f"a command failed under {name}")
            took[name], leaked = time.monotonic() - began, set(procfs.names()) - before
            left[name] = len(leaked)
            check(name != "tenure" or not leaked, f"{len(leaked)} processes were left")
            for pid in leaked:
                os.kill(pid, signal.SIGKILL)
            lab.await_workers(0)
    yield Row("open, then end", seconds, took, over="sshd")
    yield Row("processes left", count, left, must=0)


def memory(lab: Lab) -> Iterator[Row]:
    with _connections(lab, with_peer=False) as clients:
        (server,) = (pid for pid, name in procfs.names().items() if name == "tenure")

        def after(commands: int) -> int:
            for _ in range(commands):
                lab.output(*clients["tenure"], "true")
            return procfs.pss([server])

        warm = after(WARM_UP)
        grown = after(COMMANDS) - warm
    yield Row(f"after {WARM_UP:,} commands", size, {"tenure": warm})
    yield Row(f"growth over {COMMANDS:,} more", size, {"tenure": grown}, must=MIB)


def _time_to_drain(lab: Lab, ssh: list[str]) -> float:
    ((took, received),) = lab.stopwatch("drain", *ssh, f"{lab.fixture} write {GIB}")
    check(received == GIB, f"{received} bytes of {GIB} came through")
    return took


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _furnish(lab: Lab) -> None:
    """Keys, and in this mount namespace a user whose shell is /bin/sh and reads no start-up file."""
    check(Path("/proc/self/uid_map").read_text().split()[2] != "1", "OpenSSH's sshd needs real root")
    Path("passwd").write_text(f"bench:*:0:0::{lab.scratch}:/bin/sh\nsshd:*:100:65534::/run/sshd:/bin/false\n")
    lab.output("mount", "-n", "--bind", "passwd", "/etc/passwd")
    lab.output("mount", "-n", "-t", "tmpfs", "tmpfs", "/run")
    Path("/run/sshd").mkdir(0o755)
    os.environ["SHELL"] = "/bin/sh"
    for key in ("host", "user"):
        lab.output("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    Path("known_hosts").write_text(f"bench {Path('host.pub').read_text()}")


def _options(*settings: str) -> list[str]:
    return [f"-o{setting}" for setting in settings]


@contextmanager
def _connections(lab: Lab, with_peer: bool = True) -> Iterator[dict[str, list[str]]]:
    """For each server, the words that run a command on its open connection."""
    _furnish(lab)
    keys, host_key = str(lab.scratch / "user.pub"), str(lab.scratch / "host")
    own = ["-w", "bench", "--listen", str(PORTS["tenure"]), "--authorized-keys", keys, "--host-key", host_key]
    peer = _options(f"ListenAddress=127.0.0.1:{PORTS['sshd']}", f"AuthorizedKeysFile={keys}", "PidFile=none")
    peer += _options("StrictModes=no", "UsePAM=no", "PasswordAuthentication=no", f"MaxSessions={2 * CHANNELS}")
    servers = {"tenure": lab.spawn([lab.tenure, "sshd", *own])}
    if with_peer:
        servers["sshd"] = lab.spawn([programs.path("sshd"), "-D", "-f", "/dev/null", "-h", host_key, *peer])
    masters, clients = [], {}
    for name in servers:
        port = PORTS[name]
        until(partial(_is_listening, port), f"{name} to listen")
        ssh = [programs.path("ssh"), "-F", "none", "-S", name]
        login = _options("BatchMode=yes", "HostKeyAlias=bench", "UserKnownHostsFile=known_hosts", "IdentityFile=user")
        masters.append(lab.spawn([*ssh, "-MN", *login, "-p", str(port), "127.0.0.1"]))
        until(Path(name).exists, f"a connection to {name}")
        # A client that cannot use the open connection must fail, and not make its own.
        clients[name] = [*ssh, *_options("ProxyCommand=false"), "127.0.0.1"]
    yield clients
    for process in (*masters, *servers.values()):
        process.terminate()
        process.wait()
