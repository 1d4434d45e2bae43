//! One process's directory in `/proc`, held open. Once the process has been reaped every read fails, even if another
//! process has its pid.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::fs::{self, AtFlags, Mode, OFlags};
use tenure_proto::{Pid, Text};

use super::facts;
use crate::procfs::Stat;

pub struct ProcEntry(OwnedFd);

impl ProcEntry {
    pub fn open(pid: Pid) -> io::Result<Self> {
        Ok(Self(fs::open(format!("/proc/{pid}"), OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?))
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let file = fs::openat(&self.0, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
        let mut bytes = Vec::with_capacity(2048);
        // These files fill the buffer if they can, so a short read is the end.
        while super::fd::read_into(&file, &mut bytes)? > 0 && bytes.len() == bytes.capacity() {
            bytes.reserve(bytes.len());
        }
        Ok(bytes)
    }

    pub fn stat(&self) -> io::Result<Stat> {
        Stat::parse(&self.read("stat")?).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    /// The arguments, each ended by a NUL. Without `stat` it is empty for a process whose first thread has exited.
    pub fn command_line(&self, stat: Option<&Stat>) -> io::Result<Vec<u8>> {
        stat.map_or_else(|| self.read("cmdline"), |stat| self.read(&detail(stat, "cmdline")))
    }

    /// The real user id.
    pub fn uid(&self) -> io::Result<u32> {
        let status = self.read("status")?;
        let uid = facts::field(&status, "Uid:").and_then(|ids| facts::numbers(ids.as_bytes()).next());
        uid.ok_or_else(|| io::ErrorKind::InvalidData.into())
    }

    /// Where the program is, or was until it was deleted or replaced.
    pub fn exe(&self, stat: &Stat) -> io::Result<PathBuf> {
        let link = detail(stat, "exe");
        let target = fs::readlinkat(&self.0, &link, Vec::new())?;
        let inode = |path: &[u8]| fs::statat(&self.0, path, AtFlags::empty()).map(|it| (it.st_dev, it.st_ino)).ok();
        // A program can really be called "x (deleted)".
        let is_there = || inode(target.as_bytes()).is_some_and(|named| Some(named) == inode(link.as_bytes()));
        let former = target.as_bytes().strip_suffix(b" (deleted)").filter(|_| !is_there());
        Ok(Text::from_bytes(former.unwrap_or(target.as_bytes())).as_path().to_owned())
    }

    pub fn sockets(&self, stat: &Stat) -> io::Result<Vec<u64>> {
        let sockets = facts::sockets(stat)?;
        // They were read by pid, which is still this process's if this succeeds.
        if sockets.is_empty() { Ok(sockets) } else { self.stat().map(|_| sockets) }
    }
}

/// The path of a file that only a live thread has.
fn detail(stat: &Stat, name: &str) -> String {
    format!(".{}/{name}", stat.directory().trim_start_matches(&format!("/proc/{}", stat.pid)))
}

/// Whether `/proc` is mounted to hide some processes from this user.
pub fn hides_processes() -> bool {
    super::me::uid() != 0 && has_hidepid()
}

pub(super) fn has_hidepid() -> bool {
    let hides = |option: &str| option.strip_prefix("hidepid=").is_some_and(|level| !matches!(level, "0" | "off"));
    facts::read("/proc/self/mountinfo").is_ok_and(|mounts| {
        let mounts = String::from_utf8_lossy(&mounts);
        let topmost = mounts.lines().rfind(|line| line.split(' ').nth(4) == Some("/proc"));
        topmost.is_some_and(|line| line.split([' ', ',']).any(hides))
    })
}
