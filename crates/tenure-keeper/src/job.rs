//! The state that guard and keeper both have, so that either can finish the job.

use tenure_os::Signals;
use tenure_proto::record::Header;
use tenure_proto::{Cause, Error, Exit, Identity, Leader, Limit, Moment, Pid, Report, Spec};
use tenure_store::Recorder;

use crate::ladder::Ladder;
use crate::limits::Limits;
use crate::messages::Note;
use crate::outlets::Outlets;
use crate::prepare::Mode;
use crate::pump::Pump;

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
    pub outlets: Outlets,
    pub pump: Pump,
    pub ladder: Ladder,
    pub limits: Limits,
    pub progress: Progress,
}

#[derive(Default)]
pub struct Progress {
    pub leader: Option<Pid>,
    /// Tells the leader from a later process with its pid, unless it is 0.
    pub leader_birth: u64,
    pub exit: Exit,
    pub generation: u32,
    pub is_paused: bool,
    pub cause: Option<Cause>,
    pub limit: Option<Limit>,
    pub report: Option<Report>,
    pub is_hooked: bool,
    pub hook: Option<Pid>,
    pub is_released: bool,
    /// See [`Note::Rooted`].
    pub roots: Vec<Identity>,
}

impl Job {
    pub fn apply(&mut self, note: Note) {
        let progress = &mut self.progress;
        match note {
            Note::Led(who) => {
                let leader = who.pid;
                progress.leader_birth = who.start_ticks;
                (progress.leader, progress.exit) = (Some(leader), Exit::default());
                progress.generation += 1;
                self.ladder.leader_started(leader);
            }
            Note::Exited(exit) => {
                progress.exit = exit;
                self.ladder.leader_exited();
            }
            Note::Rooted(roots) => progress.roots = roots,
            Note::Caused(cause) => progress.cause = Some(cause),
            Note::Limited(limit) => progress.limit = Some(limit),
            Note::Scheduled(schedule) => self.ladder.follow(schedule),
            Note::Stepped(step) => {
                self.ladder.record(&step);
                self.ladder.delivered(&step);
            }
            Note::Unrelayed(stream) => self.pump.close(stream),
            Note::Paused(is_paused) => progress.is_paused = is_paused,
            Note::Rested => {
                progress.cause = None;
                self.ladder.rest();
            }
            Note::Settled(report) => progress.report = Some(*report),
            Note::Reported => self.outlets = Outlets::default(),
            Note::Hooked(front) => (progress.is_hooked, progress.hook) = (true, front),
            Note::Released => progress.is_released = true,
            Note::Answered => self.recorder.iter_mut().for_each(Recorder::hang_up),
        }
    }

    /// `None` unless it is known how the leader ended.
    pub fn leader(&self) -> Option<Leader> {
        Some(Leader { pid: self.progress.leader?, exit: self.progress.exit }).filter(|leader| leader.exit.is_known())
    }

    /// Whether the front has a part in moving the job's output, or in deciding its end.
    pub fn front_must_flush(&self) -> bool {
        self.pump.is_understudy() || self.mode == Mode::Service || self.spec.service.pty
    }

    /// From now on, this process reads the job's output into the log.
    pub fn take_over_output(&mut self) {
        let log = self.recorder.as_ref().map(|recorder| (recorder.store(), &self.header.job, self.spec.log_size()));
        self.pump.take_over(log);
    }

    /// Lets go of the caller's descriptors, so that when the command closes a pipe, its other end notices.
    pub fn release_inherited(&mut self, keep_stderr: bool) {
        let released = self.inherited.drain(..).filter(|&number| !(keep_stderr && number == 2));
        released.for_each(tenure_os::fd::release_inherited);
    }

    /// Gives memory back before a long sleep.
    pub fn settle_down(&self) {
        tenure_os::me::trim_memory();
        // A service's start runs much code that is not needed again. A plain job would only pay for it at its end.
        if self.mode == Mode::Service {
            tenure_os::me::trim_code();
        }
    }

    /// The command never ran and never will.
    pub fn abandon(&mut self, error: &Error) {
        self.limits.remove(&self.header.job);
        self.outlets.fail(error);
        self.recorder.take().into_iter().for_each(Recorder::withdraw);
    }
}
