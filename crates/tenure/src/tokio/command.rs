use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use super::{Job, watch};
use crate::hold::{Spawning, Starting};
use crate::plan::{Plan, builder};
use crate::service::service_builder;
use crate::{Result, Stdio};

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

    /// For tenure's own servers. Not public API.
    #[doc(hidden)]
    pub fn prepare_helper(&mut self, prepare: fn(&mut std::process::Command)) -> &mut Self {
        self.plan.prepare_helper = prepare;
        self
    }

    pub(super) async fn spawn_with(&self, defaults: [Stdio; 3]) -> Result<Job> {
        let (mut spawning, _pipes) = Spawning::begin(&self.plan, defaults)?;
        let job = Job::new(watch(&mut spawning, Spawning::look).await?);
        #[cfg(feature = "tokio")]
        let job = job.with_pipes(_pipes)?;
        Ok(job)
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
