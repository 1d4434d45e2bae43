//! One attempt at a check. It runs in a process of its own, so the service process goes on whatever happens to it, and
//! can end it.

use std::cell::Cell;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenure_keeper::channel::Inbox;
use tenure_keeper::{Mode, Options, front, lineage};
use tenure_os::capabilities::ORPHANS_LEAVE_KEEPER;
use tenure_os::procfs::{Family, Stat};
use tenure_os::{Poll, Process, Ready, SignalState, fd, me, now, portable, procfs};
use tenure_proto::record::Header;
use tenure_proto::{Cause, Check, Identity, JobId, Moment, Pid, Signal, Span, Spec, Text, json_line};
use tenure_store::Store;

use crate::debugger;
use crate::net::{self, Verdict};
use crate::successor::Members;

/// How long after its own timeout a checker is ended.
const SLACK: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Finding {
    /// With where the job listens, if it does.
    Passed(Option<Check>),
    /// There is nothing to ask yet.
    Absent(String),
    Failed(String),
    WrongOwner(String),
    /// The check could not be made, which says nothing about the job.
    Unknown(String),
}

/// The job that is being checked.
#[derive(Clone)]
pub struct Subject {
    pub spec: Spec,
    pub header: Header,
    pub signals: SignalState,
    /// As the record last named it. Checks go on by this if the record is lost.
    keeper: Cell<Option<Identity>>,
}

/// Where a job's members are looked for.
pub struct Holder {
    keeper: Stat,
    home: std::path::PathBuf,
    job: JobId,
    /// Set once a list of members may have lacked some.
    was_blind: Cell<bool>,
}

impl Holder {
    fn members(&self) -> Vec<Stat> {
        let family = Family::new();
        // Read each time, since a member may be orphaned during a check.
        let record = ORPHANS_LEAVE_KEEPER.then(|| Store::at(&self.home).ok()?.get(&self.job)?.ok());
        let members = match (&family, &record) {
            (Err(_), _) => Vec::new(),
            (Ok(family), Some(Some(record))) => lineage::members(&self.keeper, record, family),
            (Ok(family), _) => family.descendants(&self.keeper),
        };
        if family.is_err() || matches!(record, Some(None)) || alive(self.keeper.identity()).is_none() {
            self.was_blind.set(true);
        }
        members
    }
}

fn alive(process: Identity) -> Option<Stat> {
    procfs::stat(process.pid).ok().filter(|stat| stat.identity() == process && stat.is_alive())
}

impl Subject {
    pub fn new(spec: Spec, header: Header, signals: SignalState) -> Self {
        Self { spec, header, signals, keeper: Cell::new(None) }
    }

    pub fn keeper(&self, store: &Store) -> Option<Holder> {
        let recorded = || alive(store.get(&self.header.job)?.ok()?.status.keeper?);
        let keeper = self.keeper.get().and_then(alive).or_else(recorded)?;
        self.keeper.set(Some(keeper.identity()));
        Some(Holder {
            keeper,
            home: store.path().to_owned(),
            job: self.header.job.clone(),
            was_blind: Cell::new(false),
        })
    }

    /// The members, and which of them hold the listener that the readiness check is about. `None` if that is not known.
    pub fn members(&self, store: &Store) -> Option<Members> {
        let keeper = self.keeper(store)?;
        let all = keeper.members();
        let check = self.spec.service.ready.as_ref()?.from_directory(self.header.directory.as_path());
        let holders = net::holders(&check, self.header.port, &all);
        (!keeper.was_blind.get()).then(|| Members::new(keeper.keeper, all, holders))
    }

    /// For a server that ignores `$PORT`, as many do.
    pub fn other_port(&self, store: &Store) -> Option<String> {
        let (wanted, keeper) = (self.header.port?, self.keeper(store)?);
        let members = || keeper.members();
        let listens = |port| net::check(&Check::Port(port), None, &Default::default(), Duration::ZERO, members);
        match (listens(Some(wanted)), listens(None)) {
            (Verdict::NotListening, Verdict::Passed { port: Some(port), .. }) => {
                Some(format!("it listens on {port} and not on its $PORT, {wanted}, so pass that to the command"))
            }
            _ => None,
        }
    }

