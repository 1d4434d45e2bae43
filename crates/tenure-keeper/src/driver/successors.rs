//! Treating successors as the job's leaders. A successor is a server that the leader left in the background when it
//! exited. The service process chooses them.

use tenure_os::Process;
use tenure_proto::{Exit, Leader, Pid};

use super::actions::Driver;
use crate::identify::who_has;
use crate::machine::{Event, Fact, Succession};
use crate::messages::Candidate;
use crate::role;
use crate::round::sighting;

/// A choice takes a millisecond or so, and only the exits in that time matter.
const MOST_EXITS: usize = 64;

impl Driver {
    pub fn adopt(&mut self, chosen: Vec<Candidate>) {
        let exits = std::mem::take(&mut self.recent_exits);
        if !self.job.machine.is_vacant() {
            return;
        }
        // A nested job is stopped through its keeper, and its status is its own.
        if chosen.iter().any(|candidate| role::is_tenure(&candidate.name)) {
            return self.offer(Event::Succeeded(Succession::Unwaitable));
        }
        let (mut successors, mut gone) = (Vec::new(), Vec::new());
        for Candidate { identity, name } in chosen {
            let (pid, who) = (identity.pid, who_has(identity.pid));
            match Process::child(pid).and_then(|child| child.stat().ok()).filter(|stat| stat.identity() == identity) {
                Some(stat) if self.job.machine.ladder().spares(&sighting(who, &stat, false)) => continue,
                Some(_) => {}
                // It has been reaped since it was chosen, and its status still counts.
                None => match exits.iter().rfind(|exited| exited.pid == pid) {
                    Some(exited) => gone.push(*exited),
                    None => return self.offer(Event::Succeeded(Succession::Unwaitable)),
                },
            }
            successors.push((who, name));
        }
        self.offer(Event::Succeeded(Succession::By(successors)));
        gone.into_iter().for_each(|exited| self.leader_exited(exited.pid, exited.exit));
    }

    pub fn leader_exited(&mut self, pid: Pid, exit: Exit) {
        if self.job.machine.leaders().count() > 1 {
            self.note(Fact::SuccessorExited(Leader { pid, exit }));
        } else {
            self.offer(Event::LeaderExited(exit));
        }
    }

    pub fn member_exited(&mut self, pid: Pid, exit: Exit) {
        if self.job.machine.is_vacant() {
            self.recent_exits.drain(..self.recent_exits.len().saturating_sub(MOST_EXITS));
            self.recent_exits.push(Leader { pid, exit });
        }
    }
}
