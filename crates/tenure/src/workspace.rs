//! The blocking `Workspace`.

use std::ffi::OsStr;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use tenure_ops::{self as ops, Barriers, Target};
use tenure_os::me;
use tenure_proto::answer::{Paused, Stopped};
use tenure_proto::record::Scope;
use tenure_proto::{Code, Error, JobId, Pid, Text};
use tenure_store::Store;

use crate::hold::Hold;
use crate::{Command, Job, JobInfo, Report, Result};

/// A set of jobs that can be listed, paused and stopped as one.
///
/// This is only its name: making one touches nothing, and dropping one ends nothing. Any process of the same user that
/// knows the name has the same workspace, as does `tenure -w NAME`.
///
/// ```
/// # tenure::helper_main();
/// let workspace = tenure::Workspace::new();
/// workspace.command("sleep").arg("600").name("server").spawn()?.detach();
/// assert_eq!(workspace.jobs()?.len(), 1);
///
/// let barrier = workspace.stop()?;
/// // It is empty now, and stays so for as long as the barrier stands.
/// assert_eq!(workspace.command("true").spawn().unwrap_err().code(), tenure::Code::Stopping);
/// drop(barrier);
/// assert!(workspace.command("true").status()?.success());
/// # Ok::<(), tenure::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Workspace(tenure_proto::Workspace);

/// What a successful stop of a workspace returns. Until it is dropped, or this process dies, no job can start there.
pub struct Barrier {
    reports: Vec<Report>,
    raised: (Barriers, Option<tenure_store::Barrier>),
    host: Pid,
}

impl Workspace {
    /// A workspace with a new, unique name.
    pub fn new() -> Self {
        let [one, two] = [(); 2].map(|()| JobId::from_random(tenure_os::random()));
        Self::named(format!("ws-{one}{two}")).expect("ids are plain words")
    }

    /// The workspace with this name, which is how a host that has restarted finds its jobs again.
    pub fn named(name: impl AsRef<OsStr>) -> Result<Self> {
        let name = Text::from(name.as_ref());
        let refuse = || Error::usage(format!("'{name}' cannot name a workspace; for a directory, use Workspace::at"));
        Ok(Self(tenure_proto::Workspace::named(&name).filter(|_| !name.is_empty()).ok_or_else(refuse)?))
    }

    /// The workspace that is known by this directory, which need not exist. This does not set its jobs' working
    /// directory: use [`Command::current_dir`] for that.
    pub fn at(directory: impl AsRef<Path>) -> Result<Self> {
        if directory.as_ref().as_os_str().is_empty() {
            return Err(Error::usage("the directory's path is empty").into());
        }
        Ok(Self(tenure_proto::Workspace::at(ops::workspace::canonical(directory.as_ref())?)))
    }

    /// Its name, or the canonical path of its directory.
    pub fn name(&self) -> &OsStr {
        self.0.as_text().as_os_str()
    }

