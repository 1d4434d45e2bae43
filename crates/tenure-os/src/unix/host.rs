//! What the library does in a program that is not tenure, and that may have threads and children of its own.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::Mutex;

use rustix::io::FdFlags;
use tenure_proto::Exit;

use crate::os::own::number_of;
pub use crate::os::own::{is_elevated, own_program, set_name};

/// What a child is to get that a [`Command`] cannot give it.
#[derive(Default)]
pub struct Handover {
    /// Close-on-exec here, so a child that another thread spawns does not get them.
    copies: Vec<OwnedFd>,
    new_session: bool,
}

impl Handover {
    /// Has the child inherit a copy of `fd`. Gives its number there.
    pub fn add(&mut self, fd: impl AsFd) -> io::Result<RawFd> {
        // Above the standard descriptors, which the child's stdio replaces.
        let copy = rustix::io::fcntl_dupfd_cloexec(fd, 3)?;
        let number = copy.as_raw_fd();
        self.copies.push(copy);
        Ok(number)
    }

    /// Starts the child away from this process's terminal and group.
    pub fn in_new_session(&mut self) {
        self.new_session = true;
    }

    /// The copies are closed with `command` at the latest.
    pub fn spawn(self, command: &mut Command) -> io::Result<Child> {
        if !can_prepare_child() {
            return self.spawn_without_sockets(command);
        }
        let prepare = move || {
            self.make_inheritable()?;
            Ok(self.new_session.then(rustix::process::setsid).transpose().map(drop)?)
        };
        // SAFETY: fcntl and setsid are async-signal-safe, and the closure owns the descriptors.
        unsafe { command.pre_exec(prepare) }.spawn()
    }

    /// The copies are open to every child for the length of the spawn. The lock keeps at least our own out.
    fn spawn_without_sockets(self, command: &mut Command) -> io::Result<Child> {
        static TURN: Mutex<()> = Mutex::new(());
        if self.new_session {
            // Enough to keep the terminal's signals away.
            command.process_group(0);
        }
        let _turn = TURN.lock();
        let child = self.make_inheritable().and_then(|()| command.spawn());
        drop(self);
        child
    }

    fn make_inheritable(&self) -> io::Result<()> {
        Ok(self.copies.iter().try_for_each(|copy| rustix::io::fcntl_setfd(copy, FdFlags::empty()))?)
    }
}

/// `std` hears the result of a `pre_exec` through a pair of sockets.
fn can_prepare_child() -> bool {
    UnixStream::pair().map(|pair| pair.0).and_then(|mut end| end.read(&mut [0])).is_ok()
}

/// Allows this process as many descriptors as it may have, unless [`keep_first_limit`] could not undo that for a child.
pub fn allow_many_descriptors() {
    if can_prepare_child() {
        super::login::raise_descriptor_limit();
    }
}

/// Gives the child the limit on descriptors that this process began with.
pub fn keep_first_limit(command: &mut Command) {
    if let Some(&limit) = super::login::FIRST_LIMIT.get() {
        // SAFETY: setrlimit is async-signal-safe.
        unsafe { command.pre_exec(move || Ok(rustix::process::setrlimit(rustix::process::Resource::Nofile, limit)?)) };
    }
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
