//! The transitions by which a server becomes the leader, when the leader has put it in the background and exited with
//! 0.
//!
//! This only carries the change out. The service process chooses the successor, if there is one.

use tenure_proto::{Exit, Leader, Leftovers, Moment, Named, Signal};

use super::context::Context;
use super::event::{Action, Milestone, Succession};
use super::state::State;
use crate::messages::Message;

impl Context {
    /// The last leader that was being waited for has exited.
    pub fn leader_is_gone(&mut self, exit: Exit) -> State {
        let is_vacant = self.note_leaders_exit(exit);
        // A daemon's workers outlive its crash, and would put its restart off for ever.
        let has_failed = self.current.exit.is_some_and(|exit| !exit.success());
        let is_to_restart = has_failed && self.settings.has_restart_policy && !self.current.successors.is_empty();
        let until =
            (self.settings.leftovers != Leftovers::Wait || is_to_restart).then(|| self.now + self.settings.linger);
        if !is_vacant {
            return self.linger(until);
        }
        self.tell_service(Message::Vacant);
        State::Vacant { until }
    }

    /// Gives whether a successor may follow. The exit is then announced only if none does.
    pub fn note_leaders_exit(&mut self, last: Exit) -> bool {
        let exit = self.current.first_failure.map_or(last, |failure| failure.exit);
        self.current.exit = Some(exit);
        self.ladder.leader_exited(last);
        self.pace.hurry();
        // A front that mirrors a stop must not outlast the leader that it mirrors.
        if std::mem::take(&mut self.current.job_control).front_mirrors_leader() {
            self.act(Action::Tell(Message::Continued));
        }
        let may_be_succeeded = self.settings.allows_successor && exit.success();
        if may_be_succeeded && !self.ladder.has_asked_leader() {
            self.ladder.pass_head_start();
        }
        self.current.is_vacant = true;
        let is_vacant = may_be_succeeded && self.current.cause.is_none() && self.has_service();
        if !is_vacant {
            self.announce_exit();
        }
        is_vacant
    }

    /// Nobody succeeds the leader. It does nothing if that was settled before.
    pub fn announce_exit(&mut self) {
        if std::mem::take(&mut self.current.is_vacant) {
            if let Some(leader) = self.current.ended_leader() {
                self.act(Action::Emit(Milestone::Exited(leader)));
            }
            self.send_held_signals();
        }
    }

    pub fn succeed(&mut self, succession: Succession, until: Option<Moment>) -> State {
        let successors = match succession {
            Succession::By(successors) if !successors.is_empty() => successors,
            Succession::By(_) => {
                self.ladder.lead_by(Vec::new());
                return self.linger(until);
            }
            Succession::Unwaitable => return self.linger(None),
        };
        let current = &mut self.current;
        current.successors = successors.iter().map(|(who, name)| Named { pid: who.pid, name: name.clone() }).collect();
        current.other_leaders = successors.into_iter().map(|(who, _)| who).collect();
        self.ladder.lead_by(current.other_leaders.iter().map(|who| who.pid).collect());
        current.leader = Some(current.other_leaders.remove(0));
        current.exit = None;
        current.is_vacant = false;
        self.send_held_signals();
        State::Running
    }

    /// One of several successors has exited, and the others are waited for.
    pub fn successor_exited(&mut self, gone: Leader) {
        let current = &mut self.current;
        current.other_leaders.retain(|who| who.pid != gone.pid);
        if current.leader.is_some_and(|leader| leader.pid == gone.pid) {
            current.leader = current.other_leaders.pop();
        }
        current.first_failure = current.first_failure.or(Some(gone).filter(|gone| !gone.exit.success()));
        self.ladder.successor_exited(gone.pid);
        self.pace.hurry();
    }

    /// A successor is about to be chosen, so a signal that follows `start` at once is not refused.
    pub fn hold_signal(&mut self, ticket: u32, signal: Signal) {
        self.current.held_signals.push((ticket, signal));
        if !self.current.is_ready {
            self.send_held_signals();
        }
    }

    fn send_held_signals(&mut self) {
        for (ticket, signal) in std::mem::take(&mut self.current.held_signals) {
            self.act(Action::Signal { ticket, signal, members: false });
        }
    }
}
