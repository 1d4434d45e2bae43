//! What the library does in a program that is not tenure, and that may have threads and children of its own.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use rustix::io::FdFlags;
use tenure_proto::Exit;

use crate::os::own::number_of;
pub use crate::os::own::{is_elevated, own_program, set_name};

/// Lets the child of `command`, and no other, inherit a copy of `fd`. Gives its number there.
///
/// The copy is close-on-exec in this process, so a child that another thread spawns does not get it. It is closed with
/// `command`.
pub fn hand_down(command: &mut Command, fd: impl AsFd) -> io::Result<RawFd> {
    // Above the standard descriptors, which the child's stdio replaces.
    let copy = rustix::io::fcntl_dupfd_cloexec(fd, 3)?;
    let number = copy.as_raw_fd();
    // SAFETY: fcntl is async-signal-safe, and the closure owns the descriptor.
    unsafe { command.pre_exec(move || Ok(rustix::io::fcntl_setfd(&copy, FdFlags::empty())?)) };
    Ok(number)
}

/// Starts the child of `command` away from this process's terminal and group.
pub fn in_new_session(command: &mut Command) {
    // SAFETY: setsid is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
}

/// `None` if it is not known.
pub fn exit_status(exit: Exit) -> Option<ExitStatus> {
    let raw = exit.code.map(|code| i32::from(code) << 8).or(exit.signal.map(number_of));
    raw.map(ExitStatus::from_raw)
}

/// A file with no name, positioned at its start. Unlike a pipe it never blocks, and has an end whoever else holds it.
pub fn memory_file(contents: &[u8]) -> io::Result<File> {
    let mut file = crate::os::files::nameless()?;
    file.write_all(contents)?;
    file.rewind()?;
    Ok(file)
}
