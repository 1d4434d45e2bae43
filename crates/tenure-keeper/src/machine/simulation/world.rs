//! A simulated job and its surroundings, and what each of the state machine's actions does to them.

use std::cell::RefCell;

use tenure_proto::record::Header;
use tenure_proto::{Cause, Code, Error, Exit, Leftovers, Moment, Outcome, Policy, Report, Signal, Span};

use super::fuse::Fuse;
use super::judge::{Judge, KILL_WAIT};
use super::kernel::{HOME_SESSION, Id, Kind, Model, ms};
use super::story::{Cue, HookNature, Incident, Nature, Story};
use super::walk::InRound;
use crate::ladder::{Ladder, Rung};
use crate::machine::{
    Action, Event, Fact, Found, FrontRole, Machine, Milestone, NewHook, NewLeader, Settings, Update, Walk,
};
use crate::messages::{Message, Shared};
use crate::round::{Census, round, sighting};

/// A job that is still there then is stopped.
const LAST_STOP: u64 = 8000;

/// Is shown each event, before the machine takes it.
pub type Witness<'a> = &'a mut dyn FnMut(&Machine, &Event);

pub struct World<'a> {
    pub story: &'a Story,
    pub header: &'a Header,
    pub witness: Witness<'a>,
    pub model: Model<'a>,
    pub judge: Judge<'a>,
    pub fuse: Fuse,
    pub keeper: Machine,
    pub guard: Machine,
    /// Incidents that wait for a state, and those that have their time.
    pub cued: Vec<(&'static str, u64, Incident)>,
    pub incidents: Vec<(Moment, Incident)>,
    /// What the front, the guard and the leader's verdict will bring.
    pub guarded_at: Option<Moment>,
    pub executed_at: Option<Moment>,
    pub flushed_at: Option<Moment>,
    pub decision: Option<(Moment, Event)>,
    /// When the service process names successors, and how often it has.
    pub chooses_at: Option<Moment>,
    pub choices: usize,
    /// When `--timeout` and a pause run out, by the manual.
    pub timeout_at: Option<Moment>,
    pub pause_ends_at: Option<Moment>,
    pub spawns: u32,
    pub gated: Option<Id>,
    pub census: Census,
    pub is_front_alive: bool,
    pub is_front_told: bool,
    pub is_awaited: bool,
    pub has_exited: bool,
    pub tickets: u32,
}

impl<'a> World<'a> {
    pub fn new(story: &'a Story, header: &'a Header, takeover: Option<usize>, witness: Witness<'a>) -> Self {
        let job = &story.job;
        let policy = Policy {
            grace: Span(ms(job.grace)),
            leader_grace: job.leader_grace.map(|span| Span(ms(span))),
            kill_wait: Span(KILL_WAIT),
            stop_signal: job.stop_signal,
            passes_stop_signal: true,
            spare: job.spare.clone(),
            spares_named: false,
        };
        let settings = Settings {
            role: job.role,
            leftovers: job.leftovers,
            linger: ms(job.linger),
            grace: ms(job.grace),
            hook_timeout: job.hook_timeout.map(ms),
            has_ready_check: job.has_checks,
            allows_successor: job.has_checks && job.leftovers != Leftovers::Keep,
            has_restart_policy: job.role == FrontRole::Service && !story.surroundings.restarts.is_empty(),
            health_interval: job.has_checks.then_some(ms(1000)),
            front_idle_timeout: job.has_idle_timeout.then_some(ms(1000)),
        };
        let timeout_at = job.timeout.map(|timeout| Moment(ms(timeout)));
        let keeper = Machine::new(settings, Ladder::new(&policy, Some(HOME_SESSION)), timeout_at, false);
        let mut world = Self {
            story,
            header,
            witness,
            model: Model::new(story),
            judge: Judge::new(story),
            fuse: Fuse { burns_at: takeover, ..Fuse::default() },
            guard: keeper.clone(),
            keeper,
            cued: Vec::new(),
            incidents: vec![(Moment(ms(LAST_STOP)), Incident::Stop { cause: Cause::Stop, grace: None })],
            guarded_at: story.surroundings.guard_delay.map(|delay| Moment(ms(delay))),
            executed_at: None,
            flushed_at: None,
            decision: None,
            chooses_at: None,
            choices: 0,
            timeout_at,
            pause_ends_at: None,
            spawns: 0,
            gated: None,
            census: Census::default(),
            is_front_alive: true,
            is_front_told: false,
            is_awaited: false,
            has_exited: false,
            tickets: 0,
        };
        for &(cue, incident) in &story.incidents {
            match cue {
                Cue::At(time) => world.incidents.push((Moment(ms(time)), incident)),
                Cue::In(state, after) => world.cued.push((state, after, incident)),
            }
        }
        world
    }

