//! Where XNU answers a POSIX call otherwise than Linux does.

use std::collections::BTreeMap;
use std::mem::zeroed;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fd::OwnedFd;
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::sockopt::Timeout;
use tenure_proto::Pid;

use super::Line;
use crate::procfs::Stat;

/// The number of the pty that each session leader was last seen to have. Linux forgets it at the exit.
static TERMINALS: Mutex<BTreeMap<Pid, u64>> = Mutex::new(BTreeMap::new());
/// Whether the last wait kept a child's exit back.
static OWES_EXIT: AtomicBool = AtomicBool::new(false);

fn poll_now(fd: impl AsFd, events: PollFlags) -> PollFlags {
    let mut entries = [PollFd::new(&fd, events)];
    let _ = rustix::event::poll(&mut entries, Some(&Timespec::default()));
    entries[0].revents()
}

/// The pid of a child that has such news, which is left to be taken.
fn child_with(news: i32) -> Option<Pid> {
    // SAFETY: zero is a valid `siginfo_t`, and `si_pid` is set or left zero by `waitid`.
    let pid = unsafe {
        let mut info: libc::siginfo_t = zeroed();
        libc::waitid(libc::P_ALL, 0, &mut info, news | libc::WNOHANG | libc::WNOWAIT);
        info.si_pid()
    };
    (pid != 0).then_some(pid as Pid)
}

/// XNU sends no SIGCHLD when a child is continued. Linux may have merged that one with another, which XNU would send.
pub fn would_not_send(info: &libc::siginfo_t) -> bool {
    info.si_signo == libc::SIGCHLD
        && info.si_code == libc::CLD_CONTINUED
        && child_with(libc::WEXITED | libc::WSTOPPED).is_none()
}

/// Of those who race to make one file without `O_EXCL`, the losers get `ENOENT`. Here the caller always loses.
pub fn openat(directory: impl AsFd, path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
    if flags.contains(OFlags::CREATE)
        && !flags.contains(OFlags::EXCL)
        && rustix::fs::openat(&directory, path, flags | OFlags::EXCL, mode).is_ok()
    {
        return Err(Errno::NOENT);
    }
    rustix::fs::openat(directory, path, flags, mode)
}

/// A socket that can neither send nor receive any more takes no options.
pub fn set_socket_timeout(socket: impl AsFd, which: Timeout, timeout: Option<Duration>) -> Result<()> {
    if poll_now(&socket, PollFlags::empty()).contains(PollFlags::HUP) {
        return Err(Errno::INVAL);
    }
    rustix::net::sockopt::set_socket_timeout(socket, which, timeout)
}

pub(super) fn note_terminal(pid: Pid, line: &Line) {
    const PTY_MAJOR: u32 = 136;
    let (session, device) = (line.number(6), line.number(7));
    if session == u64::from(pid) && rustix::fs::major(device) == PTY_MAJOR {
        TERMINALS.lock().unwrap_or_else(PoisonError::into_inner).insert(pid, rustix::fs::minor(device).into());
    }
}

/// A session leader cannot finish exiting while its terminal has unread output. Here that holds only for a full terminal.
pub(super) fn waits_for_terminal(pid: Pid) -> bool {
    let Some(number) = TERMINALS.lock().unwrap_or_else(PoisonError::into_inner).get(&pid).copied() else {
        return false;
    };
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Line::read(pid).is_ok_and(|line| line.has_exited())
        && rustix::fs::open(format!("/dev/pts/{number}"), flags, Mode::empty())
            .is_ok_and(|terminal| poll_now(terminal, PollFlags::OUT).is_empty())
}

/// Never blocks, and says nothing of a child that [`waits_for_terminal`].
///
/// # Safety
/// As for `libc::waitpid`.
pub unsafe fn waitpid(which: i32, status: *mut i32, options: i32) -> i32 {
    // SAFETY: the caller vouches for the pointer.
    let wait = |pid| unsafe { libc::waitpid(pid, status, options) };
    let leaders: Vec<Pid> = TERMINALS.lock().unwrap_or_else(PoisonError::into_inner).keys().copied().collect();
    let is_held = |&pid: &Pid| crate::Process::child(pid).is_some() && waits_for_terminal(pid);
    let held: Vec<Pid> = leaders.into_iter().filter(is_held).collect();
    OWES_EXIT.store(!held.is_empty(), Ordering::Relaxed);
    if held.is_empty() {
        return wait(which);
    }
    let children = crate::os::facts::children(&Stat::hidden(crate::me::pid(), 0, 0));
    let is_asked = |pid: &Pid| !held.contains(pid) && (which == -1 || which == *pid as i32);
    children.into_iter().filter(is_asked).map(|pid| wait(pid as i32)).find(|&pid| pid > 0).unwrap_or(0)
}

/// While an exit is kept back, it wakes often with a SIGCHLD, in place of the one that the exit will bring.
///
/// # Safety
/// As for `libc::select`.
pub unsafe fn select(
    count: i32,
    reads: *mut libc::fd_set,
    writes: *mut libc::fd_set,
    errors: *mut libc::fd_set,
    timeout: *mut libc::timeval,
) -> i32 {
    let mut tick = libc::timeval { tv_sec: 0, tv_usec: 5000 };
    // SAFETY: the caller vouches for the pointers, and the signal is for this process.
    unsafe {
        if !OWES_EXIT.load(Ordering::Relaxed) {
            return libc::select(count, reads, writes, errors, timeout);
        }
        let ready = libc::select(count, reads, writes, errors, &mut tick);
        if ready >= 0 {
            libc::raise(libc::SIGCHLD);
        }
        ready
    }
}
