//! Leaving a session without freezing gVisor.
//!
//! In gVisor, `setsid` deadlocks the whole sandbox if a child stays behind in the caller's process group and that group
//! is orphaned. A keeper does leave its leader behind, so it moves to another group first. It cannot lead a new group,
//! since a group leader may not call `setsid`. In the leader's group a Ctrl-C could be lost. So it joins the group of a
//! child that is made for the purpose.
//!
//! Real Linux skips that step. If the keeper were killed between the two moves, and a process of the caller's group was
//! suspended, the kernel would take that group for newly orphaned and send HUP to all of it.

use std::ffi::{c_int, c_void};
use std::io;
use std::mem::MaybeUninit;

use super::{check, children, facts};

/// Moves this process to a group that none of its children is in. All signals must be blocked.
pub fn part_from_children() -> io::Result<()> {
    if facts::is_imitated() && children::any() { join_new_group() } else { Ok(()) }
}

fn join_new_group() -> io::Result<()> {
    let founder = short_lived_child()?;
    // SAFETY: they only name this process and its unreaped child, and the status is not asked for.
    unsafe {
        // Not done by the child, which a STOP of our group could catch on its way out, beyond the reach of the CONT.
        let joined = check(libc::setpgid(founder, founder)).and_then(|_| check(libc::setpgid(0, founder)));
        // It has exited already, unless it is a fork.
        libc::kill(founder, libc::SIGKILL);
        check(libc::waitpid(founder, std::ptr::null_mut(), libc::__WALL)).and(joined).map(drop)
    }
}

fn short_lived_child() -> io::Result<libc::pid_t> {
    extern "C" fn nothing(_: *mut c_void) -> c_int {
        0
    }
    let mut stack = [MaybeUninit::<u128>::uninit(); 64];
    let top = stack.as_mut_ptr_range().end.cast();
    // SAFETY: the child touches only that stack. One that shares our memory has exited when the call returns.
    let clone = |flags| check(unsafe { libc::clone(nothing, top, flags, std::ptr::null_mut()) });
    // Nothing is copied, and no SIGCHLD comes. qemu-user knows only threads and forks.
    clone(libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::CLONE_FS).or_else(|_| clone(libc::SIGCHLD))
}
