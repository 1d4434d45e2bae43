//! What only Linux has: cgroups, PID namespaces, the signal fence, inotify, and a `/proc` entry that can be held open.

use std::io;
use std::path::{Path, PathBuf};

use tenure_proto::{Bounds, JobId, Limit, Moment, Pid, Usage};

use super::unsupported;
use crate::procfs::Stat;
use crate::{Gate, Poll, Process, Program, Stdio};

pub mod namespaces {
    pub fn share_boot_id() -> bool {
        true
    }

    pub fn is_outermost() -> bool {
        true
    }

    pub fn inner_inits() -> std::io::Result<Vec<u64>> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

/// Nothing is known, so a wrapper is told by its name alone.
pub mod habits {
    use tenure_proto::{Pid, Signal};

    use crate::procfs::Stat;
    pub use crate::shared::Disposition;

    pub fn disposition(_: &Stat, _: Signal) -> Option<Disposition> {
        None
    }

    pub fn program(_: &Stat) -> Option<std::path::PathBuf> {
        None
    }

    pub fn runs_package_script(_: &Stat) -> bool {
        false
    }

    pub fn has_executed(_: &Stat) -> bool {
        true
    }

    pub fn shares_input(_: Pid, _: Pid) -> bool {
        false
    }
}

pub mod deleted {
    use std::io;
    use std::path::Path;

    #[derive(Debug, Clone)]
    #[non_exhaustive]
    pub struct DeletedFile {
        pub name: String,
    }

    impl DeletedFile {
        pub fn open(&self, _: &Path, _: crate::Open) -> io::Result<std::fs::File> {
            super::unsupported()
        }
    }

    pub fn lasting_numbers() -> io::Result<crate::HeldNumbers> {
        super::unsupported()
    }

    pub fn open_paths(_: tenure_proto::Pid, _: &Path) -> io::Result<Vec<std::path::PathBuf>> {
        super::unsupported()
    }

    pub fn held_by(_: tenure_proto::Pid, _: &Path) -> io::Result<Vec<DeletedFile>> {
        super::unsupported()
    }
}

pub mod readers {
    /// The kernel does not say.
    pub fn is_awaited(_: crate::portable::BorrowedFd<'_>, _: &[crate::procfs::Stat]) -> bool {
        false
    }
}

/// Only a sandbox's own rules for Unix sockets keep its two sides apart.
pub mod confinement {
    use super::{Pid, io, unsupported};

    pub fn describe(_: Pid) -> io::Result<String> {
        Ok(String::new())
    }

    pub fn peer(_: impl crate::portable::AsFd) -> io::Result<Option<Pid>> {
        Ok(None)
    }

    pub fn environment(_: Pid) -> io::Result<Vec<u8>> {
        unsupported()
    }
}

pub mod fence {
    pub fn probe() -> std::io::Result<()> {
        super::unsupported()
    }

    pub fn is_around() -> bool {
        false
    }
}

pub mod user {
    use std::fs::File;

    use tenure_proto::{Code, Error, Result, Text};

    /// There `/dev/stdout` is a copy of the descriptor, and needs no permission.
    pub fn share_pipes(_: &crate::Stdio) {}

    never!(User {
        fn variables() -> [Text; 3];
        fn give(&File) -> std::io::Result<()>;
    });

    impl User {
        pub fn find(_: &Text) -> Result<Self> {
            Err(Error::new(Code::Unsupported, "--user is supported only on Linux"))
        }
    }
}

impl Program {
    pub fn spawn_confined(&'static self, _: &Stdio, _: bool, _: Option<&'static user::User>) -> io::Result<Gate> {
        unsupported()
    }
}

never!(Cgroup {
    fn path() -> &Path;
    fn id() -> u64;
    fn check(&Bounds) -> io::Result<bool>;
    fn make(&JobId, Bounds) -> io::Result<Self>;
    fn child(&JobId) -> io::Result<Self>;
    fn unmake(&JobId, bool);
    fn admit(&Process) -> io::Result<()>;
    fn holds(Pid) -> io::Result<bool>;
    fn is_empty() -> bool;
    fn await_empty(Moment) -> bool;
    fn kill() -> io::Result<()>;
    fn freeze() -> io::Result<bool>;
    fn thaw() -> io::Result<()>;
    fn measure(&mut Usage);
    fn watch(&mut Poll);
});

impl Cgroup {
    pub fn open(_: &Path) -> io::Result<Self> {
        unsupported()
    }

    pub fn own() -> io::Result<Self> {
        unsupported()
    }

    pub fn namespace() -> u64 {
        0
    }

    pub fn renew(&mut self) -> io::Result<()> {
        match *self {}
    }

    pub fn take_breach(&mut self) -> Option<Limit> {
        match *self {}
    }
}

never!(Notices {
    fn add(&Path) -> io::Result<()>;
    fn take(impl FnMut(Option<&str>));
});

impl Notices {
    pub fn new() -> io::Result<Self> {
        unsupported()
    }
}

never!(ProcEntry {
    fn stat() -> io::Result<Stat>;
    fn command_line(Option<&Stat>) -> io::Result<Vec<u8>>;
    fn uid() -> io::Result<u32>;
    fn exe(&Stat) -> io::Result<PathBuf>;
    fn sockets(&Stat) -> io::Result<Vec<u64>>;
});

impl ProcEntry {
    pub fn open(_: Pid) -> io::Result<Self> {
        unsupported()
    }
}

/// A stopped keeper with no guard waits for `tenure stop`.
pub mod self_continue {
    pub fn when_parent_dies(_: &crate::Signals) {}

    pub fn was_stopped() -> bool {
        false
    }

    #[derive(Default)]
    pub struct Timer(());

    impl Timer {
        pub fn set(&mut self, _: Option<tenure_proto::Moment>) {}
    }
}
