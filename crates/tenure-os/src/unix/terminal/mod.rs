//! The caller's terminal.

pub mod control;

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};

use rustix::io::Errno;
use rustix::process::getpriority_pgrp;
use rustix::stdio;
use rustix::termios::{self, OptionalActions, Termios};
use tenure_proto::Pid;

use super::{check, me};

/// Leaves the alternate screen without moving the cursor if it was not in use; then turns off mouse and focus reports,
/// bracketed paste, application keys and the newer keyboard protocols; then shows the cursor and resets colours.
pub const RESET_MODES: &[u8] = b"\x1b7\x1b[?1049l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\
    \x1b[?1l\x1b>\x1b[<u\x1b[?25h\x1b[0m";

/// The controlling terminal, and the settings that it had when we found it.
pub struct Terminal {
    file: File,
    settings: Termios,
    was_foreground: bool,
}

pub(crate) fn foreground(file: &File) -> Option<Pid> {
    // SAFETY: it only looks.
    check(unsafe { libc::tcgetpgrp(file.as_raw_fd()) }).ok().map(|group| group as Pid)
}

impl Terminal {
    /// A private, non-blocking handle. `None` unless a standard descriptor is a terminal: a full-screen host that pipes
    /// all three has not lent us its terminal.
    pub fn controlling() -> Option<Self> {
        use std::os::unix::fs::OpenOptionsExt;
        [stdio::stdin(), stdio::stdout(), stdio::stderr()].into_iter().find(|&fd| termios::isatty(fd))?;
        let file = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/tty").ok()?;
        let settings = termios::tcgetattr(&file).ok()?;
        Some(Self { was_foreground: foreground(&file) == Some(me::group()), file, settings })
    }

    pub fn is_hung_up(&self) -> bool {
        termios::tcgetattr(&self.file).is_err()
    }

    /// Whether the terminal is ours to change. Takes it back from a group that has died holding it.
    pub fn reclaim(&self) -> bool {
        let Some(group) = foreground(&self.file).filter(|_| self.was_foreground) else { return false };
        // Unlike `kill`, asking for a priority cannot do harm with a wrong number.
        let is_empty = || getpriority_pgrp(rustix::process::Pid::from_raw(group as i32)) == Err(Errno::SRCH);
        // SAFETY: it signals nobody. TTOU is blocked, so it is allowed from the background.
        group == me::group()
            || (is_empty() && unsafe { libc::tcsetpgrp(self.file.as_raw_fd(), me::group() as i32) } == 0)
    }

    /// Puts the settings back. Returns whether they had been changed.
    pub fn restore(&self) -> bool {
        let modes = |of: &Termios| (of.input_modes, of.output_modes, of.local_modes);
        let changed = termios::tcgetattr(&self.file).is_ok_and(|now| modes(&now) != modes(&self.settings));
        changed && termios::tcsetattr(&self.file, OptionalActions::Now, &self.settings).is_ok()
    }

    /// Writes what fits without waiting.
    pub fn write(&self, bytes: &[u8]) {
        let _ = rustix::io::write(&self.file, bytes);
    }
}

/// Whether this is our controlling terminal, and another process group is in its foreground.
pub fn is_in_background(fd: impl AsFd) -> bool {
    // SAFETY: it only looks.
    check(unsafe { libc::tcgetpgrp(fd.as_fd().as_raw_fd()) })
        .is_ok_and(|group| group > 0 && group as Pid != me::group())
}

/// Columns and rows, if this is a terminal that knows them.
pub fn size(fd: impl AsFd) -> Option<(u16, u16)> {
    termios::tcgetwinsize(fd).ok().map(|size| (size.ws_col, size.ws_row)).filter(|&(cols, rows)| cols > 0 && rows > 0)
}
