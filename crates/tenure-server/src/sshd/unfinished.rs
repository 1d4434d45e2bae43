//! Jobs that have outlived their channel: they were kept, or were not proved to have ended.

use tenure_ops::{self as ops, Record};
use tenure_os::procfs::{self, Stat};
use tenure_proto::record::State;
use tenure_store::Store;

#[derive(Default)]
pub struct Unfinished {
    records: Vec<Record>,
    /// One had no record, so nothing can prove its end.
    has_lost_one: bool,
}

/// By id alone, so that it can never be another job that has this name.
fn find(job: &str) -> Option<Record> {
    let job = job.parse().ok()?;
    Store::for_reading().ok()?.iter().find_map(|store| store.get(&job)?.ok())
}

/// The newest sight of a job, unless it has ended.
fn still_open(record: Record) -> Option<Record> {
    let Some(fresh) = record.reread() else {
        // A finished job's record is pruned in time. A running one's may have been deleted.
        let keeper = record.status.keeper?;
        let is_keeper = |it: Stat| it.identity() == keeper && it.is_alive();
        let may_run = procfs::stat(keeper.pid).map_or_else(|error| !procfs::is_gone(&error), is_keeper);
        return (may_run || record.state() == State::Crashed).then_some(record);
    };
    fresh.final_report().is_none_or(|report| !report.is_stopped()).then_some(fresh)
}

impl Unfinished {
    pub fn add(&mut self, job: &str) {
        // Only when it would grow, so that a long list is not read again for each job.
        if self.records.len() == self.records.capacity() {
            self.records = self.records.drain(..).filter_map(still_open).collect();
            self.records.reserve(self.records.len());
        }
        let record = find(job);
        self.has_lost_one |= record.is_none();
        self.records.extend(record);
    }

    /// Gives whether all were proved to have ended.
    pub fn stop(self) -> bool {
        let left: Vec<_> = self.records.into_iter().filter_map(still_open).collect();
        (left.is_empty() || ops::stop_records(left, None).success()) && !self.has_lost_one
    }
}
