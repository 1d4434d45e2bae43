use std::fmt;
use std::process::ExitStatus;
use std::time::Duration;

#[cfg(feature = "tokio")]
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use super::{unblock, watch};
use crate::hold::{self, Hold};
use crate::{JobInfo, Logs, Probe, Probed, Report, Result, Signal};

/// How often a log is looked at while it is waited for.
pub(super) const TICK: Duration = Duration::from_millis(25);

/// As [`crate::Job`].
pub struct Job {
    /// The command's standard input, if it is piped.
    #[cfg(feature = "tokio")]
    pub stdin: Option<ChildStdin>,
    /// The command's standard output, if it is piped.
    #[cfg(feature = "tokio")]
    pub stdout: Option<ChildStdout>,
    /// The command's standard error, if it is piped.
    #[cfg(feature = "tokio")]
    pub stderr: Option<ChildStderr>,
    pub(super) hold: Hold,
}

impl Job {
    pub(super) fn new(hold: Hold) -> Self {
        #[cfg(feature = "tokio")]
        return Self { stdin: None, stdout: None, stderr: None, hold };
        #[cfg(not(feature = "tokio"))]
        Self { hold }
    }

    /// As [`crate::Job::find`].
    pub fn find(id: &str) -> Result<Self> {
        Ok(Self::new(crate::Job::find(id)?.hold))
    }

    /// As [`crate::Job::id`].
    pub fn id(&self) -> &str {
        self.hold.id.as_str()
    }

    /// As [`crate::Job::pid`].
    pub fn pid(&self) -> Option<u32> {
        self.hold.leader()
    }

    /// As [`crate::Job::info`].
    pub async fn info(&self) -> Result<JobInfo> {
        self.blocking(crate::Job::info).await
    }

    /// As [`crate::Job::wait`]. Take `stdin` first if it is to stay open.
    pub async fn wait(&mut self) -> Result<ExitStatus> {
        #[cfg(feature = "tokio")]
        self.stdin.take();
        self.wait_for_exit().await
    }

    /// As [`crate::Job::wait_for_exit`].
    pub async fn wait_for_exit(&mut self) -> Result<ExitStatus> {
        watch(&mut self.hold, Hold::look_for_exit).await
    }

    /// As [`crate::Job::try_wait`].
    pub fn try_wait(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.hold.look_for_exit()?)
    }

    /// As [`crate::Job::finish`].
    pub async fn finish(&mut self) -> Result<Report> {
        #[cfg(feature = "tokio")]
        self.stdin.take();
        self.wait_for_end().await
    }

    /// As [`crate::Job::wait_for_end`].
    pub async fn wait_for_end(&mut self) -> Result<Report> {
        Ok(Report::new(watch(&mut self.hold, Hold::look_for_end).await?))
    }

    /// As [`crate::Job::stop`].
    pub async fn stop(&mut self) -> Result<Report> {
        self.stop_by(None).await
    }

    /// As [`crate::Job::stop_within`].
    pub async fn stop_within(&mut self, grace: Duration) -> Result<Report> {
        self.stop_by(Some(grace)).await
    }

    async fn stop_by(&mut self, grace: Option<Duration>) -> Result<Report> {
        if self.hold.last_word().is_none() {
            let id = self.hold.id.clone();
            let report = unblock(move || Ok(hold::stop(&id, grace)?)).await?;
            let patience = self.hold.stopped(report).unwrap_or(Duration::MAX);
            tokio::time::timeout(patience, watch(&mut self.hold, Hold::look_for_end)).await.ok().transpose()?;
        }
        Ok(Report::new(self.hold.verdict()?))
    }

    /// As [`crate::Job::signal`].
    pub async fn signal(&self, signal: Signal) -> Result<()> {
        self.blocking(move |job| job.signal(signal)).await
    }

    /// As [`crate::Job::signal_members`].
    pub async fn signal_members(&self, signal: Signal) -> Result<()> {
        self.blocking(move |job| job.signal_members(signal)).await
    }

    /// As [`crate::Job::detach`].
    pub fn detach(mut self) {
        self.hold.detach();
    }

    /// As [`crate::Job::logs`].
    pub async fn logs(&self, cursor: u64) -> Result<Logs> {
        self.blocking(move |job| job.logs(cursor)).await
    }

    /// As [`crate::Job::wait_for_logs`].
    pub async fn wait_for_logs(&self, cursor: u64, timeout: Duration) -> Result<Logs> {
        let began = tokio::time::Instant::now();
        loop {
            let (logs, left) = (self.logs(cursor).await?, timeout.saturating_sub(began.elapsed()));
            if !logs.chunks.is_empty() || logs.closed || left.is_zero() {
                return Ok(logs);
            }
            tokio::time::sleep(left.min(TICK)).await;
        }
    }

    /// As [`crate::Job::probe`].
    pub async fn probe(&self, probe: impl Into<Probe>) -> Result<Probed> {
        let probe = probe.into();
        self.blocking(|job| job.probe(probe)).await
    }

    /// Does something through a blocking handle that does not own the job.
    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&crate::Job) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let twin = self.twin();
        unblock(move || work(&twin)).await
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Job").field("id", &self.id()).finish_non_exhaustive()
    }
}
