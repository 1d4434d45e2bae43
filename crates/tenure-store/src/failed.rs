//! Named jobs that have failed, and that nobody has stopped since. Each has an empty file, `failed/ID`, so that a
//! listing can find them without reading the records of all finished jobs.

use tenure_os::Open;
use tenure_proto::JobId;

use crate::{Among, Record, Store};

impl Store {
    pub(crate) fn note_failure(&self, job: &JobId) {
        let _ = self.within("failed", |dir| dir.open(&format!("failed/{job}"), Open::New));
    }

    /// Their records, whether or not the name has been used again.
    pub fn failed_among(&self, among: Among<'_>) -> Vec<Record> {
        let names = self.dir.list_where("failed", among.filter()).unwrap_or_default();
        names.iter().filter_map(|name| self.get(&name.parse().ok()?)?.ok()).collect()
    }
}

impl Record {
    pub fn is_listed_as_failed(&self) -> bool {
        self.store.dir.measure(&format!("failed/{}", self.job())).is_ok()
    }

    /// If the job has failed, it is listed no longer.
    pub fn dismiss(&self) {
        if self.header.name.is_some() {
            let _ = self.store.dir.remove(&format!("failed/{}", self.job()));
        }
    }
}
