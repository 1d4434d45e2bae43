//! Starting a stack's entries side by side, each as soon as what it needs is ready.
//!
//! One loop checks on every start in turn. It has no threads, so it can be abandoned at any moment, and its caller can
//! fork.

use std::process::Child;
use std::time::Duration;

use tenure_os::host::Handover;
use tenure_os::portable::BorrowedFd;
use tenure_os::{me, now};
use tenure_proto::record::State;
use tenure_proto::stack::{EntryAction, EntryKind, StackEntry};
use tenure_proto::{Awaited, Cause, Check, Code, Error, Moment, Report, Result, Span, Spec};
use tenure_service::log;
use tenure_store::{Claim, Pin, Record};

use super::file::StackFile;
use super::jobs::Jobs;
use super::plan::Intent;
use super::resolve::Wanted;
use super::up::{Observer, Step, cancelled};
use crate::helper::{self, Reply};
use crate::{Target, find_job};

/// The pause between looks grows with the time since anything happened.
const PAUSES: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(50));
/// For a helper to make its job's record, once `up` has been cancelled.
const RECORD_PATIENCE: Duration = Duration::from_secs(5);

enum Phase {
    /// For what it needs.
    Waiting(Intent),
    /// The helper exits when a service is ready, or a task has been executed.
    Starting(Child, Reply),
    /// For a task's end, or for the readiness of a service that an earlier `up` began.
    Watching(Record, Pin),
    /// With no job if there was nothing to do.
    Done(Option<Record>),
    Failed(Error),
    /// Something that it needs has failed. True if it would have been started.
    Blocked(bool),
}

struct Slot {
    phase: Phase,
    action: EntryAction,
    since: Moment,
}

pub struct Rollout<'a, 'fd> {
    file: &'a StackFile,
    wanted: &'a [Wanted],
    slots: Vec<Slot>,
    turn: &'a Claim,
    lease: Option<BorrowedFd<'fd>>,
    observer: &'a mut dyn Observer,
}

impl<'a, 'fd> Rollout<'a, 'fd> {
    pub fn new(
        file: &'a StackFile,
        wanted: &'a [Wanted],
        intents: Vec<Intent>,
        turn: &'a Claim,
        lease: Option<BorrowedFd<'fd>>,
        observer: &'a mut dyn Observer,
    ) -> Self {
        let slot = |(intent, wanted): (Intent, &Wanted)| {
            let action = match intent {
                _ if wanted.launch.membership.kind == EntryKind::Task => EntryAction::Ran,
                Intent::Start => EntryAction::Started,
                Intent::Restart => EntryAction::Restarted,
                Intent::Keep(_) | Intent::Leave => EntryAction::Unchanged,
            };
            Slot { phase: Phase::Waiting(intent), action, since: now() }
        };
        Self { file, wanted, slots: intents.into_iter().zip(wanted).map(slot).collect(), turn, lease, observer }
    }

    pub fn run(mut self) -> Result<Vec<StackEntry>> {
        let needs: Vec<Vec<usize>> = (0..self.slots.len()).map(|index| self.file.needs(index).collect()).collect();
        loop {
            if self.observer.is_cancelled() {
                self.give_up();
                return Err(cancelled());
            }
            // In the file's order, so one pass goes as far down as it can.
            for (index, needs) in needs.iter().enumerate() {
                let phase = std::mem::replace(&mut self.slots[index].phase, Phase::Blocked(false));
                self.slots[index].phase =
                    self.advance(index, phase, needs).unwrap_or_else(|error| self.fail(index, error));
            }
            let is_busy = |slot: &&Slot| matches!(slot.phase, Phase::Starting(..) | Phase::Watching(..));
            let Some(newest) = self.slots.iter().filter(is_busy).map(|slot| slot.since).max() else {
                return self.conclude();
            };
            std::thread::sleep((newest.until(now()) / 128).clamp(PAUSES.0, PAUSES.1));
        }
    }

    fn entry(&self, index: usize) -> (&'a str, EntryKind) {
        let entry = &self.file.entries[index];
        (entry.name(), entry.kind)
    }

    fn fail(&mut self, index: usize, error: Error) -> Phase {
        self.observer.step(Step::Failed { name: self.entry(index).0 });
        Phase::Failed(error)
    }

