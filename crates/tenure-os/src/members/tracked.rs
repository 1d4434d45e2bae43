//! macOS: a [`Roster`] proves who descends from this process. It scans again whenever a member forks or exits.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::time::Duration;

use tenure_proto::{Containment, Identity, Mark, Moment, Pid};

use super::{Members, Pinned, Setup};
use crate::os::kernel::{self, Queue};
use crate::os::{Notice, facts, leaders_terminal, mark};
use crate::procfs::{self, Stat};
use crate::roster::{Facts, Roster, Sighting};
use crate::{Poll, Process, Ready, me, now};

/// A busy machine may never give a quiet scan.
const MOST_SCANS: usize = 8;
/// For a member that cannot be watched, which is usually one that is on its way out.
const LOOK_AGAIN: Duration = Duration::from_millis(10);

struct Machine(Option<Mark>);

impl Facts for Machine {
    fn pids(&mut self) -> Option<Vec<Pid>> {
        kernel::pids().ok()
    }

    fn look(&mut self, pid: Pid) -> Option<Sighting> {
        facts::sighting(pid).ok()
    }

    fn is_marked(&mut self, who: Identity) -> bool {
        self.0.is_some_and(|ours| mark::all(who.pid).any(|mark| mark == ours)) && facts::is_still(who)
    }

    fn lap(&self) -> u64 {
        if facts::has_unique_ids() { kernel::LAP } else { facts::LAP_BY_TIME }
    }
}

/// The descendants of this process, as far as they can be proved to be.
pub struct Tracker {
    roster: Roster,
    machine: Machine,
    queue: Option<Queue>,
    watched: BTreeSet<Identity>,
    /// Whether the last scan could list the processes.
    is_informed: bool,
    due_at: Option<Moment>,
    /// Resting after each scan keeps a job that forks all the time from having the keeper take a whole core.
    rested_at: Moment,
    keeper_name: &'static CStr,
    nested: Option<NestedOrphans>,
}

/// Orphans with another job's marker, which a subreaper would have below that job's keeper.
struct NestedOrphans {
    keeper: Pid,
    orphans: Vec<Pid>,
}

impl Members for Tracker {
    const CONTAINMENT: Containment = Containment::Tracked;

    fn new(setup: Setup<'_>) -> Self {
        // Nobody is younger than a process that cannot be read.
        let root = me::identity().unwrap_or(Identity { pid: me::pid(), start_ticks: u64::MAX });
        Self {
            roster: Roster::new(root, setup.recorded_roots),
            machine: Machine(setup.mark),
            queue: None,
            watched: BTreeSet::new(),
            is_informed: false,
            due_at: None,
            rested_at: Moment::default(),
            keeper_name: setup.keeper_name,
            nested: None,
        }
    }

    fn roots(&mut self) -> Vec<Pid> {
        self.refresh();
        let mut roots: Vec<Pid> = self.roster.roots().iter().map(|root| root.pid).collect();
        self.nested = self.find_nested(&roots);
        if let Some(nested) = &self.nested {
            roots.retain(|root| !nested.orphans.contains(root));
        }
        roots
    }

    fn prepare_walk(&mut self) {
        self.roots();
    }

    fn children(&self, parent: &Stat) -> Vec<Pid> {
        let mut children = self.children_of(parent.pid);
        if let Some(nested) = self.nested.as_ref().filter(|nested| nested.keeper == parent.pid) {
            children.extend(&nested.orphans);
        }
        children
    }

    fn claim(&self, pid: Pid, _: Option<&Process>) -> Option<Pinned> {
        if let Some(child) = Process::child(pid) {
            return Pinned::child(child);
        }
        Pinned::open(pid).filter(|found| self.identity(pid) == Some(found.stat.identity()))
    }

    /// As of the last scan, oldest first.
    fn list(&self) -> Vec<Stat> {
        let read = |who: Identity| procfs::stat(who.pid).ok().filter(|stat| stat.identity() == who && stat.is_alive());
        let mut members: Vec<Stat> = self.roster.live().filter_map(|member| read(member.who)).collect();
        members.sort_by_key(|member| member.start_ticks);
        members
    }

