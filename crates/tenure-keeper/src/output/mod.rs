//! A job's own output, and the report and events that tenure writes about it.

mod flood;
pub mod idle;
pub mod relay;
pub mod reports;
