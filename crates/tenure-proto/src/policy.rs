//! The choices that decide when and how a job ends.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::platform::IS_WINDOWS;
use crate::{Pid, Signal, Span};

/// What happens to the other members when the leader exits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Leftovers {
    #[default]
    End,
    Keep,
    Wait,
}

/// What a job's life is tied to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Parent,
    Pid(Pid),
    /// On Windows, a negative number is the handle of that magnitude.
    Fd(i32),
    None,
}

impl FromStr for Owner {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':').map(|(kind, number)| (kind, number.parse::<i32>())) {
            None if text == "parent" => Ok(Self::Parent),
            None if text == "none" => Ok(Self::None),
            Some(("pid", Ok(pid @ 1..))) => Ok(Self::Pid(pid.unsigned_abs())),
            Some(("fd", Ok(fd @ 0..))) => Ok(Self::Fd(fd)),
            Some(("handle", Ok(handle @ 1..))) if IS_WINDOWS => Ok(Self::Fd(-handle)),
            _ if IS_WINDOWS => Err("expected parent, pid:N, handle:N, fd:N or none"),
            _ => Err("expected parent, pid:N, fd:N or none"),
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Parent => out.write_str("parent"),
            Self::Pid(pid) => write!(out, "pid:{pid}"),
            Self::Fd(handle @ ..0) => write!(out, "handle:{}", handle.unsigned_abs()),
            Self::Fd(fd) => write!(out, "fd:{fd}"),
            Self::None => out.write_str("none"),
        }
    }
}

crate::spelled!(Owner, "an owner");

/// Which members may outlive the job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Spare {
    Sessions,
    Name(String),
    /// Nested jobs that have a name.
    Named,
}

impl FromStr for Spare {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_prefix("name:") {
            None if text == "sessions" => Ok(Self::Sessions),
            None if text == "named" => Ok(Self::Named),
            None | Some("") => Err("expected sessions or name:GLOB, or named"),
            // Such a pattern could never match, and the process that it was meant to save would be ended.
            Some(glob) if glob.bytes().filter(|&byte| byte != b'*').count() > 15 => {
                Err("the kernel keeps only the first 15 bytes of a process name")
            }
            Some(glob) if glob.contains(['[', '{']) => Err("a name pattern has only the wildcards * and ?"),
            Some(glob) => Ok(Self::Name(glob.to_owned())),
        }
    }
}

impl fmt::Display for Spare {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sessions => out.write_str("sessions"),
            Self::Named => out.write_str("named"),
            Self::Name(glob) => write!(out, "name:{glob}"),
        }
    }
}

crate::spelled!(Spare, "a spare rule");

/// How a job is stopped. It is recorded, so that recovery stops the job in the same way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    pub grace: Span,
    /// Half the grace when absent.
    pub leader_grace: Option<Span>,
    pub kill_wait: Span,
    pub stop_signal: Signal,
    /// The user chose the stop signal, so it is also for a server below a wrapper.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub passes_stop_signal: bool,
    /// Never [`Spare::Named`]: a release that does not know a rule cannot read the record.
    pub spare: Vec<Spare>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub spares_named: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            grace: Span::seconds(5),
            leader_grace: None,
            kill_wait: Span::seconds(2),
            stop_signal: Signal::TERM,
            passes_stop_signal: false,
            spare: Vec::new(),
            spares_named: false,
        }
    }
}
