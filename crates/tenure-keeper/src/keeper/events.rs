//! One turn of the loop: sleep, then handle whatever happened.

use std::time::Duration;

use tenure_os::children::{self, Change, Reaped};
use tenure_os::{Origin, Poll, Process, Ready, Received, now};
use tenure_proto::record::{Answer, Request};
use tenure_proto::{Cause, Code, Error, Event, Exit, Leftovers, Moment, Signal};

use super::Keeper;
use crate::messages::{News, Note, Order};
use crate::prepare::Mode;

const KEPT_ANSWERS: usize = 16;

impl Keeper {
    pub(super) fn turn(&mut self, deadline: Option<Moment>) {
        self.publish();
        let mut poll = Poll::default();
        poll.readable(&self.job.signals).until(deadline).until(self.timeout_at).until(self.pause_ends_at);
        self.above.front.iter_mut().chain(&mut self.above.guard).for_each(|link| link.watch(&mut poll));
        // If nobody is waiting to hear that the command has started, its exit is soon enough to find out.
        if let Some(launched) = &self.launched
            && (self.job.mode.is_detached() || !self.job.outlets.is_empty())
        {
            poll.readable(launched);
        }
        self.job.recorder.iter().filter_map(|recorder| recorder.fifo()).for_each(|fifo| _ = poll.readable(fifo));
        self.job.outlets.watch(&mut poll);
        self.job.pump.watch(&mut poll);
        self.ties.watch(&mut poll);
        self.tree.watch(&mut poll);
        self.watch_limits(&mut poll);
        let (ready, was_paused) = (poll.wait(), self.job.progress.is_paused);

        if self.tree.advance(&ready) {
            self.pace.hurry();
        }
        // Reasons to stop come before the leader's exit: when both are due, the first may have caused the second.
        self.check_launch();
        if let Some(cause) = self.ties.take_loss(&ready) {
            self.stop(cause, None);
        }
        self.mind_limits();
        self.hear_from_above(&ready);
        if let Some(recorder) = &mut self.job.recorder
            && recorder.fifo().is_some_and(|fifo| ready.may_have(fifo))
        {
            recorder.requests().into_iter().for_each(|request| self.grant(request));
        }
        if ready.may_have(&self.job.signals) {
            self.job.signals.take().into_iter().for_each(|received| self.receive(received));
            self.reap();
        }
        self.job.pump.advance(&ready);
        if was_paused || self.job.progress.is_paused {
            self.job.pump.reset_idle();
        }
        if self.job.pump.take_idle() {
            self.stop(Cause::Idle, None);
        }
        let is_due = |at: &mut Moment| now() >= *at;
        if self.timeout_at.take_if(is_due).or(self.pause_ends_at.take_if(is_due)).is_some() {
            self.stop(Cause::Timeout, None);
        }
    }

    /// A stop from outside.
    pub(super) fn stop(&mut self, cause: Cause, grace: Option<Duration>) {
        let deadline = now() + grace.unwrap_or(self.job.header.policy.grace.0);
        let (first, earliest) = self.urgency.unwrap_or((cause, deadline));
        self.urgency = Some((first, earliest.min(deadline)));
        self.climb(cause, grace);
    }

    pub(super) fn climb(&mut self, cause: Cause, grace: Option<Duration>) {
        self.blame(cause);
        // A leader may need the others in order to stop cleanly, and the spared must not be left frozen.
        let _ = self.resume();
        self.note(Note::Scheduled(self.job.ladder.plan(now(), grace)));
        self.pace.hurry();
        // Before any signal: a start from inside the job is let through only if the record says that it is stopping.
        self.publish();
    }

    /// The first cause is the one that is reported.
    fn blame(&mut self, cause: Cause) {
        if self.job.progress.cause.is_none() {
            self.note(Note::Caused(cause));
        }
    }

    fn hear_from_above(&mut self, ready: &Ready) {
        let links = self.above.front.iter_mut().chain(&mut self.above.guard);
        let orders: Vec<Order> = links.flat_map(|link| link.orders.take_if_ready(ready)).collect();
        orders.into_iter().for_each(|order| self.obey(order));
        if self.above.front.take_if(|front| front.orders.is_closed()).is_some() {
            self.job.take_over_output();
            if self.above.front_is_guard {
                self.stand_alone();
            }
            if !self.job.progress.is_released {
                self.stop(if self.job.mode == Mode::Service { Cause::Crash } else { Cause::Owner }, None);
            }
        }
        if self.above.guard.take_if(|guard| guard.orders.is_closed()).is_some() {
            self.stand_alone();
            self.stop(Cause::Crash, None);
        }
    }

