//! Linux: the kernel keeps every descendant below a subreaper.

use tenure_proto::{Containment, Pid};

use super::{Members, Pinned, Setup};
use crate::os::child_list::List;
use crate::procfs::{self, Family, Stat};
use crate::{Process, hides_processes, me};

pub struct Subreaper {
    me: Pid,
    /// `None` until it is reserved, and on kernels that have no such list.
    list: Option<List>,
    family: Family,
    whole_namespace: bool,
}

impl Subreaper {
    /// Proves descent one link at a time, for a process that changed parents while we were looking.
    fn descends(&self, member: &Pinned) -> Option<()> {
        let mut ancestor = None;
        for _ in 0..4096 {
            let child: &Pinned = ancestor.as_ref().unwrap_or(member);
            let parent = Pinned::open(child.stat.parent)?;
            let now = child.process.stat().ok()?;
            if now.parent == self.me || (now.parent == parent.stat.pid && parent.stat.parent == self.me) {
                return parent.process.exists().then_some(());
            }
            (now.parent == parent.stat.pid && parent.process.exists()).then_some(())?;
            ancestor = Some(parent);
        }
        None
    }
}

impl Members for Subreaper {
    const CONTAINMENT: Containment = Containment::Subreaper;

    fn new(setup: Setup<'_>) -> Self {
        Self { me: me::pid(), list: None, family: Family::Live, whole_namespace: setup.whole_namespace }
    }

    fn reserve(&mut self) {
        if self.list.is_none() {
            self.list = List::open().ok();
        }
    }

    fn roots(&mut self) -> Vec<Pid> {
        self.reserve();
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

    fn prepare_walk(&mut self) {
        if self.list.is_none() {
            self.roots();
        }
    }

    /// A scan, unlike the list, leaves out the children that `/proc` hides.
    fn sees_hidden_roots(&self) -> bool {
        self.list.is_some() || !hides_processes()
    }

    fn children(&self, parent: &Stat) -> Vec<Pid> {
        self.family.children(parent)
    }

    fn claim(&self, pid: Pid, parent: Option<&Process>) -> Option<Pinned> {
        if let Some(child) = Process::child(pid) {
            return Pinned::child(child);
        }
        let member = Pinned::open(pid)?;
        // The parent is checked after the child's `stat` was read, so the number in it was still the parent's.
        let is_child_of = |parent: &Process| member.stat.parent == parent.pid() && parent.exists();
        let belongs = self.whole_namespace
            || member.stat.parent == self.me
            || parent.is_some_and(is_child_of)
            || self.descends(&member).is_some();
        belongs.then_some(member)
    }

    fn entered(&self) -> Option<Vec<Pid>> {
        if !self.whole_namespace {
            return Some(Vec::new());
        }
        let entered = |stat: &Stat| stat.parent == 0 && stat.pid != self.me && stat.is_alive();
        Some(procfs::scan().ok()?.into_values().filter(entered).map(|stat| stat.pid).collect())
    }

    fn kill_all_on_abort(&self) {
        if let Some(list) = &self.list {
            list.kill_all_on_abort();
        }
    }
}
