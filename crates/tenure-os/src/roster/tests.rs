//! Tests of the roster against a model of XNU. Unlike Linux, the model keeps a dead parent's id. Its processes can also
//! fork and exit in the middle of a scan.

use proptest::prelude::*;

use super::*;

const LAUNCHD: Pid = 1;
const SHELL: Pid = 2;
const KEEPER: Pid = 3;
const LAP: u64 = 20_000;

#[derive(Debug, Clone, Copy)]
enum Act {
    Fork,
    Exec,
    Setsid,
    CloseMarker,
    Exit,
    /// Exit, and be reaped at once.
    Vanish,
}

#[derive(Clone, Copy)]
struct Process {
    seen: Sighting,
    is_marked: bool,
    /// The truth.
    is_member: bool,
}

struct Kernel {
    table: BTreeMap<Pid, Process>,
    last: Identity,
    highest_pid: Pid,
    /// One is carried out at each call.
    meanwhile: Vec<(usize, Act)>,
    strangers: BTreeSet<Identity>,
}

impl Kernel {
    /// Gives the leader too, which is in the shell's session.
    fn new(highest_pid: Pid) -> (Self, Roster, Pid) {
        let last = Identity { pid: LAUNCHD, start_ticks: 1 };
        let seen = Sighting { who: last, parent: 0, parent_id: 0, session: Some(LAUNCHD) };
        let table = BTreeMap::from([(LAUNCHD, Process { seen, is_marked: false, is_member: false })]);
        let mut kernel = Self { table, last, highest_pid, meanwhile: Vec::new(), strangers: BTreeSet::new() };
        kernel.fork(LAUNCHD);
        kernel.act(SHELL, &[Act::Setsid, Act::Fork]);
        let leader = kernel.fork(KEEPER);
        kernel.act(KEEPER, &[Act::Setsid]);
        kernel.table.entry(leader).and_modify(|leader| (leader.is_marked, leader.is_member) = (true, true));
        kernel.strangers.remove(&kernel.last);
        let mut roster = Roster::new(kernel.table[&KEEPER].seen.who, &[]);
        roster.scan(&mut kernel);
        (kernel, roster, leader)
    }

    fn fork(&mut self, parent: Pid) -> Pid {
        let is_taken = |pid| self.table.values().any(|one| one.seen.who.pid == pid || one.seen.session == Some(pid));
        let circle = (self.last.pid + 1..=self.highest_pid).chain(1..=self.last.pid);
        let Some(pid) = circle.into_iter().find(|&pid| !is_taken(pid)) else { return 0 };
        // The model's circle is small, so each time round stands for the forks that a real one takes.
        let forks = if pid <= self.last.pid { LAP } else { 1 };
        self.last = Identity { pid, start_ticks: self.last.start_ticks + forks };
        let mut child = self.table[&parent];
        child.seen = Sighting { who: self.last, parent, parent_id: child.seen.who.start_ticks, ..child.seen };
        self.strangers.extend((!child.is_member).then_some(self.last));
        self.table.insert(pid, child);
        pid
    }

    fn act(&mut self, pid: Pid, acts: &[Act]) {
        for act in acts {
            let parent_id = self.table.get(&self.table[&pid].seen.parent).map_or(0, |one| one.seen.who.start_ticks);
            let process = self.table.get_mut(&pid).unwrap();
            match act {
                Act::Fork => drop(self.fork(pid)),
                Act::Exec => process.seen.parent_id = parent_id,
                Act::Setsid => process.seen.session = Some(pid),
                Act::CloseMarker => process.is_marked = false,
                Act::Exit | Act::Vanish => {
                    (process.seen.session, process.is_marked) = (None, false);
                    self.table.retain(|_, one| one.seen.parent != pid || one.seen.is_alive());
                    self.table.values_mut().filter(|one| one.seen.parent == pid).for_each(|one| one.seen.parent = 1);
                    self.table.retain(|&one, _| one != pid || matches!(act, Act::Exit));
                }
            }
        }
    }

    fn step(&mut self) {
        let Some((which, act)) = self.meanwhile.pop() else { return };
        let is_free = |pid: &Pid| ![LAUNCHD, KEEPER].contains(pid) && self.table[pid].seen.is_alive();
        let pids: Vec<Pid> = self.table.keys().copied().filter(is_free).collect();
        match which % (pids.len() + 1) {
            0 => self.act(LAUNCHD, &[Act::Fork]),
            index => self.act(pids[index - 1], &[act]),
        }
    }
}

impl Facts for Kernel {
    fn lap(&self) -> u64 {
        LAP
    }

    fn pids(&mut self) -> Option<Vec<Pid>> {
        self.step();
        Some(self.table.keys().rev().copied().collect())
    }

    fn look(&mut self, pid: Pid) -> Option<Sighting> {
        self.step();
        self.table.get(&pid).map(|process| process.seen)
    }

    fn is_marked(&mut self, who: Identity) -> bool {
        self.step();
        self.table.get(&who.pid).is_some_and(|process| process.seen.who == who && process.is_marked)
    }
}

fn holds(roster: &mut Roster, kernel: &mut Kernel, pid: Pid) -> bool {
    roster.forget_strangers();
    roster.scan(kernel);
    roster.get(pid).is_some()
}

