//! The operations on descriptors that are specific to Linux.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, MemfdFlags, Mode, OFlags};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use rustix::pipe::PipeFlags;
use rustix::pty::{self, OpenptFlags};

use super::fd::{flags, number};
pub use super::no_wait::write_no_wait;

/// Opens a directory so that it can be neither read nor written.
pub const NO_ACCESS: OFlags = OFlags::PATH;

pub fn all_open() -> io::Result<Vec<u32>> {
    super::facts::numbered("/proc/self/fd")
}

/// A short name that is good for as long as the descriptor is open.
pub fn path_of(fd: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", number(fd)).into()
}

pub fn make_fifo(directory: &File, name: &str) -> io::Result<()> {
    Ok(fs::mknodat(directory, name, FileType::Fifo, Mode::from(0o600), 0)?)
}

pub fn nameless() -> io::Result<File> {
    Ok(fs::memfd_create(c"tenure", MemfdFlags::CLOEXEC)?.into())
}

/// Every descriptor that the caller passed down. `table_size` is what [`check_proc`](super::me::check_proc) gave.
pub fn all_inherited(table_size: u32) -> Vec<RawFd> {
    // Trying a small table number by number is several times faster than having `/proc` list it.
    let listed = (table_size > 256).then(|| all_open().ok()).flatten();
    let candidates = listed.unwrap_or_else(|| (0..table_size).collect());
    // A shell's own descriptor 255 leaves its commands a large table that is nearly empty. Since Linux 6.2 this is how
    // many are open, and before that 0. Asking costs about as much as trying 64.
    let count = (table_size > 64).then(|| fs::stat(c"/proc/self/fd").ok()).flatten();
    let count = count.map(|found| found.st_size as usize).filter(|&count| count > 0).unwrap_or(usize::MAX);
    let open = candidates.into_iter().filter_map(|number| Some((number as RawFd, flags(number as RawFd).ok()?)));
    open.take(count).filter(|(_, flags)| flags & libc::FD_CLOEXEC == 0).map(|(number, _)| number).collect()
}

/// Asks for a larger pipe, so that its writer and reader take turns less often. Gives whether that was granted.
pub fn enlarge(pipe: impl AsFd, bytes: usize) -> bool {
    rustix::pipe::fcntl_setpipe_size(pipe, bytes).is_ok()
}

/// Whether the other end of a Unix socket was opened by this user.
pub fn is_own_peer(socket: impl AsFd) -> bool {
    rustix::net::sockopt::socket_peercred(socket).is_ok_and(|peer| peer.uid.as_raw() == super::me::uid())
}

/// The read end and the write end. Neither blocks.
pub fn pipe() -> io::Result<(File, File)> {
    let (read, write) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    Ok((read.into(), write.into()))
}

/// A Unix stream socket that does not block.
pub fn socket() -> io::Result<OwnedFd> {
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?)
}

/// A socket's address holds 107 bytes. This name is short, and good for as long as the descriptor is open.
pub fn shorten(path: &Path) -> io::Result<(OwnedFd, PathBuf)> {
    let handle = fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let name = path_of(&handle);
    Ok((handle, name))
}

/// The master side and the other.
pub fn open_pty() -> io::Result<(File, File)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = File::from(pty::openpt(flags)?);
    pty::unlockpt(&master)?;
    let by_name = |_| {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())
    };
    let slave = File::from(pty::ioctl_tiocgptpeer(&master, flags).or_else(by_name)?);
    Ok((master, slave))
}
