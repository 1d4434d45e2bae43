//! After the ladder: the last output, the report, the front's release, and what may remain.

use std::time::Duration;

use tenure_os::capabilities::{KEEPER_IS_PROCESS, PROVES_EMPTY};
use tenure_os::{Poll, children, me, now, random};
use tenure_proto::record::State;
use tenure_proto::{Cause, Exit, Outcome, Reason, Report, Signal, Usage};

use super::Keeper;
use crate::messages::{Ending, News, Note};
use crate::role;

/// Even `--grace 0` lets a reader that is keeping up have the last bytes.
const LEAST_FLUSH: Duration = Duration::from_millis(250);
/// One job in this many prunes the state directory, so that the others pay nothing.
const PRUNE_ONE_IN: u64 = 256;

impl Keeper {
    pub(super) fn report(&self, outcome: Outcome) -> Report {
        let mut report = Report::new(&self.job.header, self.job.progress.cause.unwrap_or(Cause::Exit));
        if self.job.recorder.is_none() {
            (report.name, report.workspace) = (None, None);
        }
        report.leader = self.job.leader();
        report.outcome = outcome;
        report.reason = (outcome == Outcome::Unverified).then_some(Reason::Unproved);
        report.truncated = self.job.pump.truncated;
        report.usage = Usage { wall_ms: self.job.began.until(now()).as_millis() as u64, ..children::usage() };
        self.census.describe(&self.job.ladder, &mut report);
        report.containment = crate::limits::containment(&self.job.header);
        if !PROVES_EMPTY && report.is_clean() {
            (report.outcome, report.reason) = (Outcome::Unverified, Some(Reason::Tracked));
        }
        self.describe_limits(&mut report);
        report
    }

    pub(super) fn ask_for_flush(&mut self) {
        if let Some(front) = self.above.front.as_mut().filter(|_| self.job.front_must_flush()) {
            // A successor does not know which numbers have been used.
            self.flushes.0 = (random() as u32).max(1);
            front.rouse(&News::Flush { serial: self.flushes.0 });
        }
    }

    pub(super) fn is_front_flushing(&self) -> bool {
        self.above.front.is_some() && !self.job.progress.is_released && self.flushes.0 != self.flushes.1
    }

    /// Sees the last output on its way, and fixes the report. A slow reader is waited for until a stop's deadline.
    pub(super) fn settle(&mut self, outcome: Outcome) -> Report {
        let mut report = self.report(outcome);
        self.ask_for_flush();
        self.job.pump.begin_flush();
        let not_before = now() + LEAST_FLUSH;
        while self.is_front_flushing() || !self.job.pump.is_flushed() {
            let urgency = self.urgency.map(|(cause, deadline)| (cause, deadline.max(not_before)));
            if let Some((cause, _)) = urgency.filter(|(_, deadline)| now() >= *deadline) {
                // Run bare, the command would have been blocked in a write, and not have exited.
                report.cause = if report.cause == Cause::Exit { cause } else { report.cause };
                self.job.pump.truncated = true;
                break;
            }
            self.turn(urgency.map(|(_, deadline)| deadline));
        }
        self.job.pump.end_flush();
        report.truncated = self.job.pump.truncated;
        self.note(Note::Settled(Box::new(report.clone())));
        report
    }

    /// Writes `--report` and the last event. Returns what went wrong.
    pub(super) fn deliver(&mut self, report: &Report) -> Vec<String> {
        if self.job.outlets.is_empty() {
            return Vec::new();
        }
        self.above.flush_notes();
        let complaints = self.job.outlets.deliver(report);
        self.note(Note::Reported);
        self.above.flush_notes();
        complaints
    }

