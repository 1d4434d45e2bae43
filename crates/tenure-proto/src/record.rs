//! What the state directory holds about a job, and what its keeper can be asked.
//!
//! These types are stored on disk, and a newer command may talk to an older keeper. So a field may be added, with a
//! default, but none may change.

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use crate::machine::{Machine, Place};
use crate::{
    AgentJob, Error, Exit, Generation, Identity, JobId, Labels, Leader, Mark, Pid, Policy, Report, Signal, Span, Text,
    WindowSize, Workspace,
};

/// FNV-1a, mixed so that any of its bits will do. What is made of it is stored, so it may never change.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = bytes.iter().fold(0xcbf2_9ce4_8422_2325, step);
    (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The first line of a record. It never changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    pub job: JobId,
    pub name: Option<Text>,
    pub workspace: Workspace,
    /// Where the command started.
    pub directory: Text,
    /// For display: a long command is cut.
    pub argv: Vec<Text>,
    /// Milliseconds since 1970.
    pub created_ms: u64,
    pub machine: Machine,
    pub mark: Option<Mark>,
    pub parent_job: Option<JobId>,
    /// What the job can be asked: `stop`, `signal`, `pause`, `restart`, and `input` on its socket.
    pub capabilities: Vec<String>,
    pub policy: Policy,
    /// The session that the leader started in, unless it was given its own.
    pub session: Option<Pid>,
    /// Present when the job has an `--on-end` hook.
    pub on_end_timeout: Option<Span>,
    /// Whether this job is the work of a stop (`--on-end`, `--then`), which barriers let through.
    pub cleanup: bool,
    /// The job's `$PORT`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// The size that the job's terminal began with, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<WindowSize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<CgroupSite>,
    /// `--user`. A command that is run for the job must be that user's too, since members may have changed its files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<Text>,
    /// Present if `up` started the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<Box<crate::stack::Membership>>,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// Present if `setup`'s wrapper made the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<Box<AgentJob>>,
    /// Present if the job has a name, and an owner that it ends with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owners: Option<Box<Owners>>,
}

/// Whom a job ends with. The keeper has its own hold on them, so this is for others to read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Owners {
    pub processes: Vec<Identity>,
    /// The caller of a `run` that named no owner. It counts only until `run` returns.
    pub caller: Option<Identity>,
    pub has_lease: bool,
}

/// Where a job's cgroup is made. Only [`Status::cgroup_id`] says whether the one that is there now is the job's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CgroupSite {
    pub parent: Text,
    pub namespace: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    #[default]
    Starting,
    Running,
    Paused,
    Stopping,
    /// Between two generations.
    Backoff,
    /// The leader has exited, and the other members live on.
    Kept,
    /// The job has ended, and the output of spared processes is still being logged.
    Draining,
    Ended,
    /// Guard and keeper were both killed. `stop` or `gc` recovers the job.
    Crashed,
    #[serde(other)]
    Unknown,
}

crate::worded!(State);

/// Every later line of a record. The last one is the truth.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub state: State,
    /// The process that holds the job: the keeper, or the guard once it has taken over.
    pub keeper: Option<Identity>,
    /// For a job with a name: its front if that stays, and its guard. Together with the keeper they are the whole job.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holders: Vec<Identity>,
    pub leader: Option<Pid>,
    pub exit: Exit,
    /// How many times the command has been started.
    pub generation: u32,
    /// The leader of the generation before this one.
    pub previous: Option<Leader>,
    /// Those that took the place of this generation's leader.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub successors: Vec<crate::Named>,
    /// The last few generations that are over, once there has been a restart or one is due.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub generations: Vec<Generation>,
    /// Why the command could not be run, this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Error>,
    pub report: Option<Report>,
    /// The answers to the last few requests that asked for one.
    pub answers: Vec<Answer>,
    /// Where members are tracked: those whose parent is not a member. Some may have exited.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub roots: Vec<Identity>,
    /// Where this generation listened when it became ready, written as a check: `port`, `port:N` or `unix:PATH`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listener: Option<String>,
    /// The check and its answer, once it has failed for good, or could not be made within `--ready-timeout`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_check: Option<String>,
    /// At least this much has been written for the log, whether or not it could be stored. Exact once the job has ended.
    #[serde(skip_serializing_if = "is_zero")]
    pub output_bytes: u64,
    /// The inode of the job's cgroup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup_id: Option<u64>,
    /// When this was written, in milliseconds since 1970. Only a job that has a log says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_ms: Option<u64>,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    pub ticket: u32,
    pub error: Option<Error>,
}

/// A line on a job's FIFO. A keeper ignores the ones that it does not know.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
pub enum Request {
    Stop { grace_ms: Option<u64> },
    Signal { ticket: u32, signal: Signal, members: bool },
    Pause { ticket: u32, end_after_ms: Option<u64> },
    Resume { ticket: u32 },
    Restart { ticket: u32 },
}

/// The jobs that a stop covers, present and future. A barrier's file holds one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    All,
    Workspace(Workspace),
    /// Jobs whose workspace or starting directory is at or under this canonical directory.
    Under(Text),
}

impl Scope {
    pub fn covers(&self, header: &Header) -> bool {
        match self {
            Self::All => true,
            Self::Workspace(workspace) => header.workspace == *workspace,
            Self::Under(top) => {
                let under = |path: &Path| path.starts_with(top.as_path());
                under(header.directory.as_path()) || header.workspace.directory().is_some_and(under)
            }
        }
    }
}

/// Where a piece of output came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stream {
    /// Also stderr, when both were the same file or a terminal.
    Stdout,
    Stderr,
}
