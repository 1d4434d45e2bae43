use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use tenure_proto::Context;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use super::{Job, watch};
use crate::hold::{Spawning, Starting};
use crate::plan::{Plan, builder};
use crate::service::service_builder;
use crate::{Output, Report, Result, Stdio};

/// As [`crate::Command`].
#[derive(Debug, Clone)]
pub struct Command {
    pub(super) plan: Plan,
}

impl Command {
    /// As [`crate::Command::spawn`].
    pub async fn spawn(&self) -> Result<Job> {
        self.spawn_with([Stdio::inherit(), Stdio::inherit(), Stdio::inherit()]).await
    }

    /// As [`crate::Command::start`].
    pub async fn start(&self) -> Result<Job> {
        Ok(Job::new(watch(&mut Starting::begin(&self.plan)?, Starting::look).await?))
    }

    /// As [`crate::Command::status`].
    pub async fn status(&self) -> Result<Report> {
        let mut job = self.spawn().await?;
        job.hold.output_limit = 0;
        Ok(job.wait_with_output().await?.report)
    }

    /// As [`crate::Command::output`].
    pub async fn output(&self) -> Result<Output> {
        self.spawn_with([Stdio::null(), Stdio::piped(), Stdio::piped()]).await?.wait_with_output().await
    }

    /// For tenure's own servers. Not public API.
    #[doc(hidden)]
    pub fn prepare_helper(&mut self, prepare: fn(&mut std::process::Command)) -> &mut Self {
        self.plan.prepare_helper = prepare;
        self
    }

    async fn spawn_with(&self, defaults: [Stdio; 3]) -> Result<Job> {
        const FAILURE: &str = "cannot watch the command's pipes";
        let (mut spawning, (stdin, stdout, stderr)) = Spawning::begin(&self.plan, defaults)?;
        Ok(Job {
            stdin: stdin.map(ChildStdin::from_std).transpose().system(FAILURE)?,
            stdout: stdout.map(ChildStdout::from_std).transpose().system(FAILURE)?,
            stderr: stderr.map(ChildStderr::from_std).transpose().system(FAILURE)?,
            hold: watch(&mut spawning, Spawning::look).await?,
        })
    }
}

/// What to run, and when and how it ends.
impl Command {
    builder!();
}

/// Services and terminals. These need [`start`](Self::start).
impl Command {
    service_builder!();
}

impl From<crate::Command> for Command {
    fn from(command: crate::Command) -> Self {
        Self { plan: command.plan }
    }
}
