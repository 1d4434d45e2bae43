"""What the manual promises about a job, given what was done to it. Nothing here listens to tenure."""

from .facts import MS, NEVER, Blow, Call, Facts, Puppet
from .plan import Job, Trait


def guards(job: Job) -> tuple[str, ...]:
    return ("guard", "front") if job.front_is_guard else ("guard",)


def is_unheld(facts: Facts, job: Job) -> bool:
    """Guard and keeper were both killed."""
    return len({blow.victim.pid for blow in facts.blows_to(job, "kill", "keeper", *guards(job))}) > 1


def is_wedged(facts: Facts, job: Job) -> bool:
    """The keeper was stopped, and its guard was stopped too, or had been killed just before."""
    stops = [blow for blow in facts.blows_to(job, "stop", "keeper") if not blow.is_undone]
    is_struck = facts.blows_to(job, "stop", *guards(job)) or facts.blows_to(job, "kill", *guards(job))
    # An outer job may have killed the guard, and then come no further itself.
    is_dropped = job.outer is not None and (is_wedged(facts, job.outer) or is_unheld(facts, job.outer))
    deaths = [blow.time for blow in facts.blows_to(job, "kill", *guards(job)) if blow.is_certain]
    is_woken = bool(deaths) and all(stop.had_started and stop.landed < min(deaths) for stop in stops)
    return bool(stops and ((is_struck and not is_woken) or is_dropped))


def needs_a_hand(facts: Facts, blow: Blow) -> bool:
    """Whether nobody is bound to continue this stopped process, so that the harness must."""
    job = blow.job
    if job is None or blow.role in ("owner", "hook"):
        return True
    if blow.role == "member":  # its one CONT may have come already
        return first_cause(facts, job) <= blow.landed
    if any(kill.time < blow.time for kill in facts.blows_to(job, "kill", "keeper")):
        return True  # the guard has taken over, and has no guard
    if blow.role == "keeper":
        # `stop` finds a keeper by the record, and an outer job continues it only as it hands over.
        is_late = job.outer is not None and first_cause(facts, job.outer) <= blow.landed
        # Early on, a killed group takes guard or keeper with it.
        is_alone = not blow.had_started and bool(facts.blows_to(job, "kill", "front"))
        return is_alone or ((is_late or not blow.had_started) and is_wedged(facts, job))
    return not blow.leader_lived or blow.was_forking or (blow.role == "front" and job.verb == "start")


def covers(call: Call, job: Job) -> bool:
    act = call.act
    by_workspace = act.target == "stop -w" and act.job.workspace == job.workspace
    return act.target == "stop --all" or by_workspace or (act.target == "stop JOB" and act.job is job)


def last_exit(facts: Facts, job: Job, leader: Puppet) -> int:
    """When the leader ended, or the last child that must have succeeded it. Every puppet runs the leader's program."""
    if not job.has_successors or leader.struck < NEVER:
        return leader.ended
    children = [one for one in facts.members(job) if one.node.parent is job.leader and one.generation == leader.born]
    return max([leader.ended, *(one.ended for one in children if one.born < leader.left and not one.node.hops)])


def head_start_ends(facts: Facts, job: Job) -> int:
    """Before this, a process that handles TERM has its children to itself."""
    head_start = (first_kill(facts, job) - first_cause(facts, job)) // 2
    chosen = head_start if job.leader_grace_ms is None else job.leader_grace_ms * MS
    return first_cause(facts, job) + min(head_start, chosen)


def causes(facts: Facts, job: Job) -> dict[str, int]:
    """Each cause that a report may give, and the earliest time at which it can have arisen."""
    found: list[tuple[str, int]] = []
    found += [("exit", last_exit(facts, job, leader)) for leader in facts.of(job.leader)]
    if job.timeout_ms:
        cause = "idle" if job.timeout_flag == "idle-timeout" else "timeout"
        found += [(cause, front.born + job.timeout_ms * MS) for front in facts.of(job.front)]
    if job.owner != "none" and (job.owner or job.verb == "run"):
        found += [("owner", caller.ended) for caller in facts.of(job.caller)]
    for blow in facts.blows:
        if blow.job is job and blow.deed == "term":
            found += [(cause, blow.time) for cause in ("signal", "owner")[: 1 + (job.verb == "start")]]
        elif blow.job is job and blow.deed == "kill" and blow.role in KILLS:
            found += [(cause, blow.time) for cause in KILLS[blow.role]]
    for call in facts.calls:
        if covers(call, job) or (call.act.target == "restart JOB" and call.act.job is job):
            found.append(("stop", call.time))
    if job.outer:
        outer = first_cause(facts, job.outer)
        found += [(cause, outer) for cause in ("signal", "owner", "crash", "exit")]
    return {cause: time for cause, time in sorted(found, key=lambda pair: -pair[1]) if time < NEVER}


