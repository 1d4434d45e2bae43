//! How a job ended. These repeat the stored types using the standard library's types, so that the stored ones can
//! change without breaking the public API.

use std::borrow::Cow;
use std::ffi::OsString;
use std::process::ExitStatus;
use std::time::Duration;

use tenure_proto::Text;

use crate::{Cause, Containment, Enforce, Limit, Outcome, Reason, Signal};

pub(crate) fn os_string(text: &Text) -> OsString {
    text.as_os_str().to_owned()
}

/// What happened to a job, and what was proved.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The job's id.
    pub job: String,
    /// The job's name, if it has one.
    pub name: Option<OsString>,
    /// What ended it.
    pub cause: Cause,
    /// How the leader exited. It is unknown only after a crash, or if the leader is a survivor.
    pub status: Option<ExitStatus>,
    /// Only on Windows: all 32 bits of the leader's exit code. `status` has 255 for one above that.
    pub native_code: Option<u32>,
    /// Only on macOS: that system's number for the signal that ended the leader.
    pub native_signal: Option<i32>,
    /// Whether every process that should have ended has ended, whatever the leader's status. In JSON this is `success`.
    pub cleaned_up: bool,
    /// The servers that the leader put in the background, and that took its place when it exited. If there are any,
    /// `status` is theirs.
    pub successors: Vec<Leftover>,
    /// What is left of the job.
    pub outcome: Outcome,
    /// Why the outcome is [`Unverified`](Outcome::Unverified).
    pub reason: Option<Reason>,
    /// The mechanism that kept track of the job's processes.
    pub containment: Containment,
    /// Whether output was dropped because nothing was reading it when a stop's time was up, or a write failed.
    pub truncated: bool,
    /// The processes that tenure ended, without the leader. This and the next two lists hold at most 100.
    pub ended: Vec<Leftover>,
    /// The processes that were left running on request.
    pub spared: Vec<Leftover>,
    /// The ids of the nested jobs that were spared because they have a name.
    pub spared_jobs: Vec<String>,
    /// The processes that could not be ended.
    pub survivors: Vec<Leftover>,
    /// How many processes tenure ended, without the leader.
    pub ended_total: usize,
    /// From the job's start to its end.
    pub wall_time: Duration,
    /// The processor time used by all the job's processes that have ended.
    pub cpu_time: Duration,
    /// The peak memory of the largest of the processes that have ended.
    pub max_rss_bytes: u64,
    /// The peak memory of all the processes together, with their file cache, if a cgroup has counted it.
    pub peak_memory_bytes: Option<u64>,
    /// Which limit was reached, if that is the cause.
    pub limit: Option<Limit>,
    /// The check and its last answer, if the cause is [`Unhealthy`](Cause::Unhealthy) or [`NotReady`](Cause::NotReady).
    pub last_check: Option<String>,
    /// How the job's limits were enforced, if it had any.
    pub enforce: Option<Enforce>,
    /// How each of the last 10 runs of the command ended. Empty unless the job was restarted, or was about to be.
    pub generations: Vec<Generation>,
}

/// How one run of a job's command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Generation {
    /// Which run this was, counted from 1.
    pub generation: u32,
    /// What ended it.
    pub cause: Cause,
    /// How its leader exited, if that is known.
    pub status: Option<ExitStatus>,
    /// Which limit was reached, if that is the cause.
    pub limit: Option<Limit>,
}

/// A process that a [`Report`] names.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leftover {
    /// Its process id.
    pub pid: u32,
    /// The kernel's name for it.
    pub name: OsString,
    /// If it was ended, the last signal that it was sent.
    pub signal: Option<Signal>,
    /// If it survived, why.
    pub reason: Option<Reason>,
}

