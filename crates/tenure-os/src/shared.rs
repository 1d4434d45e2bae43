//! The types that every platform's calls take and give.

use std::net::SocketAddr;
use std::ops::Range;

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

/// Another process's variables. They hold secrets, so there is no way to print them all.
#[derive(Default)]
pub struct Environment {
    bytes: Vec<u8>,
    /// Where each name is, and where its value ends. Many are looked up, in thousands of processes.
    index: Vec<(Range<usize>, usize)>,
    is_whole: bool,
}

impl Environment {
    /// From entries that are each ended by a NUL.
    #[cfg(unix)]
    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        let (mut index, mut start, mut is_whole) = (Vec::new(), 0, !bytes.is_empty());
        while start < bytes.len() {
            let entry =
                std::ffi::CStr::from_bytes_until_nul(&bytes[start..]).map_or(&bytes[start..], |it| it.to_bytes());
            match entry.iter().position(|&byte| byte == b'=') {
                Some(length) => index.push((start..start + length, start + entry.len())),
                None => is_whole = false,
            }
            start += entry.len() + 1;
        }
        Self { bytes, index, is_whole }
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        let is_it = |at: &Range<usize>| at.end - at.start == name.len() && self.bytes[at.clone()] == *name.as_bytes();
        self.index.iter().find(|(at, _)| is_it(at)).map(|(at, end)| &self.bytes[at.end + 1..*end])
    }

    /// False if there are none, or if the process has written its title over them.
    pub fn is_whole(&self) -> bool {
        self.is_whole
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
