//! A **round**: one pass over a set of processes, sending each the signal that the ladder chooses.

use std::collections::BTreeSet;
use std::io;
use std::rc::Rc;

use tenure_os::procfs::Stat;
use tenure_proto::{JobId, Moment, Named, Outcome, Pid, Reason, Report, Signal, Survivor};

use crate::ladder::{Action, Habits, Ladder, Nesting, Sighting, Step, Who};
use crate::role;

/// Listing a member's children is half the cost of ending it. With more roots than this, one that TERM kills outright is
/// not asked: its children come to the next round. With fewer, a deep chain would take a round for each link.
const WIDE: usize = 64;

/// All that a round needs from the system. `ground` has the real one, and the simulation a model.
pub trait Kernel {
    /// A process that is pinned, and was proved to belong after it was pinned.
    type Member;

    fn now(&self) -> Moment;

    /// Pins and proves a live process. `parent` listed it as a child a moment ago, which by itself proves nothing.
    fn claim(&mut self, pid: Pid, parent: Option<&Self::Member>) -> Option<(Who, Self::Member)>;

    /// As it was when it was claimed.
    fn stat(member: &Self::Member) -> &Stat;

    fn children(&mut self, parent: &Self::Member) -> Vec<Who>;

    /// Also if that cannot be found out.
    fn catches(&self, member: &Self::Member, signal: Signal) -> bool;

    /// For a wrapper that is about to get `signal`: those of its `children` that it will leave unasked.
    fn wraps(&self, member: &Self::Member, signal: Signal, children: &[Who]) -> Option<Vec<Who>>;

    fn is_in_use(&self, pid: Pid) -> bool;

    fn is_keeper_now(&self, member: &Self::Member) -> bool;

    /// See [`NamedJobs::place`](crate::named::NamedJobs::place).
    fn place(&self, _: &Ladder, _: &Self::Member) -> (Nesting, Option<&JobId>) {
        (Nesting::Plain, None)
    }

    fn act(&mut self, member: &Self::Member, action: Action) -> io::Result<()>;
}

/// Without its children.
pub fn sighting(who: Who, stat: &Stat, parent_is_spared: bool) -> Sighting<'_> {
    let name = (!stat.is_hidden()).then_some(&stat.name);
    let (session, dies_of_term) = (stat.session, stat.dies_of_term);
    Sighting {
        who,
        name,
        session,
        parent_is_spared,
        nesting: Nesting::Plain,
        children: &[],
        dies_of_term,
        habits: None,
    }
}

fn habits<K: Kernel>(ladder: &Ladder, kernel: &mut K, member: &K::Member) -> Habits {
    let pid = K::stat(member).pid;
    let catches_stop_signal = kernel.catches(member, ladder.first_signal(pid, true));
    let children = kernel.children(member);
    Habits {
        catches_stop_signal,
        wraps: kernel.wraps(member, ladder.first_signal(pid, catches_stop_signal), &children),
    }
}

/// Who was alive when a round came by.
#[derive(Debug, Default)]
pub struct Census {
    pub alive: Vec<Survivor>,
    pub spared: Vec<Named>,
    pub spared_jobs: BTreeSet<JobId>,
}

impl Census {
    /// Fills in the lists of a report that has its outcome.
    pub fn describe(&self, ladder: &Ladder, report: &mut Report) {
        let survivors = if report.outcome == Outcome::Survivors { &self.alive[..] } else { &[] };
        let lives: BTreeSet<Pid> = survivors.iter().map(|survivor| survivor.pid).collect();
        let ended = || ladder.signalled().filter(|ended| !lives.contains(&ended.pid));
        report.ended = ended().take(Report::MAX_LISTED).collect();
        report.ended_total = ended().count();
        report.survivors = survivors.iter().take(Report::MAX_LISTED).cloned().collect();
        let spared = self.spared.iter().filter(|_| report.outcome != Outcome::Empty);
        report.spared = spared.take(Report::MAX_LISTED).cloned().collect();
        report.spared_jobs = self.spared_jobs.iter().filter(|_| report.outcome != Outcome::Empty).cloned().collect();
    }
}

/// Stays pinned until its last child has been looked at.
struct Parent<M> {
    member: M,
    is_spared: bool,
    is_in_named_job: bool,
    /// It is one of tenure's own processes, and has not been sent KILL.
    is_on_duty: bool,
}

