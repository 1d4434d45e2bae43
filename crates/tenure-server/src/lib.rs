//! tenure's servers: `serve` (JSON-RPC, in `rpc`), `mcp` and `sshd`. Each is a module behind a Cargo feature. They
//! handle their protocols, and leave the work on jobs to `tenure-ops` and the `tenure` crate.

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
