use std::collections::VecDeque;
use std::time::Duration;

use tenure_ops::merged::{Entry, Event, Merged, Selection};
use tenure_ops::{Follower, Plain, Record, Registry, find_job};
use tenure_os::me::with_many_descriptors;
use tenure_os::{Poll, now, wall_ms};
use tenure_proto::{Error, Label, Pattern, Result, Size, Span, Text};

use crate::lines::Printer;
use crate::output::{self, Out};
use crate::progress::{self, Waiting};
use crate::show;

/// How much is held in memory at a time, when it need not be one document.
const BATCH_BYTES: usize = 1 << 20;
/// How long `-f --plain` holds back an unfinished line, which may yet be redrawn.
const QUIET: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The jobs' ids, or their names in the workspace [default: all its jobs]
    #[arg(value_name = "JOB")]
    jobs: Vec<Text>,
    /// The workspace that has the jobs [default: the current workspace]
    #[arg(short, long)]
    workspace: Option<Text>,
    /// Only the workspace's jobs with this label (repeats)
    #[arg(long, value_name = "K=V", conflicts_with_all = ["jobs", "after", "max_bytes", "wait"])]
    label: Vec<Label>,
    /// Keep printing until the job ends; for several jobs, include those that start later
    #[arg(short, long)]
    follow: bool,
    /// Only this many lines, from the end
    #[arg(short = 'n', long, alias = "tail")]
    lines: Option<usize>,
    /// Put the time before each line
    #[arg(short, long)]
    timestamps: bool,
    /// Only from then on: a duration such as 10m, or a time such as 2030-01-31T12:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = since)]
    since: Option<u64>,
    /// Only the lines that match
    #[arg(long, value_name = "REGEX")]
    grep: Option<Pattern>,
    /// Go on from where an earlier --json stopped, by the `cursor` that it printed
    #[arg(long, value_name = "CURSOR")]
    after: Option<u64>,
    /// Print at most this much
    #[arg(long, value_name = "SIZE")]
    max_bytes: Option<Size>,
    /// If there is nothing yet, wait this long for something
    #[arg(long, value_name = "DURATION", conflicts_with = "follow")]
    wait: Option<Span>,
    /// Remove colours, and keep only the last state of a line that was redrawn
    #[arg(long)]
    plain: bool,
    #[command(flatten)]
    out: Out,
}

