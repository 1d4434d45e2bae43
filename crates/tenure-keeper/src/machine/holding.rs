//! The transitions of a job that has members: starting, pausing, keeping and stopping them.

use std::time::Duration;

use tenure_proto::{Cause, Code, Error, Exit, Leader, Leftovers, Limit, Moment, Outcome, Report, Result, Signal};

use super::context::Context;
use super::event::{Action, Found, Milestone, NewLeader, Walk};
use super::job_control::JobControl;
use super::pace::Pace;
use super::state::{Current, FinalStop, FrontRole, Pause, State};
use crate::ending::Ending;
use crate::ladder::Rung;
use crate::messages::{Message, Shared};

/// The wait for the guard is counted, not timed: the caller's whole group may be stopped for a while, the keeper with it.
const GUARD_TRIES: u32 = 200;
const BETWEEN_GUARD_TRIES: Duration = Duration::from_millis(50);

impl Context {
    pub fn lead(&mut self, NewLeader { who, is_guarded }: NewLeader) -> State {
        if self.current.number > 0 {
            self.job.earlier.push(self.current.summary());
            self.job.earlier.drain(..self.job.earlier.len().saturating_sub(Report::MAX_GENERATIONS - 1));
        }
        let (number, is_ready) = (self.current.number + 1, !self.settings.has_ready_check);
        self.current = Current { number, leader: Some(who), is_ready, ..Current::default() };
        self.job.failure = None;
        self.pace = Pace::default();
        self.ladder.leader_started(who.pid);
        self.act(Action::Tell(Message::Leader(who.pid)));
        if is_guarded {
            return self.open_gate();
        }
        State::Gated { tries_left: GUARD_TRIES, retry_at: self.now + BETWEEN_GUARD_TRIES }
    }

    pub fn await_guard(&mut self, tries_left: u32) -> State {
        let Some(tries_left) = tries_left.checked_sub(1) else { return self.guard_never_came() };
        self.act(Action::ContinueGuard);
        State::Gated { tries_left, retry_at: self.now + BETWEEN_GUARD_TRIES }
    }

    pub fn guard_never_came(&mut self) -> State {
        self.abandon(Error::new(Code::Crashed, "tenure's guard process died while the job was starting; try again"))
    }

    /// The record knows the leader before it can run.
    pub fn open_gate(&mut self) -> State {
        self.job.front_continued_at = self.now;
        self.act(Action::Publish);
        self.act(Action::OpenGate);
        State::Running
    }

    pub fn spawn_failed(&mut self, error: Error) -> State {
        if self.current.number == 0 {
            return self.abandon(error);
        }
        self.job.failure = Some(error);
        self.end_job(Cause::Crash, None)
    }

    pub fn executed(&mut self, result: Result<()>) {
        match (result, self.current.leader) {
            (Err(error), _) => {
                self.act(Action::Emit(Milestone::Failed(error.clone())));
                self.job.failure = Some(error);
            }
            (Ok(()), None) => {}
            (Ok(()), Some(leader)) => {
                self.current.was_executed = true;
                self.act(Action::Emit(Milestone::Started(leader.pid)));
                self.tell_service(Message::Started);
                if self.settings.role == FrontRole::Starter {
                    self.act(Action::Publish);
                    self.release(Ending::early(Exit::code(0), Vec::new()));
                }
            }
        }
    }

    pub fn ready(&mut self) {
        self.current.is_ready = true;
        self.act(Action::Publish);
        self.tell_service(Message::Ready);
    }

    /// With no `until`, the other members are waited for.
    pub fn linger(&mut self, until: Option<Moment>) -> State {
        self.announce_exit();
        if self.settings.leftovers == Leftovers::End && until.is_some() {
            self.current.cause = Some(Cause::Exit);
        }
        // The command ended in time, and a wait that is ours must not cost the kept members their lives.
        if self.settings.leftovers == Leftovers::Keep {
            self.job.timeout_at = self.job.timeout_at.map(|at| at + self.settings.linger);
        }
        State::Lingering { until }
    }

