//! The checks during one run of the command: readiness until it passes, and then health.
//!
//! A failure ends the job, so it counts only after two other explanations have been ruled out: that output was lost on
//! its way to the log, and that a debugger has suspended the server.

use std::time::Duration;

use tenure_os::{Poll, Ready, now};
use tenure_proto::stack::WrittenChecks;
use tenure_proto::{Check, Code, Moment, Service, Span};
use tenure_store::{LogReader, Store};

use crate::checker::{Checker, Finding, Subject};
use crate::log::{self, Search};

/// The least time that one attempt at readiness is given.
const ATTEMPT: Duration = Duration::from_secs(10);
/// The longest that the service does nothing but search the log.
const SEARCH: Duration = Duration::from_millis(20);
/// A stranger may be the last instance on its way out. One that stays this long fails the start.
const STRANGER_PATIENCE: Duration = Duration::from_secs(1);
/// A keeper answers at once, unless it is killed first.
const KEEPER_PATIENCE: Duration = Duration::from_secs(5);

pub enum Alarm {
    /// With where the job listens, if it does.
    Ready(Option<Check>),
    NotReady(Code, String),
    /// The time for readiness is up, and the check could not be made. The attempts go on.
    Undecided(String),
    Unhealthy(String),
    /// Find out how much the job has written, and call [`HealthMonitor::hear_written`].
    AskWritten,
}

enum Stage {
    Readying(Readying),
    Watching { failures: u32 },
    Done,
}

struct Readying {
    deadline: Option<Moment>,
    stranger_since: Option<Moment>,
    last: Finding,
    /// A debugger held the server at the last deadline.
    was_held: bool,
    /// The awaited line may have been among output that was lost.
    has_lost_output: bool,
}

enum Work {
    Resting {
        until: Moment,
    },
    Checking(Checker),
    /// As far as this cursor.
    Searching {
        end: u64,
    },
    AwaitingWritten {
        until: Moment,
        written: Option<u64>,
    },
    /// The check has failed for this reason.
    SeekingDebugger(Checker, String),
}

/// What a failure turns out to be worth.
enum Ruling {
    Counts(String),
    Unknown(String),
    Held,
}

pub struct HealthMonitor {
    stage: Stage,
    work: Work,
    service: Service,
    as_written: WrittenChecks,
    search: Search,
    /// Where this generation's output begins.
    log_from: u64,
    /// How much the job had written when that was last asked.
    written: u64,
    paused_at: Option<Moment>,
}

impl HealthMonitor {
    /// `log_from` is where this generation's output begins.
    pub fn new(subject: &Subject, store: &Store, log_from: u64) -> Self {
        // Now, since the record may be gone by the first check.
        subject.keeper(store);
        let (service, search) = (subject.spec.service.clone(), Search::new(store, &subject.header.job, log_from));
        let stage = Stage::Readying(Readying {
            deadline: service.ready_timeout().map(|timeout| now() + timeout),
            stranger_since: None,
            last: Finding::Absent("no answer yet".to_owned()),
            was_held: false,
            has_lost_output: false,
        });
        let work = Work::Resting { until: now() };
        let as_written = subject.spec.stack.as_ref().map(|launch| launch.checks.clone()).unwrap_or_default();
        let mut monitor =
            Self { stage, work, service, as_written, search, log_from, written: log_from, paused_at: None };
        if monitor.service.ready.is_none() {
            monitor.watch_health();
        }
        monitor
    }

    fn watch_health(&mut self) {
        self.stage = if self.service.health.is_some() { Stage::Watching { failures: 0 } } else { Stage::Done };
        self.rest(self.service.health_interval());
    }

    fn rest(&mut self, span: Duration) {
        self.work = Work::Resting { until: now() + span };
    }

    fn check(&self) -> Option<Check> {
        match self.stage {
            Stage::Readying(_) => self.service.ready.clone(),
            Stage::Watching { .. } => self.service.health.clone(),
            Stage::Done => None,
        }
    }

    /// A frozen job is neither late nor ill.
    pub fn pause(&mut self, is_paused: bool) {
        let lost = self.paused_at.take().map(|since| since.until(now())).unwrap_or_default();
        if let Stage::Readying(Readying { deadline: Some(deadline), .. }) = &mut self.stage {
            *deadline = *deadline + lost;
        }
        let until = if let Work::Resting { until } = self.work { until + lost } else { now() };
        self.work = Work::Resting { until };
        self.paused_at = is_paused.then(now);
    }

    pub fn hear_written(&mut self, bytes: u64) {
        if let Work::AwaitingWritten { written, .. } = &mut self.work {
            *written = Some(bytes);
        }
    }

