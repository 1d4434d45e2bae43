//! A command of a shell, and its result.

use serde::{Deserialize, Serialize};

use crate::{JobId, Pid, Size, Span, Text};

/// A command for a shell.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[group(skip)]
pub struct ShellCommand {
    /// The command, as you would type it into bash
    #[arg(value_name = "STRING")]
    pub command: Text,
    /// Change to this directory first
    #[arg(short = 'C', long, value_name = "DIR")]
    pub cwd: Option<Text>,
    /// End all that the command started after this long; 0 is never [default: 2m]
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Span>,
    /// Of output longer than this, print only the start and the end [default: 30K]
    #[arg(long, value_name = "SIZE")]
    pub max_output: Option<Size>,
    /// What the command reads: none, pipe or terminal [default: none]
    #[arg(long, value_name = "KIND", hide_possible_values = true)]
    pub input: Option<ShellInput>,
}

/// What a command of a shell reads.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ShellInput {
    #[default]
    None,
    Pipe,
    Terminal,
}

/// How a command of a shell stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ShellStatus {
    Exited,
    TimedOut,
    Stopped,
    Running,
    NeedsInput,
    #[serde(other)]
    Unknown,
}

crate::worded!(ShellStatus);

impl ShellStatus {
    /// Whether the command is still to end.
    pub fn goes_on(self) -> bool {
        matches!(self, Self::Running | Self::NeedsInput)
    }
}

/// A process that a command left in the background.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct LeftRunning {
    pub pid: Pid,
    pub name: Text,
    /// The TCP ports that it listens on.
    pub ports: Vec<u16>,
}

/// What a command has done since its last result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ShellResult {
    pub job: JobId,
    pub status: ShellStatus,
    /// Present only if it exited. For a signal it is 128 and the number.
    pub code: Option<u8>,
    /// stdout and stderr in their order, as plain text.
    pub output: String,
    /// How much was left out of the middle of `output`.
    pub omitted_bytes: u64,
    /// Where the next command starts.
    pub cwd: Text,
    /// What this command left in the background, once it is over.
    pub left_running: Vec<LeftRunning>,
    /// Such as that the command's changes to the shell were lost.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}
