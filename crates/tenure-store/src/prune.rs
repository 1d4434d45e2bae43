//! Forgetting finished jobs.

use std::collections::{BTreeMap, BTreeSet};

use tenure_proto::JobId;

use crate::Store;
use crate::log::SEGMENTS;

const KEEP_JOBS: usize = 1000;
const KEEP_LOG_BYTES: u64 = 256 << 20;
const KEEP_MS: u64 = 7 * 24 * 3600 * 1000;
/// A draft or FIFO with no record is part of a start in progress, until it is this old.
const DRAFT_MS: u64 = 3600 * 1000;

impl Store {
    /// Deletes at most `most` finished jobs that are past the bounds, and what crashes left behind. Returns how many.
    pub fn prune(&self, most: usize) -> usize {
        let now = tenure_os::wall_ms();
        let list = |directory| self.dir.list(directory).unwrap_or_default();
        let age = |name: &str| self.dir.measure(name).map_or(0, |(_, written)| now.saturating_sub(written));
        // In this order, a job that starts or finishes meanwhile is seen at least once if its files are.
        let (fifos, logs, live, done) = (list("fifo"), list("logs"), list("live"), list("done"));

        let mut log_bytes = BTreeMap::<&str, u64>::new();
        for name in &logs {
            let size = self.dir.measure(&format!("logs/{name}")).map_or(0, |(size, _)| size);
            *log_bytes.entry(name.split('.').next().unwrap_or_default()).or_default() += size;
        }
        let mut finished: Vec<_> = done.iter().map(|name| (age(&format!("done/{name}")), name)).collect();
        finished.sort_unstable();
        let mut total = 0;
        let kept = finished.iter().take(KEEP_JOBS).take_while(|(age, name)| {
            // The job that has just finished keeps its log, however large it was allowed to be.
            let fits = total <= KEEP_LOG_BYTES;
            total += log_bytes.get(name.as_str()).unwrap_or(&0);
            fits && *age < KEEP_MS
        });
        let expired = finished[kept.count()..].iter().rev().filter_map(|(_, name)| name.parse::<JobId>().ok());

        let unfinished: BTreeSet<&str> = live.iter().map(String::as_str).collect();
        let mut pruned = 0;
        for job in expired.filter(|job| self.may_forget(job, &unfinished)).take(most) {
            for slot in (0..SEGMENTS).filter(|_| log_bytes.contains_key(job.as_str())) {
                let _ = self.dir.remove(&format!("logs/{job}.{slot}"));
            }
            pruned += usize::from(self.dir.remove(&format!("done/{job}")).is_ok());
        }

        let known: BTreeSet<&str> = live.iter().chain(&done).map(String::as_str).collect();
        let barriers = list("barriers");
        for (directory, names) in [("fifo", &fifos), ("logs", &logs), ("live", &live), ("barriers", &barriers)] {
            for name in names {
                let stem = name.split('.').next().unwrap_or_default();
                let loose = if directory == "barriers" { stem.is_empty() } else { !known.contains(stem) };
                let name = format!("{directory}/{name}");
                if loose && age(&name) > DRAFT_MS {
                    let _ = self.dir.remove(&name);
                }
            }
        }
        pruned
    }

    /// Recovery of an outer job needs the marks of everything that was nested in it, at any depth.
    fn may_forget(&self, job: &JobId, unfinished: &BTreeSet<&str>) -> bool {
        let Some(Ok(record)) = self.get(job) else { return false };
        let outer = |job: &JobId| self.get(job)?.ok()?.header.parent_job;
        let mut enclosing = std::iter::successors(record.header.parent_job, outer).take(64);
        !record.held && !enclosing.any(|outer| unfinished.contains(outer.as_str()))
    }
}
