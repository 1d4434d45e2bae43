//! The async API, with the same types and methods as the blocking one. It needs a tokio runtime with I/O and time
//! enabled.
//!
//! ```
//! use std::time::Duration;
//!
//! fn main() -> tenure::Result<()> {
//!     tenure::helper_main();
//!     run()
//! }
//!
//! #[tokio::main(flavor = "current_thread")]
//! async fn run() -> tenure::Result<()> {
//!     let mut job = tenure::tokio::Command::new("sleep").arg("600").spawn().await?;
//!     assert!(tokio::time::timeout(Duration::from_millis(10), job.wait()).await.is_err());
//!     assert_eq!(job.stop().await?.cause, tenure::Cause::Stop);
//!     Ok(())
//! }
//! ```
//!
//! # Cancelling
//!
//! | Dropping the future of | Does |
//! |---|---|
//! | `spawn`, `start`, `status`, `output`, `wait_with_output` | Ends the job, since no handle to it is left. |
//! | a wait through a `Job` | Nothing. The job goes on, and the next wait gets the answer. |
//! | anything else | The operation finishes, and its result is dropped. That includes a stop's `Barrier`. |
//!
//! No wait delays a runtime's shutdown. Short operations and stops, which have deadlines, use its blocking pool.

mod command;
mod follow;
mod job;
#[cfg(feature = "tokio")]
mod pipes;
mod service;
mod shell;
mod stack;
mod workspace;

use std::time::Duration;

pub use command::Command;
pub use follow::Follow;
pub use job::Job;
pub use shell::Shell;
pub use stack::Stack;
use tenure_os::asynchronous::any_readable;
use tenure_proto::{Code, Context, Error};
pub use workspace::Workspace;

use crate::hold::{WaitSet, Watched};
use crate::{
    Found, Probe, Probed, ProcessStopped, Query, Removal, Removed, Replace, Replaced, Result, Sweep, Swept, Token,
};

/// As [`crate::strays`].
pub async fn strays(sweep: impl Into<Sweep>) -> Result<Swept> {
    let sweep = sweep.into();
    unblock(|| crate::strays(sweep)).await
}

/// As [`crate::end_strays`].
pub async fn end_strays(sweep: impl Into<Sweep>) -> Result<Swept> {
    let sweep = sweep.into();
    unblock(|| crate::end_strays(sweep)).await
}

/// As [`crate::remove_worktree`].
pub async fn remove_worktree(removal: impl Into<Removal>) -> Result<Removed> {
    let removal = removal.into();
    unblock(|| crate::remove_worktree(removal)).await
}

/// As [`crate::find`].
pub async fn find(query: Query) -> Result<Found> {
    unblock(|| crate::find(query)).await
}

/// As [`crate::probe`].
pub async fn probe(process: &Token, probe: impl Into<Probe>) -> Result<Probed> {
    let (process, probe) = (process.clone(), probe.into());
    unblock(move || crate::probe(&process, probe)).await
}

/// As [`crate::replace`].
pub async fn replace(query: Query, how: impl Into<Replace>) -> Result<Replaced> {
    let how = how.into();
    unblock(|| crate::replace(query, how)).await
}

/// As [`crate::stop_process`].
pub async fn stop_process(process: &Token, grace: Duration) -> Result<ProcessStopped> {
    let process = process.clone();
    unblock(move || crate::stop_process(&process, grace)).await
}

/// Only for work that has a deadline.
async fn unblock<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => Err(Error::new(Code::System, "the runtime is shutting down").into()),
    }
}

/// Looks until there is an answer.
async fn watch<S: Watched, T>(state: &mut S, look: fn(&mut S) -> tenure_proto::Result<Option<T>>) -> Result<T> {
    loop {
        match look(state)? {
            Some(answer) => return Ok(answer),
            None => wait_on(state.wait_set()).await?,
        }
    }
}

async fn wait_on(wait_set: WaitSet<'_>) -> Result<()> {
    let woken = tokio::time::timeout(wait_set.at_most.unwrap_or(Duration::MAX), any_readable(&wait_set.fds)).await;
    Ok(woken.unwrap_or(Ok(())).system("cannot watch the job")?)
}
