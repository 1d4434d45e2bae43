//! The names of jobs, workspaces and processes.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::record::stable_hash;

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

const ALPHABET: &[u8; 32] = b"abcdefghjkmnpqrstuvwxyz023456789";
/// The digit that each byte stands for, or `u8::MAX`.
const DIGITS: [u8; 256] = {
    let (mut digits, mut digit) = ([u8::MAX; 256], 0);
    while digit < ALPHABET.len() {
        digits[ALPHABET[digit] as usize] = digit as u8;
        digit += 1;
    }
    digits
};
/// In an id that tells something of its job, this many characters are random, and three more follow.
const RANDOM_CHARACTERS: usize = 7;

impl JobId {
    #[doc(hidden)]
    pub const WORKSPACE_BITS: u32 = 14;

    /// Eight characters, which tell nothing.
    #[doc(hidden)]
    pub fn from_random(mut bits: u64) -> Self {
        // A letter comes first, so that nobody takes an id for a pid.
        let digits = [23, 32, 32, 32, 32, 32, 32, 32].map(|base| {
            let digit = ALPHABET[(bits % base) as usize];
            bits /= base;
            char::from(digit)
        });
        Self(digits.iter().collect())
    }

    /// Ten characters. The last three hold a hash of the workspace, and whether the job has a name, so that a list of
    /// ids says which records need not be read.
    #[doc(hidden)]
    pub fn new(random: u64, workspace: &Workspace, is_named: bool) -> Self {
        let Self(mut id) = Self::from_random(random);
        let told = usize::from(workspace.short_hash() << 1 | u16::from(is_named));
        id.truncate(RANDOM_CHARACTERS);
        id.extend([10, 5, 0].map(|shift| char::from(ALPHABET[told >> shift & 31])));
        Self(id)
    }

    fn told(id: &str) -> Option<u16> {
        let last: [u8; 3] = id.as_bytes().get(RANDOM_CHARACTERS..)?.try_into().ok()?;
        let digit = |byte: u8| Some(DIGITS[usize::from(byte)]).filter(|&digit| digit != u8::MAX);
        last.into_iter().try_fold(0, |told, byte| Some(told << 5 | u16::from(digit(byte)?)))
    }

    /// The [`Workspace::short_hash`] that the text of an id holds, if it holds one.
    #[doc(hidden)]
    pub fn workspace_hash_in(id: &str) -> Option<u16> {
        Self::told(id).map(|told| told >> 1)
    }

    #[doc(hidden)]
    pub fn workspace_hash(&self) -> Option<u16> {
        Self::workspace_hash_in(&self.0)
    }

    /// False only if the job is known to be in another workspace.
    #[doc(hidden)]
    pub fn may_be_in(&self, workspace: &Workspace) -> bool {
        self.workspace_hash().is_none_or(|hash| hash == workspace.short_hash())
    }

    /// False only if the job is known to have no name.
    #[doc(hidden)]
    pub fn may_be_named(&self) -> bool {
        Self::told(&self.0).is_none_or(|told| told & 1 == 1)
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

    /// What the commands of this job's checks carry. They are not members, and a recovery ends them too.
    #[doc(hidden)]
    pub fn of_checks(self) -> Self {
        Self(self.0 ^ 1)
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

    /// What the ids of its jobs tell of it. Other workspaces may have the same.
    #[doc(hidden)]
    pub fn short_hash(&self) -> u16 {
        (stable_hash(self.0.as_bytes()) >> (64 - JobId::WORKSPACE_BITS)) as u16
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
    fn an_id_rules_out_only_what_it_tells() {
        let [one, two] = ["one", "two"].map(|name| Workspace::named(&name.into()).unwrap());
        for is_named in [false, true] {
            let id = JobId::new(u64::MAX, &one, is_named);
            assert_eq!((id.may_be_in(&one), id.may_be_in(&two), id.may_be_named()), (true, false, is_named));
        }
        for untold in [JobId::from_random(7), "a".parse().unwrap(), "aaaaaaaaa1".parse().unwrap()] {
            assert!(untold.may_be_in(&one) && untold.may_be_in(&two) && untold.may_be_named());
        }
        // Stored ids depend on this.
        assert_eq!(JobId::new(0, &one, true).as_str(), "aaaaaaazcw");
    }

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
