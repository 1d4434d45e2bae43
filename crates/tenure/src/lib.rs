//! Run a command so that everything it starts ends with it, and nothing else is touched.

#[doc(hidden)]
pub mod ops;
