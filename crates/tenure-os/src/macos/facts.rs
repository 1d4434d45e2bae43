//! Facts about another process, put together from several calls. Its unique id is read before and after them, to make
//! sure that all the answers are about the same process.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

pub use kernel::pids;
use tenure_proto::{Identity, Pid, Text};

use super::{Basics, Ids, kernel, mark};
use crate::procfs::{Cwd, Stat};
use crate::roster::Sighting;

/// Whether the kernel's private structure of unique ids is the one that this build knows.
pub fn has_unique_ids() -> bool {
    static HAS: OnceLock<bool> = OnceLock::new();
    *HAS.get_or_init(|| kernel::ids(crate::me::pid()).is_ok_and(|ids| ids.own != 0))
}

/// Without unique ids, the start time and pid stand in, and only a live parent is known.
pub(super) fn ids(pid: Pid) -> io::Result<Ids> {
    if has_unique_ids() {
        return kernel::ids(pid);
    }
    ids_by_time(pid)
}

/// No machine goes through all its pids in a quarter of a second.
pub(crate) const LAP_BY_TIME: u64 = 250_000 << 17;

pub(super) fn ids_by_time(pid: Pid) -> io::Result<Ids> {
    let id = |pid: Pid, basics: &Basics| Some((basics.born?.0.as_micros() as u64) << 17 | u64::from(pid));
    let basics = kernel::basics(pid)?;
    let parent = kernel::basics(basics.parent).ok().and_then(|parent| id(basics.parent, &parent));
    Ok(Ids {
        own: id(pid, &basics).ok_or(io::ErrorKind::PermissionDenied)?,
        parent: parent.unwrap_or(0),
        version: None,
    })
}

pub(crate) fn is_still(who: Identity) -> bool {
    ids(who.pid).is_ok_and(|ids| ids.own == who.start_ticks)
}

pub(super) fn session(pid: Pid) -> Option<Pid> {
    // SAFETY: it only looks.
    crate::check(unsafe { libc::getsid(pid as i32) }).ok().map(|session| session as Pid)
}

fn read<T>(pid: Pid, more: impl FnOnce(Sighting, Basics) -> T) -> io::Result<T> {
    let (ids, basics) = (ids(pid)?, kernel::basics(pid)?);
    let who = Identity { pid, start_ticks: ids.own };
    // One that is on its way out has left its session, and still has its files.
    let session = (basics.state != b'Z').then(|| session(pid).unwrap_or(0));
    let found = more(Sighting { who, parent: basics.parent, parent_id: ids.parent, session }, basics);
    if is_still(who) { Ok(found) } else { Err(io::ErrorKind::NotFound.into()) }
}

pub(crate) fn sighting(pid: Pid) -> io::Result<Sighting> {
    read(pid, |seen, _| seen)
}

pub fn stat(pid: Pid) -> io::Result<Stat> {
    read(pid, |seen, basics| {
        let usage = seen.is_alive().then(|| kernel::usage(pid)).flatten().unwrap_or_default();
        Stat {
            pid,
            name: basics.name,
            state: basics.state,
            parent: seen.parent,
            session: seen.session.unwrap_or(0),
            has_terminal: basics.has_terminal,
            cpu_ticks: usage.cpu.as_millis() as u64,
            threads: usage.threads.max(1),
            start_ticks: seen.who.start_ticks,
            rss_pages: usage.rss_bytes / rustix::param::page_size() as u64,
            mark: mark::all(pid).last(),
            ..Stat::default()
        }
    })
}

impl Stat {
    pub fn cpu(&self) -> Duration {
        Duration::from_millis(self.cpu_ticks)
    }

    pub fn rss_bytes(&self) -> u64 {
        self.rss_pages.saturating_mul(rustix::param::page_size() as u64)
    }

    pub fn age(&self) -> Duration {
        let born = kernel::basics(self.pid).ok().and_then(|basics| basics.born);
        born.map(|(birth, now)| now.saturating_sub(birth)).unwrap_or_default()
    }
}

/// The kernel keeps no such list.
pub fn lists_children() -> bool {
    false
}

pub fn children(parent: &Stat) -> Vec<Pid> {
    let is_child = |pid: &Pid| kernel::basics(*pid).is_ok_and(|basics| basics.parent == parent.pid);
    pids().unwrap_or_default().into_iter().filter(is_child).collect()
}

/// The kernel does not say.
pub fn newest_pid() -> Option<Pid> {
    None
}

/// Every process so far has a smaller id.
pub fn next_tick() -> u64 {
    pids().unwrap_or_default().into_iter().filter_map(|pid| Some(ids(pid).ok()?.own + 1)).max().unwrap_or(0)
}

pub fn argv(process: &Stat) -> Vec<Text> {
    kernel::arguments(process.pid).unwrap_or_default()
}

/// The real user id.
pub fn uid(pid: Pid) -> Option<u32> {
    Some(kernel::basics(pid).ok()?.uid)
}

pub fn cwd(process: &Stat) -> io::Result<Cwd> {
    let (path, inode) = kernel::directory(process.pid)?;
    let deleted = match std::fs::metadata(&path) {
        Ok(found) => found.ino() != inode,
        Err(error) => matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory),
    };
    Ok(Cwd { path, deleted, foreign: false })
}

/// Where a process's working directory says that it is.
pub fn cwd_text(process: &Stat) -> io::Result<PathBuf> {
    Ok(kernel::directory(process.pid)?.0)
}

/// The numbers of the listening sockets that a process holds.
pub fn sockets(process: &Stat) -> io::Result<Vec<u64>> {
    Ok(kernel::listeners(process.pid)?.iter().map(|listener| listener.inode).collect())
}

/// They are not looked for here.
pub fn pipe_ends(_: &Stat) -> Vec<crate::procfs::PipeEnd> {
    Vec::new()
}

/// Only root can read the details of other users' processes.
pub fn hides_processes() -> bool {
    crate::me::uid() != 0
}
