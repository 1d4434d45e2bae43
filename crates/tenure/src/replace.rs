//! Replacing a process that someone else respawns.

use std::time::Duration;

use tenure_proto::process as wire;

use crate::plan::{limit, parse, span};
use crate::{Process, Query, Replacement, Result, Signal, Stage, Why};

/// How to [`replace`] a process. Its successor is the process that its supervisor starts in its place. A `&str`
/// converts to this, as the check that the successor must pass.
#[derive(Debug, Clone)]
#[must_use]
pub struct Replace {
    ready: String,
    http_status: Option<String>,
    unless_healthy: Option<Duration>,
    grace: Option<Duration>,
    timeout: Option<Duration>,
}

impl Replace {
    /// The successor must pass this [check](crate::Command::ready).
    pub fn new(ready: impl Into<String>) -> Self {
        Self { ready: ready.into(), http_status: None, unless_healthy: None, grace: None, timeout: None }
    }

    /// The statuses that pass an HTTP check, such as `200-299,401`. The default is `200-399`.
    pub fn http_status(self, statuses: impl Into<String>) -> Self {
        Self { http_status: Some(statuses.into()), ..self }
    }

    /// Leaves the process alone if it passes the check within this long.
    pub fn unless_healthy(self, patience: Duration) -> Self {
        Self { unless_healthy: Some(patience), ..self }
    }

    /// The time from TERM to KILL. The default is 5 s.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: Some(grace), ..self }
    }

    /// The time limit for the whole replacement. The default is 150 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}

impl From<&str> for Replace {
    fn from(ready: &str) -> Self {
        Self::new(ready)
    }
}

/// What [`replace`] did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replaced {
    /// Whether a process passes the check now.
    pub result: Replacement,
    /// Where it failed. Nothing is signalled before [`Stage::Stop`].
    pub stage: Option<Stage>,
    /// Why it failed.
    pub reason: Option<Why>,
    /// The reason, as a line for people.
    pub detail: Option<String>,
    /// The process that was found at first.
    pub old: Option<Process>,
    /// Its successor, if one was seen.
    pub new: Option<Process>,
    /// The last signal that `old` was sent.
    pub signal: Option<Signal>,
}

/// Stops the one process that matches, waits for its supervisor to start another, and checks that one. A failure to do
/// so is not an error: see [`Replaced::result`].
pub fn replace(query: Query, how: impl Into<Replace>) -> Result<Replaced> {
    let how = how.into();
    let how = wire::Replace {
        ready: parse("check", &how.ready)?,
        http_status: how.http_status.map(|statuses| parse("statuses", &statuses)).transpose()?,
        unless_healthy: how.unless_healthy.map(span),
        grace: how.grace.map(span),
        timeout: how.timeout.and_then(limit),
    };
    let wire::Replaced { result, stage, reason, detail, old, new, signal } = tenure_ops::replace(&query.0, &how)?;
    Ok(Replaced { result, stage, reason, detail, old: old.map(Process::new), new: new.map(Process::new), signal })
}
