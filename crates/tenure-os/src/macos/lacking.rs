//! What Linux has and macOS does not. Each of these says so, and its callers have another way or refuse.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tenure_proto::{Code, Contain, Error, Pid, Restart, Spec};

use crate::procfs::Stat;
use crate::{Poll, Ready};

/// Refuses a job that cannot be held as it asks.
pub fn check_spec(spec: &Spec, _is_background: bool) -> tenure_proto::Result<()> {
    let asks = [
        (spec.needs_cgroup(), "macOS has no cgroups; --max-memory and --max-pids work with --enforce poll"),
        (spec.contain == Some(Contain::Subreaper), "macOS has no subreaper, and tracks a job; leave out --contain"),
        (spec.fence_signals, "macOS cannot fence signals"),
        (
            spec.service.pty && spec.service.restart() != Restart::No,
            "macOS revokes a terminal when its command exits, so --pty cannot go with --restart",
        ),
    ];
    asks.into_iter().find(|(is_asked, _)| *is_asked).map_or(Ok(()), |(_, why)| Err(Error::new(Code::Unsupported, why)))
}

/// Wakes a [`Poll`] when it is time to look at some files again.
pub struct Changes(Duration);

impl Changes {
    pub fn to_contents(_: &[PathBuf]) -> Self {
        Self(Duration::from_millis(20))
    }

    pub(crate) fn to_places(_: &[&Path]) -> Self {
        Self(Duration::from_millis(500))
    }

    pub fn watch(&self, poll: &mut Poll) {
        poll.until(crate::now() + self.0);
    }

    pub fn take(&self, _: &Ready) -> bool {
        true
    }

    pub fn is_exact(&self) -> bool {
        false
    }
}

/// A kqueue needs a descriptor for each file that it watches.
pub enum Notices {}

impl Notices {
    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn add(&self, _: &Path) -> io::Result<()> {
        match *self {}
    }

    pub fn take(&self, _: impl FnMut(Option<&str>)) {
        match *self {}
    }
}

/// Nothing can be held open on a process.
pub enum ProcEntry {}

impl ProcEntry {
    pub fn open(_: Pid) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn stat(&self) -> io::Result<Stat> {
        match *self {}
    }

    pub fn command_line(&self, _: Option<&Stat>) -> io::Result<Vec<u8>> {
        match *self {}
    }

    pub fn uid(&self) -> io::Result<u32> {
        match *self {}
    }

    pub fn exe(&self, _: &Stat) -> io::Result<PathBuf> {
        match *self {}
    }

    pub fn sockets(&self, _: &Stat) -> io::Result<Vec<u64>> {
        match *self {}
    }
}

/// Only root can read the details of other users' processes.
pub fn hides_processes() -> bool {
    crate::me::uid() != 0
}

pub mod child_list {
    use super::{Pid, io};

    /// The kernel keeps no list that would hold orphans.
    pub enum List {}

    impl List {
        pub fn open() -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub fn read(&self) -> io::Result<Vec<Pid>> {
            match *self {}
        }

        pub fn kill_all_on_abort(&self) {
            match *self {}
        }
    }
}
