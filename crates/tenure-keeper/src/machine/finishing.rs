//! The transitions from writing the job's report to the keeper's exit.

use std::time::Duration;

use tenure_proto::{Cause, Error, Exit, Moment, Outcome, Report, Result, Signal};

use super::context::Context;
use super::event::{Action, Found, NewHook, Walk};
use super::state::{End, Hook, State};
use crate::ending::Ending;
use crate::messages::Shared;

/// Even `--grace 0` lets a reader that is keeping up have the last bytes.
pub const LEAST_FLUSH: Duration = Duration::from_millis(250);
/// The hook's own grace and kill wait.
pub const HOOK_GRACE: Duration = Duration::from_secs(1);
/// From the end of the hook's time until its front must have returned.
const HOOK_PATIENCE: Duration = Duration::from_secs(3);
/// An outer job's KILL comes a little after the deadline that it gives.
const OUTER_SLACK: Duration = Duration::from_millis(100);

impl Context {
    pub fn abandon(&mut self, error: Error) -> State {
        self.act(Action::Abandon(error.clone()));
        State::Abandoning { error, until: self.now + Duration::from_secs(1) }
    }

    pub fn leave_unstarted(&mut self, error: Error) -> State {
        self.release(error.clone().into());
        self.act(Action::Exit);
        State::Abandoning { error, until: self.now }
    }

    pub fn release(&mut self, ending: Ending) {
        if !self.job.is_front_released {
            self.job.is_front_released = true;
            self.act(Action::Release(ending));
        }
    }

    pub fn measure(&mut self, outcome: Outcome) -> State {
        self.act(Action::Measure(outcome));
        State::Measuring
    }

    pub fn flush(&mut self, report: Box<Report>) -> State {
        self.job.front_continued_at = self.now;
        self.act(Action::Flush);
        State::Flushing { report, earliest_cut: self.now + LEAST_FLUSH }
    }

    /// A stop's deadline has passed, and the reader has still not taken the last output.
    pub fn cut_flush(&mut self, mut report: Box<Report>) -> State {
        // Run bare, the command would have been blocked in a write, and not have exited.
        if let (Cause::Exit, Some(stop)) = (report.cause, self.job.final_stop) {
            report.cause = stop.cause;
        }
        self.deliver(report, true)
    }

    pub fn deliver(&mut self, mut report: Box<Report>, truncated: bool) -> State {
        report.truncated |= truncated;
        self.act(Action::Deliver);
        State::Reporting { report }
    }

    pub fn delivered(&mut self, end: End) -> State {
        self.act(Action::Close(Shared::Reports));
        let Some(mut timeout) = self.settings.hook_timeout else { return self.conclude(end) };
        let mut grace = HOOK_GRACE;
        let left = self.job.outer_deadline.map(|deadline| self.now.until(deadline) + OUTER_SLACK);
        if let Some(left) = left.filter(|&left| timeout.is_zero() || left < timeout + grace) {
            timeout = if timeout.is_zero() { left } else { left.min(timeout) };
            grace = Duration::ZERO;
        }
        // The hook passes a stop's barrier only if the record says that its job is ending.
        self.act(Action::Publish);
        self.act(Action::StartHook { timeout, grace });
        State::StartingHook { end, timeout }
    }

    pub fn hook_started(&mut self, mut end: End, timeout: Duration, started: Result<NewHook>) -> State {
        match started {
            Ok(NewHook { front, log }) => {
                let give_up_at = (!timeout.is_zero()).then(|| self.now + timeout + HOOK_PATIENCE);
                State::Hook { end, hook: Hook { front, log, stop_at: None, give_up_at } }
            }
            Err(error) => {
                end.complaints.push(error.message);
                self.conclude(end)
            }
        }
    }