    /// The deadline for readiness, unless it has come and is being ruled on.
    fn deadline(&self) -> Option<Moment> {
        match (&self.stage, &self.work) {
            (_, Work::AwaitingWritten { .. } | Work::SeekingDebugger(..)) => None,
            (Stage::Readying(readying), _) => readying.deadline,
            (Stage::Watching { .. } | Stage::Done, _) => None,
        }
    }

    pub fn watch(&self, poll: &mut Poll) {
        if self.paused_at.is_some() || matches!(self.stage, Stage::Done) {
            return;
        }
        match &self.work {
            Work::Resting { until } | Work::AwaitingWritten { until, .. } => _ = poll.until(*until),
            Work::Checking(checker) | Work::SeekingDebugger(checker, _) => checker.watch(poll),
            Work::Searching { .. } => _ = poll.until(now()),
        }
        poll.until(self.deadline());
    }

    pub fn advance(&mut self, ready: &Ready, subject: &Subject, store: &Store) -> Option<Alarm> {
        let check = self.check().filter(|_| self.paused_at.is_none())?;
        let alarm = self.step(&check, ready, subject, store).or_else(|| self.mind_deadline(&check, subject, store));
        match alarm {
            Some(Alarm::Ready(_)) => self.watch_health(),
            Some(Alarm::NotReady(..) | Alarm::Unhealthy(_)) => {
                self.stage = Stage::Done;
                self.rest(Duration::ZERO);
            }
            Some(Alarm::Undecided(_) | Alarm::AskWritten) | None => {}
        }
        alarm
    }

    fn step(&mut self, check: &Check, ready: &Ready, subject: &Subject, store: &Store) -> Option<Alarm> {
        let finding = match &mut self.work {
            Work::Resting { until } if now() < *until => None,
            Work::Resting { .. } => self.attempt(check, subject, store),
            Work::Checking(checker) => checker.finding(ready),
            &mut Work::Searching { end } => self.search(check, end, subject, store),
            Work::AwaitingWritten { until, written: None } if now() < *until => None,
            &mut Work::AwaitingWritten { written, .. } => return self.weigh_log(check, written, subject, store),
            Work::SeekingDebugger(checker, why) => {
                let ruling = match checker.finding(ready)? {
                    Finding::Passed(_) => Ruling::Held,
                    _ => Ruling::Counts(std::mem::take(why)),
                };
                return self.rule(check, ruling);
            }
        }?;
        self.note(check, finding, subject, store)
    }

    /// Gives the finding if it is known at once.
    fn attempt(&mut self, check: &Check, subject: &Subject, store: &Store) -> Option<Finding> {
        if let Check::Log(_) = check {
            return self.search(check, LogReader::end(store, &subject.header.job), subject, store);
        }
        let timeout = match self.stage {
            // A dev server may take long over its first request, and asking again would only start it over.
            Stage::Readying(_) => self.service.ready_timeout().map_or(ATTEMPT, |all| (all / 2).max(ATTEMPT)),
            Stage::Watching { .. } | Stage::Done => self.service.health_interval().max(Duration::from_secs(1)),
        };
        let started = Checker::start(subject, store, check, timeout).map(|checker| self.work = Work::Checking(checker));
        started.err().map(|error| Finding::Unknown(format!("cannot run the check: {error}")))
    }

    fn search(&mut self, check: &Check, end: u64, subject: &Subject, store: &Store) -> Option<Finding> {
        let Check::Log(pattern) = check else { unreachable!("only a log: check searches") };
        self.work = Work::Searching { end };
        if !self.search.reach(end, pattern, Some(now() + SEARCH))? {
            return Some(Finding::Absent(log::no_match(false)));
        }
        // The next check is about what is written after this one.
        self.written = LogReader::end(store, &subject.header.job);
        self.search = Search::new(store, &subject.header.job, self.written);
        let keeper = subject.keeper(store).filter(|_| matches!(self.stage, Stage::Readying(_)));
        Some(Finding::Passed(keeper.and_then(|keeper| subject.listener(&keeper))))
    }

    fn note(&mut self, check: &Check, finding: Finding, subject: &Subject, store: &Store) -> Option<Alarm> {
        match (&mut self.stage, finding) {
            (Stage::Readying(_), Finding::Passed(listener)) => return Some(Alarm::Ready(listener)),
            (Stage::Readying(readying), finding) => {
                let is_stranger = matches!(finding, Finding::WrongOwner(_));
                readying.stranger_since = readying.stranger_since.or(Some(now())).filter(|_| is_stranger);
                // Looking costs the job nothing. Requests and commands do, so they come less often.
                let pause = if matches!(finding, Finding::Absent(_)) { 8 } else { 100 };
                readying.last = finding;
                self.rest(Duration::from_millis(pause));
            }
            (Stage::Watching { .. }, Finding::Passed(_)) => self.watch_health(),
            (Stage::Watching { .. }, finding) => return self.question(check, finding, subject, store),
            (Stage::Done, _) => {}
        }
        None
    }