    /// For a check that says nothing of a listener: the job's port, or any if it has none, if a member listens there.
    pub fn listener(&self, keeper: &Holder) -> Option<Check> {
        let check = Check::Port(self.header.port);
        let verdict = net::check(&check, None, &Default::default(), Duration::ZERO, || keeper.members());
        matches!(verdict, Verdict::Passed { .. }).then_some(check)
    }

    /// Who is in the way of the readiness check of a job that has no members. That is why most servers die at once.
    pub fn stranger(&self) -> Option<String> {
        let verdict = match self.spec.service.ready.as_ref()? {
            Check::Log(_) => return None,
            Check::Cmd(_) => net::other_job(self.header.port?, Vec::new)?,
            check => self.ask_network(check, Duration::ZERO, Vec::new),
        };
        matches!(verdict, Verdict::WrongOwner { .. }).then(|| verdict.to_string())
    }

    fn ask_network(&self, check: &Check, timeout: Duration, members: impl FnMut() -> Vec<Stat>) -> Verdict {
        let statuses = self.spec.service.http_status.clone().unwrap_or_default();
        net::check(
            &check.from_directory(self.header.directory.as_path()),
            self.header.port,
            &statuses,
            timeout,
            members,
        )
    }

    fn ask(&self, check: &Check, keeper: Option<&Holder>, timeout: Duration) -> Finding {
        let blind = || Finding::Unknown("the job's members cannot be listed".to_owned());
        let Some(keeper) = keeper else { return blind() };
        let members = || keeper.members();
        let verdict = match check {
            Check::Cmd(command) => {
                let rival = || net::other_job(self.header.port?, members);
                // Before, so that it is not asked, and after, since it may have come meanwhile.
                match rival().map_or_else(|| Ok(self.run(command, timeout)), Err).map(|ran| (rival(), ran)) {
                    Err(verdict) | Ok((Some(verdict), _)) => verdict,
                    Ok((None, Finding::Passed(_))) => return Finding::Passed(self.listener(keeper)),
                    Ok((None, ran)) => return ran,
                }
            }
            _ => self.ask_network(check, timeout, members),
        };
        match verdict {
            Verdict::Passed { port, .. } => Finding::Passed(Some(match check {
                Check::Unix(_) => check.from_directory(self.header.directory.as_path()),
                Check::Port(None) => Check::Port(self.header.port),
                _ => Check::Port(port),
            })),
            _ if keeper.was_blind.get() => blind(),
            Verdict::NotListening => Finding::Absent(verdict.to_string()),
            Verdict::WrongOwner { .. } => Finding::WrongOwner(verdict.to_string()),
            Verdict::Unknown(_) => Finding::Unknown(verdict.to_string()),
            Verdict::Failed(_) => Finding::Failed(verdict.to_string()),
        }
    }

    fn is_debugged(&self, keeper: &Holder) -> bool {
        let service = &self.spec.service;
        let port = |check: &Check| match check {
            Check::Port(port) => *port,
            Check::Http(url) => url.port,
            Check::Unix(_) | Check::Log(_) | Check::Cmd(_) => None,
        };
        let own: Vec<u16> =
            service.ready.iter().chain(&service.health).filter_map(port).chain(self.header.port).collect();
        let inherited = debugger::VARIABLES.into_iter().filter_map(std::env::var_os).filter(|_| !self.spec.env_clear);
        let environment: Vec<Text> = inherited.map(Text::from).chain(self.spec.env.iter().cloned()).collect();
        debugger::holds(&keeper.members(), &environment, &own)
    }

