//! A signal, and where it came from.

use std::time::Duration;

use tenure_proto::{Pid, Signal};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The kernel, which for the signals of a terminal means that the whole foreground group got it.
    Terminal,
    /// A process; 0 if it is outside this PID namespace.
    Process(Pid),
    /// A process, with a value: the time that an outer job gives this one.
    Deadline(Duration),
    /// A timer that was set before `exec`, or a limit.
    Timer,
    /// A child's change of state, a [`Waker`](crate::Waker), or this process's own failed write.
    Internal,
}

#[derive(Debug, Clone, Copy)]
pub struct Received {
    pub signal: Signal,
    pub origin: Origin,
}
