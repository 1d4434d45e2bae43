//! The line on a terminal that says what a slow command is waiting for.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use console::Term;
use tenure_ops::{self as ops, Record};
use tenure_os::{now, terminal};
use tenure_proto::record::State;
use tenure_proto::{Moment, Text};

use crate::show;

/// A wait that is shorter than this shows nothing.
const MOMENT: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(200);

/// Shows the line until it is dropped, and then erases it. On a terminal it has a thread, so it must not live across a fork.
pub struct Waiting(Option<(Sender<Vec<Record>>, JoinHandle<()>)>);

/// Whether stderr is a terminal on which a line can be redrawn.
fn can_redraw() -> bool {
    Term::stderr().is_term() && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb")
}

/// A command in the background would write over its shell's prompt.
fn is_in_front() -> bool {
    !terminal::is_in_background(std::io::stderr())
}

impl Waiting {
    /// For a stop.
    pub fn new() -> Self {
        Self::about("the jobs to end")
    }

    /// `what` follows "waiting for".
    pub fn about(what: impl AsRef<str>) -> Self {
        if !can_redraw() {
            return Self(None);
        }
        let (what, (sender, receiver)) = (Text::from(what.as_ref()).to_string(), mpsc::channel());
        Self(std::thread::Builder::new().spawn(move || draw(&what, &receiver)).ok().map(|thread| (sender, thread)))
    }

    /// `what` follows the job's name.
    pub fn for_job(record: &Record, what: &str) -> Self {
        Self::about(format!("{} {what}", label(record)))
    }

    /// Does `work`, and erases the line before its result can be printed.
    pub fn during<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    /// Names these jobs and their processes instead, until they have ended.
    pub fn show(&mut self, records: &[Record]) {
        if let Some((sender, _)) = &self.0 {
            let _ = sender.send(records.to_vec());
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

/// For work that forks. With no thread to keep time, the line is there from the start.
pub fn while_forking<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let is_shown = can_redraw() && is_in_front() && put(&format!("waiting for {what}"));
    let result = work();
    if is_shown {
        let _ = Term::stderr().clear_line();
    }
    result
}

pub fn label(record: &Record) -> String {
    format!("job {}", record.header.name.as_ref().map_or_else(|| record.job().to_string(), Text::to_string))
}

fn put(line: &str) -> bool {
    let terminal = Term::stderr();
    let width = usize::from(terminal.size().1).saturating_sub(1);
    terminal.clear_line().and_then(|()| terminal.write_str(&console::truncate_str(line, width, "…"))).is_ok()
}

fn draw(what: &str, news: &Receiver<Vec<Record>>) {
    let (began, mut records, mut is_shown): (Moment, _, _) = (now(), Vec::new(), false);
    let mut next = began + MOMENT;
    loop {
        match news.recv_timeout(now().until(next)) {
            Ok(fresh) => records = fresh,
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {
                if is_in_front() {
                    let subject = ending(&records).unwrap_or_else(|| what.to_owned());
                    is_shown |= put(&format!("{:.1}s, waiting for {subject}", began.until(now()).as_secs_f32()));
                }
                next = now() + REDRAW;
            }
        }
    }
    if is_shown && is_in_front() {
        let _ = Term::stderr().clear_line();
    }
}

/// The jobs that have yet to end, with what is left of the first few.
fn ending(records: &[Record]) -> Option<String> {
    let unfinished = records.iter().filter_map(Record::reread).filter(|record| record.state() != State::Ended);
    let first: Vec<Record> = unfinished.take(8).collect();
    let mut jobs = ops::describe(&first).ok().filter(|jobs| !jobs.is_empty())?;
    ops::once_each(&mut jobs);
    let each = jobs.iter().map(|job| {
        let members: Vec<String> =
            job.processes.iter().take(20).map(|member| format!("{} ({})", member.name, member.pid)).collect();
        let what = if job.report.is_some() { "its --on-end hook".to_owned() } else { members.join(", ") };
        format!("{}: {what}", show::label(job.name.as_ref(), &job.job))
    });
    let total = if first.len() < 8 { first.len() } else { records.len() };
    Some(format!("{} to end  {}", show::count(total, "job"), each.collect::<Vec<_>>().join("; ")))
}
