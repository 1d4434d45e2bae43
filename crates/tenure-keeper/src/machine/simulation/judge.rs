//! Checks the chaos test's four rules: no member is left, no other process is signalled, the time is bounded, and the
//! report is true. The facts come from the simulated kernel, never from the state machine under test.

use std::time::Duration;

use tenure_proto::record::{State, Status};
use tenure_proto::{Cause, Leftovers, Moment, Outcome, Report, Signal, Spare};

use super::kernel::{HOME_SESSION, Id, Kind, Model, Process, ms};
use super::story::{Nature, Story};
use crate::ladder::Action;

pub const KILL_WAIT: Duration = Duration::from_millis(100);
/// The least that a service process and a reader are each given, and the time between rounds.
const SLACK: Duration = Duration::from_millis(250 + 250 + 100);

#[derive(Debug, Clone, Copy)]
struct Reason {
    cause: Cause,
    since: Moment,
    kill_from: Moment,
    is_final: bool,
}

pub struct Judge<'a> {
    story: &'a Story,
    pub faults: Vec<String>,
    /// Why the job, or its present generation, may end.
    reasons: Vec<Reason>,
    /// Each generation's leader that the job's holder has heard of.
    leaders: Vec<Id>,
    /// For each generation, those whose status is the job's: its leader, or the latest successors.
    heads: Vec<Vec<Id>>,
    /// When the leader exited 0, while it is open whether it has a successor.
    vacant_since: Option<Moment>,
    is_exit_announced: bool,
    may_restart: bool,
    /// The keeper knows that another generation is to follow.
    is_restart_due: bool,
    /// When everyone who waits must have an answer.
    answer_by: Option<Moment>,
    has_answered: bool,
    was_taken_over: bool,
    hooks: u32,
    reports: u32,
    has_run: bool,
    has_recorded_report: bool,
    pub open_tickets: Vec<u32>,
}

impl<'a> Judge<'a> {
    pub fn new(story: &'a Story) -> Self {
        Self {
            story,
            faults: Vec::new(),
            reasons: Vec::new(),
            leaders: Vec::new(),
            heads: Vec::new(),
            vacant_since: None,
            is_exit_announced: false,
            may_restart: false,
            is_restart_due: false,
            answer_by: None,
            has_answered: false,
            was_taken_over: false,
            hooks: 0,
            reports: 0,
            has_run: false,
            has_recorded_report: false,
            open_tickets: Vec::new(),
        }
    }

    pub fn require(&mut self, holds: bool, fault: &str) {
        if !holds {
            self.faults.push(fault.to_owned());
        }
    }

    fn add_reason(&mut self, now: Moment, cause: Cause, grace: Option<Duration>, is_final: bool) -> Moment {
        let kill_from = now + grace.unwrap_or(ms(self.story.job.grace));
        self.reasons.push(Reason { cause, since: now, kill_from, is_final });
        kill_from
    }

    pub fn generation_may_end(&mut self, now: Moment, cause: Cause, grace: Option<Duration>) {
        self.add_reason(now, cause, grace, false);
    }

    pub fn job_must_end(&mut self, now: Moment, cause: Cause, grace: Option<Duration>) {
        let hook = match self.story.job.hook_timeout {
            None => 0,
            // The model's hooks take 3 s at most, and no outer job gives more.
            Some(0) => 3100 + 3000,
            Some(timeout) => timeout + 3000,
        };
        let delays = ms(self.story.delays.iter().sum());
        let by = self.add_reason(now, cause, grace, true) + KILL_WAIT + ms(hook) + SLACK + delays;
        self.answer_by = Some(self.answer_by.map_or(by, |earlier| earlier.min(by)));
    }

    pub fn keeper_was_killed(&mut self, now: Moment) {
        self.was_taken_over = true;
        self.answer_by = None;
        self.open_tickets.clear();
        self.job_must_end(now, Cause::Crash, None);
    }

    pub fn restart_is_allowed(&mut self, is_due: bool) {
        self.may_restart = true;
        self.is_restart_due |= is_due;
    }

    pub fn is_ending(&self) -> bool {
        self.reasons.iter().any(|reason| reason.is_final)
    }

    fn may_spare(&self, process: &Process) -> bool {
        let matches =
            |rule: &Spare| if *rule == Spare::Sessions { process.session != HOME_SESSION } else { process.is_tmux };
        process.kind == Kind::Member && self.story.job.spare.iter().any(matches)
    }

    /// The manual admits that a session with the number of a leader may be missed.
    fn must_spare(&self, model: &Model<'_>, process: &Process) -> bool {
        let is_leaders = |&leader: &Id| model.processes[leader].pid == process.session;
        self.may_spare(process) && (process.session == process.pid || !self.leaders.iter().any(is_leaders))
    }

