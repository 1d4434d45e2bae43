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

/// The live jobs that a target means.
struct Choice {
    outermost: Vec<Record>,
    /// Those that are nested in another of them and so freeze with it, outer ones first.
    nested: Vec<Record>,
    is_named: bool,
    answer: Paused,
}

fn choose(target: &Target) -> Result<Choice> {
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
    // One that can be restarted may be stopping only to run again.
    records
        .retain(|record| record.is_live() && (is_named || record.state() != State::Stopping || record.can("restart")));
    let jobs: Vec<_> = records.iter().map(|record| record.job().clone()).collect();
    let outer =
        |inner: &&Record| registry.records.iter().find(|record| Some(record.job()) == inner.header.parent_job.as_ref());
    let depth = |record: &Record| {
        std::iter::successors(outer(&record), outer).take(64).filter(|above| jobs.contains(above.job())).count()
    };
    records.sort_by_cached_key(depth);
    let (outermost, nested) = records.into_iter().partition(|record| depth(record) == 0);
    Ok(Choice { outermost, nested, is_named, answer: Paused { jobs, skipped } })
}

/// Freezes the jobs, and confirms it. If one cannot be frozen, those that were are resumed.
pub fn pause(target: &Target, end_after: Option<Duration>) -> Result<Paused> {
    tenure_os::capabilities::PAUSE.require("pause")?;
    let Choice { outermost: records, is_named, mut answer, .. } = choose(target)?;
    if let Some(shares) = records.iter().find(|record| !record.can("pause")) {
        let why = "it has no session of its own; use `start`, `run --new-session` or `--contain cgroup`";
        return Err(Error::new(Code::Unsupported, format!("job {} cannot be paused: {why}", shares.job())));
    }
    let end_after_ms = end_after.map(|span| span.as_millis() as u64);
    for (index, record) in records.iter().enumerate() {
        match freeze(record, end_after_ms) {
            Ok(()) => {}
            Err(error) if error.code == Code::NotRunning && !is_named => answer.jobs.retain(|job| job != record.job()),
            Err(error) => {
                let frozen_here = records[..=index].iter().filter(|record| record.state() != State::Paused);
                frozen_here.for_each(|record| drop(thaw(record)));
                return Err(Error::new(error.code, format!("job {} could not be paused: {error}", record.job())));
            }
        }
    }
    Ok(answer)
}

fn freeze(record: &Record, end_after_ms: Option<u64>) -> Result<()> {
    let (deadline, mut has_begun) = (now() + PATIENCE, false);
    loop {
        match ask(record, "pause", |ticket| Request::Pause { ticket, end_after_ms }) {
            // Someone was still running when the keeper came by.
            Err(error) if error.code == Code::Timeout && now() < deadline => has_begun = true,
            // With a short `--end-after`, it may be over already.
            Err(error) if error.code == Code::NotRunning && has_begun && end_after_ms.is_some() => return Ok(()),
            frozen => return frozen,
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn thaw(record: &Record) -> Result<()> {
    ask(record, "pause", |ticket| Request::Resume { ticket })
}

pub fn resume(target: &Target) -> Result<Paused> {
    tenure_os::capabilities::PAUSE.require("resume")?;
    let Choice { outermost, nested, answer, .. } = choose(target)?;
    // A nested job that has a pause of its own stays frozen when the outer one goes on.
    let records = outermost.iter().chain(nested.iter().filter(|record| record.state() == State::Paused));
    let results: Vec<Result<()>> = records.filter(|record| record.can("pause")).map(thaw).collect();
    results.into_iter().collect::<Result<()>>().map(|()| answer)
}