    pub(super) fn ending(&mut self, report: &Report, mut complaints: Vec<String>) -> Ending {
        let mut status = report.status();
        if self.is_successor || report.cause == Cause::Crash {
            let victim = if self.is_successor { "keeper" } else { "guard" };
            complaints.push(format!("the job's {victim} was killed, so the job was ended"));
            status = Exit::code(125);
        }
        complaints.extend(report.limit.map(|limit| format!("the job reached its --max-{limit}, so it was ended")));
        let name =
            |survivor: &tenure_proto::Survivor| format!("{} ({}, {})", survivor.name, survivor.pid, survivor.reason);
        let survivors: Vec<String> = report.survivors.iter().take(5).map(name).collect();
        match report.outcome {
            Outcome::Survivors => {
                complaints.push(format!("survivors, which KILL did not end: {}", survivors.join(", ")))
            }
            Outcome::Unverified if !report.is_clean() => {
                complaints.push("could not prove that the job is empty".to_owned())
            }
            _ => {}
        }
        if report.truncated {
            complaints
                .push("some output was dropped, because nothing was reading it or it could not be written".to_owned());
        }
        let stays = !report.is_clean();
        Ending { status, error: self.failure.take(), complaints, end: Some((report.cause, report.exit())), stays }
    }

    /// Tells the front to return.
    pub(super) fn release(&mut self, ending: &Ending) {
        if self.job.progress.is_released {
            return;
        }
        self.publish();
        self.ties.forget_caller();
        if let Some(front) = &mut self.above.front {
            front.news.post(&News::Return(ending.clone()));
            front.catch_up();
            // A keeper that does not stay wakes the front by exiting.
            if ending.stays {
                front.bell.ring();
            }
        }
        // Second, since a front that is released twice takes no harm, and one that is never released would.
        self.note(Note::Released);
    }

    /// The job is over. Spared processes may still hold its pipes.
    pub(super) fn retire(mut self, ending: Option<&Ending>) {
        let spared = self
            .job
            .progress
            .report
            .as_ref()
            .is_some_and(|report| report.outcome == Outcome::Spared || !report.spared.is_empty());
        let drains = spared && self.job.pump.has_writers();
        if drains {
            self.status.state = State::Draining;
            self.publish();
            self.note(Note::Answered);
        } else {
            self.close_record();
        }
        ending.into_iter().for_each(|ending| self.release(ending));
        // The drain is a child, so that the spared processes pass to the next subreaper when this process exits.
        match drains.then(|| (me::rename(role::DRAIN), me::fork()).1) {
            None | Some(Ok(Some(_))) => {}
            Some(Ok(None)) => self.drain(),
            Some(Err(_)) => {
                // The front was counting on our exit to wake it.
                self.above.front.iter().for_each(|front| front.bell.ring());
                self.drain()
            }
        }
        if !self.is_awaited && KEEPER_IS_PROCESS {
            // The front is waiting, and the kernel frees all this faster than we can.
            me::exit(0);
        }
    }

    fn close_record(&mut self) {
        // A successor must know the report, or it would put a status without one after it.
        self.above.flush_notes();
        self.job.limits.remove(&self.job.header.job);
        self.status.state = State::Ended;
        self.publish();
        if let Some(recorder) = &mut self.job.recorder {
            recorder.retire();
            if random().is_multiple_of(PRUNE_ONE_IN) {
                recorder.store().prune(4 * PRUNE_ONE_IN as usize);
            }
        }
    }

    /// Keeps spared processes from getting SIGPIPE. It holds nothing, and signals nothing.
    fn drain(mut self) -> ! {
        (self.above.front, self.above.guard, self.ties) = Default::default();
        self.job.take_over_output();
        self.job.pump.cancel_idle();
        while self.job.pump.has_writers() && !self.job.signals.take().iter().any(|got| got.signal == Signal::TERM) {
            let mut poll = Poll::default();
            self.job.pump.watch(&mut poll);
            self.job.pump.advance(&poll.readable(&self.job.signals).wait());
        }
        self.close_record();
        me::exit(0)
    }

    /// Everyone who waits gets the bad news now. The job stays listed, and the killing goes on.
    pub(super) fn outlast_survivors(mut self, ending: &Ending) {
        self.publish();
        self.note(Note::Answered);
        self.release(ending);
        if self.is_awaited {
            return;
        }
        let outcome = self.hold_on();
        let cause = self.job.progress.report.as_ref().map(|report| report.cause);
        let mut report = self.report(outcome);
        report.cause = cause.unwrap_or(report.cause);
        self.note(Note::Settled(Box::new(report)));
        self.retire(None);
    }
}
