//! The keeper's descendants, which is what membership of a job means. The kernel keeps them below a subreaper, and where
//! there is none, a [`Tracker`] follows them.

use std::rc::Rc;

use tenure_os::procfs::{self, Family, Stat};
use tenure_os::{Poll, Process, Ready, Tracker, children, me};
use tenure_proto::{Identity, Mark, Pid};

use crate::job::Job;
use crate::ladder::Ladder;
use crate::role;
use crate::round::{Ground, Member};

pub struct Tree {
    me: Pid,
    /// `None` on kernels that have no such list.
    list: Option<children::List>,
    family: Family,
    /// For PID 1: processes that entered the namespace from outside are members too.
    whole_namespace: bool,
    tracker: Option<Tracker>,
    mark: Option<Mark>,
    /// A nested job's keeper, and the tracked orphans that a subreaper would have below it.
    wards: (Pid, Vec<Pid>),
}

impl Tree {
    pub fn new(job: &Job) -> Self {
        let (whole_namespace, tracker) =
            (job.mode == crate::Mode::Init, Tracker::new(job.header.mark, &job.progress.roots));
        let (list, mark, wards) = (children::List::open().ok(), job.header.mark, Default::default());
        Self { me: me::pid(), list, family: Family::Live, whole_namespace, tracker, mark, wards }
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.tracker.iter().for_each(|tracker| tracker.watch(poll));
    }

    /// Whether a tracked member may have come or gone.
    pub fn advance(&mut self, ready: &Ready) -> bool {
        self.tracker.as_mut().is_some_and(|tracker| tracker.advance(ready))
    }

    /// Looks for tracked members now.
    pub fn track(&mut self) {
        self.tracker.iter_mut().for_each(Tracker::rescan);
    }

    /// What others need in order to find tracked members, since those are not all below the keeper.
    pub fn tracked_roots(&self) -> Vec<Identity> {
        self.tracker.as_ref().map(Tracker::roots).unwrap_or_default()
    }

    /// Whether there is a member that `ECHILD` says nothing about.
    pub fn has_tracked(&mut self) -> bool {
        self.tracker.as_mut().is_some_and(|tracker| !tracker.is_empty())
    }

    /// The live members, each parent before its children. Enough to measure them, and not to signal them.
    pub fn members(&self) -> Vec<Stat> {
        let Some(tracker) = &self.tracker else {
            return Family::new().map(|family| family.descendants(&Stat::hidden(self.me, 0, 0))).unwrap_or_default();
        };
        let read = |who: Identity| procfs::stat(who.pid).ok().filter(|stat| stat.identity() == who && stat.is_alive());
        tracker.members().into_iter().filter_map(read).collect()
    }

    /// See [`children::List::kill_all_on_abort`].
    pub fn kill_all_on_abort(&self) {
        self.list.iter().for_each(children::List::kill_all_on_abort);
    }

    /// Where a round starts. What cannot be read now is left to the next round: only `ECHILD` ends a job.
    pub fn roots(&mut self) -> Vec<Pid> {
        if let Some(tracker) = &mut self.tracker {
            tracker.rescan();
            let mut roots: Vec<Pid> = tracker.roots().iter().map(|root| root.pid).collect();
            self.wards = self.find_wards(&roots).unwrap_or_default();
            roots.retain(|root| !self.wards.1.contains(root));
            return roots;
        }
        if self.list.is_none() {
            self.list = children::List::open().ok();
        }
        let mut roots = if let Some(list) = &self.list {
            self.family = Family::Live;
            list.read().unwrap_or_default()
        } else {
            self.family = Family::of(procfs::scan().unwrap_or_default().values());
            self.family.children(&Stat::hidden(self.me, 0, 0))
        };
        roots.extend(self.entered().unwrap_or_default());
        roots
    }

    /// Orphans with another job's marker are left to a nested keeper, or they would get a TERM from each of us.
    /// Which keeper does not matter: they are ours again when there is none.
    fn find_wards(&self, roots: &[Pid]) -> Option<(Pid, Vec<Pid>)> {
        let is_foreign = |stat: &Stat| stat.mark.is_some() && stat.mark != self.mark && stat.parent != self.me;
        let (wards, mut others): (Vec<Pid>, _) =
            roots.iter().partition(|&&root| procfs::stat(root).is_ok_and(|stat| is_foreign(&stat)));
        while let Some(member) = others.pop().filter(|_| !wards.is_empty()) {
            let Ok(stat) = procfs::stat(member) else { continue };
            if role::is(&stat.name, role::KEEPER) {
                return Some((member, wards));
            }
            others.extend(self.tracker.as_ref()?.children(member));
        }
        None
    }

