//! The servers. Each is a module behind a feature, and thin over the library.

#[cfg(feature = "rpc")]
pub mod rpc;
