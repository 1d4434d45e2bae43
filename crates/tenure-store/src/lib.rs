//! The state directory, through which commands find jobs. There is no daemon. Each job has a **record**, a file that
//! its keeper and guard keep locked, and that lock is the only sign that they are alive.
//!
//! ```text
//! live/ID      an unfinished job's record, and its lock
//! done/ID      the same file, once the job has finished
//! fifo/ID      requests to its keeper
//! fifo/ID.socket   its terminal or stdin, if it has one
//! logs/ID.N    its log, in segments
//! failed/ID    a named job that has failed, and is still listed
//! barriers/X   a stop in progress
//! shells/X     an open shell's workspace
//! stacks/X     a stack's ports
//! sshd/host_key    the key of `tenure sshd`
//! ```

mod barrier;
mod claim;
mod failed;
mod home;
mod log;
mod lost;
mod pin;
mod presence;
mod prune;
mod reader;
mod shells;
mod stacks;
mod times;
pub mod workspace;
mod writer;

pub use barrier::Barrier;
pub use claim::{Claim, name_key};
pub use home::Store;
pub use log::{LogReader, LogWriter};
pub use pin::Pin;
pub use reader::{Among, Damage, Line, Record};
pub use shells::ShellMarker;
pub use stacks::Reservation;
pub use times::{Piece, TimedReader};
pub use writer::Recorder;
