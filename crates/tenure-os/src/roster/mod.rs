//! Works out which processes belong to a job on macOS, where the kernel does not give a job's orphans to its keeper.
//!
//! It makes no system call: all that it knows comes through [`Facts`]. A process becomes a member on one of three
//! proofs of descent, and on nothing weaker. So a member can be missed, but an unrelated process is never included.
//!
//! - Lineage: its parent's unique id is that of a member.
//! - Session: it is in a session that a member made. The caller's session is never one of those.
//! - Marker: it is an orphan, younger than the keeper, that holds the descriptor which the leader was given.
//!
//! On macOS, an [`Identity`]'s `start_ticks` holds the kernel's unique id. Those ids rise with each fork, and are never
//! used again.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use tenure_proto::{Identity, Pid};

/// For how many scans the dead still vouch for others. Whoever they left behind is in the next one.
const MEMORY: u64 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sighting {
    pub who: Identity,
    /// 1 for an orphan.
    pub parent: Pid,
    /// That of the parent at its birth, or at its last `exec`.
    pub parent_id: u64,
    /// `None` for a zombie.
    pub session: Option<Pid>,
}

impl Sighting {
    pub fn is_alive(&self) -> bool {
        self.session.is_some()
    }
}

/// The machine goes on between any two calls.
pub trait Facts {
    /// Every process, zombies too, the newest first. `None` if that cannot be found out now.
    fn pids(&mut self) -> Option<Vec<Pid>>;
    /// Whichever process has the pid now. All of the answer is about one process.
    fn look(&mut self, pid: Pid) -> Option<Sighting>;
    fn is_marked(&mut self, who: Identity) -> bool;
    /// Pids are handed out in a circle. Between two ids that differ by less than this, they cannot have gone round it.
    fn lap(&self) -> u64;
}

/// A number that was a member's pid, and so may name a session that the member made.
struct Claim {
    /// The member's id.
    since: u64,
    /// A process that had been born when the number was last known to be the job's.
    as_of: Identity,
    scan: u64,
}

impl Claim {
    /// Whether a process in the session `number` is in the member's session, and not in a later one.
    fn covers(&self, number: Pid, who: Identity, lap: u64) -> bool {
        // A later session's maker was born between these two, so its pid lies between theirs on the circle.
        let (from, to) = (self.as_of.pid, who.pid);
        let is_between = if from < to { from < number && number < to } else { from < number || number < to };
        let forks = who.start_ticks.saturating_sub(self.as_of.start_ticks);
        who.start_ticks > self.since && (forks == 0 || (forks < lap && !is_between))
    }
}

pub struct Roster {
    /// The keeper. Its children are members, and it is not.
    root: Identity,
    members: BTreeMap<Pid, Sighting>,
    /// The ids of members, dead ones too, and the last scan that saw each.
    ids: BTreeMap<u64, u64>,
    claims: BTreeMap<Pid, Claim>,
    /// The pids that have been looked at.
    listed: BTreeSet<Pid>,
    newest: Identity,
    scans: u64,
}

impl Roster {
    /// `known` are members that an earlier keeper found.
    pub fn new(root: Identity, known: &[Identity]) -> Self {
        let ids = known.iter().map(|member| (member.start_ticks, 0)).collect();
        let (members, claims, listed) = Default::default();
        Self { root, members, ids, claims, listed, newest: root, scans: 0 }
    }

    /// Has the next scan look at every process, and not only at pids that the last one did not list.
    pub fn forget_strangers(&mut self) {
        self.listed.clear();
    }

