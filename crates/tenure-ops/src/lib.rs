//! The work of each command, with results as data. The command line, the servers and the `tenure` crate all call this.
//! Most modules are named after a command, and the manual's glossary (`docs/README.md`) defines their terms.
//!
//! This is not public API. Except in `front`, `start_here` and `doctor`, nothing here forks, reaps a child that it did
//! not start, or changes how signals are handled. So it is safe to call from any program, on any thread.

mod cut;
mod dial;
mod doctor;
mod ending;
pub mod env_file;
mod failed;
pub mod front;
mod gc;
pub mod helper;
pub mod leaks;
mod list;
mod logs;
pub mod merged;
mod narrowing;
mod nesting;
mod pause;
mod pipeline;
mod port;
mod process;
mod registry;
mod request;
mod reuse;
mod service;
pub mod shell;
pub mod stack;
mod stop;
mod sweep;
mod terminal;
mod until_exit;
mod wait;
mod worktree;

pub use cut::Cut;
pub use dial::dial;
pub use doctor::doctor;
pub use failed::failed;
pub use gc::{forget, gc};
pub use list::{describe, describe_among, list, list_briefly};
pub use logs::Follower;
pub use narrowing::Narrowing;
pub use nesting::once_each;
pub use pause::{pause, resume};
pub use port::{insist_on_free_port, job_on_port};
pub use process::{find, probe_job, probe_process, replace, stop_process};
pub use registry::{Registry, find_job};
pub use request::signal;
pub use reuse::reuse_warning;
pub use service::{attempt, restart, short_life, start_here, start_here_telling, wait_for};
pub use stop::{Barriers, Preview, Target, preview, stop, stop_narrowed, stop_records};
pub use sweep::{end_strays, strays};
pub use tenure_service::log::Plain;
pub use tenure_store::{Record, workspace};
pub use terminal::{Input, resize, screen, screen_unless, send};
pub use until_exit::{cursor_at_exit, read_until};
pub use wait::wait;
pub use worktree::{Occupants, is_own_git_call, remove_worktree};

/// Told every so often which jobs a stop is still waiting for.
pub type Progress<'a> = &'a mut dyn FnMut(&[Record]);
