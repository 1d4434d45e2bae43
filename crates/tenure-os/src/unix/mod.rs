//! What POSIX gives both Linux and macOS. The rest is in `os`.

#[cfg(feature = "tokio")]
pub mod asynchronous;
mod calls;
mod caught;
pub mod children;
mod dir;
mod endpoint;
pub mod fd;
pub mod host;
pub(crate) mod launch;
pub mod login;
pub mod me;
mod numbers;
mod poll;
pub mod portable;
pub mod procfs;
pub mod pty;
mod received;
mod sink;
pub mod terminal;
mod watch;

use std::io;
use std::time::{Duration, SystemTime};

pub use caught::Caught;
pub use dir::{Dir, Open};
pub use endpoint::Endpoint;
pub use launch::{Failure, Gate, Launched, Stdio};
pub use numbers::HeldNumbers;
pub use poll::{Poll, Ready};
pub use received::{Origin, Received};
pub use sink::Sink;
use tenure_proto::Moment;
pub use watch::PathWatch;

use crate::os::Signals;

/// Defines the program's entry point in a `#![no_main]` binary, from a function that returns the exit code.
///
/// Rust's own entry point ignores SIGPIPE and opens `/dev/null` on closed standard descriptors. A command would inherit
/// both.
#[macro_export]
macro_rules! main {
    ($main:path) => {
        #[allow(unsafe_code)]
        #[unsafe(export_name = "main")]
        extern "C" fn entry_point() -> ::std::ffi::c_int {
            $crate::fd::reserve_standard();
            $main().into()
        }
    };
}

#[cfg(not(target_os = "macos"))]
pub fn now() -> Moment {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    Moment(Duration::try_from(time).unwrap_or_default())
}

/// Not the monotonic clock, which here runs on while the machine sleeps: a job would time out under a closed lid.
#[cfg(target_os = "macos")]
pub fn now() -> Moment {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_UPTIME_RAW, &mut time) };
    Moment(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// Milliseconds since 1970.
pub fn wall_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

pub fn random() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    // The keys are random, and a forked process inherits them.
    RandomState::new().hash_one((me::pid(), now().0))
}

/// Turns the -1 of a C function into its error.
pub(crate) fn check<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}
