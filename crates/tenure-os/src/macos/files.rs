//! Opening descriptors on macOS, which cannot set their flags in the call that creates them.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::FdFlags;
use rustix::net::{AddressFamily, SocketType};
use rustix::pty::{self, OpenptFlags};

use super::{kernel, mark};
use crate::fd::{is_inherited, set_blocking};

/// Opens a directory so that it can be neither read nor written.
pub const NO_ACCESS: OFlags = OFlags::DIRECTORY;

/// Close-on-exec, and not blocking.
fn private(fd: OwnedFd) -> io::Result<OwnedFd> {
    rustix::io::fcntl_setfd(&fd, FdFlags::CLOEXEC)?;
    set_blocking(&fd, false).map(|()| fd)
}

pub fn all_open() -> io::Result<Vec<u32>> {
    Ok(std::fs::read_dir("/dev/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
}

/// Every descriptor that the caller passed down, but the markers of enclosing jobs: a keeper is their member too.
pub fn all_inherited(table_size: u32) -> Vec<RawFd> {
    let candidates = all_open().unwrap_or_else(|_| (0..table_size).collect());
    let is_callers = |&number: &RawFd| is_inherited(number) && mark::at(crate::me::pid(), number).is_none();
    candidates.into_iter().map(|number| number as RawFd).filter(is_callers).collect()
}

/// Where an open directory is now. Nothing can be made below the answer for one that has gone.
pub fn path_of(fd: impl AsFd) -> PathBuf {
    kernel::path_of(fd.as_fd()).unwrap_or_else(|_| "/dev/null".into())
}

/// By path, since `mkfifoat` came only with macOS 13.
pub fn make_fifo(directory: &File, name: &str) -> io::Result<()> {
    let path = std::ffi::CString::new(path_of(directory).join(name).as_os_str().as_bytes())?;
    // SAFETY: the pointer is to a live string.
    crate::check(unsafe { libc::mkfifo(path.as_ptr(), 0o600) }).map(drop)
}

pub fn nameless() -> io::Result<File> {
    let path = std::env::temp_dir().join(format!(".tenure-{:x}", crate::random()));
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
    std::fs::remove_file(path).map(|()| file)
}

/// There is no such write.
pub fn write_no_wait(_: &File, _: &[u8]) -> Option<io::Result<usize>> {
    None
}

/// A pipe grows by itself.
pub fn enlarge(_: impl AsFd, _: usize) -> bool {
    false
}

/// Whether the other end of a Unix socket was opened by this user.
pub fn is_own_peer(socket: impl AsFd) -> bool {
    kernel::peer(socket.as_fd()) == Some(crate::me::uid())
}

/// The read end and the write end. Neither blocks.
pub fn pipe() -> io::Result<(File, File)> {
    let (read, write) = rustix::pipe::pipe()?;
    Ok((private(read)?.into(), private(write)?.into()))
}

/// A Unix stream socket that does not block.
pub fn socket() -> io::Result<OwnedFd> {
    private(rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?)
}

/// There is no shorter name. A socket's address holds 103 bytes, and a longer one is an error.
pub fn shorten(path: &Path) -> io::Result<((), PathBuf)> {
    Ok(((), path.to_owned()))
}

/// The master side and the other.
pub fn open_pty() -> io::Result<(File, File)> {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&master, FdFlags::CLOEXEC)?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave = rustix::fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    Ok((master.into(), slave.into()))
}
