//! Waiting for a job to end. That needs no socket: the keeper's FIFO closes, and the job's record says why.

use std::time::Duration;

use tenure_keeper::recovery;
use tenure_os::{Poll, now};
use tenure_proto::record::State;
use tenure_proto::{Code, Context, Error, Moment, Reason, Report, Result};
use tenure_store::Record;

/// Between the FIFO's closing and the lock's, or when the FIFO has been deleted and cannot be reached.
const LOOK_AGAIN: Duration = Duration::from_millis(10);

pub(super) enum End {
    Reported(Box<Report>),
    /// Guard and keeper are gone, and left no report.
    Crashed,
    /// The start was refused after its record had appeared.
    Withdrawn,
}

/// `None` if the job has not ended by `deadline`. Leaves the newest sight of the record in `record`.
pub(super) fn await_end(record: &mut Record, deadline: Option<Moment>) -> Result<Option<End>> {
    let lost = |record: &Record| End::Reported(Box::new(recovery::unverified(record, Reason::NoRecord)));
    // If it is deleted meanwhile, the report is still written to this.
    let file = record.open();
    loop {
        // The line first: if it is open now, its closing cannot be missed.
        let line = record.call().system("cannot open the job's FIFO")?;
        match record.reread_with(file.as_ref()) {
            Some(fresh) => *record = fresh,
            None if line.is_some() => {}
            None => return Ok(Some(if record.status.leader.is_none() { End::Withdrawn } else { lost(record) })),
        }
        match (record.state(), &record.status.report, &line) {
            (State::Crashed, ..) => return Ok(Some(End::Crashed)),
            (_, Some(report), None) => return Ok(Some(End::Reported(Box::new(report.clone())))),
            (State::Ended, None, None) => return Ok(Some(lost(record))),
            _ if deadline.is_some_and(|deadline| now() >= deadline) => return Ok(None),
            (.., Some(line)) => Poll::default().closed(line).until(deadline).wait(),
            (.., None) => Poll::default().until(now() + LOOK_AGAIN).wait(),
        };
    }
}

/// The job's report, once it has one and its hook has run.
pub fn wait(record: &Record, timeout: Option<Duration>) -> Result<Report> {
    let (mut record, job, _pin) = (record.clone(), record.job(), record.pin());
    match await_end(&mut record, timeout.map(|timeout| now() + timeout))? {
        Some(End::Reported(report)) => Ok(*report),
        Some(End::Crashed) => {
            let outlived = recovery::outlived_report(&record, &recovery::Namespaces::default());
            Ok(outlived.unwrap_or_else(|| recovery::unverified(&record, Reason::NoAnswer)))
        }
        Some(End::Withdrawn) => Err(Error::new(Code::NoSuchJob, format!("job {job} never started"))),
        None => Err(Error::new(Code::Timeout, format!("job {job} has not ended yet"))),
    }
}
