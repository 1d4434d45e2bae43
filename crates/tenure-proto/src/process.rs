//! The arguments and results of `find`, `probe`, `stop --process` and `replace`, except for the `version` field.

use serde::{Deserialize, Serialize};

use crate::{Check, Error, HttpStatus, JobId, Named, Outcome, Parent, Pid, Result, Signal, Span, Text, Token};

const SELECTORS: &str = "Which process (all that are given must be true)";

// Which processes are meant.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, clap::Args)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[group(skip)]
pub struct Selectors {
    /// It has this pid
    #[arg(long, help_heading = SELECTORS)]
    pub pid: Option<Pid>,
    /// It listens on this TCP port
    #[arg(long, help_heading = SELECTORS)]
    pub port: Option<u16>,
    /// Its arguments, joined by spaces, hold this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = SELECTORS)]
    pub argv_contains: Option<Text>,
    /// It runs this program: a path, or a name
    #[arg(long, value_name = "PROGRAM", help_heading = SELECTORS)]
    pub exe: Option<Text>,
    /// It has this real user id
    #[arg(long, help_heading = SELECTORS)]
    pub uid: Option<u32>,
    /// It is a child of the process with this pid or token
    #[arg(long, value_name = "PID|TOKEN", help_heading = SELECTORS)]
    pub parent: Option<Parent>,
}

impl Selectors {
    pub fn validate(&self) -> Result<()> {
        let is_empty = |text: &Option<Text>| text.as_ref().is_some_and(Text::is_empty);
        let has_nul = |text: &Option<Text>| text.as_ref().is_some_and(|text| text.as_bytes().contains(&0));
        Err(Error::usage(match self {
            _ if *self == Self::default() => {
                "a selector is needed: --pid, --port, --argv-contains, --exe, --uid or --parent"
            }
            Self { pid: Some(0 | 0x8000_0000..), .. } => "--pid must be from 1 to 2147483647",
            Self { port: Some(0), .. } => "--port must be from 1 to 65535",
            _ if is_empty(&self.argv_contains) => "--argv-contains is empty, and would match every process",
            _ if is_empty(&self.exe) => "--exe is empty",
            _ if has_nul(&self.argv_contains) || has_nul(&self.exe) => "a selector cannot hold a NUL",
            _ => return Ok(()),
        }))
    }
}

/// Why an answer is not the good one. The words are stable; new ones may be added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Why {
    NoMatch,
    NoListener,
    SeveralMatches,
    /// Something that decides the answer cannot be read.
    Unreadable,
    /// A live process has no command line.
    EmptyArgv,
    /// `/proc` hides processes from this user.
    Hidden,
    /// No process that can be read holds the listener.
    HolderUnreadable,
    /// No two looks agreed.
    Churn,
    ParentGone,
    /// The parent is outside this PID namespace, or hidden.
    ParentUnknown,

    Exited,
    /// The process has exited, and another has its pid.
    PidReused,
    /// The token is from another boot, or another machine.
    OtherBoot,
    OtherPidNamespace,
    NoPidfd,
    /// The job's guard and keeper were killed, so its members are not known.
    Crashed,

    NotListening,
    HttpStatus,
    Timeout,
    BadAnswer,
    ListenerChanged,
    /// Another process holds the port.
    WrongOwner,
    /// The listener's network namespace cannot be entered.
    NetworkNamespace,
    NotInLog,
    CommandFailed,
    /// The check's command could not be started.
    CommandNotRun,

    /// It is PID 1, the caller, or one of the caller's ancestors.
    Protected,
    PermissionDenied,
    Uninterruptible,
    StillRunning,
    /// Another `replace` held the turn until the timeout.
    Busy,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ProcessInfo {
    pub pid: Pid,
    pub token: Token,
    /// The innermost job that it belongs to.
    pub job: Option<JobId>,
    pub start_ticks: u64,
    pub uid: u32,
    pub argv: Vec<Text>,
    pub ppid: Pid,
    pub name: Text,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Presence {
    Found,
    Absent,
    Ambiguous,
    #[serde(other)]
    Unknown,
}

/// `find`
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Found {
    pub result: Presence,
    /// Absent only for `found`.
    pub reason: Option<Why>,
    /// The reason as a line for people.
    pub detail: Option<String>,
    /// The matches, by pid. With `unknown` there may be more.
    pub processes: Vec<ProcessInfo>,
}

// What to ask of a job or a process.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, clap::Args)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[group(skip)]
pub struct Probe {
    /// What to check: port, port:N, unix:PATH, http[s]://..., log:REGEX or cmd:STRING
    #[arg(long)]
    pub check: Check,
    /// The HTTP statuses that pass, such as 200,401 [default: 200-399]
    #[arg(long, value_name = "LIST")]
    pub http_status: Option<HttpStatus>,
    /// Time limit for the check [default: 5s]
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Span>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Health {
    Healthy,
    Unhealthy,
    WrongOwner,
    Gone,
    #[serde(other)]
    Unknown,
}

/// `probe`
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Probed {
    pub result: Health,
    /// Absent only for `healthy`.
    pub reason: Option<Why>,
    /// What was seen, as a line for people.
    pub detail: String,
    /// The HTTP status, if there was a whole answer.
    pub status: Option<u16>,
    /// For `wrong_owner`, if it can be read.
    pub holder: Option<Named>,
}

/// `stop --process`
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ProcessStopped {
    /// `empty` if the process has gone, `survivors` if not, and `unverified` if the token could not be proved.
    pub outcome: Outcome,
    /// Absent only if this call ended the process.
    pub reason: Option<Why>,
    /// What happened, as a line for people.
    pub detail: String,
    pub pid: Pid,
    /// The last signal that was sent.
    pub signal: Option<Signal>,
}

// How to replace a process.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, clap::Args)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[group(skip)]
pub struct Replace {
    /// What the new process must pass: port, port:N, unix:PATH, http[s]://... or cmd:STRING
    #[arg(long, value_name = "CHECK")]
    pub ready: Check,
    /// The HTTP statuses that pass, such as 200,401 [default: 200-399]
    #[arg(long, value_name = "LIST")]
    pub http_status: Option<HttpStatus>,
    /// Leave the old process alone if it passes --ready within this long
    #[arg(long, value_name = "DURATION")]
    pub unless_healthy: Option<Span>,
    /// Time from TERM to KILL [default: 5s]
    #[arg(long, value_name = "DURATION")]
    pub grace: Option<Span>,
    /// Time limit for the whole replacement [default: 150s]
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Span>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Replacement {
    Replaced,
    AlreadyHealthy,
    Failed,
    #[serde(other)]
    Unknown,
}

/// The steps of `replace`, in order. Nothing is signalled before `Stop`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    Lock,
    Find,
    Probe,
    Stop,
    Successor,
    Ready,
    #[serde(other)]
    Unknown,
}

/// `replace`
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Replaced {
    pub result: Replacement,
    /// This and the next two are present only for `failed`.
    pub stage: Option<Stage>,
    pub reason: Option<Why>,
    pub detail: Option<String>,
    /// The process that was found at first.
    pub old: Option<ProcessInfo>,
    /// Its successor, if one was seen.
    pub new: Option<ProcessInfo>,
    /// The last signal that `old` was sent.
    pub signal: Option<Signal>,
}

crate::worded!(Why, Presence, Health, Replacement, Stage);
