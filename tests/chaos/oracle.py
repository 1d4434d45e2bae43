"""Judges a finished round. Each fault starts with the promise that it breaks."""

import json
import signal
from collections.abc import Iterator
from typing import Any

from . import rules
from .facts import NEVER, Call, Facts, Moment, Puppet
from .plan import Job, Node, Trait


def judge(facts: Facts) -> Iterator[str]:
    for puppet in facts.puppets:
        if not puppet.node.command:
            yield from judge_signals(facts, puppet)
            yield from judge_leak(facts, puppet)
    for job in facts.plan.jobs:
        yield from judge_starts(facts, job)
        yield from judge_front(facts, job)
    for job, report, moment in facts.reports:
        yield from judge_report(facts, job, report, moment)
    for call in facts.calls:
        yield from judge_call(facts, call)


def jobs_of(puppet: Puppet) -> list[Job]:
    return list(puppet.node.job.chain()) if puppet.node.job else []


def was_shaken(facts: Facts, job: Job) -> bool:
    """Whether something may have killed the job's keeper."""
    outer_ended = job.outer is not None and rules.first_cause(facts, job.outer) < NEVER
    return outer_ended or bool(facts.blows_to(job, "kill", "keeper", "guard", "front"))


def judge_signals(facts: Facts, puppet: Puppet) -> Iterator[str]:
    if puppet.node.hook_of:
        return
    jobs = jobs_of(puppet)
    entitled = [job for job in jobs if not rules.must_spare(facts, job, puppet)]
    kind = "member" if entitled else "spared process" if jobs else "bystander"
    got = list(puppet.signals)
    if puppet.exit == -signal.SIGTERM or (puppet.exit == -signal.SIGKILL and puppet.struck == NEVER):
        got.append((puppet.seen_dead, -puppet.exit))
    if jobs and puppet.node is jobs[0].leader and facts.blows_to(jobs[0], "stop", "front", "service"):
        got = [entry for entry in got if entry[1] != signal.SIGCONT]  # the front passes on the harness's CONT
    for time, number in got:
        first = rules.first_kill if number == signal.SIGKILL else rules.first_cause
        is_due = time >= min((first(facts, job) for job in entitled), default=NEVER)
        if not is_due or number not in (signal.SIGTERM, signal.SIGCONT, signal.SIGKILL):
            yield f"exact: {kind} got {signal.Signals(number).name} for no reason: {puppet}"

    if any(rules.is_unheld(facts, job) for job in jobs):
        return  # whoever ends it now does not know what was sent before
    if any(job.outer and rules.may_spare(job, puppet) for job in entitled):
        return  # an inner job may ask it and then come to spare it, and the outer job's stop begins anew
    terms = sum(number == signal.SIGTERM for _, number in puppet.signals)
    if terms > 1:
        yield f"ladder: more than one TERM: {puppet}"
    parent = puppet.node.parent
    if got and parent and is_in_head_start(facts, puppet, parent, got[0][0]):
        yield f"ladder: a worker was signalled in its server's head start: {puppet}"
    if terms and parent and Trait.CLEANUP in puppet.node.traits and Trait.AWAITS_CLEANUP in parent.traits:
        waiting = [one for one in facts.of(parent) if one.generation == puppet.generation]
        if any(one.struck == NEVER and one.left < NEVER and one.left > puppet.signals[0][0] for one in waiting):
            yield f"ladder: cleanup work got TERM while its parent lived: {puppet}"


def is_in_head_start(facts: Facts, puppet: Puppet, parent: Node, time: int) -> bool:
    """Whether its parent handles TERM and lived, and the leader lived too or had died of the stop."""
    job = puppet.node.job
    if not job or job.outer or not job.is_plain or parent.job is not job or puppet.node.hops:
        return False
    # Past this many, the manual admits that a process in `sigwait`, as a puppet is, may be taken for dead.
    if len(facts.members(job)) > 7 or any(node.hops for node in facts.plan.nodes if node.job is job):
        return False
    # With all of these in place, the leader had a child when it was asked.
    nodes = list(parent.lineage())
    above = [one for node in nodes for one in facts.of(node) if one.generation == puppet.generation]
    were_there = all(one.born < rules.first_cause(facts, job) and one.ended > time for one in above)
    is_served = Trait.DIES_OF_TERM not in parent.traits and len(above) == len(nodes) and were_there
    return is_served and time < rules.head_start_ends(facts, job)


def may_outlast(facts: Facts, job: Job, puppet: Puppet) -> bool:
    """Whether the puppet may be alive once the job has been stopped or recovered."""
    jobs = jobs_of(puppet)
    eludes = rules.is_unheld(facts, job) and rules.may_elude_recovery(facts, puppet)
    # Crashed jobs that are nested in each other are recovered under the outermost's rules.
    rulers = [one for one in job.chain() if one is job or all(rules.is_unheld(facts, it) for it in (one, job))]
    return eludes or (job in jobs and any(rules.may_spare(one, puppet) for one in rulers))


def judge_leak(facts: Facts, puppet: Puppet) -> Iterator[str]:
    jobs = jobs_of(puppet)
    if not puppet.is_dismissed or not (jobs or puppet.node.hook_of):
        return
    if jobs and may_outlast(facts, jobs[-1], puppet):
        facts.tally["left alive: " + ("spared" if rules.may_spare(jobs[-1], puppet) else "eluded recovery")] += 1
    else:
        yield f"leak: alive after everything was stopped: {puppet}"


def remaining(facts: Facts, job: Job, moment: Moment) -> list[Puppet]:
    """The members that were there at a moment, and should not be once the job is over."""
    return [one for one in facts.members(job) if moment.had(one) and not may_outlast(facts, job, one)]