# Before it is executed, a leader cannot be told from a hook, nor a service process from a guard.
KILLS = {
    "front": ("owner", "crash", "exit"),
    "service": ("crash",),
    "guard": ("crash", "exit"),
    "keeper": ("crash", "exit"),
    "hook": ("exit",),
}


def first_cause(facts: Facts, job: Job) -> int:
    """Before this, nobody may be signalled on the job's account."""
    times = causes(facts, job)
    if job.leftovers != "end":
        times.pop("exit", None)
    return min(times.values(), default=NEVER)


def first_kill(facts: Facts, job: Job) -> int:
    """Before this, nobody may get KILL on the job's account."""
    if job.outer and not facts.plan.is_patient:
        return first_cause(facts, job)  # its deadline is whatever the outer job has left
    asked = [call.act.grace_ms for call in facts.calls if call.act.grace_ms is not None and covers(call, job)]
    return first_cause(facts, job) + min([job.grace_ms, *asked]) * MS


def must_end(facts: Facts, job: Job) -> bool:
    """Whether the job has to end with no further help."""
    if is_unheld(facts, job) or is_wedged(facts, job) or not facts.of(job.front):
        return False
    leaders = facts.of(job.leader)
    leader_ends = bool(job.leader.life_us) or any(leader.ended < NEVER for leader in leaders)
    may_be_kept = job.leftovers == "keep" and (leader_ends or job.outer is not None)
    is_attended = job.verb == "run" and not may_be_kept
    front_is_awake = not facts.blows_to(job, "stop", "front", "service")
    # An owner that dies before tenure has pinned it cannot be seen, unless it is a pipe.
    is_owned = job.owner not in (None, "none") or (job.owner is None and is_attended)
    losses = [blow for blow in facts.blows_to(job, "kill", "owner") if blow.is_certain]
    return any(
        (
            leader_ends
            and job.leftovers == "end"
            and not (job.restart or job.has_successors or was_restarted(facts, job)),
            job.timeout_ms
            and not may_be_kept
            and not job.restart
            and (job.timeout_flag == "timeout" or front_is_awake),
            is_owned and any(blow.had_started or job.owner == "fd:8" for blow in losses),
            is_attended and any(blow.is_certain for blow in facts.blows_to(job, "kill", "front")),
            is_attended and front_is_awake and facts.blows_to(job, "term", "front"),
            facts.blows_to(job, "kill", "guard", "keeper", "service"),
        )
    )


def was_restarted(facts: Facts, job: Job) -> bool:
    return any(call.act.target == "restart JOB" and call.act.job is job for call in facts.calls)


def matches(job: Job, puppet: Puppet) -> bool:
    """Whether the job's rule fits what the puppet made of itself. Names and sessions are inherited."""
    trait = Trait.SETSID if job.spare == "sessions" else Trait.SPARE_NAME
    return bool(job.spare) and any(trait in node.traits and node.parent for node in puppet.node.lineage())


def may_spare(job: Job, puppet: Puppet) -> bool:
    """Whether the job, or one between it and the puppet, may have let it live."""
    return matches(job, puppet) or (
        job.spare == "sessions" and (puppet.node.job is not job or bool(puppet.node.hook_of))
    )


def must_spare(facts: Facts, job: Job, puppet: Puppet) -> bool:
    """It matched before the job had any reason to look."""
    is_ambiguous = (
        job.spare == "sessions" and puppet.session != puppet.pid and puppet.session in own_sessions(facts, job)
    )
    return matches(job, puppet) and puppet.born < first_cause(facts, job) and not is_ambiguous


def own_sessions(facts: Facts, job: Job) -> set[int]:
    """The numbers that mean "not detached", even if a member has them again."""
    return {number for leader in facts.of(job.leader) for number in (leader.pid, leader.session)}


def may_elude_recovery(facts: Facts, puppet: Puppet) -> bool:
    """It came of a fork and exit that was still going on when a recovery began."""
    began = min((call.time for call in facts.calls), default=NEVER)
    return puppet.born > began and any(node.hops for node in puppet.node.lineage())
