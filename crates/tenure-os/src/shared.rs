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

/// Another process's variables, each ended by a NUL. They hold secrets, so there is no way to print them all.
#[derive(Default)]
pub struct Environment(pub(crate) Vec<u8>);

impl Environment {
    fn entries(&self) -> impl Iterator<Item = &[u8]> {
        self.0.strip_suffix(b"\0").unwrap_or(&self.0).split(|&byte| byte == 0)
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.entries().find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
    }

    /// False if there are none, or if the process has written its title over them.
    pub fn is_whole(&self) -> bool {
        self.entries().all(|entry| entry.contains(&b'='))
    }
}

/// What a process is to the service manager.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    None,
    /// It is part of a service.
    Service,
    /// It is the unit's own program, or something that was started from it: the unit may be a terminal or an editor.
    Shared,
}

/// Who may be using a process, as far as its descriptors show.
#[derive(Debug, Default)]
pub struct Ties {
    /// One of its three standard streams is an open terminal.
    pub has_terminal: bool,
    /// It is connected to a display server.
    pub has_window: bool,
    /// Whether the other end is still open, if its stdin and stdout are both pipes or sockets.
    pub has_client: Option<bool>,
    /// The file that its stdout goes to.
    pub output: Option<std::path::PathBuf>,
}
