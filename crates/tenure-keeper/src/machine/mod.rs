//! The state machine that makes all of a keeper's decisions. It makes no system call and reads no clock: an event and
//! the time go in, and actions come out.
//!
//! Start reading at `table`. The guard has a copy of the machine, and is sent every event before the keeper acts on it.
//! So if the keeper dies, the guard's copy is up to date, and taking over is just one more event.

mod context;
mod event;
mod finishing;
mod holding;
mod job_control;
mod pace;
mod restarting;
#[cfg(test)]
mod simulation;
mod state;
mod succession;
mod table;
mod timers;

use context::Context;
pub use event::{Action, Event, Fact, Found, Milestone, NewHook, NewLeader, Succession, Update, Walk};
pub use finishing::HOOK_GRACE;
use state::{Current, JobFacts, Pause, State};
pub use state::{FrontRole, Settings};
use table::{Impossible, busy, holding, listening, reported, resting};
use tenure_proto::record::{self, Status};
use tenure_proto::{Identity, Moment, Pid, Report};

use crate::ladder::{Ladder, Who};

#[derive(Debug, Clone)]
pub struct Machine {
    state: State,
    cx: Context,
}

/// What the driver is to watch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attention {
    Everything,
    Guard,
    Children,
    /// The job's pipes, and TERM.
    Output,
    /// A result comes next, or the keeper is done.
    Nothing,
}

impl Machine {
    /// It begins as if it had asked for [`Action::Spawn`]. `is_awaited` is for a keeper with no front.
    pub fn new(settings: Settings, ladder: Ladder, timeout_at: Option<Moment>, is_awaited: bool) -> Self {
        let job = JobFacts { timeout_at, is_awaited, ..JobFacts::default() };
        let (current, pace, now, actions) = (Current::default(), Default::default(), Moment::default(), Vec::new());
        Self { state: State::Spawning, cx: Context { settings, job, current, ladder, pace, now, actions } }
    }

    /// `None`, and no change, for an event that cannot happen in this state.
    #[must_use]
    pub fn step(&mut self, now: Moment, event: Event) -> Option<Vec<Action>> {
        self.cx.now = now;
        let (state, is_possible) =
            match table::next(&mut self.cx, std::mem::replace(&mut self.state, State::Spawning), event) {
                Ok(state) => (state, true),
                Err(Impossible(state)) => (state, false),
            };
        self.state = state;
        is_possible.then(|| std::mem::take(&mut self.cx.actions))
    }

    pub fn note(&mut self, fact: Fact) {
        match fact {
            Fact::Stepped(step) => {
                self.cx.ladder.record(&step);
                self.cx.ladder.delivered(&step);
            }
            Fact::MembersChanged => self.cx.pace.hurry(),
            Fact::SuccessorExited(gone) => self.cx.successor_exited(gone),
            Fact::Thawed => self.cx.job.pause = Pause::None,
            Fact::Rooted(roots) => self.cx.job.roots = roots,
            Fact::Listens(listener) => self.cx.current.listener = Some(listener),
            Fact::Checked(answer) => self.cx.current.last_check = Some(answer),
        }
    }

    /// For the guard's copy, whose actions are the keeper's to carry out.
    pub fn replay(&mut self, update: Update) {
        match update {
            Update::Event(now, event) => drop(self.step(now, event)),
            Update::Fact(fact) => self.note(fact),
        }
    }

    /// The event that the clock alone will bring, and when.
    pub fn next_timer(&self, now: Moment) -> Option<(Moment, Event)> {
        timers::next(&self.cx, &self.state, now)
    }

    pub fn attention(&self) -> Attention {
        match self.state {
            listening!() => Attention::Everything,
            State::Gated { .. } => Attention::Guard,
            State::Abandoning { .. } => Attention::Children,
            State::Draining { .. } => Attention::Output,
            busy!() => Attention::Nothing,
        }
    }

    /// Whether it is waiting to hear that no member is left.
    pub fn awaits_empty(&self) -> bool {
        matches!(self.state, holding!() | State::Stopping | State::Survivors { .. })
    }

