//! Forgetting finished jobs.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use tenure_os::{me, procfs, random};
use tenure_proto::{JobId, Outcome};

use crate::log::SEGMENTS;
use crate::{Record, Store};

const KEEP_JOBS: usize = 1000;
const KEEP_LOG_BYTES: u64 = 256 << 20;
const KEEP_MS: u64 = 7 * 24 * 3600 * 1000;
/// However little they are worth, so that whoever ran one can still ask how it ended.
const KEEP_NEWEST: usize = 100;
/// A draft or FIFO with no record is part of a start in progress, until it is this old.
const DRAFT_MS: u64 = 3600 * 1000;
/// One job in this many prunes as it ends, so that the others pay nothing.
const PRUNE_ONE_IN: u64 = 256;
/// A job also does so once for this much log, on average.
const PRUNE_PER_LOG_BYTES: u64 = 8 << 20;

/// What is kept first comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    LastOfItsName,
    Newest,
    NamedOrLogged,
    Plain,
}

struct Finished {
    job: JobId,
    age_ms: u64,
    /// `None` if it has no log.
    log_bytes: Option<u64>,
    worth: Worth,
}

impl Store {
    /// For a job that has just finished. `has_log` is false if it cannot have one.
    pub fn prune_now_and_then(&self, job: &JobId, has_log: bool) {
        let sizes =
            (0..SEGMENTS).map_while(|slot| has_log.then(|| self.dir.measure(&format!("logs/{job}.{slot}")).ok())?);
        let weight = PRUNE_PER_LOG_BYTES / PRUNE_ONE_IN + sizes.map(|(size, _)| size).sum::<u64>();
        if random() % PRUNE_PER_LOG_BYTES < weight {
            self.prune(4 * PRUNE_ONE_IN as usize);
        }
    }

    /// Deletes at most `most` finished jobs that are past the bounds, and what crashes left behind. Returns how many.
    pub fn prune(&self, most: usize) -> usize {
        let now = tenure_os::wall_ms();
        let list = |directory| self.dir.list(directory).unwrap_or_default();
        let age = |name: &str| self.dir.measure(name).map_or(0, |(_, written)| now.saturating_sub(written));
        // In this order, a job that starts or finishes meanwhile is seen at least once if its files are.
        let (fifos, logs, live, done) = (list("fifo"), list("logs"), list("live"), list("done"));

        let mut log_bytes = BTreeMap::<&str, u64>::new();
        let retired: BTreeSet<&str> = done.iter().map(String::as_str).collect();
        for name in logs.iter().filter(|name| retired.contains(stem(name))) {
            *log_bytes.entry(stem(name)).or_default() += self.dir.measure(&format!("logs/{name}")).map_or(0, |it| it.0);
        }
        let describe = |name: &String| {
            let (age_ms, log_bytes) = (age(&format!("done/{name}")), log_bytes.get(name.as_str()).copied());
            Some(Finished { job: name.parse().ok()?, age_ms, log_bytes, worth: Worth::Plain })
        };
        let mut finished: Vec<Finished> = done.iter().filter_map(describe).collect();
        self.weigh(&mut finished);

        let (is_pinned, needed) = (self.pinned(), OnceCell::new());
        let mut pruned = 0;
        for Finished { job, log_bytes, .. } in past_the_bounds(finished) {
            if pruned == most {
                break;
            }
            let Some(Ok(record)) = self.load("done", job.as_str()) else { continue };
            if record.held || is_pinned(&job) {
                continue;
            }
            for slot in (0..SEGMENTS).filter(|_| log_bytes.is_some()) {
                let _ = self.dir.remove(&format!("logs/{job}.{slot}"));
            }
            if !may_have_left_members(&record) || !needed.get_or_init(|| self.needed_by_recovery()).contains(&job) {
                record.dismiss();
                pruned += usize::from(self.dir.remove(&format!("done/{job}")).is_ok());
            }
        }

        let known: BTreeSet<&str> = live.iter().chain(&done).map(String::as_str).collect();
        let (barriers, drafts) =
            (list("barriers"), done.iter().filter(|name| stem(name).is_empty()).cloned().collect());
        let places = [("fifo", &fifos), ("logs", &logs), ("live", &live), ("done", &drafts), ("barriers", &barriers)];
        for (directory, names) in places.into_iter().chain([("failed", &list("failed"))]) {
            for name in names {
                let loose = if directory == "barriers" { stem(name).is_empty() } else { !known.contains(stem(name)) };
                // A job whose record was deleted may still be running.
                let is_in_use = || stem(name).parse().is_ok_and(|job| self.get(&job).is_some());
                if loose && age(&format!("{directory}/{name}")) > DRAFT_MS && !is_in_use() {
                    let _ = self.dir.remove(&format!("{directory}/{name}"));
                }
            }
        }
        pruned
    }

