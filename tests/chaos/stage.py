"""The event loop of one round: it starts puppets, reads the journal, and notes what it sees."""

import json
import os
import select
import signal
import socket
import time
from collections.abc import Callable

from . import kernel
from .facts import MS, NEVER, Facts, Moment, Puppet
from .kernel import Pinned, Step
from .plan import PUPPET, Node, Plan

now = time.monotonic_ns
HARNESS = 2  # its pid
AMBUSH_NS = 30 * MS


class Stage:
    def __init__(self, plan: Plan, journal: socket.socket, output: int, errors: int) -> None:
        self.facts = Facts(plan, now())
        self.journal, self.output, self.errors = journal, output, errors
        self.poll = select.poll()
        self.handlers: dict[int, Callable[[int], None]] = {}
        self.descriptors: list[int] = []
        self.children: dict[Node, Pinned] = {}  # unreaped
        self.by_birth: dict[int, Puppet] = {}
        self.pids: set[int] = set()
        self.jobs = {job.front.id: job for job in plan.jobs}
        self.events = self.steps = 0
        self.is_dispersed = False
        self.on_step: Callable[[Step], None] = lambda _: None
        self.ambushes: list[tuple[int, Step]] = []
        self.watch(journal.fileno(), lambda _: self.read_journal())

    def close(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)

    def tell(self, text: str) -> None:
        self.facts.story.append((now(), text))

    def watch(self, descriptor: int, handler: Callable[[int], None]) -> None:
        self.handlers[descriptor] = handler
        self.poll.register(descriptor, select.POLLIN)

    def on_death(self, process: Pinned, handler: Callable[[], object]) -> None:
        def once(_: int) -> None:
            self.poll.unregister(process.pidfd)
            handler()

        self.descriptors.append(process.pidfd)
        self.watch(process.pidfd, once)

    def spawn(self, node: Node) -> Pinned:
        stdio = [(os.POSIX_SPAWN_DUP2, self.output, 1), (os.POSIX_SPAWN_DUP2, self.errors, 2)]
        defaults = (signal.SIGPIPE, signal.SIGXFSZ)
        pid = os.posix_spawn(PUPPET, ["puppet", str(node.id)], os.environ, file_actions=stdio, setsigdef=defaults)
        child = self.children[node] = Pinned(pid, os.pidfd_open(pid))
        self.on_death(child, lambda: os.waitpid(self.children.pop(node).pid, 0))
        return child

    def wait(self, is_done: Callable[[], object], deadline: int) -> bool:
        while not is_done():
            if now() >= deadline:
                return False
            self.turn(deadline)
        return True

    def turn(self, deadline: int) -> None:
        left = max(0, min([deadline, *(until for until, _ in self.ambushes)]) - now())
        if 0 < left < MS:  # finer than `poll` can do
            time.sleep(left / 1e9)
        for descriptor, events in self.poll.poll(left // MS):
            self.handlers[descriptor](events)
        self.lift_ambushes(lambda until, _: until <= now())

    def moment(self) -> Moment:
        alive = {one for one in self.facts.puppets if one.seen_dead == NEVER and one.is_alive()}
        return Moment(self.events, now(), alive)

    def read_journal(self) -> None:
        while True:
            try:
                data, rights, _, sender = self.journal.recvmsg(65536, 32, socket.MSG_CMSG_CLOEXEC)
            except BlockingIOError:
                return
            if sender:
                self.hear_tenure(int(sender[1:].split()[0]), data)
            else:
                word, *numbers = data.decode().split()
                descriptors = [int.from_bytes(data, "little") for _, _, data in rights]
                getattr(self, f"hear_{word}")(*descriptors, *map(int, numbers))

    def hear_hello(self, pidfd: int, born: int, number: int, pid: int, session: int, generation: int) -> None:
        facts, node = self.facts, self.facts.plan.nodes[number]
        self.events += 1
        puppet = self.by_birth[born] = Puppet(pid, pidfd, node, born, session, generation, self.events)
        if not node.parent and (node.job or node.hook_of):
            facts.starts[puppet] = self.moment()
        facts.puppets.append(puppet)
        facts.by_node.setdefault(node, []).append(puppet)
        facts.story.append((born, f"{puppet} is born, in session {session}"))
        facts.tally["pids reused: by members"] += pid in self.pids
        self.pids.add(pid)
        self.on_death(puppet, lambda: self.mourn(puppet))

    def mourn(self, puppet: Puppet) -> None:
        puppet.seen_dead = now()
        self.tell(f"{puppet} is dead")
        if puppet.node.id in self.jobs:
            self.read_journal()
            self.facts.returns[puppet] = self.moment()

    def hear_signal(self, born: int, when: int, number: int, sender: int) -> None:
        self.events += 1
        puppet = self.by_birth[born]
        puppet.place = self.events
        if sender != HARNESS:
            puppet.signals.append((when, number))
            self.facts.story.append((when, f"{puppet} got {signal.Signals(number).name} from {sender}"))

    def hear_exit(self, born: int, when: int) -> None:
        self.events += 1
        puppet = self.by_birth[born]
        puppet.left, puppet.place = when, self.events
        self.facts.story.append((when, f"{puppet} exits"))

    def hear_harmed(self, pid: int, number: int) -> None:
        self.facts.faults.append(f"exact: bystander got signal {number}: pid {pid}")

    def hear_taken(self, pid: int) -> None:
        self.tell(f"a bystander took pid {pid}")
        self.facts.tally["pids reused: by bystanders"] += 1
        self.facts.tally["pids reused: between tenure's look and its pin"] += any(
            step.argument == pid for _, step in self.ambushes
        )
        self.lift_ambushes(lambda _, step: step.argument == pid)

    def hear_dispersed(self) -> None:
        self.is_dispersed = True

    def hear_tenure(self, number: int, data: bytes) -> None:
        facts = self.facts
        self.events += 1
        self.tell(f"node {number} says {data.decode().strip()}")
        if number not in self.jobs:
            call = next(call for call in facts.calls if call.act.call is facts.plan.nodes[number])
            call.answer, call.moment = call.answer + data, call.moment or self.moment()
            return
        job = self.jobs[number]
        for event in map(json.loads, data.splitlines()):
            if event["event"] == "failed":
                facts.refusals[job] = event["error"]["code"]
                facts.tally[f"start refused: {event['error']['code']}"] += 1
                continue
            facts.ids[job] = event["job"]
            if event["event"] == "ended":
                facts.reports.append((job, event["report"], self.moment()))

    def hear_trap(self, trap: int) -> None:
        self.descriptors.append(trap)
        self.watch(trap, lambda events: self.step(trap) if events & select.POLLIN else self.poll.unregister(trap))

    def step(self, trap: int) -> None:
        if not (step := Step.take(trap)):
            return
        if kernel.read(step.pid, "comm").startswith(b"tenure"):
            self.steps += 1
            self.on_step(step)
            if step.call == kernel.PIDFD_OPEN and self.ambush(step):
                return
        step.release()

    def ambush(self, step: Step) -> bool:
        """Kills the member that tenure is about to pin, and holds tenure until a bystander has the pid."""
        plan = self.facts.plan
        for puppet in self.facts.puppets:
            node = puppet.node
            is_prey = puppet.pid == step.argument and node.job and node.parent and not node.command
            if is_prey and puppet.is_alive() and plan.chance(plan.ambush_percent):
                self.tell(f"ambush: kill {puppet}")
                puppet.struck = min(puppet.struck, now())
                puppet.send(signal.SIGKILL)
                self.ambushes.append((now() + AMBUSH_NS, step))
                return True
        return False

    def lift_ambushes(self, is_over: Callable[[int, Step], bool]) -> None:
        for ambush in [ambush for ambush in self.ambushes if is_over(*ambush)]:
            self.ambushes.remove(ambush)
            ambush[1].release()
