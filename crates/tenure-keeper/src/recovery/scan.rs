//! Stopping processes that are not our descendants, and so must be found by a scan: a crashed job's members, the
//! processes in a swept directory, or one named process. It uses the same ladder as a keeper.
//!
//! A keeper has proof that its job is empty, when `wait` fails with `ECHILD`. A scan has none. It can say that it found
//! nothing more, but never that nothing is left.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tenure_os::capabilities::ORPHANS_LEAVE_KEEPER;
use tenure_os::procfs::{self, Family, Stat, Table};
use tenure_os::{Poll, Process, me, now};
use tenure_proto::{Identity, Outcome, Pid, Policy, Reason, Report, Signal, Survivor};

use crate::ground::{Ground, Live, Marks, Member};
use crate::ladder::{Ladder, Rung};
use crate::named::NamedJobs;
use crate::round::{Census, round};

/// A process that forks and exits in a loop is never in a scan. It is always among the newest pids.
const WATCH_NEWEST: Duration = Duration::from_millis(20);
const BETWEEN_ROUNDS: Duration = Duration::from_millis(5);

type Wanted<'a> = dyn Fn(&Stat, &Table) -> bool + 'a;

struct Targets<'a> {
    /// Asked again after a process has been pinned.
    wanted: Box<Wanted<'a>>,
    with_descendants: bool,
    /// Once pinned, a process stays wanted even if it loses its parent or its mark.
    held: BTreeMap<Pid, Rc<Process>>,
    /// Wanted, and could not be pinned in this round.
    unreached: Vec<Survivor>,
    /// The caller and its ancestors.
    exempt: BTreeSet<Pid>,
    table: Rc<Table>,
    family: Rc<Family>,
}

pub struct Scan<'a> {
    ladder: Ladder,
    targets: Targets<'a>,
    marks: Marks,
    named: NamedJobs,
    grace: Option<Duration>,
    census: Census,
    /// Those that were seen among the newest pids.
    newcomers: BTreeSet<Identity>,
    /// Whether those that are left were frozen, by a pause that nobody else will end.
    must_thaw: bool,
    was_quiet: bool,
    is_over: bool,
}

impl Ground for Targets<'_> {
    fn claim(&mut self, pid: Pid, parent: Option<&Member>) -> Option<Member> {
        self.try_claim(pid, parent).unwrap_or_else(|error| {
            // Running out of descriptors must not pass for having found nobody.
            if !procfs::is_gone(&error) && error.kind() != io::ErrorKind::PermissionDenied {
                let reason =
                    if error.kind() == io::ErrorKind::Unsupported { Reason::NoPidfd } else { Reason::StillRunning };
                let name = self.table.get(&pid).map_or_else(|| "?".into(), |stat| stat.name.clone());
                self.unreached.push(Survivor { pid, name, reason });
            }
            None
        })
    }

    fn children(&self, parent: &Stat) -> Vec<Pid> {
        self.family.children(parent)
    }
}

impl Targets<'_> {
    fn try_claim(&mut self, pid: Pid, parent: Option<&Member>) -> io::Result<Option<Member>> {
        if let Some(process) = self.held.get(&pid) {
            return Ok(Some(Member { stat: process.stat()?, process: Rc::clone(process) }));
        }
        if pid == 1 || self.exempt.contains(&pid) {
            return Ok(None);
        }
        // The read needs a descriptor of its own, so the pins can never take the last one.
        let (pinned, stat) = (Process::pin(pid), procfs::stat(pid)?);
        let is_child_of = |parent: &Member| stat.parent == parent.stat.pid && parent.process.exists();
        let is_descendant = self.with_descendants && parent.is_some_and(is_child_of);
        if !stat.is_alive() || !(is_descendant || (self.wanted)(&stat, &self.table)) {
            return Ok(None);
        }
        // Last, so that everything that was read was about the pinned process.
        let Some(process) = Some(pinned?).filter(Process::exists).map(Rc::new) else { return Ok(None) };
        self.held.insert(pid, Rc::clone(&process));
        Ok(Some(Member { process, stat }))
    }

    /// Pins everyone before anyone is signalled: a descendant with no mark can be found only while its parent lives.
    /// Returns those whose parent is not among them.
    fn gather(&mut self) -> Vec<Pid> {
        self.held.retain(|_, process| !process.has_exited());
        self.unreached.clear();
        let table = Rc::clone(&self.table);
        let wanted = table.values().filter(|stat| stat.is_alive() && (self.wanted)(stat, &table)).map(|stat| stat.pid);
        let mut stack: Vec<(Pid, Option<Member>)> =
            wanted.chain(self.held.keys().copied()).map(|pid| (pid, None)).collect();
        let mut parents = BTreeMap::new();
        while let Some((pid, parent)) = stack.pop() {
            if !parents.contains_key(&pid)
                && let Some(member) = self.claim(pid, parent.as_ref())
            {
                parents.insert(pid, member.stat.parent);
                stack.extend(self.children(&member.stat).into_iter().map(|child| (child, Some(member.clone()))));
            }
        }
        parents.iter().filter(|(_, parent)| !parents.contains_key(parent)).map(|(&pid, _)| pid).collect()
    }
}

