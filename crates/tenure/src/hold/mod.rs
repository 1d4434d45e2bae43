//! The state behind a `Job`, shared by the blocking and the async API.
//!
//! Each state has `look` methods, which never block, and return an answer if there is one yet. It also gives a
//! [`WaitSet`] to sleep on before the next call. All progress is kept in the state, so a wait can be abandoned at any
//! time.

mod capture;
mod launch;
mod wait_set;

use std::io::PipeWriter;
use std::process::ExitStatus;
use std::time::Duration;

pub use capture::{Callback, Capture, Keeping};
pub use launch::{Spawning, Starting};
use tenure_ops as ops;
use tenure_ops::helper::Front;
#[cfg(feature = "tokio")]
pub use tenure_ops::helper::Pipes;
pub use tenure_ops::helper::{WaitSet, Watched};
use tenure_os::portable::AsFd;
use tenure_os::{host, me};
use tenure_proto::record::State;
use tenure_proto::{Code, Context, Error, Exit, JobId, Outcome, Pid, Report, Result};
use tenure_store::{Line, Pin, Record, Store};
pub use wait_set::{block, block_for, in_background};

/// How long a front may take to exit once its job is known to have ended.
const FRONT_PATIENCE: Duration = Duration::from_secs(3);
/// How long a closed lease may take to show in the record.
const LEASE_PATIENCE: Duration = Duration::from_millis(250);
/// How often a record is read for a change that closes no FIFO.
const TICK: Duration = Duration::from_millis(25);

/// What becomes of a job when its hold is dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fate {
    End,
    GoOn,
    /// Nothing is left to do, or this is the thread that does it.
    Settled,
}

pub struct Hold {
    pub id: JobId,
    pub keeping: Keeping,
    /// The helper, for a job that was spawned.
    front: Option<Front>,
    lease: Option<PipeWriter>,
    fate: Fate,
    /// The process that made this. A copy in a child that it forked has no say.
    host: Pid,
    /// The newest report. One that says `kept` or `survivors` is not the last.
    report: Option<Report>,
    /// The generation whose leader is being waited for.
    awaited: Option<u32>,
    /// When the record was last consulted: the job's FIFO, which closes at its end, and whether that is not enough.
    line: Option<Line>,
    is_polling: bool,
    /// The job is not pruned while there is a handle to it.
    _pins: Vec<Pin>,
}

/// By id alone, so that it can never be another job that has this name.
pub fn record(id: &JobId) -> Result<Record> {
    let found = Store::for_reading()?.iter().find_map(|store| store.get(id)).transpose()?;
    found.ok_or_else(|| Error::new(Code::NoSuchJob, format!("job {id} has no record")))
}

/// Blocks until the job has ended. `None` for a job without a record.
pub fn stop(id: &JobId, grace: Option<Duration>) -> Result<Option<Report>> {
    let record = match record(id) {
        Err(Error { code: Code::NoSuchJob | Code::StateUnusable, .. }) => return Ok(None),
        found => found?,
    };
    let stopped = ops::stop_records(vec![record], grace.map(|grace| crate::plan::span(grace).0));
    Ok(stopped.jobs.into_iter().find(|report| report.job == *id))
}

impl Hold {
    /// A hold that does not own its job.
    pub fn on(id: JobId) -> Self {
        Self {
            _pins: Store::for_reading().unwrap_or_default().iter().map(|store| store.pin(&id)).collect(),
            id,
            keeping: Keeping::default(),
            front: None,
            lease: None,
            fate: Fate::Settled,
            host: me::pid(),
            report: None,
            awaited: None,
            line: None,
            is_polling: false,
        }
    }

    pub fn leader(&self) -> Option<Pid> {
        match &self.front {
            Some(front) => front.started.as_ref().map(|(_, pid)| *pid),
            None => record(&self.id).ok()?.status.leader,
        }
    }

    /// How the leader ended, if it has.
    pub fn look_for_exit(&mut self) -> Result<Option<ExitStatus>> {
        self.is_polling = false;
        let exit = match &mut self.front {
            Some(front) => front.advance().exit,
            None => self.recorded_exit().unwrap_or_default(),
        };
        if let Some(status) = host::exit_status(exit) {
            return Ok(Some(status));
        }
        let Some(exit) = self.look_for_end()?.as_ref().map(Report::exit) else {
            self.is_polling |= self.front.is_none();
            // That second look may have read of the exit, which nothing would then wake the caller for.
            return Ok(self.front.as_ref().and_then(|front| host::exit_status(front.exit)));
        };
        let unknown = || Error::new(Code::Crashed, format!("it is not known how the leader of job {} ended", self.id));
        host::exit_status(exit).map(Some).ok_or_else(unknown)
    }

