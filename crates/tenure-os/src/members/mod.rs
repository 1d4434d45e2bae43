//! Who is in the job that this process holds. Each platform finds that out in its own way, behind [`Members`].
//!
//! | Platform | Members are | Proof that none is left |
//! |---|---|---|
//! | Linux (`subreaper`) | The descendants of a subreaper | `ECHILD` |
//! | macOS (`tracked`) | Those that a scan can prove to descend from the keeper | None |
//! | Windows (`job_object`) | The processes of a Job Object | The kernel counts no active process |

#[cfg(windows)]
mod job_object;
#[cfg(all(unix, not(tracked)))]
mod subreaper;
#[cfg(tracked)]
mod tracked;

use std::ffi::CStr;

#[cfg(windows)]
pub use job_object::JobObject as Native;
#[cfg(all(unix, not(tracked)))]
pub use subreaper::Subreaper as Native;
use tenure_proto::{Containment, Identity, Mark, Pid};
#[cfg(tracked)]
pub use tracked::Tracker as Native;

use crate::procfs::{self, Family, Stat};
use crate::{Poll, Process, Ready, me};

/// What a keeper knows of its job when it begins to hold it.
pub struct Setup<'a> {
    /// For PID 1: processes that entered the namespace from outside are members too.
    pub whole_namespace: bool,
    pub mark: Option<Mark>,
    /// The [`recorded_roots`](Members::recorded_roots) of an earlier keeper.
    pub recorded_roots: &'a [Identity],
    /// The process name of a nested job's keeper.
    pub keeper_name: &'static CStr,
}

/// A process, and what was read of it after it was pinned.
pub struct Pinned {
    pub process: Process,
    pub stat: Stat,
}

impl Pinned {
    /// It says nothing of whether the process is a member.
    pub fn open(pid: Pid) -> Option<Self> {
        let process = Process::pin(pid).ok()?;
        Some(Self { stat: process.stat().ok()?, process })
    }

    /// Nothing may be reaped while this is held, so that the child's pid stays its own.
    fn child(process: Process) -> Option<Self> {
        let stat = match procfs::stat(process.pid()) {
            Ok(stat) => stat,
            Err(_) if process.has_exited() => return None,
            Err(_) => Stat::hidden(process.pid(), me::pid(), process.session()?),
        };
        Some(Self { process, stat })
    }
}

/// The members of the job that this process holds.
///
/// Every pid that these methods give is only a hint, and any list may miss a member. [`claim`](Self::claim) is the one
/// proof of membership. A job is over only when [`children::reap`](crate::children::reap) says `Childless`, nobody has
/// [`entered`](Self::entered), and it no longer [`has_unwaitable`](Self::has_unwaitable) members.
///
/// The provided methods are right where the kernel holds the job together.
pub trait Members {
    /// The name that a report gives to this way of holding a job.
    const CONTAINMENT: Containment;

    fn new(setup: Setup<'_>) -> Self;

    /// Opens what a round needs now, so that one still works when no descriptor is left.
    fn reserve(&mut self) {}

    /// Where a walk over the members starts. What cannot be read now is left to the next walk.
    fn roots(&mut self) -> Vec<Pid>;

    /// Makes ready for a walk that starts at one known child, in place of the [`roots`](Self::roots).
    fn prepare_walk(&mut self) {}

    /// Whether the last [`roots`](Self::roots) included those that this user may not look at.
    fn sees_hidden_roots(&self) -> bool {
        true
    }

    /// Who may be below a member, in the current walk.
    fn children(&self, parent: &Stat) -> Vec<Pid>;

    /// Pins a process, and then proves that it is a member. `parent` is a member that listed it as a child a moment ago,
    /// which by itself proves nothing. Drop the result before you next reap.
    fn claim(&self, pid: Pid, parent: Option<&Process>) -> Option<Pinned>;

    /// The live members, each parent before its children. Enough to measure them, and not to signal them.
    fn list(&self) -> Vec<Stat> {
        Family::new().map(|family| family.descendants(&Stat::hidden(me::pid(), 0, 0))).unwrap_or_default()
    }

    /// The live members whose parent is outside the namespace. `None` if that cannot be found out now.
    fn entered(&self) -> Option<Vec<Pid>> {
        Some(Vec::new())
    }

    /// Call it after each walk that sends KILL. Where the kernel can, it KILLs all at once, so that none outruns a walk.
    fn kill_all(&self) {}

    /// Has an abort of this process KILL the members first, where that can be done and the kernel would not do it.
    fn kill_all_on_abort(&self) {}

    /// Has the poll wake when [`advance`](Self::advance) has work to do.
    fn watch(&self, _poll: &mut Poll) {}

    /// Call it after every poll. Gives whether a member may have come or gone with no SIGCHLD.
    fn advance(&mut self, _ready: &Ready) -> bool {
        false
    }

    /// Looks for new members now.
    fn refresh(&mut self) {}

    /// What a successor or another process needs in order to find the members that are not below this process.
    fn recorded_roots(&self) -> Vec<Identity> {
        Vec::new()
    }

    /// Whether there may be a member that `Childless` says nothing about.
    fn has_unwaitable(&mut self) -> bool {
        false
    }
}
