//! What `up` has to do: the difference between the file and the jobs. It changes nothing.

use tenure_os::{me, procfs};
use tenure_proto::record::{Machine, State};
use tenure_proto::stack::{EntryKind, Membership};
use tenure_proto::{Code, Error, Result};
use tenure_store::Record;

use super::file::StackFile;
use super::jobs::{Jobs, name_of};
use super::resolve::Wanted;

pub enum Intent {
    /// It was not asked for, or is a task that nothing is waiting for.
    Leave,
    /// Its job is as it should be, though it may be paused or yet to get ready, or as a task yet to end.
    Keep(Box<Record>),
    Start,
    Restart,
}

pub struct Plan {
    /// One for each entry of the file.
    pub intents: Vec<Intent>,
    /// The jobs to end first, each with the reason.
    pub stops: Vec<(Record, &'static str)>,
    /// The names among those that the file no longer has.
    pub removed: Vec<String>,
    pub warnings: Vec<String>,
}

/// `named` are the entries that the caller named, and `selected` tells those that they or the whole stack need.
pub fn plan(file: &StackFile, wanted: &[Wanted], jobs: &Jobs, named: &[usize], selected: &[bool]) -> Result<Plan> {
    let mut plan = Plan { intents: Vec::new(), stops: Vec::new(), removed: Vec::new(), warnings: Vec::new() };
    let mut is_due: Vec<bool> = (0..wanted.len()).map(|index| named.contains(&index)).collect();
    let is_listener = |record: &&Record| record.status.listener.is_some() && record.is_live();
    let listeners = crate::describe(&jobs.own().filter(is_listener).cloned().collect::<Vec<_>>())?;
    let is_deaf = |record: &Record| listeners.iter().any(|job| job.job == *record.job() && job.lost_listener.is_some());

    // Backwards, so that a task comes after all that may need it.
    for (index, entry) in file.entries.iter().enumerate().rev() {
        let is_task = entry.kind == EntryKind::Task;
        if !selected[index] || (is_task && !is_due[index]) {
            // It was a service when that job began.
            let was_service = |job: &&Record| job.header.stack.as_ref().is_some_and(|was| was.kind != entry.kind);
            let former = jobs.named(entry.name()).filter(was_service).filter(|_| is_task && named.is_empty());
            plan.stops.extend(former.map(|record| (record.clone(), "it is now a task")));
            plan.intents.push(Intent::Leave);
            continue;
        }
        if let Some(holder) = jobs.stranger(entry.name()) {
            return Err(name_taken(file, holder));
        }
        let mut intent = Intent::Start;
        for record in jobs.named(entry.name()) {
            let fault = fault(record, &wanted[index].launch.membership, &jobs.registry.here);
            match fault.or(is_deaf(record).then_some("it no longer listens")) {
                None => intent = Intent::Keep(Box::new(record.clone())),
                Some(why) => {
                    plan.stops.push((record.clone(), why));
                    if matches!(intent, Intent::Start) {
                        intent = Intent::Restart;
                    }
                }
            }
        }
        if !matches!(intent, Intent::Keep(_)) {
            file.needs(index).for_each(|needed| is_due[needed] = true);
        }
        if let (Intent::Keep(record), false) = (&intent, is_task)
            && let Some(owner) = record.header.stack.as_ref().and_then(|stack| stack.owner)
            && !(record.is_from(&jobs.registry.here) && owner.pid == me::pid())
        {
            plan.warnings.push(format!("{} will end with process {}, which started it", entry.name(), owner.pid));
        } else if let (Intent::Keep(record), false) = (&intent, is_task)
            && let Some(outer) = crate::reuse::foreign_outer_job(record, &jobs.registry.here)
        {
            plan.warnings.push(format!("{} will end with {outer}", entry.name()));
        }
        plan.intents.push(intent);
    }
    plan.intents.reverse();

    for record in jobs.own().filter(|record| named.is_empty() && file.position(&name_of(record)).is_none()) {
        plan.stops.push((record.clone(), "the file no longer has it"));
        plan.removed.push(name_of(record));
    }
    Ok(plan)
}

/// Why a job cannot stay.
fn fault(record: &Record, wanted: &Membership, here: &Machine) -> Option<&'static str> {
    let has = record.header.stack.as_deref()?;
    let has_moved = |(name, port): (&String, &u16)| wanted.ports.get(name).is_some_and(|now| now != port);
    // Its keeper may not have noticed yet.
    let is_orphan = has.owner.filter(|_| record.is_from(here)).is_some_and(|owner| {
        let is_another = |stat: procfs::Stat| {
            !stat.is_alive() || !record.header.machine.is_same_process(owner, here, stat.identity())
        };
        procfs::stat(owner.pid).map_or_else(|error| procfs::is_gone(&error), is_another)
    });
    match record.state() {
        State::Crashed => Some("it has crashed"),
        _ if is_orphan => Some("its owner has gone"),
        _ if has.ports.iter().any(has_moved) => Some("a port has changed"),
        _ if has.digest != wanted.digest => Some("its entry in the file, or a variable that it gets, has changed"),
        // A task's end is waited for, whatever it is doing.
        _ if has.kind == EntryKind::Task => None,
        State::Backoff => Some("it has ended, and waits to be restarted"),
        State::Stopping => Some("it is ending"),
        _ => None,
    }
}

fn name_taken(file: &StackFile, holder: &Record) -> Error {
    let (name, job, workspace) = (name_of(holder), holder.job(), &file.location.workspace);
    let whose = match &holder.header.stack {
        Some(other) => format!("belongs to the stack {0}; `tenure down -f {0}` stops that", other.file),
        None => format!("is not part of this stack; `tenure stop {job}` ends it"),
    };
    Error::new(Code::NameTaken, format!("the name {name} is taken in {workspace} by job {job}, which {whose}"))
}