    /// Starts a round at one child.
    pub fn only(&mut self, child: Pid) -> Vec<Pid> {
        if self.list.is_none() {
            self.roots();
        }
        vec![child]
    }

    /// The live processes whose parent is outside the namespace. `None` if that cannot be found out now.
    pub fn entered(&self) -> Option<Vec<Pid>> {
        if !self.whole_namespace {
            return Some(Vec::new());
        }
        let entered = |stat: &Stat| stat.parent == 0 && stat.pid != self.me && stat.is_alive();
        Some(procfs::scan().ok()?.into_values().filter(entered).map(|stat| stat.pid).collect())
    }

    /// The proof that stands in for `ECHILD`, which never comes while spared processes live.
    ///
    /// A member that is not spared is a child or has a live ancestor among the children. Its way into the list is the
    /// death of that ancestor, so two equal lists with nothing to reap leave it nowhere to hide.
    pub fn has_only_spared(&mut self, ladder: &Ladder) -> bool {
        let first = self.roots();
        let mut any = false;
        for &pid in &first {
            let Some(child) = self.claim(pid, None).filter(|child| child.stat.is_alive()) else { return false };
            if !role::is(&child.stat.name, role::DRAIN) {
                any = true;
                if !ladder.spares(&child.sighting(false)) {
                    return false;
                }
            }
        }
        // A scan, unlike the list, leaves out the children that `/proc` hides.
        let is_whole = self.list.is_some() || self.tracker.is_some() || !tenure_os::hides_processes();
        any && is_whole && first == self.roots() && !children::any_to_reap()
    }

    /// Proves descent one link at a time, for a process that changed parents while we were looking.
    fn descends(&self, mut child: Member) -> Option<()> {
        for _ in 0..4096 {
            let parent = pin(child.stat.parent)?;
            let now = child.process.stat().ok()?;
            if now.parent == self.me || (now.parent == parent.stat.pid && parent.stat.parent == self.me) {
                return parent.process.exists().then_some(());
            }
            (now.parent == parent.stat.pid && parent.process.exists()).then_some(())?;
            child = parent;
        }
        None
    }
}

pub fn pin(pid: Pid) -> Option<Member> {
    let process = Process::pin(pid).ok()?;
    Some(Member { stat: process.stat().ok()?, process: Rc::new(process) })
}

impl Ground for Tree {
    fn claim(&mut self, pid: Pid, parent: Option<&Member>) -> Option<Member> {
        // Nothing is reaped during a round, so a child's pid stays its own.
        if let Some(process) = Process::child(pid) {
            let hidden = || Some(Stat::hidden(pid, self.me, process.session()?)).filter(|_| !process.has_exited());
            return Some(Member { stat: procfs::stat(pid).ok().or_else(hidden)?, process: Rc::new(process) });
        }
        // On Windows that covered every member, and a parent's pid may be another's by now.
        let member = (tenure_os::CONTAINMENT != tenure_proto::Containment::JobObject).then(|| pin(pid))??;
        if let Some(tracker) = &self.tracker {
            return (tracker.identity(pid) == Some(member.stat.identity())).then_some(member);
        }
        // The parent is checked after the child's `stat` was read, so the number in it was still the parent's.
        let is_child_of = |parent: &Member| member.stat.parent == parent.stat.pid && parent.process.exists();
        let belongs = self.whole_namespace
            || member.stat.parent == self.me
            || parent.is_some_and(is_child_of)
            || self.descends(member.clone()).is_some();
        belongs.then_some(member)
    }

    fn children(&self, parent: &Stat) -> Vec<Pid> {
        let Some(tracker) = &self.tracker else { return self.family.children(parent) };
        let wards = self.wards.1.iter().copied().filter(|_| self.wards.0 == parent.pid);
        tracker.children(parent.pid).into_iter().chain(wards).collect()
    }
}
