//! A model of the processes below a subreaper. Pids are used again as soon as they are free.

use std::time::Duration;

use tenure_os::children::Change;
use tenure_os::procfs::Stat;
use tenure_proto::{Exit, Moment, Pid, Signal};

use super::story::{Nature, Story};
use crate::ladder::{Birth, Who};

pub const HOME_SESSION: Pid = 2;
const FIRST_PID: Pid = 10;
const SYSTEM_CALL: Duration = Duration::from_micros(20);

/// A process's place in [`Model::processes`]. It is never used again, like a pidfd's inode.
pub type Id = usize;

pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Leader,
    Member,
    /// It entered the job's cgroup or container, and is no descendant.
    Outsider {
        in_cgroup: bool,
    },
    Hook,
    Bystander,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Plan {
    Exit(Exit),
    Start {
        program: usize,
    },
    Hop,
    /// A nested keeper's deadline.
    KillMembers,
}

#[derive(Debug, Clone)]
pub struct Process {
    pub pid: Pid,
    pub kind: Kind,
    /// `None` for a child of the keeper, and for a process that does not descend from it.
    pub parent: Option<Id>,
    pub session: Pid,
    pub is_tmux: bool,
    pub nature: Nature,
    pub exit: Option<Exit>,
    pub is_stopped: bool,
    pub is_frozen: bool,
    /// What `wait` has yet to tell the keeper.
    news: Option<Change>,
    plans: Vec<(Moment, Plan)>,
    pub was_asked: bool,
    /// When the keeper last looked, before it asked.
    pub had_children: bool,
    pub terms: u32,
    /// The parent that started it in order to clean up.
    pub cleans_up_for: Option<Id>,
    is_nested: bool,
}

impl Process {
    pub fn is_in_job(&self) -> bool {
        matches!(self.kind, Kind::Leader | Kind::Member | Kind::Outsider { .. })
    }

    fn is_keepers_child(&self) -> bool {
        self.parent.is_none() && matches!(self.kind, Kind::Leader | Kind::Member | Kind::Hook)
    }
}

pub struct Model<'a> {
    story: &'a Story,
    pub now: Moment,
    pub processes: Vec<Process>,
    /// Those that have a pid: the living, and the keeper's zombies.
    table: Vec<Id>,
    calls: usize,
}

impl<'a> Model<'a> {
    pub fn new(story: &'a Story) -> Self {
        Self { story, now: Moment::default(), processes: Vec::new(), table: Vec::new(), calls: 0 }
    }

    pub fn living(&self) -> impl Iterator<Item = (Id, &Process)> {
        self.table.iter().map(|&id| (id, &self.processes[id])).filter(|(_, process)| process.exit.is_none())
    }

    pub fn find(&self, pid: Pid) -> Option<Id> {
        self.living().find(|(_, process)| process.pid == pid).map(|(id, _)| id)
    }

    pub fn who(&self, id: Id) -> Who {
        Who { pid: self.processes[id].pid, birth: Birth::Inode(id as u64) }
    }

    pub fn stat(&self, id: Id) -> Stat {
        let process = &self.processes[id];
        let mut stat = Stat::hidden(process.pid, 0, process.session);
        stat.state = if matches!(process.nature, Nature::Stuck(_)) { b'D' } else { b'S' };
        stat.dies_of_term = process.nature == Nature::DiesOfTerm;
        stat.name = match process.nature {
            Nature::NestedKeeper => "tenure-keeper",
            _ if process.is_tmux => "tmux: server",
            _ => "worker",
        }
        .into();
        stat
    }

    pub fn children(&self, parent: Id) -> Vec<Id> {
        self.living().filter(|(_, process)| process.parent == Some(parent)).map(|(id, _)| id).collect()
    }

    /// Zombies too.
    pub fn keepers_children(&self) -> Vec<Id> {
        self.table.iter().copied().filter(|&id| self.processes[id].is_keepers_child()).collect()
    }

    pub fn add(&mut self, kind: Kind, nature: Nature) -> Id {
        // As on Linux, a session keeps its number from being used again.
        let is_taken =
            |pid| self.table.iter().any(|&id| [self.processes[id].pid, self.processes[id].session].contains(&pid));
        let pid = (FIRST_PID..).find(|&pid| !is_taken(pid)).unwrap();
        self.table.push(self.processes.len());
        self.processes.push(Process {
            pid,
            kind,
            parent: None,
            session: HOME_SESSION,
            is_tmux: false,
            nature,
            exit: None,
            is_stopped: false,
            is_frozen: false,
            news: None,
            plans: Vec::new(),
            was_asked: false,
            had_children: false,
            terms: 0,
            cleans_up_for: None,
            is_nested: false,
        });
        self.processes.len() - 1
    }

