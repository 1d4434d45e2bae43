//! The helper's process, and the events that `tenure run` writes to `--events`.

use std::fs::File;
use std::io::Read;
use std::process::{Child, ExitStatus};
use std::time::Duration;

use tenure_os::Process;
use tenure_os::portable::{AsFd, without_blocking};
use tenure_proto::{Code, Error, Event, Exit, JobId, Pid, Report, Signal};

use super::{Name, WaitSet, Watched};

/// How often a helper is looked at where there are no pidfds.
const TICK: Duration = Duration::from_millis(10);

/// A child of the host. The host may reap every child itself, or ignore SIGCHLD, so the pid alone is not trusted.
pub struct Helper {
    child: Child,
    pinned: Option<Process>,
    /// Once it is gone: its status, unless someone else took that.
    end: Option<Option<ExitStatus>>,
}

impl Helper {
    pub fn new(child: Child) -> Self {
        Self { pinned: Process::pin(child.id()).ok(), child, end: None }
    }

    /// Reaps it, if it has exited.
    pub fn has_exited(&mut self) -> bool {
        if self.end.is_none() {
            self.end = match &self.pinned {
                Some(pinned) if !pinned.has_exited() => None,
                Some(pinned) if !pinned.exists() => Some(None),
                _ => self.child.try_wait().map_or(Some(None), |status| status.map(Some)),
            };
            self.pinned.take_if(|_| self.end.is_some());
        }
        self.end.is_some()
    }

    pub fn is_reaped(&self) -> bool {
        self.end.is_some()
    }

    pub fn status(&self) -> Option<ExitStatus> {
        self.end.flatten()
    }

    /// Blocks until it has exited.
    pub fn reap(&mut self) {
        while !self.has_exited() {
            self.wait_set().wait(None);
        }
    }

    /// Asks it to stop its job.
    pub fn terminate(&self) {
        let unpinned = (self.pinned.is_none() && self.end.is_none()).then(|| Process::child(self.child.id())).flatten();
        if let Some(process) = self.pinned.as_ref().or(unpinned.as_ref()) {
            let _ = process.send(Signal::TERM).and_then(|()| process.send(Signal::CONT));
        }
    }
}

impl Watched for Helper {
    fn wait_set(&self) -> WaitSet<'_> {
        let fds = Vec::from_iter(self.pinned.as_ref().and_then(Process::pidfd));
        WaitSet { at_most: (fds.is_empty() && self.end.is_none()).then_some(TICK), fds }
    }
}

pub struct Front {
    pub helper: Helper,
    /// Until its end, or its last event. It does not block.
    events: Option<File>,
    partial: Vec<u8>,
    pub started: Option<(JobId, Pid)>,
    pub failure: Option<Error>,
    pub exit: Exit,
    pub report: Option<Report>,
}

impl Front {
    pub fn new(helper: Helper, events: File) -> Self {
        let (events, exit) = (Some(events), Exit::default());
        Self { helper, events, partial: Vec::new(), started: None, failure: None, exit, report: None }
    }

    /// Takes in whatever has happened.
    pub fn advance(&mut self) -> &mut Self {
        // The helper first, so that the events include its last.
        self.helper.has_exited();
        let Some(events) = &self.events else { return self };
        let read = without_blocking(events).read_to_end(&mut self.partial);
        self.events.take_if(|_| !read.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock));
        let whole = self.partial.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let lines: Vec<u8> = self.partial.drain(..whole).collect();
        // A newer helper may have events that we do not know.
        for event in lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
            match event {
                Event::Started { job, pid, .. } => self.started = Some((job, pid)),
                Event::Failed { error, .. } => self.failure = Some(error),
                Event::Exited { leader, .. } => self.exit = leader.exit,
                Event::Ended { report, .. } => self.report = Some(*report),
            }
        }
        // A keeper that stays may write again, and a child that the host forked may hold the pipe for ever.
        self.events.take_if(|_| self.report.is_some());
        self
    }

    /// For one that has not said `started`, and has exited or run out of time.
    pub fn why_not_started(&mut self, name: &Name) -> Error {
        match self.failure.take() {
            Some(error) => name.explain(error),
            None if self.helper.is_reaped() => name.mute(self.helper.status(), b""),
            None => Error::new(Code::Timeout, format!("the helper {name} did not answer")),
        }
    }

    /// Whether there is nothing more to learn from it. A keeper whose front was killed still reports.
    pub fn is_over(&self) -> bool {
        self.helper.is_reaped() && self.events.is_none()
    }
}

impl Watched for Front {
    fn wait_set(&self) -> WaitSet<'_> {
        let mut wait_set = self.helper.wait_set();
        wait_set.fds.extend(self.events.as_ref().map(AsFd::as_fd));
        wait_set
    }
}
