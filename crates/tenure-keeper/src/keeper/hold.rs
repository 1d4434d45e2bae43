//! Holding the job until it is over.

use tenure_os::{mark, now};
use tenure_proto::{Cause, Moment, Outcome};

use super::Keeper;
use crate::ladder::{Action, Rung};
use crate::messages::{Ending, News, Note};
use crate::round::round;

/// What a look at the job decides.
enum Next {
    Over(Outcome),
    Sleep(Option<Moment>),
}

impl Keeper {
    /// Returns when the job is empty, holds only spared processes, or is past its last deadline.
    pub(super) fn hold(&mut self) -> Outcome {
        // Short jobs are over before this is worth doing.
        let mut trim_at = Some(now() + std::time::Duration::from_millis(50));
        loop {
            match self.look() {
                Next::Over(outcome) => return outcome,
                Next::Sleep(until) => self.turn(until.into_iter().chain(trim_at).min()),
            }
            if trim_at.take_if(|at| now() >= *at).is_some() {
                self.job.settle_down();
            }
        }
    }

    /// Goes on killing until nothing but the spared is left, however long that takes.
    pub(super) fn hold_on(&mut self) -> Outcome {
        loop {
            match self.look() {
                Next::Over(outcome @ (Outcome::Empty | Outcome::Spared)) => return outcome,
                Next::Over(_) | Next::Sleep(_) => self.turn(Some(self.pace.due_at())),
            }
        }
    }

    fn look(&mut self) -> Next {
        if self.is_childless && !self.tree.has_tracked() {
            self.mind_limits();
            if self.is_empty() {
                return Next::Over(Outcome::Empty);
            }
            // What is in the cgroup and is no descendant is in no round, so a grace would only be waited out.
            if !self.job.limits.is_empty()
                && self.job.ladder.rung(now()) < Rung::Kill
                && self.job.mode != crate::Mode::Init
            {
                self.climb(Cause::Exit, Some(std::time::Duration::ZERO));
            }
            // Processes that entered a container are no reason for it to stay.
            if !self.is_stopping() {
                self.climb(Cause::Exit, None);
            }
        }
        if !self.is_stopping() && self.leader_has_exited() {
            self.mind_leftovers();
        }
        let began = now();
        let rung = self.job.ladder.rung(began);
        if rung == Rung::Idle {
            let is_sieving = self.leader_has_exited() && self.job.ladder.may_spare() && !self.job.spec.keeps();
            return Next::Sleep(self.linger_until.into_iter().chain(is_sieving.then(|| self.pace.due_at())).min());
        }
        if self.pace.is_due(began, rung) {
            self.climb_once(rung);
            if rung >= Rung::Kill {
                self.tree.kill_all();
            }
            self.pace.done(began, rung);
            if rung > Rung::Leader && self.census.alive.is_empty() && self.has_only_spared() {
                return Next::Over(Outcome::Spared);
            }
            if rung == Rung::Overdue {
                // They may have died while we were not being scheduled.
                self.reap();
                let is_empty = self.is_childless && !self.tree.has_tracked() && self.is_empty();
                return Next::Over(match self.census.alive[..] {
                    _ if is_empty => Outcome::Empty,
                    [] => Outcome::Unverified,
                    [_, ..] => Outcome::Survivors,
                });
            }
        }
        Next::Sleep(self.job.ladder.next_rung_at(began).into_iter().chain([self.pace.due_at()]).min())
    }

    /// In this order, because a process that entered a container leaves its children to PID 1 when it dies.
    fn is_empty(&self) -> bool {
        self.tree.entered().is_some_and(|entered| entered.is_empty())
            && !tenure_os::children::any()
            && self.job.limits.is_empty()
    }

    fn has_only_spared(&mut self) -> bool {
        self.job.ladder.may_spare() && self.tree.has_only_spared(&self.job.ladder)
    }

    /// The leader has exited, others have not, and nobody has asked for a stop.
    fn mind_leftovers(&mut self) {
        let began = now();
        let mut is_time = self.linger_until.is_some_and(|until| began >= until);
        // A member calls `setsid` without telling us, so this too is polled.
        if self.job.ladder.may_spare() && self.pace.is_due(began, Rung::Idle) {
            is_time |= self.has_only_spared();
            self.pace.done(began, Rung::Idle);
        }
        if is_time {
            self.climb(Cause::Exit, None);
        } else if self.job.spec.keeps() {
            self.keep();
        }
    }

    /// Lets the front return, once it has relayed what was written so far.
    fn keep(&mut self) {
        if !self.job.progress.is_released && self.above.front.is_some() && self.job.mode != crate::Mode::Service {
            if self.flushes.0 == 0 {
                self.ask_for_flush();
            }
            if self.is_front_flushing() {
                return;
            }
            let report = self.report(Outcome::Kept);
            let complaints = self.deliver(&report);
            self.release(&Ending { complaints, stays: true, ..Ending::new(report.status()) });
        }
        self.timeout_at = None;
        self.job.pump.cancel_idle();
    }

    fn climb_once(&mut self, rung: Rung) {
        let roots = match self.job.ladder.live_leader() {
            Some(leader) if rung == Rung::Leader => self.tree.only(leader),
            _ => self.tree.roots(),
        };
        // Our own mark is the enclosing job's.
        let marks = self.job.header.mark.map(|ours| (ours, mark::own()));
        let (mut guard, mut kills) = (self.above.guard(), Vec::new());
        let has_cgroup = self.job.limits.cgroup.is_some();
        self.census = round(&mut self.job.ladder, &mut self.tree, roots, marks, |step| {
            kills.extend((has_cgroup && step.action == Action::Kill).then(|| step.clone()));
            if let Some(guard) = &mut guard {
                guard.send(&News::Note(Note::Stepped(step.clone())));
            }
        });
        // Not by the clock: a round that ran past the deadline has not yet named those whom KILL will end.
        if rung >= Rung::Kill {
            self.kill_cgroup(&kills);
        }
    }
}