    fn fork(&mut self, parent: Id, nature: Nature) -> Id {
        let child = self.add(Kind::Member, nature);
        let Process { session, is_tmux, is_nested, nature: parents, .. } = self.processes[parent];
        let process = &mut self.processes[child];
        process.parent = Some(parent);
        process.session = session;
        process.is_tmux = is_tmux;
        process.is_nested = is_nested || parents == Nature::NestedKeeper;
        child
    }

    pub fn plan_exit(&mut self, id: Id, after: u64, exit: Exit) {
        self.processes[id].plans.push((self.now + ms(after), Plan::Exit(exit)));
    }

    /// Has a process run one of the story's programs, from `delay` on.
    pub fn execute(&mut self, id: Id, number: usize, delay: u64) {
        let (program, began) = (self.story.programs[number], self.now + ms(delay));
        let process = &mut self.processes[id];
        // A nested job has no spare rules, and is not itself below a spared process.
        let is_plain = number > 0 && !process.is_tmux && process.session == HOME_SESSION && !process.is_nested;
        process.nature =
            if program.nature == Nature::NestedKeeper && !is_plain { Nature::Deaf } else { program.nature };
        if number > 0 && !process.is_nested && process.nature != Nature::NestedKeeper {
            process.is_tmux |= program.is_tmux;
            process.session = if program.calls_setsid { process.pid } else { process.session };
        }
        for (child, later) in self.story.programs.iter().enumerate().skip(number + 1) {
            if later.parent.index(child) == number {
                process.plans.push((began + ms(later.born_after), Plan::Start { program: child }));
            }
        }
        let life = program.life.filter(|_| process.nature != Nature::NestedKeeper);
        process.plans.extend(life.map(|(life, code)| (began + ms(life), Plan::Exit(Exit::code(code)))));
        if matches!(process.nature, Nature::Hops(_) | Nature::Swarms) {
            process.plans.push((began, Plan::Hop));
        }
    }

    /// When a process next does something.
    pub fn next_move(&self) -> Option<Moment> {
        self.next_plan().map(|(at, ..)| at.max(self.now))
    }

    fn next_plan(&self) -> Option<(Moment, Id, usize)> {
        let mut next: Option<(Moment, Id, usize)> = None;
        for (id, process) in self.living() {
            for (place, &(at, plan)) in process.plans.iter().enumerate() {
                let is_kill = matches!(plan, Plan::Exit(Exit { signal: Some(Signal::KILL), .. }));
                if (is_kill || !process.is_stopped) && next.is_none_or(|(earliest, ..)| at < earliest) {
                    next = Some((at, id, place));
                }
            }
        }
        next
    }

    pub fn advance_to(&mut self, time: Moment) {
        while let Some((at, id, place)) = self.next_plan().filter(|&(at, ..)| at <= time) {
            self.now = self.now.max(at);
            match self.processes[id].plans.remove(place).1 {
                Plan::Exit(exit) => self.exit(id, exit),
                Plan::Start { program } => {
                    let child = self.fork(id, Nature::DiesOfTerm);
                    self.execute(child, program, 0);
                }
                Plan::Hop => self.hop(id),
                Plan::KillMembers => {
                    while let Some(child) = self.children(id).pop() {
                        self.exit(child, killed_by(Signal::KILL));
                    }
                    self.exit(id, Exit::code(0));
                }
            }
        }
        self.now = self.now.max(time);
    }

    /// The keeper makes a system call, and the others run meanwhile.
    pub fn pass_time(&mut self) {
        let delay = self.story.delays.get(self.calls).copied().unwrap_or_default();
        self.calls += 1;
        self.advance_to(self.now + SYSTEM_CALL + ms(delay));
    }

    fn hop(&mut self, id: Id) {
        match self.processes[id].nature {
            Nature::Hops(left @ 1..) => {
                let child = self.fork(id, Nature::Hops(left - 1));
                self.processes[child].plans.push((self.now + ms(1), Plan::Hop));
            }
            Nature::Swarms => (0..70).for_each(|_| _ = self.fork(id, Nature::DiesOfTerm)),
            _ => return,
        }
        self.exit(id, Exit::code(0));
    }

