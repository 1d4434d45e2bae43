//! What a job's record says about its stack, and the results of `up` and `env`.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::record::Header;
use crate::{Identity, JobId, Text, Workspace};

/// The fields of a spec that an entry cannot have, each with the reason.
pub const WITHHELD_FIELDS: [(&str, &str); 6] = [
    ("argv", "give the command as `run`"),
    ("shell", "give the command as `run`"),
    ("name", "an entry's name is in its heading"),
    ("workspace", "a stack's workspace is the worktree of its file"),
    ("owner", "`up --attach` ties a stack to a process"),
    ("if_running", "`up` restarts what has changed, and leaves the rest"),
];

/// A job's place in a stack. It is stored, and is all that `down` goes by.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    /// The stack's file, in its canonical directory.
    pub file: Text,
    pub kind: EntryKind,
    /// The entries that it needs, directly or through others.
    pub needs: Vec<String>,
    /// Of the entry and its variables. The salt is in the stack's reservation, and never in a record.
    pub digest: String,
    /// The stack's ports, as the job was told them.
    pub ports: BTreeMap<String, u16>,
    /// The process with which the job ends, if there is one.
    pub owner: Option<Identity>,
}

impl Header {
    /// Whether both are jobs of one stack, and this one needs the other.
    pub fn needs(&self, other: &Self) -> bool {
        let (Some(ours), Some(theirs), Some(name)) = (&self.stack, &other.stack, &other.name) else { return false };
        ours.file == theirs.file && ours.needs.iter().any(|needed| needed.as_bytes() == name.as_bytes())
    }
}

/// What `up` tells the helper that starts an entry. It is on a command line, so it holds no value of a variable.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    pub membership: Membership,
    pub checks: WrittenChecks,
    /// The descriptor of the stack's lock, which the helper keeps until the job has a record.
    pub turn: Option<i32>,
}

/// Checks before `${NAME}` was expanded in them, which is how a record names them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WrittenChecks {
    pub ready: Option<String>,
    pub health: Option<String>,
}

impl Launch {
    /// As an argument of `start`.
    pub fn flag(&self) -> String {
        format!("--stack={}", serde_json::to_string(self).expect("tenure's types always serialise"))
    }
}

impl FromStr for Launch {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_str(text)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    Service,
    Task,
}

/// What `up` did about an entry of a stack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EntryAction {
    /// The service was missing.
    Started,
    /// The service had changed, or did not work.
    Restarted,
    /// The service was running as the file describes it.
    Unchanged,
    /// The task ran, and succeeded.
    Ran,
}

crate::worded!(EntryKind, EntryAction);

/// A service that is ready, or a task that has run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct StackEntry {
    pub name: String,
    pub kind: EntryKind,
    pub action: EntryAction,
    pub job: JobId,
    /// The job's `$PORT`.
    pub port: Option<u16>,
    /// `http://localhost:N` for a service with such a check, else `localhost:N` or `unix:PATH`.
    pub address: Option<String>,
}

/// `up`
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct StackUp {
    pub file: Text,
    pub workspace: Workspace,
    /// Each comes after those that it needs.
    pub entries: Vec<StackEntry>,
    /// Every port of the stack, by the name that it has in the file.
    pub ports: BTreeMap<String, u16>,
    /// The entries that were stopped because the file no longer has them.
    pub stopped: Vec<String>,
    pub warnings: Vec<String>,
}

/// `env`
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct StackEnv {
    pub file: Text,
    pub workspace: Workspace,
    /// The variables of `.env`, of the ports and of `[env]`, with the values that the stack's jobs get.
    pub env: BTreeMap<String, Text>,
    /// Every port of the stack, by the name that it has in the file.
    pub ports: BTreeMap<String, u16>,
}
