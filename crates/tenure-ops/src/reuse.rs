//! Whether a job that is reused will end with someone other than the caller.

use tenure_keeper::{lineage, named};
use tenure_os::{me, procfs};
use tenure_proto::record::{Machine, State};
use tenure_proto::{Identity, JobId, Owner, Spec, Text};
use tenure_store::Record;

/// A warning for a start that found `job` running, if something that is not the caller's will end it.
pub fn reuse_warning(job: &JobId, spec: &Spec) -> Option<String> {
    let record = crate::find_job(&Text::from(job.as_str()), None).ok()?;
    let here = me::machine().ok()?;
    let whom = foreign_owner(&record, spec, &here).or_else(|| foreign_outer_job(&record, &here))?;
    Some(format!("job {job} was running already, and will end with {whom}"))
}

fn foreign_owner(record: &Record, spec: &Spec, here: &Machine) -> Option<String> {
    let owners = record.header.owners.as_deref()?;
    let ancestors = procfs::ancestors();
    let is_callers = |owner: &Identity| {
        record.is_from(here)
            && (spec.owner.contains(&Owner::Pid(owner.pid)) || ancestors.iter().any(|above| above.identity() == *owner))
    };
    // A `run` that has returned no longer ends with its caller.
    let caller = owners.caller.filter(|_| record.status.state != State::Kept);
    match owners.processes.iter().chain(&caller).find(|owner| !is_callers(owner)) {
        Some(owner) => Some(match procfs::stat(owner.pid).ok().filter(|stat| stat.identity() == *owner) {
            Some(stat) => format!("its owner, {} ({})", stat.name, owner.pid),
            None => format!("its owner, process {}", owner.pid),
        }),
        None => (owners.has_lease && owners.processes.is_empty()).then(|| "the program that started it".to_owned()),
    }
}

/// The innermost job that holds this one, will not spare it, and does not hold the caller too.
pub(crate) fn foreign_outer_job(record: &Record, here: &Machine) -> Option<String> {
    let outer = |inner: &Record| inner.store.get(inner.header.parent_job.as_ref()?)?.ok();
    let mut around: Vec<Record> = std::iter::successors(outer(record), outer).take(64).collect();
    // One that has ended has passed it on to the next.
    around.retain(|outer| outer.final_report().is_none());
    let shared = lineage::enclosing(&around, here);
    let can_be_spared = named::can_be_spared(record, &record.header.machine);
    let ends_it = around.iter().find(|outer| !(outer.header.policy.spares_named && can_be_spared))?;
    if shared.iter().any(|outer| outer.job() == ends_it.job()) {
        return None;
    }
    let header = &ends_it.header;
    let whose = match (&header.agent, &header.name) {
        (Some(agent), _) => format!(" of {}", Text::from(agent.name.as_str())),
        (None, Some(name)) => format!(" ({name})"),
        (None, None) => String::new(),
    };
    Some(format!("job {}{whose}, which it was started in", header.job))
}
