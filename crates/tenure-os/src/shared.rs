//! The types that every platform's calls take and give.

use std::net::SocketAddr;

use tenure_proto::{Exit, Pid, Signal};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Exited(Exit),
    Stopped(Signal),
    Continued,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reaped {
    Child(Pid, Change),
    /// There are children, and nothing new about them.
    Nothing,
    /// `ECHILD`, which proves that a subreaper has no descendants at all. On Windows, an empty Job Object and no task.
    Childless,
}

/// What a process has arranged for a signal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Disposition {
    Default,
    Ignored,
    Caught,
    /// With no handler, as a program has it that reads its signals.
    Blocked,
}

#[derive(Debug, Clone, Copy)]
pub enum Open {
    Read,
    /// Make a new file to append to. Fails if there is one.
    New,
    /// Append to a file that is there.
    Append,
    /// A file that is only ever locked, made if need be.
    Lock,
    /// A FIFO's reading end, which never sees end of file.
    Listen,
    /// A FIFO's writing end. Fails with `NotFound` if nobody listens.
    Call,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listener {
    pub address: SocketAddr,
    /// Tells one socket from another. On Windows it stands for the address together with the process that bound it.
    pub inode: u64,
    /// Known to take no IPv4 connections. `/proc` does not say, and Windows lists a socket once for each family.
    pub is_v6_only: bool,
}
