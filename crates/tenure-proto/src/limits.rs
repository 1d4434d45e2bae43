//! Cgroups, and the limits on what a job may use.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, Size, Spec};

/// With less, no program gets as far as `main`.
const LEAST_MEMORY: u64 = 1 << 20;
/// The most pids that Linux can have.
const MOST_PIDS: u32 = 1 << 22;

/// What is to hold a job together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Contain {
    Subreaper,
    Cgroup,
}

/// What keeps a job within its limits: the kernel, or samples that its keeper takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Enforce {
    Cgroup,
    Poll,
    #[serde(other)]
    #[value(skip)]
    Unknown,
}

/// A limit that ends the job that reaches it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    Memory,
    Pids,
    #[serde(other)]
    Unknown,
}

crate::worded!(Enforce, Limit);

/// An amount of CPU time a second, such as `0.5` or `4`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cpus {
    pub thousandths: u32,
}

impl FromStr for Cpus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let cpus = text.parse::<f64>().ok().filter(|cpus| (0.01..=8192.0).contains(cpus));
        let cpus = cpus.ok_or("expected a number of CPUs from 0.01 to 8192")?;
        Ok(Self { thousandths: (cpus * 1000.0).round() as u32 })
    }
}

impl fmt::Display for Cpus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f64::from(self.thousandths) / 1000.0).fmt(out)
    }
}

crate::spelled!(Cpus, "a number of CPUs");

/// The most that a job's members may use together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Bounds {
    pub memory: Option<Size>,
    pub pids: Option<u32>,
    pub cpus: Option<Cpus>,
}

impl Spec {
    pub fn bounds(&self) -> Bounds {
        Bounds { memory: self.max_memory, pids: self.max_pids, cpus: self.max_cpus }
    }

    /// `None` for a job without limits.
    pub fn enforcement(&self) -> Option<Enforce> {
        (self.bounds() != Bounds::default()).then(|| self.enforce.unwrap_or(Enforce::Cgroup))
    }

    pub fn needs_cgroup(&self) -> bool {
        self.contain == Some(Contain::Cgroup)
            || self.cgroup_parent.is_some()
            || self.enforcement() == Some(Enforce::Cgroup)
    }

    pub(crate) fn validate_limits(&self) -> Result<()> {
        Err(Error::usage(match self.enforce {
            Some(Enforce::Unknown) => "enforce is either cgroup or poll",
            Some(_) if self.enforcement().is_none() => "--enforce needs a limit: --max-memory or --max-pids",
            Some(Enforce::Poll) if self.max_cpus.is_some() => "--max-cpus needs a cgroup, and cannot be polled",
            _ if self.max_memory.is_some_and(|size| size.0 < LEAST_MEMORY) => "--max-memory must be at least 1M",
            _ if self.max_pids.is_some_and(|pids| !(1..=MOST_PIDS).contains(&pids)) => {
                "--max-pids must be from 1 to 4194304"
            }
            _ if self.needs_cgroup() && self.contain == Some(Contain::Subreaper) => {
                "--contain subreaper contradicts the options that need a cgroup; limits also work with --enforce poll"
            }
            _ if self.needs_cgroup() && !self.spare.is_empty() => {
                "--spare cannot go with a cgroup, which is frozen and killed as a whole; limits also work with --enforce poll"
            }
            _ => return Ok(()),
        }))
    }
}
