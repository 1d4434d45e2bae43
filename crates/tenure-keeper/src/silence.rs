//! The clock of `--idle-timeout`, for whoever sees the job's output.

use std::time::Duration;

use tenure_os::now;
use tenure_proto::Moment;

#[derive(Debug, Default)]
pub struct Silence {
    allowed: Option<Duration>,
    since: Moment,
}

impl Silence {
    pub fn new(allowed: Option<Duration>) -> Self {
        Self { allowed, since: now() }
    }

    pub fn restart(&mut self) {
        self.since = now();
    }

    /// `is_excused` says that the job could not write now if it wanted to: it is paused, or its reader is slow.
    pub fn deadline(&self, is_excused: bool) -> Option<Moment> {
        self.allowed.filter(|_| !is_excused).map(|allowed| self.since + allowed)
    }

    /// True once, when it has lasted too long.
    pub fn take_overdue(&mut self, is_excused: bool) -> bool {
        self.deadline(is_excused).is_some_and(|deadline| now() >= deadline) && self.allowed.take().is_some()
    }
}