    /// As a job, so that nothing that the command starts is left.
    fn run(&self, command: &str, timeout: Duration) -> Finding {
        let can_enter = me::may_enter(self.header.directory.as_path()).is_ok();
        let port = self.header.port.map(|port| format!("PORT={port}").into());
        let spec = Spec {
            shell: Some(command.into()),
            workspace: Some(self.header.workspace.as_text().clone()),
            cwd: can_enter.then(|| self.header.directory.clone()),
            env: self.spec.env.iter().cloned().chain(port).collect(),
            env_clear: self.spec.env_clear,
            user: self.spec.user.clone(),
            timeout: Some(Span(timeout)),
            grace: Some(Span(Duration::ZERO)),
            linger: Some(Span(Duration::ZERO)),
            ..Spec::default()
        };
        let ending =
            front::run(spec, Options { mode: Mode::Check, checked_mark: self.header.mark, ..Options::default() });
        match (ending.error, ending.end) {
            (Some(error), _) => Finding::Unknown(error.message),
            (_, Some((Cause::Timeout, _))) => Finding::Failed("the command timed out".to_owned()),
            _ if ending.status.success() => Finding::Passed(None),
            // The shell's codes for a program that is not executable or not there, which say nothing about the job.
            _ if matches!(ending.status.code, Some(126 | 127)) => {
                Finding::Unknown(format!("the shell could not run the command: {}", ending.status))
            }
            _ => Finding::Failed(format!("the command ended with {}", ending.status)),
        }
    }
}

/// Dropping it ends it.
pub struct Checker {
    pid: Pid,
    finding: Inbox<Finding>,
    deadline: Moment,
}

impl Checker {
    pub fn start(subject: &Subject, store: &Store, check: &Check, timeout: Duration) -> std::io::Result<Self> {
        let check = check.clone();
        Self::fork(subject, store, timeout, move |subject, keeper| subject.ask(&check, keeper, timeout))
    }

    /// It passes if a debugger holds the job. Reading a process's arguments can block, so this too is done apart.
    pub fn for_debugger(subject: &Subject, store: &Store) -> std::io::Result<Self> {
        Self::fork(subject, store, SLACK, |subject, keeper| {
            let is_held = keeper.is_some_and(|keeper| subject.is_debugged(keeper));
            if is_held { Finding::Passed(None) } else { Finding::Absent("no debugger".to_owned()) }
        })
    }

    fn fork(
        subject: &Subject,
        store: &Store,
        timeout: Duration,
        work: impl FnOnce(&Subject, Option<&Holder>) -> Finding + Send + 'static,
    ) -> std::io::Result<Self> {
        let keeper = subject.keeper(store);
        let (read, write) = fd::output_pipe()?;
        let subject = subject.clone();
        let pid = me::fork_apart(Some(write), move || {
            subject.signals.restore();
            let finding = work(&subject, keeper.as_ref());
            u8::from(portable::answer(&json_line(&finding)).is_err())
        })?;
        Ok(Self { pid, finding: Inbox::new(read), deadline: now() + timeout + SLACK })
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.finding.watch(poll);
        poll.until(self.deadline);
    }

    pub fn finding(&mut self, ready: &Ready) -> Option<Finding> {
        let is_lost = |this: &Self| this.finding.is_closed() || now() >= this.deadline;
        let finding = self.finding.take_if_ready(ready).pop();
        finding.or_else(|| is_lost(self).then(|| Finding::Unknown("the check gave no answer".to_owned())))
    }
}

impl Drop for Checker {
    /// TERM first: a checker that is a front then stays until its job is empty.
    fn drop(&mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            self.finding.take();
            // While its pipe is open it has not been reaped, so the pid is still the checker's.
            let Some(checker) = Process::child(self.pid).filter(|_| !self.finding.is_closed()) else { return };
            let _ = checker.send(signal);
            let mut poll = Poll::default();
            self.finding.watch_for_end(&mut poll);
            poll.until(now() + Duration::from_millis(100)).wait();
        }
    }
}
