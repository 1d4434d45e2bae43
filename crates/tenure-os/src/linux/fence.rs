//! The signal fence: a Landlock domain whose processes can signal only each other.

use std::io;

use syscalls::{Errno, Sysno, syscall};
use tenure_proto::Pid;

use crate::{me, procfs};

const SCOPE_SIGNAL: u64 = 1 << 1;

/// A ruleset that limits neither files nor the network.
fn ruleset() -> Result<usize, Errno> {
    let attributes = [0, 0, SCOPE_SIGNAL];
    // SAFETY: the pointer and the size are those of a live array, laid out as `landlock_ruleset_attr`.
    unsafe { syscall!(Sysno::landlock_create_ruleset, attributes.as_ptr(), size_of_val(&attributes), 0) }
}

/// Fails where a child of this process could not be fenced in.
pub fn probe() -> io::Result<()> {
    let ruleset = ruleset().map_err(|errno| match errno {
        Errno::E2BIG | Errno::EINVAL => io::Error::other("this kernel's Landlock has no signal scope"),
        Errno::ENOSYS | Errno::EOPNOTSUPP | Errno::EPERM => io::Error::other("Landlock is not available here"),
        errno => io::Error::from_raw_os_error(errno.into_raw()),
    })?;
    // SAFETY: the descriptor is ours alone.
    let _ = unsafe { syscall!(Sysno::close, ruleset) };
    Ok(())
}

/// Whether this process is fenced in. The keeper that fenced it is an ancestor, which it could otherwise signal.
pub fn is_around() -> bool {
    let refuses = |pid: Pid| {
        // SAFETY: it takes only numbers, and signal 0 is never delivered.
        unsafe { syscall!(Sysno::kill, pid, 0) == Err(Errno::EPERM) }
    };
    procfs::ancestors().iter().any(|above| refuses(above.pid) && procfs::uid(above.pid) == Some(me::uid()))
}

/// Fences in this process and all that it starts. Touches no memory but its stack, so the leader may call it.
pub(crate) fn raise() -> Result<(), Errno> {
    // Close-on-exec, as every ruleset is.
    let ruleset = ruleset()?;
    // SAFETY: these take only numbers.
    unsafe {
        syscall!(Sysno::prctl, libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)?;
        syscall!(Sysno::landlock_restrict_self, ruleset, 0).map(drop)
    }
}
