//! The **mark**, by which a job's members are recognised: an inherited descriptor of `/dev/null`, whose file offset is
//! the job's number. A nested job's mark takes the next free descriptor.
//!
//! Linux uses `RLIMIT_RSS`, but on macOS that is the same as `RLIMIT_AS`, and no other process can read it. An
//! environment variable would be copied to unrelated processes, and is hidden for Apple's own programs.

use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};

use rustix::process::{Resource, getrlimit};
use tenure_proto::{Mark, Pid};

use super::{Process, kernel};

/// Above what shells and scripts use, and below the usual limit of 256.
const SLOTS: Range<RawFd> = 220..228;

pub(super) fn at(pid: Pid, number: RawFd) -> Option<Mark> {
    Mark::try_from(kernel::offset(pid, Some(number).filter(|number| SLOTS.contains(number))?)?).ok()
}

/// The outermost job's first.
pub(crate) fn all(pid: Pid) -> impl Iterator<Item = Mark> {
    SLOTS.filter_map(move |number| at(pid, number))
}

/// The mark of the job that this process is in.
pub fn own() -> Option<Mark> {
    all(crate::me::pid()).last()
}

/// Whether a child of this process could take a mark.
pub fn is_possible() -> bool {
    let has_room = getrlimit(Resource::Nofile).current.is_none_or(|limit| limit >= SLOTS.end as u64);
    has_room && !crate::fd::is_inherited(SLOTS.end - 1)
}

pub(super) fn take(mark: Mark) -> io::Result<()> {
    let mut marker = kernel::seekable_nothing()?;
    marker.seek(SeekFrom::Start(mark.value()))?;
    // SAFETY: it gives a new descriptor, which is left for the command.
    crate::check(unsafe { libc::fcntl(marker.as_raw_fd(), libc::F_DUPFD, SLOTS.start) }).map(drop)
}

/// Another process's descriptor cannot be closed, so the spared keep theirs. Recovery spares them by the same rules.
pub fn replace(_: &Process, _: Mark, _: Option<Mark>) {}