    fn mind_deadline(&mut self, check: &Check, subject: &Subject, store: &Store) -> Option<Alarm> {
        let is_late = self.deadline().is_some_and(|deadline| now() >= deadline);
        let Stage::Readying(Readying { stranger_since, last, .. }) = &self.stage else { return None };
        let has_stayed = stranger_since.is_some_and(|since| since.until(now()) >= STRANGER_PATIENCE);
        let last = match (last, &self.work) {
            (Finding::WrongOwner(why), _) if is_late || has_stayed => {
                return Some(Alarm::NotReady(Code::WrongOwner, format!("wrong_owner: {why}")));
            }
            _ if !is_late => return None,
            (_, Work::Searching { .. }) => Finding::Unknown("the log could not be searched in time".to_owned()),
            (last, _) => last.clone(),
        };
        self.question(check, last, subject, store)
    }

    /// Begins to look for an excuse.
    fn question(&mut self, check: &Check, finding: Finding, subject: &Subject, store: &Store) -> Option<Alarm> {
        match finding {
            Finding::Passed(_) => unreachable!("a pass needs no excuse"),
            Finding::Unknown(why) => self.rule(check, Ruling::Unknown(why)),
            _ if matches!(check, Check::Log(_)) => {
                self.work = Work::AwaitingWritten { until: now() + KEEPER_PATIENCE, written: None };
                Some(Alarm::AskWritten)
            }
            Finding::Absent(why) | Finding::Failed(why) | Finding::WrongOwner(why) => {
                self.seek_debugger(check, why, subject, store)
            }
        }
    }

    fn weigh_log(&mut self, check: &Check, written: Option<u64>, subject: &Subject, store: &Store) -> Option<Alarm> {
        let Some(written) = written else {
            return self.rule(check, Ruling::Unknown("the job's keeper did not answer".to_owned()));
        };
        let accounted_for = std::mem::replace(&mut self.written, written).max(self.search.cursor());
        let mut is_lost = written > accounted_for.max(LogReader::end(store, &subject.header.job));
        is_lost |= self.search.take_missed();
        if let Stage::Readying(readying) = &mut self.stage {
            readying.has_lost_output |= is_lost;
            is_lost = readying.has_lost_output;
        }
        if is_lost {
            return self.rule(check, Ruling::Unknown("some of the job's output is not in its log".to_owned()));
        }
        self.seek_debugger(check, log::no_match(written <= self.log_from && !self.service.pty), subject, store)
    }

    fn seek_debugger(&mut self, check: &Check, why: String, subject: &Subject, store: &Store) -> Option<Alarm> {
        match Checker::for_debugger(subject, store) {
            Ok(checker) => self.work = Work::SeekingDebugger(checker, why),
            Err(_) => return self.rule(check, Ruling::Counts(why)),
        }
        None
    }

    fn rule(&mut self, check: &Check, ruling: Ruling) -> Option<Alarm> {
        let written =
            if matches!(self.stage, Stage::Readying(_)) { &self.as_written.ready } else { &self.as_written.health };
        let name = brief(written.clone().unwrap_or_else(|| check.to_string()));
        match &mut self.stage {
            Stage::Readying(readying) => {
                let timeout = self.service.ready_timeout().unwrap_or_default();
                // It may have been let go a moment ago.
                let was_held = std::mem::replace(&mut readying.was_held, matches!(ruling, Ruling::Held));
                readying.deadline = Some(now() + timeout);
                self.rest(Duration::ZERO);
                match ruling {
                    Ruling::Counts(why) if !was_held => Some(Alarm::NotReady(
                        Code::NotReady,
                        format!("{name} did not pass in {} ({why})", Span(timeout)),
                    )),
                    Ruling::Unknown(why) => {
                        Some(Alarm::Undecided(format!("{name} could not be checked in {} ({why})", Span(timeout))))
                    }
                    Ruling::Counts(_) | Ruling::Held => None,
                }
            }
            Stage::Watching { failures } => {
                *failures += u32::from(matches!(ruling, Ruling::Counts(_)));
                let is_ill = *failures >= self.service.health_retries.unwrap_or(3);
                self.rest(self.service.health_interval());
                let Ruling::Counts(why) = ruling else { return None };
                is_ill.then(|| Alarm::Unhealthy(format!("{name}: {why}")))
            }
            Stage::Done => None,
        }
    }
}

/// A command may be long, and its name goes into every line of the record.
fn brief(text: String) -> String {
    text.char_indices().nth(200).map_or_else(|| text.clone(), |(at, _)| format!("{}...", &text[..at]))
}