impl<'a> Scan<'a> {
    /// For exactly the processes that `wanted` accepts.
    pub fn new(policy: &Policy, wanted: impl Fn(&Stat, &Table) -> bool + 'a) -> Self {
        let targets = Targets {
            wanted: Box::new(wanted),
            with_descendants: false,
            held: BTreeMap::new(),
            unreached: Vec::new(),
            exempt: procfs::ancestors().iter().map(|ancestor| ancestor.pid).chain([me::pid()]).collect(),
            table: Rc::default(),
            family: Rc::new(Family::Live),
        };
        Self {
            ladder: Ladder::new(policy, None),
            targets,
            marks: None,
            named: NamedJobs::default(),
            grace: None,
            census: Census::default(),
            newcomers: BTreeSet::new(),
            must_thaw: false,
            was_quiet: false,
            is_over: false,
        }
    }

    pub fn with_descendants(mut self) -> Self {
        self.targets.with_descendants = true;
        self
    }

    /// Makes it a scan for a job, which includes descendants.
    pub(crate) fn for_job(self, ladder: Ladder, marks: Marks, grace: Option<Duration>) -> Self {
        Self { ladder, marks, grace, ..self.with_descendants() }
    }

    pub(crate) fn sparing(self, named: NamedJobs) -> Self {
        Self { named, ..self }
    }

    pub(crate) fn thawing(self, must_thaw: bool) -> Self {
        Self { must_thaw, ..self }
    }

    /// Lets go of those that are left. Children are continued first, so that no parent sees one stopped.
    fn finish(&mut self) {
        let (table, held) = (&self.targets.table, std::mem::take(&mut self.targets.held));
        let depth = |pid: &Pid| table.get(pid).map_or(0, |stat| procfs::lineage(stat, table).count());
        let mut frozen: Vec<_> = held.iter().filter(|_| self.must_thaw).collect();
        frozen.sort_by_cached_key(|(pid, _)| std::cmp::Reverse(depth(pid)));
        for (_, process) in frozen.into_iter().filter(|(_, process)| process.stat().is_ok_and(|stat| stat.is_stopped()))
        {
            let _ = process.send(Signal::CONT);
        }
    }

    /// Those that were still there at the deadline.
    pub fn survivors(&self) -> &[Survivor] {
        &self.census.alive
    }

    /// Everyone who was signalled.
    pub fn signalled(&self) -> Vec<tenure_proto::Ended> {
        self.ladder.signalled().collect()
    }

    pub(crate) fn describe(&self, report: &mut Report) {
        (report.outcome, report.reason) = match self.survivors() {
            [] => (Outcome::Unverified, Some(Reason::Recovered)),
            [_, ..] => (Outcome::Survivors, None),
        };
        self.census.describe(&self.ladder, report);
    }

    fn advance(&mut self, table: &Rc<Table>, family: &Rc<Family>) {
        (self.targets.table, self.targets.family) = (Rc::clone(table), Rc::clone(family));
        let mut roots = self.targets.gather();
        match self.ladder.live_leader() {
            Some(leader) if !self.targets.held.contains_key(&leader) => self.ladder.leader_exited(Default::default()),
            Some(leader) if self.ladder.rung(now()) == Rung::Leader => roots = vec![leader],
            _ => {}
        }
        let rung = self.ladder.rung(now());
        self.census = round(
            &mut self.ladder,
            &mut Live { ground: &mut self.targets, marks: self.marks, named: self.named.afresh() },
            roots,
            |_| {},
        );
        // A parent that died during the round may have left children that the round did not come to.
        let is_quiet =
            self.census.alive.is_empty() && self.targets.held.len() <= self.census.spared.len() + self.drains();
        // A tracked member is known by its ancestors, and one of those may have exited in the middle of the scan.
        let is_quiet = (std::mem::replace(&mut self.was_quiet, is_quiet) || !ORPHANS_LEAVE_KEEPER) && is_quiet;
        self.targets.unreached.sort_by_key(|survivor| survivor.pid);
        self.targets.unreached.dedup();
        let is_hopeless = self.targets.unreached.iter().any(|survivor| survivor.reason == Reason::NoPidfd);
        self.is_over = rung == Rung::Overdue || is_hopeless || (is_quiet && self.targets.unreached.is_empty());
        self.census.alive.append(&mut self.targets.unreached);
    }

