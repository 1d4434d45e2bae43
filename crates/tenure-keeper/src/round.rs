//! One pass over a set of processes, doing what the ladder says.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use tenure_os::procfs::{self, Stat};
use tenure_os::{Process, now};
use tenure_proto::{Identity, Mark, Moment, Named, Outcome, Pid, Reason, Report, Signal, Survivor};

use crate::ladder::{Action, Ladder, Rung, Sighting, Step, may_be_same};
use crate::role;

/// Listing a member's children is half the cost of ending it. With more roots than this, one that TERM kills outright is
/// not asked: its children come to the next round. With fewer, a deep chain would take a round for each link.
const WIDE: usize = 64;

/// A process that is pinned, and was proved to belong after it was pinned.
#[derive(Clone)]
pub struct Member {
    pub process: Rc<Process>,
    pub stat: Stat,
}

impl Member {
    /// Without its children.
    pub fn sighting(&self, parent_is_spared: bool) -> Sighting<'_> {
        let name = (!self.stat.is_hidden()).then_some(&self.stat.name);
        let who = match self.process.inode() {
            Ok(Some(inode)) => Identity { pid: self.stat.pid, start_ticks: inode },
            _ => identify(self.stat.pid, || Some(self.stat.start_ticks)).unwrap_or(anyone(self.stat.pid)),
        };
        Sighting { who, name, session: self.stat.session, parent_is_spared, children: &[] }
    }
}

/// The ladder's name for the process that has this pid now.
pub fn who_has(pid: Pid) -> Identity {
    holder_of(pid).unwrap_or(anyone(pid))
}

fn anyone(pid: Pid) -> Identity {
    Identity { pid, start_ticks: 0 }
}

/// `None` if the pid is free.
fn holder_of(pid: Pid) -> Option<Identity> {
    identify(pid, || Some(procfs::stat(pid).ok()?.start_ticks))
}

/// The ladder's name for a process. Two with one pid can start in one tick, so a pidfd's inode is better where there is one.
fn identify(pid: Pid, start_ticks: impl FnOnce() -> Option<u64>) -> Option<Identity> {
    let number = match Process::pin(pid).and_then(|process| process.inode()) {
        Ok(inode) => inode.or_else(start_ticks),
        Err(error) if error.kind() == io::ErrorKind::Unsupported => start_ticks(),
        Err(error) if procfs::is_gone(&error) => return None,
        Err(_) => None,
    };
    Some(Identity { pid, start_ticks: number.unwrap_or(0) })
}

/// The processes that a ladder is for.
pub trait Ground {
    /// Pins and proves a process. `parent` listed it as a child a moment ago, which by itself proves nothing.
    fn claim(&mut self, pid: Pid, parent: Option<&Member>) -> Option<Member>;

    fn children(&self, parent: &Stat) -> Vec<Pid>;
}

/// Who was alive when a round came by.
#[derive(Debug, Default)]
pub struct Census {
    pub alive: Vec<Survivor>,
    pub spared: Vec<Named>,
}

impl Census {
    /// Fills in the lists of a report that has its outcome.
    pub fn describe(&self, ladder: &Ladder, report: &mut Report) {
        let survivors = if report.outcome == Outcome::Survivors { &self.alive[..] } else { &[] };
        let lives: std::collections::BTreeSet<Pid> = survivors.iter().map(|survivor| survivor.pid).collect();
        let ended = || ladder.signalled().filter(|ended| !lives.contains(&ended.pid));
        report.ended = ended().take(Report::MAX_LISTED).collect();
        report.ended_total = ended().count();
        report.survivors = survivors.iter().take(Report::MAX_LISTED).cloned().collect();
        let spared = self.spared.iter().filter(|_| report.outcome != Outcome::Empty);
        report.spared = spared.take(Report::MAX_LISTED).cloned().collect();
    }
}

/// The mark that members carry, and the one that a spared process gets instead.
pub type Marks = Option<(Mark, Option<Mark>)>;

/// Stays pinned until its last child has been looked at.
struct Parent {
    member: Member,
    is_spared: bool,
    /// It is one of tenure's own processes, and has not been sent KILL.
    is_on_duty: bool,
}

impl Parent {
    /// Whether the child will get its TERM from this parent, or as an orphan soon. A guard has its job's members
    /// before it has a keeper's name, and a new keeper may have been renamed since it was looked at.
    fn sees_to(&self, child: &Stat) -> bool {
        let is_keeper = || self.member.process.stat().is_ok_and(|stat| role::is(&stat.name, role::KEEPER));
        self.is_on_duty && (!role::is_tenure(&child.name) || is_keeper())
    }
}

