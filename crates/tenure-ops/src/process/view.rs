//! What a scan reads. The only view outside the tests is the real `/proc`.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use tenure_os::ports::Network;
use tenure_os::procfs::{self, Stat};
use tenure_os::{ProcEntry, Process};
use tenure_proto::Pid;

pub(super) trait View {
    /// A process's directory, which no later process with its pid can take over.
    type Entry;

    fn pids(&self) -> io::Result<Vec<Pid>>;
    /// The inodes of the sockets that listen on a port.
    fn listeners(&self, port: u16) -> io::Result<Vec<u64>>;
    fn pause(&self, span: Duration);

    fn open(&self, pid: Pid) -> io::Result<Self::Entry>;
    fn stat(&self, entry: &Self::Entry) -> io::Result<Stat>;
    fn command_line(&self, entry: &Self::Entry, stat: Option<&Stat>) -> io::Result<Vec<u8>>;
    fn uid(&self, entry: &Self::Entry) -> io::Result<u32>;
    fn exe(&self, entry: &Self::Entry, stat: &Stat) -> io::Result<PathBuf>;
    fn sockets(&self, entry: &Self::Entry, stat: &Stat) -> io::Result<Vec<u64>>;
    /// Of whichever process has the pid now.
    fn pidfd_inode(&self, pid: Pid) -> io::Result<Option<u64>>;
}

pub(super) struct Proc;

impl View for Proc {
    type Entry = ProcEntry;

    fn pids(&self) -> io::Result<Vec<Pid>> {
        procfs::pids()
    }

    fn listeners(&self, port: u16) -> io::Result<Vec<u64>> {
        let all = Network::Ours.listeners()?;
        Ok(all.iter().filter(|listener| listener.address.port() == port).map(|listener| listener.inode).collect())
    }

    fn pause(&self, span: Duration) {
        std::thread::sleep(span);
    }

    fn open(&self, pid: Pid) -> io::Result<ProcEntry> {
        ProcEntry::open(pid)
    }

    fn stat(&self, entry: &ProcEntry) -> io::Result<Stat> {
        entry.stat()
    }

    fn command_line(&self, entry: &ProcEntry, stat: Option<&Stat>) -> io::Result<Vec<u8>> {
        entry.command_line(stat)
    }

    fn uid(&self, entry: &ProcEntry) -> io::Result<u32> {
        entry.uid()
    }

    fn exe(&self, entry: &ProcEntry, stat: &Stat) -> io::Result<PathBuf> {
        entry.exe(stat)
    }

    fn sockets(&self, entry: &ProcEntry, stat: &Stat) -> io::Result<Vec<u64>> {
        entry.sockets(stat)
    }

    fn pidfd_inode(&self, pid: Pid) -> io::Result<Option<u64>> {
        match Process::pin(pid) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(None),
            pinned => pinned?.inode(),
        }
    }
}
