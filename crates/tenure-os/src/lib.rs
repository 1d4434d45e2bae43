//! The mechanisms that tenure needs from the operating system, and no policy.
//!
//! This is the only crate with `unsafe` or platform conditions. Two rules hold throughout:
//!
//! - Sending a signal needs a [`Process`]. That is either our own child that has not been reaped, or a process that is
//!   **pinned**: held by a handle that cannot come to mean another process. No function signals a bare pid.
//! - Every descriptor that tenure opens is close-on-exec, so one that is not belongs to the caller.
//!
//! # What a platform must provide
//!
//! The exports at the end of this file are the whole list. Every platform has each of them, with the same meaning,
//! unless a `cfg` says otherwise. One that lacks the mechanism takes a stand-in from `unsupported`, and says so in
//! [`capabilities`]. Other crates ask for a capability, never for a platform.
//!
//! | Exports | Contract |
//! |---|---|
//! | [`members`] | Who is in the job. Only a claim proves membership. |
//! | [`Program`], [`Stdio`], [`Gate`], [`Launched`], [`Failure`] | A leader runs nothing until its gate is opened, and never runs if the gate's holder dies. It gets the caller's signal state. |
//! | [`Process`] | It is never mistaken for a later process with the same pid. |
//! | [`children`] | Never blocks. Each change of a child is followed by a SIGCHLD, and a SIGCHLD may come with no change. |
//! | [`Signals`], [`SignalState`], [`Received`], [`Origin`], [`Caught`] | Signals are input: they wake a poll and interrupt nothing. A signal has Linux's number everywhere. |
//! | [`Poll`], [`Ready`], [`now`] | The one way to sleep. The clock never goes back. |
//! | [`Waker`], [`WakeReceiver`] | Wakes another tenure process, even a stopped one, without using its pid. |
//! | [`self_continue`] | The kernel continues this process, if it can, when no other would. |
//! | [`Sink`], [`fd`] | A write to a sink never blocks, and leaves the flags of the caller's descriptor alone. |
//! | [`Dir`], [`Open`], [`Endpoint`] | Files and sockets that only this user can reach. |
//! | [`HeldNumbers`], [`deleted`] | What outlasts the deletion of a file. A deleted file is opened only on a proof of where it was. |
//! | [`Changes`], [`PathWatch`], [`Notices`] | Wake a poll when files may have changed. The caller then looks. |
//! | [`procfs`], [`habits`], [`ports`], [`mark`], [`namespaces`], [`ProcEntry`], [`hides_processes`], [`has_unique_ids`] | Facts about other processes. What goes by pid is a hint until a [`Process`] confirms it. |
//! | [`surroundings`] | What a process of no job inherited, and who may be using it. These too are hints. |
//! | [`Cgroup`], [`fence`] | Confinement that is added to [`members`], and replaces nothing. |
//! | [`user`] | A leader that runs as another user has no way back. |
//! | [`readers`], [`confinement`] | Whether a job's input is awaited, and whether two processes are in one sandbox. |
//! | [`pty`], [`terminal`] | The terminals that tenure makes, and the caller's. |
//! | [`me`], [`host`], [`portable`], [`random`], [`wall_ms`] | This process, the program that embeds the library, and calls that have no common name. |
#![allow(unsafe_code)]

#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
compile_error!("tenure runs only on Linux, macOS and Windows");

#[cfg(all(target_os = "linux", not(tracked)))]
#[path = "linux/mod.rs"]
mod os;
#[cfg(windows)]
#[path = "windows/mod.rs"]
mod os;
#[cfg(tracked)]
#[path = "macos/mod.rs"]
mod os;
#[cfg(any(tracked, test))]
mod roster;
mod shared;
#[cfg(unix)]
mod unix;
mod unsupported;

pub mod capabilities;
pub mod members;

// Who provides what Linux and macOS share, and what only Linux has.
#[cfg(windows)]
use os as common;
#[cfg(all(unix, not(tracked)))]
use os as linux_only;
#[cfg(unix)]
use unix as common;
#[cfg(tracked)]
use unix::check;
#[cfg(any(windows, tracked))]
use unsupported::linux_only;

/// What holds a job together here.
pub const CONTAINMENT: tenure_proto::Containment = <members::Native as members::Members>::CONTAINMENT;

#[cfg(feature = "tokio")]
pub use common::asynchronous;
#[cfg(unix)]
pub use common::login;
pub use common::{
    Caught, Dir, Endpoint, Failure, Gate, HeldNumbers, Launched, Open, Origin, PathWatch, Poll, Ready, Received, Sink,
    Stdio, children, fd, host, me, now, portable, procfs, pty, random, terminal, wall_ms,
};
pub use linux_only::{Cgroup, Notices, ProcEntry, deleted, fence, habits, namespaces, self_continue, user};
pub use linux_only::{confinement, readers};
#[cfg(tracked)]
pub use os::has_unique_ids;
#[cfg(windows)]
pub use os::rights_of_others;
#[cfg(unix)]
pub use os::surroundings;
pub use os::{Changes, Process, Program, SignalState, Signals, WakeReceiver, Waker, hides_processes, mark, ports};
#[cfg(not(tracked))]
pub use unsupported::has_unique_ids;
#[cfg(windows)]
pub use unsupported::unix_only::surroundings;
