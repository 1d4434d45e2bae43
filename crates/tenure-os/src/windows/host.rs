//! What the library does in a program that is not tenure, and that may have threads and children of its own.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::OwnedHandle;
use std::os::windows::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::Mutex;

use tenure_proto::Exit;
use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::Storage::FileSystem::{FILE_ATTRIBUTE_TEMPORARY, FILE_FLAG_DELETE_ON_CLOSE};
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW};

use super::handle::{AsFd, check, duplicate, lock, raw};
use super::{fd, job};
pub use crate::unsupported::unix_only::host::{is_elevated, set_name};

pub fn own_program() -> PathBuf {
    std::env::current_exe().unwrap_or_else(|_| "tenure".into())
}

/// What a child is to get that a [`Command`] cannot give it.
#[derive(Default)]
pub struct Handover {
    copies: Vec<OwnedHandle>,
    flags: u32,
}

impl Handover {
    /// Has the child inherit a copy of `fd`. Gives its number there.
    pub fn add(&mut self, fd: impl AsFd) -> io::Result<i32> {
        let copy = duplicate(raw(&fd), false)?;
        let number = fd::number(&copy);
        self.copies.push(copy);
        Ok(number)
    }

    /// Keeps the console's Ctrl-C from the child.
    pub fn in_new_session(&mut self) {
        self.flags = CREATE_NEW_PROCESS_GROUP;
    }

    /// `std` cannot name the handles to pass, so the copies are open to every child of the host for the length of the
    /// spawn. The lock keeps at least our own out.
    pub fn spawn(self, command: &mut Command) -> io::Result<Child> {
        static TURN: Mutex<()> = Mutex::new(());
        // With no console to inherit, it would open a window.
        command.creation_flags(self.flags | if job::console().is_empty() { CREATE_NO_WINDOW } else { 0 });
        let _turn = lock(&TURN);
        let copies = self.copies;
        for copy in &copies {
            // SAFETY: it only changes a flag.
            check(unsafe { SetHandleInformation(raw(copy), HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) })?;
        }
        command.spawn()
    }
}

/// `None` if it is not known. An end by a signal is 128 and its number.
pub fn exit_status(exit: Exit) -> Option<ExitStatus> {
    exit.is_known().then(|| ExitStatus::from_raw(exit.as_code().into()))
}

/// A file that nobody else can open and that goes with its last handle, positioned at its start.
pub fn memory_file(contents: &[u8]) -> io::Result<File> {
    let path = std::env::temp_dir().join(format!("tenure-{:x}", super::random()));
    let mut options = File::options();
    options.read(true).write(true).create_new(true).share_mode(0);
    let mut file = options.custom_flags(FILE_FLAG_DELETE_ON_CLOSE).attributes(FILE_ATTRIBUTE_TEMPORARY).open(path)?;
    file.write_all(contents).and_then(|()| file.rewind()).map(|()| file)
}

/// Handles have no limit to raise.
pub fn allow_many_descriptors() {}

pub fn keep_first_limit(_: &mut Command) {}
