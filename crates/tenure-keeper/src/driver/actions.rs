//! Carrying out the actions that the state machine returns.

use std::time::Duration;

use tenure_os::capabilities::{PROVES_EMPTY, SIGNALS_REACH_ANY_LEADER};
use tenure_os::{Process, children, mark, me, now, random, self_continue};
use tenure_proto::{Cause, Code, Context, Leader, Moment, Outcome, Pid, Reason, Report, Result, Signal, Usage};

use super::hook::{self, RunFront};
use super::leader::Launcher;
use super::members::{self, Freezer};
use super::record::Publisher;
use super::sampler::Sampler;
use super::server;
use super::uplinks::Uplinks;
use crate::ending::Ending;
use crate::ground::Live;
use crate::identify::who_has;
use crate::job::Job;
use crate::ladder::{self, Rung};
use crate::machine::{Action, Event, Fact, Found, Milestone, NewLeader, Update, Walk};
use crate::messages::{Message, Shared};
use crate::mode::Mode;
use crate::owners::OwnerWatch;
use crate::role;
use crate::round::{Census, round};
use crate::tree::Tree;

/// Short jobs are over before it is worth giving memory back.
const TRIM_AFTER: Duration = Duration::from_millis(50);

/// The keeper's hold on the world. What it knows of the job's life is all in `job.machine`.
pub struct Driver {
    pub job: Box<Job>,
    pub above: Uplinks,
    pub tree: Tree,
    pub owners: OwnerWatch,
    pub launcher: Launcher,
    pub record: Publisher,
    pub sampler: Sampler,
    /// Signals that came before there was a leader to get them. `None` once the first gate is open.
    pub early: Option<Vec<Signal>>,
    /// The flush that the front has yet to answer.
    pub front_flush: Option<u32>,
    /// Whether the last wait gave `ECHILD`.
    pub is_childless: bool,
    /// What the front was told.
    pub ending: Option<Ending>,
    pub has_exited: bool,
    /// The caller's process group.
    pub group: Pid,
    pub trim_at: Option<Moment>,
    pub continue_timer: self_continue::Timer,
    /// Children that were reaped while a successor was being chosen.
    pub recent_exits: Vec<Leader>,
    freezer: Freezer,
    /// Who was there in the last round.
    census: Census,
    run_front: RunFront,
}

impl Driver {
    pub fn new(job: Box<Job>, above: Uplinks, run_front: RunFront) -> Self {
        Self {
            tree: Tree::new(job.mode == Mode::Init, job.header.mark, job.machine.roots()),
            job,
            above,
            owners: OwnerWatch::default(),
            launcher: Launcher::default(),
            record: Publisher::default(),
            sampler: Sampler::default(),
            early: None,
            front_flush: None,
            is_childless: false,
            ending: None,
            has_exited: false,
            group: me::group(),
            trim_at: None,
            continue_timer: self_continue::Timer::default(),
            recent_exits: Vec::new(),
            freezer: Freezer::default(),
            census: Census::default(),
            run_front,
        }
    }

    pub fn note(&mut self, fact: Fact) {
        self.above.replicate(&Update::Fact(fact.clone()));
        self.job.machine.note(fact);
    }

    /// Gives the action's result, if it has one.
    pub fn perform(&mut self, action: Action) -> Option<Event> {
        match action {
            Action::Spawn => return Some(Event::Spawned(self.spawn())),
            Action::OpenGate => return self.open_gate(),
            Action::Abandon(error) => {
                self.launcher.forget_command();
                self.job.abandon(&error);
            }
            Action::Publish => self.publish(),
            Action::Answer { ticket, result } => self.answer(ticket, result),
            Action::Emit(milestone) => self.emit(milestone),
            Action::Tell(message) => self.above.tell(message),
            Action::ContinueFront => self.above.front.as_mut()?.continue_reader(),
            Action::ContinueGuard => self.above.guard.as_mut()?.continue_reader(),

            Action::Round(rung) => return Some(Event::Walked(self.round(rung))),
            Action::LookForSpared => {
                let began = now();
                let found = if self.has_only_spared() { Found::OnlySpared } else { Found::Members };
                return Some(Event::Walked(Walk { rung: Rung::Idle, began, found }));
            }
            Action::Forward { signal, to_group } => return self.forward(signal, to_group),
            Action::Signal { ticket, signal, members: true } => {
                let sent = members::signal_all(&mut self.tree, signal);
                self.answer(ticket, sent);
            }
            Action::Signal { ticket, signal, members: false } => {
                let sent = server::signal(&mut self.tree, self.job.machine.ladder().leaders(), &self.job.spec, signal);
                self.answer(ticket, sent);
            }
            Action::Freeze { ticket, is_first_pass } => {
                let frozen = self.freezer.freeze(&mut self.tree, self.job.limits.cgroup.as_ref(), is_first_pass);
                self.answer(ticket, frozen);
            }
            Action::Thaw { ticket } => {
                let thawed = self.freezer.thaw(&mut self.tree, self.job.limits.cgroup.as_ref());
                self.note(Fact::Thawed);
                self.job.relay.idle.reset();
                self.answer(ticket?, thawed);
            }
            Action::StopIdleTimer => self.job.relay.idle.stop(),

            Action::FlushToLog => self.job.relay.flush_to_log(),
            Action::Flush => self.begin_flush(),
            Action::Measure(outcome) => {
                self.launcher.forget_command();
                std::mem::take(&mut self.job.seating).withdraw();
                return Some(Event::Measured(Box::new(self.measure(outcome))));
            }
            Action::Deliver => return Some(Event::Delivered { complaints: self.deliver() }),
            Action::StartHook { timeout, grace } => {
                return Some(Event::HookStarted(hook::start(&self.job, self.run_front, timeout, grace)));
            }
            Action::SignalHook { front, signal } => drop(Process::child(front)?.send(signal)),
            Action::Close(shared) => self.close(shared),
            Action::Release(ending) => {
                self.owners.forget_caller();
                self.job.seating.withdraw();
                self.above.tell(Message::Return(ending.clone()));
                self.ending = Some(ending);
            }
            Action::LookForWriters => return Some(Event::Writers { are_left: self.job.relay.has_writers() }),
            Action::BecomeDrain => self.become_drain(),
            Action::CloseRecord => self.record.close(&mut self.job),
            Action::Exit => self.has_exited = true,
        }
        None
    }

