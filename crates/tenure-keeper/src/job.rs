//! The state and descriptors that the guard and the keeper both have, so that either can finish the job.

use tenure_os::Signals;
use tenure_proto::record::Header;
use tenure_proto::{Error, Identity, Moment, Restart, Spec};
use tenure_store::Recorder;

use crate::ladder::Ladder;
use crate::limits::Limits;
use crate::machine::{FrontRole, Machine, Settings};
use crate::messages::Shared;
use crate::mode::Mode;
use crate::named::NamedJobs;
use crate::output::relay::Relay;
use crate::output::reports::ReportWriters;
use crate::start::seating::Seating;

pub struct Job {
    pub spec: Spec,
    pub mode: Mode,
    pub header: Header,
    pub began: Moment,
    pub signals: Signals,
    /// The caller's descriptors.
    pub inherited: Vec<i32>,
    /// `None` where there is no usable state directory.
    pub recorder: Option<Recorder>,
    pub reports: ReportWriters,
    pub relay: Relay,
    pub seating: Seating,
    pub limits: Limits,
    pub machine: Machine,
    /// For [`Status::holders`](tenure_proto::record::Status::holders). `None` for a job that is not to be spared.
    pub holders: Option<Vec<Identity>>,
}

/// The machine for a job that begins at `began`.
pub fn machine(spec: &Spec, mode: Mode, header: &Header, began: Moment) -> Machine {
    let role = match mode {
        Mode::Foreground => FrontRole::Foreground,
        Mode::Check | Mode::Hook | Mode::Init => FrontRole::Detached,
        Mode::Background => FrontRole::Starter,
        Mode::Service => FrontRole::Service,
    };
    let settings = Settings {
        role,
        leftovers: spec.leftovers.unwrap_or_default(),
        linger: spec.linger(),
        grace: header.policy.grace.0,
        hook_timeout: spec.on_end_timeout().map(|timeout| timeout.0),
        has_ready_check: spec.service.ready.is_some(),
        allows_successor: spec.allows_successor(),
        has_restart_policy: spec.service.restart() != Restart::No,
        health_interval: spec.service.health.as_ref().map(|_| spec.service.health_interval()),
        front_idle_timeout: spec.idle_timeout().filter(|_| mode == Mode::Foreground || spec.service.pty),
    };
    let timeout_at = spec.timeout().map(|timeout| began + timeout);
    Machine::new(settings, Ladder::new(&header.policy, header.session), timeout_at, mode == Mode::Init)
}

impl Job {
    /// For front and guard, before they fork. The keeper then inherits who they are, and need not guess at its parents.
    pub fn count_as_holder(&mut self) {
        let Some(holders) = &mut self.holders else { return };
        // A front's children from before its `exec` are not the job's, and would be spared with it.
        match tenure_os::me::identity().ok().filter(|_| !tenure_os::children::any()) {
            Some(me) => holders.push(me),
            None => self.holders = None,
        }
    }

    pub fn named_jobs(&self) -> NamedJobs {
        NamedJobs::of(&self.header, self.recorder.as_ref().map(Recorder::store))
    }

    pub fn close(&mut self, shared: Shared) {
        match (shared, &mut self.recorder) {
            (Shared::Output(stream), _) => self.relay.close(stream),
            (Shared::Reports, _) => self.reports = ReportWriters::default(),
            (Shared::Fifo, Some(recorder)) => recorder.hang_up(),
            (Shared::Fifo, None) => {}
        }
    }

    /// Whether the front has a part in moving the job's output, or in deciding its end.
    pub fn front_must_flush(&self) -> bool {
        self.relay.is_on_standby() || self.mode == Mode::Service || self.spec.service.pty
    }

    /// From now on, this process reads the job's output into the log.
    pub fn take_over_output(&mut self) {
        let log = self.recorder.as_ref().map(|recorder| (recorder.store(), &self.header.job, self.spec.log_size()));
        self.relay.take_over(log);
    }

    /// Lets go of the caller's descriptors, so that when the command closes a pipe, its other end notices.
    pub fn release_inherited(&mut self, keep_stderr: bool) {
        let released = self.inherited.drain(..).filter(|&number| !(keep_stderr && number == 2));
        released.for_each(tenure_os::fd::release_inherited);
    }

    /// Gives memory back before a long sleep.
    pub fn trim(&self) {
        tenure_os::me::trim_memory();
        // A service's start runs much code that is not needed again. A plain job would only pay for it at its end.
        if self.mode == Mode::Service {
            tenure_os::me::trim_code();
        }
    }

    /// The command never ran and never will.
    pub fn abandon(&mut self, error: &Error) {
        self.limits.remove(&self.header.job);
        self.reports.fail(error);
        if let Some(recorder) = self.recorder.take() {
            recorder.withdraw();
        }
    }
}