    /// A restart between two looks must not hide the exit that came before it.
    fn recorded_exit(&mut self) -> Option<Exit> {
        let status = record(&self.id).ok()?.status;
        let is_past = *self.awaited.get_or_insert(status.generation.max(1)) < status.generation;
        let exit = status.previous.filter(|_| is_past).map_or(status.exit, |leader| leader.exit);
        self.awaited.take_if(|_| exit.is_known());
        Some(exit)
    }

    /// The report, once the job has one and its hook has run.
    pub fn look_for_end(&mut self) -> Result<Option<Report>> {
        (self.line, self.is_polling) = (None, false);
        if let Some(front) = &mut self.front {
            if !front.advance().is_over() {
                return Ok(None);
            }
            self.report = self.report.take().or(front.report.take());
        }
        if self.report.is_none() {
            let record = record(&self.id)?;
            // The line first: if it is open now, its closing cannot be missed.
            self.line = record.call().system("cannot open the job's FIFO")?;
            self.is_polling = self.line.is_none();
            match ops::wait(&record, Some(Duration::ZERO)) {
                Err(Error { code: Code::Timeout, .. }) => {}
                report => self.report = Some(report?),
            }
        }
        Ok(self.report.clone())
    }

    /// The report, if a stop could add nothing to it.
    pub fn last_word(&mut self) -> Option<Report> {
        if self.front.is_some() {
            let _ = self.look_for_end();
        }
        self.report.clone().filter(Report::is_stopped)
    }

    /// Takes in what [`stop`] gave. The end is then worth waiting for, for as long as this says.
    pub fn stopped(&mut self, report: Option<Report>) -> Option<Duration> {
        let Some(report) = report else {
            self.lease = None;
            self.front.iter().for_each(|front| front.helper.terminate());
            return None;
        };
        let patience = if report.is_stopped() { FRONT_PATIENCE } else { Duration::ZERO };
        self.report = Some(report);
        Some(patience)
    }

    /// What a stop has to say after that wait.
    pub fn verdict(&self) -> Result<Report> {
        let report = self.report.clone().filter(|report| report.outcome != Outcome::Kept);
        report.ok_or_else(|| Error::new(Code::NotStopped, format!("job {} has no record to prove its end", self.id)))
    }

    /// Has the job end with this hold, even if it would outlive the host.
    fn own(&mut self) {
        self.fate = Fate::End;
    }

    pub fn detach(&mut self) {
        if self.fate == Fate::End {
            self.fate = Fate::GoOn;
        }
    }

    /// Ends the job unless it is to go on, reaps the helper, and keeps the lease for as long as it matters.
    fn see_out(mut self, fate: Fate) {
        if fate == Fate::End {
            // The lease has been closed, which is enough unless a child that the host forked holds it too.
            let _ = block_for(&mut self, LEASE_PATIENCE, Self::look_for_end);
            let is_ending = record(&self.id).is_ok_and(|record| record.state() == State::Stopping);
            if !is_ending && self.last_word().is_none() {
                let report = stop(&self.id, None).ok().flatten();
                self.stopped(report);
            }
        }
        if let Some(front) = &mut self.front {
            front.helper.reap();
        }
        if let Some(lease) = &self.lease {
            while !tenure_os::Poll::default().broken(lease).wait().is_closed(lease) {}
        }
    }
}

impl Watched for Hold {
    fn wait_set(&self) -> WaitSet<'_> {
        let mut wait_set = self.front.as_ref().map(Front::wait_set).unwrap_or_default();
        // macOS does not make a FIFO's writing end readable when its reader goes.
        let line = self.line.as_ref().filter(|_| tenure_os::capabilities::FIFO_WAKES_WRITER);
        wait_set.fds.extend(line.map(AsFd::as_fd));
        wait_set.shorten((self.is_polling || (self.line.is_some() && line.is_none())).then_some(TICK));
        wait_set
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.fate == Fate::Settled || self.host != me::pid() {
            return;
        }
        let is_over = self.last_word().is_some();
        let fate = if is_over { Fate::Settled } else { self.fate };
        let mut rest = Self::on(self.id.clone());
        rest.front = self.front.take().filter(|front| !front.helper.is_reaped());
        rest.lease = self.lease.take().filter(|_| fate == Fate::GoOn);
        if fate == Fate::End || rest.front.is_some() || rest.lease.is_some() {
            in_background(move || rest.see_out(fate));
        }
    }
}
