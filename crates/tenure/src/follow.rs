//! Reading a job's log as it is written.

use std::fmt;
use std::time::Duration;

use tenure_ops::{self as ops, Follower, Record};
use tenure_os::now;

use crate::{Job, Logs, Result};

const PIECE_BYTES: usize = 1 << 20;
/// How long a leader's exit can go unnoticed while nothing is written.
const TICK: Duration = Duration::from_millis(25);

/// An iterator over a job's log as it is written, until the job has ended. Each item says how many bytes the log had
/// [dropped](Logs::dropped_bytes) before it.
///
/// ```
/// # tenure::helper_main();
/// let job = tenure::Command::new("sleep 600 & echo done").shell().leftovers(tenure::Leftovers::Keep).start()?;
/// let mut seen = Vec::new();
/// for logs in job.follow(0)?.until_exit() {
///     seen.extend(logs?.bytes());
/// }
/// assert_eq!(seen, b"done\n");
/// # Ok::<(), tenure::Error>(())
/// ```
#[must_use]
pub struct Follow {
    record: Record,
    cursor: u64,
    /// Kept between waits, for its watch on the log.
    follower: Follower,
    ends_at_exit: bool,
    until: Option<u64>,
    pub(crate) is_over: bool,
}

impl Job {
    /// Follows a [started](crate::Command::start) job's log from `cursor`. The first cursor is 0.
    pub fn follow(&self, cursor: u64) -> Result<Follow> {
        Ok(Follow::new(self.record()?, cursor))
    }
}

impl Follow {
    fn new(record: Record, cursor: u64) -> Self {
        let follower = Follower::new(record.clone(), cursor);
        Self { record, cursor, follower, ends_at_exit: false, until: None, is_over: false }
    }

    /// Ends once the leader has exited and all that it wrote has been given, though other processes may write on.
    pub fn until_exit(self) -> Self {
        Self { ends_at_exit: true, ..self }
    }

    /// Another at the same place.
    #[cfg(feature = "_tokio-without-pipes")]
    pub(crate) fn twin(&self) -> Self {
        Self { ends_at_exit: self.ends_at_exit, until: self.until, ..Self::new(self.record.clone(), self.cursor) }
    }

    /// What there is to tell, if anything. With `waits` it blocks for a while first.
    pub(crate) fn look(&mut self, waits: bool) -> Result<Option<Logs>> {
        if self.ends_at_exit && self.until.is_none() {
            self.until = ops::cursor_at_exit(&self.record).inspect_err(|_| self.is_over = true)?;
        }
        let output = match self.until {
            None if waits => self.follower.read_by(PIECE_BYTES, self.ends_at_exit.then(|| now() + TICK)),
            until => ops::read_until(&mut self.follower, PIECE_BYTES, until),
        };
        if waits && self.until.is_some() && !output.is_news() {
            std::thread::sleep(TICK);
        }
        (self.cursor, self.is_over) = (output.cursor, output.closed);
        Ok((!output.chunks.is_empty() || output.dropped_bytes > 0).then(|| Logs::new(output)))
    }
}

impl Iterator for Follow {
    type Item = Result<Logs>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.is_over {
            if let Some(news) = self.look(true).transpose() {
                return Some(news);
            }
        }
        None
    }
}

impl fmt::Debug for Follow {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Follow").field("job", self.record.job()).field("cursor", &self.cursor).finish_non_exhaustive()
    }
}
