//! macOS, which has no subreaper: members are [tracked](crate::members).
//!
//! The calls that only XNU, its kernel, has are in `kernel`. For tests, a Linux build can put an imitation there, and
//! then runs all the rest as a Mac would.

mod changes;
pub(crate) mod facts;
pub(crate) mod files;
#[cfg_attr(target_os = "macos", path = "xnu/mod.rs")]
#[cfg_attr(target_os = "linux", path = "imitation/mod.rs")]
pub(crate) mod kernel;
pub(crate) mod leaders_terminal;
pub mod mark;
pub(crate) mod own;
pub mod ports;
mod process;
mod signals;
pub(crate) mod sleep;
mod spawn;
pub(crate) mod spec;
pub(crate) mod stopped;
pub mod surroundings;
mod waker;

use std::os::fd::RawFd;
use std::time::Duration;

pub use changes::Changes;
pub use facts::{has_unique_ids, hides_processes};
pub use process::Process;
pub use signals::{SignalState, Signals};
pub use spawn::Program;
use tenure_proto::{Pid, Text};
pub use waker::{WakeReceiver, Waker};

/// What the kernel calls a process, and its parent. Ids rise with each fork, and are never used again.
#[derive(Debug, Clone, Copy)]
struct Ids {
    own: u64,
    parent: u64,
    /// It changes with each `exec`. `None` where there is none.
    version: Option<u32>,
}

/// What can be read of any process.
struct Basics {
    name: Text,
    /// `S`, `T` or `Z`.
    state: u8,
    parent: Pid,
    uid: u32,
    has_terminal: bool,
    /// The time from some fixed moment to its birth, and to now. `None` for another user's.
    born: Option<(Duration, Duration)>,
}

#[derive(Default)]
struct Usage {
    cpu: Duration,
    rss_bytes: u64,
    threads: u64,
}

/// What a kernel queue says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Notice {
    /// Some watched process has forked. The child is not named.
    Forked,
    Exited(Pid),
    Closed(RawFd),
}