    /// Gives whether it was quiet: no process was born and lost, or joined. If not, another scan may find more.
    /// `None` if the processes could not be listed.
    pub fn scan(&mut self, facts: &mut impl Facts) -> Option<bool> {
        let pids = facts.pids()?;
        self.scans += 1;
        let fresh = pids.iter().filter(|pid| !self.listed.contains(pid) && !self.members.contains_key(pid));
        let sightings: Vec<_> = fresh.map(|&pid| facts.look(pid)).collect();
        let mut is_quiet = sightings.iter().all(|seen| seen.is_some_and(|seen| seen.is_alive()));
        let mut candidates: Vec<Sighting> = sightings.into_iter().flatten().collect();
        let born = candidates.iter().map(|seen| seen.who);
        self.newest = born.chain([self.newest]).max_by_key(|who| who.start_ticks).unwrap_or(self.root);
        self.listed = pids.into_iter().collect();

        // After the others, so that a member which is still there was there when the newest of them was born.
        for (pid, before) in std::mem::take(&mut self.members) {
            match facts.look(pid) {
                Some(seen) if seen.who == before.who => {
                    // It may have forked between the listing and its death.
                    is_quiet &= seen.is_alive() == before.is_alive();
                    self.enrol(seen, self.newest);
                }
                successor => {
                    is_quiet = false;
                    self.listed.remove(&pid);
                    candidates.extend(successor);
                }
            }
        }
        // Parents before their children.
        candidates.sort_by_key(|seen| seen.who.start_ticks);
        for seen in candidates {
            if self.belongs(&seen, facts) {
                is_quiet = false;
                self.enrol(seen, seen.who);
            } else {
                self.claims.remove(&seen.who.pid);
            }
        }
        self.ids.retain(|_, scan| *scan + MEMORY > self.scans);
        self.claims.retain(|_, claim| claim.scan + MEMORY > self.scans);
        Some(is_quiet)
    }

    fn belongs(&self, seen: &Sighting, facts: &mut impl Facts) -> bool {
        let (who, id, lap) = (seen.who, seen.who.start_ticks, facts.lap());
        // A debugger becomes the parent of the process that it attaches to, which is nearly always its elder.
        let by_lineage =
            seen.parent_id < id && (seen.parent_id == self.root.start_ticks || self.ids.contains_key(&seen.parent_id));
        let is_covered = |session| self.claims.get(&session).is_some_and(|claim| claim.covers(session, who, lap));
        // Whoever has a member's pid now, and has made a session of it, is not that member.
        let by_session = seen.session.is_some_and(|session| session != who.pid && is_covered(session));
        id > self.root.start_ticks
            && (self.ids.contains_key(&id) || by_lineage || by_session || (seen.parent == 1 && facts.is_marked(who)))
    }

    /// `as_of` had been born when the member was `seen`.
    fn enrol(&mut self, seen: Sighting, as_of: Identity) {
        let (scan, id) = (self.scans, seen.who.start_ticks);
        self.members.insert(seen.who.pid, seen);
        self.ids.insert(id, scan);
        self.claims.insert(seen.who.pid, Claim { since: id, as_of, scan });
        // A member is in the session that the job began in, whose number is no member's pid, or in one that a member made.
        if let Some(claim) = seen.session.and_then(|session| self.claims.get_mut(&session)) {
            claim.scan = scan;
            claim.as_of = std::cmp::max_by_key(claim.as_of, as_of, |who| who.start_ticks);
        }
    }

    /// As the last scan saw them.
    pub fn live(&self) -> impl Iterator<Item = &Sighting> {
        self.members.values().filter(|member| member.is_alive())
    }

    pub fn get(&self, pid: Pid) -> Option<&Sighting> {
        self.members.get(&pid).filter(|member| member.is_alive())
    }

    /// The live members whose parent is not one, oldest first.
    pub fn roots(&self) -> Vec<Identity> {
        let is_below = |member: &&Sighting| {
            self.get(member.parent).is_some_and(|parent| parent.who.start_ticks < member.who.start_ticks)
        };
        let mut roots: Vec<Identity> = self.live().filter(|member| !is_below(member)).map(|root| root.who).collect();
        roots.sort_by_key(|root| root.start_ticks);
        roots
    }
}