    pub(super) fn obey(&mut self, order: Order) {
        match order {
            Order::Guarded => {}
            Order::Stop(cause) => self.stop(cause, None),
            Order::Forward { signal, to_group } => {
                let leader = self.job.ladder.live_leader().and_then(Process::child);
                let is_owed = !to_group || leader.and_then(|leader| leader.group()) != Some(self.group);
                // On Windows not every leader can be asked, and Ctrl-C must not be lost on one.
                if is_owed && self.signal_leader(signal).is_err() && !tenure_os::capabilities::SIGNALS_REACH_ANY_LEADER
                {
                    self.stop(Cause::Signal, None);
                }
                if signal.suspends() && !self.front_is_suspended {
                    self.suspension = Some(signal);
                    self.mirror_suspension();
                }
                // With no leader to take it, Ctrl-C must still end the wait for leftovers.
                if self.leader_has_exited() && matches!(signal, Signal::INT | Signal::QUIT | Signal::HUP) {
                    self.stop(Cause::Signal, None);
                }
            }
            Order::Recycle(_) if self.backoff_until.is_some() => {}
            Order::Recycle(cause) => self.climb(cause, None),
            Order::Again(delay) => self.verdict = Some(delay),
            Order::Ready => {
                self.is_ready = true;
                self.publish();
                self.tell_service(&News::Ready);
            }
            Order::Unrelay(stream) => self.note(Note::Unrelayed(stream)),
            Order::Truncated => self.job.pump.truncated = true,
            Order::Flushed { serial, truncated } => {
                self.flushes.1 = serial;
                self.job.pump.truncated |= truncated;
            }
        }
    }

    pub(super) fn forward(&self, signal: Signal) {
        let _ = self.signal_leader(signal);
    }

    fn grant(&mut self, request: Request) {
        let (ticket, result) = match request {
            Request::Stop { grace_ms } => return self.stop(Cause::Stop, grace_ms.map(Duration::from_millis)),
            Request::Signal { ticket, .. } | Request::Pause { ticket, .. } | Request::Restart { ticket }
                if self.job.progress.report.is_some() =>
            {
                (ticket, Err(Error::new(Code::NotRunning, "the job has ended")))
            }
            Request::Signal { ticket, signal, members: true } => (ticket, self.signal_members(signal)),
            Request::Signal { ticket, signal, members: false } => (ticket, self.signal_leader(signal)),
            Request::Pause { ticket, end_after_ms } => (ticket, self.pause(end_after_ms.map(Duration::from_millis))),
            Request::Resume { ticket } => (ticket, self.resume()),
            Request::Restart { ticket } => (ticket, self.restart()),
        };
        let answers = &mut self.status.answers;
        answers.push(Answer { ticket, error: result.err() });
        answers.drain(..answers.len().saturating_sub(KEPT_ANSWERS));
        self.publish();
    }

    fn receive(&mut self, received: Received) {
        match (received.signal, received.origin) {
            (Signal::TERM, Origin::Deadline(left)) => {
                self.outer_deadline = Some(now() + left);
                self.stop(Cause::Signal, Some(left.min(self.job.header.policy.grace.0)));
            }
            _ if self.job.mode == Mode::Init => {
                let orders = crate::front::interpret(received, None, None);
                orders.into_iter().for_each(|order| self.obey(order));
            }
            (Signal::TERM, _) => self.stop(Cause::Signal, None),
            _ => {}
        }
    }

    pub(super) fn reap(&mut self) {
        // Bounded, because members can die as fast as we reap them, and there are deadlines to keep.
        for _ in 0..4096 {
            let reaped = children::reap();
            self.is_childless = reaped == Reaped::Childless;
            let Reaped::Child(pid, change) = reaped else { return };
            let is_leader = self.job.ladder.live_leader() == Some(pid);
            match change {
                Change::Exited(exit) if is_leader => self.leader_exited(exit),
                Change::Exited(exit) if self.hook == Ok(pid) => self.hook = Err(exit),
                Change::Exited(_) => self.pace.hurry(),
                Change::Stopped(signal) if is_leader => {
                    self.leader_is_stopped = true;
                    self.suspension = Some(signal).filter(|signal| signal.suspends()).or(self.suspension);
                    self.mirror_suspension();
                }
                Change::Continued if is_leader => {
                    (self.leader_is_stopped, self.suspension, self.front_is_suspended) = (false, None, false);
                    self.above.front.iter_mut().for_each(|front| front.rouse(&News::Continued));
                }
                Change::Stopped(_) | Change::Continued => {}
            }
        }
        tenure_os::Signals::raise(Signal::CHLD);
    }

    /// The caller's shell gets its prompt back only when the front stops. A leader such as `top` catches TSTP and then
    /// stops itself with STOP, and there may be no leader left to stop.
    fn mirror_suspension(&mut self) {
        let is_due = (self.leader_is_stopped || self.leader_has_exited()) && !self.is_stopping();
        if let Some(signal) = self.suspension.take_if(|_| is_due)
            && let Some(front) = self.above.front.as_mut().filter(|_| !self.job.mode.is_detached())
        {
            front.send(&News::Suspended(signal));
            front.bell.knock();
            self.front_is_suspended = self.leader_is_stopped;
        }
    }

    fn leader_exited(&mut self, exit: Exit) {
        self.check_launch();
        self.note(Note::Exited(exit));
        // It may have died of a limit since this turn began.
        self.mind_limits();
        // A front that mirrors a stop must not outlast the leader that it mirrors.
        if std::mem::take(&mut self.front_is_suspended) {
            self.above.front.iter_mut().for_each(|front| front.rouse(&News::Continued));
        }
        (self.leader_is_stopped, self.suspension) = (false, None);
        if let Some(leader) = self.job.leader() {
            self.job.outlets.emit(Event::Exited { job: self.job.header.job.clone(), leader });
        }
        if self.job.spec.leftovers.unwrap_or_default() == Leftovers::End {
            self.blame(Cause::Exit);
            self.linger_until = Some(now() + self.job.spec.linger());
        }
        self.pace.hurry();
    }
}
