//! What can be seen of a job while it runs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use tenure_proto::answer;

use crate::report::os_string;
use crate::{State, Stream};

/// A job, as `tenure ls` sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobInfo {
    /// The job's id, which [`Job::find`](crate::Job::find) takes.
    pub id: String,
    /// The job's name, if it has one, which [`Workspace::job`](crate::Workspace::job) takes.
    pub name: Option<OsString>,
    /// The id of the job that this one was started in.
    pub parent_job: Option<String>,
    /// Its state, such as starting, running or stopping.
    pub state: State,
    /// The command, for display. A long one is truncated.
    pub argv: Vec<OsString>,
    /// The directory that it started in.
    pub directory: PathBuf,
    /// Its labels, by key.
    pub labels: BTreeMap<String, String>,
    /// Its `$PORT`.
    pub port: Option<u16>,
    /// Where it listened when it became ready, if nothing of it listens there now: `port:N`, `unix:PATH` or `port`.
    pub lost_listener: Option<String>,
    /// Which run of the command this is: 1 at first, and one more for each restart.
    pub generation: u32,
    /// How long ago it started.
    pub age: Duration,
    /// Its processes, each parent before its children.
    pub processes: Vec<Member>,
}

/// A live process of a job.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// Its process id.
    pub pid: u32,
    /// Its parent's process id.
    pub parent: u32,
    /// The kernel's name for it.
    pub name: OsString,
    /// Its command line.
    pub argv: Vec<OsString>,
    /// The TCP ports that it listens on.
    pub ports: Vec<u16>,
    /// How long ago it started.
    pub age: Duration,
    /// The processor time that it has used.
    pub cpu_time: Duration,
    /// Its resident memory.
    pub rss_bytes: u64,
}

impl JobInfo {
    pub(crate) fn new(job: answer::JobInfo) -> Self {
        let member = |member: answer::Member| Member {
            pid: member.pid,
            parent: member.ppid,
            name: os_string(&member.name),
            argv: member.argv.iter().map(os_string).collect(),
            ports: member.ports,
            age: Duration::from_millis(member.age_ms),
            cpu_time: Duration::from_millis(member.cpu_ms),
            rss_bytes: member.rss_bytes,
        };
        Self {
            id: job.job.to_string(),
            name: job.name.as_ref().map(os_string),
            parent_job: job.parent_job.map(|parent| parent.to_string()),
            state: job.state,
            argv: job.argv.iter().map(os_string).collect(),
            directory: job.directory.as_path().to_owned(),
            labels: job.labels,
            port: job.port,
            lost_listener: job.lost_listener,
            generation: job.generation,
            age: Duration::from_millis(job.age_ms),
            processes: job.processes.into_iter().map(member).collect(),
        }
    }
}

/// A part of a job's log.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Logs {
    /// What was written, in order, and to which stream.
    pub chunks: Vec<(Stream, Vec<u8>)>,
    /// The cursor to pass to the next call, to read what follows.
    pub cursor: u64,
    /// How many bytes were asked for and are no longer in the log.
    pub dropped_bytes: u64,
    /// Whether this is the end of the log, and no more will be written.
    pub closed: bool,
}

impl Logs {
    pub(crate) fn new(output: answer::Output) -> Self {
        let chunks = output.chunks.iter().map(|chunk| (chunk.stream, chunk.data.as_bytes().to_vec())).collect();
        Self { chunks, cursor: output.cursor, dropped_bytes: output.dropped_bytes, closed: output.closed }
    }

    /// Both streams as one.
    pub fn bytes(&self) -> Vec<u8> {
        self.chunks.iter().flat_map(|(_, bytes)| bytes).copied().collect()
    }
}
