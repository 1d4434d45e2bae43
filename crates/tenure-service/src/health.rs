//! One generation's checks: readiness until it passes, and then health.

use std::time::Duration;

use tenure_os::{Poll, Ready, now};
use tenure_proto::{Check, Code, Moment, Service, Span};
use tenure_store::{LogReader, Store};

use crate::checker::{Checker, Finding, Subject};
use crate::log::Search;

/// The least time that one attempt at readiness is given.
const ATTEMPT: Duration = Duration::from_secs(10);
/// The longest that the service does nothing but search the log.
const SEARCH: Duration = Duration::from_millis(250);
/// A stranger may be the last instance on its way out. One that stays this long fails the start.
const STRANGER_PATIENCE: Duration = Duration::from_secs(1);

pub enum Alarm {
    Ready,
    NotReady(Code, String),
    Unhealthy,
}

enum Stage {
    Readying { check: Check, deadline: Option<Moment>, stranger_since: Option<Moment>, last: String },
    Watching { check: Check, failures: u32 },
    Done,
}

pub struct HealthMonitor {
    stage: Stage,
    service: Service,
    next_at: Moment,
    checker: Option<Checker>,
    search: Search,
    paused_at: Option<Moment>,
}

impl HealthMonitor {
    /// `log_from` is where this generation's output begins.
    pub fn new(subject: &Subject, store: &Store, log_from: u64) -> Self {
        let (service, search) = (subject.spec.service.clone(), Search::new(store, &subject.header.job, log_from));
        let mut monitor = Self { stage: Stage::Done, service, next_at: now(), checker: None, search, paused_at: None };
        match monitor.service.ready.clone() {
            Some(check) => {
                let deadline = monitor.service.ready_timeout().map(|timeout| now() + timeout);
                monitor.stage =
                    Stage::Readying { check, deadline, stranger_since: None, last: "no answer yet".to_owned() };
            }
            None => monitor.watch_health(),
        }
        monitor
    }

    fn watch_health(&mut self) {
        self.stage = self.service.health.clone().map_or(Stage::Done, |check| Stage::Watching { check, failures: 0 });
        self.next_at = now() + self.service.health_interval();
    }

    /// A frozen job is neither late nor ill.
    pub fn pause(&mut self, is_paused: bool) {
        self.checker = None;
        let lost = self.paused_at.take().map(|since| since.until(now())).unwrap_or_default();
        if let Stage::Readying { deadline: Some(deadline), .. } = &mut self.stage {
            *deadline = *deadline + lost;
        }
        (self.next_at, self.paused_at) = (self.next_at + lost, is_paused.then(now));
    }

    pub fn watch(&self, poll: &mut Poll) {
        match (&self.stage, &self.checker) {
            _ if self.paused_at.is_some() => return,
            (Stage::Done, _) => {}
            (_, Some(checker)) => checker.watch(poll),
            (_, None) => _ = poll.until(self.next_at),
        }
        if let Stage::Readying { deadline, .. } = self.stage {
            poll.until(deadline);
        }
    }

    pub fn advance(&mut self, ready: &Ready, subject: &Subject, store: &Store) -> Option<Alarm> {
        if self.paused_at.is_some() {
            return None;
        }
        let finding = match &mut self.checker {
            Some(checker) => checker.finding(ready).inspect(|_| self.checker = None),
            None if now() >= self.next_at => self.attempt(subject, store),
            None => None,
        };
        let alarm = self.judge(finding);
        match alarm {
            Some(Alarm::Ready) => self.watch_health(),
            Some(_) => (self.stage, self.checker) = (Stage::Done, None),
            None => {}
        }
        alarm
    }

    /// Gives the finding if it is known at once.
    fn attempt(&mut self, subject: &Subject, store: &Store) -> Option<Finding> {
        let (check, timeout) = match &self.stage {
            // A dev server may take long over its first request, and asking again would only start it over.
            Stage::Readying { check, .. } => {
                (check, self.service.ready_timeout().map_or(ATTEMPT, |all| (all / 2).max(ATTEMPT)))
            }
            Stage::Watching { check, .. } => (check, self.service.health_interval().max(Duration::from_secs(1))),
            Stage::Done => return None,
        };
        let Check::Log(pattern) = check else {
            let started = Checker::start(subject, store, check, timeout).map(|checker| self.checker = Some(checker));
            return started.err().map(|error| Finding::Unknown(format!("cannot run the check: {error}")));
        };
        let is_found = self.search.catch_up(pattern, Some(now() + SEARCH)) == Some(true);
        if is_found {
            // The next check is about what is written after this one.
            self.search = Search::new(store, &subject.header.job, LogReader::end(store, &subject.header.job));
        }
        Some(if is_found { Finding::Passed } else { Finding::Absent("the log has no match".to_owned()) })
    }

    fn judge(&mut self, finding: Option<Finding>) -> Option<Alarm> {
        match (&mut self.stage, finding) {
            (Stage::Readying { .. }, Some(Finding::Passed)) => Some(Alarm::Ready),
            (Stage::Readying { check, deadline, stranger_since, last }, finding) => {
                if let Some(
                    Finding::Absent(why) | Finding::Failed(why) | Finding::WrongOwner(why) | Finding::Unknown(why),
                ) = &finding
                {
                    let is_stranger = matches!(finding, Some(Finding::WrongOwner(_)));
                    (*last, *stranger_since) = (why.clone(), stranger_since.or(Some(now())).filter(|_| is_stranger));
                    // Looking costs the job nothing. Requests and commands do, so they come less often.
                    let pause = if matches!(finding, Some(Finding::Absent(_))) { 8 } else { 100 };
                    self.next_at = now() + Duration::from_millis(pause);
                }
                let is_late = deadline.is_some_and(|deadline| now() >= deadline);
                match *stranger_since {
                    Some(since) if is_late || since.until(now()) >= STRANGER_PATIENCE => {
                        Some(Alarm::NotReady(Code::WrongOwner, format!("wrong_owner: {last}")))
                    }
                    _ => is_late.then(|| {
                        let timeout = Span(self.service.ready_timeout().unwrap_or_default());
                        Alarm::NotReady(Code::NotReady, format!("{check} did not pass in {timeout} ({last})"))
                    }),
                }
            }
            (Stage::Watching { failures, .. }, Some(finding)) => {
                *failures = match finding {
                    Finding::Passed => 0,
                    Finding::Unknown(_) => *failures,
                    Finding::Absent(_) | Finding::Failed(_) | Finding::WrongOwner(_) => *failures + 1,
                };
                self.next_at = now() + self.service.health_interval();
                (*failures >= self.service.health_retries.unwrap_or(3)).then_some(Alarm::Unhealthy)
            }
            (Stage::Watching { .. }, None) | (Stage::Done, _) => None,
        }
    }
}
