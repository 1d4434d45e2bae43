//! The stop ladder: who gets which signal, and when.
//!
//! It makes no system call. The caller walks the process tree from the top, shows the ladder each live member along
//! with the time, and does what the [`Verdict`] says. The ladder's state changes only through small updates
//! ([`Schedule`], [`Step`]), so a guard that has been sent the same updates can go on exactly where its keeper died.

mod head_start;
mod spare;
#[cfg(test)]
mod tests;
mod who;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use head_start::Habits;
use head_start::HeadStart;
use serde::{Deserialize, Serialize};
pub use spare::SpareRules;
use tenure_proto::{Ended, Exit, Moment, Pid, Policy, Signal, Text};
pub use who::{Birth, Who};

use crate::role;

/// To wait for each link of a chain to die takes a round for each. Once so many members have been asked, one that has no
/// handler is taken for dead. Not sooner, because a process in `sigwait` looks the same.
const FEW: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Rung {
    /// Nobody has asked for a stop.
    Idle,
    /// Only the leader is asked to stop, and those below it that it wraps.
    Leader,
    /// The leader was a wrapper, and has gone. The topmost members are asked, and have the rest of its head start.
    Topmost,
    /// Every member gets one TERM.
    Everyone,
    Kill,
    /// Still KILL, but whoever is waiting must be answered.
    Overdue,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Schedule {
    pub everyone_at: Moment,
    pub kill_at: Moment,
}

/// What `--spare named` makes of a member.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nesting {
    Plain,
    InNamedJob,
    /// It may hold a named job whose record cannot be read.
    Unknown,
}

/// A live member, as it is just before it might be signalled.
#[derive(Debug, Clone, Copy)]
pub struct Sighting<'a> {
    pub who: Who,
    /// `None` if `/proc` would not say.
    pub name: Option<&'a Text>,
    pub session: Pid,
    pub parent_is_spared: bool,
    pub nesting: Nesting,
    pub children: &'a [Who],
    pub dies_of_term: bool,
    /// Filled in if the ladder [`needs_habits`](Ladder::needs_habits).
    pub habits: Option<&'a Habits>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Send this, then CONT, so that a stopped process runs its handler.
    Ask(Signal),
    /// Give a nested job's keeper the stop: TERM with the time from `at` to `until`, then CONT.
    HandOver {
        at: Moment,
        until: Moment,
        kill_at: Moment,
    },
    Kill,
    Spare {
        leads_session: bool,
    },
}

/// Something to do to one process.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub who: Who,
    pub name: Text,
    pub action: Action,
    /// The children that it had before its first signal. Later ones may be cleanup work.
    pub prior_children: Vec<Who>,
    /// It had no handler, so it does no cleanup work, and its children were not listed.
    pub is_defenceless: bool,
    /// See [`Habits::wraps`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wraps: Option<Vec<Who>>,
}

#[derive(Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Verdict {
    /// To be [recorded](Ladder::record) and then carried out.
    pub step: Option<Step>,
    /// The children to show next.
    pub visit: Vec<Who>,
    pub is_spared: bool,
}

#[derive(Debug, Clone)]
struct Entry {
    name: Text,
    last: Action,
    /// The last signal that the kernel accepted for it.
    delivered: Option<Signal>,
    is_leader: bool,
    is_defenceless: bool,
}

#[derive(Debug, Clone)]
pub struct Ladder {
    policy: Policy,
    spare: SpareRules,
    schedule: Option<Schedule>,
    /// When KILL was first tried. A keeper that was held up past its deadline still owes the members their kill wait.
    killing_since: Option<Moment>,
    /// The command's own process, alive or not. Its session is not a detached one.
    leader: Option<Pid>,
    head_start: HeadStart,
    ledger: BTreeMap<Who, Entry>,
    /// Members that are owed a TERM whoever their parent is.
    prior_children: BTreeSet<Who>,
    /// Cleanup work, and the parent whose life shields it.
    shielded: BTreeMap<Who, Who>,
    /// Sessions that a spared process leads. Everyone in one descends from it, orphaned or not. A session is over once
    /// another process has its number as a pid.
    spared_sessions: BTreeSet<Pid>,
    has_spared: bool,
}

impl Ladder {
    /// `session` is the one that the leader started in, unless it was given its own.
    pub fn new(policy: &Policy, session: Option<Pid>) -> Self {
        Self {
            policy: policy.clone(),
            spare: SpareRules::new(&policy.spare, session),
            schedule: None,
            killing_since: None,
            leader: None,
            head_start: HeadStart::default(),
            ledger: BTreeMap::new(),
            prior_children: BTreeSet::new(),
            shielded: BTreeMap::new(),
            spared_sessions: BTreeSet::new(),
            has_spared: false,
        }
    }

