//! The entries of a merged log.

use serde::Serialize;
use tenure_proto::record::Stream;
use tenure_proto::{Cause, Generation, JobId, Leader, Limit, Outcome, Reason, Report, Text};

#[derive(Debug, Clone, Serialize)]
pub struct Entry {
    /// Milliseconds since 1970. `None` where no time was kept.
    #[serde(skip)]
    pub time_ms: Option<u64>,
    pub job: JobId,
    pub name: Option<Text>,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// A line, with its newline if it has one.
    Output {
        stream: Stream,
        data: Text,
    },
    /// Output that is no longer in the log.
    Dropped {
        bytes: u64,
    },
    Started,
    /// A run of the command is over, and another is due.
    Exited {
        generation: u32,
        #[serde(flatten)]
        how: Ending,
    },
    Restarted {
        generation: u32,
        /// Of the run before.
        #[serde(flatten)]
        after: Option<Ending>,
    },
    Ended {
        #[serde(flatten)]
        how: Ending,
        outcome: Outcome,
        reason: Option<Reason>,
    },
    /// Guard and keeper were both killed.
    Crashed,
}

#[derive(Debug, Clone, Serialize)]
pub struct Ending {
    pub cause: Cause,
    pub leader: Option<Leader>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<Limit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_check: Option<String>,
}

impl From<&Generation> for Ending {
    fn from(run: &Generation) -> Self {
        Self { cause: run.cause, leader: run.leader, limit: run.limit, last_check: run.last_check.clone() }
    }
}

impl From<&Report> for Ending {
    fn from(report: &Report) -> Self {
        Self { cause: report.cause, leader: report.leader, limit: report.limit, last_check: report.last_check.clone() }
    }
}