/// The leader's child does `first`, forks and goes. The grandchild does `second`. Gives whether that one is held.
fn daemon_is_held(is_seen: bool, first: &[Act], second: &[Act]) -> bool {
    let (mut kernel, mut roster, leader) = Kernel::new(1000);
    let middle = kernel.fork(leader);
    if is_seen {
        roster.scan(&mut kernel);
    }
    kernel.act(middle, first);
    let daemon = kernel.fork(middle);
    kernel.act(middle, &[Act::Vanish]);
    kernel.act(daemon, second);
    holds(&mut roster, &mut kernel, daemon)
}

#[test]
fn each_proof_is_enough_by_itself() {
    assert!(daemon_is_held(true, &[], &[Act::CloseMarker, Act::Setsid]), "lineage");
    assert!(daemon_is_held(true, &[Act::Setsid], &[Act::CloseMarker, Act::Exec]), "session");
    assert!(daemon_is_held(false, &[], &[Act::Setsid, Act::Exec]), "marker");
}

#[test]
fn with_no_proof_a_member_is_lost() {
    assert!(!daemon_is_held(false, &[Act::Setsid], &[Act::CloseMarker]));
    assert!(!daemon_is_held(true, &[], &[Act::CloseMarker, Act::Exec]));
}

#[test]
fn the_callers_session_is_not_the_jobs() {
    let (mut kernel, mut roster, leader) = Kernel::new(1000);
    let sibling = kernel.fork(SHELL);
    let orphan = kernel.fork(sibling);
    kernel.act(sibling, &[Act::Vanish]);
    assert_eq!(kernel.table[&orphan].seen.session, kernel.table[&leader].seen.session);
    assert!(!holds(&mut roster, &mut kernel, orphan));
}

#[test]
fn a_later_session_with_the_same_number_is_not_the_jobs() {
    let (mut kernel, mut roster, leader) = Kernel::new(1000);
    let member = kernel.fork(leader);
    kernel.act(member, &[Act::Setsid]);
    // The circle comes round to just before the member, so that the next fork is all that it takes.
    kernel.last.pid = 1000;
    kernel.act(SHELL, &[Act::Fork]);
    kernel.table.remove(&kernel.last.pid);
    let spacer = Identity { pid: member - 1, start_ticks: kernel.last.start_ticks };
    (kernel.last, roster.newest) = (spacer, spacer);
    assert!(holds(&mut roster, &mut kernel, member));

    kernel.act(member, &[Act::Vanish]);
    assert_eq!(kernel.fork(SHELL), member);
    kernel.act(member, &[Act::Setsid]);
    let bystander = kernel.fork(member);
    kernel.act(member, &[Act::Vanish]);
    assert!(!holds(&mut roster, &mut kernel, bystander));
}

#[test]
fn a_marker_that_was_handed_over_makes_no_member() {
    let (mut kernel, mut roster, _) = Kernel::new(1000);
    kernel.table.entry(SHELL).and_modify(|elder| elder.is_marked = true);
    let its_child = kernel.fork(SHELL);
    assert!(!holds(&mut roster, &mut kernel, SHELL) && !holds(&mut roster, &mut kernel, its_child));
}

#[test]
fn a_successor_finds_the_members_below_the_roots_that_it_was_told_of() {
    let (mut kernel, mut roster, leader) = Kernel::new(1000);
    kernel.act(leader, &[Act::CloseMarker]);
    let orphan = kernel.fork(leader);
    let child = kernel.fork(orphan);
    roster.scan(&mut kernel);
    kernel.act(leader, &[Act::Vanish]);
    kernel.act(orphan, &[Act::Exec]);
    roster.scan(&mut kernel);
    assert_eq!(roster.roots(), [kernel.table[&orphan].seen.who]);
    assert!(holds(&mut Roster::new(roster.root, &roster.roots()), &mut kernel, child));
    assert!(!holds(&mut Roster::new(roster.root, &[]), &mut kernel, child));
}

fn acts() -> impl Strategy<Value = Vec<(usize, Act)>> {
    use Act::*;
    let act =
        proptest::sample::select(&[Fork, Fork, Fork, Exec, Setsid, Setsid, CloseMarker, Exit, Vanish, Vanish][..]);
    proptest::collection::vec((0..64_usize, act), 0..12)
}

proptest! {
    #[test]
    fn a_bystander_never_joins(history in proptest::collection::vec((acts(), acts(), any::<bool>()), 0..24)) {
        let (mut kernel, mut roster, _) = Kernel::new(14);
        for (between, during, is_thorough) in history {
            kernel.meanwhile = between;
            while !kernel.meanwhile.is_empty() {
                kernel.step();
            }
            kernel.meanwhile = during;
            if is_thorough {
                roster.forget_strangers();
            }
            roster.scan(&mut kernel);
            prop_assert!(roster.members.values().all(|member| !kernel.strangers.contains(&member.who)));
        }
    }

    #[test]
    fn a_keeper_that_sees_each_fork_loses_nobody(history in proptest::collection::vec(acts(), 0..8)) {
        let (mut kernel, mut roster, _) = Kernel::new(1000);
        for act in history.concat() {
            kernel.meanwhile = vec![act];
            kernel.step();
            roster.scan(&mut kernel);
            let members = kernel.table.values().filter(|one| one.is_member && one.seen.is_alive());
            prop_assert!(members.map(|one| &one.seen).eq(roster.live()));
        }
    }
}
