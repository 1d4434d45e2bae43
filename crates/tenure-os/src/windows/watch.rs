//! Noticing changes in the file system, by polling. A watch would hold the directory open, which would prevent its
//! deletion.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Poll, Ready, now};

/// Wakes a [`Poll`] when it is time for another look.
pub struct Changes(Duration);

impl Changes {
    pub fn to_contents(_: &[PathBuf]) -> Self {
        Self(Duration::from_millis(50))
    }

    pub fn watch(&self, poll: &mut Poll) {
        poll.until(now() + self.0);
    }

    /// Whether anything may have changed.
    pub fn take(&self, _: &Ready) -> bool {
        true
    }

    pub fn is_exact(&self) -> bool {
        false
    }
}

/// A path that is expected to go away.
pub struct PathWatch {
    path: PathBuf,
    pub changes: Changes,
}

impl PathWatch {
    pub fn new(path: &Path) -> io::Result<Self> {
        path.metadata()?;
        Ok(Self { path: std::path::absolute(path)?, changes: Changes(Duration::from_millis(500)) })
    }

    /// False when in doubt: an I/O error is no reason to end a job.
    pub fn is_gone(&self) -> bool {
        matches!(self.path.try_exists(), Ok(false))
    }
}
