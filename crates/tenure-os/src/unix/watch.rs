//! Noticing that a path has gone.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::os::Changes;

/// A path that is expected to go away.
pub struct PathWatch {
    path: PathBuf,
    /// A directory that was replaced by another has gone. A file that an editor saved over has not.
    directory: Option<(u64, u64, Option<SystemTime>)>,
    pub changes: Changes,
}

fn directory(path: &Path) -> io::Result<Option<(u64, u64, Option<SystemTime>)>> {
    let found = std::fs::metadata(path)?;
    Ok(found.is_dir().then(|| (found.dev(), found.ino(), found.created().ok())))
}

impl PathWatch {
    pub fn new(path: &Path) -> io::Result<Self> {
        let canonical = path.canonicalize()?;
        // `..` must not keep a directory in the path that the user was only passing through.
        let climbs = path.components().any(|part| part == std::path::Component::ParentDir);
        let path = if climbs { canonical.clone() } else { std::path::absolute(path)? };
        let changes = Changes::to_places(&[&path, &canonical]);
        Ok(Self { directory: directory(&path)?, path, changes })
    }

    /// False when in doubt: an I/O error is no reason to end a job.
    pub fn is_gone(&self) -> bool {
        match directory(&self.path) {
            Ok(now) => now != self.directory,
            Err(error) => matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory),
        }
    }
}