    /// A member calls `setsid` without telling anyone, so whether only spared ones are left is polled.
    pub fn linger_is_due(&mut self, until: Option<Moment>) -> State {
        if self.ladder.may_spare() && self.now >= self.pace.due_at(Rung::Idle) {
            self.act(Action::LookForSpared);
            return State::Lingering { until };
        }
        self.go_on_lingering(until)
    }

    pub fn go_on_lingering(&mut self, until: Option<Moment>) -> State {
        match self.settings.leftovers {
            _ if until.is_none_or(|until| self.now < until) => State::Lingering { until },
            Leftovers::End | Leftovers::Wait => self.end_generation(Cause::Exit, None),
            Leftovers::Keep if self.job.is_front_released || self.has_service() => self.keep(),
            Leftovers::Keep => {
                self.act(Action::Flush);
                State::Keeping
            }
        }
    }

    /// Whether a look at the leftovers found only spared ones.
    pub fn are_all_spared(&mut self, walk: Walk) -> bool {
        self.pace.done(walk.rung, walk.began, self.now);
        walk.found == Found::OnlySpared
    }

    pub fn let_front_return(&mut self, complaints: Vec<String>) -> State {
        self.act(Action::Close(Shared::Reports));
        self.act(Action::Publish);
        self.release(Ending::early(self.current.exit.unwrap_or_default(), complaints));
        self.keep()
    }

    /// `--timeout` is the job's, so it lapses for good. The idle timer starts again with the next generation.
    fn keep(&mut self) -> State {
        self.job.timeout_at = None;
        self.act(Action::StopIdleTimer);
        self.tell_service(Message::Kept);
        State::Kept
    }

    /// Makes the job's end final, whatever state it is in.
    pub fn make_end_final(&mut self, cause: Cause, grace: Option<Duration>) {
        let deadline = self.now + grace.unwrap_or(self.settings.grace);
        let stop = self.job.final_stop.get_or_insert(FinalStop { cause, deadline });
        stop.deadline = stop.deadline.min(deadline);
        self.thaw(None);
    }

    pub fn end_job(&mut self, cause: Cause, grace: Option<Duration>) -> State {
        self.make_end_final(cause, grace);
        self.end_generation(cause, grace)
    }

    /// Ends this generation. A second call can only shorten the deadline.
    pub fn end_generation(&mut self, cause: Cause, grace: Option<Duration>) -> State {
        self.current.cause.get_or_insert(cause);
        self.announce_exit();
        // A leader may need the others in order to stop cleanly, and the spared must not be left frozen.
        self.thaw(None);
        self.ladder.follow(self.ladder.plan(self.now, grace));
        self.pace.hurry();
        // Before any signal: a start from inside the job is let through only if the record says that it is stopping.
        self.act(Action::Publish);
        State::Stopping
    }

    pub fn limit_reached(&mut self, limit: Limit, is_polled: bool) -> State {
        if self.current.cause.is_none() {
            self.current.limit = Some(limit);
        }
        // Nothing holds a polled job back, so it would go on growing for the length of its grace.
        let grace = is_polled.then_some(Duration::ZERO);
        if self.settings.role.can_restart() {
            self.end_generation(Cause::Limit, grace)
        } else {
            self.end_job(Cause::Limit, grace)
        }
    }

    /// What is in the cgroup and is no descendant is in no round, so a grace would only be waited out.
    pub fn end_outsiders(&mut self, state: State, in_cgroup: bool) -> State {
        match self.ladder.rung(self.now) {
            Rung::Idle | Rung::Leader | Rung::Topmost | Rung::Everyone if in_cgroup => {
                self.end_generation(Cause::Exit, Some(Duration::ZERO))
            }
            Rung::Idle => self.end_generation(Cause::Exit, None),
            Rung::Leader | Rung::Topmost | Rung::Everyone | Rung::Kill | Rung::Overdue => state,
        }
    }

