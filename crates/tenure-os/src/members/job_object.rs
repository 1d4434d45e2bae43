//! Windows: the kernel lists the processes of a Job Object. The list has no tree, so every member counts as top-level.

use tenure_proto::{Containment, Pid};

use super::{Members, Pinned, Setup};
use crate::procfs::Stat;
use crate::{Process, children};

/// The job of this thread, which is made with the first leader.
pub struct JobObject(());

impl Members for JobObject {
    const CONTAINMENT: Containment = Containment::JobObject;

    fn new(_: Setup<'_>) -> Self {
        Self(())
    }

    fn roots(&mut self) -> Vec<Pid> {
        children::job().and_then(|job| job.view.pids().ok()).unwrap_or_default()
    }

    fn children(&self, _: &Stat) -> Vec<Pid> {
        Vec::new()
    }

    /// Only the kernel's word counts: the pid of a process's parent may be a stranger's by now.
    fn claim(&self, pid: Pid, _: Option<&Process>) -> Option<Pinned> {
        Pinned::child(Process::child(pid)?)
    }

    fn kill_all(&self) {
        if let Some(job) = children::job() {
            job.kill_all();
        }
    }
}