    pub fn leader_started(&mut self, leader: Pid) {
        self.leader = Some(leader);
        self.lead_by(vec![leader]);
        self.spared_sessions.remove(&leader);
    }

    /// These children take the place of a leader that has exited.
    pub fn lead_by(&mut self, leaders: Vec<Pid>) {
        self.head_start.leaders = leaders;
        self.head_start.is_passed_down = false;
    }

    /// One of several successors has been reaped.
    pub fn successor_exited(&mut self, pid: Pid) {
        self.head_start.leaders.retain(|&leader| leader != pid);
    }

    pub fn leader_exited(&mut self, exit: Exit) {
        self.head_start.leader_exited(exit);
    }

    pub fn has_asked_leader(&self) -> bool {
        self.head_start.asked.is_some()
    }

    /// The leader has exited, and the server may be among the topmost members.
    pub fn pass_head_start(&mut self) {
        self.head_start.is_passed_down = true;
    }

    /// A session with the dead leader's number is somebody else's once `is_taken` says that its pid is in use again.
    pub fn check_leaders_session(&mut self, is_taken: impl FnOnce(Pid) -> bool) {
        if self.may_spare() && self.live_leader().is_none() {
            self.leader.take_if(|leader| is_taken(*leader));
        }
    }

    /// Forgets the last stop, except whom it spared.
    pub fn rest(&mut self) {
        self.ledger.retain(|_, entry| matches!(entry.last, Action::Spare { .. }));
        self.head_start.rest();
        (self.schedule, self.killing_since, self.prior_children, self.shielded) = Default::default();
    }

    /// The command's own process.
    pub fn live_leader(&self) -> Option<Pid> {
        self.leader.filter(|leader| self.leaders().contains(leader))
    }

    /// The live leader, or its live successors.
    pub fn leaders(&self) -> &[Pid] {
        &self.head_start.leaders
    }

    /// The schedule that a stop at `now` leads to. A second stop can only shorten it.
    pub fn plan(&self, now: Moment, grace: Option<Duration>) -> Schedule {
        let usual = self.policy.grace.0;
        let grace = grace.unwrap_or(usual);
        let (half_way, kill_at) = (now + grace / 2, now + grace);
        let everyone_at = match (self.schedule, self.policy.leader_grace) {
            (Some(first), _) if first.kill_at <= kill_at => return first,
            (Some(first), _) => first.everyone_at.min(half_way),
            (None, None) => half_way,
            (None, Some(head_start)) => (now + head_start.0).min(if grace < usual { half_way } else { kill_at }),
        };
        Schedule { everyone_at, kill_at }
    }

    pub fn follow(&mut self, schedule: Schedule) {
        self.schedule = Some(schedule);
    }

    pub fn rung(&self, now: Moment) -> Rung {
        match self.schedule {
            None => Rung::Idle,
            Some(_) if self.overdue_at().is_some_and(|at| now >= at) => Rung::Overdue,
            Some(Schedule { kill_at, .. }) if now >= kill_at => Rung::Kill,
            Some(Schedule { everyone_at, .. }) if now >= everyone_at => Rung::Everyone,
            Some(_) if !self.leaders().is_empty() => Rung::Leader,
            Some(_) if self.head_start.is_passed_down => Rung::Topmost,
            Some(_) => Rung::Everyone,
        }
    }

    pub fn round_begins(&mut self, now: Moment) {
        if self.rung(now) == Rung::Kill {
            self.killing_since.get_or_insert(now);
        }
    }

    fn overdue_at(&self) -> Option<Moment> {
        Some(self.killing_since? + self.policy.kill_wait.0)
    }

    /// When the clock alone next changes the rung.
    pub fn next_rung_at(&self, now: Moment) -> Option<Moment> {
        let schedule = self.schedule?;
        match self.rung(now) {
            Rung::Leader | Rung::Topmost => Some(schedule.everyone_at),
            Rung::Everyone => Some(schedule.kill_at),
            Rung::Kill => self.overdue_at(),
            Rung::Idle | Rung::Overdue => None,
        }
    }

    pub fn may_spare(&self) -> bool {
        !self.spare.is_empty() || self.policy.spares_named
    }

    /// Whether this member has been told to stop, or is sure to be.
    pub fn will_stop(&self, who: Who) -> bool {
        self.live_leader() == Some(who.pid) || self.last(who).is_some_and(|last| !matches!(last, Action::Spare { .. }))
    }

    /// Whether the member has been spared, or would be now.
    pub fn spares(&self, seen: &Sighting<'_>) -> bool {
        if !self.may_spare() || self.live_leader() == Some(seen.who.pid) {
            return false;
        }
        seen.parent_is_spared
            || seen.nesting == Nesting::InNamedJob
            || matches!(self.last(seen.who), Some(Action::Spare { .. }))
            || (seen.session != seen.who.pid && self.spared_sessions.contains(&seen.session))
            || self.spare.matches(seen.name.unwrap_or(&Text::default()), seen.who.pid, seen.session, self.leader)
    }

