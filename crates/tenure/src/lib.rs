//! Run a command so that everything it starts ends with it, and nothing else is touched.
//!
//! Killing a child does not end what the child has started, and a program that is itself killed cleans up nothing. Here
//! a [`Command`] starts a [`Job`]: the command and all its descendants, whatever they do with `setsid`, `nohup` or
//! double forks. The job ends when the command's own process exits, when it is stopped or dropped, or when this program
//! dies in any way.
//!
//! ```
//! fn main() -> tenure::Result<()> {
//!     tenure::helper_main();
//!
//!     // With std, this would wait ten minutes for the pipe to close.
//!     let output = tenure::Command::new("sh").args(["-c", "setsid sleep 600 & echo done"]).output()?;
//!     assert_eq!(output.stdout, b"done\n");
//!     assert_eq!(output.report.outcome, tenure::Outcome::Empty);
//!     Ok(())
//! }
//! ```
//!
//! A [`Workspace`] is a set of jobs that end together. The feature `tokio` adds the module `tokio`, which has the same
//! types with async methods.
//!
//! # Terms
//!
//! | Term | Means |
//! |---|---|
//! | host | The program that uses this library. |
//! | leader | The command's own process. |
//! | leftovers | The job's other processes that are still running when the leader exits. |
//! | grace | The time that processes get to exit in a stop, between the first signal and KILL. |
//! | survivor | A process that a stop could not end. |
//! | record | The file by which other programs, such as `tenure ls`, find a job. |
//!
//! # The helper
//!
//! The library installs no signal handler, and reaps no child but its own. Each job is held by a helper process, which
//! is the first of these:
//!
//! 1. the path given to [`set_helper`];
//! 2. `$TENURE_BIN`;
//! 3. this program, if it has called [`helper_main`];
//! 4. `tenure` in `PATH`.
//!
//! If that is missing or too old, starting a job fails with [`Code::BadHelper`].
#![warn(missing_docs)]

mod command;
mod directory;
mod error;
mod follow;
mod hold;
mod host;
mod info;
mod job;
mod plan;
mod process;
mod replace;
mod report;
mod service;
mod shell;
mod stack;
mod stdio;
#[cfg(feature = "_tokio-without-pipes")]
pub mod tokio;
mod words;
mod workspace;

pub use command::Command;
pub use directory::{Occupants, Removal, Removed, Stray, Sweep, Swept, end_strays, remove_worktree, strays};
pub use error::{Error, Result};
pub use follow::Follow;
pub use host::{helper_main, set_helper};
pub use info::{JobInfo, Logs, Member};
pub use job::Job;
pub use plan::Leftovers;
pub use process::{Found, Probe, Probed, Process, ProcessStopped, Query, Token, find, probe, stop_process};
pub use replace::{Replace, Replaced, replace};
pub use report::{Generation, Leftover, Output, Report};
pub use service::{IfRunning, Restart, Screen};
pub use shell::{LeftRunning, Shell, ShellCommand, ShellResult};
pub use stack::{Stack, StackEntry, Up};
pub use stdio::Stdio;
pub use words::*;
pub use workspace::{Barrier, Workspace};
