//! What sits above a keeper: checks, restarts and terminals.
//!
//! A job that needs any of these has one more process, `tenure-service`, which is its front and stays. A plain `run`
//! never comes here.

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
