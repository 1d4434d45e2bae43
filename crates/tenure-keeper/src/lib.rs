//! The processes that hold a job and end it.
//!
//! A **job** is a command and all its descendants. Those are its **members**, and the command's own process is the
//! **leader**. The **keeper** is the leader's parent: it adopts every orphan, and ends the members. The **guard** is
//! the keeper's parent, and takes over if the keeper dies. The **front** is the process that the caller started and
//! waits for. It often acts as the guard too. `docs/internals/architecture.md` gives the reasons.
//!
//! ```text
//! caller ── front (and guard) ── keeper ── leader ── ...
//!                                   └───── orphans are reparented here
//! ```
//!
//! | To learn | Read |
//! |---|---|
//! | What a keeper does, in every state | `machine/table.rs` |
//! | Who gets which signal, and when | `ladder`, which `round` walks over the members |
//! | How events are gathered and actions carried out | `driver` |
//! | How a job is set up | `start` |
//! | What happens to its output and report | `output` |
//! | The keeper's two companions | `front` and `guard`, over `link` |
//! | What happens when guard and keeper are both killed | `recovery` |

pub mod channel;
pub mod descriptor;
mod driver;
mod ending;
pub mod front;
mod ground;
mod guard;
mod identify;
mod job;
mod ladder;
pub mod limits;
pub mod lineage;
mod link;
mod machine;
mod messages;
mod mode;
pub mod named;
mod output;
mod owners;
pub mod recovery;
pub mod role;
mod round;
mod sandbox;
mod signals;
mod start;
mod tree;
pub mod wrapper;

pub use ending::Ending;
pub use front::init;
pub use ladder::SpareRules;
pub use messages::{Candidate, Command, Message};
pub use mode::Mode;
pub use output::idle::IdleTimer;
pub use sandbox::Sandbox;
pub use start::bare::admit as admit_without_job;
pub use start::prepare::{Options, Prepared, check_signal};
pub use start::spec::read_spec;
