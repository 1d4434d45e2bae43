//! Labels: what a user or a program says about a job, in order to find it again.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use crate::{Error, Result, Text};

const MAX_LABELS: usize = 32;
const MAX_KEY_BYTES: usize = 63;
const MAX_VALUE_BYTES: usize = 255;

/// A job's labels, by key.
pub type Labels = BTreeMap<String, String>;

/// One `KEY=VALUE`, within the limits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Label {
    key: String,
    value: String,
}

impl Label {
    /// The keys that `setup`'s wrapper gives its jobs. Anyone may use them, so they prove nothing.
    pub const AGENT: &str = "agent";
    pub const CONVERSATION: &str = "conversation";

    /// Whether `labels` has every one of `wanted`.
    pub fn all_in(wanted: &[Self], labels: &Labels) -> bool {
        wanted.iter().all(|label| labels.get(&label.key) == Some(&label.value))
    }

    /// The labels that a spec's assignments give. The last of a key wins.
    pub fn collect(assignments: &[Text]) -> Result<Labels> {
        let mut labels = Labels::new();
        for assignment in assignments {
            let text = str::from_utf8(assignment.as_bytes()).map_err(|_| "a label must be UTF-8");
            let Self { key, value } = text.and_then(str::parse).map_err(|why| {
                let shown: String = assignment.to_string().chars().take(80).collect();
                Error::usage(format!("--label '{shown}': {why}"))
            })?;
            labels.insert(key, value);
            if labels.len() > MAX_LABELS {
                return Err(Error::usage("a job can have at most 32 labels"));
            }
        }
        Ok(labels)
    }
}

impl FromStr for Label {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._/-".contains(&byte);
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) || !key.bytes().all(is_plain) {
            return Err("a key is 1 to 63 ASCII letters, digits, '.', '_', '/' or '-'");
        }
        if value.len() > MAX_VALUE_BYTES {
            return Err("a value can be at most 255 bytes");
        }
        if value.contains(Text::can_drive_terminal) {
            return Err("a value cannot hold a control character");
        }
        Ok(Self { key: key.to_owned(), value: value.to_owned() })
    }
}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}={}", self.key, self.value)
    }
}
