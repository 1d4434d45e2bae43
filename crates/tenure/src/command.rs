//! The blocking `Command`.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use crate::hold::{Spawning, Starting, block};
use crate::plan::{Plan, builder};
use crate::service::service_builder;
use crate::{Job, Output, Report, Result, Stdio};

/// Builds a job, as [`std::process::Command`] builds a child.
///
/// ```
/// # tenure::helper_main();
/// use std::time::Duration;
///
/// let output = tenure::Command::new("sh")
///     .args(["-c", "echo begun; sleep 600"])
///     .timeout(Duration::from_secs(2))
///     .output()?;
/// assert!(output.report.timed_out());
/// assert_eq!(output.stdout, b"begun\n");
/// # Ok::<(), tenure::Error>(())
/// ```
///
/// A job that is not made through a [`Workspace`](crate::Workspace) is in the one that `tenure run` would choose:
/// `$TENURE_WORKSPACE`, else the git worktree that it starts in, else its directory.
#[derive(Debug, Clone)]
pub struct Command {
    pub(crate) plan: Plan,
}

impl Command {
    /// Starts the job with the standard streams that were chosen, and returns once the program has been executed.
    pub fn spawn(&self) -> Result<Job> {
        self.spawn_with([Stdio::inherit(), Stdio::inherit(), Stdio::inherit()])
    }

    /// Starts the job in the background, as `tenure start` does: in its own session, with its output in a log.
    /// It returns once the program has been executed, or is [`ready`](Self::ready).
    ///
    /// ```
    /// # tenure::helper_main();
    /// let mut job = tenure::Command::new("echo").arg("hello").start()?;
    /// job.finish()?;
    /// assert_eq!(job.logs(0)?.bytes(), b"hello\n");
    /// # Ok::<(), tenure::Error>(())
    /// ```
    pub fn start(&self) -> Result<Job> {
        let hold = block(&mut Starting::begin(&self.plan)?, Starting::look)?;
        Ok(Job::new(hold))
    }

    /// Runs the job to its end.
    pub fn status(&self) -> Result<Report> {
        let mut job = self.spawn()?;
        // Nobody else could read what was piped, and a full pipe would stall the command.
        (job.hold.keeping.max_output, job.hold.keeping.max_tail) = (0, 0);
        Ok(job.wait_with_output()?.report)
    }

    /// Runs the job to its end, and captures its output. A process that it leaves behind cannot delay this call.
    pub fn output(&self) -> Result<Output> {
        self.spawn_with([Stdio::null(), Stdio::piped(), Stdio::piped()])?.wait_with_output()
    }

    fn spawn_with(&self, defaults: [Stdio; 3]) -> Result<Job> {
        let (mut spawning, (stdin, stdout, stderr)) = Spawning::begin(&self.plan, defaults)?;
        Ok(Job { stdin, stdout, stderr, hold: block(&mut spawning, Spawning::look)? })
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
