//! One run of `up`: showing its progress, and ending the jobs that it started if they must not outlive it.

use std::fs::File;
use std::io::Write;

use tenure_ops::Record;
use tenure_ops::stack::{self, Observer, Stack, Step};
use tenure_os::portable::AsFd;
use tenure_os::{Caught, Poll, Signals, fd};
use tenure_proto::stack::{EntryKind, StackUp};
use tenure_proto::{Context, Exit, Result, Signal, Text};

use crate::output::{self, Out};
use crate::progress::Waiting;
use crate::show;

pub struct Session {
    out: Out,
    /// Present if the jobs end with this process.
    ties: Option<Ties>,
    signal: Option<Signal>,
    began: Vec<Record>,
    /// The entries that have begun and are not done, each with what it is to do.
    pending: Vec<(String, &'static str)>,
    waiting: Option<Waiting>,
    /// Whether logs are being printed, which would run into a line of progress that is redrawn.
    pub shows_logs: bool,
}

struct Ties {
    /// The jobs get the read end of this pipe. It is what ends them if this process is killed.
    lease: (File, File),
    caught: Caught,
}

impl Session {
    /// What it starts stays, also after an interrupt.
    pub fn lasting(out: Out) -> Self {
        Self { out, ties: None, signal: None, began: Vec::new(), pending: Vec::new(), waiting: None, shows_logs: false }
    }

    pub fn owning(out: Out) -> Result<Self> {
        let caught = Caught::new(&[Signal::INT, Signal::TERM, Signal::HUP]).system("cannot receive signals")?;
        Ok(Self { ties: Some(Ties { lease: fd::pipe().system("cannot make a pipe")?, caught }), ..Self::lasting(out) })
    }

    pub fn up(&mut self, stack: &Stack) -> Result<(StackUp, Vec<Text>)> {
        let lease = self.ties.as_ref().map(|ties| ties.lease.0.try_clone()).transpose().system("cannot copy a pipe")?;
        let up = stack.up(lease.as_ref().map(AsFd::as_fd), self);
        self.waiting = None;
        up.inspect(|(up, _)| output::warn(&up.warnings))
    }

    pub fn watch(&self, poll: &mut Poll) {
        if let Some(ties) = &self.ties {
            ties.caught.watch(poll);
        }
    }

    /// The first signal that asked this process to end.
    pub fn signal(&mut self) -> Option<Signal> {
        self.signal = self.signal.or_else(|| self.ties.as_ref()?.caught.take());
        self.signal
    }

    pub fn say(&self, text: &str) {
        if !self.out.json {
            let _ = std::io::stderr().write_all(text.as_bytes());
        }
    }

    /// Stops what was started, dependents first. Gives whether all of it has ended.
    pub fn stop(&mut self) -> bool {
        let (mut waiting, mut awaited) = ((!self.shows_logs).then(Waiting::new), String::new());
        let stopped = stack::stop_started(&std::mem::take(&mut self.began), &mut |jobs| {
            if let Some(waiting) = &mut waiting {
                waiting.show(jobs);
            } else {
                let labels: Vec<_> = jobs.iter().map(|job| show::label(job.header.name.as_ref(), job.job())).collect();
                let line = format!("waiting for {} to end\n", labels.join(", "));
                if !jobs.is_empty() && line != awaited {
                    self.say(&line);
                    awaited = line;
                }
            }
            // A further signal means not to wait. The lease then ends the rest side by side.
            if let Some(signal) = self.ties.as_ref().and_then(|ties| ties.caught.take()) {
                Signals::die_of(signal);
            }
        });
        drop(waiting);
        output::warn(&stopped.warnings);
        self.say(&show::stopped(&stopped));
        stopped.success()
    }

    fn note_pending(&mut self, step: &Step<'_>) {
        let (name, what) = match *step {
            Step::Began(_) | Step::Queued => return,
            Step::Stopping { name, .. } => (name, Some("end")),
            Step::Starting { name, kind: EntryKind::Task } => (name, Some("finish")),
            Step::Starting { name, .. } | Step::Awaiting { name } => (name, Some("be ready")),
            Step::Done { name, .. } | Step::Failed { name } => (name, None),
        };
        // Every stop is over before anything starts.
        self.pending.retain(|(known, doing)| known != name && (*doing != "end" || what == Some("end")));
        self.pending.extend(what.map(|what| (name.to_owned(), what)));
    }

    /// [`stop`](Self::stop), and then the way to exit.
    pub fn close(mut self, outcome: Result<u8>) -> Result<u8> {
        let is_stopped = self.stop();
        self.exit(is_stopped, outcome)
    }

    pub fn exit(self, is_stopped: bool, outcome: Result<u8>) -> Result<u8> {
        if let Some(signal) = self.signal.filter(|_| is_stopped) {
            // A shell stops a script on Ctrl-C only if the command died of it.
            Signals::die_of(signal);
            return Ok(Exit { signal: Some(signal), ..Exit::default() }.as_code());
        }
        outcome.map(|code| if is_stopped { code } else { code.max(1) })
    }
}

impl Observer for Session {
    fn step(&mut self, step: Step<'_>) {
        self.note_pending(&step);
        let line = match step {
            Step::Began(record) => return self.began.push(record.clone()),
            Step::Queued => "waiting for another `up` or `down` of this stack".to_owned(),
            Step::Stopping { name, why } => format!("{}: stopping, since {why}", Text::from(name)),
            Step::Starting { name, kind: EntryKind::Service } => format!("{name}: starting"),
            Step::Starting { name, kind: EntryKind::Task } => format!("{name}: running"),
            Step::Awaiting { name } => format!("{name}: waiting for the job that it has"),
            Step::Done { name, kind: EntryKind::Service, was_checked: false, .. } => {
                format!("{name}: started, with no `ready` to wait for")
            }
            Step::Done { name, kind, took, .. } => {
                let word = if kind == EntryKind::Task { "done" } else { "ready" };
                format!("{name}: {word} after {}", show::duration(took.as_millis() as u64))
            }
            Step::Failed { name } => format!("{name}: failed"),
        };
        self.waiting = None;
        self.say(&(line + "\n"));
        let each: Vec<String> = self.pending.iter().map(|(name, what)| format!("{name} to {what}")).collect();
        self.waiting = (!each.is_empty() && !self.shows_logs).then(|| Waiting::about(each.join(", ")));
    }

    fn is_cancelled(&mut self) -> bool {
        self.signal().is_some()
    }
}
