//! What needs tokio's types for a child's pipes.

use tenure_os::asynchronous::into_fds;
use tenure_proto::Context;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use super::{Command, Job, watch};
use crate::hold::{Capture, Pipes};
use crate::{Output, Report, Result, Stdio};

impl Command {
    /// As [`crate::Command::status`].
    pub async fn status(&self) -> Result<Report> {
        let mut job = self.spawn().await?;
        (job.hold.keeping.max_output, job.hold.keeping.max_tail) = (0, 0);
        Ok(job.wait_with_output().await?.report)
    }

    /// As [`crate::Command::output`].
    pub async fn output(&self) -> Result<Output> {
        self.spawn_with([Stdio::null(), Stdio::piped(), Stdio::piped()]).await?.wait_with_output().await
    }
}

impl Job {
    pub(super) fn with_pipes(self, (stdin, stdout, stderr): Pipes) -> Result<Self> {
        const FAILURE: &str = "cannot watch the command's pipes";
        Ok(Self {
            stdin: stdin.map(ChildStdin::from_std).transpose().system(FAILURE)?,
            stdout: stdout.map(ChildStdout::from_std).transpose().system(FAILURE)?,
            stderr: stderr.map(ChildStderr::from_std).transpose().system(FAILURE)?,
            hold: self.hold,
        })
    }

    /// As [`crate::Job::wait_with_output`].
    pub async fn wait_with_output(self) -> Result<Output> {
        let Self { stdin, stdout, stderr, hold } = self;
        drop(stdin);
        let [stdout, stderr] = into_fds(stdout, stderr).system("cannot read the command's output")?;
        watch(&mut Capture::new(hold, stdout, stderr)?, Capture::look).await
    }
}
