//! What the commands print with `--json`, except for the `version` field.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::record::{State, Stream};
use crate::{
    AgentJob, Containment, Generation, JobId, Labels, Leader, Outcome, Pid, Reason, Report, Text, WindowSize, Workspace,
};

/// A live member of a job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Member {
    pub pid: Pid,
    pub ppid: Pid,
    pub name: Text,
    // Shared, since a member of a nested job is listed in each outer job too.
    pub argv: Arc<[Text]>,
    /// The TCP ports that it listens on.
    pub ports: Vec<u16>,
    pub age_ms: u64,
    pub cpu_ms: u64,
    pub rss_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct JobInfo {
    pub job: JobId,
    pub name: Option<Text>,
    pub workspace: Workspace,
    pub parent_job: Option<JobId>,
    pub state: State,
    pub argv: Vec<Text>,
    pub directory: Text,
    /// Absent if it has none.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// Present if the wrapper that `tenure setup` installs made the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentJob>,
    /// The job's `$PORT`.
    pub port: Option<u16>,
    /// Where the job listened when it became ready, if it is running and no member listens there now. It is written as a
    /// check: `port:N`, `unix:PATH`, or `port` for any port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost_listener: Option<String>,
    /// 1, and one more for each restart.
    pub generation: u32,
    /// How each of the last 10 runs of the command ended. Absent until there has been a restart, or one is due.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub generations: Vec<Generation>,
    pub age_ms: u64,
    /// Each parent comes before its children. Empty for a job in another PID namespace.
    pub processes: Vec<Member>,
    /// Present once the job has ended.
    pub report: Option<Report>,
}

/// `start`
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Started {
    pub job: JobId,
    /// The job's `$PORT`.
    #[serde(default)]
    pub port: Option<u16>,
    /// Whether `--if-running reuse` found it running.
    #[serde(default)]
    pub reused: bool,
}

/// `screen`
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Screen {
    /// A line for each row, without trailing blanks.
    pub text: String,
    pub size: WindowSize,
    pub cursor: Cursor,
}

impl Screen {
    #[doc(hidden)]
    pub fn new(text: String, size: WindowSize, cursor: Cursor) -> Self {
        Self { text, size, cursor }
    }
}

/// Counted from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Cursor {
    pub row: u16,
    pub column: u16,
}

/// `wait --for`, other than `end`
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Waited {
    pub job: JobId,
    /// Present once it is known how the leader ended.
    pub leader: Option<Leader>,
    /// Present once the job has ended.
    pub report: Option<Report>,
}

/// `pause` and `resume`
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Paused {
    pub jobs: Vec<JobId>,
    /// Jobs that the caller is inside.
    pub skipped: Vec<JobId>,
}

/// `ls`
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Listing {
    pub jobs: Vec<JobInfo>,
    /// A line for each record that could not be used.
    pub warnings: Vec<String>,
}

/// `stop` and `gc`
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Stopped {
    /// The worst among the jobs.
    pub outcome: Outcome,
    pub jobs: Vec<Report>,
    /// Jobs that were left running: the caller is inside them, or their record cannot be read.
    pub skipped: Vec<JobId>,
    /// The calling agent's command and MCP servers, which were not to end. Only the command line passes any over.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub passed_over: Vec<JobId>,
    pub warnings: Vec<String>,
    /// Something that is in no report stands against success.
    #[serde(skip)]
    pub is_in_doubt: bool,
}

impl Stopped {
    /// Makes it unverified, and no success, for a reason that is in no job's report.
    pub fn doubt(&mut self, why: String) {
        self.is_in_doubt = true;
        self.outcome = self.outcome.max(Outcome::Unverified);
        self.warnings.push(why);
    }

    /// Takes in the result of a further stop.
    pub fn add(&mut self, more: Self) {
        self.outcome = self.outcome.max(more.outcome);
        self.jobs.extend(more.jobs);
        self.skipped.extend(more.skipped);
        self.passed_over.extend(more.passed_over);
        self.warnings.extend(more.warnings);
        self.is_in_doubt |= more.is_in_doubt;
    }

    /// Whether everything that was to end has ended.
    pub fn success(&self) -> bool {
        let blind = self.jobs.is_empty() && self.outcome != Outcome::Empty;
        !blind && !self.is_in_doubt && self.skipped.is_empty() && self.jobs.iter().all(Report::is_stopped)
    }
}

/// A process in a directory that stopping the directory's jobs would not end.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Stray {
    pub pid: Pid,
    pub name: Text,
    pub argv: Vec<Text>,
    pub cwd: Text,
    pub deleted: bool,
    /// The job that it belongs to, if any.
    pub job: Option<JobId>,
    /// After `--kill`: `empty` if it has gone, else `survivors`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
}

/// `sweep`
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Swept {
    pub strays: Vec<Stray>,
    /// How many of the user's processes could not be checked.
    pub unreadable: usize,
}

/// `worktree remove`
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Removed {
    pub removed: Text,
    #[serde(flatten)]
    pub stopped: Stopped,
    #[serde(flatten)]
    pub occupants: Swept,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Chunk {
    pub stream: Stream,
    pub data: Text,
}

/// `logs`
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Output {
    pub chunks: Vec<Chunk>,
    /// How many bytes the job had written at the end of the last chunk. Give it as `--after` to go on from there.
    pub cursor: u64,
    /// Bytes that were asked for and are no longer in the log.
    pub dropped_bytes: u64,
    /// Whether nothing follows, now or later.
    pub closed: bool,
}

impl Output {
    /// Whether it is worth ending a wait for.
    #[doc(hidden)]
    pub fn is_news(&self) -> bool {
        !self.chunks.is_empty() || self.dropped_bytes > 0 || self.closed
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub name: String,
    pub ok: bool,
    pub detail: String,
    /// What to do about it.
    pub advice: Option<String>,
}

/// `doctor`
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnosis {
    /// Absent where no job can be held.
    pub containment: Option<Containment>,
    pub checks: Vec<Finding>,
}