/// In milliseconds since 1970.
fn since(text: &str) -> Result<u64, &'static str> {
    if let Ok(Span(span)) = text.parse() {
        return Ok(wall_ms().saturating_sub(span.as_millis() as u64));
    }
    let time = text.parse::<jiff::Timestamp>().map(|time| time.as_millisecond().max(0) as u64);
    time.map_err(|_| "expected a duration such as 10m, or a time with its offset, such as 2030-01-31T12:00:00Z")
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let is_by_line = self.timestamps || self.since.is_some() || self.grep.is_some();
        if let ([job], false) = (&self.jobs[..], is_by_line) {
            return self.print_bytes(find_job(job, self.workspace.as_ref())?);
        }
        if self.after.is_some() || self.max_bytes.is_some() || self.wait.is_some() {
            return Err(Error::usage(
                "--after, --max-bytes and --wait need exactly one JOB, and none of --timestamps, --since and --grep",
            ));
        }
        // Each job that is followed takes one.
        with_many_descriptors(|| self.print_lines())
    }

    fn print_lines(&self) -> Result<u8> {
        let selection = Selection {
            workspace: self.workspace.clone(),
            jobs: self.jobs.clone(),
            labels: self.label.clone(),
            follow: self.follow,
            since_ms: self.since,
            grep: self.grep.clone(),
            plain: self.plain,
            may_be_absent: false,
        };
        if self.jobs.is_empty() {
            self.workspace.iter().try_for_each(Registry::check_typed)?;
        }
        let printer = Printer::new(self.out.json, self.timestamps);
        let (mut merged, mut printer) = match &self.jobs[..] {
            [job] => (Merged::of_job(find_job(job, self.workspace.as_ref())?, selection), printer.without_names()),
            _ => (Merged::new(selection)?, printer),
        };
        output::warn(merged.warnings());
        if !self.label.is_empty() && !self.follow && self.since.is_none() && merged.records().next().is_none() {
            output::complain(&format!("no job of the workspace has a log and {}", super::with_labels(&self.label)));
        }
        if !self.jobs.is_empty() {
            merged.records().for_each(|record| self.explain_if_empty(record));
        } else if self.label.is_empty()
            && !self.follow
            && self.since.is_none()
            && !self.out.json
            && merged.records().next().is_none()
        {
            output::complain("no job of this workspace has a log: `tenure start` keeps one, and `tenure run` does not");
        }
        let label = |record: &Record| record.header.name.clone().unwrap_or_else(|| record.job().as_str().into());
        printer.reserve(&merged.records().map(label).collect::<Vec<_>>());
        let read = |merged: &mut Merged| -> Result<Vec<Entry>> {
            let mut entries = merged.read()?;
            let is_of_log = |entry: &Entry| matches!(entry.event, Event::Output { .. } | Event::Dropped { .. });
            entries.retain(|entry| self.jobs.len() != 1 || is_of_log(entry));
            Ok(entries)
        };
        if let Some(lines) = self.lines {
            let (began, mut last, mut later) = (wall_ms(), VecDeque::new(), Vec::new());
            loop {
                for entry in read(&mut merged)? {
                    let is_new = self.follow && entry.time_ms.is_some_and(|time| time > began);
                    if is_new || !later.is_empty() {
                        later.push(entry);
                    } else {
                        last.push_back(entry);
                    }
                }
                last.drain(..last.len().saturating_sub(lines));
                if !merged.has_more() || !later.is_empty() {
                    break;
                }
            }
            last.extend(later);
            printer.print(last.make_contiguous());
        }
        let is_silent = self.follow && self.lines.is_none();
        let mut waiting = is_silent.then(|| Waiting::about("the first line of output"));
        while !merged.is_over() {
            let mut poll = Poll::default();
            merged.watch(&mut poll);
            poll.wait();
            let entries = read(&mut merged)?;
            waiting.take_if(|_| !entries.is_empty());
            printer.print(&entries);
        }
        Ok(0)
    }

    fn explain_if_empty(&self, record: &Record) {
        if self.out.json || Follower::new(record.clone(), 0).end() > 0 {
            return;
        }
        let job = progress::label(record);
        match show::why_no_log(record) {
            Some(why) => output::complain(&format!("{job} has no log: {why}")),
            None if !record.is_live() => output::remark(&format!("{job} wrote nothing")),
            None if self.follow || self.wait.is_some() => {}
            None => output::remark(&format!("{job} has written nothing yet")),
        }
    }

    fn print_bytes(&self, record: Record) -> Result<u8> {
        self.explain_if_empty(&record);
        let mut waiting = (self.follow || self.wait.is_some()).then(|| Waiting::for_job(&record, "to write something"));
        let mut plain = self.plain.then(|| Plain::new(&record.store, record.job()));
        let mut follower = Follower::new(record, self.after.unwrap_or(0));
        if let Some(lines) = self.lines {
            follower.skip_to_last(lines);
        }
        let mut room = self.max_bytes.map_or(usize::MAX, |size| size.0 as usize);
        let mut deadline = (!self.follow).then(|| now() + self.wait.map(|span| span.0).unwrap_or_default());
        let is_one_document = self.out.json && !self.follow;
        // Without -f, a job that writes faster than we print must not keep us here.
        let end = if self.follow || self.wait.is_some() { u64::MAX } else { follower.end() };
        for is_first in [true].into_iter().chain(std::iter::repeat(false)) {
            let limit = if is_one_document { room } else { room.min(BATCH_BYTES) };
            let mut output = follower.read_by(limit, deadline);
            drop(waiting.take());
            let length: usize = output.chunks.iter().map(|chunk| chunk.data.as_bytes().len()).sum();
            let is_cut_by_room = length + 4 > limit && limit < BATCH_BYTES;
            let is_done = if self.follow { output.closed } else { length == 0 || output.cursor >= end };
            let is_last = is_one_document || is_done || is_cut_by_room;
            if let Some(plain) = &mut plain {
                plain.strip(&mut output);
                if is_last {
                    plain.finish(&mut output, limit);
                } else if length == 0 {
                    plain.flush(&mut output);
                }
            }
            // What was lost before the last lines is not missed.
            let is_missed = !(is_first && self.lines.is_some() && length > 0);
            if output.dropped_bytes > 0 && !self.out.json && is_missed {
                output::complain(&format!("{} bytes of output are no longer in the log", output.dropped_bytes));
            }
            if self.out.json {
                if is_last || output.is_news() {
                    self.out.show(&output, |_| String::new());
                }
            } else {
                output::print(
                    &output.chunks.iter().flat_map(|chunk| chunk.data.as_bytes()).copied().collect::<Vec<_>>(),
                );
            }
            if is_last {
                break;
            }
            room -= length;
            deadline = if self.follow { (self.plain && length > 0).then(|| now() + QUIET) } else { Some(now()) };
        }
        Ok(0)
    }
}
