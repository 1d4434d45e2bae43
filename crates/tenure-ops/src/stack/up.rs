//! `up`: lock the stack, compare its file with its jobs, stop the jobs that must go, and start those that are missing.

use std::time::Duration;

use tenure_os::portable::BorrowedFd;
use tenure_proto::stack::{EntryKind, StackUp};
use tenure_proto::{Code, Error, Result, Text};
use tenure_store::{Claim, Record, Store};

use super::file::StackFile;
use super::jobs::{Jobs, name_of};
use super::location::Location;
use super::plan::plan;
use super::resolve::resolve;
use super::rollout::Rollout;
use super::{Caller, Search, ports};
use crate::ending::end_dependents_first;

/// Something that `up` does, as it happens.
pub enum Step<'a> {
    /// Another `up` or `down` of the stack has to finish first.
    Queued,
    Stopping {
        name: &'a str,
        why: &'a str,
    },
    Starting {
        name: &'a str,
        kind: EntryKind,
    },
    /// For a job that an earlier `up` began.
    Awaiting {
        name: &'a str,
    },
    Done {
        name: &'a str,
        kind: EntryKind,
        took: Duration,
        /// False if it has no `ready`, and so is only known to have been executed.
        was_checked: bool,
    },
    Failed {
        name: &'a str,
    },
    /// A job that this `up` began, told once whatever becomes of the job and of the `up`.
    Began(&'a Record),
}

pub trait Observer {
    fn step(&mut self, step: Step<'_>);

    /// Asked every so often. Once it is true nothing more is started, and `up` fails without waiting for what is.
    fn is_cancelled(&mut self) -> bool;
}

pub(super) fn cancelled() -> Error {
    Error::new(Code::Cancelled, "`up` was cancelled")
}

/// A file that has been read, and what is asked of it.
pub struct Stack {
    pub(super) file: StackFile,
    pub(super) caller: Caller,
    /// The entries that were asked for. None means every service.
    named: Vec<usize>,
    /// For each entry, whether it was asked for or is needed by one that was.
    selected: Vec<bool>,
}

impl Stack {
    pub fn open(search: &Search, caller: Caller, names: &[String]) -> Result<Self> {
        let is_bad = |(name, value): &&(Text, Text)| {
            name.is_empty() || name.as_bytes().iter().any(|byte| b"=\0".contains(byte)) || value.as_bytes().contains(&0)
        };
        if let Some((name, _)) = caller.env.iter().find(is_bad) {
            return Err(Error::usage(format!("env: '{name}' is empty or holds `=`, or it or its value holds a NUL")));
        }
        Self::read(search.locate()?, caller, names)
    }

    fn read(location: Location, caller: Caller, names: &[String]) -> Result<Self> {
        let file = StackFile::read(location)?;
        let named = names.iter().map(|name| file.find(name)).collect::<Result<Vec<_>>>()?;
        let is_asked = |index| match named[..] {
            [] => file.entries.get(index).is_some_and(|entry: &super::file::Entry| entry.kind == EntryKind::Service),
            _ => named.contains(&index),
        };
        let mut selected: Vec<bool> = (0..file.entries.len()).map(is_asked).collect();
        for index in (0..selected.len()).rev() {
            if selected[index] {
                file.needs(index).for_each(|needed| selected[needed] = true);
            }
        }
        Ok(Self { file, caller, named, selected })
    }

    pub fn location(&self) -> &Location {
        &self.file.location
    }

    /// The entries that were asked for, and those that they need.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.file.entries.iter().zip(&self.selected).filter(|(_, selected)| **selected).map(|(entry, _)| entry.name())
    }