    /// Whether all that is due to this member now is its first TERM.
    pub fn owes_plain_term(&self, now: Moment, who: Who) -> bool {
        let is_term = match self.rung(now) {
            Rung::Topmost => self.first_signal(who.pid, true) == Signal::TERM,
            rung => rung == Rung::Everyone,
        };
        is_term && !self.may_spare() && !self.leaders().contains(&who.pid) && self.last(who).is_none()
    }

    /// The first signal for a member that has the head start.
    pub fn first_signal(&self, pid: Pid, catches_stop_signal: bool) -> Signal {
        let is_for_it = self.leaders().contains(&pid) || (self.policy.passes_stop_signal && catches_stop_signal);
        if is_for_it { self.policy.stop_signal } else { Signal::TERM }
    }

    /// Whether this member is about to be given the head start, and may do more than die.
    pub fn needs_habits(&self, now: Moment, seen: &Sighting<'_>) -> bool {
        matches!(self.rung(now), Rung::Leader | Rung::Topmost)
            && !(seen.dies_of_term && self.first_signal(seen.who.pid, true) == Signal::TERM)
            && self.last(seen.who).is_none()
    }

    pub fn meet(&mut self, now: Moment, seen: &Sighting<'_>) -> Verdict {
        let (rung, last) = (self.rung(now), self.last(seen.who));
        let is_leader = self.leaders().contains(&seen.who.pid);
        let has_role = |role| !is_leader && seen.name.is_some_and(|name| role::is(name, role));
        let step = |action| {
            let first_signal = matches!(action, Action::Ask(_)) && last.is_none();
            let prior_children = if first_signal { seen.children.to_vec() } else { Vec::new() };
            Step {
                who: self.key(seen.who),
                name: seen.name.cloned().unwrap_or_else(|| "?".into()),
                action,
                prior_children,
                is_defenceless: false,
                wraps: seen.habits.filter(|_| first_signal).and_then(|habits| habits.wraps.clone()),
            }
        };
        let all = || seen.children.to_vec();

        match rung {
            Rung::Idle => Verdict::default(),
            Rung::Leader if !is_leader && !self.head_start.is_heir(seen.who) => Verdict::default(),
            // Not written in the ledger: once its job is ending anyway, or has crashed, it is a member like any other.
            _ if seen.nesting == Nesting::InNamedJob && !is_leader => {
                self.has_spared = true;
                Verdict { step: None, visit: all(), is_spared: true }
            }
            _ if self.spares(seen) => {
                let spare = Action::Spare { leads_session: seen.session == seen.who.pid };
                Verdict { step: (last != Some(spare)).then(|| step(spare)), visit: all(), is_spared: true }
            }
            // It might be one that the user wants spared. When unsure, signal nothing.
            _ if seen.name.is_none() && self.spare.needs_names() && !is_leader => Verdict::default(),
            _ if seen.nesting == Nesting::Unknown && has_role(role::KEEPER) => Verdict::default(),
            _ if seen.nesting == Nesting::Unknown && (has_role(role::GUARD) || has_role(role::SERVICE)) => {
                Verdict { visit: all(), ..Verdict::default() }
            }
            // It keeps other members from SIGPIPE, and leaves when they do.
            _ if has_role(role::DRAIN) && (self.has_spared || rung < Rung::Kill) => {
                Verdict { is_spared: self.has_spared, ..Verdict::default() }
            }
            _ if has_role(role::KEEPER) && !self.is_past_patience(now, last) => {
                Verdict { step: self.hand_over(now, last).map(step), ..Verdict::default() }
            }
            // To kill these first would have the nested job report a crash.
            _ if (has_role(role::GUARD) || has_role(role::SERVICE)) && !self.is_past_patience(now, last) => {
                Verdict { step: self.hand_over(now, last).map(step), visit: all(), is_spared: false }
            }
            Rung::Kill | Rung::Overdue => Verdict { step: Some(step(Action::Kill)), visit: all(), is_spared: false },
            // Not a nested job's front: its keeper must hear of our deadline at once.
            Rung::Leader | Rung::Topmost if !has_role(role::FRONT) => {
                let catches = seen.habits.is_some_and(|habits| habits.catches_stop_signal);
                let signal = self.first_signal(seen.who.pid, catches);
                let step = last.is_none().then(|| step(Action::Ask(signal)));
                let is_dead = step.is_some() && signal == Signal::TERM && seen.dies_of_term && self.ledger.len() >= FEW;
                let visit = match step.as_ref().and_then(|step| step.wraps.clone()) {
                    _ if is_dead && rung == Rung::Topmost => all(),
                    Some(heirs) => heirs,
                    None => seen.children.iter().copied().filter(|&child| self.head_start.is_heir(child)).collect(),
                };
                Verdict { step, visit, is_spared: false }
            }
            Rung::Leader | Rung::Topmost | Rung::Everyone => {
                let signal = match last {
                    None if is_leader => Some(self.policy.stop_signal),
                    Some(Action::Ask(Signal::TERM) | Action::HandOver { .. }) => None,
                    _ => Some(Signal::TERM),
                };
                let step = signal.map(|signal| step(Action::Ask(signal)));
                let shields_nobody = self.ledger.get(&self.key(seen.who)).is_none_or(|entry| entry.is_defenceless);
                let visit = if shields_nobody { all() } else { self.unshielded(seen) };
                Verdict { step, visit, is_spared: false }
            }
        }
    }

