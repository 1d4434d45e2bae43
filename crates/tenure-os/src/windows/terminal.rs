//! The caller's console.

use windows_sys::Win32::System::Console::{CONSOLE_SCREEN_BUFFER_INFO, GetConsoleScreenBufferInfo};

use super::handle::{AsFd, check, raw};
pub use crate::unsupported::unix_only::terminal::{RESET_MODES, Terminal, control};

/// A console has no background.
pub fn is_in_background(_: impl AsFd) -> bool {
    false
}

/// Columns and rows, if this is a console.
pub fn size(fd: impl AsFd) -> Option<(u16, u16)> {
    let mut info = CONSOLE_SCREEN_BUFFER_INFO::default();
    // SAFETY: it only fills the structure in.
    check(unsafe { GetConsoleScreenBufferInfo(raw(&fd), &mut info) }).ok()?;
    let window = info.srWindow;
    Some((window.Right.abs_diff(window.Left) + 1, window.Bottom.abs_diff(window.Top) + 1))
}
