//! The service process: a front that stays, runs the checks, holds the terminal, and decides on restarts.

use std::time::Duration;

use tenure_keeper::channel::Outbox;
use tenure_keeper::front::Front;
use tenure_keeper::{Command, Ending, Message, Prepared, named, role};
use tenure_os::{Poll, Ready, me, now};
use tenure_proto::{Cause, Code, Context, Error, Exit, Moment, Result, Spec};
use tenure_store::{LogReader, Store};

use crate::backoff::Backoff;
use crate::checker::Subject;
use crate::console::Console;
use crate::health::{Alarm, HealthMonitor};
use crate::log;
use crate::successor::Succession;

struct Supervisor {
    front: Front,
    subject: Subject,
    store: Store,
    console: Option<Console>,
    /// `tenure start`, until it has had its answer.
    starter: Option<Outbox<Result<()>>>,
    /// The job around this one has ended the starter, and spared this job.
    has_outlived_starter: bool,
    /// Why the first generation is being stopped.
    refusal: Option<(Code, String)>,
    /// While a generation runs.
    monitor: Option<HealthMonitor>,
    /// While a generation runs that may have one.
    succession: Option<Succession>,
    backoff: Backoff,
    began: Moment,
    log_from: u64,
}

pub fn run(prepared: Prepared, spec: Spec, console: Option<Console>, mut starter: Outbox<Result<()>>) {
    let store = prepared.store().expect("a background job has a record").clone();
    let subject = Subject::new(spec, prepared.header().clone(), prepared.entry_signals());
    // Guard and keeper are forks of this process, and must not keep the terminal or the starter's pipe open.
    let own = console.iter().flat_map(Console::descriptors).chain([starter.descriptor()]).collect();
    let launched = match me::leave_session().and_then(|()| me::rename(role::SERVICE)).system("cannot start the service")
    {
        Ok(_) => Front::launch(prepared.without(own)),
        Err(error) => Err(prepared.abandon(error)),
    };
    match launched {
        Ok(front) => {
            me::leave_directory();
            me::trim_memory();
            let backoff = Backoff::new(&subject.spec.service);
            let (starter, refusal, monitor) = (Some(starter), None, None);
            Supervisor {
                front,
                subject,
                store,
                console,
                starter,
                has_outlived_starter: false,
                refusal,
                monitor,
                succession: None,
                backoff,
                began: now(),
                log_from: 0,
            }
            .run();
        }
        Err(error) => answer(&mut starter, Err(error)),
    }
}

fn answer(starter: &mut Outbox<Result<()>>, verdict: Result<()>) {
    starter.post(&verdict);
    let _ = starter.flush_by(now() + Duration::from_secs(1));
}

impl Supervisor {
    fn run(mut self) {
        let ending = loop {
            let mut poll = Poll::default();
            self.front.watch(&mut poll);
            self.starter
                .iter()
                .filter(|_| !self.has_outlived_starter)
                .for_each(|starter| starter.watch_for_end(&mut poll));
            self.monitor.iter().for_each(|monitor| monitor.watch(&mut poll));
            self.succession.iter().for_each(|succession| succession.watch(&mut poll));
            self.console.iter_mut().for_each(|console| console.watch(&mut poll));
            let ready = poll.wait();
            let ending = self.front.advance(&ready);
            self.front.take_messages().into_iter().for_each(|message| self.hear(message));
            match ending {
                Some(ending) => break ending,
                None => self.advance(&ready),
            }
        };
        self.monitor = None;
        if let Some(console) = self.console.take() {
            console.close(ending.status);
        }
        let failure = self.starter.is_some().then(|| self.explain(&ending));
        self.front.leave(&ending);
        if let Some((mut starter, failure)) = self.starter.zip(failure) {
            answer(&mut starter, Err(failure));
        }
    }

    fn advance(&mut self, ready: &Ready) {
        if !self.has_outlived_starter && self.starter.as_mut().is_some_and(|starter| starter.is_abandoned(ready)) {
            self.has_outlived_starter = named::is_being_spared(&self.subject.header, &self.store);
            if !self.has_outlived_starter {
                self.starter = None;
                self.front.send(&Command::Stop(Cause::Owner));
            }
        }
        if let Some(console) = &mut self.console {
            console.advance(ready);
            if let Some(bytes) = console.take_news() {
                self.front.send(&Command::Logged(bytes));
            }
            if console.take_idle() {
                self.front.send(&Command::Idle);
            }
        }
        match self.monitor.as_mut().and_then(|monitor| monitor.advance(ready, &self.subject, &self.store)) {
            None => {}
            Some(Alarm::AskWritten) => self.front.send(&Command::AskWritten),
            Some(Alarm::Ready(listener)) => {
                if let Some(listener) = listener {
                    self.front.send(&Command::Listens(listener.to_string()));
                }
                if let Some(succession) = &mut self.succession {
                    succession.check_passed(self.subject.members(&self.store).as_ref());
                }
                self.front.send(&Command::Ready);
            }
            Some(Alarm::Unhealthy(why)) => self.recycle(Cause::Unhealthy, why),
            Some(Alarm::NotReady(_, why)) if self.starter.is_none() => self.recycle(Cause::NotReady, why),
            Some(Alarm::Undecided(why)) if self.starter.is_none() => self.front.send(&Command::Checked(why)),
            // Nobody has been told of the job, so it cannot be left running.
            Some(Alarm::Undecided(why)) => self.refuse(Code::NotReady, why),
            Some(Alarm::NotReady(code, why)) => self.refuse(code, why),
        }
        let look = || self.subject.members(&self.store);
        if let Some(chosen) = self.succession.as_mut().and_then(|succession| succession.advance(look)) {
            self.front.send(&Command::Succeed(chosen));
        }
    }

