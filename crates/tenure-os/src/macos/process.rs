//! The only way to signal another process.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tenure_proto::{Identity, Pid, Signal};

use super::kernel::{self, Queue};
use super::{facts, own};
use crate::procfs::{self, Stat};
use crate::{check, children, me};

/// A process that cannot be mistaken for a later one with the same pid: its unique id is checked before each use.
///
/// Pinning does not say *which* process was pinned. Read what you need to know afterwards: if the process still
/// [`exists`](Self::exists), or takes a signal, then what you read was about it.
pub struct Process {
    pid: Pid,
    /// `None` for our own child, whose pid stays its own until we reap it.
    id: Option<u64>,
    /// Made when it is first asked for, and again after a fork, which no kqueue survives. With the pid of its maker.
    exit: Mutex<Option<(Pid, Box<dyn AsFd + Send>)>>,
}

impl Process {
    /// `None` unless the kernel confirms that this is our child. Drop it before you next reap.
    pub fn child(pid: Pid) -> Option<Self> {
        (pid > 1 && children::peek(libc::P_PID, pid).is_ok()).then(|| Self { pid, id: None, exit: Mutex::default() })
    }

    /// Fails with `NotFound` if there is no such process.
    pub fn pin(pid: Pid) -> io::Result<Self> {
        i32::try_from(pid).ok().filter(|&pid| pid > 0).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { pid, id: Some(facts::ids(pid)?.own), exit: Mutex::default() })
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Becomes readable when the process has exited. `None` also when there is no descriptor to spare.
    pub fn pidfd(&self) -> Option<BorrowedFd<'_>> {
        self.id?;
        let mut exit = self.exit.lock().unwrap_or_else(PoisonError::into_inner);
        if exit.as_ref().is_none_or(|(maker, _)| *maker != me::pid()) {
            *exit = Some((me::pid(), self.watch_exit().ok()?));
        }
        // SAFETY: in this process, it is not replaced until `self` is dropped.
        exit.as_ref().map(|(_, fd)| unsafe { BorrowedFd::borrow_raw(fd.as_fd().as_raw_fd()) })
    }

    fn watch_exit(&self) -> io::Result<Box<dyn AsFd + Send>> {
        let mut queue = Queue::new()?;
        match queue.watch_process(self.pid, false) {
            // Afterwards, so that it is this process that is being watched.
            Ok(()) if !self.has_exited() => Ok(Box::new(queue)),
            Err(error) if !procfs::is_gone(&error) => Err(error),
            // A pipe with no writer is always readable. So is `/dev/null`, but tokio's kqueue would refuse that.
            _ => Ok(Box::new(crate::fd::pipe()?.0)),
        }
    }

    /// A number that no other process of this boot has.
    pub fn inode(&self) -> io::Result<Option<u64>> {
        Ok(self.id)
    }

    /// Whether the pid is still this process's. A zombie exists.
    pub fn exists(&self) -> bool {
        self.id.is_none_or(|start_ticks| facts::is_still(Identity { pid: self.pid, start_ticks }))
    }

    pub fn has_exited(&self) -> bool {
        match facts::sighting(self.pid) {
            Ok(seen) => !seen.is_alive() || self.id.is_some_and(|id| id != seen.who.start_ticks),
            Err(error) => procfs::is_gone(&error),
        }
    }

    /// What the kernel says about this very process.
    pub fn stat(&self) -> io::Result<Stat> {
        let is_it = |stat: &Stat| self.id.is_none_or(|id| id == stat.start_ticks);
        Some(facts::stat(self.pid)?).filter(is_it).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    pub fn group(&self) -> Option<Pid> {
        // SAFETY: it only looks.
        check(unsafe { libc::getpgid(self.pid as i32) }).ok().map(|group| group as Pid)
    }

    pub fn session(&self) -> Option<Pid> {
        facts::session(self.pid)
    }

    pub fn send(&self, signal: Signal) -> io::Result<()> {
        let number = own::number_of(signal);
        if self.pid == 1 {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        if let Some(id) = self.id {
            let is_it = |ids: &super::Ids| ids.own == id;
            let ids = Some(facts::ids(self.pid)?).filter(is_it).ok_or(io::ErrorKind::NotFound)?;
            // Newer kernels check the version as they send. It fails also if the process has just called `exec`.
            if ids.version.is_some_and(|version| kernel::signal_version(self.pid, version, number)) {
                return Ok(());
            }
            self.exists().then_some(()).ok_or(io::ErrorKind::NotFound)?;
        }
        // SAFETY: the pid is above 1, and is an unreaped child's or was this process's a moment ago.
        check(unsafe { libc::kill(self.pid as i32, number) }).map(drop)
    }

    /// No signal carries a value here, so a nested keeper stops under its own grace.
    pub fn send_deadline(&self, _: Duration) -> io::Result<()> {
        self.send(Signal::TERM)
    }
}

impl std::fmt::Debug for Process {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Process").field("pid", &self.pid).field("id", &self.id).finish_non_exhaustive()
    }
}
