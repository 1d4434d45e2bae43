//! A shell command as its callers see it: the output and status so far, and waiting for more.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tenure_os::now;
use tenure_proto::record::Request;
use tenure_proto::shell::{LeftRunning, ShellResult, ShellStatus};
use tenure_proto::{Code, Error, JobId, Moment, Report, Result};
use tenure_service::plain::PlainText;
use tenure_store::Record;

use super::memory::Retreat;
use super::output::{HeadAndTail, gap_line};
use super::{Shared, lock};

/// With this much output not taken from its stream, a command has to wait.
const STREAM_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Command {
    pub(super) shell: Arc<Shared>,
    progress: Arc<Mutex<Progress>>,
}

/// How the command itself ended. Its leftovers may live on.
pub(super) struct Ending {
    pub status: ShellStatus,
    /// What `tenure run` would exit with.
    pub code: u8,
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub(super) struct Progress {
    /// `None` while it is starting.
    pub record: Option<Result<Record>>,
    pub is_cancelled: bool,
    pub ending: Option<Ending>,
    /// Present once the job has ended, leftovers and all.
    pub report: Option<Report>,
    /// Of the last two looks that both found the input awaited, when the first began.
    pub awaits_input_since: Option<Moment>,
    pub waiters: usize,
    /// How many bytes the command has written.
    cursor: u64,
    plain: PlainText,
    kept: HeadAndTail,
    stream: Option<String>,
    /// When the wait that is taking the stream, in several calls, is to yield.
    stream_deadline: Option<Moment>,
    /// A caller has begun to take the stream, and has had no result yet.
    is_stream_followed: bool,
    /// The move that the last result told of.
    retreat: Option<Retreat>,
    wakers: Vec<Waker>,
}

impl Progress {
    pub fn add_output(&mut self, bytes: &[u8]) {
        self.cursor += bytes.len() as u64;
        let text = self.plain.push(bytes);
        self.add_text(&text);
    }

    pub fn add_gap(&mut self, bytes: u64) {
        self.flush();
        self.cursor += bytes;
        self.kept.skip(bytes);
        if let Some(stream) = &mut self.stream {
            stream.push_str(&gap_line(bytes));
        }
    }

    /// Adds the line that has no end yet, such as a prompt.
    fn flush(&mut self) {
        let text = self.plain.flush();
        self.add_text(&text);
    }

    fn add_text(&mut self, text: &str) {
        self.kept.push(text);
        if let Some(stream) = self.stream.as_mut().filter(|_| !text.is_empty()) {
            stream.push_str(text);
            self.wake();
        }
    }

    pub fn is_stream_full(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| stream.len() >= STREAM_BYTES)
    }

    pub fn wake(&mut self) {
        self.wakers.drain(..).for_each(Waker::wake);
    }

    pub fn stop_if_cancelled(&self) {
        if let (true, Some(Ok(record))) = (self.is_cancelled, &self.record)
            && let Ok(Some(line)) = record.call()
        {
            let _ = line.send(&Request::Stop { grace_ms: None });
        }
    }
}

impl Command {
    pub(super) fn new(shell: Arc<Shared>, max_output: usize, streams: bool) -> Self {
        let (kept, stream) = (HeadAndTail::new(max_output), streams.then(String::new));
        Self { shell, progress: Arc::new(Mutex::new(Progress { kept, stream, ..Progress::default() })) }
    }