    /// In this order, since an answer in the record of a job that is still starting means that it goes on.
    fn recycle(&mut self, cause: Cause, why: String) {
        self.front.send(&Command::Recycle(cause));
        self.front.send(&Command::Checked(why));
    }

    fn refuse(&mut self, code: Code, why: String) {
        let hint = self.subject.other_port(&self.store).map(|hint| format!("; {hint}")).unwrap_or_default();
        self.front.send(&Command::Checked(why.clone()));
        self.front.send(&Command::Stop(Cause::NotReady));
        (self.refusal, self.monitor) = (Some((code, why + &hint)), None);
    }

    fn hear(&mut self, message: Message) {
        match message {
            Message::Started => {
                let (spec, leader) = (&self.subject.spec, self.front.leader());
                self.succession =
                    leader.filter(|_| spec.allows_successor()).map(|leader| Succession::new(leader, spec.linger()));
                (self.began, self.monitor) =
                    (now(), Some(HealthMonitor::new(&self.subject, &self.store, self.log_from)));
                if let Some(console) = &mut self.console {
                    console.idle.start();
                }
                if self.subject.spec.service.ready.is_none() {
                    self.tell_starter();
                }
            }
            Message::Ready => self.tell_starter(),
            Message::Vacant if let Some(succession) = &mut self.succession => succession.leader_exited(),
            Message::Written(bytes) if let Some(monitor) = &mut self.monitor => {
                monitor.hear_written(self.console.as_ref().map_or(0, Console::written).max(bytes));
            }
            Message::Kept if let Some(console) = &mut self.console => console.idle.stop(),
            Message::Paused(is_paused) => {
                self.monitor.iter_mut().for_each(|monitor| monitor.pause(is_paused));
                self.console.iter_mut().for_each(|console| console.pause(is_paused));
            }
            Message::Over { cause, exit, was_asked } => {
                self.settle();
                let delay = self.next_generation(cause, exit, was_asked);
                self.front.send(&Command::RestartAfter(delay));
            }
            Message::Flush { serial } => {
                self.settle();
                self.front.send(&Command::Flushed { serial, truncated: false });
            }
            _ => {}
        }
    }

    fn tell_starter(&mut self) {
        if let Some(mut starter) = self.starter.take() {
            answer(&mut starter, Ok(()));
            me::trim_code();
        }
    }

    /// The generation is empty: end its check, and see its last output into the log.
    fn settle(&mut self) {
        self.monitor = None;
        self.succession = None;
        if let Some(console) = &mut self.console {
            console.settle();
            self.front.send(&Command::Logged(console.written()));
        }
        self.log_from = LogReader::end(&self.store, &self.subject.header.job);
    }

    fn next_generation(&mut self, cause: Cause, exit: Exit, was_asked: bool) -> Option<Duration> {
        let lasted = std::mem::replace(&mut self.began, now()).until(now());
        // A job that has never been ready fails its start, whatever the policy.
        (!was_asked && self.starter.is_none()).then(|| self.backoff.after(cause, exit, lasted))?
    }

    /// Why the job ended before its starter had an answer.
    fn explain(&mut self, ending: &Ending) -> Error {
        if let Some(error) = &ending.error {
            return error.clone();
        }
        let (code, why) = self.refusal.take().unwrap_or_else(|| {
            let ended = match ending.end {
                Some((Cause::Exit, exit)) => format!("it ended with {exit}"),
                Some((cause, exit)) => format!("it was stopped (cause: {cause}) and ended with {exit}"),
                None => "it ended".to_owned(),
            };
            match self.subject.stranger() {
                Some(why) => (Code::WrongOwner, format!("{ended}; wrong_owner: {why}")),
                None => (Code::NotReady, ended),
            }
        });
        let job = &self.subject.header.job;
        let mut error = Error::new(code, format!("job {job} did not become ready: {why}"));
        error.output = log::tail(&self.store, job);
        error
    }
}
