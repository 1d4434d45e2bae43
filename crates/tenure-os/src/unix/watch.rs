//! Noticing that a path has gone.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::os::Changes;

/// A path that is expected to go away.
pub struct PathWatch {
    path: PathBuf,
    /// A directory that was replaced by another has gone. A file that an editor saved over has not.
    directory: Option<Directory>,
    /// The directory, where its time of birth is of no use. While it is open, no other can get its inode number.
    held: Option<OwnedFd>,
    pub changes: Changes,
}

/// Its device, its inode, and its time of birth, since an inode number is used again.
type Directory = (u64, u64, Option<SystemTime>);

fn directory(path: &Path, is_held: bool) -> io::Result<Option<Directory>> {
    let found = std::fs::metadata(path)?;
    Ok(found.is_dir().then(|| (found.dev(), found.ino(), found.created().ok().filter(|_| !is_held))))
}

impl PathWatch {
    pub fn new(path: &Path) -> io::Result<Self> {
        let canonical = path.canonicalize()?;
        // `..` must not keep a directory in the path that the user was only passing through.
        let climbs = path.components().any(|part| part == std::path::Component::ParentDir);
        let path = if climbs { canonical.clone() } else { std::path::absolute(path)? };
        let changes = Changes::to_places(&[&path, &canonical]);
        let held = Changes::hold_if_reborn_by_writes(&path);
        Ok(Self { directory: directory(&path, held.is_some())?, held, path, changes })
    }

    /// False when in doubt: an I/O error is no reason to end a job.
    pub fn is_gone(&self) -> bool {
        match directory(&self.path, self.held.is_some()) {
            Ok(now) => now != self.directory,
            Err(error) => matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory),
        }
    }
}
