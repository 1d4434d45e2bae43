//! What front, guard and keeper say to each other. They are forks of one process, so none of this is a stored format.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenure_proto::record::Stream;
use tenure_proto::{Cause, Exit, Identity, Pid, Signal, Text};

use crate::ending::Ending;

/// To the keeper.
#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    /// The guard has left the caller's process group, so the command may run.
    Guarded,
    Stop(Cause),
    /// An outer job is ending, and gives this one so long.
    OuterStop(Duration),
    /// `--idle-timeout` has run out.
    Idle,
    /// `to_group` means that the front's whole process group got it.
    Forward {
        signal: Signal,
        to_group: bool,
    },
    /// The caller has stopped reading this stream.
    Unrelay(Stream),
    /// Relayed output could not be written.
    Truncated,
    /// End this generation, but not for good: [`Message::Over`] follows.
    Recycle(Cause),
    /// The answer to [`Message::Over`]: the delay before the next generation, if there is to be one.
    RestartAfter(Option<Duration>),
    /// The answer to [`Message::Vacant`]. There may be none.
    Succeed(Vec<Candidate>),
    /// The readiness check has passed.
    Ready,
    /// Where this generation listens as it becomes ready.
    Listens(String),
    /// What a check answered that will not be waited for any longer.
    Checked(String),
    /// How much the job has written to its terminal, whose log is the service process's.
    Logged(u64),
    /// [`Message::Written`] follows.
    AskWritten,
    /// The answer to [`Message::Flush`].
    Flushed {
        serial: u32,
        truncated: bool,
    },
}

/// A child of the keeper that is to take the leader's place.
#[derive(Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub identity: Identity,
    pub name: Text,
}

/// From the keeper to the front.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    Leader(Pid),
    Suspended(Signal),
    Continued,
    /// Relay what has been written so far, and no more.
    Flush {
        serial: u32,
    },
    Return(Ending),
    /// The rest is for a service process only. This generation's command has been executed.
    Started,
    /// The record now says that the job is ready.
    Ready,
    Paused(bool),
    /// How many bytes the keeper has had for the log, whether or not they are in it.
    Written(u64),
    /// The leader has exited 0, and may have a successor.
    Vacant,
    /// The leader has exited, and the other members live on.
    Kept,
    /// This generation is empty. `was_asked` means that the next one follows whatever the answer.
    Over {
        cause: Cause,
        exit: Exit,
        was_asked: bool,
    },
}

/// Descriptors that guard and keeper both hold. The other end sees them closed only when both have let go.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shared {
    Output(Stream),
    /// `--report` and `--events`.
    Reports,
    /// The job's FIFO, on which others wait for its end.
    Fifo,
}
