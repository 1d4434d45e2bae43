//! Operations that are trivial on Unix. They are functions here because Windows does them differently, or not at all.

use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::io::{self, IoSlice, Read, Write};
use std::net::TcpStream;
pub use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
pub use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::net::sockopt::Timeout;
use tenure_proto::answer::Started;
use tenure_proto::{Pid, Result, Spec, Text};

#[cfg(tracked)]
pub use crate::os::spec::check_spec;

/// Refuses a job that this platform cannot hold as it asks.
#[cfg(not(tracked))]
pub fn check_spec(_spec: &Spec, _is_background: bool) -> Result<()> {
    Ok(())
}

/// What stands in for a fork, unless [`KEEPER_IS_PROCESS`](crate::capabilities::KEEPER_IS_PROCESS).
pub fn thread(_may_break_away: bool, _work: impl FnOnce() + 'static) -> io::Result<Pid> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The other half of a waker, for another [`thread`].
pub fn wake_receiver(_waker: &crate::Waker) -> io::Result<crate::WakeReceiver> {
    Err(io::ErrorKind::Unsupported.into())
}

/// `None` if this process can start a background job itself. `number` gives the descriptor that a place names.
pub fn start_elsewhere(_spec: &Spec, _number: impl Fn(&Text) -> Option<i32>) -> Option<Result<Started>> {
    None
}

/// Writes to the file that [`fork_apart`](crate::me::fork_apart) gave this work.
pub fn answer(bytes: &[u8]) -> io::Result<()> {
    io::stdout().write_all(bytes)
}

/// Has the program find `name` first among its [`arguments`].
pub fn call_by(command: &mut Command, name: &str) {
    command.arg0(name);
}

/// Replaces this process with the command. Returns only on failure.
pub fn become_command(command: &mut Command) -> io::Error {
    command.exec()
}

pub fn arguments() -> impl Iterator<Item = OsString> {
    std::env::args_os()
}

/// Where the state directory may be if the user has not said, best first.
pub fn state_directories() -> Vec<PathBuf> {
    let home = std::env::var_os("HOME").map(PathBuf::from).filter(|home| home.is_absolute());
    let fallback = home.map(|home| home.join(".local/state/tenure"));
    [PathBuf::from(format!("/tmp/tenure-{}", crate::me::uid()))].into_iter().chain(fallback).collect()
}

/// The one spelling of an absolute path that has no links in it.
pub fn spelling(path: PathBuf) -> PathBuf {
    path
}

/// Opens a file of this user's alone to read and write, making it if need be.
pub fn open_private(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDWR | OFlags::CREATE | OFlags::CLOEXEC;
    Ok(super::fd::open_at(rustix::fs::CWD, path, flags, Mode::from(0o600))?.into())
}

/// Sets a file's permission bits.
pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))
}

/// Gives a file the user and group of another.
pub fn give_owner_of(other: &std::fs::Metadata, file: &File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};
    let (own, wanted) = (file.metadata()?, (other.uid(), other.gid()));
    if (own.uid(), own.gid()) == wanted { Ok(()) } else { fchown(file, Some(wanted.0), Some(wanted.1)) }
}

/// Whether this user may execute it.
pub fn is_executable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// Makes a symbolic link to a file.
pub fn make_link(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Bounds each read and each write from now on. `patience` is not zero.
pub fn bound_waits(stream: &TcpStream, patience: Duration) -> io::Result<()> {
    for which in [Timeout::Recv, Timeout::Send] {
        match super::calls::set_socket_timeout(stream, which, Some(patience)) {
            // XNU takes no option after a reset. What came before it can still be read, and nothing waits any more.
            Err(rustix::io::Errno::INVAL) if cfg!(tracked) => {}
            set => set?,
        }
    }
    Ok(())
}

/// An exclusive lock that does not keep others from reading the file.
pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    file.try_lock()
}

/// Whether another opener of the file has [locked](try_lock) it. True when in doubt.
pub fn is_locked(file: &File) -> bool {
    file.try_lock_shared().and_then(|()| file.unlock().map_err(TryLockError::Error)).is_err()
}

/// When an open file was deleted, in milliseconds since 1970. `None` if it was not.
pub fn deleted_at(file: &File) -> Option<u64> {
    use std::os::unix::fs::MetadataExt;
    let found = file.metadata().ok().filter(|found| found.nlink() == 0)?;
    Some(found.ctime().max(0) as u64 * 1000 + found.ctime_nsec() as u64 / 1_000_000)
}

/// Shortens a file that is being appended to.
pub fn cut(file: &File, length: u64) -> io::Result<()> {
    file.set_len(length)
}

/// Both in one write.
pub fn write_together(mut file: &File, parts: [&[u8]; 3]) -> io::Result<usize> {
    file.write_vectored(&parts.map(IoSlice::new))
}

/// Reads a pipe of [`fd::pipe`](crate::fd::pipe), or one that was set not to block.
pub fn without_blocking(pipe: &File) -> impl Read {
    pipe
}

/// One read that may wait, of a file that another thread polls.
pub fn read_waiting(mut file: &File, buffer: &mut [u8]) -> io::Result<usize> {
    file.read(buffer)
}

/// Whether opening it would wait for a writer.
pub fn is_fifo(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.file_type().is_fifo())
}
