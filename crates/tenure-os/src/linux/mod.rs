//! What only Linux has, or does in its own way.

mod cgroup;
mod changes;
pub(crate) mod child_list;
pub mod confinement;
pub mod deleted;
mod entry;
pub(crate) mod facts;
pub mod fence;
pub(crate) mod files;
pub mod habits;
pub mod mark;
mod moved_environment;
pub mod namespaces;
mod no_wait;
mod notices;
pub(crate) mod own;
pub mod ports;
mod process;
pub mod readers;
pub mod self_continue;
pub(crate) mod session;
mod signals;
pub(crate) mod sleep;
mod sock_diag;
mod spawn;
pub mod surroundings;
pub mod user;
mod waker;

pub use cgroup::Cgroup;
pub use changes::Changes;
pub use entry::{ProcEntry, hides_processes};
pub use notices::Notices;
pub use process::Process;
pub use signals::{SignalState, Signals};
pub use spawn::Program;
pub use waker::{WakeReceiver, Waker};

use crate::unix::{Poll, check, children, fd, me, procfs};
