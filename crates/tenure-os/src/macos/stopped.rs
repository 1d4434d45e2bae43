//! Tracking which children are suspended.
//!
//! XNU sends no SIGCHLD when a child is continued, though `wait` reports it. So while a child is suspended, each wait
//! for signals is short, and ends with a SIGCHLD that we make up.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tenure_proto::Pid;

use crate::children::{Change, Reaped};

pub(super) const LOOK_AGAIN: Duration = Duration::from_millis(100);

fn children() -> MutexGuard<'static, BTreeSet<Pid>> {
    static CHILDREN: Mutex<BTreeSet<Pid>> = Mutex::new(BTreeSet::new());
    CHILDREN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn note(reaped: Reaped) {
    match reaped {
        Reaped::Child(pid, Change::Stopped(_)) => _ = children().insert(pid),
        Reaped::Child(pid, Change::Continued | Change::Exited(_)) => _ = children().remove(&pid),
        Reaped::Nothing | Reaped::Childless => {}
    }
}

pub(super) fn any() -> bool {
    !children().is_empty()
}

/// For a new fork, which has none.
pub(super) fn forget() {
    children().clear();
}