    /// The hook's timeout allows only for the outer deadline that was known when it started.
    pub fn hurry_hook(&mut self, end: End, mut hook: Hook, left: Duration) -> State {
        if self.note_outer_deadline(left) {
            hook.stop_at = Some(Moment((self.now + left).0.saturating_sub(HOOK_GRACE)));
        }
        State::Hook { end, hook }
    }

    pub fn hook_is_due(&mut self, end: End, mut hook: Hook) -> State {
        if hook.stop_at.take_if(|at| self.now >= *at).is_some() {
            self.act(Action::SignalHook { front: hook.front, signal: Signal::TERM });
            return State::Hook { end, hook };
        }
        // Its keeper takes that as the loss of an owner.
        self.act(Action::SignalHook { front: hook.front, signal: Signal::KILL });
        self.hook_failed(end, &hook, "did not return")
    }

    pub fn hook_exited(&mut self, end: End, hook: &Hook, exit: Exit) -> State {
        match exit.code {
            Some(0) => self.conclude(end),
            Some(124) => self.hook_failed(end, hook, "timed out"),
            _ => self.hook_failed(end, hook, &format!("failed with {exit}")),
        }
    }

    fn hook_failed(&mut self, mut end: End, hook: &Hook, how: &str) -> State {
        // After a takeover it failed because its owner was killed, which is said anyway.
        if !self.job.was_taken_over {
            let log = hook.log.as_ref().map(|job| format!("; see `tenure logs {job}`")).unwrap_or_default();
            end.complaints.push(format!("the --on-end hook {how}{log}"));
        }
        self.conclude(end)
    }

    /// The hook has lost its owner, and is on its way out.
    pub fn inherit_hook(&mut self, end: End, hook: Hook) -> State {
        self.act(Action::Close(Shared::Reports));
        State::Hook { end, hook: Hook { give_up_at: Some(self.now + HOOK_PATIENCE), ..hook } }
    }

    /// Everything before this is done, or was the killed keeper's to do.
    pub fn conclude_again(&mut self, end: End) -> State {
        self.act(Action::Close(Shared::Reports));
        self.conclude(end)
    }

    fn conclude(&mut self, end: End) -> State {
        if end.report.is_clean() {
            return self.close(end);
        }
        self.answer_waiters(&end);
        if self.job.is_awaited {
            self.act(Action::Exit);
        }
        State::Survivors { end }
    }

    fn answer_waiters(&mut self, end: &End) {
        self.act(Action::Publish);
        self.act(Action::Close(Shared::Fifo));
        self.release(self.ending(end));
    }

    pub fn walked_survivors(&mut self, end: End, walk: Walk) -> State {
        self.pace.done(walk.rung, walk.began, self.now);
        match walk.found {
            Found::OnlySpared => self.outlasted(end, Outcome::Spared),
            Found::Members | Found::Nobody => State::Survivors { end },
        }
    }

    pub fn outlasted(&mut self, end: End, outcome: Outcome) -> State {
        self.act(Action::Measure(outcome));
        State::Survivors { end }
    }

    /// The record gets the good news that the waiters could not wait for.
    pub fn correct_report(&mut self, mut end: End, mut report: Box<Report>) -> State {
        report.cause = end.report.cause;
        report.truncated |= end.report.truncated;
        end.report = report;
        self.close(end)
    }

    fn close(&mut self, end: End) -> State {
        if end.report.outcome == Outcome::Spared || !end.report.spared.is_empty() {
            self.act(Action::LookForWriters);
            return State::Closing { end };
        }
        self.exit(end)
    }

    pub fn drain(&mut self, end: End) -> State {
        self.answer_waiters(&end);
        self.act(Action::BecomeDrain);
        State::Draining { end }
    }

    pub fn exit(&mut self, end: End) -> State {
        self.act(Action::CloseRecord);
        self.release(self.ending(&end));
        self.act(Action::Exit);
        State::Closing { end }
    }

    fn ending(&self, end: &End) -> Ending {
        Ending::of_job(&end.report, end.complaints.clone(), self.job.failure.clone(), self.job.was_taken_over)
    }
}