    fn drains(&self) -> usize {
        let is_drain = |pid: &&Pid| {
            self.targets.table.get(pid).is_some_and(|stat| crate::role::is(&stat.name, crate::role::DRAIN))
        };
        self.targets.held.keys().filter(is_drain).count()
    }

    /// Acts on a process that is too new for the last scan.
    fn meet_newcomer(&mut self, stat: &Stat) {
        let is_known = self.targets.held.contains_key(&stat.pid) || self.targets.exempt.contains(&stat.pid);
        // A zombie is news once: it may have forked. Under a PID 1 that never reaps, it stays for ever.
        if is_known || !(self.targets.wanted)(stat, &self.targets.table) || !self.newcomers.insert(stat.identity()) {
            return;
        }
        let rung = self.ladder.rung(now());
        // Its parent's ladder decides about a child: it may be cleanup work, or spared.
        let parent_lives = self.targets.held.get(&stat.parent).is_some_and(|parent| !parent.has_exited());
        if !parent_lives && rung > Rung::Leader {
            let census = round(
                &mut self.ladder,
                &mut Live { ground: &mut self.targets, marks: self.marks, named: self.named.afresh() },
                vec![stat.pid],
                |_| {},
            );
            if census.spared.is_empty() {
                self.is_over = rung == Rung::Overdue;
                let name = stat.name.clone();
                self.census.alive.push(Survivor { pid: stat.pid, name, reason: Reason::StillRunning });
            }
        }
    }
}

/// Climbs several ladders side by side, with one scan of `/proc` a round for them all.
pub fn stop_all(scans: &mut [Scan<'_>]) -> io::Result<()> {
    me::check_proc()?;
    for scan in scans.iter_mut() {
        scan.ladder.follow(scan.ladder.plan(now(), scan.grace));
    }
    let mut open: Vec<&mut Scan<'_>> = scans.iter_mut().collect();
    while !open.is_empty() {
        let table = Rc::new(procfs::scan()?);
        let family = Rc::new(Family::new()?);
        open.iter_mut().for_each(|scan| scan.advance(&table, &family));
        if open.iter().any(|scan| scan.is_over && scan.targets.with_descendants) {
            watch_newest(&mut open);
        } else if open.iter().all(|scan| !scan.is_over) {
            std::thread::sleep(BETWEEN_ROUNDS);
        }
        for scan in open.extract_if(.., |scan| scan.is_over) {
            scan.finish();
        }
    }
    Ok(())
}

/// One process that the caller has pinned and proved. Nothing else can be claimed, so nothing else is signalled.
struct Only(Member);

impl Ground for Only {
    fn claim(&mut self, _: Pid, _: Option<&Member>) -> Option<Member> {
        // The pidfd says whether it lives: a process can come to be hidden from `/proc`.
        if let Ok(stat) = self.0.process.stat() {
            self.0.stat = stat;
        }
        Some(self.0.clone()).filter(|member| !member.process.has_exited())
    }

    fn children(&self, _: &Stat) -> Vec<Pid> {
        Vec::new()
    }
}

/// Climbs the ladder for exactly this process. Gives the last signal that it was sent, and why it survived if it did.
pub fn end_one(process: Process, stat: Stat, policy: &Policy) -> (Option<Signal>, Option<Reason>) {
    let mut only = Only(Member { process: Rc::new(process), stat });
    let (process, mut ladder) = (Rc::clone(&only.0.process), Ladder::new(policy, None));
    ladder.follow(ladder.plan(now(), None));
    let survival = loop {
        let is_overdue = ladder.rung(now()) == Rung::Overdue;
        let census = round(
            &mut ladder,
            &mut Live { ground: &mut only, marks: None, named: NamedJobs::default() },
            vec![process.pid()],
            |_| {},
        );
        let reason = census.alive.first().map_or(Reason::StillRunning, |survivor| survivor.reason);
        if process.has_exited() {
            break None;
        } else if is_overdue || reason == Reason::PermissionDenied {
            break Some(reason);
        }
        let mut poll = Poll::default();
        if let Some(pidfd) = process.pidfd() {
            poll.readable(pidfd);
        }
        poll.until(ladder.next_rung_at(now())).until(now() + 10 * BETWEEN_ROUNDS).wait();
    };
    (ladder.signalled().next().map(|ended| ended.signal), survival)
}

fn watch_newest(scans: &mut [&mut Scan<'_>]) {
    let until = now() + WATCH_NEWEST;
    let mut seen = 0;
    while let Some(newest) = procfs::newest_pid().filter(|_| now() < until) {
        let fresh = (newest.saturating_sub(8)..=newest).rev().take_while(|&pid| pid != seen || pid == newest);
        for stat in fresh.filter_map(|pid| procfs::stat(pid).ok()) {
            scans.iter_mut().for_each(|scan| scan.meet_newcomer(&stat));
        }
        seen = newest;
    }
}
