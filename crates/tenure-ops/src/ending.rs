//! Ending jobs that have been chosen: asking each keeper, waiting for the reports, and recovering jobs that have crashed.

use std::collections::VecDeque;
use std::time::Duration;

use tenure_keeper::{lineage, recovery};
use tenure_os::{me, now};
use tenure_proto::answer::Stopped;
use tenure_proto::record::{Request, State};
use tenure_proto::{JobId, Moment, Reason, Report};
use tenure_store::{Among, Pin, Record};

use super::Progress;
use super::wait::{End, await_end};

/// How often a slow stop looks at everything that it is waiting for.
const TICK: Duration = Duration::from_millis(200);
/// What a keeper gets beyond its own deadlines, on a busy machine.
const SLACK: Duration = Duration::from_secs(3);

pub(super) fn stays_listed(job: &JobId) -> String {
    format!("job {job} stays listed; to forget it, run `tenure gc --forget {job}`")
}

/// Another stop's own work (`--then`, git removing a worktree) is only waited for, unless it `was_named`.
pub(super) fn end_all(
    records: Vec<Record>,
    grace: Option<Duration>,
    was_named: bool,
    progress: Progress<'_>,
) -> Stopped {
    // Those that end first must still be there when the last has.
    let _pins: Vec<Pin> = records.iter().map(Record::pin).collect();
    let (crashed, live): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| record.state() == State::Crashed);
    let mut waiting: VecDeque<Waiting> =
        live.into_iter().map(|record| Waiting::ask(record, grace, was_named)).collect();
    let mut stopped = Stopped::default();
    if !crashed.is_empty() {
        progress(&crashed);
        recover(&crashed, grace, &mut stopped);
    }

    let mut crashed = Vec::new();
    let mut tick = now() + TICK;
    while let Some(mut job) = waiting.pop_front() {
        match await_end(&mut job.record, Some(tick)).unwrap_or(None) {
            Some(End::Reported(report)) => {
                if report.has_failed() {
                    job.record.dismiss();
                }
                stopped.jobs.push(*report);
            }
            Some(End::Crashed) => crashed.push(job.record),
            Some(End::Withdrawn) => {}
            None => {
                waiting.push_front(job);
                waiting.iter_mut().for_each(Waiting::look_again);
                let pending = waiting.iter().map(|job| &job.record).filter(|record| record.state() != State::Ended);
                progress(&pending.cloned().collect::<Vec<_>>());
                tick = now() + TICK;
                let hopeless: VecDeque<Waiting>;
                (hopeless, waiting) = waiting.into_iter().partition(Waiting::is_hopeless);
                stopped.jobs.extend(hopeless.iter().map(Waiting::last_word));
            }
        }
    }
    recover(&crashed, grace, &mut stopped);
    stopped.outcome = stopped.jobs.iter().map(|report| report.outcome).max().unwrap_or_default();
    stopped
}

/// Ends in each round the jobs that none of the rest needs. The order comes from the records, so no file is read.
pub(super) fn end_dependents_first(mut left: Vec<Record>, grace: Option<Duration>, progress: Progress<'_>) -> Stopped {
    let _pins: Vec<Pin> = left.iter().map(Record::pin).collect();
    let mut stopped = Stopped::default();
    while !left.is_empty() {
        let is_needed = |record: &Record| left.iter().any(|other| other.header.needs(&record.header));
        let (mut later, mut round): (Vec<_>, Vec<_>) = left.iter().cloned().partition(is_needed);
        // Jobs from different versions of a file may need each other.
        if round.is_empty() {
            round = std::mem::take(&mut later);
        }
        stopped.add(end_all(round, grace, false, progress));
        left = later.into_iter().map(|record| record.reread().unwrap_or(record)).collect();
    }
    stopped
}

fn recover(crashed: &[Record], grace: Option<Duration>, stopped: &mut Stopped) {
    let mut crashed = crashed.to_vec();
    crashed.sort_by(|one, other| one.store.path().cmp(other.store.path()));
    for group in crashed.chunk_by(|one, other| one.store.path() == other.store.path()) {
        let reports = recovery::recover(&group[0].store, group, grace).unwrap_or_else(|error| {
            stopped.warnings.push(error.message);
            group.iter().map(|record| recovery::unverified(record, Reason::NoAnswer)).collect()
        });
        stopped.jobs.extend(reports);
        for record in group {
            let job = record.job();
            if record.header.on_end_timeout.is_some() && record.status.report.is_none() {
                stopped.warnings.push(format!("the --on-end hook of job {job} was not run: recovery never runs hooks"));
            }
            if record.reread().is_some_and(|record| record.state() == State::Crashed) {
                stopped.warnings.push(stays_listed(job));
            }
        }
    }
}

struct Waiting {
    record: Record,
    deadline: Moment,
    /// The request, until it has been sent. One that never is shows as a keeper that does not answer.
    unsent: Option<Request>,
    /// The caller is the job's own hook, whose end it cannot wait for.
    is_from_hook: bool,
}

impl Waiting {
    fn ask(record: Record, grace: Option<Duration>, was_named: bool) -> Self {
        let request = Request::Stop { grace_ms: grace.map(|grace| grace.as_millis() as u64) };
        let unsent = (was_named || !record.header.cleanup).then_some(request);
        let header = &record.header;
        let hook = header.on_end_timeout.map_or(Duration::ZERO, |timeout| timeout.0 + SLACK);
        let deadline = now() + grace.unwrap_or(header.policy.grace.0) + header.policy.kill_wait.0 + hook + SLACK;
        let mut waiting = Self { record, deadline, unsent, is_from_hook: false };
        waiting.send();
        waiting
    }

    fn send(&mut self) {
        self.unsent.take_if(|request| matches!(self.record.call(), Ok(Some(line)) if line.send(request).is_ok()));
    }

    fn look_again(&mut self) {
        self.send();
        if let Some(fresh) = self.record.reread() {
            self.record = fresh;
        }
        super::request::nudge(&self.record);
        let Some(timeout) = self.record.header.on_end_timeout.filter(|_| self.record.status.report.is_some()) else {
            return;
        };
        let record = std::slice::from_ref(&self.record);
        self.is_from_hook = me::machine().is_ok_and(|here| !lineage::enclosing(record, &here).is_empty());
        // `--on-end-timeout 0` lets the hook take as long as it likes.
        if timeout.0.is_zero() && now() + SLACK > self.deadline && self.has_live_hook() {
            self.deadline = now() + SLACK * 2;
        }
    }

    fn has_live_hook(&self) -> bool {
        let is_hook =
            |other: &Record| other.header.cleanup && other.header.parent_job.as_ref() == Some(self.record.job());
        let neighbours = self.record.store.unfinished_among(Among::workspace(&self.record.header.workspace));
        neighbours.unwrap_or_default().iter().flatten().any(|other| is_hook(other) && other.held)
    }

    fn is_hopeless(&self) -> bool {
        (self.is_from_hook || now() >= self.deadline) && self.record.state() != State::Crashed
    }

    /// A job whose hook is still running has its report, but has not ended.
    fn last_word(&self) -> Report {
        let is_in_hook = self.record.header.on_end_timeout.is_some() && self.record.state() != State::Ended;
        let is_final = |report: &Report| !report.is_stopped() || !is_in_hook || self.is_from_hook;
        self.record.status.report.clone().filter(is_final).unwrap_or_else(|| {
            let mut report = recovery::unverified(&self.record, Reason::NoAnswer);
            report.cause = tenure_proto::Cause::Stop;
            report
        })
    }
}