    pub fn round(&mut self) {
        self.act(Action::Round(self.ladder.rung(self.now)));
    }

    pub fn walked(&mut self, walk: Walk) -> State {
        self.pace.done(walk.rung, walk.began, self.now);
        match (walk.found, walk.rung) {
            (Found::OnlySpared, _) => self.generation_is_over(Outcome::Spared),
            (Found::Members, Rung::Overdue) => self.generation_is_over(Outcome::Survivors),
            (Found::Nobody, Rung::Overdue) => self.generation_is_over(Outcome::Unverified),
            (Found::Members | Found::Nobody, _) => State::Stopping,
        }
    }

    /// Whether the next generation is to follow this one without delay. The request is answered after the caller's move.
    pub fn grant_restart(&mut self, ticket: u32) -> bool {
        if !self.may_run_again() {
            self.refuse(ticket, Code::NotRunning, "the job is stopping");
            return false;
        }
        self.current.is_to_be_followed = true;
        // Between two generations, a pause would hold the next one back.
        self.thaw(None);
        self.answer(ticket, Ok(()));
        true
    }

    pub fn pause(&mut self, ticket: u32, end_after: Option<Duration>) {
        let is_first_pass = !self.is_paused();
        self.job.pause = Pause::Frozen { stop_at: end_after.map(|span| self.now + span) };
        if is_first_pass {
            self.tell_service(Message::Paused(true));
        }
        self.act(Action::Freeze { ticket, is_first_pass });
    }

    /// If the job may run again, the asker should catch it then.
    pub fn put_off_pause(&mut self, ticket: u32) {
        self.refuse(ticket, if self.may_run_again() { Code::Timeout } else { Code::NotRunning }, "it is stopping");
    }

    pub fn thaw(&mut self, ticket: Option<u32>) {
        if self.is_paused() {
            self.job.pause = Pause::Thawing;
            self.act(Action::Thaw { ticket });
            self.tell_service(Message::Paused(false));
        } else if let Some(ticket) = ticket {
            self.answer(ticket, Ok(()));
        }
    }

    pub fn forward(&mut self, signal: Signal, to_group: bool) {
        self.current.job_control.front_got(signal);
        self.mirror_suspension();
        if self.current.live_leader().is_some() {
            self.act(Action::Forward { signal, to_group });
        }
    }

    pub fn leader_stopped(&mut self, signal: Signal) {
        self.current.job_control.leader_stopped(signal);
        self.mirror_suspension();
    }

    pub fn leader_continued(&mut self) {
        self.current.job_control = JobControl::default();
        self.act(Action::Tell(Message::Continued));
    }

    fn mirror_suspension(&mut self) {
        let has_leader = self.current.live_leader().is_some();
        if self.settings.role == FrontRole::Foreground
            && self.ladder.rung(self.now) == Rung::Idle
            && let Some(signal) = self.current.job_control.take_suspension(has_leader)
        {
            self.act(Action::Tell(Message::Suspended(signal)));
        }
    }

    /// The guard knows each event that the keeper acted on, and not how many of the actions were carried out.
    pub fn take_over(&mut self, has_leader: bool, is_awaited: bool) {
        self.job.was_taken_over = true;
        self.job.is_awaited = is_awaited;
        // A front that is told twice takes no harm, and one that is never told would.
        self.job.is_front_released = false;
        self.pace = Pace::default();
        // The keeper may have reaped any of several successors, so they are plain members, of unknown status.
        for successor in std::mem::take(&mut self.current.other_leaders) {
            self.ladder.successor_exited(successor.pid);
            self.current.first_failure.get_or_insert(Leader { pid: successor.pid, exit: Exit::default() });
        }
        if !has_leader && self.current.live_leader().is_some() {
            self.note_leaders_exit(Exit::default());
        }
        if self.job.pause == Pause::Thawing {
            self.act(Action::Thaw { ticket: None });
        }
    }
}