    fn spawn(&mut self) -> Result<NewLeader> {
        let is_first = self.early.is_some();
        if is_first {
            self.become_keeper()?;
        } else {
            self.job.limits.renew()?;
        }
        let leave_session = || me::leave_session().system("cannot leave the caller's session");
        if is_first && self.job.seating.is_led_by_keeper() {
            leave_session()?;
        }
        self.job.seating.take_terminal().system("cannot take the terminal")?;
        let who = who_has(self.launcher.spawn(&self.job.limits)?);
        if is_first && self.job.mode != Mode::Init && !self.job.seating.is_led_by_keeper() {
            leave_session()?;
        }
        self.job.seating.seat(who.pid).system("cannot give the command its process group and terminal")?;
        self.is_childless = false;
        self.census = Census::default();
        self.sampler = Sampler::default();
        self.tree.track();
        Ok(NewLeader { who, is_guarded: !is_first || self.above.guard.is_none() })
    }

    fn become_keeper(&mut self) -> Result<()> {
        let is_init = self.job.mode == Mode::Init;
        let identity = if is_init { me::identity() } else { me::rename(role::KEEPER) };
        self.record.keeper = Some(identity.system("cannot start the keeper")?);
        if !is_init {
            become_subreaper()?;
        }
        if self.job.mode.is_detached() {
            self.job.release_inherited(false);
        }
        if !self.job.relay.is_on_standby() {
            self.job.take_over_output();
        }
        Ok(())
    }

    fn open_gate(&mut self) -> Option<Event> {
        self.job.relay.idle.start();
        self.trim_at = Some(now() + TRIM_AFTER);
        let Some(mut early) = self.early.take() else {
            self.launcher.open_gate();
            return None;
        };
        // The leader has all signals blocked, so one that it has had too is not doubled.
        early.extend(crate::signals::take_early(&self.job.signals));
        for &signal in early.iter().filter(|&&signal| signal != Signal::TERM) {
            let _ = members::signal_leader(self.job.machine.live_leader(), signal);
        }
        let is_init = self.job.mode == Mode::Init;
        if !is_init {
            self_continue::when_parent_dies(&self.job.signals);
        }
        self.launcher.open_gate();

        // From here on, the command is starting meanwhile.
        self.tree.reserve();
        if !self.job.mode.is_background() {
            self.launcher.forget_command();
        }
        if !is_init {
            me::leave_directory();
        }
        self.job.release_inherited(is_init);
        // On Windows a leader at its gate cannot be asked.
        let must_stop = early.iter().any(|&signal| signal == Signal::TERM || !SIGNALS_REACH_ANY_LEADER);
        must_stop.then_some(Event::Stop { cause: Cause::Signal, grace: None })
    }

    pub fn publish(&mut self) {
        // Only a new root is news: one that has exited misleads nobody.
        let roots = self.tree.tracked_roots();
        if roots.iter().any(|root| !self.job.machine.roots().contains(root)) {
            self.note(Fact::Rooted(roots));
        }
        self.record.publish(&mut self.job);
    }

    pub fn answer(&mut self, ticket: u32, result: Result<()>) {
        self.record.answer(&mut self.job, ticket, result);
    }

    fn emit(&mut self, milestone: Milestone) {
        use tenure_proto::Event as Public;
        let job = self.job.header.job.clone();
        self.job.reports.emit(match milestone {
            Milestone::Started(pid) => Public::Started { job, pid },
            Milestone::Failed(error) => Public::Failed { error },
            Milestone::Exited(leader) => Public::Exited { job, leader },
        });
    }