impl Report {
    pub(crate) fn new(report: tenure_proto::Report) -> Self {
        let leftover = |pid, name, signal, reason| Leftover { pid, name: os_string(name), signal, reason };
        let generation = |one: &tenure_proto::Generation| Generation {
            generation: one.generation,
            cause: one.cause,
            status: one.leader.and_then(|leader| tenure_os::host::exit_status(leader.exit)),
            limit: one.limit,
        };
        Self {
            job: report.job.to_string(),
            name: report.name.as_ref().map(os_string),
            cause: report.cause,
            status: tenure_os::host::exit_status(report.exit()),
            native_code: report.exit().native_code,
            native_signal: report.exit().native_signal.map(i32::from),
            cleaned_up: report.success(),
            successors: report.successors.iter().map(|one| leftover(one.pid, &one.name, None, None)).collect(),
            outcome: report.outcome,
            reason: report.reason,
            containment: report.containment,
            truncated: report.truncated,
            ended: report.ended.iter().map(|one| leftover(one.pid, &one.name, Some(one.signal), None)).collect(),
            spared_jobs: report.spared_jobs.iter().map(ToString::to_string).collect(),
            spared: report.spared.iter().map(|one| leftover(one.pid, &one.name, None, None)).collect(),
            survivors: report
                .survivors
                .iter()
                .map(|one| leftover(one.pid, &one.name, None, Some(one.reason)))
                .collect(),
            ended_total: report.ended_total,
            wall_time: Duration::from_millis(report.usage.wall_ms),
            cpu_time: Duration::from_millis(report.usage.cpu_ms),
            max_rss_bytes: report.usage.max_rss_bytes,
            peak_memory_bytes: report.usage.peak_memory_bytes,
            limit: report.limit,
            last_check: report.last_check.clone(),
            enforce: report.enforce,
            generations: report.generations.iter().map(generation).collect(),
        }
    }

    /// Whether the leader exited with 0 of its own accord, and nothing is left that should not be.
    pub fn success(&self) -> bool {
        self.cause == Cause::Exit && self.code() == Some(0) && self.outcome.is_as_asked(self.reason)
    }

    /// The leader's exit code. There is none if a signal ended it.
    pub fn code(&self) -> Option<i32> {
        self.status?.code()
    }

    /// Whether the [timeout](crate::Command::timeout) or the [idle timeout](crate::Command::idle_timeout) ended the job.
    pub fn timed_out(&self) -> bool {
        matches!(self.cause, Cause::Timeout | Cause::Idle)
    }
}

/// A job's report and what it wrote, also if it timed out.
///
/// A stream that fits in [`max_output`](crate::Command::max_output) and [`max_tail`](crate::Command::max_tail) together is
/// whole. A longer one is in three parts: its head, a count of what was left out, and its tail.
///
/// ```
/// # tenure::helper_main();
/// let output = tenure::Command::new("echo").arg("abcdef").max_output(3).max_tail(2).output()?;
/// assert!(output.report.success() && output.stdout_truncated);
/// assert_eq!((&*output.stdout_text(), output.stdout_omitted, &*output.stdout_tail), ("abc", 2, &b"f\n"[..]));
/// # Ok::<(), tenure::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// How the job ended.
    pub report: Report,
    /// Its standard output, from the start.
    pub stdout: Vec<u8>,
    /// Its standard error, from the start.
    pub stderr: Vec<u8>,
    /// Whether `stdout` was cut at the [limit](crate::Command::max_output).
    pub stdout_truncated: bool,
    /// Whether `stderr` was cut at that limit.
    pub stderr_truncated: bool,
    /// The end of its standard output, if that was cut.
    pub stdout_tail: Vec<u8>,
    /// The end of its standard error, if that was cut.
    pub stderr_tail: Vec<u8>,
    /// How many bytes lay between `stdout` and `stdout_tail`.
    pub stdout_omitted: u64,
    /// How many bytes lay between `stderr` and `stderr_tail`.
    pub stderr_omitted: u64,
}

impl Output {
    /// How much of each stream is captured unless the command says otherwise: 16 MiB.
    pub const DEFAULT_LIMIT: usize = 16 << 20;

    /// `stdout` as text, with U+FFFD for what is not UTF-8.
    pub fn stdout_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.stdout)
    }

    /// `stderr` as text, with U+FFFD for what is not UTF-8.
    pub fn stderr_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.stderr)
    }
}