    /// A command whose jobs will be in this workspace.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        Command { plan: Command::new(program).plan.within(self) }
    }

    /// [`Command::spawn`], in this workspace.
    pub fn spawn(&self, command: &Command) -> Result<Job> {
        Command { plan: command.plan.within(self) }.spawn()
    }

    /// Its jobs that have not ended, oldest first, whoever started them.
    pub fn jobs(&self) -> Result<Vec<JobInfo>> {
        match ops::list(Some(self.0.as_text()), &[], false) {
            Err(Error { code: Code::NoSuchWorkspace, .. }) => Ok(Vec::new()),
            listing => Ok(listing?.jobs.into_iter().map(JobInfo::new).collect()),
        }
    }

    /// A handle to the job with this name or id. Dropping the handle does not end the job. If no live job has the name,
    /// this finds the last that had it.
    pub fn job(&self, name: impl AsRef<OsStr>) -> Result<Job> {
        let record = ops::find_job(&name.as_ref().into(), Some(self.0.as_text()))?;
        Ok(Job::new(Hold::on(record.job().clone())))
    }

    /// Freezes every process of its jobs, and confirms it. If one job cannot be frozen, all are resumed. A job that
    /// starts later is not paused.
    pub fn pause(&self) -> Result<()> {
        self.for_all(|target| ops::pause(target, None))
    }

    /// As [`pause`](Self::pause), and the jobs are stopped unless they are resumed in this time.
    pub fn pause_and_stop_after(&self, time: Duration) -> Result<()> {
        self.for_all(|target| ops::pause(target, Some(crate::plan::span(time).0)))
    }

    /// Lets its paused jobs go on.
    pub fn resume(&self) -> Result<()> {
        self.for_all(ops::resume)
    }

    fn for_all(&self, act: impl FnOnce(&Target) -> Result<Paused, Error>) -> Result<()> {
        let done = match act(&Target::Workspace(self.0.as_text().clone())) {
            Err(Error { code: Code::NoSuchWorkspace, .. }) => return Ok(()),
            done => done?,
        };
        let skipped = |job| Error::usage(format!("job {job} was left as it is, since this process is inside it"));
        done.skipped.first().map_or(Ok(()), |job| Err(skipped(job).into()))
    }

    /// Ends all its jobs at once, each with its own grace. New jobs are refused until the [`Barrier`] is dropped.
    ///
    /// It fails with [`Code::NotStopped`] unless all are known to have ended, so after `?` their files are safe to
    /// delete. A job that this process is inside is never stopped, so that also gives this error.
    pub fn stop(&self) -> Result<Barrier> {
        self.stop_by(None)
    }

    /// As [`stop`](Self::stop), with this grace in place of each job's own. Zero goes straight to KILL.
    pub fn stop_within(&self, grace: Duration) -> Result<Barrier> {
        self.stop_by(Some(crate::plan::span(grace).0))
    }

    fn stop_by(&self, grace: Option<Duration>) -> Result<Barrier> {
        // On the command line, a workspace that never had a job may be a slip. Here it is empty, and needs a barrier too.
        let stop = || match ops::stop(&Target::Workspace(self.0.as_text().clone()), grace, &mut |_| {}) {
            Err(Error { code: Code::NoSuchWorkspace, .. }) => Ok(None),
            stopped => stopped.map(Some),
        };
        let (stopped, own) = match stop()? {
            Some(stopped) => (stopped, None),
            None => {
                let own = Store::for_writing()?.raise(&Scope::Workspace(self.0.clone()))?;
                (stop()?.unwrap_or_default(), Some(own))
            }
        };
        let (mut stopped, raised) = stopped;
        raised.insist(&mut stopped);
        if !stopped.success() {
            return Err(not_stopped(&self.0, stopped).into());
        }
        let reports = stopped.jobs.into_iter().map(Report::new).collect();
        Ok(Barrier { reports, raised: (raised, own), host: me::pid() })
    }
}

pub(crate) fn not_stopped(whose: impl fmt::Display, stopped: Stopped) -> Error {
    let failed = stopped.jobs.iter().filter(|report| !report.is_stopped());
    let failed = failed.map(|report| format!("job {}: {}", report.job, report.outcome));
    let skipped = stopped.skipped.iter().map(|job| format!("job {job}: skipped, since this process is inside it"));
    let causes: Vec<String> = failed.chain(skipped).chain(stopped.warnings).take(10).collect();
    let message = format!("the jobs of {whose} were not proved to have ended ({})", causes.join("; "));
    Error::new(Code::NotStopped, message)
}

impl Default for Workspace {
    fn default() -> Self {
        Self::new()
    }
}

impl Barrier {
    /// A report for each job that the stop ended.
    pub fn reports(&self) -> &[Report] {
        &self.reports
    }
}

impl Drop for Barrier {
    fn drop(&mut self) {
        // A copy in a child that the host forked must not take it down while the host relies on it.
        if self.host != me::pid() {
            std::mem::forget(std::mem::take(&mut self.raised));
        }
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Barrier").field("reports", &self.reports).finish_non_exhaustive()
    }
}
