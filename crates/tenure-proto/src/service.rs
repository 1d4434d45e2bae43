//! The options of a job that is more than a command: checks, restarts, a port, a terminal.

use std::fmt;
use std::num::NonZeroU16;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Check, Error, HttpStatus, Result, Span};

const SERVICE: &str = "Service";
const INPUT: &str = "Input";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[group(skip)]
pub struct Service {
    /// Return when this passes: port[:N], unix:PATH, http[s]://..., log:REGEX or cmd:STRING
    #[arg(long, value_name = "CHECK", help_heading = SERVICE)]
    pub ready: Option<Check>,
    /// Time limit for --ready [default: 60s]
    #[arg(long, value_name = "DURATION", help_heading = SERVICE)]
    pub ready_timeout: Option<Span>,
    /// Stop the job when this check keeps failing; written as for --ready
    #[arg(long, value_name = "CHECK", help_heading = SERVICE)]
    pub health: Option<Check>,
    /// Time between health checks [default: 10s]
    #[arg(long, value_name = "DURATION", help_heading = SERVICE)]
    pub health_interval: Option<Span>,
    /// Failures in a row that stop the job [default: 3]
    #[arg(long, value_name = "N", help_heading = SERVICE)]
    pub health_retries: Option<u32>,
    /// The HTTP statuses that pass [default: 200-399]
    #[arg(long, value_name = "LIST", help_heading = SERVICE)]
    pub http_status: Option<HttpStatus>,
    /// Run it again when it ends: no, on-failure[:N] or always [default: no]
    #[arg(long, value_name = "POLICY", help_heading = SERVICE)]
    pub restart: Option<Restart>,
    /// Time before a restart; it doubles while the job keeps ending [default: 1s]
    #[arg(long, value_name = "DURATION", help_heading = SERVICE)]
    pub restart_delay: Option<Span>,
    /// If --name is taken: fail, reuse or replace [default: fail]
    #[arg(long, value_name = "POLICY", hide_possible_values = true, help_heading = SERVICE)]
    pub if_running: Option<IfRunning>,
    /// The job's port, which it gets as $PORT; auto picks a free one
    #[arg(long, value_name = "auto|N", help_heading = SERVICE)]
    pub port: Option<Port>,

    /// Give the command a terminal of its own
    #[arg(long, help_heading = INPUT)]
    pub pty: bool,
    /// The terminal's size [default: 80x24]
    #[arg(long, value_name = "COLSxROWS", help_heading = INPUT)]
    pub size: Option<WindowSize>,
    /// The command's input: null, or a pipe that `tenure send` writes to [default: null]
    #[arg(long, value_name = "KIND", hide_possible_values = true, help_heading = INPUT)]
    pub stdin: Option<Stdin>,
}

impl Service {
    pub(crate) fn validate(&self, is_named: bool) -> Result<()> {
        let checks = || self.ready.iter().chain(&self.health);
        let has_health_options = self.health_interval.is_some() || self.health_retries.is_some();
        let mistakes = [
            (self.ready_timeout.is_some() && self.ready.is_none(), "--ready-timeout needs --ready"),
            (has_health_options && self.health.is_none(), "--health-interval and --health-retries need --health"),
            (self.health_retries == Some(0), "--health-retries must be at least 1"),
            (self.health_interval() < Duration::from_millis(10), "--health-interval must be at least 10ms"),
            (
                self.http_status.is_some() && !checks().any(|check| matches!(check, Check::Http(_))),
                "--http-status needs an http:// check",
            ),
            (self.restart_delay.is_some() && self.restart.is_none(), "--restart-delay needs --restart"),
            (self.if_running.is_some() && !is_named, "--if-running needs --name"),
            (self.size.is_some() && !self.pty, "--size needs --pty"),
            (self.pty && self.stdin.is_some(), "--stdin contradicts --pty, whose terminal is the stdin"),
        ];
        mistakes.iter().find(|(is_made, _)| *is_made).map_or(Ok(()), |(_, message)| Err(Error::usage(message)))
    }

    /// Whether the job needs a process above its keeper.
    pub fn needs_process(&self) -> bool {
        self.ready.is_some() || self.health.is_some() || self.restart() != Restart::No || self.takes_input()
    }

    pub fn takes_input(&self) -> bool {
        self.pty || self.stdin == Some(Stdin::Pipe)
    }

    /// Zero is no timeout.
    pub fn ready_timeout(&self) -> Option<Duration> {
        Some(self.ready_timeout.unwrap_or(Span::seconds(60)).0).filter(|timeout| !timeout.is_zero())
    }

