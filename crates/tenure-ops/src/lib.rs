//! What the commands do, with results as data. The command line, the servers and the public types are thin over this.
//!
//! Not public API. But for `front`, `start_here` and `doctor`, nothing here forks, reaps a stranger or touches signal
//! state, so it is safe in any host and thread.

mod cut;
mod dial;
mod doctor;
pub mod env_file;
mod failed;
pub mod front;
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
pub use stop::{Barriers, Preview, Target, forget, gc, preview, stop, stop_narrowed, stop_records};
pub use sweep::{end_strays, strays};
pub use tenure_service::log::Plain;
pub use tenure_store::{Record, workspace};
pub use terminal::{Input, resize, screen, screen_unless, send};
pub use until_exit::{cursor_at_exit, read_until};
pub use wait::wait;
pub use worktree::{Occupants, is_own_git_call, remove_worktree};

/// Told every so often which jobs a stop is still waiting for.
pub type Progress<'a> = &'a mut dyn FnMut(&[Record]);
