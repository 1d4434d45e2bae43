//! Setting a job up: reading its spec, preparing all that can fail, entering it in the state directory, and forking.

mod admission;
pub mod bare;
pub mod launch;
pub mod prepare;
pub mod seating;
pub mod spec;
