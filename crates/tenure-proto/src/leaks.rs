//! The result of `leaks`, except for the `version` field.

use serde::Serialize;

use crate::process::Why;
use crate::{Pid, Survivor, Text, Token};

/// Why a tree looks like a leak. The words are stable; new ones may be added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    DirectoryDeleted,
    AgentGone,
    ServesFromWorktree,
}

/// Why a tree may be wanted, whatever the evidence. The words are stable; new ones may be added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    AgentAlive,
    /// It cannot be told whether an agent that still runs started it.
    AgentMayBeAlive,
    EditorAlive,
    /// The leader of its session still runs.
    SessionAlive,
    /// Something holds the other end of its stdin.
    ClientAlive,
    /// A job spared it, or may still hold it.
    FromJob,
    /// One of the orphan's descendants was started for an agent that may still run.
    UsedByAgent,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct TreeMember {
    pub pid: Pid,
    pub ppid: Pid,
    pub name: Text,
    pub argv: Vec<Text>,
    pub rss_bytes: u64,
    pub ports: Vec<u16>,
}

/// A process that has lost its parent, with its descendants.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Tree {
    /// There is evidence, and no doubt.
    pub leak: bool,
    pub evidence: Vec<Evidence>,
    pub doubt: Option<Doubt>,
    /// This and the next two are the orphan's own.
    pub pid: Pid,
    pub token: Token,
    pub cwd: Text,
    /// The git worktree that it runs in or came from, or the top of what was deleted around it.
    pub worktree: Option<Text>,
    pub worktree_deleted: bool,
    /// The agent that started it.
    pub agent: Option<&'static str>,
    pub age_ms: u64,
    pub rss_bytes: u64,
    pub ports: Vec<u16>,
    /// The orphan first, and each parent before its children.
    pub processes: Vec<TreeMember>,
}

/// `leaks`
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Leaks {
    /// By worktree. In each the leaks come first, and the largest first.
    pub trees: Vec<Tree>,
    /// How many of the user's orphans could not be checked.
    pub unreadable: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Ended,
    /// The orphan had exited, and nothing was signalled.
    Gone,
    /// Nothing was signalled.
    Refused,
    Survivors,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct TreeEnded {
    pub pid: Pid,
    pub result: Fate,
    /// Only for `gone` and `refused`.
    pub reason: Option<Why>,
    /// What happened, as a line for people.
    pub detail: String,
    /// Each process that was signalled, with the last signal.
    pub signalled: Vec<crate::Ended>,
    pub survivors: Vec<Survivor>,
}

/// `leaks --kill`
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct LeaksEnded {
    /// In the order of the tokens.
    pub trees: Vec<TreeEnded>,
}

crate::worded!(Fate);
