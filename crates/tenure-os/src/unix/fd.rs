//! Descriptors: tenure's own pipes, and the ones that the caller passed down.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{FileType, Mode, OFlags};

use super::{calls, check};
use crate::os::files;
pub use crate::os::files::{all_inherited, enlarge, is_own_peer, pipe};

/// A descriptor that can be neither read nor written.
fn placeholder() -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(c"/", files::NO_ACCESS | OFlags::CLOEXEC, Mode::empty())?)
}

pub(crate) fn flags(number: RawFd) -> io::Result<i32> {
    // SAFETY: F_GETFD only looks.
    check(unsafe { libc::fcntl(number, libc::F_GETFD) })
}

/// Keeps tenure's own files off the standard descriptors that are closed. A command still finds them closed.
pub fn reserve_standard() {
    for _closed in (0..3).filter(|&number| flags(number).is_err()) {
        let _ = placeholder().map(IntoRawFd::into_raw_fd);
    }
}

/// Whether the caller passed this descriptor down.
pub fn is_inherited(number: RawFd) -> bool {
    flags(number).is_ok_and(|flags| flags & libc::FD_CLOEXEC == 0)
}

/// A private copy of a descriptor that the caller passed down.
pub fn copy_inherited(number: RawFd) -> io::Result<File> {
    if !is_inherited(number) {
        return Err(io::Error::other("the descriptor is closed"));
    }
    // SAFETY: F_DUPFD_CLOEXEC gives a new descriptor, which nobody else owns.
    unsafe { Ok(File::from_raw_fd(check(libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3))?)) }
}

/// Lets go of a descriptor that the caller passed down. A standard one becomes `/dev/null`.
pub fn release_inherited(number: RawFd) {
    if !is_inherited(number) {
        return;
    }
    // SAFETY: nothing in this process owns an inherited descriptor.
    unsafe { libc::close(number) };
    if number < 3 {
        // The lowest free number is the one that was just closed.
        let null = rustix::fs::open(c"/dev/null", OFlags::RDWR, Mode::empty());
        let _ = null.map_err(io::Error::from).or_else(|_| placeholder()).map(IntoRawFd::into_raw_fd);
    }
}

/// A pipe whose write end is for a command, and so blocks as usual. The read end does not.
pub fn output_pipe() -> io::Result<(File, File)> {
    let (read, write) = pipe()?;
    set_blocking(&write, true)?;
    Ok((read, write))
}

/// Only for files that tenure opened: the flag is shared with everyone who has the same open file.
pub fn set_blocking(fd: impl AsFd, blocking: bool) -> io::Result<()> {
    Ok(rustix::io::ioctl_fionbio(fd, !blocking)?)
}

/// How many bytes are waiting in a pipe.
pub fn waiting(fd: impl AsFd) -> usize {
    rustix::io::ioctl_fionread(fd).unwrap_or(0) as usize
}

/// Appends what one read gives, up to the buffer's capacity. Memory that is not read into is not touched.
pub fn read_into(fd: impl AsFd, buffer: &mut Vec<u8>) -> io::Result<usize> {
    Ok(rustix::io::read(fd, rustix::buffer::spare_capacity(buffer))?)
}

/// Repeats a write that found the kernel short of memory, for up to a second. A lost message would be waited for.
pub fn persist(mut write: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    for _ in 0..100 {
        match write() {
            Err(error) if error.kind() == io::ErrorKind::OutOfMemory => std::thread::sleep(Duration::from_millis(10)),
            written => return written,
        }
    }
    write()
}

/// Whether the other end sees end of file only when every copy of this one is closed.
pub fn is_pipe_or_socket(fd: impl AsFd) -> bool {
    let kind = rustix::fs::fstat(fd).map(|stat| FileType::from_raw_mode(stat.st_mode));
    matches!(kind, Ok(FileType::Fifo | FileType::Socket))
}

pub fn is_same_file(one: BorrowedFd<'_>, other: BorrowedFd<'_>) -> bool {
    let identity = |fd| rustix::fs::fstat(fd).map(|stat| (stat.st_dev, stat.st_ino)).ok();
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

pub fn is_writable(fd: impl AsFd) -> bool {
    rustix::fs::fcntl_getfl(fd).is_ok_and(|flags| flags.intersects(OFlags::WRONLY | OFlags::RDWR))
}

/// `openat`, for every open that may make a file.
pub(super) fn open_at(directory: impl AsFd, path: &Path, flags: OFlags, mode: Mode) -> rustix::io::Result<OwnedFd> {
    match calls::openat(&directory, path, flags, mode) {
        // XNU says that to whoever loses a race to make the file, which is there by now.
        Err(rustix::io::Errno::NOENT) if flags.contains(OFlags::CREATE) && !flags.contains(OFlags::EXCL) => {
            calls::openat(&directory, path, flags, mode)
        }
        opened => opened,
    }
}

/// Opens a file to append to, without waiting for a FIFO's reader or taking a terminal.
pub fn open_to_append(path: &Path) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(open_at(rustix::fs::CWD, path, flags, Mode::from(0o666))?.into())
}

pub fn null() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/null")
}

pub fn number(fd: impl AsFd) -> RawFd {
    std::os::fd::AsRawFd::as_raw_fd(&fd.as_fd())
}
