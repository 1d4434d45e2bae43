//! A project's stack: the services and tasks of its `tenure.toml` or `Procfile`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use tenure_ops::Record;
use tenure_ops::stack::{self as ops, Caller, Observer, Search, Step};
use tenure_os::portable::AsFd;
use tenure_os::{fd, me};
use tenure_proto::answer::Stopped;
use tenure_proto::stack::{EntryKind, StackUp};
use tenure_proto::{Context, Pid};

use crate::hold::in_background;
use crate::report::os_string;
use crate::workspace::not_stopped;
use crate::{EntryAction, Report, Result};

/// The services and tasks in a worktree's `tenure.toml` or `Procfile`, as `tenure up` finds them. Making one reads no
/// file, and starts nothing.
///
/// ```
/// # tenure::helper_main();
/// # let project = tempfile::tempdir()?;
/// std::fs::write(project.path().join("Procfile"), "web: exec sleep 600")?;
/// let stack = tenure::Stack::at(&project);
/// let up = stack.up()?;
/// assert_eq!(stack.env()?["WEB_PORT"], *up.ports["web"].to_string());
/// assert_eq!(stack.down()?.len(), 1);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Stack {
    search: Search,
    caller: Caller,
    names: Vec<String>,
    outlives_host: bool,
}

/// A stack that is up. What this `up` started ends when it is dropped or the host dies, unless it is to outlive the host.
#[must_use = "dropping it stops what was started"]
pub struct Up {
    /// The services, and the tasks that ran. Each comes after those that it needs.
    pub entries: Vec<StackEntry>,
    /// Every port of the stack, by the name that it has in the file.
    pub ports: BTreeMap<String, u16>,
    /// The entries that were stopped because the file no longer has them.
    pub stopped: Vec<String>,
    /// Such as that a port had to move.
    pub warnings: Vec<String>,
    started: Started,
}

/// A service that is ready, or a task that has run.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackEntry {
    /// Its name in the file, and that of its job.
    pub name: String,
    /// Whether it is a task.
    pub is_task: bool,
    /// What `up` did about it.
    pub action: EntryAction,
    /// The id of its job.
    pub job: String,
    /// Its `$PORT`.
    pub port: Option<u16>,
    /// `http://localhost:N` for a service with such a check, else `localhost:N` or `unix:PATH`.
    pub address: Option<String>,
}

/// The jobs that one `up` began.
struct Started {
    records: Vec<Record>,
    /// The write end. Without it, the jobs stay.
    lease: Option<File>,
    host: Pid,
}

struct Watcher<'a> {
    started: Started,
    is_cancelled: &'a AtomicBool,
}

impl Observer for Watcher<'_> {
    fn step(&mut self, step: Step<'_>) {
        if let Step::Began(record) = step {
            self.started.records.push(record.clone());
        }
    }

    fn is_cancelled(&mut self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }
}

impl Stack {
    /// The stack whose file is in this directory, or above it in the same worktree.
    pub fn at(directory: impl AsRef<Path>) -> Self {
        let search = Search { directory: Some(directory.as_ref().into()), file: None };
        Self { search, caller: Caller::default(), names: Vec::new(), outlives_host: false }
    }

    /// Uses this file instead of searching for one. A relative path starts at the directory.
    pub fn file(mut self, file: impl AsRef<Path>) -> Self {
        self.search.file = Some(file.as_ref().into());
        self
    }

    /// Limits [`up`](Self::up) to these entries and what they need, and [`down`](Self::down) to them and what needs them.
    pub fn only(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.names = names.into_iter().map(Into::into).collect();
        self
    }

    /// Sets a variable as if the host had it. It overrides `.env`, and the stack's file overrides it.
    pub fn with_env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.caller.env.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Whether what [`up`](Self::up) starts stays until it is stopped, as on the command line.
    pub fn outlive_host(self, outlives_host: bool) -> Self {
        Self { outlives_host, ..self }
    }

    /// Starts what is missing, restarts what has changed, and returns when all is ready.
    ///
    /// An entry that fails gives [`Code::NotReady`](crate::Code::NotReady), with its name and its last lines.
    pub fn up(&self) -> Result<Up> {
        self.up_unless(&AtomicBool::new(false))
    }

    pub(crate) fn up_unless(&self, is_cancelled: &AtomicBool) -> Result<Up> {
        let stack = ops::Stack::open(&self.search, self.caller.clone(), &self.names)?;
        let (read_end, lease) = (!self.outlives_host).then(fd::pipe).transpose().system("cannot make a pipe")?.unzip();
        let mut watcher = Watcher { started: Started { records: Vec::new(), lease, host: me::pid() }, is_cancelled };
        let outcome = stack.up(read_end.as_ref().map(AsFd::as_fd), &mut watcher);
        let mut started = watcher.started;
        if outcome.is_err() && !self.outlives_host {
            // Here and not in the background, so that the next try finds none of them.
            started.stop();
        }
        let (StackUp { entries, ports, stopped, warnings, .. }, _) = outcome?;
        let entries = entries.into_iter().map(|entry| StackEntry {
            name: entry.name,
            is_task: entry.kind == EntryKind::Task,
            action: entry.action,
            job: entry.job.to_string(),
            port: entry.port,
            address: entry.address,
        });
        Ok(Up { entries: entries.collect(), ports, stopped, warnings, started })
    }

    /// Stops the stack's jobs, dependents first, whoever started them. It works when the file is broken or gone.
    ///
    /// It fails with [`Code::NotStopped`](crate::Code::NotStopped) unless all are known to have ended.
    pub fn down(&self) -> Result<Vec<Report>> {
        reports(ops::down(&self.search, &self.names, None, &mut |_| {})?)
    }

    /// The variables of `.env`, of the ports and of `[env]`. It starts nothing.
    pub fn env(&self) -> Result<BTreeMap<String, OsString>> {
        let found = ops::env(&self.search, self.caller.clone())?;
        Ok(found.env.into_iter().map(|(name, value)| (name, os_string(&value))).collect())
    }
}

fn reports(stopped: Stopped) -> Result<Vec<Report>> {
    if !stopped.success() {
        return Err(not_stopped("the stack", stopped).into());
    }
    Ok(stopped.jobs.into_iter().map(Report::new).collect())
}

impl Up {
    /// Stops what this `up` started, dependents first, and waits for that. What was running before goes on.
    pub fn stop(mut self) -> Result<Vec<Report>> {
        reports(self.started.stop())
    }
}

impl fmt::Debug for Up {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Up").field("entries", &self.entries).field("ports", &self.ports).finish_non_exhaustive()
    }
}

impl Started {
    fn stop(&mut self) -> Stopped {
        ops::stop_started(&std::mem::take(&mut self.records), &mut |_| {})
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        // A copy in a child that the host forked must not end them.
        if let Some(lease) = self.lease.take().filter(|_| self.host == me::pid() && !self.records.is_empty()) {
            let records = std::mem::take(&mut self.records);
            in_background(move || {
                ops::stop_started(&records, &mut |_| {});
                drop(lease);
            });
        }
    }
}
