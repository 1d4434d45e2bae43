//! Writing a new job's record to the state directory, unless its name is taken or a stop in progress would include it.

use std::time::Duration;

use tenure_proto::record::{Header, Scope, State};
use tenure_proto::{Code, Error, JobId, Result, Text};
use tenure_store::{Among, Claim, Record, Recorder, Store, name_key};

use crate::lineage;

pub fn admit(store: &Store, header: &mut Header) -> Result<Recorder> {
    if header.parent_job.is_none() {
        header.parent_job = parent_job(store, header);
    }
    let recorder = {
        let _claim = header.name.as_ref().map(|name| claim_name(store, header, name)).transpose()?;
        store.record(header)?
    };
    // Only now, with the record there for a stop to find.
    match store.barriers().and_then(|barriers| pass_barriers(store, barriers, header)) {
        Ok(()) => Ok(recorder),
        Err(error) => {
            recorder.withdraw();
            Err(error)
        }
    }
}

/// For a job that goes on with no record. A directory that cannot be written may still show a namesake or a barrier.
pub fn admit_unrecorded(header: &Header) -> Result<()> {
    for store in Store::for_reading().unwrap_or_default() {
        if header.name.is_some() {
            check_name(&neighbours(&store, header).unwrap_or_default(), header)?;
        }
        pass_barriers(&store, store.barriers().unwrap_or_default(), header)?;
    }
    Ok(())
}

fn unfinished(store: &Store) -> Result<Vec<Record>> {
    Ok(store.unfinished()?.into_iter().flatten().collect())
}

/// The unfinished jobs that may be in this one's workspace.
fn neighbours(store: &Store, header: &Header) -> Result<Vec<Record>> {
    Ok(store.unfinished_among(Among::workspace(&header.workspace))?.into_iter().flatten().collect())
}

fn parent_job(store: &Store, header: &Header) -> Option<JobId> {
    // The mark follows descent, so a record that has ours saves reading every ancestor and every record.
    let hint = std::env::var("TENURE_JOB").ok().and_then(|job| store.get(&job.parse().ok()?)?.ok());
    if let Some(record) =
        hint.filter(|record| record.header.mark.is_some_and(|mark| Some(mark) == tenure_os::mark::own()))
    {
        return Some(record.header.job);
    }
    lineage::is_under_keeper().then_some(())?;
    lineage::enclosing(&unfinished(store).ok()?, &header.machine).first().map(|record| record.job().clone())
}

fn claim_name(store: &Store, header: &Header, name: &Text) -> Result<Claim> {
    let claim = store.claim("naming", name_key(&header.workspace, name), Duration::from_secs(10))?;
    // Also without the claim: in a long queue for one name, the first has taken it.
    check_name(&neighbours(store, header)?, header)?;
    claim.ok_or_else(|| {
        Error::new(Code::Timeout, format!("another tenure is still starting a job named {name}; try again"))
    })
}

fn check_name(records: &[Record], header: &Header) -> Result<()> {
    let same = |record: &Record| record.header.name == header.name && record.header.workspace == header.workspace;
    match (records.iter().find(|record| record.is_live() && same(record)), &header.name) {
        (Some(holder), Some(name)) => Err(Error::new(
            Code::NameTaken,
            format!(
                "the name {name} is taken in {} by job {}; stop it, choose another, or give `start` --if-running",
                header.workspace,
                holder.job()
            ),
        )),
        _ => Ok(()),
    }
}

fn pass_barriers(store: &Store, mut barriers: Vec<Scope>, header: &Header) -> Result<()> {
    barriers.retain(|scope| scope.covers(header) && !header.cleanup);
    if barriers.is_empty() {
        return Ok(());
    }
    // A job inside one that the same stop is ending, or inside the stop's own work, is over before the barrier falls.
    let records = unfinished(store)?;
    let enclosing = lineage::enclosing(&records, &header.machine);
    let admits = |scope: &Scope| {
        let is_ending = |outer: &Record| outer.status.state == State::Stopping && scope.covers(&outer.header);
        enclosing.iter().any(|outer| outer.held && (outer.header.cleanup || is_ending(outer)))
    };
    if barriers.iter().all(admits) {
        return Ok(());
    }
    let message =
        format!("not started: the jobs of {} are being stopped; try again when that is done", header.workspace);
    Err(Error::new(Code::Stopping, message))
}
