//! How a job ended.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Enforce, Error, JobId, Limit, Pid, Signal, Text, Workspace};

/// What ended a job. Of several causes, the first is reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    Exit,
    Timeout,
    Idle,
    Signal,
    Stop,
    Owner,
    Path,
    Crash,
    NotReady,
    Unhealthy,
    Limit,
    #[serde(other)]
    Unknown,
}

/// What is left of a job, from best to worst.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// Nothing, and that is proved.
    #[default]
    Empty,
    /// Only the processes that the job was told to spare.
    Spared,
    /// Members that live on until they are stopped.
    Kept,
    /// There is no proof either way.
    Unverified,
    /// Members that KILL did not end.
    Survivors,
    #[serde(other)]
    Unknown,
}

/// Why an outcome is unverified, or why a process survived.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// Guard and keeper were killed. Everything that was found by the job's mark has ended.
    Recovered,
    /// Guard and keeper were killed, and no mark can be used here. Nothing was signalled.
    Unmarked,
    /// The keeper did not answer in time.
    NoAnswer,
    /// The job's record was deleted or could not be written.
    NoRecord,
    /// No live member was seen, but the kernel did not confirm that there is none.
    Unproved,
    /// Only a pidfd could reach the process safely, and this machine has none.
    NoPidfd,
    /// `/proc` hides the process's name, so it might be one that was to be spared. It was not signalled.
    Unreadable,
    /// The process belongs to another user.
    PermissionDenied,
    /// The process is waiting in the kernel, usually for a device or a network file system.
    Uninterruptible,
    /// The process was sent KILL and was still there.
    StillRunning,
    /// Every member that tracking found has ended or was spared. macOS cannot prove that there is no other.
    Tracked,
    #[serde(other)]
    Unknown,
}

/// What held the job together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Containment {
    Subreaper,
    Cgroup,
    JobObject,
    Tracked,
    #[serde(other)]
    Unknown,
}

crate::worded!(Cause, Outcome, Reason, Containment);

impl Outcome {
    /// Whether a job that is over left nothing but the spared, as far as this platform can tell.
    #[doc(hidden)]
    pub fn is_clean(self, reason: Option<Reason>) -> bool {
        self <= Self::Spared || (self, reason) == (Self::Unverified, Some(Reason::Tracked))
    }

    /// Whether nothing is left that should not be: the job ended cleanly, or was asked to keep its members.
    #[doc(hidden)]
    pub fn is_as_asked(self, reason: Option<Reason>) -> bool {
        self == Self::Kept || self.is_clean(reason)
    }
}

/// How a process ended: with a code or by a signal. Both are absent while that is unknown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Exit {
    pub code: Option<u8>,
    pub signal: Option<Signal>,
    /// Only from Windows: all 32 bits of the exit code. `code` is 255 for one above that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native_code: Option<u32>,
    /// Only from macOS: the number that the signal has there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native_signal: Option<u8>,
}

impl Exit {
    pub fn code(code: u8) -> Self {
        Self { code: Some(code), ..Self::default() }
    }

    pub fn signal(signal: Signal) -> Self {
        Self { signal: Some(signal), ..Self::default() }
    }

    /// As a shell gives it: 128 and the signal's number for a signal. An unknown status is never 0.
    pub fn as_code(self) -> u8 {
        self.code.or(self.signal.map(|signal| 128 + signal.number() as u8)).unwrap_or(125)
    }

    pub fn is_known(self) -> bool {
        self.code.is_some() || self.signal.is_some()
    }

    pub fn success(self) -> bool {
        self.code == Some(0)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.signal) {
            (Some(code), _) => write!(out, "exit code {code}"),
            (None, Some(signal)) => write!(out, "signal {signal}"),
            (None, None) => out.write_str("an unknown status"),
        }
    }
}

/// The command's own process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Leader {
    pub pid: Pid,
    #[serde(flatten)]
    pub exit: Exit,
}

/// How one run of a job's command ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Generation {
    /// Counted from 1.
    pub generation: u32,
    pub cause: Cause,
    /// Absent unless it is known how the leader ended.
    pub leader: Option<Leader>,
    /// Which limit was reached, if that is the cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Limit>,
    /// The check and its last answer, if the cause is `unhealthy` or `not_ready`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_check: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Named {
    pub pid: Pid,
    pub name: Text,
}

/// A member that tenure ended, and the last signal that it was sent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Ended {
    pub pid: Pid,
    pub name: Text,
    pub signal: Signal,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Survivor {
    pub pid: Pid,
    pub name: Text,
    pub reason: Reason,
}

/// CPU time and peak memory cover the members that have ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Usage {
    pub wall_ms: u64,
    pub cpu_ms: u64,
    pub max_rss_bytes: u64,
    /// Of all members together, with their file cache. Only a cgroup with the memory controller knows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_memory_bytes: Option<u64>,
}

