//! What the simulation does to a job from outside, and how that changes what `judge` expects.

use tenure_proto::{Cause, Limit, Signal};

use super::kernel::{Id, Kind, Process, ms};
use super::story::{Incident, Nature};
use super::world::World;
use crate::machine::{Event, FrontRole, Succession};
use crate::round::sighting;

impl World<'_> {
    fn ticket(&mut self) -> u32 {
        self.tickets += 1;
        self.judge.open_tickets.push(self.tickets);
        self.tickets
    }

    /// The service process's answer to a leader's exit.
    pub fn choose_successors(&mut self) -> Succession {
        let choice = self.story.surroundings.successions.get(self.choices).copied().unwrap_or(Some(0));
        self.choices += 1;
        let Some(bits) = choice else { return Succession::Unwaitable };
        let may_succeed = |&id: &Id| {
            let is_spared = self.keeper.ladder().spares(&sighting(self.model.who(id), &self.model.stat(id), false));
            !is_spared && self.model.processes[id].nature != Nature::NestedKeeper
        };
        let children = self.model.keepers_children().into_iter().filter(may_succeed).zip(0..8);
        let chosen: Vec<Id> = children.filter(|(_, place)| bits >> place & 1 == 1).map(|(id, _)| id).collect();
        if !self.fuse.is_next() {
            self.judge.succeeded(&chosen);
        }
        Succession::By(chosen.iter().map(|&id| (self.model.who(id), "server".into())).collect())
    }

    /// Gives the event that the keeper gets of it, if any.
    pub fn suffer(&mut self, incident: Incident) -> Option<Event> {
        let (now, role) = (self.model.now, self.story.job.role);
        let event = match incident {
            Incident::Ready => Event::Ready,
            Incident::Resume => Event::Resume { ticket: self.ticket() },
            Incident::Pause { end_after } => {
                if matches!(self.state(), "Running" | "Vacant" | "Lingering" | "Keeping" | "Kept" | "Backoff") {
                    self.pause_ends_at = end_after.map(|span| now + ms(span));
                }
                Event::Pause { ticket: self.ticket(), end_after: end_after.map(ms) }
            }
            Incident::Signal => {
                Event::Signal { ticket: self.ticket(), signal: Signal::HUP, members: self.tickets.is_multiple_of(2) }
            }
            Incident::Restart => {
                if role.can_restart()
                    && !self.judge.is_ending()
                    && !matches!(self.state(), "Flushing" | "Hook" | "Survivors")
                {
                    self.judge.generation_may_end(now, Cause::Stop, None);
                    self.judge.restart_is_allowed(!self.fuse.is_next());
                }
                Event::Restart { ticket: self.ticket() }
            }
            Incident::Forward(signal) => {
                if signal == Signal::INT && self.keeper.live_leader().is_none() {
                    self.judge.job_must_end(now, Cause::Signal, None);
                }
                Event::Forward { signal, to_group: false }
            }
            Incident::Stop { cause, grace } => {
                self.judge.job_must_end(now, cause, grace.map(ms));
                Event::Stop { cause, grace: grace.map(ms) }
            }
            Incident::OuterStop { left } => {
                self.judge.job_must_end(now, Cause::Signal, Some(ms(left.min(self.story.job.grace))));
                Event::OuterStop { left: ms(left) }
            }
            Incident::Idle => {
                if self.state() != "Kept" && !self.lingers_to_keep() {
                    self.judge.job_must_end(now, Cause::Idle, None);
                }
                Event::Idle
            }
            Incident::Unhealthy => {
                self.judge.generation_may_end(now, Cause::Unhealthy, None);
                Event::Recycle(Cause::Unhealthy)
            }
            Incident::Limit { is_polled } => {
                self.judge.generation_may_end(now, Cause::Limit, is_polled.then_some(ms(0)));
                Event::Limit { limit: Limit::Memory, is_polled }
            }
            Incident::StrayDecision => Event::Decided(None),
            Incident::FrontDies if self.is_awaited => return None,
            Incident::FrontDies => {
                self.is_front_alive = false;
                self.decision = None;
                self.fuse.is_disarmed |= !self.story.job.has_own_guard;
                if !self.is_front_told {
                    self.judge.job_must_end(
                        now,
                        if role == FrontRole::Service { Cause::Crash } else { Cause::Owner },
                        None,
                    );
                }
                Event::FrontGone
            }
            Incident::GuardDies if self.fuse.is_disarmed || !self.story.job.has_own_guard => return None,
            Incident::GuardDies => {
                self.fuse.is_disarmed = true;
                self.judge.job_must_end(now, Cause::Crash, None);
                Event::GuardGone
            }
            Incident::LeaderIsStopped | Incident::LeaderIsContinued | Incident::LeaderIsKilled => {
                let leader = self.the(Kind::Leader)?;
                match incident {
                    Incident::LeaderIsKilled => self.model.kill(leader),
                    _ => self.model.set_stopped(leader, matches!(incident, Incident::LeaderIsStopped)),
                }
                return None;
            }
            Incident::MemberIsKilled(which) => {
                let is_plain =
                    |process: &Process| process.kind == Kind::Member && process.nature != Nature::NestedKeeper;
                let members: Vec<Id> = self.model.living().filter(|(_, it)| is_plain(it)).map(|(id, _)| id).collect();
                if !members.is_empty() {
                    self.model.kill(*which.get(&members));
                }
                return None;
            }
            Incident::OutsiderEnters { in_cgroup, nature } => {
                if self.keeper.awaits_empty() && self.story.job.spare.is_empty() {
                    self.model.add(Kind::Outsider { in_cgroup }, nature);
                }
                return None;
            }
        };
        Some(event)
    }
}