/// Walks down from `roots`. `announce` hears of each step before it is taken, so that a successor never repeats one.
pub fn round(
    ladder: &mut Ladder,
    ground: &mut impl Ground,
    roots: Vec<Pid>,
    marks: Marks,
    mut announce: impl FnMut(&Step),
) -> Census {
    let mut census = Census::default();
    ladder.round_begins(now());
    ladder.check_leaders_session(|pid| procfs::stat(pid).is_ok_and(|stat| stat.is_alive()));
    let is_wide = roots.len() > WIDE;
    // Newest first: that is where a process that keeps forking and exiting is.
    let mut stack: Vec<(Identity, Option<Rc<Parent>>)> = roots.into_iter().map(|pid| (anyone(pid), None)).collect();
    while let Some((listed @ Identity { pid, .. }, parent)) = stack.pop() {
        let member = ground.claim(pid, parent.as_ref().map(|parent| &parent.member));
        let Some(member) = member.filter(|member| member.stat.is_alive()) else { continue };
        if parent.as_ref().is_some_and(|parent| parent.sees_to(&member.stat)) {
            continue;
        }
        let seen = member.sighting(parent.is_some_and(|parent| parent.is_spared));
        // It got the pid after its parent's children were listed, so it may be cleanup work. The next round decides.
        if !may_be_same(listed, seen.who) {
            continue;
        }
        // Read at the last moment: whoever is born after the signal passes for cleanup work.
        let is_defenceless = is_wide && member.stat.dies_of_term && ladder.owes_plain_term(now(), seen.who);
        let children = if is_defenceless { Vec::new() } else { ground.children(&member.stat) };
        let children: Vec<Identity> = children.into_iter().filter_map(holder_of).collect();
        let mut verdict = ladder.meet(now(), &Sighting { children: &children, ..seen });
        let mut failure = None;
        if let Some(step) = &mut verdict.step {
            step.is_defenceless = is_defenceless;
            if ladder.is_news(step) {
                announce(step);
                ladder.record(step);
            }
            match act(&member.process, step.action, marks) {
                Ok(()) => ladder.delivered(step),
                Err(error) => failure = Some(error.kind()),
            }
        }
        let name = member.stat.name.clone();
        if !verdict.is_spared {
            let reason = match failure {
                Some(io::ErrorKind::PermissionDenied) => Reason::PermissionDenied,
                _ if member.stat.is_uninterruptible() => Reason::Uninterruptible,
                _ if verdict.step.is_none() && member.stat.is_hidden() => Reason::Unreadable,
                _ => Reason::StillRunning,
            };
            census.alive.push(Survivor { pid, name, reason });
        } else if !role::is(&name, role::DRAIN) {
            census.spared.push(Named { pid, name });
        }
        let is_killed = verdict.step.is_some_and(|step| step.action == Action::Kill);
        let is_on_duty = role::is_tenure(&member.stat.name) && !verdict.is_spared && !is_killed;
        let parent = Rc::new(Parent { member, is_spared: verdict.is_spared, is_on_duty });
        stack.extend(verdict.visit.into_iter().map(|child| (child, Some(Rc::clone(&parent)))));
    }
    census.alive.sort_by_key(|survivor| survivor.pid);
    census.spared.sort_by_key(|spared| spared.pid);
    census
}

fn act(process: &Process, action: Action, marks: Marks) -> io::Result<()> {
    match action {
        Action::Ask(signal) => process.send(signal)?,
        Action::HandOver { at, until, .. } => process.send_deadline(at.until(until))?,
        Action::Kill => return process.send(Signal::KILL),
        Action::Spare { .. } => {
            if let Some((mark, enclosing)) = marks {
                tenure_os::mark::replace(process, mark, enclosing);
            }
            return Ok(());
        }
    }
    let _ = process.send(Signal::CONT);
    Ok(())
}

/// When the next round is due.
///
/// Adopting an orphan raises no event, so rounds repeat on a timer, which slows down while nothing happens. A child's
/// exit brings the next one forward. Resting for as long as the last round took keeps a large job's many exits from
/// costing a round each.
#[derive(Debug, Default)]
pub struct Pace {
    rung: Option<Rung>,
    rested_at: Moment,
    due_at: Moment,
    interval: Duration,
}

impl Pace {
    pub fn is_due(&self, now: Moment, rung: Rung) -> bool {
        self.rung != Some(rung) || now >= self.due_at
    }

    pub fn due_at(&self) -> Moment {
        self.due_at
    }

    /// Something has happened that a round should follow.
    pub fn hurry(&mut self) {
        (self.due_at, self.interval) = (self.rested_at, Duration::ZERO);
    }

    /// A round at `rung` that began at `began` has just ended.
    pub fn done(&mut self, began: Moment, rung: Rung) {
        let longest = match rung {
            Rung::Leader | Rung::Everyone | Rung::Kill => Duration::from_millis(20),
            Rung::Idle | Rung::Overdue => Duration::from_secs(1),
        };
        let (ended, previous) = (now(), self.rung.replace(rung));
        let interval = if previous == Some(rung) { self.interval * 2 } else { Duration::ZERO };
        self.interval = interval.clamp(Duration::from_millis(1), longest);
        self.rested_at = ended + began.until(ended);
        self.due_at = self.rested_at + self.interval;
    }
}
