//! Choosing who takes the place of a leader that has exited 0: a daemon, or a new master after a re-exec.
//!
//! A successor is always the top of a process tree, and so is the keeper's own child. There are two reasons: only a
//! parent gets an exit status, and a process whose parent is still in the job may be one that its parent restarts.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tenure_keeper::Candidate;
use tenure_keeper::wrapper::Wrapper;
use tenure_os::procfs::{self, Stat};
use tenure_os::{Poll, habits, now};
use tenure_proto::{Identity, Moment, Pid, Text};

/// A daemon's parent often exits before the daemon has called `setsid`, so the choice is tried until the linger is over.
const BETWEEN_TRIES: Duration = Duration::from_millis(10);

/// The job's processes at one moment.
pub struct Members {
    keeper: Stat,
    all: BTreeMap<Pid, Stat>,
    /// Those that hold the listener.
    holders: Vec<Pid>,
}

impl Members {
    pub fn new(keeper: Stat, all: Vec<Stat>, holders: Vec<Pid>) -> Self {
        Self { keeper, all: all.into_iter().map(|stat| (stat.pid, stat)).collect(), holders }
    }

    /// A member, its parent, and so on up to the top of its tree.
    fn lineage(&self, pid: Pid) -> impl Iterator<Item = &Stat> {
        self.all.get(&pid).into_iter().flat_map(|member| procfs::lineage(member, &self.all))
    }

    /// The commands that a leader stands for: itself, unless it is a wrapper.
    fn commands_of<'a>(&'a self, leader: &'a Stat) -> Vec<&'a Stat> {
        let Some(wrapper) = Wrapper::of(leader) else { return vec![leader] };
        let children: Vec<Stat> = self.all.values().filter(|stat| stat.parent == leader.pid).cloned().collect();
        wrapper.foreground(leader, &children).iter().flat_map(|child| self.commands_of(&self.all[&child.pid])).collect()
    }
}

fn program(process: &Stat) -> Text {
    habits::program(process).map_or_else(|| process.name.clone(), Text::from)
}

/// What is remembered of the leader while it lives, since nothing can be read of it afterwards.
struct Predecessor {
    programs: Vec<Text>,
    /// They run such a program on something else, as `python server.py` does beside `python tests.py`.
    namesakes: BTreeSet<Identity>,
    /// Its 0 may hide a crash, as in `server; echo done`. So only a program that was executed anew counts, and no worker.
    is_wrapper: bool,
    had_listener: bool,
}

impl Predecessor {
    /// `None` if a leader was exiting meanwhile: what was read of it may be blank.
    fn new(leaders: &[&Stat], members: &Members) -> Option<Self> {
        let serves = |command: &&Stat| {
            let is_below = |&holder: &Pid| members.lineage(holder).any(|above| above.pid == command.pid);
            members.holders.is_empty() || members.holders.iter().any(is_below)
        };
        let commands: Vec<&Stat> =
            leaders.iter().flat_map(|leader| members.commands_of(leader)).filter(serves).collect();
        let programs: Vec<Text> = commands.iter().map(|command| program(command)).collect();
        let is_wrapper = leaders.iter().any(|leader| Wrapper::of(leader).is_some());
        let own: Vec<_> = commands.iter().map(|command| procfs::argv(command)).collect();
        let is_namesake = |member: &&Stat| {
            programs.contains(&program(member)) && (is_wrapper || !own.contains(&procfs::argv(member)))
        };
        let namesakes = members.all.values().filter(is_namesake).map(Stat::identity).collect();
        let has_lasted = leaders.iter().all(|leader| !procfs::argv(leader).is_empty());
        has_lasted.then_some(Self { programs, namesakes, is_wrapper, had_listener: !members.holders.is_empty() })
    }

    fn shares_program_with(&self, member: &Stat) -> bool {
        self.programs.contains(&program(member))
            && !self.namesakes.contains(&member.identity())
            && (!self.is_wrapper || habits::has_executed(member))
    }
}

