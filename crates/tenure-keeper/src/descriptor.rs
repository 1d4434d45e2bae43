//! The `PATH` or `fd:N` of `--spec`, `--report` and `--events`.

use std::io;

use tenure_os::fd;
use tenure_proto::{Owner, Text};

/// `None` for a path. `dash` is the descriptor that `-` means.
pub fn number(place: &Text, dash: i32) -> Option<io::Result<i32>> {
    // Opened anew, these would have an offset of their own, and what the caller writes next would overwrite ours.
    let digits = match place.as_bytes() {
        b"-" => return Some(Ok(dash)),
        _ if let Some(Ok(Owner::Fd(handle @ ..0))) = place.as_os_str().to_str().map(str::parse) => {
            return Some(Ok(handle));
        }
        b"/dev/stdout" => b"1",
        b"/dev/stderr" => b"2",
        place => place.strip_prefix(b"fd:").or(place.strip_prefix(b"/dev/fd/"))?,
    };
    let number = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
    Some(number.ok_or_else(|| io::Error::other("expected fd: and a number")))
}

/// Keeps a descriptor that was meant for tenure from the command. Its stdout and stderr stay its own.
pub(crate) fn withhold(number: i32) {
    if !matches!(number, 1 | 2) {
        fd::release_inherited(number);
    }
}
