//! Recognising the variables that an earlier `eval` of `tenure env` left in the caller's shell.
//!
//! The caller's own variables override `.env`. These must not, or they would hide a later edit of that file, or the
//! `.env` of another worktree.

use std::collections::BTreeSet;

use tenure_proto::Text;
use tenure_proto::record::stable_hash;
use tenure_proto::stack::StackEnv;

use super::Caller;
use super::environment::Variables;

/// A checksum of each such variable's name and value, so one that was set again by hand is the caller's.
const MARKER: &str = "TENURE_EXPORTED";
/// The marker must stay within the size of a variable.
const MAX_MARKS: usize = 4096;

fn mark(name: &Text, value: &Text) -> String {
    format!("{:08x}", stable_hash(&[name.as_bytes(), b"=", value.as_bytes()].concat()) as u32)
}

/// The caller's own variables, and those that `tenure env` exported.
pub fn split(all: Variables) -> (Variables, Variables) {
    let Some(marker) = all.get(&MARKER.into()).map(super::lossy) else { return (all, Variables::new()) };
    let marks: BTreeSet<&str> = marker.split(' ').collect();
    all.into_iter().partition(|(name, value)| !marks.contains(&*mark(name, value)))
}

/// The variable to export to this process's shell along with the stack's.
pub fn marker(found: &StackEnv) -> (String, Text) {
    let (own, mut exported) = split(Caller::default().variables());
    exported.extend(found.env.iter().map(|(name, value)| (name.as_str().into(), value.clone())));
    let added = exported.iter().filter(|(name, _)| !own.contains_key(name));
    let marks: Vec<String> = added.map(|(name, value)| mark(name, value)).take(MAX_MARKS).collect();
    (MARKER.to_owned(), marks.join(" ").into())
}