/// What happened to a job, and what was proved.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(transform = crate::schema::with_success))]
#[serde(remote = "Self")]
#[non_exhaustive]
pub struct Report {
    pub version: u32,
    pub job: JobId,
    pub name: Option<Text>,
    pub workspace: Option<Workspace>,
    pub cause: Cause,
    /// Absent unless it is known how the leader ended. If it had a successor, this is that one.
    pub leader: Option<Leader>,
    /// The servers that took the leader's place when it had sent them to the background.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub successors: Vec<Named>,
    pub outcome: Outcome,
    pub reason: Option<Reason>,
    pub containment: Containment,
    /// Whether relayed output was dropped because its reader had stalled.
    pub truncated: bool,
    /// Without the leader. This and the next two lists hold at most [`Report::MAX_LISTED`] processes.
    pub ended: Vec<Ended>,
    pub ended_total: usize,
    pub spared: Vec<Named>,
    /// The nested jobs that `--spare named` let live on. Their processes are among the spared.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spared_jobs: Vec<JobId>,
    pub survivors: Vec<Survivor>,
    pub usage: Usage,
    /// Which limit was reached, if that is the cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Limit>,
    /// The check and its last answer, if the cause is `unhealthy` or `not_ready`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_check: Option<String>,
    /// How the job's limits were kept, if it had any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enforce: Option<Enforce>,
    /// How each of the last 10 runs of the command ended. Absent unless the job was restarted, or was about to be.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub generations: Vec<Generation>,
}

/// `success` is worked out as a report is written, so it cannot disagree with the outcome.
impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Written<'a> {
            #[serde(flatten, with = "Report")]
            report: &'a Report,
            success: bool,
        }
        Written { report: self, success: self.success() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Report {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer)
    }
}

impl Report {
    pub const MAX_LISTED: usize = 100;
    pub const MAX_GENERATIONS: usize = 10;

    /// A report that claims nothing yet.
    #[doc(hidden)]
    pub fn new(header: &crate::record::Header, cause: Cause) -> Self {
        Self {
            version: crate::VERSION,
            job: header.job.clone(),
            name: header.name.clone(),
            workspace: Some(header.workspace.clone()),
            cause,
            leader: None,
            successors: Vec::new(),
            outcome: Outcome::Unverified,
            reason: None,
            containment: Containment::Subreaper,
            truncated: false,
            ended: Vec::new(),
            ended_total: 0,
            spared: Vec::new(),
            spared_jobs: Vec::new(),
            survivors: Vec::new(),
            usage: Usage::default(),
            limit: None,
            last_check: None,
            enforce: None,
            generations: Vec::new(),
        }
    }

    /// How the leader ended.
    pub fn exit(&self) -> Exit {
        self.leader.map(|leader| leader.exit).unwrap_or_default()
    }

    /// Whether the keeper saw the job to its end, and left nothing but the spared.
    #[doc(hidden)]
    pub fn is_clean(&self) -> bool {
        self.outcome.is_clean(self.reason)
    }

    /// Whether a stop that gives this report did what it was asked to.
    pub fn is_stopped(&self) -> bool {
        self.is_clean() || (self.outcome, self.reason) == (Outcome::Unverified, Some(Reason::Recovered))
    }

    /// Whether the job came to a bad end by itself, and not because someone ended it.
    #[doc(hidden)]
    pub fn has_failed(&self) -> bool {
        match self.cause {
            Cause::Exit => !self.exit().success(),
            Cause::Timeout | Cause::Idle | Cause::Crash | Cause::NotReady | Cause::Unhealthy | Cause::Limit => true,
            Cause::Signal | Cause::Stop | Cause::Owner | Cause::Path | Cause::Unknown => false,
        }
    }

    /// Whether everything that was to end has ended. It says nothing of the command's status.
    pub fn success(&self) -> bool {
        self.is_stopped() || self.outcome == Outcome::Kept
    }

    /// The status of `tenure run`: the leader's own, unless a timeout, a limit or a failure of tenure's says more.
    pub fn status(&self) -> Exit {
        let code = Exit::code;
        match (self.cause, self.exit()) {
            (Cause::Timeout | Cause::Idle, _) => code(124),
            (Cause::Crash, _) => code(125),
            // As for any other kill for lack of memory, and also if the leader took its TERM gladly.
            (Cause::Limit, _) => code(137),
            (_, exit) if !exit.is_known() || (exit.success() && !self.outcome.is_as_asked(self.reason)) => code(125),
            (_, exit) => exit,
        }
    }
}

/// A line of `--events`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// The command has been executed.
    Started {
        job: JobId,
        pid: Pid,
    },
    /// The command never ran.
    Failed {
        error: Error,
    },
    Exited {
        job: JobId,
        leader: Leader,
    },
    Ended {
        job: JobId,
        report: Box<Report>,
    },
}