    /// Sorts them, newest first, and says what each is worth. Only the records that may have a name are read.
    fn weigh(&self, finished: &mut [Finished]) {
        finished.sort_unstable_by_key(|one| one.age_ms);
        let mut last_runs = BTreeMap::new();
        for (index, one) in finished.iter_mut().enumerate() {
            let record = one.job.may_be_named().then(|| self.load("done", one.job.as_str())?.ok()).flatten();
            let named = record.map(|record| record.header).filter(|header| header.name.is_some());
            one.worth = match index {
                ..KEEP_NEWEST => Worth::Newest,
                _ if named.is_some() || one.log_bytes.is_some() => Worth::NamedOrLogged,
                _ => Worth::Plain,
            };
            if let Some(header) = named {
                // The one that the name finds.
                let last = last_runs.entry((header.workspace, header.name)).or_insert((header.created_ms, index));
                *last = if header.created_ms > last.0 { (header.created_ms, index) } else { *last };
            }
        }
        for (_, index) in last_runs.into_values() {
            finished[index].worth = Worth::LastOfItsName;
        }
    }

    /// The finished jobs that the recovery of an outer job would need: those whose mark some process still carries, and
    /// those that link one of these, or an unfinished job, to the outer one.
    fn needed_by_recovery(&self) -> BTreeSet<JobId> {
        let records = [self.unfinished(), self.finished()].into_iter().flatten().flatten().flatten();
        let all: BTreeMap<JobId, Record> = records.map(|record| (record.job().clone(), record)).collect();
        let carried = procfs::scan().map(|table| table.values().filter_map(|stat| stat.mark).collect::<BTreeSet<_>>());
        let here = me::machine();
        let may_have_members = |record: &&Record| match (&carried, &here) {
            _ if !record.retired => true,
            _ if !may_have_left_members(record) => false,
            (Ok(carried), Ok(here)) if record.is_from(here) => {
                record.header.mark.is_some_and(|it| carried.contains(&it))
            }
            _ => true,
        };
        let mut needed = BTreeSet::new();
        for record in all.values().filter(may_have_members) {
            let outer = |inner: &&Record| all.get(inner.header.parent_job.as_ref()?);
            let chain: Vec<&Record> = std::iter::successors(Some(record), outer).take(all.len()).collect();
            let outermost = chain.iter().rposition(|link| !link.retired).unwrap_or(0);
            needed.extend(chain[..outermost].iter().map(|link| link.job().clone()));
        }
        needed
    }
}

fn stem(name: &str) -> &str {
    name.split('.').next().unwrap_or_default()
}

/// Whether a nested job may have passed processes on to its outer job.
fn may_have_left_members(record: &Record) -> bool {
    record.header.parent_job.is_some() && record.final_report().is_none_or(|report| report.outcome != Outcome::Empty)
}

/// Takes them newest first, and gives those to forget, the least wanted first.
fn past_the_bounds(mut finished: Vec<Finished>) -> Vec<Finished> {
    // The job that has just finished keeps its log, however large it was allowed to be.
    let newest_log = finished.iter().find(|one| one.log_bytes.is_some()).map(|one| one.job.clone());
    let newest = finished.first().map(|one| one.job.clone());
    finished.sort_by_key(|one| one.worth);
    let (mut jobs, mut total) = (0, 0);
    finished.retain(|one| {
        let has_room = jobs < KEEP_JOBS && (one.log_bytes.is_none() || total <= KEEP_LOG_BYTES);
        let is_kept = one.age_ms < KEEP_MS && (has_room || [&newest, &newest_log].contains(&&Some(one.job.clone())));
        if is_kept {
            jobs += 1;
            total += one.log_bytes.unwrap_or(0);
        }
        !is_kept
    });
    finished.reverse();
    finished
}
