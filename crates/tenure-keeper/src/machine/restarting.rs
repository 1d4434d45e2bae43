//! The transitions from the end of one run of the command (a generation) to the start of the next, or to the end of the
//! job.
//!
//! This only carries a restart out. `tenure restart` or the service process decides whether there is one, and when.

use std::time::Duration;

use tenure_proto::{Cause, Moment, Outcome};

use super::context::Context;
use super::event::Action;
use super::finishing::LEAST_FLUSH;
use super::state::State;
use crate::messages::Message;

/// A service process answers at once. This is for one that does not.
const PATIENCE: Duration = Duration::from_secs(5);

impl Context {
    pub fn generation_is_over(&mut self, outcome: Outcome) -> State {
        self.announce_exit();
        let cause = *self.current.cause.get_or_insert(Cause::Exit);
        if !outcome.is_clean(None) {
            return self.measure(outcome);
        }
        if !self.needs_decision() {
            return self.decided(outcome, None);
        }
        if !self.has_service() {
            return self.undecided(outcome);
        }
        // The service process looks for the next generation's output after this one's.
        self.act(Action::FlushToLog);
        let (exit, was_asked) = (self.current.exit.unwrap_or_default(), self.current.is_to_be_followed);
        self.tell_service(Message::Over { cause, exit, was_asked });
        self.await_decision(outcome, self.now + PATIENCE)
    }

    /// After a final stop nothing follows. The answer then only tells whether the stop cancelled a restart.
    fn needs_decision(&self) -> bool {
        let may_be_cancelled = self.settings.has_restart_policy && !self.current.is_to_be_followed;
        match self.job.final_stop {
            None => self.has_service(),
            Some(stop) => may_be_cancelled && self.current.cause != Some(stop.cause),
        }
    }

    pub fn await_decision(&mut self, outcome: Outcome, until: Moment) -> State {
        match self.job.final_stop {
            None => State::Deciding { outcome, until },
            Some(stop) if self.needs_decision() && self.has_service() => {
                State::Deciding { outcome, until: until.min(stop.deadline.max(self.now + LEAST_FLUSH)) }
            }
            Some(_) => self.undecided(outcome),
        }
    }

    /// With no answer, a stopped job must not read as one that ended by itself.
    pub fn undecided(&mut self, outcome: Outcome) -> State {
        let may_have_been_due = self.job.final_stop.is_some() && self.needs_decision();
        self.decided(outcome, may_have_been_due.then_some(Duration::ZERO))
    }

    pub fn decided(&mut self, outcome: Outcome, delay: Option<Duration>) -> State {
        let delay = if self.current.is_to_be_followed { Some(Duration::ZERO) } else { delay };
        self.current.is_to_be_followed = delay.is_some();
        match delay {
            Some(delay) if self.may_run_again() => {
                // The next report is the next generation's, unless a stop comes first.
                self.ladder.rest();
                State::Backoff { outcome, until: self.now + delay }
            }
            _ => self.measure(outcome),
        }
    }

    pub fn spawn_again(&mut self) -> State {
        self.act(Action::Spawn);
        State::Spawning
    }
}