impl<M> Parent<M> {
    /// Whether the child will get its TERM from this parent, or as an orphan soon. A guard has its job's members
    /// before it has a keeper's name, and a new keeper may have been renamed since it was looked at.
    fn sees_to(&self, child: &Stat, kernel: &impl Kernel<Member = M>) -> bool {
        self.is_on_duty && (!role::is_tenure(&child.name) || kernel.is_keeper_now(&self.member))
    }
}

/// Walks down from `roots`. `announce` hears of each step before it is taken, so that a successor never repeats one.
pub fn round<K: Kernel>(
    ladder: &mut Ladder,
    kernel: &mut K,
    roots: Vec<Pid>,
    mut announce: impl FnMut(&Step),
) -> Census {
    let mut census = Census::default();
    ladder.round_begins(kernel.now());
    ladder.check_leaders_session(|pid| kernel.is_in_use(pid));
    let is_wide = roots.len() > WIDE;
    // Newest first: that is where a process that keeps forking and exiting is.
    let mut stack: Vec<_> = roots.into_iter().map(|pid| (Who::anyone(pid), None::<Rc<Parent<K::Member>>>)).collect();
    while let Some((listed @ Who { pid, .. }, parent)) = stack.pop() {
        let Some((who, member)) = kernel.claim(pid, parent.as_ref().map(|parent| &parent.member)) else { continue };
        let stat = K::stat(&member);
        if parent.as_ref().is_some_and(|parent| parent.sees_to(stat, kernel)) {
            continue;
        }
        // It got the pid after its parent's children were listed, so it may be cleanup work. The next round decides.
        if !listed.may_be(who) {
            continue;
        }
        let (nesting, named_job) = match &parent {
            Some(parent) if parent.is_in_named_job => (Nesting::InNamedJob, None),
            _ => kernel.place(ladder, &member),
        };
        let named_job = named_job.cloned();
        let seen = Sighting { nesting, ..sighting(who, stat, parent.is_some_and(|parent| parent.is_spared)) };
        let habits = ladder.needs_habits(kernel.now(), &seen).then(|| habits(ladder, kernel, &member));
        // Read at the last moment: whoever is born after the signal passes for cleanup work.
        let is_defenceless = is_wide && stat.dies_of_term && ladder.owes_plain_term(kernel.now(), who);
        let children = if is_defenceless { Vec::new() } else { kernel.children(&member) };
        let mut verdict = ladder.meet(kernel.now(), &Sighting { children: &children, habits: habits.as_ref(), ..seen });
        let mut failure = None;
        if let Some(step) = &mut verdict.step {
            step.is_defenceless = is_defenceless;
            if ladder.is_news(step) {
                announce(step);
                ladder.record(step);
            }
            match kernel.act(&member, step.action) {
                Ok(()) => ladder.delivered(step),
                Err(error) => failure = Some(error.kind()),
            }
        }
        let name = stat.name.clone();
        if !verdict.is_spared {
            let reason = match failure {
                Some(io::ErrorKind::PermissionDenied) => Reason::PermissionDenied,
                _ if stat.is_uninterruptible() => Reason::Uninterruptible,
                _ if verdict.step.is_none() && (stat.is_hidden() || nesting == Nesting::Unknown) => Reason::Unreadable,
                _ => Reason::StillRunning,
            };
            census.alive.push(Survivor { pid, name, reason });
        } else if !role::is(&name, role::DRAIN) {
            census.spared.push(Named { pid, name });
            census.spared_jobs.extend(named_job);
        }
        let is_killed = verdict.step.is_some_and(|step| step.action == Action::Kill);
        let is_on_duty = role::is_tenure(&stat.name) && !verdict.is_spared && !is_killed;
        let is_in_named_job = verdict.is_spared && nesting == Nesting::InNamedJob;
        let parent = Rc::new(Parent { member, is_spared: verdict.is_spared, is_in_named_job, is_on_duty });
        stack.extend(verdict.visit.into_iter().map(|child| (child, Some(Rc::clone(&parent)))));
    }
    census.alive.sort_by_key(|survivor| survivor.pid);
    census.spared.sort_by_key(|spared| spared.pid);
    census
}
