//! The timer for `--idle-timeout`. It runs in whichever process reads the job's output.

use std::time::Duration;

use tenure_os::now;
use tenure_proto::Moment;

#[derive(Debug, Default)]
pub struct IdleTimer {
    allowed: Option<Duration>,
    /// `None` while it is stopped.
    since: Option<Moment>,
}

impl IdleTimer {
    pub fn new(allowed: Option<Duration>) -> Self {
        Self { allowed, since: Some(now()) }
    }

    /// The job has written something, or could not have.
    pub fn reset(&mut self) {
        self.since = self.since.map(|_| now());
    }

    pub fn stop(&mut self) {
        self.since = None;
    }

    /// A timer that is running runs on.
    pub fn start(&mut self) {
        self.since.get_or_insert_with(now);
    }

    /// `is_excused` says that the job could not write now if it wanted to: it is paused, or its reader is slow.
    pub fn deadline(&self, is_excused: bool) -> Option<Moment> {
        Some(self.since? + self.allowed?).filter(|_| !is_excused)
    }

    /// True once, when the silence has lasted too long.
    pub fn take_overdue(&mut self, is_excused: bool) -> bool {
        self.deadline(is_excused).is_some_and(|deadline| now() >= deadline) && self.since.take().is_some()
    }
}
