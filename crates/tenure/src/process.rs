//! Finding, probing and stopping processes that tenure did not start.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use tenure_ops as ops;
use tenure_proto::{Parent, process as wire};

use crate::plan::{limit, parse, span};
use crate::report::os_string;
use crate::{Error, Health, Job, Outcome, Presence, Result, Signal, Why};

/// A name for one process that, unlike a pid, is never used again. It can be stored as text, and parsed again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Token(tenure_proto::Token);

impl fmt::Display for Token {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self(parse("token", text)?))
    }
}

/// Which process to [`find`]. It needs at least one condition, and all must hold.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Query(pub(crate) wire::Selectors);

impl Query {
    /// A query with no conditions yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Matches the process with this pid.
    pub fn pid(self, pid: u32) -> Self {
        Self(wire::Selectors { pid: Some(pid), ..self.0 })
    }

    /// Matches a process that listens on this TCP port.
    pub fn port(self, port: u16) -> Self {
        Self(wire::Selectors { port: Some(port), ..self.0 })
    }

    /// Matches a process whose arguments, joined by spaces, contain this text. This process, its ancestors and tenure's
    /// own never match.
    pub fn argv_contains(self, text: impl AsRef<OsStr>) -> Self {
        Self(wire::Selectors { argv_contains: Some(text.as_ref().into()), ..self.0 })
    }

    /// Matches a process that runs this program: a path, or a name.
    pub fn exe(self, program: impl AsRef<OsStr>) -> Self {
        Self(wire::Selectors { exe: Some(program.as_ref().into()), ..self.0 })
    }

    /// Matches a process with this real user id.
    pub fn uid(self, uid: u32) -> Self {
        Self(wire::Selectors { uid: Some(uid), ..self.0 })
    }

    /// Matches a child of the process that this token names.
    pub fn parent(self, parent: &Token) -> Self {
        Self(wire::Selectors { parent: Some(Parent::Token(parent.0.clone())), ..self.0 })
    }
}

/// What [`find`] proved.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found {
    /// Whether there is exactly one such process.
    pub result: Presence,
    /// The reason for any other result.
    pub reason: Option<Why>,
    /// The reason, as a line for people.
    pub detail: Option<String>,
    /// The matches. If the result is unknown there may be more.
    pub processes: Vec<Process>,
}

/// A process that was found.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// The token that names it, which [`probe`] and [`stop_process`] take.
    pub token: Token,
    /// Its process id.
    pub pid: u32,
    /// Its parent's process id.
    pub parent: u32,
    /// Its real user id.
    pub uid: u32,
    /// The kernel's name for it.
    pub name: OsString,
    /// Its command line.
    pub argv: Vec<OsString>,
    /// The id of the innermost job that it belongs to, if any.
    pub job: Option<String>,
}

impl Process {
    pub(crate) fn new(process: wire::ProcessInfo) -> Self {
        Self {
            token: Token(process.token),
            pid: process.pid,
            parent: process.ppid,
            uid: process.uid,
            name: os_string(&process.name),
            argv: process.argv.iter().map(os_string).collect(),
            job: process.job.map(|job| job.to_string()),
        }
    }
}

/// Looks for a process. Finding none, or several, is not an error: see [`Found::result`].
///
/// ```
/// let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
/// let found = tenure::find(tenure::Query::new().port(listener.local_addr()?.port()))?;
/// assert_eq!((found.result, found.processes[0].pid), (tenure::Presence::Found, std::process::id()));
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn find(query: Query) -> Result<Found> {
    let found = ops::find(&query.0)?;
    let processes = found.processes.into_iter().map(Process::new).collect();
    Ok(Found { result: found.result, reason: found.reason, detail: found.detail, processes })
}

/// A [check](crate::Command::ready) to run once. A `&str` converts to one.
#[derive(Debug, Clone)]
#[must_use]
pub struct Probe {
    check: String,
    http_status: Option<String>,
    timeout: Option<Duration>,
}

impl Probe {
    /// A probe that runs this check.
    pub fn new(check: impl Into<String>) -> Self {
        Self { check: check.into(), http_status: None, timeout: None }
    }

    /// The statuses that pass an HTTP check, such as `200-299,401`. The default is `200-399`.
    pub fn http_status(self, statuses: impl Into<String>) -> Self {
        Self { http_status: Some(statuses.into()), ..self }
    }

    /// The time limit for the check. The default is 5 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    fn parse(self) -> Result<wire::Probe> {
        Ok(wire::Probe {
            check: parse("check", &self.check)?,
            http_status: self.http_status.map(|statuses| parse("statuses", &statuses)).transpose()?,
            timeout: self.timeout.and_then(limit),
        })
    }
}

impl From<&str> for Probe {
    fn from(check: &str) -> Self {
        Self::new(check)
    }
}

/// What a probe saw.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Probed {
    /// Whether the check passed.
    pub result: Health,
    /// The reason for any other result.
    pub reason: Option<Why>,
    /// What was seen, as a line for people.
    pub detail: String,
    /// The HTTP status, if there was an answer.
    pub http_status: Option<u16>,
    /// If another process holds the port, its pid, when that is known.
    pub holder: Option<u32>,
}

impl Probed {
    fn new(probed: wire::Probed) -> Self {
        let holder = probed.holder.map(|holder| holder.pid);
        Self { result: probed.result, reason: probed.reason, detail: probed.detail, http_status: probed.status, holder }
    }
}

/// Runs a check against one process. A listener must be that process's own, before the request and after it.
pub fn probe(process: &Token, probe: impl Into<Probe>) -> Result<Probed> {
    Ok(Probed::new(ops::probe_process(&process.0, &probe.into().parse()?)?))
}

impl Job {
    /// Runs a check once. A listener must be one of the job's processes.
    pub fn probe(&self, probe: impl Into<Probe>) -> Result<Probed> {
        Ok(Probed::new(ops::probe_job(&self.record()?, &probe.into().parse()?)?))
    }
}

/// What [`stop_process`] did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProcessStopped {
    /// [`Empty`](Outcome::Empty) if the process has gone, [`Survivors`](Outcome::Survivors) if not, and
    /// [`Unverified`](Outcome::Unverified) if the token could not be proved.
    pub outcome: Outcome,
    /// Why this call did not end it.
    pub reason: Option<Why>,
    /// What happened, as a line for people.
    pub detail: String,
    /// The last signal that was sent.
    pub signal: Option<Signal>,
}

/// Sends TERM, and KILL after `grace`, to this process and no other: not even its children.
pub fn stop_process(process: &Token, grace: Duration) -> Result<ProcessStopped> {
    let stopped = ops::stop_process(&process.0, Some(span(grace).0))?;
    Ok(ProcessStopped {
        outcome: stopped.outcome,
        reason: stopped.reason,
        detail: stopped.detail,
        signal: stopped.signal,
    })
}
