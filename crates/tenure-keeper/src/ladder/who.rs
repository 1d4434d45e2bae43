//! How the ladder tells a process from others that have had its pid.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use tenure_proto::Pid;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Who {
    pub pid: Pid,
    pub birth: Birth,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Birth {
    /// It may be any process with that pid.
    Unknown,
    /// Its start time. Two processes with one pid can start in one tick.
    Tick(u64),
    /// The inode of its pidfd, which no other process of this boot has.
    Inode(u64),
}

impl Who {
    pub fn anyone(pid: Pid) -> Self {
        Self { pid, birth: Birth::Unknown }
    }

    pub(super) fn all_with(pid: Pid) -> RangeInclusive<Self> {
        Self::anyone(pid)..=Self { pid, birth: Birth::Inode(u64::MAX) }
    }

    pub fn may_be(self, other: Self) -> bool {
        self.pid == other.pid && (self.birth == other.birth || [self.birth, other.birth].contains(&Birth::Unknown))
    }
}
