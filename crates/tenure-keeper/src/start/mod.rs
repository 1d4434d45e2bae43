//! Setting a job up.

pub mod launch;
