//! Letting a leader that has a terminal finish dying.
//!
//! On XNU a session leader's exit waits until its terminal's output has been read, and no signal ends that wait. tenure
//! stops reading the terminal when whatever reads tenure's own output stalls. So once a leader is being killed, the
//! terminal's output is thrown away.

use std::ffi::CString;
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::termios::{self, QueueSelector};
use tenure_proto::{Moment, Pid};

use crate::{Process, Stdio, now};

/// A reader that has not stalled gets this long to take the last output.
const PATIENCE: Duration = Duration::from_millis(100);

struct Leader {
    pid: Pid,
    /// By name, since holding it open would keep its reader from seeing the end.
    terminal: CString,
    killed_at: Option<Moment>,
}

fn leader() -> MutexGuard<'static, Option<Leader>> {
    static LEADER: Mutex<Option<Leader>> = Mutex::new(None);
    LEADER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `pid` is a new child, which is about to make the terminal on its stdin its own.
pub(super) fn note(pid: Pid, stdio: &Stdio) {
    let stdin = stdio.files[0].as_ref().map_or(rustix::stdio::stdin(), AsFd::as_fd);
    *leader() = termios::ttyname(stdin, Vec::new()).ok().map(|terminal| Leader { pid, terminal, killed_at: None });
}

/// Call it after each round of KILL.
pub fn release() {
    let mut leader = leader();
    // Only `wait` knows a process in the middle of its exit. Until that is over, the terminal is nobody else's.
    let Some(leader) = leader.as_mut().filter(|leader| Process::child(leader.pid).is_some()) else {
        return;
    };
    if now() < *leader.killed_at.get_or_insert_with(now) + PATIENCE {
        return;
    }
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    if let Ok(terminal) = rustix::fs::open(&leader.terminal, flags, Mode::empty()) {
        let _ = termios::tcflush(terminal, QueueSelector::OFlush);
    }
}