    fn forward(&mut self, signal: Signal, to_group: bool) -> Option<Event> {
        let leader = self.job.machine.live_leader();
        let group = leader.and_then(|leader| Process::child(leader.pid)?.group());
        let is_owed = !to_group || group != Some(self.group);
        // On Windows not every leader can be asked, and Ctrl-C must not be lost on one.
        let is_lost = is_owed && members::signal_leader(leader, signal).is_err() && !SIGNALS_REACH_ANY_LEADER;
        is_lost.then_some(Event::Stop { cause: Cause::Signal, grace: None })
    }

    fn round(&mut self, rung: Rung) -> Walk {
        let began = now();
        let leaders = self.job.machine.ladder().leaders();
        let roots = if rung == Rung::Leader { self.tree.only(leaders) } else { self.tree.roots() };
        // Our own mark is the enclosing job's.
        let marks = self.job.header.mark.map(|ours| (ours, mark::own()));
        let named = self.job.named_jobs();
        let (ladder, cgroup) = (self.job.machine.ladder_mut(), self.job.limits.cgroup.as_ref());
        let mut kills = Vec::new();
        self.census = round(ladder, &mut Live { ground: &mut self.tree, marks, named }, roots, |step| {
            self.above.replicate(&Update::Fact(Fact::Stepped(step.clone())));
            kills.extend((cgroup.is_some() && step.action == ladder::Action::Kill).then(|| step.clone()));
        });
        // Not by the clock: a round that ran past the deadline has not yet named those whom KILL will end.
        if rung >= Rung::Kill {
            // The cgroup's KILL reaches those that the round could not.
            if cgroup.is_some_and(|cgroup| !ladder.is_waiting_for_nested(now()) && cgroup.kill().is_ok()) {
                kills.iter().for_each(|step| ladder.delivered(step));
            }
            self.tree.kill_all();
        }
        let found = Found::after_round(rung, !self.census.alive.is_empty(), || self.has_only_spared());
        Walk { rung, began, found }
    }

    fn has_only_spared(&mut self) -> bool {
        let ladder = self.job.machine.ladder();
        ladder.may_spare() && self.tree.has_only_spared(ladder, &self.job.named_jobs(), &mut self.census.spared_jobs)
    }

    fn begin_flush(&mut self) {
        // A successor does not know which numbers have been used.
        self.front_flush = self.job.front_must_flush().then(|| random() as u32);
        if let Some(serial) = self.front_flush {
            self.above.tell(Message::Flush { serial });
        }
        self.job.relay.begin_flush();
    }

    fn measure(&self, outcome: Outcome) -> Report {
        let job = &self.job;
        let mut report = Report::new(&job.header, Cause::Exit);
        job.machine.describe(&mut report);
        if job.recorder.is_none() {
            report.name = None;
            report.workspace = None;
        }
        report.outcome = outcome;
        report.reason = (outcome == Outcome::Unverified).then_some(Reason::Unproved);
        report.truncated = job.relay.truncated;
        report.usage = Usage { wall_ms: job.began.until(now()).as_millis() as u64, ..children::usage() };
        self.census.describe(job.machine.ladder(), &mut report);
        report.containment = crate::limits::containment(&job.header);
        if !PROVES_EMPTY && report.is_clean() {
            report.outcome = Outcome::Unverified;
            report.reason = Some(Reason::Tracked);
        }
        report.enforce = job.spec.enforcement();
        if let Some(cgroup) = &job.limits.cgroup {
            cgroup.measure(&mut report.usage);
        }
        report
    }

    /// Returns what went wrong.
    fn deliver(&mut self) -> Vec<String> {
        if self.job.reports.is_empty() {
            return Vec::new();
        }
        let report = self.job.machine.report().cloned().unwrap_or_else(|| self.measure(Outcome::Kept));
        self.job.reports.deliver(&report)
    }

    pub fn close(&mut self, shared: Shared) {
        if shared != Shared::Reports || !self.job.reports.is_empty() {
            self.job.close(shared);
            self.above.close(shared);
        }
    }

    fn become_drain(&mut self) {
        let _ = me::rename(role::DRAIN);
        match (me::fork(), &mut self.above.front) {
            (Ok(Some(_)), _) => return self.has_exited = true,
            // The front was counting on our exit to wake it.
            (Err(_), Some(front)) => front.continue_reader(),
            (Ok(None) | Err(_), _) => {}
        }
        self.above = Uplinks::default();
        self.owners = OwnerWatch::default();
        // A drain has no caller to return to.
        self.ending = None;
        self.job.take_over_output();
        self.job.relay.idle.stop();
    }
}

pub fn become_subreaper() -> Result<()> {
    me::become_subreaper()
        .context(Code::Unsupported, || "cannot hold a job without being a subreaper (see `tenure doctor`)".to_owned())
}
