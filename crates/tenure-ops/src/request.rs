//! Asking a keeper for something, and reading its answer from the record.

use std::time::Duration;

use tenure_keeper::role;
use tenure_os::{Poll, Process, me, now, random};
use tenure_proto::record::Request;
use tenure_proto::{Code, Context, Error, Result, Signal};
use tenure_store::Record;

const PATIENCE: Duration = Duration::from_secs(5);

/// Continues a job's keeper if it is stopped. Its guard normally does, unless that is stopped too.
pub(super) fn nudge(record: &Record) {
    // Also when the job has its report: the keeper still has to run the hook and hang up.
    let (Some(who), Ok(here)) = (record.status.keeper, me::machine()) else { return };
    let Ok(keeper) = Process::pin(who.pid) else { return };
    let Ok(stat) = keeper.stat() else { return };
    if record.is_kept_by(stat.identity(), &here) && stat.is_stopped() && role::is_tenure(&stat.name) {
        let _ = keeper.send(Signal::CONT);
    }
}

/// Sends the request that `make` builds around a ticket, and waits for the answer to that ticket.
pub(super) fn ask(record: &Record, capability: &str, make: impl FnOnce(u32) -> Request) -> Result<()> {
    let job = record.job();
    let ended = || Error::new(Code::NotRunning, format!("job {job} is not running"));
    if !record.can(capability) {
        return Err(Error::new(
            Code::Unsupported,
            format!("job {job} is held by an older tenure, which cannot {capability}; stop it and start it again"),
        ));
    }
    let line = record.call().system("cannot open the job's FIFO")?.filter(|_| record.is_live()).ok_or_else(ended)?;
    let (ticket, began) = (random() as u32, now());
    line.send(&make(ticket)).system("cannot reach the job's keeper")?;
    let mut pause = Duration::from_micros(200);
    loop {
        let is_closed = Poll::default().closed(&line).until(now() + pause).wait().is_closed(&line);
        let record = record.reread().ok_or_else(ended)?;
        match record.answer(ticket) {
            Some(answer) => return answer.error.map_or(Ok(()), Err),
            None if is_closed => return Err(ended()),
            None if began.until(now()) > PATIENCE => {
                return Err(Error::new(
                    Code::Timeout,
                    format!("the keeper of job {job} did not answer; `tenure ls` shows the job's state"),
                ));
            }
            None => nudge(&record),
        }
        pause = (pause * 2).min(Duration::from_millis(50));
    }
}

/// Has the keeper signal the leader, or every member.
pub fn signal(record: &Record, signal: Signal, members: bool) -> Result<()> {
    if !matches!(signal, Signal::TERM | Signal::INT | Signal::KILL) {
        tenure_os::capabilities::POSIX_SIGNALS.require("a signal other than TERM, INT and KILL")?;
    }
    tenure_keeper::check_signal(signal)?;
    ask(record, "signal", |ticket| Request::Signal { ticket, signal, members })
}
