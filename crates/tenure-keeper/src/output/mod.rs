//! What a job writes, and what is written about it.

pub mod idle;
pub mod relay;
pub mod reports;
