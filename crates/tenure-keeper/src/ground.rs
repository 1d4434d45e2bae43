//! Lets a [round](crate::round) list and signal real processes. The simulation gives it a model instead.

use std::io;
use std::rc::Rc;

use tenure_os::habits::Disposition;
use tenure_os::procfs::{self, Stat};
use tenure_os::{Process, now};
use tenure_proto::{JobId, Mark, Moment, Pid, Signal};

use crate::identify::{holder_of, identify};
use crate::ladder::{Action, Birth, Ladder, Nesting, Sighting, Who};
use crate::named::NamedJobs;
use crate::role;
use crate::round::{Kernel, sighting};
use crate::wrapper::{self, Wrapper};

/// A process that is pinned, and was proved to belong after it was pinned.
#[derive(Clone)]
pub struct Member {
    pub process: Rc<Process>,
    pub stat: Stat,
}

impl Member {
    fn who(&self) -> Who {
        let pid = self.stat.pid;
        match self.process.inode() {
            Ok(Some(inode)) => Who { pid, birth: Birth::Inode(inode) },
            _ => identify(pid, || Some(self.stat.start_ticks)).unwrap_or(Who::anyone(pid)),
        }
    }

    /// As a root, and without its children.
    pub fn sighting(&self) -> Sighting<'_> {
        sighting(self.who(), &self.stat, false)
    }
}

/// The processes that a ladder is for.
pub trait Ground {
    /// Pins and proves a process. `parent` listed it as a child a moment ago, which by itself proves nothing.
    fn claim(&mut self, pid: Pid, parent: Option<&Member>) -> Option<Member>;

    fn children(&self, parent: &Stat) -> Vec<Pid>;
}

/// The mark that members carry, and the one that a spared process gets instead.
pub type Marks = Option<(Mark, Option<Mark>)>;

pub struct Live<'a, G> {
    pub ground: &'a mut G,
    pub marks: Marks,
    pub named: NamedJobs,
}

impl<G: Ground> Kernel for Live<'_, G> {
    type Member = Member;

    fn now(&self) -> Moment {
        now()
    }

    fn claim(&mut self, pid: Pid, parent: Option<&Member>) -> Option<(Who, Member)> {
        self.ground.claim(pid, parent).filter(|member| member.stat.is_alive()).map(|member| (member.who(), member))
    }

    fn stat(member: &Member) -> &Stat {
        &member.stat
    }

    fn children(&mut self, parent: &Member) -> Vec<Who> {
        self.ground.children(&parent.stat).into_iter().filter_map(holder_of).collect()
    }

    fn catches(&self, member: &Member, signal: Signal) -> bool {
        // make would pass a TERM on to the server, in the stop signal's place.
        !matches!(wrapper::disposition(&member.stat, signal), Some(Disposition::Default | Disposition::Ignored))
            || Wrapper::of(&member.stat) == Some(Wrapper::Make)
    }

    fn wraps(&self, member: &Member, signal: Signal, children: &[Who]) -> Option<Vec<Who>> {
        let wrapper = Wrapper::of(&member.stat)?;
        let stats: Vec<Stat> = children.iter().filter_map(|child| procfs::stat(child.pid).ok()).collect();
        let unasked = wrapper.left_unasked(&member.stat, signal, &stats);
        Some(children.iter().copied().filter(|child| unasked.iter().any(|stat| stat.pid == child.pid)).collect())
    }

    fn is_in_use(&self, pid: Pid) -> bool {
        procfs::stat(pid).is_ok_and(|stat| stat.is_alive())
    }

    fn is_keeper_now(&self, member: &Member) -> bool {
        member.process.stat().is_ok_and(|stat| role::is(&stat.name, role::KEEPER))
    }

    fn place(&self, ladder: &Ladder, member: &Member) -> (Nesting, Option<&JobId>) {
        self.named.place(ladder, &member.stat)
    }

    fn act(&mut self, Member { process, .. }: &Member, action: Action) -> io::Result<()> {
        match action {
            Action::Ask(signal) => process.send(signal)?,
            Action::HandOver { at, until, .. } => process.send_deadline(at.until(until))?,
            Action::Kill => return process.send(Signal::KILL),
            Action::Spare { .. } => {
                if let Some((mark, enclosing)) = self.marks {
                    tenure_os::mark::replace(process, mark, enclosing);
                }
                return Ok(());
            }
        }
        let _ = process.send(Signal::CONT);
        Ok(())
    }
}
