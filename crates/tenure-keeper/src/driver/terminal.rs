//! Hang-ups of a job's own terminal.

use tenure_os::children::{self, Reaped};
use tenure_os::procfs;
use tenure_os::terminal::control;
use tenure_proto::Signal;

use super::actions::Driver;
use super::members;
use crate::identify::who_has;
use crate::ladder::{Action, Rung, Step};
use crate::machine::Fact;

impl Driver {
    /// The kernel tells only a session's leader that its terminal has been closed.
    pub(super) fn pass_on_hang_up(&mut self) {
        if self.job.seating.is_hung_up() {
            for signal in [Signal::HUP, Signal::CONT] {
                let _ = members::signal_leader(self.job.machine.live_leader(), signal);
            }
        }
    }

    fn is_stopping(&self) -> bool {
        self.job.machine.ladder().rung(tenure_os::now()) != Rung::Idle
    }

    /// The leader has just exited. A stop with HUP is a hang-up, whoever leads the session.
    pub(super) fn hang_up_after_leader(&self) {
        if self.job.header.policy.stop_signal == Signal::HUP && self.is_stopping() {
            self.job.seating.hang_up();
        }
    }

    /// One piece of news about a child. A member that the hang-up has ended goes into the report first, while it still
    /// has a name: the ladder's TERM came too late, or not at all.
    pub(super) fn reap_next(&mut self) -> Reaped {
        let may_follow_hang_up = self.job.seating.has_own_terminal()
            && self.job.machine.live_leader().is_none()
            && (self.is_stopping() || !self.job.seating.is_led_by_keeper());
        if !may_follow_hang_up {
            return children::reap();
        }
        let Some((pid, was_hung_up)) = control::next_exited() else {
            return if children::any() { Reaped::Nothing } else { Reaped::Childless };
        };
        if was_hung_up && let Ok(stat) = procfs::stat(pid) {
            self.note(Fact::Stepped(Step {
                who: who_has(pid),
                name: stat.name,
                action: Action::Ask(Signal::HUP),
                prior_children: Vec::new(),
                is_defenceless: true,
                wraps: None,
            }));
        }
        children::reap_one(pid)
    }
}
