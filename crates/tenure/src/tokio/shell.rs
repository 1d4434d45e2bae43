use std::time::Duration;

use tenure_ops::shell::{CancelOnDrop, Command};
use tokio::time::{Instant, timeout_at};

use super::unblock;
use crate::{Result, ShellCommand, ShellResult};

/// As [`crate::Shell`]. Dropping the future of `run` or `stream` ends all that its command started.
#[derive(Debug)]
pub struct Shell(pub(super) crate::Shell);

impl Shell {
    /// As [`crate::Shell::run`].
    pub async fn run(&self, command: impl Into<ShellCommand>) -> Result<ShellResult> {
        self.attend(command.into(), None::<fn(&str)>).await
    }

    /// As [`crate::Shell::stream`].
    pub async fn stream(&self, command: impl Into<ShellCommand>, each: impl FnMut(&str)) -> Result<ShellResult> {
        self.attend(command.into(), Some(each)).await
    }

    /// As [`crate::Shell::wait`].
    pub async fn wait(&self, job: &str, yield_after: Option<Duration>) -> Result<ShellResult> {
        follow(&self.0.command(job)?, yield_after, None::<fn(&str)>).await
    }

    /// As [`crate::Shell::close`].
    pub async fn close(self) -> Result<()> {
        let wait = self.0.0.close();
        unblock(|| crate::shell::proved(&wait())).await
    }

    async fn attend(&self, command: ShellCommand, each: Option<impl FnMut(&str)>) -> Result<ShellResult> {
        let started = self.0.0.start(command.request, each.is_some())?;
        let guard = CancelOnDrop::new(&started);
        let result = follow(&started, command.yield_after, each).await;
        guard.release();
        result
    }
}

async fn follow(
    command: &Command,
    yield_after: Option<Duration>,
    mut each: Option<impl FnMut(&str)>,
) -> Result<ShellResult> {
    let deadline = yield_after.map(|time| Instant::now() + crate::plan::span(time).0);
    let waiter = command.waiter(each.is_some()).await?;
    loop {
        let step = match deadline {
            None => waiter.next().await,
            Some(deadline) if Instant::now() >= deadline => waiter.give_up(),
            Some(deadline) => timeout_at(deadline, waiter.next()).await.unwrap_or_else(|_| waiter.give_up()),
        };
        if let Some(each) = each.as_mut().filter(|_| !step.output.is_empty()) {
            each(&step.output);
        }
        if let Some(result) = step.result {
            return Ok(ShellResult::new(result));
        }
        // A command that never pauses would keep other tasks from running.
        tokio::task::yield_now().await;
    }
}
