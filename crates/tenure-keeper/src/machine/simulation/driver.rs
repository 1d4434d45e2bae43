//! The keeper's loop, run on the simulated kernel. The guard is told each event first, and takes over when the keeper
//! is killed.

use tenure_os::children::Change;
use tenure_proto::{Cause, Code, Error, Exit, Leader, Moment};

use super::kernel::{Kind, ms};
use super::story::Incident;
use super::world::World;
use crate::ladder::{Rung, Who};
use crate::machine::{Action, Attention, Event, Fact, Update, Walk};
use crate::round::Census;

const MOST_TURNS: usize = 20_000;

impl World<'_> {
    pub fn run(&mut self) {
        if let Some(spawned) = self.perform(Action::Spawn) {
            self.handle(spawned);
        }
        for _ in 0..MOST_TURNS {
            if self.fuse.has_blown {
                self.take_over();
            }
            if self.has_exited {
                let front_waits = self.is_front_alive && !self.is_front_told;
                return self.judge.keeper_exits(&self.model, self.is_awaited, front_waits);
            }
            if self.keeper.attention() == Attention::Everything {
                self.publish();
            }
            match self.next_wake() {
                Some(time) if self.judge.faults.is_empty() => self.model.advance_to(time),
                // A drain lasts as long as the spared processes do.
                None if self.keeper.attention() == Attention::Output => return,
                None => return self.judge.require(false, "bounded: the keeper sleeps for ever"),
                Some(_) => return,
            }
            self.judge.mind_clock(self.model.now);
            self.turn();
        }
        self.judge.require(false, "bounded: the keeper spins");
    }

    fn next_wake(&self) -> Option<Moment> {
        let incident = self.incidents.iter().map(|(at, _)| *at).min();
        let times = match self.keeper.attention() {
            Attention::Everything => [
                incident,
                self.executed_at,
                self.flushed_at.filter(|_| self.keeper.awaits_flush()),
                self.decision.as_ref().map(|(at, _)| *at).into_iter().chain(self.chooses_at).min(),
                self.model.has_news().then_some(self.model.now),
            ],
            Attention::Guard => [self.guarded_at, self.guard_dies_at(), None, None, None],
            Attention::Children => [self.model.has_news().then_some(self.model.now), None, None, None, None],
            Attention::Output | Attention::Nothing => [incident, None, None, None, None],
        };
        let timer = self.keeper.next_timer(self.model.now).map(|(at, _)| at);
        times.into_iter().chain([timer, self.model.next_move()]).flatten().min()
    }

    fn guard_dies_at(&self) -> Option<Moment> {
        self.incidents.iter().filter(|(_, incident)| matches!(incident, Incident::GuardDies)).map(|(at, _)| *at).min()
    }

    fn turn(&mut self) {
        let now = self.model.now;
        match self.keeper.attention() {
            Attention::Everything => {
                self.mind_launch(now);
                while let Some(incident) = self.is_listening().then(|| self.take_incident()).flatten() {
                    if let Some(event) = self.suffer(incident) {
                        self.offer(event);
                    }
                }
                if let Some((_, decided)) = self.decision.take_if(|(at, _)| *at <= now) {
                    self.offer(decided);
                }
                if self.chooses_at.take_if(|at| *at <= now).is_some() && self.keeper.is_vacant() && self.is_listening()
                {
                    let succession = self.choose_successors();
                    self.handle(Event::Succeeded(succession));
                }
                self.reap();
                self.look_for_end();
            }
            Attention::Guard if self.guard_dies_at().is_some_and(|at| at <= now) => {
                self.fuse.is_disarmed = true;
                self.handle(Event::GuardGone);
            }
            Attention::Guard if self.guarded_at.is_some_and(|at| at <= now) => self.handle(Event::Guarded),
            Attention::Children => {
                while self.model.reap().is_some() {}
                if self.model.keepers_children().is_empty() {
                    self.handle(Event::Empty);
                }
            }
            Attention::Output => match self.take_incident() {
                Some(Incident::Stop { cause: Cause::Signal, .. }) => {
                    self.handle(Event::Stop { cause: Cause::Signal, grace: None })
                }
                Some(Incident::MemberIsKilled(_)) => self.handle(Event::Writers { are_left: false }),
                _ => {}
            },
            Attention::Guard | Attention::Nothing => {}
        }
        self.mind_timers();
        if self.keeper.awaits_flush()
            && (!self.is_front_alive || self.flushed_at.is_some_and(|at| at <= self.model.now))
        {
            self.offer(Event::Flushed { truncated: false });
        }
    }

    fn mind_timers(&mut self) {
        let now = self.model.now;
        let Some((_, event)) = self.keeper.next_timer(now).filter(|(at, _)| *at <= now && !self.has_exited) else {
            return;
        };
        if event == Event::TimedOut && [self.timeout_at, self.pause_ends_at].into_iter().flatten().any(|at| at <= now) {
            self.judge.job_must_end(now, Cause::Timeout, None);
        }
        self.handle(event);
    }

    fn take_incident(&mut self) -> Option<Incident> {
        let due = self.incidents.iter().position(|(at, _)| *at <= self.model.now)?;
        Some(self.incidents.remove(due).1)
    }

    fn is_listening(&self) -> bool {
        self.keeper.attention() == Attention::Everything && !self.has_exited && !self.fuse.has_blown
    }

    fn offer(&mut self, event: Event) {
        if self.is_listening() {
            self.handle(event);
        }
    }

    fn handle(&mut self, event: Event) {
        let mut next = Some(event);
        while let Some(event) = next.take().filter(|event| self.fuse.pass((self.state(), event.into()))) {
            let (now, before) = (self.model.now, self.state());
            (self.witness)(&self.keeper, &event);
            if let (Event::Spawned(Ok(_)), Some(leader)) = (&event, self.gated) {
                self.judge.leader_is_known(leader);
            }
            self.guard.replay(Update::Event(now, event.clone()));
            let Some(actions) = self.keeper.step(now, event.clone()) else {
                return self.judge.require(false, &format!("table: {event:?} is said to be impossible in {before}"));
            };
            let state = self.state();
            if before != state && self.lingers_to_keep() {
                self.timeout_at = self.timeout_at.map(|at| at + ms(self.story.job.linger));
            }
            let entered = self.cued.extract_if(.., |(cue, ..)| *cue == state);
            self.incidents.extend(entered.map(|(_, after, incident)| (now + ms(after), incident)));
            for action in actions {
                self.judge.require(next.is_none(), "table: an action follows one that has a result");
                if self.fuse.pass((state, (&action).into())) {
                    next = self.perform(action);
                }
            }
            if matches!(next, Some(Event::Walked(Walk { rung: Rung::Overdue, .. }))) && !self.fuse.has_blown {
                self.reap();
                next = if self.is_empty() { Some(Event::Empty) } else { next };
            }
        }
    }

    fn take_over(&mut self) {
        let (keeper, guard) = (&self.keeper, &self.guard);
        let is_same =
            keeper.state == guard.state && keeper.cx.job == guard.cx.job && keeper.cx.current == guard.cx.current;
        self.judge.require(is_same, "guard: its machine is not the keeper's");
        self.fuse.has_blown = false;
        self.fuse.is_disarmed = true;
        self.keeper = self.guard.clone();
        self.has_exited = false;
        self.executed_at = None;
        self.census = Census::default();
        self.is_awaited = !self.story.job.has_own_guard;
        self.drop_gate();
        if let Some(hook) = self.the(Kind::Hook) {
            self.model.plan_exit(hook, 1000, Exit::code(125));
        }
        if !self.is_front_alive || (self.is_front_told && !self.is_awaited) {
            self.incidents.push((self.model.now, Incident::FrontDies));
        }
        self.judge.keeper_was_killed(self.model.now);
        let children: Vec<Who> = self.model.keepers_children().into_iter().map(|id| self.model.who(id)).collect();
        let has_leader = self.keeper.live_leader().is_some_and(|leader| children.contains(&leader));
        let has_hook = children.iter().any(|child| Some(child.pid) == self.keeper.hook());
        self.handle(Event::TookOver { has_leader, has_hook, is_awaited: self.is_awaited });
    }

    fn mind_launch(&mut self, by: Moment) {
        if self.executed_at.take_if(|at| *at <= by).is_some() {
            let fails = self.story.surroundings.exec_fails;
            self.offer(Event::Executed(if fails {
                Err(Error::new(Code::NotFound, "no such program"))
            } else {
                Ok(())
            }));
        }
    }

    fn reap(&mut self) {
        while let Some((pid, change)) = self.is_listening().then(|| self.model.reap()).flatten() {
            let is_leader = self.keeper.live_leader().is_some_and(|leader| leader.pid == pid);
            match change {
                Change::Exited(exit)
                    if self.keeper.leaders().count() > 1 && self.keeper.leaders().any(|it| it == pid) =>
                {
                    self.note(Fact::SuccessorExited(Leader { pid, exit }));
                }
                Change::Exited(exit) if is_leader => {
                    self.mind_launch(Moment(std::time::Duration::MAX));
                    self.judge.leader_exited(&self.model, self.is_front_alive);
                    self.offer(Event::LeaderExited(exit));
                }
                Change::Exited(exit) if self.keeper.hook() == Some(pid) => self.offer(Event::HookExited(exit)),
                Change::Exited(_) => self.note(Fact::MembersChanged),
                Change::Stopped(signal) if is_leader => self.offer(Event::LeaderStopped(signal)),
                Change::Continued if is_leader => self.offer(Event::LeaderContinued),
                Change::Stopped(_) | Change::Continued => {}
            }
        }
    }

    fn is_empty(&self) -> bool {
        self.model.keepers_children().is_empty() && self.outsiders(true).is_empty() && self.outsiders(false).is_empty()
    }

    fn look_for_end(&mut self) {
        if !self.keeper.awaits_empty() || !self.model.keepers_children().is_empty() {
            return;
        }
        if self.is_empty() {
            return self.offer(Event::Empty);
        }
        let in_cgroup = !self.outsiders(true).is_empty();
        self.judge.generation_may_end(self.model.now, Cause::Exit, in_cgroup.then_some(ms(0)));
        self.offer(Event::OnlyOutsiders { in_cgroup });
    }
}
