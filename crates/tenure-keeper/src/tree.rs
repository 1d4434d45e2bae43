//! A job's members, as the ladder sees them. The platform's [`Members`] says who they are.

use std::collections::BTreeSet;
use std::rc::Rc;

use tenure_os::members::{Members, Native, Pinned, Setup};
use tenure_os::procfs::Stat;
use tenure_os::{Poll, Ready, children};
use tenure_proto::{Identity, JobId, Mark, Pid};

use crate::ground::{Ground, Member};
use crate::ladder::{Ladder, Sighting};
use crate::named::NamedJobs;
use crate::role;

pub struct Tree(Native);

impl Tree {
    pub fn new(whole_namespace: bool, mark: Option<Mark>, recorded_roots: &[Identity]) -> Self {
        Self(Native::new(Setup { whole_namespace, mark, recorded_roots, keeper_name: role::KEEPER }))
    }

    /// See [`Members::reserve`].
    pub fn reserve(&mut self) {
        self.0.reserve();
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.0.watch(poll);
    }

    /// Whether a tracked member may have come or gone.
    pub fn advance(&mut self, ready: &Ready) -> bool {
        self.0.advance(ready)
    }

    /// Looks for tracked members now.
    pub fn track(&mut self) {
        self.0.refresh();
    }

    /// What others need in order to find tracked members, since those are not all below the keeper.
    pub fn tracked_roots(&self) -> Vec<Identity> {
        self.0.recorded_roots()
    }

    /// Whether there is a member that `ECHILD` says nothing about.
    pub fn has_tracked(&mut self) -> bool {
        self.0.has_unwaitable()
    }

    /// See [`Members::list`].
    pub fn members(&self) -> Vec<Stat> {
        self.0.list()
    }

    /// See [`Members::kill_all`].
    pub fn kill_all(&self) {
        self.0.kill_all();
    }

    /// See [`Members::kill_all_on_abort`].
    pub fn kill_all_on_abort(&self) {
        self.0.kill_all_on_abort();
    }

    /// Where a round starts. What cannot be read now is left to the next round: only `ECHILD` ends a job.
    pub fn roots(&mut self) -> Vec<Pid> {
        self.0.roots()
    }

    /// Starts a round at these children.
    pub fn only(&mut self, children: &[Pid]) -> Vec<Pid> {
        self.0.prepare_walk();
        children.to_vec()
    }

    /// See [`Members::entered`].
    pub fn entered(&self) -> Option<Vec<Pid>> {
        self.0.entered()
    }

    /// The proof that stands in for `ECHILD`, which never comes while spared processes live.
    ///
    /// A member that is not spared is a child or has a live ancestor among the children. Its way into the list is the
    /// death of that ancestor, so two equal lists with nothing to reap leave it nowhere to hide.
    ///
    /// Adds the named jobs among them to `jobs`, since one may have been adopted after the last round.
    pub fn has_only_spared(&mut self, ladder: &Ladder, named: &NamedJobs, jobs: &mut BTreeSet<JobId>) -> bool {
        let first = self.roots();
        let mut any = false;
        for &pid in &first {
            let Some(child) = self.claim(pid, None).filter(|child| child.stat.is_alive()) else { return false };
            if !role::is(&child.stat.name, role::DRAIN) {
                any = true;
                let (nesting, job) = named.place(ladder, &child.stat);
                jobs.extend(job.cloned());
                if !ladder.spares(&Sighting { nesting, ..child.sighting() }) {
                    return false;
                }
            }
        }
        any && self.0.sees_hidden_roots() && first == self.roots() && !children::any_to_reap()
    }
}

fn shared(Pinned { process, stat }: Pinned) -> Member {
    Member { process: Rc::new(process), stat }
}

impl Ground for Tree {
    fn claim(&mut self, pid: Pid, parent: Option<&Member>) -> Option<Member> {
        self.0.claim(pid, parent.map(|parent| &*parent.process)).map(shared)
    }

    fn children(&self, parent: &Stat) -> Vec<Pid> {
        self.0.children(parent)
    }
}
