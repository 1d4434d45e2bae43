//! The blocking `Job`.

use std::fmt;
use std::process::{ChildStderr, ChildStdin, ChildStdout, ExitStatus};
use std::time::Duration;

use tenure_ops::{self as ops, Follower, Record};
use tenure_os::now;
use tenure_proto::{Code, Context};

use crate::hold::{self, Capture, Hold, block, block_for};
use crate::{JobInfo, Logs, Output, Report, Result, Signal};

/// One command, and every process that it ever starts.
///
/// Dropping it begins a stop, and does not wait for that; [`stop`](Self::stop) does. The host's death ends the job too.
/// Neither holds for a job that was [found](Self::find) or that [outlives its host](crate::Command::outlive_host).
///
/// ```
/// # tenure::helper_main();
/// use std::io::{BufRead, BufReader};
/// use tenure::{Command, Outcome, Stdio};
///
/// let script = "setsid sleep 600 & echo ready; wait";
/// let mut job = Command::new("sh").args(["-c", script]).stdout(Stdio::piped()).spawn()?;
/// BufReader::new(job.stdout.take().unwrap()).read_line(&mut String::new())?;
///
/// let report = job.stop()?;
/// assert_eq!((report.outcome, report.ended_total), (Outcome::Empty, 1));
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Job {
    /// The command's standard input, if it is piped.
    pub stdin: Option<ChildStdin>,
    /// The command's standard output, if it is piped.
    pub stdout: Option<ChildStdout>,
    /// The command's standard error, if it is piped.
    pub stderr: Option<ChildStderr>,
    pub(crate) hold: Hold,
}

impl Job {
    pub(crate) fn new(hold: Hold) -> Self {
        Self { stdin: None, stdout: None, stderr: None, hold }
    }

    /// A handle to the job with this [`id`](Self::id), which may have ended. Dropping the handle does not end the job.
    /// With it, one thread can stop a job that another is waiting for.
    pub fn find(id: &str) -> Result<Self> {
        let id = id.parse().map_err(std::io::Error::other).context(Code::NoSuchJob, || format!("no job '{id}'"))?;
        hold::record(&id)?;
        Ok(Self::new(Hold::on(id)))
    }

    /// The job's id, as `tenure ls` shows it.
    pub fn id(&self) -> &str {
        self.hold.id.as_str()
    }

    /// The leader's process id, to show or log. Another process may have that id by now, so send signals with
    /// [`signal`](Self::signal).
    pub fn pid(&self) -> Option<u32> {
        self.hold.leader()
    }

    /// The job's state and processes, as they are now.
    pub fn info(&self) -> Result<JobInfo> {
        Ok(JobInfo::new(ops::describe(&[self.record()?])?.remove(0)))
    }

    /// Closes [`stdin`](Self::stdin), and waits for the leader to exit. Other processes may still be there.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        self.stdin = None;
        self.wait_for_exit()
    }

    /// As [`wait`](Self::wait), but `stdin` stays open. tenure's other libraries use the same name.
    pub fn wait_for_exit(&mut self) -> Result<ExitStatus> {
        Ok(block(&mut self.hold, Hold::look_for_exit)?)
    }

    /// As [`finish`](Self::finish), but `stdin` stays open. tenure's other libraries use the same name.
    pub fn wait_for_end(&mut self) -> Result<Report> {
        Ok(Report::new(block(&mut self.hold, Hold::look_for_end)?))
    }

    /// How the leader exited, if it has.
    pub fn try_wait(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.hold.look_for_exit()?)
    }

    /// Waits at most this long for the leader to exit. The job goes on, and its `stdin` stays open.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Result<Option<ExitStatus>> {
        Ok(block_for(&mut self.hold, timeout, Hold::look_for_exit)?)
    }

    /// Closes [`stdin`](Self::stdin), and waits until the whole job has ended and its
    /// [`on_end`](crate::Command::on_end) has run.
    ///
    /// A job that was spawned to [keep](crate::Leftovers::Keep) its leftovers gives [`Kept`](crate::Outcome::Kept) as
    /// soon as its leader has exited.
    pub fn finish(&mut self) -> Result<Report> {
        self.stdin = None;
        self.wait_for_end()
    }

    /// As [`finish`](Self::finish), while capturing the streams that are piped and have not been taken. Leftovers that
    /// were kept are [detached](Self::detach).
    pub fn wait_with_output(self) -> Result<Output> {
        let Self { stdin, stdout, stderr, hold } = self;
        drop(stdin);
        Ok(block(&mut Capture::new(hold, stdout.map(Into::into), stderr.map(Into::into))?, Capture::look)?)
    }

    /// Ends every process of the job, first with TERM and then with KILL, and reports on it. For a job that has ended
    /// it only reports.
    pub fn stop(&mut self) -> Result<Report> {
        self.stop_by(None)
    }

    /// As [`stop`](Self::stop), with this grace in place of the job's own. Zero goes straight to KILL.
    pub fn stop_within(&mut self, grace: Duration) -> Result<Report> {
        self.stop_by(Some(grace))
    }

    fn stop_by(&mut self, grace: Option<Duration>) -> Result<Report> {
        if self.hold.last_word().is_none() {
            let report = hold::stop(&self.hold.id, grace)?;
            match self.hold.stopped(report) {
                Some(patience) => drop(block_for(&mut self.hold, patience, Hold::look_for_end)?),
                None => drop(block(&mut self.hold, Hold::look_for_end)?),
            }
        }
        Ok(Report::new(self.hold.verdict()?))
    }

    /// Sends a signal to the leader. It fails with [`Code::NotRunning`] once that has exited.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(ops::signal(&self.record()?, signal, false)?)
    }

    /// Sends a signal to every process of the job.
    pub fn signal_members(&self, signal: Signal) -> Result<()> {
        Ok(ops::signal(&self.record()?, signal, true)?)
    }

    /// Lets the job go on without this handle. It still ends with its workspace, and with the host.
    pub fn detach(mut self) {
        self.hold.detach();
    }

    /// What a [started](crate::Command::start) job has written since `cursor`, up to 16 MiB of it. The first cursor is 0.
    pub fn logs(&self, cursor: u64) -> Result<Logs> {
        self.wait_for_logs(cursor, Duration::ZERO)
    }

    /// As [`logs`](Self::logs), but if there is nothing yet it waits this long for something.
    pub fn wait_for_logs(&self, cursor: u64, timeout: Duration) -> Result<Logs> {
        let deadline = now() + crate::plan::span(timeout).0;
        Ok(Logs::new(Follower::new(self.record()?, cursor).read_by(Output::DEFAULT_LIMIT, Some(deadline))))
    }

    pub(crate) fn record(&self) -> Result<Record> {
        Ok(hold::record(&self.hold.id)?)
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Job").field("id", &self.id()).finish_non_exhaustive()
    }
}
