//! `gc`: recovering crashed jobs, and forgetting those that cannot be recovered.

use std::time::Duration;

use tenure_keeper::{limits, recovery};
use tenure_proto::answer::Stopped;
use tenure_proto::record::State;
use tenure_proto::{Code, Error, JobId, Result, Text};
use tenure_store::{Damage, Store};

use super::ending::{end_all, stays_listed};
use super::registry::Registry;

/// Recovers every crashed job, and prunes. Also gives how many finished jobs were forgotten.
pub fn gc(grace: Option<Duration>) -> Result<(Stopped, usize)> {
    let registry = Registry::read()?;
    let enclosing = registry.enclosing();
    let crashed = registry.records.iter().filter(|record| record.state() == State::Crashed).cloned();
    let (skipped, crashed): (Vec<_>, Vec<_>) =
        crashed.partition(|record| enclosing.iter().any(|outer| outer.job() == record.job()));
    let mut stopped = end_all(crashed.clone(), grace, true, &mut |_| {});
    // Nobody will ever find these members, and having said so, `gc` is the way to forget them.
    for record in crashed.iter().filter(|record| recovery::is_lost(record, &registry.here)) {
        if let Some(report) = stopped.jobs.iter().find(|report| report.job == *record.job() && !report.is_stopped()) {
            recovery::close(record, report);
            stopped.warnings.retain(|warning| *warning != stays_listed(record.job()));
        }
    }
    stopped.skipped = skipped.iter().map(|record| record.job().clone()).collect();
    stopped.warnings.extend(registry.warnings());
    let ended = registry.records.iter().filter(|record| record.state() == State::Ended);
    for record in ended.chain(&registry.stale).filter(|record| !record.held) {
        record.store.close(record.job(), None);
    }
    // Of jobs that crashed late, that an older tenure recovered, or whose keeper an outer job killed.
    let finished = registry.finished().unwrap_or_default();
    finished.iter().flatten().for_each(|record| limits::clear_away(record, &registry.here));
    Ok((stopped, registry.stores.iter().map(|store| store.prune(usize::MAX)).sum()))
}

/// Gives up a crashed job whose end cannot be proved, and signals nothing. Any member that lives runs on, unlisted.
pub fn forget(job: &Text) -> Result<Stopped> {
    let registry = Registry::read()?;
    if let Some(stopped) = forget_damaged(&registry, job)? {
        return Ok(stopped);
    }
    let mut records = registry.resolve(job, None)?;
    // A crashed job's name may have been taken again.
    if records.iter().any(|record| record.state() == State::Crashed) {
        records.retain(|record| record.state() == State::Crashed);
    }
    let mut stopped = Stopped::default();
    for record in records {
        let job = record.job();
        match record.state() {
            State::Crashed => {
                let seen = super::describe(std::slice::from_ref(&record))?.remove(0).processes;
                if let Some(one) = seen.first() {
                    let (count, name, pid) = (seen.len(), &one.name, one.pid);
                    stopped.warnings.push(format!("{count} of job {job}'s processes run on, such as {name} ({pid})"));
                }
                stopped.jobs.push(recovery::give_up(&record, &registry.here));
            }
            State::Ended => continue,
            _ => {
                let why = format!("job {job} was not forgotten: its keeper is alive; `tenure stop {job}` ends it");
                return Err(Error::new(Code::NotStopped, why));
            }
        }
        if record.reread().is_some_and(|record| record.state() == State::Crashed) {
            let home = Text::from(record.store.path());
            let why = format!("job {job} was not forgotten: cannot write to {home}; try from outside any sandbox");
            return Err(Error::new(Code::StateUnusable, why));
        }
    }
    stopped.outcome = stopped.jobs.iter().map(|report| report.outcome).max().unwrap_or_default();
    Ok(stopped)
}

/// `None` unless `job` is the id of a damaged record that nobody holds.
fn forget_damaged(registry: &Registry, job: &Text) -> Result<Option<Stopped>> {
    let Some(job) = job.as_os_str().to_str().and_then(|job| job.parse::<JobId>().ok()) else { return Ok(None) };
    let is_free = |store: &&Store| matches!(store.get(&job), Some(Err(Damage { held: false, .. })));
    let Some(store) = registry.stores.iter().find(is_free) else { return Ok(None) };
    store.discard(&job)?;
    let mut stopped = Stopped::default();
    stopped.doubt(format!("the damaged record of job {job} was deleted; any process that it had runs on"));
    Ok(Some(stopped))
}
