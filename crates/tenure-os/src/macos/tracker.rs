//! Keeps a [`Roster`] up to date: it is scanned again whenever a member forks or exits.

use std::collections::BTreeSet;
use std::time::Duration;

use tenure_proto::{Identity, Mark, Moment, Pid};

use super::kernel::{self, Queue};
use super::{Notice, facts, mark};
use crate::roster::{Facts, Roster, Sighting};
use crate::{Poll, Ready, me, now};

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
}

impl Tracker {
    /// `known` are the roots that an earlier keeper found. `None` on platforms that need no tracker.
    pub fn new(mark: Option<Mark>, known: &[Identity]) -> Option<Self> {
        // Nobody is younger than a process that cannot be read.
        let root = me::identity().unwrap_or(Identity { pid: me::pid(), start_ticks: u64::MAX });
        let (queue, watched, is_informed, due_at, rested_at) = Default::default();
        Some(Self {
            roster: Roster::new(root, known),
            machine: Machine(mark),
            queue,
            watched,
            is_informed,
            due_at,
            rested_at,
        })
    }

    pub fn watch(&self, poll: &mut Poll) {
        match &self.queue {
            Some(queue) if self.due_at.is_none_or(|at| at > self.rested_at) => poll.readable(queue),
            _ => poll,
        }
        .until(self.due_at);
    }

    /// Gives whether it has scanned.
    pub fn advance(&mut self, ready: &Ready) -> bool {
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
    pub fn rescan(&mut self) {
        self.roster.forget_strangers();
        self.scan();
    }

    /// Whether no member can be found. That is no proof that there is none.
    pub fn is_empty(&mut self) -> bool {
        if self.roster.live().next().is_none() {
            self.rescan();
        }
        self.is_informed && self.roster.live().next().is_none()
    }

    /// The live members whose parent is not one, as of the last scan, oldest first.
    pub fn roots(&self) -> Vec<Identity> {
        self.roster.roots()
    }

    /// The live members as of the last scan, oldest first.
    pub fn members(&self) -> Vec<Identity> {
        let mut members: Vec<Identity> = self.roster.live().map(|member| member.who).collect();
        members.sort_by_key(|member| member.start_ticks);
        members
    }

    pub fn children(&self, parent: Pid) -> Vec<Pid> {
        let born = self.identity(parent).map_or(u64::MAX, |parent| parent.start_ticks);
        let children = self.roster.live().filter(|member| member.parent == parent && member.who.start_ticks > born);
        children.map(|child| child.who.pid).collect()
    }

    /// Of the member that had this pid at the last scan.
    pub fn identity(&self, pid: Pid) -> Option<Identity> {
        self.roster.get(pid).map(|member| member.who)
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
