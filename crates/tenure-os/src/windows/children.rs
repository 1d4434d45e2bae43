//! This thread's children: the members of its job, and its tasks.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tenure_proto::{Pid, Usage};

use super::job::Job;
use super::task::OWN;
pub use crate::shared::{Change, Reaped};

pub(crate) fn job() -> Option<Arc<Job>> {
    OWN.with_borrow(|own| own.job.clone())
}

/// Takes one piece of news about the leader or a task. Never blocks.
pub fn reap() -> Reaped {
    if let Some(job) = job()
        && let leader = job.leader()
        && let Some(exit) = job.exit_of(&leader)
        && !leader.is_reaped.swap(true, Ordering::Relaxed)
    {
        return Reaped::Child(leader.pid, Change::Exited(exit));
    }
    let ended = OWN.with_borrow(|own| own.tasks.iter().find(|task| task.exit.get().is_some()).map(|task| task.number));
    ended.map_or_else(|| if any() { Reaped::Nothing } else { Reaped::Childless }, reap_one)
}

/// Takes the news about this task only. Never blocks.
pub fn reap_one(task: Pid) -> Reaped {
    OWN.with_borrow_mut(|own| {
        let Some(at) = own.tasks.iter().position(|known| known.number == task) else { return Reaped::Childless };
        let Some(&exit) = own.tasks[at].exit.get() else { return Reaped::Nothing };
        own.tasks.remove(at);
        Reaped::Child(task, Change::Exited(exit))
    })
}

/// True also when that cannot be found out.
pub fn any() -> bool {
    let has_members = |job: Arc<Job>| {
        let leader = job.leader();
        let is_awaited =
            (leader.process.is_some() || leader.failure.is_some()) && !leader.is_reaped.load(Ordering::Relaxed);
        is_awaited || !job.is_empty()
    };
    job().is_some_and(has_members) || OWN.with_borrow(|own| !own.tasks.is_empty())
}

pub fn any_to_reap() -> bool {
    let has_exited =
        |job: &Job| !job.leader().is_reaped.load(Ordering::Relaxed) && job.exit_of(&job.leader()).is_some();
    job().as_deref().is_some_and(has_exited)
}

/// What every member so far has used.
pub fn usage() -> Usage {
    job().map(|job| job.view.usage()).unwrap_or_default()
}

/// Whether the kernel lists them, so that finding them needs no scan.
pub fn are_listed() -> bool {
    true
}
