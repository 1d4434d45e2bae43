//! `job/run`: a `tenure run` whose pipes the server holds.
//!
//! A run is one request, from the start to the report, and a connection answers its requests before it closes. So the
//! client gets the report even when closing the connection is what ended the run.

mod input;
mod output;

use std::fs::File;
use std::io;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

pub use input::{Input, write};
use output::Outlet;
use tenure_ops::helper::{self, Front, WaitSet, Watched};
use tenure_ops::{self as ops, Cut, Record};
use tenure_os::asynchronous::{PipeWriter, any_readable};
use tenure_os::portable::{AsFd, BorrowedFd};
use tenure_os::{fd, me, user};
use tenure_proto::record::Request;
use tenure_proto::{Code, Context, Error, JobId, Outcome, Pid, Report, Result, Size, Spec};
use tenure_store::LogWriter;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, timeout};

use super::calls::Call;
use super::connection::{Connection, Phase, Work, shutting_down};
use super::messages::{RunEnded, RunParams, RunStarted};
use super::start::{follow_quietly, read_spec};

const MAX_TAIL_BYTES: u64 = 16 << 20;
/// Four pipes, a pidfd and a log, and a copy of those that are waited for.
const DESCRIPTORS_OF_A_RUN: u64 = 10;
/// A helper answers in milliseconds, or after ten seconds if it waits for a name.
const START_PATIENCE: Duration = Duration::from_secs(60);
/// How long a front may take to exit once a stop has seen its job to the end.
const FRONT_PATIENCE: Duration = Duration::from_secs(3);
/// The pause between looks where the runtime cannot watch a descriptor.
const TICK: Duration = Duration::from_millis(20);

/// Runs leave a quarter of the descriptors to other work, or 1,024 if that is less.
pub fn most_at_once() -> usize {
    let limit = me::descriptor_limit().unwrap_or(1 << 20).min(1 << 20);
    ((limit - (limit / 4).min(1024)) / DESCRIPTORS_OF_A_RUN).max(1) as usize
}

fn cutter(max_output: Option<Size>, max_tail: Option<Size>) -> Result<impl Fn() -> Cut> {
    if max_tail.is_some() && max_output.is_none() {
        return Err(Error::usage("max_tail needs max_output"));
    }
    let max_tail = max_tail.map_or(0, |size| size.0);
    if max_tail > MAX_TAIL_BYTES {
        return Err(Error::new(Code::TooLarge, "max_tail can be at most 16 MiB"));
    }
    let max_head = max_output.and_then(|size| usize::try_from(size.0).ok()).unwrap_or(usize::MAX);
    Ok(move || Cut::new(max_head, max_tail as usize))
}

pub async fn run(connection: &Rc<Connection>, params: RunParams, call: &Rc<Call>) -> Result<RunEnded> {
    let RunParams { spec, max_output, max_tail } = params;
    let (mut spec, cut) = (read_spec({ spec }.get())?, cutter(max_output, max_tail)?);
    let request = call.id.as_ref().ok_or_else(|| Error::usage("job/run needs an id that no open request has"))?;
    if !spec.owner.is_empty() {
        return Err(Error::new(Code::BadSpec, "bad spec: the connection owns a run; use job/start for another owner"));
    }
    let _place = connection.server.run_places.clone().try_acquire_owned().map_err(|_| {
        Error::new(Code::Busy, format!("the server has descriptors for {} runs; raise ulimit -Hn", most_at_once()))
    })?;
    // The server's terminal and process group are none of the command's business.
    spec.new_session = true;
    let mut inlet = spec.service.stdin.take().map(|_| {
        let (input, inlet) = Input::new();
        call.input.get_or_init(|| input);
        inlet
    });
    // With these, the keeper writes the log once the front has left, and a log has one writer.
    let log_size = Some(spec.log_size()).filter(|_| !spec.may_outlive_front());

    let Started { mut front, job, pid, record, stdin, pipes } = start(connection, call, spec, inlet.is_some()).await?;
    call.release_bytes();
    if let Some((inlet, stdin)) = inlet.as_mut().zip(stdin) {
        inlet.connect(stdin);
    }
    connection.notify(RunStarted::METHOD, &RunStarted { request: request.clone(), job: job.clone(), pid });

    let _pin = record.as_ref().map(Record::pin);
    let mut outlet = Outlet::new(connection, request, pipes, cut);
    outlet.log = record.as_ref().zip(log_size).map(|(record, size)| LogWriter::resume(&record.store, &job, size));
    attend(connection, call, &mut front, record.as_ref(), &mut outlet).await;
    drop(inlet);
    let report = conclude(connection, call, front, &job, record).await?;
    let [stdout_omitted, stderr_omitted] = outlet.finish().await?;
    Ok(RunEnded { job, report, stdout_omitted, stderr_omitted })
}

struct Started {
    front: Front,
    job: JobId,
    pid: Pid,
    /// `None` for a job that runs without one, by `best_effort`.
    record: Option<Record>,
    stdin: Option<PipeWriter>,
    pipes: [File; 2],
}

/// Returns when the command has been executed.
async fn start(connection: &Connection, call: &Call, spec: Spec, has_input: bool) -> Result<Started> {
    let turn = connection.unless_closed(Work::Start, async { Ok(connection.turns.take(Work::Start).await) });
    let turn = call.unless_cancelled(turn).await?;
    let lease = connection.owned.lease(true)?;
    let read_end = lease.read_end.clone();
    let begin = move |_: &_| launch(spec, read_end.as_fd(), has_input);
    let started = turn.run(begin).await.map_err(|error| {
        let was_cut = connection.phase() > Phase::Open && matches!(error.code, Code::BadOwner | Code::NotRunning);
        if was_cut { shutting_down() } else { error }
    })?;
    let record = connection.server.watcher.find(&started.job.as_str().into(), None).ok();
    if let Some(record) = &record {
        connection.owned.add(record.clone());
    }
    Ok(Started { record, ..started })
}

