//! What the front gives its caller at the end: an exit status, and any errors and warnings.

use serde::{Deserialize, Serialize};
use tenure_proto::{Cause, Code, Error, Exit, Outcome, Report, Survivor};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub status: Exit,
    /// Why the command never ran.
    pub error: Option<Error>,
    /// Lines for stderr.
    pub complaints: Vec<String>,
    /// What ended the job and how its leader went, once it is over.
    pub end: Option<(Cause, Exit)>,
    /// Whether the keeper stays behind.
    pub(crate) stays: bool,
}

impl Ending {
    /// For a job that goes on.
    pub(crate) fn early(status: Exit, complaints: Vec<String>) -> Self {
        Self { status, error: None, complaints, end: None, stays: true }
    }

    pub(crate) fn of_job(
        report: &Report,
        mut complaints: Vec<String>,
        error: Option<Error>,
        was_taken_over: bool,
    ) -> Self {
        let mut status = report.status();
        if was_taken_over || report.cause == Cause::Crash {
            let victim = if was_taken_over { "keeper" } else { "guard" };
            complaints.push(format!("the job's {victim} was killed, so the job was ended"));
            status = Exit::code(125);
        }
        complaints.extend(report.limit.map(|limit| format!("the job reached its --max-{limit}, so it was ended")));
        if report.outcome == Outcome::Survivors {
            let name = |survivor: &Survivor| format!("{} ({}, {})", survivor.name, survivor.pid, survivor.reason);
            let survivors: Vec<String> = report.survivors.iter().take(5).map(name).collect();
            complaints.push(format!("survivors, which KILL did not end: {}", survivors.join(", ")));
        } else if !report.is_clean() {
            complaints
                .push("could not prove that the job is empty: some of its processes may still be running".to_owned());
        }
        if report.truncated {
            let why = "because nothing was reading it or it could not be written";
            complaints.push(format!("some output was dropped, {why}"));
        }
        Self { status, error, complaints, end: Some((report.cause, report.exit())), stays: !report.is_clean() }
    }
}

impl From<Error> for Ending {
    fn from(error: Error) -> Self {
        let code = match error.code {
            Code::NotExecutable => 126,
            Code::NotFound => 127,
            _ => 125,
        };
        Self { status: Exit::code(code), error: Some(error), complaints: Vec::new(), end: None, stays: false }
    }
}
