//! A **token**: a name for one process that, unlike a pid, no other process will ever have.

use std::fmt;
use std::str::FromStr;

use crate::record::Machine;
use crate::{Identity, Pid};

/// Opaque to users, and stored by them: a new layout needs a new prefix, and this one must still be read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Token {
    pub who: Identity,
    /// The inode of the process's pidfd, where each process has its own. A pid and a start time alone can recur.
    pub inode: Option<u64>,
    pub machine: Machine,
}

impl Token {
    /// It has no room for the clock's offset, so it is good only in the time namespace that it was made in.
    pub fn new(who: Identity, inode: Option<u64>, here: &Machine) -> Self {
        Self { who, inode, machine: Machine { clock_offset_ns: None, ..here.clone() } }
    }
}

impl FromStr for Token {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let optional = |field: &str| if field == "x" { Some(None) } else { field.parse().ok().map(Some) };
        let read = || {
            let ["p1", boot, namespace, init_ticks, pid, start_ticks, inode, _] =
                text.splitn(8, '.').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let who = Identity { pid: pid.parse().ok()?, start_ticks: start_ticks.parse().ok()? };
            let (pid_namespace, init_ticks) = (namespace.parse().ok()?, optional(init_ticks)?);
            let machine = Machine { boot: boot.to_owned(), pid_namespace, init_ticks, clock_offset_ns: None };
            Some(Self { who, inode: optional(inode)?, machine })
        };
        // This compares the checksums. A damaged token would otherwise name a process that seems to have gone.
        read().filter(|token| token.to_string() == text).ok_or("expected a whole token, as `tenure find` prints it")
    }
}

impl fmt::Display for Token {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let optional = |field: Option<u64>| field.map_or_else(|| "x".to_owned(), |number| number.to_string());
        let (Identity { pid, start_ticks }, inode) = (self.who, optional(self.inode));
        let (Machine { boot, pid_namespace, .. }, init_ticks) = (&self.machine, optional(self.machine.init_ticks));
        let body = format!("p1.{boot}.{pid_namespace}.{init_ticks}.{pid}.{start_ticks}.{inode}");
        let checksum = body.bytes().fold(0_u16, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
        write!(out, "{body}.{checksum:04x}")
    }
}

crate::spelled!(Token, "a token");

/// The value of `--parent`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Parent {
    Pid(Pid),
    Token(Token),
}

impl Parent {
    pub fn pid(&self) -> Pid {
        match self {
            Self::Pid(pid) => *pid,
            Self::Token(token) => token.who.pid,
        }
    }
}

impl FromStr for Parent {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse::<i32>() {
            Ok(pid @ 1..) => Ok(Self::Pid(pid.unsigned_abs())),
            _ => text.parse().map(Self::Token).map_err(|_| "expected a pid, or a whole token from `tenure find`"),
        }
    }
}

impl fmt::Display for Parent {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pid(pid) => pid.fmt(out),
            Self::Token(token) => token.fmt(out),
        }
    }
}

crate::spelled!(Parent, "a pid or a token");

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = "p1.0a-1b.4026531836.x.41.9000.77.e2b4";

    #[test]
    fn a_stored_token_is_read_and_written_back() {
        let token: Token = STORED.parse().unwrap();
        assert_eq!((token.who, token.inode), (Identity { pid: 41, start_ticks: 9000 }, Some(77)));
        assert_eq!(token.machine, Machine { boot: "0a-1b".into(), pid_namespace: 4026531836, ..Machine::default() });
        assert_eq!(token.to_string(), STORED);
    }

    #[test]
    fn a_cut_or_edited_token_is_refused() {
        let cut = (0..STORED.len()).map(|length| STORED[..length].to_owned());
        for text in cut.chain([STORED.replace(".41.", ".42."), STORED.replace(".77.", ".x."), "41".into()]) {
            assert!(text.parse::<Token>().unwrap_err().starts_with("expected a whole token"), "{text}");
        }
    }
}