    fn is_clear(&self, model: &Model<'_>) -> bool {
        model.living().all(|(_, process)| !process.is_in_job() || self.may_spare(process))
    }

    pub fn leader_is_made(&mut self, model: &Model<'_>) {
        if !self.leaders.is_empty() {
            self.require(self.may_restart, "restart: nobody asked for one");
            self.require(self.is_clear(model), "restart: the last generation was still there");
        }
        self.require(!self.is_ending(), "restart: after a stop");
    }

    pub fn leader_is_known(&mut self, leader: Id) {
        self.leaders.push(leader);
        self.heads.push(vec![leader]);
        self.is_exit_announced = false;
        self.reasons.retain(|reason| reason.is_final);
        self.may_restart = false;
        self.is_restart_due = false;
    }

    pub fn gate_opens(&mut self) {
        self.has_run = true;
    }

    /// The last of the heads has.
    pub fn leader_exited(&mut self, model: &Model<'_>, has_service: bool) {
        let has_succeeded = |&head: &Id| model.processes[head].exit.is_some_and(|exit| exit.success());
        self.vacant_since = Some(model.now);
        let has_crashed =
            self.heads() != &self.leaders[self.leaders.len() - 1..] && !self.heads().iter().all(has_succeeded);
        if has_crashed && !self.story.surroundings.restarts.is_empty() {
            self.generation_may_end(model.now + ms(self.story.job.linger), Cause::Exit, None);
        }
        if !(self.story.job.has_checks && has_service && self.heads().iter().all(has_succeeded)) {
            self.succeeded(&[]);
        }
    }

    pub fn succeeded(&mut self, successors: &[Id]) {
        let since = self.vacant_since.take().expect("a leader has exited");
        match self.heads.last_mut() {
            Some(heads) if !successors.is_empty() => *heads = successors.to_vec(),
            _ if self.story.job.leftovers != Leftovers::End => {}
            _ => self.generation_may_end(since + ms(self.story.job.linger), Cause::Exit, None),
        }
    }

    fn heads(&self) -> &[Id] {
        self.heads.last().map_or(&[], Vec::as_slice)
    }

    pub fn exit_is_announced(&mut self) {
        let is_repeated = std::mem::replace(&mut self.is_exit_announced, true);
        self.require(!is_repeated, "untrue: `exited` came twice");
    }

    /// Just before the model carries it out.
    pub fn step(&mut self, model: &Model<'_>, id: Id, action: Action) {
        let process = &model.processes[id];
        if matches!(action, Action::Spare { .. }) || process.kind == Kind::Hook {
            return;
        }
        self.require(process.is_in_job(), "exact: a bystander got a signal");
        self.require(!self.must_spare(model, process), "exact: a spared process got a signal");
        let from = |reason: &Reason| if action == Action::Kill { reason.kill_from } else { reason.since };
        // Once only spared processes are left the ladder runs, and one of those can come to be missed.
        let is_due = self.reasons.iter().any(|reason| model.now >= from(reason)) || self.may_spare(process);
        self.require(
            is_due,
            if action == Action::Kill {
                "exact: KILL before the grace was over"
            } else {
                "exact: a signal for no reason"
            },
        );
        if let Action::Ask(signal) = action {
            self.head_start(model, id, signal);
        }
        if action == Action::Ask(Signal::TERM) {
            self.require(process.terms == 0, "ladder: more than one TERM");
            let is_shielded = process.cleans_up_for.is_some_and(|parent| model.processes[parent].exit.is_none());
            self.require(!is_shielded, "ladder: cleanup work got TERM while its parent lived");
        }
    }

    /// A server below wrappers has the head start that it would have had as the leader.
    fn head_start(&mut self, model: &Model<'_>, id: Id, signal: Signal) {
        let (process, job) = (&model.processes[id], &self.story.job);
        let is_for_it = self.heads().contains(&id) || process.nature.has_handlers();
        self.require(
            signal == Signal::TERM || is_for_it,
            "ladder: the stop signal for a member that does not catch it",
        );
        self.require(signal == Signal::TERM || !process.was_asked, "ladder: the stop signal came twice");

        let length =
            |reason: &Reason| (reason.since.until(reason.kill_from) / 2).min(ms(job.leader_grace.unwrap_or(9999)));
        let is_early = self.reasons.iter().all(|reason| model.now < reason.since + length(reason));
        let still_counts = |leader: &Process| {
            leader.exit.is_none_or(|exit| {
                leader.was_asked && leader.had_children && (!exit.success() || leader.nature == Nature::OnlyWaits)
            })
        };
        let is_server = |parent: Id| {
            matches!(model.processes[parent].nature, Nature::ExitsAfter(_) | Nature::Deaf | Nature::CleansUp(_))
        };
        if is_early && !self.reasons.is_empty() && self.heads().iter().all(|&it| still_counts(&model.processes[it])) {
            self.require(
                !process.parent.is_some_and(is_server),
                "ladder: a worker was asked in its server's head start",
            );
        }
    }

