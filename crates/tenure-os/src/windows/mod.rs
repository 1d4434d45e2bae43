//! Windows' mechanisms, under the names that they have on Unix.
//!
//! | There | Here |
//! |---|---|
//! | A subreaper's descendants, and `ECHILD` | The processes of a Job Object, and none being active (`job`) |
//! | The guard | The kernel, which ends a job when its last handle closes |
//! | A fork | A thread with signals and children of its own (`task`), in a second process for `start` (`elsewhere`) |
//! | TERM and INT | CTRL_BREAK, to the leader's process group |
//! | A FIFO | A file that callers append to, and that its reader keeps locked |
//!
//! What has no counterpart is in `unsupported`.

mod acl;
#[cfg(feature = "tokio")]
pub mod asynchronous;
pub mod children;
mod command_line;
mod create;
mod dir;
mod elsewhere;
pub mod fd;
mod handle;
pub mod host;
pub(crate) mod job;
pub mod me;
mod poll;
pub mod portable;
pub mod ports;
mod process;
pub mod procfs;
mod signals;
mod sink;
mod spawn;
mod task;
pub mod terminal;
mod watch;

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

pub use acl::rights_of_others;
pub use dir::{Dir, Open};
pub use poll::{Poll, Ready};
pub use process::Process;
pub use signals::{Caught, Origin, Received, SignalState, Signals, WakeReceiver, Waker};
pub use sink::Sink;
pub use spawn::{Failure, Gate, Launched, Program, Stdio};
use tenure_proto::Moment;
pub use watch::{Changes, PathWatch};

pub use crate::unsupported::unix_only::{Endpoint, HeldNumbers, hides_processes, mark, pty};

/// Defines the program's entry point in a `#![no_main]` binary, from a function that returns the exit code.
#[macro_export]
macro_rules! main {
    ($main:path) => {
        #[allow(unsafe_code)]
        #[unsafe(export_name = "main")]
        extern "C" fn entry_point() -> ::std::ffi::c_int {
            $crate::me::exit($main())
        }
    };
}

/// Good only within this process. It starts well above zero, which callers take for long ago.
pub fn now() -> Moment {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    Moment(START.elapsed() + Duration::from_secs(3600))
}

/// Milliseconds since 1970.
pub fn wall_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |age| age.as_millis() as u64)
}

pub fn random() -> u64 {
    RandomState::new().hash_one(Instant::now())
}