    pub fn health_interval(&self) -> Duration {
        self.health_interval.unwrap_or(Span::seconds(10)).0
    }

    pub fn restart(&self) -> Restart {
        self.restart.unwrap_or(Restart::No)
    }

    /// Present when the job has a terminal.
    pub fn window(&self) -> Option<WindowSize> {
        self.pty.then(|| self.size.unwrap_or_default())
    }

    /// `None` until `auto` has been settled.
    pub fn port(&self) -> Option<u16> {
        if let Some(Port::Number(port)) = self.port { Some(port.get()) } else { None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum IfRunning {
    Fail,
    Reuse,
    Replace,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Stdin {
    Null,
    Pipe,
}

/// When a job that has ended is run again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Restart {
    /// Never.
    No,
    /// After a failure, at most so many times.
    OnFailure(Option<u32>),
    /// However it ended, unless it was stopped.
    Always,
}

impl FromStr for Restart {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text, text.strip_prefix("on-failure:").map(str::parse)) {
            ("no", _) => Ok(Self::No),
            ("always", _) => Ok(Self::Always),
            ("on-failure", _) => Ok(Self::OnFailure(None)),
            (_, Some(Ok(most))) => Ok(Self::OnFailure(Some(most))),
            _ => Err("expected no, on-failure, on-failure:N or always"),
        }
    }
}

impl fmt::Display for Restart {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::No => out.write_str("no"),
            Self::OnFailure(None) => out.write_str("on-failure"),
            Self::OnFailure(Some(most)) => write!(out, "on-failure:{most}"),
            Self::Always => out.write_str("always"),
        }
    }
}

crate::spelled!(Restart, "a restart policy");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Port {
    Auto,
    Number(NonZeroU16),
}

impl FromStr for Port {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = || text.parse().map(Self::Number).map_err(|_| "expected auto, or a port from 1 to 65535");
        if text == "auto" { Ok(Self::Auto) } else { number() }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => out.write_str("auto"),
            Self::Number(port) => port.fmt(out),
        }
    }
}

crate::spelled!(Port, "a port");

/// A terminal's size, written `80x24`: columns first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WindowSize {
    columns: NonZeroU16,
    rows: NonZeroU16,
}

impl WindowSize {
    /// Two, because a wide character needs as many columns. The upper bound is for the emulator's memory.
    const SIDES: std::ops::RangeInclusive<u16> = 2..=1000;

    /// The nearest size that is allowed.
    pub fn fitting(columns: u16, rows: u16) -> Self {
        let fit = |side: u16| NonZeroU16::MIN.saturating_add(side.clamp(*Self::SIDES.start(), *Self::SIDES.end()) - 1);
        Self { columns: fit(columns), rows: fit(rows) }
    }

    pub fn columns(self) -> NonZeroU16 {
        self.columns
    }

    pub fn rows(self) -> NonZeroU16 {
        self.rows
    }
}

impl Default for WindowSize {
    fn default() -> Self {
        Self::fitting(80, 24)
    }
}

impl FromStr for WindowSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let side = |text: &str| text.parse().ok().filter(|side| Self::SIDES.contains(side));
        let size = text.split_once('x').and_then(|(columns, rows)| Some(Self::fitting(side(columns)?, side(rows)?)));
        size.ok_or("expected a size such as 80x24, with each side from 2 to 1000")
    }
}

impl fmt::Display for WindowSize {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}x{}", self.columns, self.rows)
    }
}

crate::spelled!(WindowSize, "a terminal size");

/// What `wait --for` waits for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Awaited {
    /// The leader's exit.
    Exit,
    /// The whole job's end.
    #[default]
    End,
    /// The job's own `--ready` check.
    Ready,
    Check(Check),
}

impl FromStr for Awaited {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "exit" => Ok(Self::Exit),
            "end" => Ok(Self::End),
            "ready" => Ok(Self::Ready),
            _ if text == "port" || text.contains(':') => text.parse().map(Self::Check),
            _ => Err("expected exit, end, ready or a check, such as port or log:REGEX".to_owned()),
        }
    }
}

impl fmt::Display for Awaited {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exit => out.write_str("exit"),
            Self::End => out.write_str("end"),
            Self::Ready => out.write_str("ready"),
            Self::Check(check) => check.fmt(out),
        }
    }
}

crate::spelled!(Awaited, "exit, end, ready or a check");
