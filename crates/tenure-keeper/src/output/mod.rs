//! What a job writes, and what is written about it.

mod flood;
pub mod idle;
pub mod relay;
pub mod reports;
