//! The thread that starts the job for one shell command, and follows it to its end.
//!
//! Output comes through a pipe, and this thread writes it to the job's log. Reading it from the log instead could lose
//! its beginning, because a log drops its oldest bytes. Only a terminal's output is read from the log: it comes slowly
//! enough, and that log is large.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tenure_keeper::channel::Inbox;
use tenure_os::host::{self, Handover};
use tenure_os::portable::AsFd;
use tenure_os::{Poll, fd, now, random};
use tenure_proto::record::{State, Stream};
use tenure_proto::shell::{ShellCommand, ShellInput, ShellStatus};
use tenure_proto::{
    Cause, Code, Context, Error, Event, Exit, Leftovers, Moment, Reason, Report, Result, Size, Span, Spec, Stdin,
};
use tenure_service::console::Client;
use tenure_store::{LogReader, LogWriter, Record};

use super::command::{Command, Ending};
use super::memory::{Origin, is_usable, nearest_usable};
use super::script::{Descriptors, Script, first_line};
use super::{lock, state};
use crate::helper;

const USUAL_TIMEOUT: Span = Span::seconds(120);
const TERMINAL_LOG: Size = Size(16 << 20);
const PIECE_BYTES: usize = 64 << 10;
/// A command saves its state up to four times. Past this in all, its changes are lost.
const MAX_SAVED_BYTES: u64 = 64 << 20;
/// What a command's leftovers get to finish, or to become the programs that they will be listed as.
const SETTLING: Duration = Duration::from_millis(50);
/// Between two looks at whether the input is awaited. It takes two to say so.
const INPUT_PAUSE: Duration = Duration::from_millis(30);
/// Between looks at what no descriptor tells of, while the command runs and after it.
const PAUSE: Duration = Duration::from_millis(5);
const LATER_PAUSE: Duration = Duration::from_millis(500);

enum Source {
    Pipe(File, LogWriter),
    Terminal(LogReader),
    /// The job has let go of the pipe.
    Closed,
}

struct Attendant<'a> {
    command: &'a Command,
    record: Record,
    events: Inbox<Event>,
    /// The report of a job that ended before its start was answered.
    early_report: Option<Report>,
    source: Source,
    buffer: Vec<u8>,
    /// `None` once the command is over.
    foreground: Option<Foreground>,
}

/// What is needed until the command itself is over.
struct Foreground {
    origin: Origin,
    word: String,
    script_file: File,
    saved: File,
    console: Option<Client>,
    /// When the last look at the input began, and whether it was awaited.
    last_look: (Moment, bool),
    /// How bash ended, and when.
    exit: Option<(Exit, Moment)>,
}

pub fn run(command: &Command, request: &ShellCommand, origin: Origin) {
    // A start has a dozen descriptors open, and a host often has only 1,024.
    static TURNS: [Mutex<()>; 8] = [const { Mutex::new(()) }; 8];
    static STARTS: AtomicUsize = AtomicUsize::new(0);
    let turn = lock(&TURNS[STARTS.fetch_add(1, Ordering::Relaxed) % TURNS.len()]);
    let attendant = Attendant::start(command, request, origin);
    drop(turn);
    let mut progress = command.progress();
    progress.record = Some(attendant.as_ref().map(|attendant| attendant.record.clone()).map_err(Error::clone));
    progress.stop_if_cancelled();
    progress.wake();
    drop(progress);
    if let Ok(attendant) = attendant {
        attendant.follow();
    }
}

pub fn status_of(cause: Cause) -> ShellStatus {
    match cause {
        Cause::Exit => ShellStatus::Exited,
        Cause::Timeout => ShellStatus::TimedOut,
        _ => ShellStatus::Stopped,
    }
}

/// `None` if the job has not ended, or its command is known not to have run.
fn report_among(mut events: Vec<Event>) -> Option<Report> {
    match events.pop()? {
        Event::Ended { report, .. } if !events.iter().any(|event| matches!(event, Event::Failed { .. })) => {
            Some(*report)
        }
        _ => None,
    }
}

