//! The servers. Each is a module behind a feature, and thin over the library.

#[cfg(feature = "mcp")]
pub mod mcp;
#[cfg(feature = "rpc")]
pub mod rpc;
#[cfg(all(feature = "sshd", unix))]
pub mod sshd;
#[cfg(feature = "schema")]
mod stack_schema;

#[cfg(feature = "schema")]
pub use stack_schema::stack_schema;