    /// The children of a signalled process that are not its cleanup work.
    fn unshielded(&mut self, parent: &Sighting<'_>) -> Vec<Who> {
        let who = self.key(parent.who);
        // A child that we first saw under another parent is an orphan, which a subreaper among the members adopted.
        let is_owed =
            |&&child: &&Who| self.prior_children.contains(&child) || *self.shielded.entry(child).or_insert(who) != who;
        parent.children.iter().filter(is_owed).copied().collect()
    }

    /// A nested keeper gets a deadline a little before ours, so that it has time to report. Once for each deadline.
    fn hand_over(&self, now: Moment, last: Option<Action>) -> Option<Action> {
        let kill_at = self.schedule?.kill_at;
        if matches!(last, Some(Action::HandOver { kill_at: told, .. }) if told == kill_at) {
            return None;
        }
        let left = now.until(kill_at);
        Some(Action::HandOver { at: now, until: now + (left - (left / 5).min(Duration::from_millis(500))), kill_at })
    }

    /// A keeper that heard of the stop only at the last moment (`--grace 0`) still gets a moment to do the killing.
    fn is_past_patience(&self, now: Moment, last: Option<Action>) -> bool {
        let moment = (self.policy.kill_wait.0 / 2).min(Duration::from_millis(250));
        match last {
            Some(Action::HandOver { at, kill_at, .. }) => now >= kill_at.max(at + moment),
            Some(Action::Kill) => true,
            Some(Action::Ask(_) | Action::Spare { .. }) | None => false,
        }
    }

    /// Whether a nested keeper may still be doing its own killing.
    pub fn is_waiting_for_nested(&self, now: Moment) -> bool {
        let is_busy = |last| matches!(last, Action::HandOver { .. }) && !self.is_past_patience(now, Some(last));
        self.ledger.values().any(|entry| is_busy(entry.last))
    }

    /// Whether the step tells the ladder anything that it does not know. KILL is repeated each round.
    pub fn is_news(&self, step: &Step) -> bool {
        self.last(step.who) != Some(step.action)
    }

    pub fn record(&mut self, step: &Step) {
        self.prior_children.extend(&step.prior_children);
        let is_leader = self.leaders().contains(&step.who.pid);
        self.head_start.note_step(step.who.pid, &step.prior_children, step.wraps.as_deref());
        let fresh = || Entry {
            name: step.name.clone(),
            last: step.action,
            delivered: None,
            is_leader,
            is_defenceless: step.is_defenceless,
        };
        let entry = self.ledger.entry(step.who).or_insert_with(fresh);
        entry.last = step.action;
        self.spared_sessions.remove(&step.who.pid);
        if let Action::Spare { leads_session } = step.action {
            entry.delivered = None;
            self.has_spared = true;
            self.head_start.leaders.retain(|&successor| successor != step.who.pid);
            self.spared_sessions.extend(leads_session.then_some(step.who.pid));
        }
    }

    /// The kernel accepted the step's signal.
    pub fn delivered(&mut self, step: &Step) {
        let signal = match step.action {
            Action::Ask(signal) => signal,
            Action::Kill => Signal::KILL,
            Action::HandOver { .. } | Action::Spare { .. } => return,
        };
        self.ledger.entry(step.who).and_modify(|entry| entry.delivered = Some(signal));
    }

    /// Everyone but the leader who has been sent a signal.
    pub fn signalled(&self) -> impl Iterator<Item = Ended> {
        self.ledger
            .iter()
            .filter(|(_, entry)| !entry.is_leader)
            .filter_map(|(who, entry)| Some(Ended { pid: who.pid, name: entry.name.clone(), signal: entry.delivered? }))
    }

    /// The ledger's name for a process, given that the birth may be unknown from either side.
    fn key(&self, who: Who) -> Who {
        let same_pid = self.ledger.range(Who::all_with(who.pid));
        same_pid.map(|(known, _)| *known).rfind(|known| known.may_be(who)).unwrap_or(who)
    }

    fn last(&self, who: Who) -> Option<Action> {
        self.ledger.get(&self.key(who)).map(|entry| entry.last)
    }
}
