//! `tenure setup`, and the wrapper that it puts before an agent's commands and MCP servers.
//!
//! | To learn | Read |
//! |---|---|
//! | What each agent's settings get | `agents`, with `servers` for what they share |
//! | How a settings file is changed, and changed back | `edit` |
//! | How an agent's edits are gathered, and then made | `plan`, `setup` |
//! | The copy of tenure that the settings name | `program` |
//! | What runs for each command | `wrapper` |

mod agents;
mod edit;
mod plan;
mod program;
mod servers;
mod setup;
mod status;
pub mod wrapper;

pub use agents::names;
pub use setup::{Action, Change, Outcome, Request, setup};
pub use status::{AgentStatus, Installation, Overview, findings, overview};
