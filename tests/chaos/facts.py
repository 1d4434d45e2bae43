"""What happened in a round. Times are CLOCK_MONOTONIC, in nanoseconds."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from .kernel import Pinned
from .plan import Act, Job, Node, Plan

NEVER = 1 << 63
MS = 1_000_000


@dataclass(eq=False)
class Puppet(Pinned):
    node: Node
    born: int
    session: int
    generation: int  # when its leader was born
    place: int  # of its last line in the journal
    signals: list[tuple[int, int]] = field(default_factory=list)  # when and which, but not the harness's
    left: int = NEVER  # when it chose to exit
    struck: int = NEVER  # when the harness first tried to end it
    seen_dead: int = NEVER
    is_dismissed: bool = False  # it was still there when the round was over
    exit: int | None = None

    @property
    def ended(self) -> int:
        """When it ended for a reason that is not tenure's."""
        return min(self.left, self.struck)

    def __str__(self) -> str:
        return f"node {self.node.id} (pid {self.pid})"


@dataclass(eq=False)
class Moment:
    """A place in the journal, and who was still alive when the harness read it."""

    place: int
    time: int
    alive: set[Puppet]

    def had(self, puppet: Puppet) -> bool:
        """Whether it is certain that the puppet was alive then, or was yet to be born."""
        return puppet in self.alive or puppet.place > self.place


@dataclass(eq=False)
class Blow:
    time: int  # just before
    deed: str
    role: str
    job: Job | None
    victim: Pinned
    landed: int = NEVER  # just after
    had_started: bool = False  # the leader had said hello before
    leader_lived: bool = False  # and was alive afterwards
    was_forking: bool = False  # it had not yet let go of its child's ends of their pipes
    is_certain: bool = True
    is_undone: bool = False  # the harness has sent CONT


@dataclass(eq=False)
class Call:
    act: Act
    time: int
    process: Pinned
    answer: bytes = b""
    moment: Moment | None = None
    exit: int | None = None


@dataclass
class Facts:
    plan: Plan
    began: int
    puppets: list[Puppet] = field(default_factory=list)
    by_node: dict[Node, list[Puppet]] = field(default_factory=dict)
    blows: list[Blow] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    ids: dict[Job, str] = field(default_factory=dict)
    reports: list[tuple[Job, dict[str, Any], Moment]] = field(default_factory=list)
    refusals: dict[Job, str] = field(default_factory=dict)
    starts: dict[Puppet, Moment] = field(default_factory=dict)  # of leaders and hooks
    returns: dict[Puppet, Moment] = field(default_factory=dict)  # of fronts
    faults: list[str] = field(default_factory=list)
    story: list[tuple[int, str]] = field(default_factory=list)
    tally: Counter[str] = field(default_factory=Counter)

    def of(self, node: Node | None) -> list[Puppet]:
        return self.by_node.get(node, []) if node else []

    def members(self, job: Job) -> list[Puppet]:
        return [one for one in self.puppets if one.node.job and job in one.node.job.chain()]

    def blows_to(self, job: Job, deed: str, *roles: str) -> list[Blow]:
        return [blow for blow in self.blows if blow.job is job and blow.deed == deed and blow.role in roles]
