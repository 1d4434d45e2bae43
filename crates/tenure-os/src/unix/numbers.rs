//! Lets a process announce a number to other processes, by holding a shared lock on that byte offset of a directory.
//!
//! Such locks take no disk space, cannot be deleted, and are released when their last holder exits. They block nobody:
//! a directory cannot be opened for writing, so no conflicting lock can exist.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use super::{Dir, Open, check};

/// One holder. A fork shares its numbers, as it does a `flock`. Numbers are below 2^63 - 1.
pub struct HeldNumbers(pub(crate) File);

impl HeldNumbers {
    pub fn on(directory: &Dir) -> io::Result<Self> {
        directory.open(".", Open::Read).map(Self)
    }

    pub fn hold(&self, number: u64) -> io::Result<()> {
        self.control(libc::F_OFD_SETLK, libc::F_RDLCK as _, number..number + 1).map(drop)
    }

    /// For every process that shares this holder.
    pub fn release(&self, number: u64) {
        let _ = self.control(libc::F_OFD_SETLK, libc::F_UNLCK as _, number..number + 1);
    }

    /// Some run of numbers within `range` that another holder has.
    pub fn find(&self, range: Range<u64>) -> io::Result<Option<Range<u64>>> {
        if range.is_empty() {
            return Ok(None);
        }
        let found = self.control(libc::F_OFD_GETLK, libc::F_WRLCK as _, range.clone())?;
        // No such lock can exist, so this is our own question, from a sandbox that only feigns an answer.
        if found.l_type == libc::F_WRLCK as libc::c_short {
            return Err(io::Error::from_raw_os_error(libc::ENOSYS));
        }
        let end = if found.l_len > 0 { found.l_start as u64 + found.l_len as u64 } else { u64::MAX };
        let run = range.start.max(found.l_start as u64)..range.end.min(end);
        Ok((found.l_type != libc::F_UNLCK as libc::c_short).then_some(if run.is_empty() { range } else { run }))
    }

    fn control(&self, command: libc::c_int, kind: libc::c_short, range: Range<u64>) -> io::Result<libc::flock> {
        // SAFETY: it holds only integers.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        lock.l_type = kind;
        lock.l_whence = libc::SEEK_SET as _;
        lock.l_start = range.start as _;
        lock.l_len = (range.end - range.start) as _;
        // SAFETY: the pointer is to a live `flock`, which is what these commands take.
        check(unsafe { libc::fcntl(self.0.as_raw_fd(), command, &raw mut lock) })?;
        Ok(lock)
    }
}
