//! Waiting for a job, as a loop of checks that do not block.

use std::time::Duration;

use tenure_ops::{self as ops, Record};
use tenure_proto::answer::Waited;
use tenure_proto::{Awaited, Code, Result};
use tenure_store::Pin;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::connection::{Connection, Phase, shutting_down};
use super::watch::{Topic, Watch};

/// A record that was deleted gives no more notices.
const WHILE_DELETED: Duration = Duration::from_millis(100);

/// What a wait for the end, the exit or readiness would give now, if anything.
pub fn look(record: &Record, awaited: &Awaited) -> Result<Option<Waited>> {
    match ops::wait_for(record, awaited, Some(Duration::ZERO)) {
        Err(error) if error.code == Code::Timeout => Ok(None),
        waited => waited.map(Some),
    }
}

/// The pauses between looks at one job.
pub struct JobWaiter<'a> {
    connection: &'a Connection,
    record: &'a Record,
    topic: Topic,
    deadline: Option<Instant>,
    /// Made only when the first look was not enough.
    watch: Option<Watch>,
    /// A job that the connection owns is seen to its end. Any other may go on for ever.
    last_phase: Phase,
    was_last_look: bool,
    _pin: Pin,
}

impl<'a> JobWaiter<'a> {
    pub fn new(connection: &'a Connection, record: &'a Record, topic: Topic, timeout: Option<Duration>) -> Self {
        let last_phase = if connection.owned.has(record.job()) { Phase::Emptied } else { Phase::Closing };
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        Self { connection, record, topic, deadline, watch: None, last_phase, was_last_look: false, _pin: record.pin() }
    }

    /// As [`next`](Self::next), but after `pause` at the latest.
    pub async fn next_within(&mut self, pause: Duration) -> Result<bool> {
        timeout(pause, self.next()).await.unwrap_or(Ok(true))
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
            () = sleep(WHILE_DELETED), if !self.record.is_watchable() => {}
            () = sleep_until(self.deadline.unwrap_or_else(Instant::now)), if self.deadline.is_some() => {}
        }
        Ok(true)
    }
}
