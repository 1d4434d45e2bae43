//! Cgroups and the signal fence, for the platforms that have neither. No `Cgroup` can be made.

use std::io;
use std::path::Path;

use tenure_proto::{Bounds, JobId, Limit, Moment, Pid, Usage};

use crate::{Gate, Poll, Process, Program, Stdio};

fn unsupported<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux has that"))
}

pub mod fence {
    pub fn probe() -> std::io::Result<()> {
        super::unsupported()
    }

    pub fn is_around() -> bool {
        false
    }
}

impl Program {
    pub fn spawn_confined(&'static self, _: &Stdio, _: bool) -> io::Result<Gate> {
        unsupported()
    }
}

pub struct Cgroup(std::convert::Infallible);

macro_rules! uncallable {
    ($(fn $name:ident($($argument:ty),*) -> $result:ty;)*) => {$(
        pub fn $name(&self $(, _: $argument)*) -> $result {
            match self.0 {}
        }
    )*};
}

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
        match self.0 {}
    }

    pub fn take_breach(&mut self) -> Option<Limit> {
        match self.0 {}
    }

    uncallable! {
        fn path() -> &Path;
        fn id() -> u64;
        fn check(&Bounds) -> io::Result<bool>;
        fn make(&JobId, Bounds) -> io::Result<Self>;
        fn child(&JobId) -> io::Result<Self>;
        fn unmake(&JobId, bool) -> ();
        fn admit(&Process) -> io::Result<()>;
        fn holds(Pid) -> io::Result<bool>;
        fn is_empty() -> bool;
        fn await_empty(Moment) -> bool;
        fn kill() -> io::Result<()>;
        fn freeze() -> io::Result<bool>;
        fn thaw() -> io::Result<()>;
        fn measure(&mut Usage) -> ();
        fn watch(&mut Poll) -> ();
    }
}
