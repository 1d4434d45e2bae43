//! The names of jobs, workspaces and processes.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Text;

/// A process id. It is only a name: a signal needs a pinned process.
pub type Pid = u32;

/// Tells a process from an earlier one with the same pid, well enough for bookkeeping and never for a signal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Identity {
    pub pid: Pid,
    pub start_ticks: u64,
}

/// A job's id: lower-case letters and digits, so it is safe as a file name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(String);

impl JobId {
    #[doc(hidden)]
    pub fn from_random(mut bits: u64) -> Self {
        const ALPHABET: &[u8; 32] = b"abcdefghjkmnpqrstuvwxyz023456789";
        // A letter comes first, so that nobody takes an id for a pid.
        let digits = [23, 32, 32, 32, 32, 32, 32, 32].map(|base| {
            let digit = ALPHABET[(bits % base) as usize];
            bits /= base;
            char::from(digit)
        });
        Self(digits.iter().collect())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for JobId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let plain = text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
        if plain && (1..=32).contains(&text.len()) { Ok(Self(text.to_owned())) } else { Err("expected a job id") }
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

crate::spelled!(JobId, "a job id");

/// The soft `RLIMIT_RSS` that a job's members carry, by which recovery finds them.
///
/// The tag is checked on reading, so a garbled record can never hold a value that other processes have, such as
/// "unlimited".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "u64")]
pub struct Mark(u64);

impl Mark {
    const TAG: u64 = 0x7465;

    pub fn from_random(bits: u64) -> Self {
        Self(Self::TAG << 48 | bits >> 16)
    }

    pub fn value(self) -> u64 {
        self.0
    }
}

impl TryFrom<u64> for Mark {
    type Error = &'static str;

    fn try_from(value: u64) -> Result<Self, Self::Error> {
        if value >> 48 == Self::TAG { Ok(Self(value)) } else { Err("not a mark") }
    }
}

/// A set of jobs: a canonical directory, or a name, which has no `/`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Workspace(Text);

impl Workspace {
    /// `None` if the value is written as a directory.
    pub fn named(value: &Text) -> Option<Self> {
        let bytes = value.as_bytes();
        let has_separator = bytes.iter().any(|&byte| std::path::is_separator(byte.into()));
        (bytes != b"." && bytes != b".." && !has_separator).then(|| Self(value.clone()))
    }

    pub fn at(canonical: PathBuf) -> Self {
        Self(canonical.into())
    }

    pub fn directory(&self) -> Option<&Path> {
        Some(self.0.as_path()).filter(|path| path.is_absolute())
    }

    pub fn as_text(&self) -> &Text {
        &self.0
    }
}

impl fmt::Display for Workspace {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tagged_number_is_a_mark() {
        let mark = Mark::from_random(u64::MAX);
        assert!(mark.value() >= 1 << 62);
        assert_eq!(serde_json::from_str::<Mark>(&mark.value().to_string()).unwrap(), mark);
        for common in [0, u64::MAX, i64::MAX as u64] {
            assert_eq!(serde_json::from_str::<Mark>(&common.to_string()).unwrap_err().to_string(), "not a mark");
        }
    }
}
