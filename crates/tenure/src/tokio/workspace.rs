use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use super::{Command, Job, unblock};
use crate::{Barrier, JobInfo, Result};

/// As [`crate::Workspace`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Workspace(crate::Workspace);

impl Workspace {
    /// As [`crate::Workspace::new`].
    pub fn new() -> Self {
        Self(crate::Workspace::new())
    }

    /// As [`crate::Workspace::named`].
    pub fn named(name: impl AsRef<OsStr>) -> Result<Self> {
        crate::Workspace::named(name).map(Self)
    }

    /// As [`crate::Workspace::at`].
    pub fn at(directory: impl AsRef<Path>) -> Result<Self> {
        crate::Workspace::at(directory).map(Self)
    }

    /// As [`crate::Workspace::name`].
    pub fn name(&self) -> &OsStr {
        self.0.name()
    }

    /// As [`crate::Workspace::command`].
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.0.command(program).into()
    }

    /// As [`crate::Workspace::spawn`].
    pub async fn spawn(&self, command: &Command) -> Result<Job> {
        Command { plan: command.plan.within(&self.0) }.spawn().await
    }

    /// As [`crate::Workspace::shell`].
    pub fn shell(&self, directory: impl AsRef<Path>) -> Result<super::Shell> {
        self.0.shell(directory).map(super::Shell)
    }

    /// As [`crate::Workspace::jobs`].
    pub async fn jobs(&self) -> Result<Vec<JobInfo>> {
        self.blocking(crate::Workspace::jobs).await
    }

    /// As [`crate::Workspace::job`].
    pub async fn job(&self, name: impl AsRef<OsStr>) -> Result<Job> {
        let name = name.as_ref().to_owned();
        Ok(Job::new(self.blocking(|workspace| workspace.job(name)).await?.hold))
    }

    /// As [`crate::Workspace::pause`].
    pub async fn pause(&self) -> Result<()> {
        self.blocking(crate::Workspace::pause).await
    }

    /// As [`crate::Workspace::pause_and_stop_after`].
    pub async fn pause_and_stop_after(&self, time: Duration) -> Result<()> {
        self.blocking(move |workspace| workspace.pause_and_stop_after(time)).await
    }

    /// As [`crate::Workspace::resume`].
    pub async fn resume(&self) -> Result<()> {
        self.blocking(crate::Workspace::resume).await
    }

    /// As [`crate::Workspace::stop`].
    pub async fn stop(&self) -> Result<Barrier> {
        self.blocking(crate::Workspace::stop).await
    }

    /// As [`crate::Workspace::stop_within`].
    pub async fn stop_within(&self, grace: Duration) -> Result<Barrier> {
        self.blocking(move |workspace| workspace.stop_within(grace)).await
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&crate::Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let twin = self.0.clone();
        unblock(move || work(&twin)).await
    }
}

impl From<crate::Workspace> for Workspace {
    fn from(workspace: crate::Workspace) -> Self {
        Self(workspace)
    }
}