def judge_starts(facts: Facts, job: Job) -> Iterator[str]:
    hooks, leaders = facts.of(job.hook), facts.of(job.leader)
    if len(hooks) > 1:
        yield f"hook: ran more than once: {job}"
    if hooks and remaining(facts, job, facts.starts[hooks[0]]):
        yield f"hook: ran before the job was over: {job}"
    is_calm = not was_shaken(facts, job) and not facts.blows_to(job, "kill", "hook", "service")
    if job.hook and leaders and is_calm and not hooks:
        yield f"hook: never ran: {job}"
    if len(leaders) > 1 and not job.restart and not rules.was_restarted(facts, job):
        yield f"restart: nobody asked for one: {job}"
    for leader in leaders[1:]:
        if any(one.generation < leader.born for one in remaining(facts, job, facts.starts[leader])):
            yield f"restart: the last generation was still there: {job}"
    if leaders and job in facts.refusals and len(leaders) == 1 and not (job.restart or job.has_successors):
        yield f"untrue: the start failed with {facts.refusals[job]}, and the command ran: {job}"


def judge_front(facts: Facts, job: Job) -> Iterator[str]:
    reports = [report for whose, report, _ in facts.reports if whose is job]
    if facts.of(job.leader) and not reports and not job.outer and not rules.is_unheld(facts, job):
        yield f"untrue: no report: {job}"
    for front in facts.of(job.front):
        if job.verb != "run" or job.outer or facts.blows_to(job, "kill", "front") or rules.is_unheld(facts, job):
            continue
        if job.leftovers != "keep" and front in facts.returns and remaining(facts, job, facts.returns[front]):
            yield f"leak: `run` returned while members lived: {job}"
        if reports and facts.of(job.leader):
            allowed = {124} if reports[0]["cause"] in ("timeout", "idle") else {facts.of(job.leader)[0].exit}
            if front.exit not in allowed | ({125} if was_shaken(facts, job) else set()):
                yield f"untrue: `run` exited with {front.exit}: {job}"


def judge_report(facts: Facts, job: Job, report: dict[str, Any], moment: Moment) -> Iterator[str]:
    outcome, cause, members = report["outcome"], report["cause"], facts.members(job)
    facts.tally[f"outcome: {outcome}" + (f" ({report['reason']})" if report["reason"] else "")] += 1
    facts.tally[f"cause: {cause}"] += 1
    if outcome == "empty":
        yield from (f"untrue: `empty` while a member lived: {job}, {one}" for one in members if moment.had(one))
    elif (outcome == "spared" and job.spare) or (report["reason"] == "recovered" and was_shaken(facts, job)):
        yield from (f"untrue: `{outcome}` while a member lived: {job}, {one}" for one in remaining(facts, job, moment))
    elif outcome != "kept" or job.leftovers != "keep":
        yield f"untrue: outcome {outcome} ({report['reason']}) for no reason: {job}"
    if rules.causes(facts, job).get(cause, NEVER) > moment.time:
        yield f"untrue: cause {cause} for no reason: {job}"

    said, leaders = report["leader"], facts.of(job.leader)
    if said is None:
        if leaders and not was_shaken(facts, job):
            yield f"untrue: the leader's status is missing: {job}"
        return
    status = said["code"] if said["signal"] is None else -signal.Signals["SIG" + said["signal"]]
    # A leader can be ended before it has said hello, and leaves with 125 if its keeper dies before it may run.
    is_stillborn = status < 0 or (status == 125 and was_shaken(facts, job))
    may_be_unseen = is_stillborn and (not leaders or job.restart or rules.was_restarted(facts, job))
    heads = leaders[-1:]
    if "successors" in report:
        facts.tally["jobs: succeeded"] += 1
        heads = [one for one in members if one.pid == said["pid"]]
        # A successor may be one of the forks on the way to a puppet, or be ended before it has said hello.
        may_be_unseen = status < 0 or (status == 0 and any(node.hops for node in facts.plan.nodes if node.job is job))
        if not job.has_successors or said["pid"] not in [successor["pid"] for successor in report["successors"]]:
            yield f"untrue: a successor for no reason: {job}"
    if not may_be_unseen and (said["pid"], status) not in [(one.pid, one.exit) for one in heads]:
        yield f"untrue: the leader's status was not {said}: {job}"


def judge_call(facts: Facts, call: Call) -> Iterator[str]:
    verb = call.act.target.split()[0]
    if any(blow.victim is call.process and blow.deed == "kill" for blow in facts.blows) and call.exit == -9:
        return
    if not call.moment:
        if verb != "restart":
            yield f"bounded: `{verb}` exited with {call.exit} and no answer"
        return
    answer = json.loads(call.answer)
    reports = answer.get("jobs", []) if verb in ("stop", "gc") else [answer] if "outcome" in answer else []
    jobs = {name: job for job, name in facts.ids.items()}
    for report in reports:
        if report["job"] not in jobs:
            continue
        # `wait` recovers nothing, and says that it cannot tell.
        if (verb, report["reason"]) != ("wait", "no_answer") or not was_shaken(facts, jobs[report["job"]]):
            yield from judge_report(facts, jobs[report["job"]], report, call.moment)
    if verb in ("stop", "gc") and call.exit != 0:
        yield f"untrue: `{verb}` failed for no reason: {answer}"
    for job in facts.plan.jobs:
        if rules.covers(call, job) and any(leader.born < call.time for leader in facts.of(job.leader)):
            yield from (f"leak: alive after `stop`: {job}, {one}" for one in remaining(facts, job, call.moment))
