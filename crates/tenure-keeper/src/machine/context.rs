//! The data that a row of the transition table can read and change besides the state, and the small steps that many
//! rows share.

use std::time::Duration;

use tenure_proto::{Cause, Code, Error, Generation, Moment, Report, Result};

use super::event::Action;
use super::pace::Pace;
use super::state::{Current, FrontRole, JobFacts, Pause, Settings};
use crate::ladder::Ladder;
use crate::messages::Message;

#[derive(Debug, Clone)]
pub struct Context {
    pub settings: Settings,
    pub job: JobFacts,
    pub current: Current,
    pub ladder: Ladder,
    pub pace: Pace,
    /// The time of the event that is being handled.
    pub now: Moment,
    /// What that event has led to so far.
    pub actions: Vec<Action>,
}

impl Context {
    pub fn act(&mut self, action: Action) {
        self.actions.push(action);
    }

    pub fn answer(&mut self, ticket: u32, result: Result<()>) {
        self.act(Action::Answer { ticket, result });
    }

    pub fn refuse(&mut self, ticket: u32, code: Code, why: &str) {
        self.answer(ticket, Err(Error::new(code, why)));
    }

    pub fn has_service(&self) -> bool {
        self.settings.role == FrontRole::Service && !self.job.is_front_released
    }

    pub fn tell_service(&mut self, message: Message) {
        if self.has_service() {
            self.job.front_continued_at = self.now;
            self.act(Action::Tell(message));
        }
    }

    pub fn continue_front(&mut self) {
        self.job.front_continued_at = self.now;
        self.act(Action::ContinueFront);
    }

    /// Returns whether it is earlier than any that was known.
    pub fn note_outer_deadline(&mut self, left: Duration) -> bool {
        let deadline = self.now + left;
        let is_news = self.job.outer_deadline.is_none_or(|known| deadline < known);
        if is_news {
            self.job.outer_deadline = Some(deadline);
        }
        is_news
    }

    pub fn is_paused(&self) -> bool {
        matches!(self.job.pause, Pause::Frozen { .. })
    }

    pub fn may_run_again(&self) -> bool {
        self.settings.role.can_restart() && self.job.final_stop.is_none()
    }

    /// The generation's own cause, unless a stop kept the next one from starting.
    pub fn cause(&self) -> Cause {
        match self.job.final_stop {
            Some(stop) if self.current.is_to_be_followed => stop.cause,
            _ => self.current.cause.unwrap_or(Cause::Exit),
        }
    }

    /// Empty for a job that was never to run more than once.
    pub fn generations(&self, current_is_over: bool) -> Vec<Generation> {
        let is_listed = current_is_over && (self.current.number > 1 || self.current.is_to_be_followed);
        self.job.earlier.iter().cloned().chain(is_listed.then(|| self.current.summary())).collect()
    }

    /// Puts what the machine knows in a report.
    pub fn describe(&self, report: &mut Report) {
        report.cause = self.cause();
        report.leader = self.current.ended_leader();
        report.successors = self.current.successors.iter().take(Report::MAX_LISTED).cloned().collect();
        report.limit = self.current.limit.filter(|_| report.cause == Cause::Limit);
        report.last_check = self.current.summary().last_check.filter(|_| Some(report.cause) == self.current.cause);
        report.generations = self.generations(true);
    }
}
