//! `down`. It uses only the jobs' records, so it works when the stack's file is broken or gone, and it runs no command.

use std::collections::BTreeSet;
use std::time::Duration;

use tenure_os::now;
use tenure_proto::answer::Stopped;
use tenure_proto::record::State;
use tenure_proto::{JobId, Result};
use tenure_store::{Record, Store};

use super::Search;
use super::file::StackFile;
use super::jobs::{Jobs, name_of};
use super::location::Location;
use crate::Progress;
use crate::ending::end_dependents_first;

/// For an `up` that is under way, and starts nothing that is to be stopped.
const PATIENCE: Duration = Duration::from_secs(10);

/// Stops the entries with these names and those that need them, or with no names the whole stack.
pub fn down(search: &Search, names: &[String], grace: Option<Duration>, progress: Progress<'_>) -> Result<Stopped> {
    let mut stopped = Stopped::default();
    let Some(location) = locate(search)? else {
        stopped.warnings.push(format!("{}, and no job was started from one", search.nothing_found()));
        stopped.warnings.extend(other_stacks(&Jobs::read(&search.candidates()?[0])?));
        return Ok(stopped);
    };
    check_names(&location, names)?;
    // Where nothing can be written, no `up` can be under way either.
    let store = Store::for_writing().ok();
    let (mut met, mut deadline, mut patience) = (BTreeSet::<JobId>::new(), now() + PATIENCE, Duration::ZERO);
    // An `up` keeps the turn while it waits for a job. Ending the job ends the wait.
    let jobs = loop {
        let turn = store.as_ref().map(|store| store.claim_stack(&location.file, patience));
        let jobs = Jobs::read(&location)?;
        let enclosing = jobs.enclosing();
        let chosen = jobs.own().filter(|record| is_chosen(record, names) && met.insert(record.job().clone()));
        let is_around = |record: &Record| enclosing.iter().any(|outer| outer.job() == record.job());
        let (skipped, chosen): (Vec<_>, Vec<_>) = chosen.cloned().partition(is_around);
        stopped.skipped.extend(skipped.iter().map(|record| record.job().clone()));
        if !chosen.is_empty() {
            stopped.add(end_dependents_first(chosen, grace, progress));
            deadline = now() + PATIENCE;
        }
        if !matches!(turn, Some(Ok(None))) || !enclosing.is_empty() {
            break jobs;
        }
        if now() >= deadline {
            stopped.doubt(format!(
                "an `up` of {} is still under way, and may start more; run `down` again",
                location.file
            ));
            break jobs;
        }
        patience = Duration::from_millis(50);
    };
    location.dismiss_failed(|record| is_chosen(record, names));
    if met.is_empty() && names.is_empty() {
        stopped.warnings.extend(other_stacks(&jobs));
    }
    for damage in jobs.doubtful() {
        stopped.doubt(format!("a job of the stack may be alive: {damage}"));
        stopped.skipped.extend(damage.job);
    }
    if let (_, Some(doubt)) = Store::survey()? {
        stopped.doubt(doubt.message);
    }
    Ok(stopped)
}

/// Whoever left out `-f`, or has just replaced a Procfile, would take "nothing to stop" for "nothing runs".
fn other_stacks(jobs: &Jobs) -> Vec<String> {
    let advise = |file| format!("the stack of {file} is still up; `tenure down -f {file}` stops it");
    jobs.other_stacks().into_iter().map(advise).collect()
}

/// Stops those of these jobs that have not ended, dependents first.
pub fn stop_started(records: &[Record], progress: Progress<'_>) -> Stopped {
    let fresh = records.iter().map(|record| record.reread().unwrap_or_else(|| record.clone()));
    end_dependents_first(fresh.filter(|record| record.state() != State::Ended).collect(), None, progress)
}

/// As `up` finds it, but a file that has gone still counts while it has jobs.
fn locate(search: &Search) -> Result<Option<Location>> {
    for place in search.candidates()? {
        if place.exists() {
            return Ok(Some(place));
        }
        let jobs = Jobs::read(&place)?;
        if jobs.own().next().is_some() || jobs.doubtful().iter().any(|damage| damage.header.is_some()) {
            return Ok(Some(place));
        }
    }
    Ok(None)
}

/// A slip is an error only if the file can tell that it is one.
fn check_names(location: &Location, names: &[String]) -> Result<()> {
    let Some(file) = names.first().and_then(|_| StackFile::read(location.clone()).ok()) else { return Ok(()) };
    let jobs = Jobs::read(location)?;
    names.iter().filter(|name| jobs.named(name).next().is_none()).try_for_each(|name| file.find(name).map(drop))
}

fn is_chosen(record: &Record, names: &[String]) -> bool {
    let needs = record.header.stack.iter().flat_map(|stack| &stack.needs);
    names.is_empty() || needs.chain([&name_of(record)]).any(|name| names.contains(name))
}
