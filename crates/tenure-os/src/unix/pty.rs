//! Terminals that tenure makes, and raw mode on the caller's.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Termios, Winsize};
use tenure_proto::WindowSize;

use super::Stdio;

/// The master side. It never blocks.
pub struct Pty {
    master: File,
    /// The settings that it began with.
    settings: Termios,
}

impl Pty {
    /// Also gives the command's side. `like` is a terminal whose settings to start from.
    pub fn open(size: WindowSize, like: Option<&File>) -> io::Result<(Self, Stdio)> {
        let (master, slave) = crate::os::files::open_pty()?;
        super::fd::set_blocking(&master, false)?;
        let mut settings = termios::tcgetattr(like.unwrap_or(&master))?;
        settings.input_modes |= InputModes::IUTF8;
        let pty = Self { master, settings };
        pty.reset();
        pty.resize(size);
        let files = [Some(slave.try_clone()?), Some(slave.try_clone()?), Some(slave)];
        Ok((pty, Stdio { files, is_terminal: true }))
    }

    /// Undoes what a program did to the settings.
    pub fn reset(&self) {
        let _ = termios::tcsetattr(&self.master, OptionalActions::Now, &self.settings);
    }

    pub fn resize(&self, size: WindowSize) {
        let size = Winsize { ws_col: size.columns().get(), ws_row: size.rows().get(), ws_xpixel: 0, ws_ypixel: 0 };
        let _ = termios::tcsetwinsize(&self.master, size);
    }

    /// Whether the kernel hands input over by the line. If not, the program gets each key as it is.
    pub fn edits_lines(&self) -> bool {
        termios::tcgetattr(&self.master).is_ok_and(|now| now.local_modes.contains(LocalModes::ICANON))
    }

    /// Whether the program has yet to read something that it could. False if that cannot be found out.
    pub fn has_unread_input(&self) -> bool {
        let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let name = rustix::pty::ptsname(&self.master, Vec::new());
        name.and_then(|name| rustix::fs::open(name, flags, Mode::empty()))
            .is_ok_and(|side| super::fd::waiting(side) > 0)
    }

    /// What to type for end of file, after the byte `last`. In the middle of a line, the first press only hands it over.
    pub fn end_of_file(&self, last: Option<u8>) -> Vec<u8> {
        let keys = termios::tcgetattr(&self.master).unwrap_or_else(|_| self.settings.clone()).special_codes;
        let ends = [SpecialCodeIndex::VEOF, SpecialCodeIndex::VINTR, SpecialCodeIndex::VKILL].map(|key| keys[key]);
        let is_mid_line = last.is_some_and(|last| !b"\r\n".contains(&last) && !ends.contains(&last));
        vec![keys[SpecialCodeIndex::VEOF]; if is_mid_line && self.edits_lines() { 2 } else { 1 }]
    }

    /// Reads what is there, up to the buffer's size. `None` when nothing is, and nobody holds the other side.
    pub fn read(&self, buffer: &mut [u8]) -> Option<usize> {
        let mut length = 0;
        // The kernel hands over at most a page at a time.
        while length < buffer.len() {
            match (&self.master).read(&mut buffer[length..]) {
                Ok(read @ 1..) => length += read,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                _ => return (length > 0).then_some(length),
            }
        }
        Some(length)
    }

    /// Writes what fits.
    pub fn write(&self, bytes: &[u8]) -> usize {
        (&self.master).write(bytes).unwrap_or(0)
    }
}

impl AsFd for Pty {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.master.as_fd()
    }
}

/// A terminal that passes every key on as it is, until this is dropped.
pub struct Raw {
    terminal: File,
    settings: Termios,
}

impl Raw {
    /// `None` for what is not a terminal, or is another job's just now.
    pub fn enter(terminal: &File) -> Option<Self> {
        if super::terminal::foreground(terminal).is_some_and(|group| group != super::me::group()) {
            return None;
        }
        let entered = Self { terminal: terminal.try_clone().ok()?, settings: termios::tcgetattr(terminal).ok()? };
        let mut raw = entered.settings.clone();
        raw.make_raw();
        termios::tcsetattr(terminal, OptionalActions::Now, &raw).ok().map(|()| entered)
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(&self.terminal, OptionalActions::Now, &self.settings);
    }
}
