//! The events that go into the state machine, and the actions that come out.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenure_proto::{
    Cause, Error, Exit, Identity, JobId, Leader, Limit, Moment, Outcome, Pid, Report, Result, Signal, Text,
};

use crate::ending::Ending;
use crate::ladder::{Rung, Step, Who};
use crate::messages::{Message, Shared};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(strum::EnumCount, strum::IntoStaticStr))]
pub enum Event {
    // From outside the job.
    /// End the job for good.
    Stop {
        cause: Cause,
        grace: Option<Duration>,
    },
    /// An outer job is ending, and gives this one so long.
    OuterStop {
        left: Duration,
    },
    /// `--idle-timeout` has run out.
    Idle,
    /// A check has failed: end this generation, and ask the service process about the next.
    Recycle(Cause),
    Limit {
        limit: Limit,
        is_polled: bool,
    },
    Restart {
        ticket: u32,
    },
    Pause {
        ticket: u32,
        end_after: Option<Duration>,
    },
    Resume {
        ticket: u32,
    },
    Signal {
        ticket: u32,
        signal: Signal,
        members: bool,
    },
    /// The front got a signal. `to_group` means that its whole process group did.
    Forward {
        signal: Signal,
        to_group: bool,
    },
    /// The readiness check has passed.
    Ready,
    /// The service process's answer: the delay before the next generation, if there is to be one.
    Decided(Option<Duration>),
    /// The service process's choice, as far as the keeper can follow it.
    Succeeded(Succession),

    // About tenure's own processes.
    /// The guard has left the caller's process group.
    Guarded,
    FrontGone,
    GuardGone,
    /// The keeper was killed, and this is its guard. The keeper may have reaped the leader, or the hook's front.
    TookOver {
        has_leader: bool,
        has_hook: bool,
        is_awaited: bool,
    },
    HookExited(Exit),

    // About members.
    /// Whether the command could be executed.
    Executed(Result<()>),
    LeaderExited(Exit),
    LeaderStopped(Signal),
    LeaderContinued,
    /// The kernel has confirmed that no member is left.
    Empty,
    /// No descendant is left, but something that entered the job's cgroup or container is.
    OnlyOutsiders {
        in_cgroup: bool,
    },
    /// The output that was written before [`Action::Flush`] has arrived, or could not be written.
    Flushed {
        truncated: bool,
    },

    // From the clock.
    /// The state's own deadline has come.
    Due,
    /// `--timeout` or a pause's `--end-after` has run out.
    TimedOut,
    /// The front has a deadline to keep, and may have been stopped.
    FrontDue,

    // The results of actions.
    Spawned(Result<NewLeader>),
    Walked(Walk),
    Measured(Box<Report>),
    Delivered {
        complaints: Vec<String>,
    },
    HookStarted(Result<NewHook>),
    Writers {
        are_left: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewLeader {
    pub who: Who,
    /// False while the guard may still be in the caller's process group.
    pub is_guarded: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Succession {
    /// These children of the keeper, with their names. There may be none.
    By(Vec<(Who, Text)>),
    /// There is a server, and the keeper would not get its status. So every member is waited for.
    Unwaitable,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewHook {
    pub front: Pid,
    pub log: Option<JobId>,
}

/// One pass over the members.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Walk {
    pub rung: Rung,
    pub began: Moment,
    pub found: Found,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Found {
    /// Live members that are not spared.
    Members,
    /// Proof that only spared processes are left.
    OnlySpared,
    /// Nobody, which proves nothing.
    Nobody,
}

impl Found {
    /// After a round at `rung`. The proof is not tried while only the leader is being asked.
    pub fn after_round(rung: Rung, has_members: bool, has_only_spared: impl FnOnce() -> bool) -> Self {
        if has_members {
            Self::Members
        } else if rung > Rung::Leader && has_only_spared() {
            Self::OnlySpared
        } else {
            Self::Nobody
        }
    }
}

/// Something that the guard must know too, and that decides nothing by itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fact {
    /// A round is about to take this step.
    Stepped(Step),
    /// A member other than the leader has come or gone, so the next round should not wait.
    MembersChanged,
    /// One of several successors has been reaped, and it was not the last.
    SuccessorExited(Leader),
    Thawed,
    Rooted(Vec<Identity>),
    /// From the service process, for the record.
    Listens(String),
    Checked(String),
}

/// What keeps a guard's machine the same as its keeper's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Update {
    Event(Moment, Event),
    Fact(Fact),
}

/// An action that has a result is the last of its list, and that result is the next event.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(strum::IntoStaticStr))]
pub enum Action {
    /// Make a leader, and hold it at its gate. The result is [`Event::Spawned`].
    Spawn,
    OpenGate,
    /// The command never ran and never will: take the record back, and say why.
    Abandon(Error),
    /// Bring the record up to date now. That is also done before each sleep.
    Publish,
    /// Put a request's answer in the record.
    Answer {
        ticket: u32,
        result: Result<()>,
    },
    /// Write a line of `--events`.
    Emit(Milestone),
    Tell(Message),
    ContinueFront,
    ContinueGuard,

    /// One round of the ladder. The result is [`Event::Walked`], unless the round finds the job empty.
    Round(Rung),
    /// See whether only spared processes are left. The result is [`Event::Walked`].
    LookForSpared,
    Forward {
        signal: Signal,
        to_group: bool,
    },
    /// Send the signal, and answer the request.
    Signal {
        ticket: u32,
        signal: Signal,
        members: bool,
    },
    /// One pass of a pause, and the answer to the request.
    Freeze {
        ticket: u32,
        is_first_pass: bool,
    },
    /// Undo a pause, note [`Fact::Thawed`], and answer the request if there is one.
    Thaw {
        ticket: Option<u32>,
    },
    StopIdleTimer,

    /// Read what has been written so far into the log, at once.
    FlushToLog,
    /// Have everyone who moves output finish what has been written so far. [`Event::Flushed`] follows in time.
    Flush,
    /// Draw up the report. The result is [`Event::Measured`].
    Measure(Outcome),
    /// Write `--report` and the last event: the machine's report, or else one that says `kept`.
    /// The result is [`Event::Delivered`].
    Deliver,
    /// The result is [`Event::HookStarted`].
    StartHook {
        timeout: Duration,
        grace: Duration,
    },
    SignalHook {
        front: Pid,
        signal: Signal,
    },
    /// Close a descriptor whose other end is waiting for that. The guard closes its copy too.
    Close(Shared),
    /// Tell the front to return.
    Release(Ending),
    /// The result is [`Event::Writers`].
    LookForWriters,
    /// Go on as a child, so that the spared processes pass to the next subreaper.
    BecomeDrain,
    CloseRecord,
    Exit,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Milestone {
    Started(Pid),
    Failed(Error),
    Exited(Leader),
}
