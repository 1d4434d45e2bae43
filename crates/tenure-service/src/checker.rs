//! One attempt at a check, in a process of its own. Whatever it does, the service goes on, and can end it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenure_keeper::channel::Inbox;
use tenure_keeper::{Mode, Options, front, lineage};
use tenure_os::procfs::{Family, Stat};
use tenure_os::{Poll, Process, Ready, SignalState, fd, me, now, portable, procfs};
use tenure_proto::record::Header;
use tenure_proto::{Cause, Check, JobId, Moment, Pid, Signal, Span, Spec, json_line};
use tenure_store::Store;

use crate::net::{self, Verdict};

/// How long after its own timeout a checker is ended.
const SLACK: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Finding {
    Passed,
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
}

/// Where a job's members are looked for.
pub struct Holder {
    keeper: Stat,
    home: std::path::PathBuf,
    job: JobId,
}

impl Holder {
    fn members(&self) -> Vec<Stat> {
        let Ok(family) = Family::new() else { return Vec::new() };
        // Read each time, since a member may be orphaned during a check.
        match tenure_os::capabilities::ORPHANS_LEAVE_KEEPER
            .then(|| Store::at(&self.home).ok()?.get(&self.job)?.ok())
            .flatten()
        {
            Some(record) => lineage::members(&self.keeper, &record, &family),
            None => family.descendants(&self.keeper),
        }
    }
}

impl Subject {
    fn keeper(&self, store: &Store) -> Option<Holder> {
        let holder = store.get(&self.header.job)?.ok()?.status.keeper?;
        let keeper = procfs::stat(holder.pid).ok().filter(|stat| stat.identity() == holder)?;
        Some(Holder { keeper, home: store.path().to_owned(), job: self.header.job.clone() })
    }

    /// For a server that ignores `$PORT`, as many do.
    pub fn other_port(&self, store: &Store) -> Option<String> {
        let (wanted, keeper) = (self.header.port?, self.keeper(store)?);
        let members = || keeper.members();
        let listens = |port| net::check(&Check::Port(port), None, &Default::default(), Duration::ZERO, members);
        match (listens(Some(wanted)), listens(None)) {
            (Verdict::NotListening, Verdict::Passed { port, .. }) => {
                Some(format!("it listens on {port} and not on its $PORT, {wanted}, so pass that to the command"))
            }
            _ => None,
        }
    }

    /// `keeper` is `None` when the job has no members.
    pub fn ask_network(&self, check: &Check, keeper: Option<&Holder>, timeout: Duration) -> Finding {
        let members = || keeper.map(Holder::members).unwrap_or_default();
        let statuses = self.spec.service.http_status.clone().unwrap_or_default();
        match net::check(check, self.header.port, &statuses, timeout, members) {
            Verdict::Passed { .. } => Finding::Passed,
            verdict @ Verdict::NotListening => Finding::Absent(verdict.to_string()),
            verdict @ Verdict::WrongOwner { .. } => Finding::WrongOwner(verdict.to_string()),
            verdict @ Verdict::Unknown(_) => Finding::Unknown(verdict.to_string()),
            verdict => Finding::Failed(verdict.to_string()),
        }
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
            timeout: Some(Span(timeout)),
            grace: Some(Span(Duration::ZERO)),
            linger: Some(Span(Duration::ZERO)),
            ..Spec::default()
        };
        let ending = front::run(spec, Options { mode: Mode::Check, ..Options::default() });
        match (ending.error, ending.end) {
            (Some(error), _) => Finding::Unknown(error.message),
            (_, Some((Cause::Timeout, _))) => Finding::Failed("the command timed out".to_owned()),
            _ if ending.status.success() => Finding::Passed,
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
        let keeper = subject.keeper(store);
        let (read, write) = fd::output_pipe()?;
        let (subject, check) = (subject.clone(), check.clone());
        let pid = me::fork_apart(Some(write), move || {
            subject.signals.restore();
            let finding = match &check {
                Check::Cmd(command) => subject.run(command, timeout),
                _ => subject.ask_network(&check, keeper.as_ref(), timeout),
            };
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
        finding.or_else(|| is_lost(self).then(|| Finding::Failed("the check gave no answer".to_owned())))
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
