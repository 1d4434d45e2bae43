"""What a round is to do, drawn from its seed alone."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field

from support.isolation import BIN

TENURE, PUPPET = str(BIN / "tenure"), str(BIN / "puppet")
WORKSPACES = ("left", "right")
FOR_EVER_MS = 600_000


class Trait:
    SETSID = "s"
    SPARE_NAME = "n"
    IGNORES_TERM = "i"
    DIES_OF_TERM = "d"  # it has no handler
    CLEANUP = "c"  # forked when its parent gets TERM
    AWAITS_CLEANUP = "w"
    LEASED = "l"  # its descriptor 8 is a pipe that its parent holds
    ANSWERS = "a"  # its stdout is the journal
    SAYS_UP = "u"  # for `--ready`
    TRAPPED = "t"  # its system calls wait for the harness


@dataclass(eq=False)
class Node:
    id: int
    parent: "Node | None"
    job: "Job | None"  # the innermost that it is a member of
    traits: str = ""
    hops: int = 0  # how many times it forks and exits first
    delay_us: int = 0
    life_us: int = 0  # 0 is for ever
    code: int = 0
    command: list[str] = field(default_factory=list)
    hook_of: "Job | None" = None

    def lineage(self) -> Iterator["Node"]:
        """Itself and its ancestors, up to a process that tenure or the harness started."""
        yield self
        if self.parent:
            yield from self.parent.lineage()

    def line(self) -> str:
        parent = self.parent.id if self.parent else -1
        return "\t".join(
            [f"{parent} -{self.traits} {self.hops} {self.delay_us} {self.life_us} {self.code}", *self.command]
        )


@dataclass(eq=False)
class Job:
    outer: "Job | None"
    verb: str
    workspace: str
    leftovers: str
    owner: str | None  # always the caller, in one way or another
    spare: str | None
    grace_ms: int
    timeout_ms: int | None
    timeout_flag: str
    restart: str | None
    new_session: bool
    caller: Node = field(init=False)
    front: Node = field(init=False)
    leader: Node = field(init=False)
    hook: Node | None = None
    leader_grace_ms: int | None = None
    has_successors: bool = False  # it has `--ready`, and its leader exits 0
    is_plain: bool = True  # no job is nested in it

    def chain(self) -> Iterator["Job"]:
        """Itself and the jobs around it."""
        yield self
        if self.outer:
            yield from self.outer.chain()

    @property
    def front_is_guard(self) -> bool:
        relays = self.timeout_ms is not None and self.timeout_flag == "idle-timeout"
        is_simple = self.verb == "run" and self.leftovers != "keep" and not self.spare and not relays
        return is_simple and not self.has_sibling

    has_sibling: bool = False  # as in `something & exec tenure run`

    def __str__(self) -> str:
        return f"job {self.front.id}"


@dataclass(eq=False)
class Act:
    cue: str  # "up": the job's leader has started; "events", "steps": so many more of them; "now"
    count: int
    pause_us: int  # after the cue
    deed: str
    target: str
    job: Job
    pick: int
    call: Node | None = None
    grace_ms: int | None = None


class Plan:
    def __init__(self, seed: int) -> None:
        self.dice = dice = random.Random(seed)
        self.nodes: list[Node] = []
        self.jobs: list[Job] = []
        # Nothing ignores TERM and no grace ever ends, so a TERM that is not sent shows as a job that does not end.
        self.is_patient = self.chance(20)
        self.is_trapped = self.chance(30)
        self.ambush_percent = dice.choice([0, 30, 60])
        self.bystander_percent = dice.choice([100, 100, 60, 0])
        self.has_pipe = self.chance(30)
        for _ in range(1 + self.chance(20)):
            self.add_job(self.add(None, None, Trait.SETSID))
        self.acts = [self.draw_act(index) for index in range(dice.choice([1, 2, 2, 3, 3, 4, 5]))]
        self.finale = Act("now", 0, 0, "call", "stop --all", self.jobs[0], 0, self.add_call("stop", "--all"))

    def chance(self, percent: int) -> bool:
        return self.dice.randrange(100) < percent

    def add(self, parent: Node | None, job: Job | None, traits: str = "") -> Node:
        self.nodes.append(Node(len(self.nodes), parent, job, traits, code=self.dice.choice([0, 0, 1, 7, 42])))
        return self.nodes[-1]

    def add_call(self, *words: str) -> Node:
        node = self.add(None, None, Trait.SETSID + Trait.ANSWERS + Trait.TRAPPED * self.is_trapped)
        node.command = [TENURE, *words, "--json"]
        return node

    def add_job(self, caller: Node) -> None:
        dice, verb = self.dice, "start" if self.chance(35) else "run"
        job = Job(
            outer=caller.job,
            verb=verb,
            workspace=dice.choice(WORKSPACES),
            leftovers=dice.choice(["end"] * 4 + ["keep", "wait"]),
            owner=dice.choice([None, None, "parent", "pid:CALLER", "fd:8", "none"]),
            spare=dice.choice([None] * 5 + ["sessions", "name:spare-*"]),
            grace_ms=FOR_EVER_MS if self.is_patient else dice.choice([0, 5, 15, 30, 60]),
            timeout_ms=dice.choice([1, 5, 15, 40]) if self.chance(20) else None,
            timeout_flag=dice.choice(["timeout", "timeout", "idle-timeout"]),
            restart=dice.choice(["always", "on-failure:2"]) if verb == "start" and self.chance(30) else None,
            new_session=verb == "start" or self.chance(15),
        )
        self.jobs.append(job)
        is_trapped = self.is_trapped and not job.outer
        job.caller = caller
        job.front = self.add(caller, caller.job, Trait.LEASED * (job.owner == "fd:8") + Trait.TRAPPED * is_trapped)
        if self.chance(10):
            job.has_sibling = True
            self.add(job.front, caller.job).hops = dice.randrange(2)
        job.leader = self.add(None, job, Trait.SETSID * self.chance(10))
        job.leader.life_us = dice.choice([1, 2000, 8000, 20000]) if self.chance(35) else 0
        self.give_temper(job.leader)
        members = [job.leader]
        for _ in range(dice.choice([0, 1, 2, 3, 4, 6])):
            members.append(self.add_member(dice.choice(members), job))
        if self.chance(20):
            job.hook = self.add(None, job.outer)
            job.hook.hook_of, job.hook.life_us = job, dice.choice([1, 3000])
            if self.chance(30):
                self.add(job.hook, job.outer, Trait.SETSID).hook_of = job
        job.leader_grace_ms = dice.choice([None, None, 0, 2])
        if verb == "start" and job.leftovers != "keep" and not (job.spare or job.outer) and self.chance(40):
            job.has_successors, job.leader.code = True, 0
            job.leader.traits += Trait.SAYS_UP
            job.leader.life_us = dice.choice([1, 2000, 8000, 20000])
        if not (job.restart or job.has_successors) and len(self.jobs) < 3 and self.chance(25):
            # A job below a spared process is spared whole, and would have to be judged as a stranger.
            marks = Trait.SETSID + Trait.SPARE_NAME
            hosts = [one for one in members if not any(set(up.traits) & set(marks) for up in one.lineage())]
            if hosts and not (job.new_session and any(up.spare for up in job.chain() if up is not job)):
                job.is_plain = False
                self.add_job(self.add(dice.choice(hosts), job))
        job.front.command = self.command(job)

    def add_member(self, parent: Node, job: Job) -> Node:
        dice, odds = self.dice, 40 if job.spare else 20
        node = self.add(parent, job, Trait.SETSID * self.chance(odds) + Trait.SPARE_NAME * self.chance(odds))
        node.hops = dice.choice([0, 0, 0, 0, 0, 1, 1, 2, dice.randrange(3, 25)])
        node.delay_us = dice.randrange(15000) if self.chance(20) else 0
        node.life_us = dice.randrange(1, 30000) if self.chance(25) else 0
        self.give_temper(node)
        return node

    def give_temper(self, node: Node) -> None:
        temper = self.dice.choice(["polite", "polite", "bare", "stubborn", "tidy", "messy"])
        if temper == "bare":
            node.traits += Trait.DIES_OF_TERM
        elif temper == "stubborn" and not self.is_patient:
            node.traits += Trait.IGNORES_TERM
        elif temper == "tidy":
            node.traits += Trait.AWAITS_CLEANUP
            self.add(node, node.job, Trait.CLEANUP).life_us = self.dice.choice([1000, 5000])
        elif temper == "messy":
            self.add(node, node.job, Trait.CLEANUP).hops = self.dice.randrange(2)

    def command(self, job: Job) -> list[str]:
        options = {
            "workspace": job.workspace,
            "events": "fd:9",
            "leftovers": None if job.has_successors and job.leftovers == "end" else job.leftovers,
            "ready": job.has_successors and "log:up",
            "owner": job.owner,
            "spare": job.spare,
            "grace": f"{job.grace_ms}ms",
            "leader-grace": None if job.leader_grace_ms is None else f"{job.leader_grace_ms}ms",
            "linger": self.dice.choice(["0", "3ms"]) if job.leftovers == "end" else None,
            "kill-wait": "1m",  # a starved process can take seconds to die, and is then truly a survivor
            job.timeout_flag: job.timeout_ms and f"{job.timeout_ms}ms",
            "restart": job.restart,
            "restart-delay": job.restart and "5ms",
            "on-end": job.hook and f"exec {PUPPET} {job.hook.id}",
        }
        words = [word for flag, value in options.items() if value for word in (f"--{flag}", value)]
        words += ["--new-session"] * (job.new_session and job.verb == "run")
        return [TENURE, job.verb, *words, "--", PUPPET, str(job.leader.id)]

    def draw_act(self, index: int) -> Act:
        dice, job = self.dice, self.dice.choice(self.jobs)
        menu = {
            ("kill", "front"): 6,
            ("kill", "guard"): 6,
            ("kill", "owner"): 6,
            ("kill", "group"): 3,
            ("kill", "call"): 5 * bool(index),
            ("kill", "member"): 3,
            ("stop", "front"): 4,
            ("stop", "guard"): 4,
            ("stop", "keeper"): 5,
            ("stop", "owner"): 1,
            ("stop", "call"): 3 * bool(index),
            ("stop", "member"): 4,
            ("stop", "stepper"): 8 * self.is_trapped,
            ("term", "front"): 5,
            ("quit", "leader"): 6,
            ("call", "stop -w"): 8,
            ("call", "stop JOB"): 4,
            ("call", "wait JOB"): 2,
            ("call", "restart JOB"): 6 * (job.verb == "start" and job.is_plain),
            ("call", "gc"): 1,
        }
        if not self.is_patient:  # a keeper may die between announcing a TERM and sending it
            menu |= {("kill", "keeper"): 9, ("kill", "both"): 3, ("kill", "hook"): 2 * bool(job.hook)}
            menu[("kill", "stepper")] = 20 * self.is_trapped
        deed, target = dice.choices(list(menu), list(menu.values()))[0]
        cue = dice.choice(["events", "events", "now"] if index else ["up", "up", "up", "events"])
        if target == "stepper" or (self.is_trapped and self.chance(50)):
            cue = "steps"
        count = dice.randint(1, 30 if cue == "steps" else 5)
        pause_us = 0 if cue == "steps" else dice.choice([0, dice.randrange(2000), dice.randrange(12000)])
        act = Act(cue, count, pause_us, deed, target, job, dice.randrange(1000))
        if deed == "call":
            words = target.split() + [job.workspace] * (target == "stop -w")
            if words[0] == "stop" and not self.is_patient and self.chance(30):
                act.grace_ms = dice.choice([0, 10])
                words += ["--grace", f"{act.grace_ms}ms"]
            act.call = self.add_call(*words)
        return act

    def text(self) -> str:
        return "\n".join(node.line() for node in self.nodes)
