//! Noticing changes in the file system: with inotify if it is available, and otherwise by polling.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::fs::{Mode, OFlags};

use crate::{Poll, Ready};

/// Wakes a [`Poll`] when something may have changed.
pub struct Changes {
    /// `None` once a watch could not be set.
    inotify: Option<OwnedFd>,
    interval: Duration,
}

impl Changes {
    fn new(interval: Duration) -> Self {
        Self { inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok(), interval }
    }

    fn add(&mut self, path: &Path, events: WatchFlags) {
        self.inotify.take_if(|fd| inotify::add_watch(&*fd, path, events | WatchFlags::MASK_ADD).is_err());
    }

    /// Writes to these files, or to the files in these directories.
    pub fn to_contents(paths: &[PathBuf]) -> Self {
        let mut changes = Self::new(Duration::from_millis(20));
        paths.iter().for_each(|path| changes.add(path, WatchFlags::MODIFY | WatchFlags::ATTRIB));
        changes
    }

    /// Whatever could take a path away, in any of its spellings.
    pub(crate) fn to_places(spellings: &[&Path]) -> Self {
        let mut changes = Self::new(Duration::from_millis(500));
        for spelling in spellings {
            for step in spelling.ancestors() {
                // A directory that is in use does not report its own deletion, so its parent is watched. Those further
                // up cannot be deleted first, only moved.
                match step.parent() {
                    Some(parent) if step == *spelling || step.is_symlink() => {
                        changes.add(parent, WatchFlags::DELETE | WatchFlags::MOVED_FROM | WatchFlags::MOVED_TO);
                    }
                    Some(_) => changes.add(step, WatchFlags::MOVE_SELF),
                    None => {}
                }
            }
        }
        changes
    }

    /// Opens a directory of an overlay, such as a container's root, where the first write below it gives it a new time of
    /// birth. No other is held open, since that keeps a file system from being unmounted.
    pub(crate) fn hold_if_reborn_by_writes(path: &Path) -> Option<OwnedFd> {
        let directory =
            rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok()?;
        (rustix::fs::fstatfs(&directory).ok()?.f_type as u32 == libc::OVERLAYFS_SUPER_MAGIC as u32).then_some(directory)
    }

    pub fn watch(&self, poll: &mut Poll) {
        match &self.inotify {
            Some(fd) => poll.readable(fd),
            None => poll.until(crate::now() + self.interval),
        };
    }

    /// Whether anything may have changed since the last call. Look after this, not before.
    pub fn take(&self, ready: &Ready) -> bool {
        let Some(fd) = &self.inotify else { return true };
        ready.may_have(fd) && rustix::io::read(fd, &mut [0; 4096]).is_ok()
    }

    pub fn is_exact(&self) -> bool {
        self.inotify.is_some()
    }
}