    /// Returns when all is ready, and also gives the stack's variables as `K=V`.
    ///
    /// `lease` is the read end of a pipe. With one, what is started ends when the write end is closed or this process dies.
    pub fn up(&self, lease: Option<BorrowedFd<'_>>, observer: &mut dyn Observer) -> Result<(StackUp, Vec<Text>)> {
        let store = Store::for_writing()?;
        if let Some(turn) = store.claim_stack(&self.location().file, Duration::ZERO)? {
            return self.converge(&store, &turn, lease, observer);
        }
        let turn = self.await_turn(&store, observer)?;
        // The file may have been edited meanwhile, and what was read before would undo the work of a later `up`.
        let names: Vec<String> = self.named.iter().map(|&index| self.file.entries[index].name().to_owned()).collect();
        Self::read(self.location().clone(), self.caller.clone(), &names)?.converge(&store, &turn, lease, observer)
    }

    fn converge(
        &self,
        store: &Store,
        turn: &Claim,
        lease: Option<BorrowedFd<'_>>,
        observer: &mut dyn Observer,
    ) -> Result<(StackUp, Vec<Text>)> {
        let (file, location) = (&self.file, self.location());
        let jobs = Jobs::read(location)?;
        self.check_outside(&jobs)?;
        if let Some(damage) = jobs.doubtful().first() {
            return Err(Error::new(Code::BadRecord, format!("cannot tell which of the stack's jobs run: {damage}")));
        }
        let is_missing = |name: &&str| jobs.named(name).next().is_none() && jobs.stranger(name).is_none();
        let ports = ports::settle(store, file, &jobs, &self.names().filter(is_missing).collect::<Vec<_>>())?;
        let resolved = resolve(file, &self.caller, &ports)?;
        let plan = plan(file, &resolved.jobs, &jobs, &self.named, &self.selected)?;

        // Up to here, nothing has been started or stopped.
        for (record, why) in &plan.stops {
            observer.step(Step::Stopping { name: &name_of(record), why });
        }
        let stopped =
            end_dependents_first(plan.stops.into_iter().map(|(record, _)| record).collect(), None, &mut |_| {});
        if let Some(report) = stopped.jobs.iter().find(|report| !report.is_stopped()) {
            let (job, outcome) = (&report.job, report.outcome);
            let why = format!("nothing was started: job {job}, which had to end first, is {outcome}");
            return Err(Error::new(Code::NotStopped, [vec![why], stopped.warnings].concat().join("; ")));
        }
        if self.named.is_empty() {
            location.dismiss_failed(|record| file.position(&name_of(record)).is_none());
        }
        let entries = Rollout::new(file, &resolved.jobs, plan.intents, turn, lease, observer).run()?;

        let mut warnings =
            [file.warnings.clone(), ports.warnings, resolved.warnings, plan.warnings, stopped.warnings].concat();
        let advice = lease.is_none().then(|| crate::short_life(&Default::default())).flatten();
        warnings.extend(advice.map(|advice| format!("the stack will not last: {advice}")));
        let Location { file, workspace } = location.clone();
        let assign = |(name, value): (Text, Text)| Text::from_bytes([name.as_bytes(), b"=", value.as_bytes()].concat());
        let up = StackUp { file, workspace, entries, ports: ports.numbers, stopped: plan.removed, warnings };
        Ok((up, resolved.shared.into_iter().map(assign).collect()))
    }

    /// There is no deadline: whoever has the turn may be waiting for a long task.
    fn await_turn(&self, store: &Store, observer: &mut dyn Observer) -> Result<Claim> {
        self.check_outside(&Jobs::read(self.location())?)?;
        observer.step(Step::Queued);
        while !observer.is_cancelled() {
            if let Some(turn) = store.claim_stack(&self.location().file, Duration::from_millis(50))? {
                return Ok(turn);
            }
        }
        Err(cancelled())
    }

    /// From inside, `up` could end itself, or wait for the `up` that waits for it.
    fn check_outside(&self, jobs: &Jobs) -> Result<()> {
        let refuse =
            |name| Error::usage(format!("this command is inside {name}, of the same stack; run it from outside"));
        jobs.enclosing().first().map_or(Ok(()), |outer| Err(refuse(name_of(outer))))
    }
}
