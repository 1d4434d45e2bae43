//! Which TCP sockets are listening. They are found through their holders, so only root sees those of other users.

use std::io;

use tenure_proto::Pid;

use super::kernel;
use crate::procfs::Stat;
pub use crate::shared::Listener;

/// There is only one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Network {
    Ours,
}

impl Network {
    pub fn of(_: &Stat) -> io::Result<Self> {
        Ok(Self::Ours)
    }

    pub fn is_same(&self, _: &Self) -> bool {
        true
    }

    pub fn listeners(&self) -> io::Result<Vec<Listener>> {
        let mut all: Vec<_> = kernel::pids()?.into_iter().flat_map(kernel::listeners).flatten().collect();
        all.sort();
        all.dedup();
        Ok(all)
    }

    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        Ok(work())
    }
}

/// The listeners of the network that a process is in.
pub fn listeners(_: Pid) -> io::Result<Vec<Listener>> {
    Network::Ours.listeners()
}

/// A number that is the same for processes that share a network.
pub fn namespace(_: Pid) -> io::Result<u64> {
    Ok(0)
}

pub fn connections(_: Pid) -> io::Result<Vec<(u16, u64)>> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn unix_listeners(_: &std::path::Path, _: &[Stat]) -> io::Result<Vec<u64>> {
    Err(io::ErrorKind::Unsupported.into())
}
