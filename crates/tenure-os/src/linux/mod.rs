//! What only Linux has, or does in its own way.

mod entry;
pub mod mark;
mod notices;
pub mod ports;
mod process;
pub mod procfs;
mod signals;
mod sock_diag;

pub use entry::{ProcEntry, hides_processes};
pub use notices::Notices;
pub use process::Process;
pub use signals::{Origin, Received, SignalState, Signals};

use crate::unix::{Poll, check, children, fd, me};