    pub fn state(&self) -> &'static str {
        (&self.keeper.state).into()
    }

    pub fn note(&mut self, fact: Fact) {
        if self.fuse.pass((self.state(), "Fact")) {
            self.guard.replay(Update::Fact(fact.clone()));
            self.keeper.note(fact);
        }
    }

    pub fn drop_gate(&mut self) {
        if let Some(leader) = self.gated.take() {
            self.model.plan_exit(leader, self.story.surroundings.exec_delay, Exit::code(125));
        }
    }

    fn answer(&mut self, ticket: u32) {
        self.judge.open_tickets.retain(|&open| open != ticket);
    }

    pub fn the(&self, kind: Kind) -> Option<Id> {
        self.model.living().find(|(_, process)| process.kind == kind).map(|(id, _)| id)
    }

    pub fn outsiders(&self, in_cgroup: bool) -> Vec<Id> {
        self.model.living().filter(|(_, it)| it.kind == Kind::Outsider { in_cgroup }).map(|(id, _)| id).collect()
    }

    /// No timeout runs meanwhile.
    pub fn lingers_to_keep(&self) -> bool {
        self.state() == "Lingering" && self.story.job.leftovers == Leftovers::Keep
    }

    pub fn publish(&mut self) {
        let status = self.keeper.status();
        if self.state() == "Kept" {
            self.timeout_at = None;
        }
        self.judge.published(&self.model, &status);
    }

    pub fn perform(&mut self, action: Action) -> Option<Event> {
        let (surroundings, now) = (&self.story.surroundings, self.model.now);
        match action {
            Action::Spawn => return Some(Event::Spawned(self.spawn())),
            Action::OpenGate => {
                let leader = self.gated.take()?;
                self.judge.gate_opens();
                self.executed_at = Some(now + ms(surroundings.exec_delay));
                if surroundings.exec_fails {
                    self.model.plan_exit(leader, surroundings.exec_delay, Exit::code(127));
                } else {
                    self.model.execute(leader, 0, surroundings.exec_delay);
                }
            }
            Action::Abandon(_) => {
                self.drop_gate();
                self.judge.answered();
            }
            Action::Publish => self.publish(),
            Action::Answer { ticket, .. } | Action::Signal { ticket, .. } => self.answer(ticket),
            Action::Tell(Message::Over { was_asked, .. }) => {
                let delay = surroundings.restarts.get(self.spawns as usize - 1).filter(|_| !was_asked);
                let answer = |after| (now + ms(after), Event::Decided(delay.copied().map(ms)));
                self.decision = surroundings.decision_delay.map(answer);
                // Only an answer in good time binds the keeper.
                let is_overridden = self.story.incidents.iter().any(|(_, it)| matches!(it, Incident::StrayDecision));
                let is_prompt = surroundings.decision_delay.is_some_and(|after| after < 200) && !is_overridden;
                if delay.is_some() {
                    self.judge.restart_is_allowed(is_prompt);
                }
            }
            Action::Tell(Message::Vacant) => self.chooses_at = surroundings.decision_delay.map(|after| now + ms(after)),
            Action::Emit(Milestone::Exited(_)) => self.judge.exit_is_announced(),
            Action::Round(rung) => return Some(Event::Walked(self.round(rung))),
            Action::LookForSpared => {
                let found = if self.has_only_spared() { Found::OnlySpared } else { Found::Members };
                return Some(Event::Walked(Walk { rung: Rung::Idle, began: now, found }));
            }
            Action::Freeze { ticket, .. } => {
                let running = self.model.living().filter(|(_, it)| it.is_in_job() && !it.is_stopped);
                for id in running.map(|(id, _)| id).collect::<Vec<_>>() {
                    self.model.set_stopped(id, true);
                    self.model.processes[id].is_frozen = true;
                }
                self.answer(ticket);
            }
            Action::Thaw { ticket } => {
                let frozen: Vec<Id> = self.model.living().filter(|(_, it)| it.is_frozen).map(|(id, _)| id).collect();
                frozen.into_iter().for_each(|id| self.model.set_stopped(id, false));
                self.pause_ends_at = None;
                self.note(Fact::Thawed);
                self.answer(ticket?);
            }
            Action::Flush => self.flushed_at = surroundings.flush_delay.map(|delay| now + ms(delay)),
            Action::Measure(outcome) => return Some(Event::Measured(Box::new(self.measure(outcome)))),
            Action::Deliver => {
                let report = self.keeper.report().cloned().unwrap_or_else(|| self.measure(Outcome::Kept));
                self.judge.delivered(&self.model, &report);
                return Some(Event::Delivered { complaints: Vec::new() });
            }
            Action::StartHook { timeout, .. } => return Some(Event::HookStarted(self.start_hook(timeout.is_zero()))),
            Action::SignalHook { front, signal } => {
                let hook = self.model.find(front)?;
                self.judge
                    .require(self.model.processes[hook].kind == Kind::Hook, "exact: a stranger got the hook's signal");
                self.model.plan_exit(hook, if signal == Signal::KILL { 0 } else { 500 }, Exit::code(1));
            }
            Action::Close(Shared::Fifo) => self.judge.answered(),
            Action::CloseRecord => {
                self.publish();
                self.judge.answered();
            }
            Action::Release(_) => self.is_front_told = true,
            Action::LookForWriters => return Some(Event::Writers { are_left: surroundings.spared_hold_pipes }),
            Action::BecomeDrain => {
                self.fuse.is_disarmed = true;
                self.judge.keeper_exits(&self.model, false, self.is_front_alive && !self.is_front_told);
            }
            Action::Exit => self.has_exited = true,
            Action::Emit(_)
            | Action::Tell(_)
            | Action::ContinueFront
            | Action::ContinueGuard
            | Action::Forward { .. } => {}
            Action::StopIdleTimer | Action::FlushToLog | Action::Close(_) => {}
        }
        None
    }

    fn spawn(&mut self) -> Result<NewLeader, Error> {
        self.judge.leader_is_made(&self.model);
        self.spawns += 1;
        if self.story.surroundings.failing_spawn == Some(self.spawns) {
            self.judge.job_must_end(self.model.now, Cause::Crash, None);
            return Err(Error::new(Code::System, "cannot fork"));
        }
        let leader = self.model.add(Kind::Leader, Nature::Deaf);
        self.gated = Some(leader);
        self.census = Census::default();
        Ok(NewLeader { who: self.model.who(leader), is_guarded: self.spawns > 1 || !self.story.job.has_own_guard })
    }

    fn start_hook(&mut self, is_unlimited: bool) -> Result<NewHook, Error> {
        self.judge.hook_starts();
        let exit = match self.story.surroundings.hook {
            HookNature::CannotStart => return Err(Error::new(Code::System, "cannot fork")),
            HookNature::Exits { after, code } => Some((after, code)),
            // With no limit, the user has asked for that wait.
            HookNature::Hangs => is_unlimited.then_some((0, 1)),
        };
        let hook = self.model.add(Kind::Hook, Nature::Deaf);
        if let Some((after, code)) = exit {
            self.model.plan_exit(hook, after, Exit::code(code));
        }
        Ok(NewHook { front: self.model.processes[hook].pid, log: None })
    }

    fn measure(&self, outcome: Outcome) -> Report {
        let mut report = Report::new(self.header, Cause::Exit);
        self.keeper.describe(&mut report);
        report.outcome = outcome;
        self.census.describe(self.keeper.ladder(), &mut report);
        report
    }

    fn has_only_spared(&self) -> bool {
        let (ladder, children) = (self.keeper.ladder(), self.model.keepers_children());
        let is_spared = |&id: &Id| {
            self.model.processes[id].exit.is_none()
                && ladder.spares(&sighting(self.model.who(id), &self.model.stat(id), false))
        };
        !children.is_empty() && children.iter().all(is_spared)
    }

    fn round(&mut self, rung: Rung) -> Walk {
        let (began, state) = (self.model.now, self.state());
        let roots = match rung {
            Rung::Leader => self.keeper.ladder().leaders().to_vec(),
            _ => self
                .model
                .keepers_children()
                .into_iter()
                .chain(self.outsiders(false))
                .map(|id| self.model.processes[id].pid)
                .collect(),
        };
        let fuse = RefCell::new(&mut self.fuse);
        let mut kernel = InRound { model: &mut self.model, judge: &mut self.judge, fuse: &fuse, state };
        self.census = round(self.keeper.ladder_mut(), &mut kernel, roots, |step| {
            if fuse.borrow_mut().pass((state, "Announce")) {
                self.guard.replay(Update::Fact(Fact::Stepped(step.clone())));
            }
        });
        if rung >= Rung::Kill && !self.fuse.has_blown {
            self.outsiders(true).into_iter().for_each(|id| self.model.kill(id));
        }
        let found = Found::after_round(rung, !self.census.alive.is_empty(), || self.has_only_spared());
        Walk { rung, began, found }
    }
}