    pub(super) fn progress(&self) -> MutexGuard<'_, Progress> {
        lock(&self.progress)
    }

    async fn until<T>(&self, mut look: impl FnMut(&mut Progress) -> Option<T>) -> T {
        poll_fn(|context| {
            let mut progress = self.progress();
            let found = look(&mut progress);
            if found.is_none() && !progress.wakers.iter().any(|waker| waker.will_wake(context.waker())) {
                progress.wakers.push(context.waker().clone());
            }
            found.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Its job, once bash has been executed.
    pub async fn started(&self) -> Result<JobId> {
        self.until(|progress| Some(progress.record.clone()?.map(|record| record.job().clone()))).await
    }

    pub(super) fn record(&self) -> Option<Record> {
        self.progress().record.clone()?.ok()
    }

    pub(super) fn job(&self) -> Option<JobId> {
        self.progress().record.as_ref()?.as_ref().ok().map(|record| record.job().clone())
    }

    /// Whether its attendant has nothing more to do.
    pub(super) fn is_past(&self) -> bool {
        let progress = self.progress();
        progress.report.is_some() || matches!(progress.record, Some(Err(_)))
    }

    pub(super) fn is_clean(&self) -> bool {
        self.progress().report.as_ref().is_some_and(Report::is_stopped)
    }

    /// Begins to end all that it started. The next result says when that is done.
    pub fn cancel(&self) {
        let mut progress = self.progress();
        (progress.is_cancelled, progress.stream) = (true, None);
        progress.stop_if_cancelled();
    }

    /// What `tenure run` would exit with, once the command is over.
    pub fn exit_code(&self) -> Option<u8> {
        self.progress().ending.as_ref().map(|ending| ending.code)
    }

    /// When a wait that streams is to yield: `time` after the first of its calls.
    pub fn stream_deadline(&self, time: Duration) -> Moment {
        *self.progress().stream_deadline.get_or_insert(now() + time)
    }

    /// For a caller that will not take the rest of the stream, which would hold the command up.
    pub fn end_stream(&self) {
        let mut progress = self.progress();
        (progress.stream, progress.stream_deadline) = (None, None);
        drop(progress);
        self.result_was_not_heard();
    }

    /// If the last result told of leaving a deleted directory, the shell goes back there until another does.
    pub(super) fn result_was_not_heard(&self) {
        let retreat = self.progress().retreat.take();
        if let Some(retreat) = retreat {
            lock(&self.shell.memory).undo(retreat);
        }
    }

    /// With `streams`, the wait also gives the output as it comes, from the last result on.
    pub async fn waiter(&self, streams: bool) -> Result<Waiter> {
        let job = self.started().await?;
        let mut progress = self.progress();
        if !streams && progress.is_stream_followed && progress.stream.is_some() {
            return Err(Error::new(Code::Busy, format!("another wait is streaming the output of job {job}")));
        }
        progress.is_stream_followed = streams;
        progress.waiters += 1;
        progress.stream = streams.then(|| progress.stream.take().unwrap_or_else(|| progress.kept.text().0));
        Ok(Waiter { command: self.clone(), job, streams, since: now() })
    }
}

/// Cancels a command when it is dropped with the future that started it.
pub struct CancelOnDrop(Option<Command>);

impl CancelOnDrop {
    pub fn new(command: &Command) -> Self {
        Self(Some(command.clone()))
    }

    pub fn release(mut self) {
        self.0 = None;
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.iter().for_each(Command::cancel);
    }
}

/// One wait for a command. Dropping it loses nothing, and leaves the command running.
pub struct Waiter {
    command: Command,
    job: JobId,
    streams: bool,
    since: Moment,
}

pub struct Step {
    /// What is new in the stream, if the wait has one.
    pub output: String,
    /// Present when the wait is over.
    pub result: Option<ShellResult>,
    /// Where the job's log goes on after this.
    pub cursor: u64,
}

impl Step {
    /// For a wait that does not stream.
    pub fn into_result(self) -> ShellResult {
        self.result.expect("only a stream has steps before its result")
    }
}

impl Waiter {
    /// The status that ends a wait. What was seen before the wait began is no reason: input may have been sent since.
    fn status(&self, progress: &Progress) -> Option<ShellStatus> {
        let needs_input = progress.awaits_input_since.is_some_and(|seen| seen >= self.since) && !progress.is_cancelled;
        progress.ending.as_ref().map(|ending| ending.status).or(needs_input.then_some(ShellStatus::NeedsInput))
    }

    /// Output as soon as there is some, if the wait streams, or else the result once the command ends or needs input.
    pub async fn next(&self) -> Step {
        let has_output =
            |progress: &Progress| self.streams && progress.stream.as_ref().is_some_and(|stream| !stream.is_empty());
        self.command.until(|progress| (has_output(progress) || self.status(progress).is_some()).then_some(())).await;
        let mut progress = self.command.progress();
        if self.status(&progress).is_some() {
            drop(progress);
            return self.give_up();
        }
        Step {
            output: progress.stream.as_mut().map(std::mem::take).unwrap_or_default(),
            result: None,
            cursor: progress.cursor,
        }
    }

    /// As [`next`](Self::next), on the calling thread. It gives up at the deadline, also on a stream that never pauses.
    pub fn next_by(&self, deadline: Option<Moment>) -> Step {
        let has_time = deadline.is_none_or(|deadline| now() < deadline);
        has_time.then(|| block_on(self.next(), deadline)).flatten().unwrap_or_else(|| self.give_up())
    }

    /// The result as things stand, with the last of the stream.
    pub fn give_up(&self) -> Step {
        let mut progress = self.command.progress();
        progress.flush();
        progress.stream_deadline = None;
        let status = self.status(&progress).unwrap_or(ShellStatus::Running);
        let (output, omitted_bytes) = progress.kept.take();
        let (code, mut warnings) = match &mut progress.ending {
            Some(ending) => (Some(ending.code), std::mem::take(&mut ending.warnings)),
            None => (None, Vec::new()),
        };
        let rest = if self.streams { progress.stream.take().unwrap_or_default() } else { String::new() };
        let cursor = progress.cursor;
        let may_have_left = !status.goes_on() && !progress.report.as_ref().is_some_and(Report::is_stopped);
        // Whoever cancelled a command may not read its result, and one that goes on may make its directory again.
        let is_heard = matches!(status, ShellStatus::Exited | ShellStatus::TimedOut) && !progress.is_cancelled;
        drop(progress);
        let mut memory = lock(&self.command.shell.memory);
        let (retreat, cwd) = (is_heard.then(|| memory.retreat()).flatten(), memory.directory().into());
        drop(memory);
        warnings.extend(retreat.as_ref().map(Retreat::warning));
        self.command.progress().retreat = retreat;
        let result = ShellResult {
            job: self.job.clone(),
            status,
            code: code.filter(|_| status == ShellStatus::Exited),
            output,
            omitted_bytes,
            cwd,
            left_running: if may_have_left { self.left_running() } else { Vec::new() },
            warnings,
        };
        Step { output: rest, result: Some(result), cursor }
    }

    fn left_running(&self) -> Vec<LeftRunning> {
        let record = self.command.record().and_then(|record| record.reread());
        let members = crate::describe(record.as_slice()).unwrap_or_default().into_iter().flat_map(|job| job.processes);
        let left = members.map(|member| LeftRunning { pid: member.pid, name: member.name, ports: member.ports });
        left.take(Report::MAX_LISTED).collect()
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.command.progress().waiters -= 1;
    }
}

/// Runs one of this module's futures on the calling thread. `None` if the deadline comes first.
pub fn block_on<T>(future: impl Future<Output = T>, deadline: Option<Moment>) -> Option<T> {
    struct Unpark(std::thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    // One for each thread, so that waits which gave up do not pile wakers up.
    thread_local!(static WAKER: Waker = Arc::new(Unpark(std::thread::current())).into());
    let (waker, mut future) = (WAKER.with(Waker::clone), std::pin::pin!(future));
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(value);
        }
        match deadline {
            Some(deadline) if now() >= deadline => return None,
            Some(deadline) => std::thread::park_timeout(now().until(deadline)),
            None => std::thread::park(),
        }
    }
}