/// One generation's successions.
pub struct Succession {
    /// The command's own process. A session that it led has this number.
    first_leader: Pid,
    linger: Duration,
    is_ready: bool,
    /// `None` if the leader had exited when the check passed.
    predecessor: Option<Predecessor>,
    /// Listeners' holders that were chosen through a parent. They succeed that one in any case.
    chosen: BTreeSet<Identity>,
    /// While the keeper waits for an answer: when to try next, and when to give up.
    vacancy: Option<(Moment, Moment)>,
}

impl Succession {
    pub fn new(first_leader: Pid, linger: Duration) -> Self {
        Self { first_leader, linger, is_ready: false, predecessor: None, chosen: BTreeSet::new(), vacancy: None }
    }

    pub fn check_passed(&mut self, members: Option<&Members>) {
        self.is_ready = true;
        self.vacancy = self.vacancy.map(|_| self.patience());
        let leader = members.and_then(|members| Some((members.all.get(&self.first_leader)?, members)));
        self.predecessor = leader
            .filter(|_| self.vacancy.is_none())
            .and_then(|(leader, members)| Predecessor::new(&[leader], members));
    }

    pub fn leader_exited(&mut self) {
        self.vacancy = Some(self.patience());
    }

    /// Never one try alone, since a list of members can miss one whose parent is exiting.
    fn patience(&self) -> (Moment, Moment) {
        (now(), now() + self.linger.max(5 * BETWEEN_TRIES))
    }

    fn next_try(&self) -> Option<Moment> {
        self.vacancy.filter(|_| self.is_ready).map(|(next, _)| next)
    }

    pub fn watch(&self, poll: &mut Poll) {
        poll.until(self.next_try());
    }

    /// Gives the keeper's answer when there is one. `look` gives `None` if the members cannot be listed.
    pub fn advance(&mut self, look: impl FnOnce() -> Option<Members>) -> Option<Vec<Candidate>> {
        let (_, last) = self.vacancy.filter(|_| self.next_try().is_some_and(|at| now() >= at))?;
        let is_last = now() >= last;
        let members = look();
        let chosen = members.as_ref().map(|members| self.choose(members));
        // What cannot be found out is no reason to end a server, so that is tried for as long as it takes.
        let answer = chosen.filter(|chosen| !chosen.is_empty() || (is_last && self.predecessor.is_some()));
        self.vacancy =
            answer.is_none().then(|| (now() + if is_last { 100 * BETWEEN_TRIES } else { BETWEEN_TRIES }, last));
        answer
    }

    fn choose(&mut self, members: &Members) -> Vec<Candidate> {
        let homes = [self.first_leader, members.keeper.session];
        let may_succeed = |member: &Stat| {
            self.predecessor.as_ref().is_none_or(|predecessor| {
                // A server that has closed its listener is over, whatever helper it leaves in a session of its own.
                let is_over = predecessor.had_listener && members.holders.is_empty();
                (!homes.contains(&member.session) && !is_over)
                    || predecessor.shares_program_with(member)
                    || self.chosen.contains(&member.identity())
            })
        };
        let tops = || members.all.values().filter(|stat| !members.all.contains_key(&stat.parent)).map(|stat| stat.pid);
        let mut servers: Vec<Pid> = if members.holders.is_empty() { tops().collect() } else { members.holders.clone() };
        // A worker counts only as its master does.
        servers.retain(|&pid| !members.lineage(pid).skip(1).any(|above| members.holders.contains(&above.pid)));
        servers.retain(|&pid| members.lineage(pid).any(may_succeed));

        let mut successors: Vec<&Stat> = servers.iter().filter_map(|&pid| members.lineage(pid).last()).collect();
        successors.sort_by_key(|successor| successor.pid);
        successors.dedup();
        if !successors.is_empty() {
            self.chosen = servers.iter().map(|pid| members.all[pid].identity()).collect();
            self.predecessor = Predecessor::new(&successors, members);
        }
        successors.iter().map(|stat| Candidate { identity: stat.identity(), name: stat.name.clone() }).collect()
    }
}
