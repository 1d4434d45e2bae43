//! Finding out which process has a pid now, so that the ladder can tell it from others that have had that pid.

use std::io;

use tenure_os::{Process, procfs};
use tenure_proto::Pid;

use crate::ladder::{Birth, Who};

/// The ladder's name for the process that has this pid now.
pub fn who_has(pid: Pid) -> Who {
    holder_of(pid).unwrap_or(Who::anyone(pid))
}

/// `None` if the pid is free.
pub fn holder_of(pid: Pid) -> Option<Who> {
    identify(pid, || Some(procfs::stat(pid).ok()?.start_ticks))
}

pub fn identify(pid: Pid, start_ticks: impl FnOnce() -> Option<u64>) -> Option<Who> {
    // A process that `/proc` hides has no start time.
    let tick = || start_ticks().filter(|&ticks| ticks != 0).map_or(Birth::Unknown, Birth::Tick);
    let birth = match Process::pin(pid).and_then(|process| process.inode()) {
        Ok(inode) => inode.map_or_else(tick, Birth::Inode),
        Err(error) if error.kind() == io::ErrorKind::Unsupported => tick(),
        Err(error) if procfs::is_gone(&error) => return None,
        Err(_) => Birth::Unknown,
    };
    Some(Who { pid, birth })
}
