//! The jobs that a connection owns.
//!
//! Each is tied to the **lease**, a pipe whose write end only this server has. A job ends when that pipe closes, so the
//! jobs also end if the server is killed.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use tenure_ops::{self as ops, Record};
use tenure_os::fd;
use tenure_proto::{Context, JobId, Report, Result};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::connection::shutting_down;

/// Jobs that take longer than this to end are handed to a stop, which bounds the wait and recovers crashed ones.
const UNAIDED: Duration = Duration::from_millis(500);

pub struct Owned {
    read_end: Arc<File>,
    write_end: RefCell<Option<File>>,
    /// Each start in progress holds a receiver.
    starts: watch::Sender<()>,
    /// Those that have no report yet.
    jobs: watch::Sender<HashMap<JobId, Record>>,
    /// Those whose report does not say that they have ended: they crashed, or have survivors.
    doubtful: RefCell<Vec<Record>>,
}

/// For one start. Keep it until the job has been [added](Owned::add).
pub struct Lease {
    pub read_end: Arc<File>,
    _start: Option<watch::Receiver<()>>,
}

impl Owned {
    pub fn new() -> Result<Self> {
        let (read_end, write_end) = fd::pipe().system("cannot make a pipe")?;
        Ok(Self {
            read_end: Arc::new(read_end),
            write_end: RefCell::new(Some(write_end)),
            starts: watch::Sender::default(),
            jobs: watch::Sender::default(),
            doubtful: RefCell::default(),
        })
    }

    /// With `is_awaited`, the close waits for the start.
    pub fn lease(&self, is_awaited: bool) -> Result<Lease> {
        self.write_end.borrow().as_ref().ok_or_else(shutting_down)?;
        Ok(Lease { read_end: self.read_end.clone(), _start: is_awaited.then(|| self.starts.subscribe()) })
    }

    /// Only for a job that was started with the lease: the close stops whatever is here.
    pub fn add(&self, record: Record) {
        self.jobs.send_modify(|jobs| _ = jobs.insert(record.job().clone(), record));
    }

    /// Takes note of a job's report, if it is one of these.
    pub fn settle(&self, report: &Report) {
        self.jobs.send_if_modified(|jobs| {
            self.doubtful.borrow_mut().extend(jobs.remove(&report.job).filter(|_| !report.is_stopped()));
            jobs.is_empty()
        });
    }

    pub fn has(&self, job: &JobId) -> bool {
        self.jobs.borrow().contains_key(job)
    }

    /// Gives whether all were proved to have ended.
    pub async fn end_all(&self) -> bool {
        self.write_end.take();
        self.starts.closed().await;
        let _ = timeout(UNAIDED, self.jobs.subscribe().wait_for(HashMap::is_empty)).await;
        let fresh = |record: &Record| record.reread().unwrap_or_else(|| record.clone());
        let left: Vec<Record> = self.jobs.borrow().values().chain(&self.doubtful.take()).map(fresh).collect();
        left.is_empty() || spawn_blocking(|| ops::stop_records(left, None).success()).await.expect("a panic aborts")
    }
}