    fn exit(&mut self, id: Id, exit: Exit) {
        let is_nested_keeper = |&above: &Id| self.processes[above].nature == Nature::NestedKeeper;
        let subreaper =
            std::iter::successors(self.processes[id].parent, |&up| self.processes[up].parent).find(is_nested_keeper);
        for child in self.children(id) {
            self.processes[child].parent = subreaper;
        }
        let process = &mut self.processes[id];
        process.exit = Some(exit);
        process.news = Some(Change::Exited(exit));
        let parent = process.parent;
        if !process.is_keepers_child() {
            self.free(id);
        }
        let was_waiting = |&up: &Id| self.processes[up].nature == Nature::OnlyWaits && self.children(up).is_empty();
        if let Some(shell) = parent.filter(was_waiting) {
            self.plan_exit(shell, 0, Exit::code(exit.as_code()));
        }
    }

    fn free(&mut self, id: Id) {
        self.table.retain(|&other| other != id);
        // Every other one, so that members get the rest.
        let bystanders = self.living().filter(|(_, process)| process.kind == Kind::Bystander).count();
        if self.story.surroundings.has_bystanders && id.is_multiple_of(2) && bystanders < 4 {
            self.add(Kind::Bystander, Nature::DiesOfTerm);
        }
    }

    pub fn has_news(&self) -> bool {
        self.table.iter().any(|&id| self.processes[id].news.is_some() && self.processes[id].is_keepers_child())
    }

    /// One `wait`.
    pub fn reap(&mut self) -> Option<(Pid, Change)> {
        let (id, change) =
            self.keepers_children().into_iter().find_map(|id| Some((id, self.processes[id].news.take()?)))?;
        if matches!(change, Change::Exited(_)) {
            self.free(id);
        }
        Some((self.processes[id].pid, change))
    }

    pub fn set_stopped(&mut self, id: Id, is_stopped: bool) {
        let process = &mut self.processes[id];
        if process.exit.is_none() && process.is_stopped != is_stopped {
            process.news = Some(if is_stopped { Change::Stopped(Signal::TSTP) } else { Change::Continued });
        }
        process.is_stopped = is_stopped;
        process.is_frozen &= is_stopped;
    }

    pub fn kill(&mut self, id: Id) {
        let process = &mut self.processes[id];
        process.plans.retain(|(_, plan)| *plan == Plan::Exit(killed_by(Signal::KILL)));
        let after = if let Nature::Stuck(span) = process.nature { span } else { 0 };
        self.plan_exit(id, after, killed_by(Signal::KILL));
    }

    /// The signal, and then CONT.
    pub fn ask(&mut self, id: Id, signal: Signal) {
        self.set_stopped(id, false);
        let process = &mut self.processes[id];
        process.terms += u32::from(signal == Signal::TERM);
        if std::mem::replace(&mut process.was_asked, true) || process.exit.is_some() {
            return;
        }
        match process.nature {
            Nature::DiesOfTerm | Nature::Hops(_) | Nature::Swarms | Nature::Respawns(0) => {
                self.plan_exit(id, 0, killed_by(signal));
            }
            Nature::ExitsAfter(span) => self.plan_exit(id, span, Exit::code(0)),
            Nature::CleansUp(span) => {
                let work = self.fork(id, Nature::DiesOfTerm);
                self.processes[work].cleans_up_for = Some(id);
                self.plan_exit(id, span, Exit::code(0));
            }
            Nature::Respawns(left) => {
                self.fork(id, Nature::Respawns(left - 1));
                self.plan_exit(id, 0, Exit::code(0));
            }
            Nature::Deaf | Nature::Stuck(_) | Nature::NestedKeeper | Nature::OnlyWaits => {}
        }
    }

    /// A nested keeper asks its children once, and kills what is left at the deadline that it is given.
    pub fn hand_over(&mut self, id: Id, left: Duration) {
        self.set_stopped(id, false);
        if !std::mem::replace(&mut self.processes[id].was_asked, true) {
            self.children(id).into_iter().for_each(|child| self.ask(child, Signal::TERM));
        }
        self.processes[id].plans.push((self.now + left, Plan::KillMembers));
    }
}

fn killed_by(signal: Signal) -> Exit {
    Exit::signal(signal)
}