    /// Whether [`Action::Flush`] is still to be answered.
    pub fn awaits_flush(&self) -> bool {
        matches!(self.state, State::Keeping | State::Flushing { .. })
    }

    /// Whether [`Fact::MembersChanged`] would change nothing.
    pub fn is_hurried(&self) -> bool {
        self.cx.pace.is_hurried()
    }

    pub fn is_paused(&self) -> bool {
        self.cx.is_paused()
    }

    pub fn live_leader(&self) -> Option<Who> {
        self.cx.current.live_leader()
    }

    /// The live leader, or each live successor.
    pub fn leaders(&self) -> impl Iterator<Item = Pid> {
        self.live_leader().into_iter().chain(self.cx.current.other_leaders.iter().copied()).map(|leader| leader.pid)
    }

    /// Whether it is waiting for [`Event::Succeeded`].
    pub fn is_vacant(&self) -> bool {
        matches!(self.state, State::Vacant { .. })
    }

    /// The front of the running hook.
    pub fn hook(&self) -> Option<Pid> {
        if let State::Hook { hook, .. } = &self.state { Some(hook.front) } else { None }
    }

    pub fn roots(&self) -> &[Identity] {
        &self.cx.job.roots
    }

    pub fn ladder(&self) -> &Ladder {
        &self.cx.ladder
    }

    /// For a round, which sends the guard each of its steps as a [`Fact`].
    pub fn ladder_mut(&mut self) -> &mut Ladder {
        &mut self.cx.ladder
    }

    /// Puts the cause, the leader and the generations in a report.
    pub fn describe(&self, report: &mut Report) {
        self.cx.describe(report);
    }

    /// Present once it is fixed.
    pub fn report(&self) -> Option<&Report> {
        match &self.state {
            State::Reporting { report } => Some(report),
            State::StartingHook { end, .. }
            | State::Hook { end, .. }
            | State::Survivors { end }
            | State::Closing { end }
            | State::Draining { end } => Some(&end.report),
            State::Spawning | State::Gated { .. } | State::Abandoning { .. } | holding!() | State::Stopping => None,
            resting!() | State::Measuring | State::Flushing { .. } => None,
        }
    }

    /// The record's next line, less what only the driver knows.
    pub fn status(&self) -> Status {
        let (current, report) = (&self.cx.current, self.report().cloned());
        let state = match self.state {
            State::Spawning | State::Gated { .. } | State::Abandoning { .. } => record::State::Starting,
            holding!() | resting!() if self.is_paused() => record::State::Paused,
            // `restart` reads from this whether the command could be executed. `start` is told directly.
            holding!() if !current.is_ready || (current.number > 1 && !current.was_executed) => record::State::Starting,
            State::Running | State::Vacant { .. } | State::Lingering { .. } => record::State::Running,
            State::Keeping | State::Kept => record::State::Kept,
            State::Backoff { .. } => record::State::Backoff,
            State::Stopping | State::Deciding { .. } | State::Measuring | State::Flushing { .. } => {
                record::State::Stopping
            }
            State::Reporting { .. } | State::StartingHook { .. } | reported!() => record::State::Stopping,
            State::Draining { .. } => record::State::Draining,
            State::Closing { .. } => record::State::Ended,
        };
        Status {
            state,
            leader: current.ended_leader().map(|ended| ended.pid).or(current.leader.map(|leader| leader.pid)),
            exit: current.exit.filter(|_| !current.is_vacant).unwrap_or_default(),
            successors: current.successors.clone(),
            generation: current.number,
            previous: self.cx.job.earlier.last().and_then(|last| last.leader),
            generations: self.cx.generations(report.is_some() || matches!(self.state, resting!())),
            failure: self.cx.job.failure.clone(),
            report,
            roots: self.cx.job.roots.clone(),
            listener: current.listener.clone(),
            last_check: current.last_check.clone(),
            ..Status::default()
        }
    }
}
