//! Lets a round list and signal the simulated kernel's processes.

use std::cell::RefCell;
use std::io;

use tenure_os::procfs::Stat;
use tenure_proto::{Moment, Pid, Signal};

use super::fuse::Fuse;
use super::judge::Judge;
use super::kernel::{Id, Kind, Model};
use super::story::Nature;
use crate::ladder::{self, Who};
use crate::round::Kernel;

pub struct InRound<'r, 'a> {
    pub model: &'r mut Model<'a>,
    pub judge: &'r mut Judge<'a>,
    pub fuse: &'r RefCell<&'r mut Fuse>,
    pub state: &'static str,
}

impl Kernel for InRound<'_, '_> {
    type Member = (Id, Stat);

    fn now(&self) -> Moment {
        self.model.now
    }

    fn claim(&mut self, pid: Pid, _: Option<&Self::Member>) -> Option<(Who, Self::Member)> {
        self.model.pass_time();
        let id = self.model.find(pid).filter(|&id| self.model.processes[id].kind != Kind::Bystander)?;
        Some((self.model.who(id), (id, self.model.stat(id))))
    }

    fn stat((_, stat): &Self::Member) -> &Stat {
        stat
    }

    fn children(&mut self, &(parent, _): &Self::Member) -> Vec<Who> {
        self.model.pass_time();
        let children = self.model.children(parent);
        let process = &mut self.model.processes[parent];
        if !process.was_asked {
            process.had_children = !children.is_empty();
        }
        children.into_iter().map(|child| self.model.who(child)).collect()
    }

    fn catches(&self, &(id, _): &Self::Member, _: Signal) -> bool {
        self.model.processes[id].nature.has_handlers()
    }

    fn wraps(&self, &(id, _): &Self::Member, _: Signal, children: &[Who]) -> Option<Vec<Who>> {
        (self.model.processes[id].nature == Nature::OnlyWaits).then(|| children.to_vec())
    }

    fn is_in_use(&self, pid: Pid) -> bool {
        self.model.find(pid).is_some()
    }

    fn is_keeper_now(&self, &(id, _): &Self::Member) -> bool {
        self.model.processes[id].nature == Nature::NestedKeeper
    }

    fn act(&mut self, &(id, _): &Self::Member, action: ladder::Action) -> io::Result<()> {
        self.model.pass_time();
        if !self.fuse.borrow_mut().pass((self.state, "Step")) || self.model.processes[id].exit.is_some() {
            return Ok(());
        }
        self.judge.step(self.model, id, action);
        match action {
            ladder::Action::Ask(signal) => self.model.ask(id, signal),
            ladder::Action::HandOver { at, until, .. } => self.model.hand_over(id, at.until(until)),
            ladder::Action::Kill => self.model.kill(id),
            ladder::Action::Spare { .. } => {}
        }
        Ok(())
    }
}