    pub fn hook_starts(&mut self) {
        self.hooks += 1;
        self.require(self.hooks == 1, "hook: ran more than once");
        self.require(self.has_recorded_report, "hook: ran before the job was over");
    }

    pub fn published(&mut self, model: &Model<'_>, status: &Status) {
        self.require(status.report.is_some() || !self.has_recorded_report, "untrue: the record lost its report");
        self.require(status.report.is_some() || status.state != State::Ended, "untrue: ended with no report");
        if let Some(report) = &status.report {
            self.has_recorded_report = true;
            self.outcome(model, report);
        }
    }

    fn outcome(&mut self, model: &Model<'_>, report: &Report) {
        match report.outcome {
            Outcome::Empty => {
                self.require(model.living().all(|(_, it)| !it.is_in_job()), "untrue: `empty` while a member lived");
            }
            Outcome::Spared => self.require(self.is_clear(model), "untrue: `spared` while a member lived"),
            Outcome::Kept => self.require(self.story.job.leftovers == Leftovers::Keep, "untrue: `kept` for no reason"),
            _ => {
                let has_waited = self.reasons.iter().any(|reason| model.now >= reason.kill_from + KILL_WAIT);
                self.require(has_waited, "untrue: gave up before the kill wait was over");
            }
        }
    }

    pub fn delivered(&mut self, model: &Model<'_>, report: &Report) {
        self.reports += 1;
        self.outcome(model, report);
        let has_happened = self.reasons.iter().any(|reason| reason.cause == report.cause);
        let has_exited = self.heads().iter().all(|&head| model.processes[head].exit.is_some());
        self.require(has_happened || (report.cause == Cause::Exit && has_exited), "untrue: a cause that never arose");
        if self.is_restart_due && self.is_ending() && report.is_clean() {
            let is_final = self.reasons.iter().any(|reason| reason.is_final && reason.cause == report.cause);
            self.require(is_final, "untrue: a stop cancelled a restart, and is not the cause");
        }
        let may_be_unknown = self.was_taken_over || !report.is_clean();
        let is_right = |said: Option<tenure_proto::Leader>, heads: &[Id]| {
            let Some(said) = said else { return may_be_unknown };
            let heads = || heads.iter().map(|&head| &model.processes[head]);
            let hides_failure = said.exit.success() && heads().any(|head| head.exit != Some(said.exit));
            heads().any(|head| (head.pid, head.exit) == (said.pid, Some(said.exit))) && !hides_failure
        };
        let mut are_right = is_right(report.leader, self.heads());
        for listed in &report.generations {
            are_right &= is_right(listed.leader, &self.heads[listed.generation as usize - 1]);
        }
        self.require(are_right, "untrue: a leader's status is not the kernel's");
        let expected = self.leaders.len().min(Report::MAX_GENERATIONS);
        self.require(expected <= 1 || report.generations.len() == expected, "untrue: a generation left no trace");
    }

    /// Those who wait for the job's end have been answered.
    pub fn answered(&mut self) {
        self.has_answered = true;
    }

    pub fn mind_clock(&mut self, now: Moment) {
        self.require(
            self.has_answered || self.answer_by.is_none_or(|by| now <= by),
            "bounded: the job did not end in time",
        );
    }

    /// `is_awaited` is for a keeper that cannot stay behind for survivors.
    pub fn keeper_exits(&mut self, model: &Model<'_>, is_awaited: bool, front_waits: bool) {
        self.require(self.is_clear(model) || is_awaited || !self.has_run, "leak: members outlived their keeper");
        self.require(model.living().all(|(_, process)| !process.is_frozen), "leak: a process was left frozen");
        self.require(!front_waits, "bounded: the front was never told to return");
        self.require(self.open_tickets.is_empty(), "bounded: a request was never answered");
        self.require(!self.has_run || self.reports > 0, "untrue: no report");
        let is_owed = self.story.job.hook_timeout.is_some() && self.has_run && !self.was_taken_over;
        self.require(!is_owed || self.hooks == 1, "hook: never ran");
    }
}