impl<'a> Attendant<'a> {
    fn start(command: &'a Command, request: &ShellCommand, origin: Origin) -> Result<Self> {
        let (shell, input) = (&command.shell, request.input.unwrap_or_default());
        let has_terminal = input == ShellInput::Terminal;
        let pipe = || fd::output_pipe().system("cannot make a pipe");
        let file = || host::memory_file(b"").system("cannot make a file");
        let (mut script_file, mut saved) = (file()?, file()?);
        let mut handover = Handover::default();
        let mut hand_down_pipe =
            || pipe().and_then(|(read, write)| Ok((read, helper::hand_down(&mut handover, write)?)));
        let (output, (events, events_number)) =
            ((!has_terminal).then(&mut hand_down_pipe).transpose()?, hand_down_pipe()?);
        let descriptors = Descriptors::new(
            helper::hand_down(&mut handover, &script_file)?,
            helper::hand_down(&mut handover, &saved)?,
            output.as_ref().map(|(_, number)| *number),
        );
        let descriptors = descriptors.ok_or_else(|| {
            Error::new(Code::Busy, "the limit on open files is too low for a shell; raise `ulimit -n`")
        })?;

        let word = format!("{:016x}", random());
        io::Write::write_all(&mut saved, first_line(&word).as_bytes()).system("cannot write to a file")?;
        let script = Script {
            command: &request.command,
            changes: &origin.changes,
            directory: &origin.directory,
            is_directory_gone: !is_usable(&origin.directory),
            last_code: origin.last_code,
            descriptors,
            word: &word,
        };
        let written = io::Write::write_all(&mut script_file, &script.text(&shell.interpreter));
        written.and_then(|()| script_file.rewind()).system("cannot write the command's script")?;

        let mut spec = Spec {
            argv: shell.interpreter.arguments(descriptors),
            workspace: Some(shell.workspace.as_text().clone()),
            cwd: Some(nearest_usable(&origin.directory).into()),
            env: shell.environment.clone(),
            env_clear: true,
            timeout: Some(request.timeout.unwrap_or(USUAL_TIMEOUT)),
            leftovers: Some(Leftovers::Keep),
            // `SETTLING` takes its place.
            linger: Some(Span::seconds(0)),
            events: Some(format!("fd:{events_number}").into()),
            log_size: has_terminal.then_some(TERMINAL_LOG),
            passed_fds: [descriptors.script, descriptors.saved].into_iter().chain(descriptors.output).collect(),
            ..Spec::default()
        };
        spec.service.pty = has_terminal;
        spec.service.stdin = (input == ShellInput::Pipe).then_some(Stdin::Pipe);
        // The terminal is tenure's, and not the one that the shell's owner has.
        spec.env.retain(|entry| !(has_terminal && entry.as_bytes().starts_with(b"TERM=")));
        let log_size = spec.log_size();
        let mut events = Inbox::new(events);
        let (job, early_report) = match helper::start_with(handover, spec, Some(shell.lease.as_fd())) {
            Ok(started) => (started.job, None),
            // A command can kill its keeper before that has seen it run, and it still has a result.
            Err(error) => report_among(events.take()).map(|report| (report.job.clone(), Some(report))).ok_or(error)?,
        };

        let lost = || Error::new(Code::BadRecord, format!("the record of job {job} has been lost"));
        let record = origin.store.get(&job).and_then(Result::ok).ok_or_else(lost)?;
        let source = match output {
            Some((pipe, _)) => Source::Pipe(pipe, LogWriter::resume(&record.store, &job, log_size)),
            None => Source::Terminal(LogReader::new(&record.store, &job, 0)),
        };
        // It fails if the command has ended already.
        let console = (input != ShellInput::None).then(|| Client::connect(&record).ok()).flatten();
        let foreground =
            Some(Foreground { origin, word, script_file, saved, console, last_look: (now(), false), exit: None });
        Ok(Self { command, record, events, early_report, source, buffer: Vec::new(), foreground })
    }

    fn follow(mut self) {
        let report = loop {
            if let Some(report) = self.early_report.take() {
                break report;
            }
            self.sleep();
            if !self.command.progress().is_stream_full() {
                self.read(PIECE_BYTES);
            }
            if let Some(report) = self.hear() {
                break report;
            }
            match self.foreground.as_ref().map(|foreground| foreground.exit) {
                Some(None) => self.look_at_input(),
                // If it is not kept, bash ended because the job is being stopped, and the report will say why.
                Some(Some((exit, at))) if now() >= at + SETTLING && self.is_kept() => {
                    let ending = self.conclude(ShellStatus::Exited, exit.as_code());
                    let mut progress = self.command.progress();
                    progress.ending = ending;
                    progress.wake();
                }
                _ => {}
            }
        };
        let mut ending = self.conclude(status_of(report.cause), report.status().as_code());
        if let Some(ending) = ending.as_mut().filter(|_| !report.is_clean()) {
            ending.warnings.push(format!("job {} may have left processes: it is {}", report.job, report.outcome));
        }
        let mut progress = self.command.progress();
        progress.ending = progress.ending.take().or(ending);
        progress.report = Some(report);
        progress.wake();
    }