    fn advance(&mut self, index: usize, phase: Phase, needs: &[usize]) -> Result<Phase> {
        let needed = || needs.iter().map(|&needed| &self.slots[needed].phase);
        match phase {
            Phase::Waiting(intent) if needed().any(|phase| matches!(phase, Phase::Failed(_) | Phase::Blocked(_))) => {
                Ok(Phase::Blocked(matches!(intent, Intent::Start | Intent::Restart)))
            }
            Phase::Waiting(intent) if needed().all(|phase| matches!(phase, Phase::Done(_))) => {
                self.begin(index, intent)
            }
            Phase::Starting(mut child, reply) => {
                let status = match child.try_wait() {
                    Ok(None) => return Ok(Phase::Starting(child, reply)),
                    // It fails, once the child has exited, in a host that reaps every child.
                    status => status.ok().flatten(),
                };
                let record = find_job(&reply.read(status)?.job.as_str().into(), None)?;
                self.observer.step(Step::Began(&record));
                let pin = record.pin();
                if self.entry(index).1 == EntryKind::Task {
                    self.look(index, record, pin)
                } else {
                    Ok(self.done(index, record))
                }
            }
            Phase::Watching(record, pin) => self.look(index, record, pin),
            other => Ok(other),
        }
    }

    fn begin(&mut self, index: usize, intent: Intent) -> Result<Phase> {
        let (name, kind) = self.entry(index);
        self.slots[index].since = now();
        match intent {
            Intent::Leave => Ok(Phase::Done(None)),
            Intent::Keep(record)
                if kind == EntryKind::Service && matches!(record.state(), State::Running | State::Kept) =>
            {
                Ok(Phase::Done(Some(*record)))
            }
            Intent::Keep(record) => {
                self.observer.step(Step::Awaiting { name });
                if record.state() == State::Paused {
                    crate::resume(&Target::Jobs { jobs: vec![record.job().as_str().into()], workspace: None })?;
                }
                let pin = record.pin();
                self.look(index, *record, pin)
            }
            Intent::Start | Intent::Restart => {
                self.observer.step(Step::Starting { name, kind });
                let (mut handover, mut launch) = (Handover::default(), self.wanted[index].launch.clone());
                launch.turn = Some(helper::hand_down(&mut handover, self.turn.lock())?);
                launch.membership.owner = self.lease.and_then(|_| me::identity().ok());
                let spec = Spec { stack: Some(Box::new(launch)), ..self.wanted[index].spec.clone() };
                let (child, reply) = helper::spawn_start(handover, spec, self.lease)?;
                Ok(Phase::Starting(child, reply))
            }
        }
    }

    fn look(&mut self, index: usize, record: Record, pin: Pin) -> Result<Phase> {
        let is_task = self.entry(index).1 == EntryKind::Task;
        let awaited = if is_task { Awaited::End } else { Awaited::Ready };
        match crate::wait_for(&record, &awaited, Some(Duration::ZERO)) {
            Ok(waited) => match waited.report.filter(|_| is_task) {
                Some(report) if report.cause != Cause::Exit || !report.status().success() => {
                    Err(ended(&record, &report))
                }
                _ => Ok(self.done(index, record.reread().unwrap_or(record))),
            },
            Err(error) if error.code == Code::Timeout => {
                // A job that restarts by itself would be waited for without end.
                let patience = self.wanted[index].spec.service.ready_timeout().filter(|_| !is_task);
                match patience.filter(|&patience| self.slots[index].since.until(now()) > patience) {
                    Some(patience) => Err(with_tail(&record, format!("it is not ready after {}", Span(patience)))),
                    None => Ok(Phase::Watching(record, pin)),
                }
            }
            Err(error) => Err(error),
        }
    }

    fn done(&mut self, index: usize, record: Record) -> Phase {
        let (name, kind) = self.entry(index);
        let was_checked = self.wanted[index].spec.service.ready.is_some();
        self.observer.step(Step::Done { name, kind, took: self.slots[index].since.until(now()), was_checked });
        Phase::Done(Some(record))
    }

    /// Tells of the jobs that are still starting, so that the caller can end them. Their helpers go on.
    fn give_up(mut self) {
        let deadline = now() + RECORD_PATIENCE;
        for (slot, entry) in std::mem::take(&mut self.slots).into_iter().zip(&self.file.entries) {
            let Phase::Starting(mut child, _) = slot.phase else { continue };
            loop {
                let is_over = !matches!(child.try_wait(), Ok(None)) || now() >= deadline;
                // We have the turn, so any job of that name is this one.
                let jobs = Jobs::read(&self.file.location).ok();
                if let Some(record) = jobs.as_ref().and_then(|jobs| jobs.named(entry.name()).last()) {
                    self.observer.step(Step::Began(record));
                    break;
                }
                if is_over {
                    break;
                }
                std::thread::sleep(PAUSES.0);
            }
            let _ = std::thread::Builder::new().spawn(move || child.wait());
        }
    }

