//! What a record says about a job that `setup`'s wrapper made for a coding agent.

use serde::{Deserialize, Serialize};

use crate::{Identity, Text};

/// The job is one command, or one MCP server, of a coding agent.
// No flag and no JSON sets this, so unlike a label it can earn a job an exception.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct AgentJob {
    /// Which agent, such as `claude`.
    pub name: String,
    pub role: AgentRole,
    /// The command that the agent meant, without the preamble that it ran it with. A long one is cut.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<Text>,
    /// The agent's own process, which tells two runs of one agent apart. Only records have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub process: Option<Identity>,
}

/// What a job is to the agent that it was made for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum AgentRole {
    Command,
    McpServer,
    #[serde(other)]
    Unknown,
}

crate::worded!(AgentRole);
