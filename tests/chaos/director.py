"""One round: the plan's acts, then the wait for what must end by itself, then `stop --all`, then the verdict."""

import os
import signal
from collections.abc import Callable
from pathlib import Path

from . import kernel, oracle, rules
from .facts import MS, NEVER, Blow, Call, Puppet
from .kernel import Pinned, Staff, Step
from .plan import Act, Job
from .stage import Stage, now

SIGNALS = {"kill": signal.SIGKILL, "stop": signal.SIGSTOP, "term": signal.SIGTERM, "quit": signal.SIGRTMIN}
# A cue may never come. These only shape the round, and no verdict depends on them.
CUE_NS, UP_NS, GLANCE_NS = 40 * MS, 1000 * MS, 100 * MS


class Overdue(Exception):
    """A deadline has passed."""


class Director:
    def __init__(self, stage: Stage, patience_ns: int) -> None:
        self.stage, self.facts, self.plan, self.patience = stage, stage.facts, stage.facts.plan, patience_ns
        self.staff: list[Staff] = []
        self.group_kills: list[tuple[int, int, int]] = []  # the group, and the times before and after its KILL

    def play(self, disperse: Callable[[], object]) -> None:
        stage, facts = self.stage, self.facts
        self.write_plan()
        for job in self.plan.jobs:
            if not job.outer:
                stage.spawn(job.caller)
        for act in self.plan.acts:
            self.cue(act)
        stage.tell("the acts are over")
        self.insist(self.debt)
        self.check_ended()
        self.call(self.plan.finale)
        self.insist(self.last_debt)
        disperse()
        self.insist(self.dismiss, glance=2 * MS)
        stage.turn(0)
        stage.read_journal()
        self.mark_killed_groups()
        for puppet in facts.puppets:
            puppet.exit, puppet.seen_dead = puppet.status(), min(puppet.seen_dead, now())
        for call in facts.calls:
            call.exit = call.process.status()
        facts.faults += oracle.judge(facts)

    def write_plan(self) -> None:
        Path("plan.new").write_text(self.plan.text())
        os.rename("plan.new", "plan")

    def cue(self, act: Act) -> None:
        stage, facts = self.stage, self.facts
        if act.cue == "steps":
            goal, pending = stage.steps + act.count, [act]

            def on_step(step: Step) -> None:
                if pending and stage.steps >= goal:
                    self.perform(pending.pop(), step.pid)

            stage.on_step = on_step
            self.wait_while_busy(lambda: not pending)
            if pending:
                self.perform(pending.pop(), None)
            return
        if act.cue == "up":
            stage.wait(lambda: facts.of(act.job.leader) or facts.reports or facts.refusals, now() + UP_NS)
        elif act.cue == "events":
            goal = stage.events + act.count
            self.wait_while_busy(lambda: stage.events >= goal)
        stage.wait(lambda: False, now() + act.pause_us * 1000)
        self.perform(act, None)

    def wait_while_busy(self, is_done: Callable[[], bool]) -> None:
        stage, seen = self.stage, -1
        stage.wait(lambda: stage.events, now() + UP_NS)
        # A keeper that waits out a grace is busy with its rounds all that time.
        deadline = now() + UP_NS
        while seen != stage.events + stage.steps and now() < deadline:
            seen = stage.events + stage.steps
            if stage.wait(is_done, now() + CUE_NS):
                return

    def perform(self, act: Act, stepper: int | None) -> None:
        self.stage.read_journal()
        if act.deed == "call":
            self.call(act)
        elif act.target == "group":
            self.kill_group(list(act.job.chain())[-1])
        else:
            for role, job, victim in self.victims(act, stepper):
                self.strike(act.deed, role, job, victim, stepper == victim.pid)

    def call(self, act: Act) -> None:
        assert act.call
        if "JOB" in act.call.command:
            if act.job not in self.facts.ids:
                return
            act.call.command[act.call.command.index("JOB")] = self.facts.ids[act.job]
            self.write_plan()
        self.stage.tell(f"node {act.call.id} is {' '.join(act.call.command[1:])}")
        self.facts.calls.append(Call(act, now(), self.stage.spawn(act.call)))
        self.facts.tally[f"call: {act.target}"] += 1

    def look(self) -> list[Staff]:
        self.staff = kernel.find_staff()
        for one in self.staff:
            self.stage.on_death(one, lambda: None)
        return self.staff

    def role(self, one: Staff, below: tuple[int, ...] = ()) -> str:
        """A fork has its parent's name until it has renamed itself, so the parent is looked at too."""
        if one.front not in self.stage.jobs:
            return "call"
        job = self.stage.jobs[one.front]
        # It may have died since the look, and its children are still told by it.
        if any(front.pid == one.pid and (front.is_alive() or not one.is_alive()) for front in self.facts.of(job.front)):
            return "front"
        parent = next((up for up in self.staff if up.pid == one.parent and up.front == one.front), None)
        # Pids that were used again during the look can make a loop of parents.
        above = parent and parent.pid not in below and self.role(parent, (*below, one.pid))
        if one.name == "tenure-drain":
            return "drain"
        if above in ("keeper", "hook") or (parent and parent.name == "tenure-keeper"):
            return "hook"
        if above:
            below_front = (
                "keeper" if job.front_is_guard else "service" if job.restart or job.has_successors else "guard"
            )
            return {"front": below_front, "service": "guard"}.get(above, "keeper")
        return one.name.partition("-")[2] or "hook"

    def victims(self, act: Act, stepper: int | None) -> list[tuple[str, Job | None, Pinned]]:
        facts, job = self.facts, act.job
        found: list[tuple[str, Job | None, Pinned]]
        if act.target in ("owner", "leader", "member"):
            nodes = {"owner": [job.caller] * bool(facts.of(job.front)), "leader": [job.leader]}.get(act.target)
            if nodes is None:
                callers = [other.caller for other in self.plan.jobs]
                nodes = [one for one in self.plan.nodes if one.job is job and one.parent and one not in callers]
                nodes = [one for one in nodes if not one.command and not one.hook_of]
            found = [(act.target, job, one) for node in nodes for one in facts.of(node) if one.is_alive()]
        else:
            self.look()
            self.stage.read_journal()
            cast = [(self.role(one), self.stage.jobs.get(one.front), one) for one in self.staff]
            roles = {"both": ("keeper", *rules.guards(job)), "guard": rules.guards(job)}.get(act.target, (act.target,))
            roles += ("service",) * (act.target == "front" and act.deed != "term")
            if act.target == "stepper":
                found = [entry for entry in cast if entry[2].pid == stepper and entry[0] != "drain"]
            else:
                found = [entry for entry in cast if entry[0] in roles and entry[1] in (job, None)]
        return found if act.target == "both" or not found else [found[act.pick % len(found)]]

    def strike(self, deed: str, role: str, job: Job | None, victim: Pinned, is_mid_call: bool) -> None:
        facts = self.facts
        if isinstance(victim, Staff) and role == "call":
            victim = next(call.process for call in facts.calls if call.act.call is self.plan.nodes[victim.front])
        leaders = facts.of(job.leader) if job else []
        blow = Blow(now(), deed, role, job, victim, had_started=bool(leaders))
        if isinstance(victim, Puppet) and deed != "stop":
            victim.struck = min(victim.struck, blow.time)
        victim.send(SIGNALS[deed])
        blow.landed, blow.leader_lived = now(), any(leader.is_alive() for leader in leaders)
        blow.was_forking = (deed, role) == ("stop", "front") and victim.holds_a_whole_pipe()
        facts.blows.append(blow)
        facts.story.append((blow.time, f"BLOW: {deed} {role} (pid {victim.pid}) of {job}"))
        facts.tally[f"blow: {deed} {role}"] += 1
        if isinstance(victim, Staff) and job:
            is_ending = rules.first_cause(facts, job) < blow.time
            facts.tally["blow came: " + ("at start-up" if not leaders else "ending" if is_ending else "running")] += 1
        facts.tally["blow came: just before a system call"] += is_mid_call

    def kill_group(self, top: Job) -> None:
        facts, caller = self.facts, self.stage.children.get(top.caller)
        if not caller or not facts.of(top.front):
            return
        time, had_started = now(), bool(facts.of(top.leader))
        os.killpg(caller.pid, signal.SIGKILL)  # the number is that of our own unreaped child
        self.stage.read_journal()
        facts.story.append((time, f"BLOW: kill group {caller.pid}"))
        facts.tally["blow: kill group"] += 1
        self.group_kills.append((caller.pid, time, now()))
        self.mark_killed_groups()
        for job in self.plan.jobs:
            if top in job.chain():
                for role in ("owner", "front"):
                    blow = Blow(time, "kill", role, job, caller, had_started=had_started, is_certain=job is top)
                    facts.blows.append(blow)

    def mark_killed_groups(self) -> None:
        """Done again at the end: a puppet that is killed as it says hello can be heard of after the blow."""
        for session, began, landed in self.group_kills:
            for puppet in self.facts.puppets:
                if puppet.session == session and puppet.born <= landed:
                    puppet.struck = min(puppet.struck, began)

    def insist(self, debt: Callable[[], str | None], glance: int = GLANCE_NS) -> None:
        deadline = now() + self.patience
        while owed := debt():
            if now() >= deadline:
                raise Overdue(owed)
            self.stage.turn(now() + glance)

    def lend_hands(self) -> None:
        for blow in self.facts.blows:
            if blow.deed == "stop" and not blow.is_undone and rules.needs_a_hand(self.facts, blow):
                blow.is_undone = True
                blow.victim.send(signal.SIGCONT)
                self.stage.tell(f"the harness continues pid {blow.victim.pid}")

    def staff_of(self, is_wanted: Callable[[Staff], bool]) -> Staff | None:
        """Looks again only when all that it knew of have gone."""
        for attempt in range(3):  # two looks, since one may fork and exit during a look
            for one in self.look() if attempt else self.staff:
                if is_wanted(one) and one.name != "tenure-drain" and one.is_alive():
                    return one
        return None

    def debt(self) -> str | None:
        """Something that has to happen without `stop --all`, and has not yet."""
        facts = self.facts
        self.lend_hands()
        for call in facts.calls:
            if call.act.target != "wait JOB" and call.process.is_alive():
                return f"bounded: a call did not come back: {call.act.target}"
        for job in self.plan.jobs:
            if not job.outer and not facts.of(job.front):
                return f"harness: the caller did not start: {job}"
            is_starting = not job.outer and not facts.of(job.leader)
            if is_starting or rules.must_end(facts, job):
                is_there = any(front.is_alive() for front in facts.of(job.front))
                if is_there or self.staff_of(lambda one, job=job: one.front == job.front.id):  # type: ignore[misc]
                    return f"bounded: a job did not {'start' if is_starting else 'end'}: {job}"
        return None

    def check_ended(self) -> None:
        """The jobs whose holders have gone must have taken their members along."""
        facts = self.facts
        ended = [job for job in self.plan.jobs if rules.must_end(facts, job) and not job.outer]
        held = {one.front for one in self.look()} if ended else set()
        self.stage.read_journal()
        moment = self.stage.moment()
        for job in self.plan.jobs:
            if job in ended and job.front.id not in held:
                facts.tally["jobs: ended unaided"] += 1
                left = oracle.remaining(facts, job, moment)
                facts.faults += [f"leak: alive after its job's processes had gone: {job}, {one}" for one in left]
            facts.tally["jobs: in all"] += bool(facts.of(job.front))
            facts.tally["jobs: nested"] += bool(job.outer and facts.of(job.leader))
            facts.tally["jobs: lost guard and keeper"] += rules.is_unheld(facts, job)
            facts.tally["jobs: waited for `stop` with a stopped keeper"] += rules.is_wedged(facts, job)
            facts.tally["jobs: restarts"] += len(facts.of(job.leader)[1:])

    def last_debt(self) -> str | None:
        self.lend_hands()
        for call in self.facts.calls:
            if call.process.is_alive():
                return f"bounded: a call did not come back: {call.act.target}"
        for job in self.plan.jobs:
            if rules.is_wedged(self.facts, job):  # on its way out, with the record finished, nobody looks for it
                for blow in self.facts.blows_to(job, "stop", "keeper"):
                    blow.victim.send(signal.SIGCONT)
        one = self.staff_of(lambda _: True)
        return f"bounded: a process of tenure's stayed: {one.name} (pid {one.pid})" if one else None

    def dismiss(self) -> str | None:
        """Sends home whoever is left. A puppet first tells of any signal that it has pending."""
        self.stage.read_journal()
        for puppet in self.facts.puppets:
            if puppet.seen_dead == NEVER and not puppet.is_dismissed and puppet.is_alive():
                puppet.is_dismissed = True
                puppet.send(signal.SIGRTMIN)
                puppet.send(signal.SIGCONT)
        if not self.stage.is_dispersed:
            return "harness: the bystanders did not leave"
        strangers = kernel.pids()[3:]
        return f"leak: processes stayed in the namespace: {strangers}" if strangers else None