/// Blocks.
fn launch(spec: Spec, lease: BorrowedFd<'_>, has_input: bool) -> Result<Started> {
    let pipes = || -> io::Result<_> {
        let input = has_input.then(fd::pipe).transpose()?;
        input.iter().try_for_each(|(read, _)| fd::set_blocking(read, true))?;
        let (its_stdin, stdin) = input.unzip();
        Ok(((its_stdin, stdin.map(PipeWriter::new).transpose()?), fd::output_pipe()?, fd::output_pipe()?))
    };
    let ((its_stdin, stdin), (stdout, its_stdout), (stderr, its_stderr)) = pipes().system("cannot make a pipe")?;
    let its = tenure_os::Stdio { files: [its_stdin, Some(its_stdout), Some(its_stderr)], is_terminal: false };
    user::share_pipes(&its);
    let (mut front, name, _) = helper::begin_run(spec, Some(lease), |command| {
        let [stdin, stdout, stderr] = its.files.map(|file| file.map_or_else(Stdio::null, Stdio::from));
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        Ok(())
    })?;
    let deadline = tenure_os::now() + START_PATIENCE;
    loop {
        if let Some((job, pid)) = front.advance().started.clone() {
            return Ok(Started { front, job, pid, record: None, stdin, pipes: [stdout, stderr] });
        }
        // After a failure too, so that the name is free and nothing is left when the client hears of it.
        if front.helper.is_reaped() || tenure_os::now() >= deadline {
            front.helper.terminate();
            return Err(front.why_not_started(&name));
        }
        front.wait_set().wait(Some(deadline));
    }
}

async fn sleep_on(wait_set: WaitSet<'_>) {
    if let Ok(Err(_)) = timeout(wait_set.at_most.unwrap_or(Duration::MAX), any_readable(&wait_set.fds)).await {
        sleep(TICK).await;
    }
}

/// Passes output on until the front has had its last word, or is no longer worth waiting for.
async fn attend(
    connection: &Connection,
    call: &Call,
    front: &mut Front,
    record: Option<&Record>,
    outlet: &mut Outlet<'_>,
) {
    let line = || record.and_then(|record| record.call().ok().flatten());
    // A stop has deadlines whatever the state of the job's processes, and so gives this wait one.
    let stopped = async {
        tokio::select! {
            () = call.cancelled() => {
                // At once, so that only the proof waits for a turn.
                let _ = line().map(|line| line.send(&Request::Stop { grace_ms: None }));
            }
            () = connection.reaches(Phase::Emptied) => {}
        }
        if let Some(record) = record {
            let _ = stop(connection, record.clone()).await;
        }
    };
    let (mut stopped, mut is_stopped) = (std::pin::pin!(stopped), false);
    let mut deadline: Option<Instant> = None;
    while !front.advance().is_over() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
        // A client that does not read holds the command up, as the reader of a pipe would.
        let has_room = connection.outbox.has_room();
        let has_more = has_room && outlet.advance();
        let mut wait_set = front.wait_set();
        wait_set.fds.extend(outlet.pipes().filter(|_| has_room));
        wait_set.shorten(deadline.map(|deadline| deadline.duration_since(Instant::now())));
        let was_stopped = is_stopped;
        tokio::select! {
            biased;
            () = &mut stopped, if !was_stopped => is_stopped = true,
            () = yield_now(), if has_more => {}
            () = connection.outbox.room(), if !has_room => {}
            () = sleep_on(wait_set), if !has_more => {}
        }
        if is_stopped && !was_stopped {
            // Without a record, only the front can be asked, and only it can say how the job ended.
            match record {
                Some(_) => deadline = Some(Instant::now() + FRONT_PATIENCE),
                None => front.helper.terminate(),
            }
        }
    }
}

async fn stop(connection: &Connection, record: Record) -> Result<Option<Report>> {
    let (job, record) = (record.job().clone(), record.reread().unwrap_or(record));
    let stopped = connection.blocking(Work::Stop, || Ok(ops::stop_records(vec![record], None))).await?;
    Ok(stopped.jobs.into_iter().find(|report| report.job == job))
}

async fn conclude(
    connection: &Rc<Connection>,
    call: &Call,
    mut front: Front,
    job: &JobId,
    record: Option<Record>,
) -> Result<Report> {
    // A cancellation that comes as the leader exits also ends what was to be kept.
    let told = front.report.take().filter(|report| !(report.outcome == Outcome::Kept && call.is_cancelled()));
    if !front.helper.is_reaped() {
        front.helper.terminate();
        tokio::task::spawn_local(async move {
            while !front.helper.has_exited() {
                sleep_on(front.helper.wait_set()).await;
            }
        });
    }
    let report = match (told, &record) {
        (Some(report), _) => Some(report),
        // If guard and keeper were killed, this recovers what they left.
        (None, Some(record)) => stop(connection, record.clone()).await?,
        (None, None) => None,
    };
    let report = report.ok_or_else(|| Error::new(Code::Crashed, format!("it is not known how job {job} ended")))?;
    match record.filter(|_| report.outcome == Outcome::Kept) {
        Some(record) => follow_quietly(connection, record),
        None => connection.owned.settle(&report),
    }
    Ok(report)
}
