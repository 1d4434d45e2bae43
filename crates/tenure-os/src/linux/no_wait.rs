//! A write that does not block, whatever the descriptor's flags.

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::sync::OnceLock;

use rustix::io::{Errno, ReadWriteFlags, pwritev2};
use rustix::pipe::{SpliceFlags, splice};

use super::files::pipe;

/// `None` where the kernel cannot do that.
pub fn write_no_wait(file: &File, bytes: &[u8]) -> Option<io::Result<usize>> {
    let written = if heeds_flags()? {
        pwritev2(file, &[IoSlice::new(bytes)], u64::MAX, ReadWriteFlags::NOWAIT)
    } else {
        // Asking `poll` first would not do: there a pipe is writable when it has room for one byte.
        let (staged, mut stage) = pipe().ok()?;
        splice(&staged, None, file, None, stage.write(bytes).ok()?, SpliceFlags::NONBLOCK)
    };
    match written {
        Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::PERM | Errno::INVAL) => None,
        written => Some(written.map_err(io::Error::from)),
    }
}

/// gVisor's pipes take any flag and then block. Trying `RWF_NOWAIT` could hang, so a flag that does not exist is tried.
fn heeds_flags() -> Option<bool> {
    static KNOWN: OnceLock<bool> = OnceLock::new();
    if KNOWN.get().is_none() {
        let (_reader, writer) = pipe().ok()?;
        let nonsense = ReadWriteFlags::from_bits_retain(1 << 30);
        let _ = KNOWN.set(pwritev2(writer, &[IoSlice::new(&[0])], u64::MAX, nonsense).is_err());
    }
    KNOWN.get().copied()
}
