//! Finding, checking and stopping processes that tenure did not start.
//!
//! A pid can be reused, so it does not identify a process. `find` therefore gives a **token**, which does. Everything
//! that acts on a process takes a token. It first **pins** the pid, by opening a handle that always means the same
//! process, and only then checks that this process is the token's.

mod find;
mod probe;
mod replace;
mod scan;
mod stop;
pub(crate) mod target;
mod view;

pub use find::find;
pub use probe::{probe_job, probe_process};
pub use replace::replace;
pub use stop::stop_process;
use tenure_proto::process::Why;

/// Why there is no good answer: a word for programs, and a line for people.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Setback {
    pub why: Why,
    pub detail: String,
}

impl Setback {
    pub fn new(why: Why, detail: impl Into<String>) -> Self {
        Self { why, detail: detail.into() }
    }

    pub fn unreadable(what: &str, error: &std::io::Error) -> Self {
        let what = format!("cannot read {what}");
        Self::new(Why::Unreadable, tenure_proto::Error::io(tenure_proto::Code::System, &what, error).message)
    }

    /// Whether it is proved that a process has exited.
    pub fn is_gone(&self) -> bool {
        matches!(self.why, Why::Exited | Why::PidReused)
    }
}