    fn sleep(&mut self) {
        let mut poll = Poll::default();
        self.events.watch(&mut poll);
        match &self.source {
            _ if self.command.progress().is_stream_full() => poll.until(now() + PAUSE),
            Source::Pipe(pipe, _) => poll.readable(pipe),
            Source::Terminal(reader) if reader.has_more() => poll.until(now()),
            Source::Terminal(_) => poll.until(now() + if self.foreground.is_some() { PAUSE } else { LATER_PAUSE }),
            Source::Closed => &mut poll,
        };
        match &self.foreground {
            Some(Foreground { exit: Some((_, at)), .. }) => poll.until((*at + SETTLING).max(now() + PAUSE)),
            Some(Foreground { console: Some(_), last_look, .. }) => poll.until(last_look.0 + INPUT_PAUSE),
            _ => &mut poll,
        };
        poll.wait();
    }

    /// The report, once the job has ended.
    fn hear(&mut self) -> Option<Report> {
        for event in self.events.take() {
            match (event, &mut self.foreground) {
                (Event::Ended { report, .. }, _) => return Some(*report),
                (Event::Exited { leader, .. }, Some(foreground)) => foreground.exit = Some((leader.exit, now())),
                _ => {}
            }
        }
        // Guard and keeper were both killed, so a stop has to find the members.
        self.events.is_closed().then(|| {
            let record = self.record.reread().unwrap_or_else(|| self.record.clone());
            let report = crate::stop_records(vec![record], None).jobs.pop();
            report.unwrap_or_else(|| tenure_keeper::recovery::unverified(&self.record, Reason::NoRecord))
        })
    }

    fn is_kept(&self) -> bool {
        // The command may have deleted the record. It must then not wait for its leftovers.
        self.record.reread().is_none_or(|record| matches!(record.state(), State::Kept | State::Paused))
    }

    /// Reads what is there, and stops once that is `most` bytes.
    fn read(&mut self, most: usize) {
        let mut total = 0;
        while total < most {
            self.buffer.clear();
            match &mut self.source {
                Source::Closed => {}
                Source::Pipe(pipe, log) => {
                    self.buffer.reserve_exact(PIECE_BYTES);
                    match fd::read_into(&*pipe, &mut self.buffer) {
                        Ok(0) => self.source = Source::Closed,
                        Ok(_) => log.write(Stream::Stdout, &self.buffer),
                        Err(_) => {}
                    }
                }
                Source::Terminal(reader) => {
                    let output = reader.read(PIECE_BYTES * 4);
                    if output.dropped_bytes > 0 {
                        self.command.progress().add_gap(output.dropped_bytes);
                    }
                    output.chunks.iter().for_each(|chunk| self.buffer.extend(chunk.data.as_bytes()));
                }
            }
            if self.buffer.is_empty() {
                return;
            }
            self.command.progress().add_output(&self.buffer);
            total += self.buffer.len();
        }
    }

    /// Reads all that has been written so far, and does not chase a leftover that goes on writing.
    fn catch_up(&mut self) {
        let most = match (&self.source, self.foreground.as_mut().and_then(|foreground| foreground.console.as_mut())) {
            (Source::Pipe(pipe, _), _) => fd::waiting(pipe),
            (Source::Terminal(_), console) => {
                // The service empties the terminal before it answers.
                let _ = console.map(Client::is_input_awaited);
                TERMINAL_LOG.0 as usize
            }
            (Source::Closed, _) => 0,
        };
        self.read(most);
    }

    fn look_at_input(&mut self) {
        let Some(Foreground { console: Some(console), last_look, .. }) = &mut self.foreground else { return };
        let (began, (earlier, was_awaited)) = (now(), *last_look);
        if began < earlier + INPUT_PAUSE {
            return;
        }
        let is_wanted = self.command.progress().waiters > 0;
        let is_awaited = is_wanted && console.is_input_awaited().unwrap_or(false);
        *last_look = (began, is_awaited);
        // Twice, so that a program that only glances at its input does not count.
        let since = (is_awaited && was_awaited).then_some(earlier);
        if since.is_some() {
            self.catch_up();
        }
        let mut progress = self.command.progress();
        progress.awaits_input_since = since;
        if since.is_some() {
            progress.wake();
        }
    }

    /// Reads the last output and hands the state to the shell. `None` if the command was over before.
    fn conclude(&mut self, status: ShellStatus, code: u8) -> Option<Ending> {
        self.catch_up();
        let Foreground { origin, word, script_file, mut saved, .. } = self.foreground.take()?;
        let mut bytes = Vec::new();
        let _ = saved.rewind().and_then(|()| (&saved).take(MAX_SAVED_BYTES).read_to_end(&mut bytes));
        // The keeper has both files for as long as anything is left.
        let _ = (script_file.set_len(0), saved.set_len(0));
        let snapshots = ["before", "after"].map(|when| state::find(&bytes, &format!("{word}{when}")));
        let shell = &self.command.shell;
        let warnings = lock(&shell.memory).take_on(&shell.workspace, &origin, status, code, snapshots);
        Some(Ending { status, code, warnings })
    }
}