    fn conclude(mut self) -> Result<Vec<StackEntry>> {
        let (mut entries, mut failures, mut blocked) = (Vec::new(), Vec::new(), Vec::new());
        for (index, Slot { phase, action, .. }) in std::mem::take(&mut self.slots).into_iter().enumerate() {
            let (name, kind) = self.entry(index);
            match phase {
                // It may have ended while the others started.
                Phase::Done(Some(record))
                    if let Some(error) = has_ended(&record).filter(|_| kind == EntryKind::Service) =>
                {
                    self.observer.step(Step::Failed { name });
                    failures.push((name, error));
                }
                Phase::Done(Some(record)) => {
                    let (job, port) = (record.job().clone(), record.header.port);
                    let address = address(&self.wanted[index].spec).filter(|_| kind == EntryKind::Service);
                    entries.push(StackEntry { name: name.to_owned(), kind, action, job, port, address });
                }
                Phase::Failed(error) => failures.push((name, error)),
                Phase::Blocked(true) => blocked.push(name),
                _ => {}
            }
        }
        if failures.is_empty() { Ok(entries) } else { Err(summary(&failures, &blocked)) }
    }
}

fn with_tail(record: &Record, why: String) -> Error {
    let mut error = Error::new(Code::NotReady, format!("job {}: {why}", record.job()));
    error.output = log::tail(&record.store, record.job());
    error
}

fn ended(record: &Record, report: &Report) -> Error {
    let exit = report.exit();
    let why = match report.cause {
        _ if !report.is_stopped() => format!("it has ended, and is {}", report.outcome),
        Cause::Exit => format!("it ended with {exit}"),
        cause => format!("it was stopped (cause: {cause}) and ended with {exit}"),
    };
    with_tail(record, why)
}

fn has_ended(record: &Record) -> Option<Error> {
    let fresh = record.reread()?;
    match fresh.state() {
        State::Backoff => {
            let leader = fresh.status.generations.last().and_then(|run| run.leader);
            let how = leader.map(|leader| format!(" with {}", leader.exit)).unwrap_or_default();
            Some(with_tail(record, format!("it ended{how}, and waits to be restarted")))
        }
        State::Stopping => Some(with_tail(record, "it is ending".to_owned())),
        _ if fresh.is_live() => None,
        _ => Some(ended(record, &crate::wait(record, Some(Duration::ZERO)).ok()?)),
    }
}

/// One error for all that failed. It has the code of the first.
fn summary(failures: &[(&str, Error)], blocked: &[&str]) -> Error {
    let mut parts: Vec<String> = failures.iter().map(|(name, error)| format!("{name} failed: {error}")).collect();
    parts.extend((!blocked.is_empty()).then(|| format!("not started: {}", blocked.join(", "))));
    let mut all = Error::new(failures[0].1.code, parts.join("; "));
    for (name, error) in failures {
        let label = if failures.len() > 1 { format!("{name} | ") } else { String::new() };
        for line in error.output.iter().flat_map(|output| output.lines()) {
            all.output.get_or_insert_default().push_str(&format!("{label}{line}\n"));
        }
    }
    all
}

fn address(spec: &Spec) -> Option<String> {
    let (port, checks) = (spec.service.port(), || spec.service.ready.iter().chain(&spec.service.health));
    let from_url = |check: &Check| {
        let Check::Http(url) = check else { return None };
        let (scheme, checked) =
            (if url.is_tls { "https" } else { "http" }, url.port.or(port).unwrap_or(url.default_port()));
        // A check of another port, such as one for metrics, says nothing of the service's own.
        port.is_none_or(|port| port == checked).then(|| format!("{scheme}://{}:{checked}", url.host()))
    };
    let from_other = |check: &Check| match check {
        Check::Port(Some(port)) => Some(format!("localhost:{port}")),
        Check::Unix(_) => Some(check.to_string()),
        _ => None,
    };
    checks()
        .find_map(from_url)
        .or(port.map(|port| format!("localhost:{port}")))
        .or_else(|| checks().find_map(from_other))
}