    /// The kernel has no such call. But a leader that was sent KILL may need help to exit.
    fn kill_all(&self) {
        leaders_terminal::release();
    }

    fn watch(&self, poll: &mut Poll) {
        match &self.queue {
            Some(queue) if self.due_at.is_none_or(|at| at > self.rested_at) => poll.readable(queue),
            _ => poll,
        }
        .until(self.due_at);
    }

    fn advance(&mut self, ready: &Ready) -> bool {
        if self.queue.as_ref().is_some_and(|queue| ready.may_have(queue)) && self.hear() {
            self.due_at = Some(self.rested_at);
        }
        let is_due = self.due_at.is_some_and(|at| now() >= at);
        if is_due {
            self.scan();
        }
        is_due
    }

    /// Looks at every process afresh.
    fn refresh(&mut self) {
        self.roster.forget_strangers();
        self.scan();
    }

    /// The live members whose parent is not one, as of the last scan, oldest first.
    fn recorded_roots(&self) -> Vec<Identity> {
        self.roster.roots()
    }

    /// False when none can be found, which is no proof that there is none.
    fn has_unwaitable(&mut self) -> bool {
        if self.roster.live().next().is_none() {
            self.refresh();
        }
        !self.is_informed || self.roster.live().next().is_some()
    }
}

impl Tracker {
    fn children_of(&self, parent: Pid) -> Vec<Pid> {
        let born = self.identity(parent).map_or(u64::MAX, |parent| parent.start_ticks);
        let children = self.roster.live().filter(|member| member.parent == parent && member.who.start_ticks > born);
        children.map(|child| child.who.pid).collect()
    }

    /// Of the member that had this pid at the last scan.
    fn identity(&self, pid: Pid) -> Option<Identity> {
        self.roster.get(pid).map(|member| member.who)
    }

    /// They are left to a nested keeper, or they would get a TERM from each of us.
    /// Which keeper does not matter: they are ours again when there is none.
    fn find_nested(&self, roots: &[Pid]) -> Option<NestedOrphans> {
        let is_foreign = |stat: &Stat| stat.mark.is_some() && stat.mark != self.machine.0 && stat.parent != me::pid();
        let (orphans, mut others): (Vec<Pid>, _) =
            roots.iter().partition(|&&root| procfs::stat(root).is_ok_and(|stat| is_foreign(&stat)));
        if orphans.is_empty() {
            return None;
        }
        while let Some(member) = others.pop() {
            let Ok(stat) = procfs::stat(member) else { continue };
            if stat.name.as_bytes() == self.keeper_name.to_bytes() {
                return Some(NestedOrphans { keeper: member, orphans });
            }
            others.extend(self.children_of(member));
        }
        None
    }

    /// Gives whether there was any news.
    fn hear(&mut self) -> bool {
        let notices = self.queue.as_mut().map(Queue::take).unwrap_or_default();
        self.watched.retain(|member| !notices.contains(&Notice::Exited(member.pid)));
        !notices.is_empty()
    }

    fn scan(&mut self) {
        let (began, mut is_quiet, mut is_watched) = (now(), false, false);
        for _ in 0..MOST_SCANS {
            // First, so that what happens during the scan is still to be heard.
            self.hear();
            let scanned = self.roster.scan(&mut self.machine);
            (self.is_informed, is_quiet) = (scanned.is_some(), scanned == Some(true));
            // A member that has just joined makes the scan not quiet, so its forks before this are not missed.
            is_watched = self.watch_members();
            if is_quiet || !self.is_informed {
                break;
            }
        }
        self.rested_at = now() + began.until(now());
        self.due_at = (!is_quiet || !is_watched).then(|| self.rested_at + LOOK_AGAIN);
    }

    /// Gives whether every live member is being watched.
    fn watch_members(&mut self) -> bool {
        self.queue = self.queue.take().or_else(|| Queue::new().ok());
        let Some(queue) = &mut self.queue else { return false };
        let before = std::mem::take(&mut self.watched);
        let live = self.roster.live().map(|member| member.who);
        self.watched = live.filter(|who| before.contains(who) || queue.watch_process(who.pid, true).is_ok()).collect();
        self.watched.len() == self.roster.live().count()
    }
}
