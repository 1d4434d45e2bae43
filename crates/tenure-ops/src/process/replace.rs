//! `replace`: stop a process that someone else respawns, and prove that its successor works.

use std::time::Duration;

use tenure_os::{now, procfs};
use tenure_proto::process::{
    Found, Health, Presence, Probe, Probed, ProcessInfo, Replace, Replaced, Replacement, Selectors, Stage, Why,
};
use tenure_proto::{Code, Error, Moment, Outcome, Parent, Result, Span, Token};
use tenure_store::Store;

use super::probe::{probe_on_port, validate};
use super::target::{Target, token_machine};
use super::{Setback, find, stop_process};

const TIMEOUT: Span = Span::seconds(150);
/// The last try before a deadline still gets a fair chance.
const SHORTEST_CHECK: Duration = Duration::from_secs(1);

struct Attempt<'a> {
    selectors: &'a Selectors,
    how: &'a Replace,
    deadline: Moment,
    /// What is known so far.
    answer: Replaced,
}

/// Why an attempt ended early.
enum Halt {
    Failed(Stage, Setback),
    Error(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

fn failed(stage: Stage, why: Option<Why>, detail: impl Into<String>) -> Halt {
    Halt::Failed(stage, Setback::new(why.unwrap_or(Why::Unknown), detail))
}

/// Only one runs at a time for each state directory, since different selectors can mean the same process.
pub fn replace(selectors: &Selectors, how: &Replace) -> Result<Replaced> {
    tenure_os::capabilities::PROCESS_TOKENS.require("replace")?;
    selectors.validate()?;
    let timeout = how.timeout.unwrap_or(TIMEOUT);
    validate(&probe(how, timeout), false)?;
    if how.unless_healthy.is_some_and(|patience| patience >= timeout) {
        return Err(Error::usage(format!("--unless-healthy must be shorter than --timeout, which is {timeout}")));
    }
    let answer = Replaced {
        result: Replacement::Failed,
        stage: None,
        reason: None,
        detail: None,
        old: None,
        new: None,
        signal: None,
    };
    let mut attempt = Attempt { selectors, how, deadline: now() + timeout.0, answer };
    match attempt.run() {
        Ok(result) => Ok(Replaced { result, ..attempt.answer }),
        Err(Halt::Failed(stage, Setback { why, detail })) => {
            Ok(Replaced { stage: Some(stage), reason: Some(why), detail: Some(detail), ..attempt.answer })
        }
        Err(Halt::Error(error)) => Err(error),
    }
}

fn probe(how: &Replace, timeout: Span) -> Probe {
    Probe { check: how.ready.clone(), http_status: how.http_status.clone(), timeout: Some(timeout) }
}

/// Sleeps, longer each time. False once the deadline has passed.
fn rest(began: Moment, deadline: Moment) -> bool {
    let left = now().until(deadline);
    let pause = (began.until(now()) / 8).clamp(Duration::from_millis(10), Duration::from_millis(250));
    std::thread::sleep(pause.min(left));
    !left.is_zero()
}

/// The shell around another `replace` may name the target anywhere in its arguments, and is not the target.
fn wraps_a_search(process: &ProcessInfo) -> bool {
    let flag = b"--argv-contains";
    process.argv.iter().any(|argument| argument.as_bytes().windows(flag.len()).any(|window| window == flag))
}

/// The parent, pinned while the child was still its own.
fn parent_of(child: &ProcessInfo) -> Result<Token, Halt> {
    let here = token_machine()?;
    let parent = Target::at(child.ppid);
    let child = Target::prove(&child.token, &here).map_err(|setback| Halt::Failed(Stage::Find, setback))?;
    parent.ok().filter(|parent| parent.stat.pid == child.stat.parent).map(|parent| parent.token(&here)).ok_or_else(
        || {
            let detail =
                format!("the parent of pid {} cannot be seen, so no successor could be proved", child.stat.pid);
            failed(Stage::Find, Some(Why::ParentUnknown), detail)
        },
    )
}

impl Attempt<'_> {
    fn run(&mut self) -> Result<Replacement, Halt> {
        let _turn =
            Store::for_writing()?.turn("replace", now().until(self.deadline)).map_err(|error| match error.code {
                Code::Timeout => {
                    failed(Stage::Lock, Some(Why::Busy), "another replace was still running at the timeout")
                }
                _ => error.into(),
            })?;
        let before_find = procfs::next_tick();
        let old = match find(self.selectors)? {
            Found { result: Presence::Found, mut processes, .. } => processes.remove(0),
            Found { reason, detail, .. } => return Err(failed(Stage::Find, reason, detail.unwrap_or_default())),
        };
        self.answer.old = Some(old.clone());
        if self.selectors.argv_contains.is_some() && wraps_a_search(&old) {
            let detail =
                format!("{} (pid {}) seems to match only because it runs a tenure search itself", old.name, old.pid);
            return Err(failed(Stage::Find, Some(Why::Protected), detail));
        }
        // Before the wait, during which the process may exit by itself.
        let parent = parent_of(&old);
        if let Some(patience) = self.how.unless_healthy
            && self.is_healthy_within(&old.token, patience.0)?
        {
            return Ok(Replacement::AlreadyHealthy);
        }
        let parent = parent?;
        if Target::prove(&parent, &token_machine()?).is_err_and(|setback| setback.is_gone()) {
            let detail = format!("the parent (pid {}) has exited, so there would be no successor", parent.who.pid);
            return Err(failed(Stage::Probe, Some(Why::ParentGone), detail));
        }
        let successors = Selectors { pid: None, parent: Some(Parent::Token(parent)), ..self.selectors.clone() };
        if now() >= self.deadline {
            return Err(failed(Stage::Probe, Some(Why::Timeout), "no time was left to wait for a successor"));
        }
        let before_stop = procfs::next_tick();
        let stopped = stop_process(&old.token, self.how.grace.map(|grace| grace.0))?;
        self.answer.signal = stopped.signal;
        if stopped.outcome != Outcome::Empty {
            return Err(failed(Stage::Stop, stopped.reason, stopped.detail));
        }
        // An older match is a sibling, or a worker of the old process that the parent has adopted.
        let born_from = if stopped.signal.is_some() { before_stop } else { before_find };
        let began = now();
        loop {
            match self.try_successor(&successors, born_from) {
                Err(Halt::Failed(_, setback)) if setback.why != Why::ParentGone && rest(began, self.deadline) => {}
                done => return done.map(|()| Replacement::Replaced),
            }
        }
    }

    fn check(&self, token: &Token, deadline: Moment) -> Result<Probed> {
        let timeout = Span(now().until(deadline).max(SHORTEST_CHECK));
        probe_on_port(token, &probe(self.how, timeout), self.selectors.port)
    }

    /// Fails unless the process is proved healthy, unhealthy or gone. Stopping it would not move a stranger off its port.
    fn is_healthy_within(&self, token: &Token, patience: Duration) -> Result<bool, Halt> {
        let began = now();
        let deadline = (began + patience).min(self.deadline);
        loop {
            let probed = self.check(token, deadline)?;
            match probed.result {
                Health::Healthy => return Ok(true),
                Health::Gone => return Ok(false),
                _ if rest(began, deadline) => {}
                Health::Unhealthy => return Ok(false),
                _ => return Err(failed(Stage::Probe, probed.reason, probed.detail)),
            }
        }
    }

    /// Looks afresh each time: a successor may crash, and have one of its own.
    fn try_successor(&mut self, selectors: &Selectors, born_from: u64) -> Result<(), Halt> {
        let Found { result, reason, detail, mut processes } = find(selectors)?;
        processes.retain(|one| one.start_ticks >= born_from);
        let new = match (result, &processes[..]) {
            (Presence::Found | Presence::Ambiguous, [new]) => self.answer.new.insert(new.clone()).token.clone(),
            (_, []) if result != Presence::Unknown && reason != Some(Why::ParentGone) => {
                return Err(failed(
                    Stage::Successor,
                    Some(Why::NoMatch),
                    "no successor appeared under the same parent",
                ));
            }
            _ => return Err(failed(Stage::Successor, reason, detail.unwrap_or_default())),
        };
        match self.check(&new, self.deadline)? {
            Probed { result: Health::Healthy, .. } => Ok(()),
            Probed { reason, detail, .. } => Err(failed(Stage::Ready, reason, detail)),
        }
    }
}
