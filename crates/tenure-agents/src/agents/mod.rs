//! The agents that `setup` knows, with one module for each.

mod claude;
mod codex;
mod gemini;
mod opencode;

use std::ffi::OsString;

use tenure_proto::Result;

use crate::plan::Plan;
use crate::wrapper::Call;

pub struct Agent {
    /// Its command, and the value of its jobs' `agent` label.
    pub name: &'static str,
    pub title: &'static str,
    /// The variable in which it gives the id of the conversation.
    pub conversation: &'static str,
    /// Describes the edits. On settings that have them already, it changes nothing.
    pub install: fn(&mut Plan) -> Result<()>,
    /// Describes taking them out. It knows them by their shape, so it works on a file from another machine.
    pub remove: fn(&mut Plan) -> Result<()>,
    /// What the agent wants when it runs the link of [`Plan::shell`] with these arguments.
    pub as_shell: Option<fn(&[OsString]) -> Call>,
}

pub const ALL: &[Agent] = &[claude::AGENT, codex::AGENT, gemini::AGENT, opencode::AGENT];

pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|agent| agent.name)
}

pub fn named(name: &[u8]) -> Option<&'static Agent> {
    ALL.iter().find(|agent| agent.name.as_bytes() == name)
}
