//! Waiting for a job, as a loop of looks that do not block.

use std::time::Duration;

use tenure::ops::{self, Record};
use tenure_proto::{Code, Leader, Report, Result};
use tokio::time::{Instant, sleep_until};

use super::connection::{Connection, Phase, shutting_down};
use super::watch::{Topic, Watch};

/// How far a job has come.
pub struct Sight {
    /// Once it has exited for good.
    pub leader: Option<Leader>,
    /// Once `tenure wait` would return.
    pub report: Option<Report>,
}

impl Sight {
    pub fn of(record: &Record) -> Result<Self> {
        match ops::wait(record, Some(Duration::ZERO)) {
            Ok(report) => Ok(Self { leader: report.leader, report: Some(report) }),
            Err(error) if error.code == Code::Timeout => {
                let status = record.reread().map(|record| record.status).filter(|status| status.exit.is_known());
                let leader = status.and_then(|status| Some(Leader { pid: status.leader?, exit: status.exit }));
                Ok(Self { leader, report: None })
            }
            Err(error) => Err(error),
        }
    }
}

/// The pauses between looks at one job.
pub struct Vigil<'a> {
    connection: &'a Connection,
    record: &'a Record,
    topic: Topic,
    deadline: Option<Instant>,
    /// Made only when the first look was not enough.
    watch: Option<Watch>,
    /// A job that the connection owns is seen to its end. Any other may go on for ever.
    last_phase: Phase,
    was_last_look: bool,
}

impl<'a> Vigil<'a> {
    pub fn new(connection: &'a Connection, record: &'a Record, topic: Topic, timeout: Option<Duration>) -> Self {
        let last_phase = if connection.owned.has(record.job()) { Phase::Emptied } else { Phase::Closing };
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        Self { connection, record, topic, deadline, watch: None, last_phase, was_last_look: false }
    }

    /// Returns when it is time to look again. False once the timeout has passed.
    pub async fn next(&mut self) -> Result<bool> {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Ok(false);
        }
        if self.was_last_look {
            return Err(shutting_down());
        }
        let Some(watch) = &mut self.watch else {
            self.watch = Some(self.connection.server.watcher.watch(self.record, self.topic));
            return Ok(true);
        };
        tokio::select! {
            biased;
            () = self.connection.reaches(self.last_phase) => self.was_last_look = true,
            () = watch.changed() => {}
            () = sleep_until(self.deadline.unwrap_or_else(Instant::now)), if self.deadline.is_some() => {}
        }
        Ok(true)
    }
}
