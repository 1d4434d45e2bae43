//! `pause` and `resume`

use std::time::Duration;

use tenure_os::now;
use tenure_proto::answer::Paused;
use tenure_proto::record::{Request, State};
use tenure_proto::{Code, Error, Result};
use tenure_store::Record;

use super::Target;
use super::registry::Registry;
use super::request::ask;

const PATIENCE: Duration = Duration::from_secs(5);

/// The live jobs that the target means, less those that are nested in another of them and so go with it.
fn choose(target: &Target) -> Result<(Vec<Record>, Paused)> {
    let is_named = target.scope()?.is_none();
    let registry = Registry::read()?;
    let (mut records, skipped) = target.select(&registry)?;
    if let Some(ended) = records.iter().find(|record| is_named && !record.is_live()) {
        return Err(Error::new(Code::NotRunning, format!("job {} is not running", ended.job())));
    }
    let enclosing = registry.enclosing();
    if let Some(own) = records.iter().find(|record| enclosing.iter().any(|outer| outer.job() == record.job())) {
        return Err(Error::usage(format!("this command is inside job {}, and would be frozen with it", own.job())));
    }
    records.retain(|record| record.is_live() && (is_named || record.state() != State::Stopping));
    let jobs: Vec<_> = records.iter().map(|record| record.job().clone()).collect();
    let outer =
        |inner: &&Record| registry.records.iter().find(|record| Some(record.job()) == inner.header.parent_job.as_ref());
    records.retain(|record| {
        !std::iter::successors(outer(&record), outer).take(64).any(|above| jobs.contains(above.job()))
    });
    Ok((records, Paused { jobs, skipped }))
}

/// Freezes the jobs, and confirms it. If one cannot be frozen, those that were are resumed.
pub fn pause(target: &Target, end_after: Option<Duration>) -> Result<Paused> {
    let (records, paused) = choose(target)?;
    if let Some(shares) = records.iter().find(|record| !record.can("pause")) {
        let why = "it has no session of its own; use `start`, or `run --new-session`";
        return Err(Error::new(Code::Unsupported, format!("job {} cannot be paused: {why}", shares.job())));
    }
    let end_after_ms = end_after.map(|span| span.as_millis() as u64);
    for (index, record) in records.iter().enumerate() {
        let deadline = now() + PATIENCE;
        let frozen = loop {
            match ask(record, "pause", |ticket| Request::Pause { ticket, end_after_ms }) {
                // Someone was still running when the keeper came by.
                Err(error) if error.code == Code::Timeout && now() < deadline => {
                    std::thread::sleep(Duration::from_millis(2))
                }
                // With a short `--end-after`, it may be over already.
                Err(error) if error.code == Code::NotRunning => break Ok(()),
                frozen => break frozen,
            }
        };
        if let Err(error) = frozen {
            records[..=index]
                .iter()
                .filter(|record| record.state() != State::Paused)
                .for_each(|record| drop(thaw(record)));
            return Err(Error::new(error.code, format!("job {} could not be paused: {error}", record.job())));
        }
    }
    Ok(paused)
}

fn thaw(record: &Record) -> Result<()> {
    ask(record, "pause", |ticket| Request::Resume { ticket })
}

pub fn resume(target: &Target) -> Result<Paused> {
    let (records, resumed) = choose(target)?;
    let results: Vec<Result<()>> = records.iter().filter(|record| record.can("pause")).map(thaw).collect();
    results.into_iter().collect::<Result<()>>().map(|()| resumed)
}
