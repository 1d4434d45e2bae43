//! The state machine's states, and their data. A **generation** is one run of the job's command; a restart begins the
//! next.

use std::time::Duration;

use tenure_proto::{
    Cause, Error, Exit, Generation, Identity, JobId, Leader, Leftovers, Limit, Moment, Named, Outcome, Pid, Report,
    Signal,
};

use super::job_control::JobControl;
use crate::ladder::Who;

/// Where a job is in its life, roughly in order.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(strum::EnumCount, strum::IntoStaticStr))]
pub enum State {
    /// A leader is being made.
    Spawning,
    /// The leader waits at its gate until the guard has left the caller's process group.
    Gated { tries_left: u32, retry_at: Moment },
    /// The start has failed. A leader that was at its gate is on its way out.
    Abandoning { error: Error, until: Moment },

    /// The leader lives, or a successor does.
    Running,
    /// The leader has exited 0, and the service process is choosing a successor. `until` is for the linger, if none comes.
    Vacant { until: Option<Moment> },
    /// The leader has exited, and the other members may finish. Under `--leftovers wait` there is no limit.
    Lingering { until: Option<Moment> },
    /// The other members are to be kept. The front returns once it has relayed what was written so far.
    Keeping,
    /// The other members live on, and no timeout runs.
    Kept,
    /// The ladder is being climbed.
    Stopping,

    /// The generation is over, and the service process has been asked whether another follows.
    Deciding { outcome: Outcome, until: Moment },
    /// Another generation follows, at this time or when a pause ends.
    Backoff { outcome: Outcome, until: Moment },

    /// The job is over, and its report is being drawn up.
    Measuring,
    /// The last output is on its way. A stop cuts that short, but not before `earliest_cut`.
    Flushing { report: Box<Report>, earliest_cut: Moment },
    /// `--report` and the last event are being written.
    Reporting { report: Box<Report> },
    /// The `--on-end` hook is being started.
    StartingHook { end: End, timeout: Duration },
    /// The hook runs.
    Hook { end: End, hook: Hook },
    /// Everyone who waited has the bad news, and the killing goes on.
    Survivors { end: End },
    /// Nothing is left to hold, and the record is being closed. The keeper exits in this state.
    Closing { end: End },
    /// Spared processes still write to the job's pipes, and would get SIGPIPE if nobody read them.
    Draining { end: End },
}

/// How a job ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct End {
    pub report: Box<Report>,
    /// Lines for the front's stderr.
    pub complaints: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hook {
    /// The hook is a nested job, and this is its front.
    pub front: Pid,
    /// The job that has its log, if there is one.
    pub log: Option<JobId>,
    /// When to stop it, for an outer job that wants this one gone.
    pub stop_at: Option<Moment>,
    pub give_up_at: Option<Moment>,
}

/// What the job was started with, as far as it decides anything.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    pub role: FrontRole,
    pub leftovers: Leftovers,
    pub linger: Duration,
    pub grace: Duration,
    /// Present when there is a hook. Zero is no limit.
    pub hook_timeout: Option<Duration>,
    pub has_ready_check: bool,
    /// Whether a server that goes to the background takes the leader's place.
    pub allows_successor: bool,
    pub has_restart_policy: bool,
    /// How often the service process checks the job's health.
    pub health_interval: Option<Duration>,
    /// `--idle-timeout`, if it is the front that sees the output.
    pub front_idle_timeout: Option<Duration>,
}

/// What the job's front is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrontRole {
    /// It stands in for the leader until the job is over.
    Foreground,
    /// The same, with no part in the caller's job control.
    Detached,
    /// It returns once the command has been executed.
    Starter,
    /// It runs the checks, and decides on restarts.
    Service,
}

impl FrontRole {
    pub fn can_restart(self) -> bool {
        matches!(self, Self::Starter | Self::Service)
    }
}

/// What lasts across generations.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct JobFacts {
    /// `None` once it has run out or lapsed.
    pub timeout_at: Option<Moment>,
    pub final_stop: Option<FinalStop>,
    /// When an outer job wants this one gone.
    pub outer_deadline: Option<Moment>,
    pub pause: Pause,
    /// Whether the front has gone, or has been told to return.
    pub is_front_released: bool,
    /// When the front was last continued, in case somebody had stopped it.
    pub front_continued_at: Moment,
    /// The last few generations before this one.
    pub earlier: Vec<Generation>,
    /// Why the command could not be run.
    pub failure: Option<Error>,
    /// Whether this process is the guard, and the keeper was killed.
    pub was_taken_over: bool,
    /// Whether the caller waits for this very process, which therefore cannot stay behind.
    pub is_awaited: bool,
    /// Where members are tracked: those whose parent is not one. A guard would inherit none of them.
    pub roots: Vec<Identity>,
}

/// The first stop that ends the job for good, and the earliest deadline of any.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FinalStop {
    pub cause: Cause,
    pub deadline: Moment,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Pause {
    #[default]
    None,
    Frozen {
        stop_at: Option<Moment>,
    },
    /// A guard that takes over now must thaw the members, or the spared ones would stay frozen.
    Thawing,
}

/// One run of the command.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Current {
    /// 0 until there is a leader.
    pub number: u32,
    /// The command's own process, and later its successor.
    pub leader: Option<Who>,
    /// If there are several successors, the rest of those that live.
    pub other_leaders: Vec<Who>,
    /// The first of several successors to fail. Its status is the job's.
    pub first_failure: Option<Leader>,
    pub successors: Vec<Named>,
    /// The leader has exited, and nobody has been told.
    pub is_vacant: bool,
    /// Requests that wait for a successor, with their tickets.
    pub held_signals: Vec<(u32, Signal)>,
    /// Present once the leader has gone. A keeper that was killed may have taken the status with it.
    pub exit: Option<Exit>,
    /// The first reason for it to end.
    pub cause: Option<Cause>,
    pub limit: Option<Limit>,
    pub was_executed: bool,
    pub is_ready: bool,
    pub listener: Option<String>,
    pub last_check: Option<String>,
    /// Whether another generation is due after it. A final stop cancels that, and is then the job's cause.
    pub is_to_be_followed: bool,
    pub job_control: JobControl,
}

impl Current {
    pub fn live_leader(&self) -> Option<Who> {
        self.leader.filter(|_| self.exit.is_none())
    }

    /// `None` unless it is known how the leader ended.
    pub fn ended_leader(&self) -> Option<Leader> {
        let exit = self.exit.filter(|exit| exit.is_known())?;
        Some(self.first_failure.unwrap_or(Leader { pid: self.leader?.pid, exit }))
    }

    pub fn summary(&self) -> Generation {
        let cause = self.cause.unwrap_or(Cause::Exit);
        let last_check = self.last_check.clone().filter(|_| matches!(cause, Cause::Unhealthy | Cause::NotReady));
        Generation { generation: self.number, cause, leader: self.ended_leader(), limit: self.limit, last_check }
    }
}
