//! Checks, restarts and terminals: the features that are built on top of a keeper.
//!
//! A job that needs any of these has one more process, the **service process** (`tenure-service` in `ps`). It is the
//! job's front, and stays for the job's whole life. A plain `run` does not use this crate.

mod backoff;
mod checker;
pub mod console;
mod debugger;
mod foreground;
mod health;
pub mod log;
pub mod net;
pub mod plain;
pub mod port;
mod resizes;
mod search;
mod start;
mod successor;
mod supervisor;

pub use foreground::run_on_pty;
pub use start::start;
