//! The only way to signal another process.

use std::io;
use std::os::windows::io::{BorrowedHandle, OwnedHandle};
use std::sync::Arc;
use std::time::Duration;

use tenure_proto::{Pid, Signal};
use windows_sys::Win32::System::Threading::PROCESS_TERMINATE;

use super::handle::{AsFd, is_signalled, raw};
use super::job::Job;
use super::signals::{Origin, request_stop};
use super::task::{OWN, Task};
use super::{children, procfs};

/// A process that cannot be mistaken for a later one: its pid is not reused while a handle to it is open.
#[derive(Debug)]
pub struct Process {
    pid: Pid,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    Member(OwnedHandle, Arc<Job>),
    Task(Arc<Task>),
    /// It can be watched, and asked to stop if it is tenure. It is never terminated.
    Other(OwnedHandle),
}

impl Process {
    /// `None` unless this is a task of this thread, or the kernel confirms that it is in this thread's job.
    pub fn child(pid: Pid) -> Option<Self> {
        if let Some(task) = OWN.with_borrow(|own| own.tasks.iter().find(|task| task.number == pid).cloned()) {
            return Some(Self { pid, kind: Kind::Task(task) });
        }
        // One that may not be terminated by itself still goes with the job.
        let (job, process) =
            (children::job()?, procfs::open(pid, PROCESS_TERMINATE).or_else(|_| procfs::open(pid, 0)).ok()?);
        job.view.has(raw(&process)).then(|| Self { pid, kind: Kind::Member(process, job) })
    }

    /// Fails with `NotFound` if there is no such process.
    pub fn pin(pid: Pid) -> io::Result<Self> {
        Ok(Self { pid, kind: Kind::Other(procfs::open(pid, 0)?) })
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Becomes readable when the process has exited.
    pub fn pidfd(&self) -> Option<BorrowedHandle<'_>> {
        match &self.kind {
            Kind::Member(process, _) | Kind::Other(process) => Some(process.as_fd()),
            Kind::Task(_) => None,
        }
    }

    pub fn inode(&self) -> io::Result<Option<u64>> {
        Ok(None)
    }

    /// Whether the pid is still this process's.
    pub fn exists(&self) -> bool {
        true
    }

    pub fn has_exited(&self) -> bool {
        match &self.kind {
            Kind::Member(process, _) | Kind::Other(process) => is_signalled(process, 0),
            Kind::Task(task) => task.exit.get().is_some(),
        }
    }

    pub fn stat(&self) -> io::Result<procfs::Stat> {
        procfs::stat(self.pid)
    }

    /// A member is never in the caller's.
    pub fn group(&self) -> Option<Pid> {
        None
    }

    pub fn session(&self) -> Option<Pid> {
        Some(procfs::session())
    }

    pub fn send(&self, signal: Signal) -> io::Result<()> {
        let request = || request_stop(self.stat()?.identity());
        match (&self.kind, signal) {
            (Kind::Member(process, job), Signal::KILL) => job.kill(process),
            // A nested tenure may have a console or a group of its own. To one that is asked twice, it is one stop.
            (Kind::Member(_, job), Signal::TERM | Signal::INT) => {
                let asked = job.ask(self.pid, signal);
                if asked.is_ok() && self.pid == job.leader().pid { asked } else { request().or(asked) }
            }
            (Kind::Other(_), Signal::TERM) => request(),
            // A thread cannot be killed. Its work has deadlines of its own.
            (Kind::Task(task), Signal::TERM) => {
                task.signals.push(signal, Origin::Process(0));
                Ok(())
            }
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// The time that is left cannot be told.
    pub fn send_deadline(&self, _: Duration) -> io::Result<()> {
        self.send(Signal::TERM)
    }
}
