//! Holds a job and ends it.
//!
//! ```text
//! caller ── front (and guard) ── keeper ── leader ── ...
//!                                   └───── orphans are reparented here
//! ```
//!
//! Read in this order: `ladder` decides who gets which signal, `round` carries that out, and `keeper` is the loop around
//! both. `prepare` and `launch` set a job up; `front` and `guard` are the keeper's two companions. `hunt` and `recovery`
//! climb the same ladder for processes that are not our descendants.

mod admission;
pub mod channel;
mod dead_namespace;
pub mod descriptor;
pub mod front;
mod guard;
pub mod hunt;
mod job;
mod keeper;
mod ladder;
mod launch;
pub mod limits;
pub mod lineage;
mod messages;
mod outlets;
mod prepare;
mod proof;
mod pump;
pub mod recovery;
pub mod role;
mod round;
mod sandbox;
mod silence;
mod threaded;
mod ties;
mod tree;

pub use ladder::Sieve;
pub use launch::init;
pub use messages::{Ending, News, Order};
pub use prepare::{Mode, Options, Prepared, check_signal};
pub use sandbox::Sandbox;
pub use silence::Silence;
