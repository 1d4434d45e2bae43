//! `start`, `restart` and `wait --for`

use std::time::Duration;

use tenure_keeper::Sandbox;
use tenure_os::procfs::Stat;
use tenure_os::{Poll, now};
use tenure_proto::answer::{JobInfo, Member, Started, Waited};
use tenure_proto::process::{Health, Probe, Probed, Why};
use tenure_proto::record::{Request, State};
use tenure_proto::{
    Awaited, Cause, Check, Code, Error, Generation, HttpStatus, IfRunning, Leader, Moment, Owner, Report, Result,
    Service, Span, Spec, Text,
};
use tenure_service::log::{self, Search};
use tenure_service::net::{self, Verdict};
use tenure_store::{Record, workspace};

use super::{Target, request};

/// The time for one attempt at a check, in a wait that has no timeout.
const ATTEMPT: Duration = Duration::from_secs(30);

/// `tenure start`, in this process. It forks and takes over signals: a host uses [`helper::start`](super::helper::start).
pub fn start_here(spec: &Spec) -> Result<Started> {
    start_here_telling(spec, &mut |_| {})
}

/// As [`start_here`]. `tell` is given the words that follow "waiting for" as each wait begins, and `None` before a fork.
pub fn start_here_telling(spec: &Spec, tell: &mut dyn FnMut(Option<String>)) -> Result<Started> {
    let number = |place: &Text| tenure_keeper::descriptor::number(place, 1)?.ok();
    if let Some(started) = tenure_os::portable::start_elsewhere(spec, number) {
        return started;
    }
    let mut taken = None;
    // Another start may win the name between our stop and our start, but not for ever.
    for _ in 0..8 {
        tell(None);
        let mut on_wait = |check: &Check| tell(Some(format!("the job to pass --ready {check}")));
        // The start comes first, so that a spec with a mistake in it costs nobody their running job.
        match (tenure_service::start(spec.clone(), &mut on_wait), spec.service.if_running) {
            (Err(error), Some(IfRunning::Reuse | IfRunning::Replace)) if error.code == Code::NameTaken => {
                taken = Some(error)
            }
            (started, _) => return started,
        }
        let workspace = workspace::of_spec(spec)?;
        let is_namesake = |record: &Record| {
            record.header.name == spec.name && record.header.workspace == workspace && record.is_live()
        };
        let Some(holder) = super::registry::Registry::of_workspace(&workspace)?.records.into_iter().find(is_namesake)
        else {
            continue;
        };
        if spec.service.if_running == Some(IfRunning::Replace) {
            tell(Some(format!("job {}, which has the name, to end", holder.job())));
            replace(&holder)?;
            continue;
        }
        tell(Some(format!("job {}, which has the name, to be ready", holder.job())));
        match await_reusable(&holder, &spec.service) {
            Ok(()) => return Ok(Started { job: holder.job().clone(), port: holder.header.port, reused: true }),
            // It ended instead, so the name is free.
            Err(error) if error.code == Code::NotReady => {}
            Err(error) if error.code == Code::Timeout => return Err(Error::new(Code::NotReady, error.message)),
            Err(error) => return Err(error),
        }
    }
    Err(taken.expect("every round that goes on has found the name taken"))
}

/// Why a job that is started here would not last, and what would. One with an owner is not meant to outlast its caller.
pub fn short_life(spec: &Spec) -> Option<&'static str> {
    let has_owner = spec.owner.iter().any(|owner| matches!(owner, Owner::Parent | Owner::Fd(_)));
    if has_owner { None } else { Sandbox::around().map(Sandbox::advice) }
}

/// The holder may have been started with another check than the caller's, or with none.
fn await_reusable(holder: &Record, wanted: &Service) -> Result<()> {
    let deadline = wanted.ready_timeout().map(|timeout| now() + timeout);
    await_ready(holder, deadline)?;
    match &wanted.ready {
        // The line may have left the log long ago.
        None | Some(Check::Log(_)) => Ok(()),
        Some(check) => {
            let statuses = wanted.http_status.as_ref().filter(|_| matches!(check, Check::Http(_)));
            await_check(holder, check, statuses, deadline).map(drop)
        }
    }
}

fn replace(holder: &Record) -> Result<()> {
    // This process would end with it, and nothing would take its place.
    if super::registry::Registry::of_workspace(&holder.header.workspace)?
        .enclosing()
        .iter()
        .any(|outer| outer.job() == holder.job())
    {
        let job = holder.job();
        return Err(Error::usage(format!(
            "not started: this command is inside job {job}, which it would replace; run it from outside"
        )));
    }
    let target = Target::Jobs { jobs: vec![Text::from(holder.job().as_str())], workspace: None };
    let (stopped, _) = super::stop(&target, None, &mut |_| {})?;
    if stopped.success() {
        return Ok(());
    }
    Err(Error::new(
        Code::NotStopped,
        format!("not started: job {}, which it replaces, is {}", holder.job(), stopped.outcome),
    ))
}

/// Ends the job's tree, proves it empty, and runs its command again. Returns when that is ready.
pub fn restart(record: &Record) -> Result<JobInfo> {
    if !record.can("restart") {
        return Err(Error::new(
            Code::Unsupported,
            format!("job {} cannot be restarted: it was not begun by `start`; stop it and run it again", record.job()),
        ));
    }
    let before = record.reread().map_or(0, |record| record.status.generation);
    request::ask(record, "restart", |ticket| Request::Restart { ticket })?;
    // One that another restart has ended leaves the answer to the next.
    let failed = |record: &Record| {
        record.status.generations.iter().find(|over| over.generation > before && over.cause != Cause::Stop).cloned()
    };
    // The keeper and the service process have the deadlines.
    let settled = watch(record, None, |now| {
        let is_up = matches!(now.state(), State::Running | State::Kept | State::Paused);
        let is_new = now.status.generation > before;
        // A keeper of the first release lists no generations.
        let has_failed_unlisted =
            now.status.generations.is_empty() && (now.status.generation > before + 1 || now.state() == State::Backoff);
        let is_undecided = now.state() == State::Starting && now.status.last_check.is_some();
        (is_new && (is_up || is_undecided || has_failed_unlisted || failed(now).is_some()))
            .then(|| (now.clone(), is_up && !has_failed_unlisted))
    })?;
    match settled {
        Some((now, true)) if failed(&now).is_none() => Ok(super::describe(&[now])?.remove(0)),
        _ => {
            let now = record.reread().unwrap_or_else(|| record.clone());
            Err(not_ready_after(&now, failed(&now)))
        }
    }
}

fn not_ready(record: &Record) -> Error {
    not_ready_after(&record.reread().unwrap_or_else(|| record.clone()), None)
}

/// `failed` is the generation that was waited for, if it is over. Otherwise it is the job that is.
fn not_ready_after(record: &Record, failed: Option<Generation>) -> Error {
    let (status, failed) = (&record.status, failed.as_ref());
    let exit = match failed {
        Some(failed) => failed.leader.map(|leader| leader.exit),
        None => Some(status.exit).filter(|exit| exit.is_known()).or(status.previous.map(|leader| leader.exit)),
    };
    let ended = exit.map_or_else(|| "ended".to_owned(), |exit| format!("ended with {exit}"));
    let cause = failed.map(|failed| failed.cause).or(status.report.as_ref().map(|report| report.cause));
    let limit = failed.map_or_else(|| status.report.as_ref()?.limit, |failed| failed.limit);
    let last_check = failed.map_or(&status.last_check, |failed| &failed.last_check);
    let why = match (&status.report, cause, limit) {
        (Some(report), ..) if !report.is_stopped() && failed.is_none() => left_behind(report),
        (_, None, _) if let (State::Starting, Some(answer)) = (record.state(), last_check) => {
            format!("{}; it is left running", Text::from(answer.as_str()))
        }
        _ if let Some(failure) = &status.failure => failure.message.clone(),
        (_, _, Some(limit)) => format!("it reached its --max-{limit}, and {ended}"),
        (_, Some(cause @ (Cause::NotReady | Cause::Unhealthy)), _) if let Some(answer) = last_check => {
            let why = if cause == Cause::NotReady { "its --ready check did not pass, so " } else { "" };
            format!("{why}it was stopped (cause: {cause}): {}", Text::from(answer.as_str()))
        }
        (_, Some(Cause::NotReady), _) => "its --ready check did not pass, so it was stopped".to_owned(),
        (_, Some(Cause::Exit) | None, _) => format!("it {ended}"),
        (_, Some(cause), _) => format!("it was stopped (cause: {cause}) and {ended}"),
    };
    let mut error = Error::new(Code::NotReady, format!("job {} is not ready: {why}", record.job()));
    // A command that never ran wrote nothing, so the log is an earlier generation's.
    error.output = log::tail(&record.store, record.job()).filter(|_| status.failure.is_none());
    error
}

fn left_behind(report: &Report) -> String {
    match report.survivors.first() {
        Some(one) => format!("it has ended with survivors, such as {} ({}, {})", one.name, one.pid, one.reason),
        None => "it has ended, and could not be proved empty".to_owned(),
    }
}

/// Shows `look` the record after each change until it answers. `None` if the job is over first.
fn watch<T>(
    record: &Record,
    deadline: Option<Moment>,
    mut look: impl FnMut(&Record) -> Option<T>,
) -> Result<Option<T>> {
    const LONGEST_PAUSE: Duration = Duration::from_millis(100);
    // Without inotify: its instances are few, and closing one takes longer than most of these waits.
    let mut pause = Duration::from_millis(1);
    loop {
        let line = record.call().ok().flatten();
        let Some(fresh) = record.reread() else { return Ok(None) };
        if let Some(answer) = look(&fresh) {
            return Ok(Some(answer));
        }
        if !fresh.is_live() || fresh.status.report.is_some() {
            return Ok(None);
        }
        if deadline.is_some_and(|deadline| now() >= deadline) {
            return Err(Error::new(Code::Timeout, format!("timed out waiting for job {}", record.job())));
        }
        let mut poll = Poll::default();
        line.iter().for_each(|line| _ = poll.closed(line));
        poll.until(deadline).until(now() + pause).wait();
        pause = (pause + pause / 8).min(LONGEST_PAUSE);
        if pause == LONGEST_PAUSE {
            super::request::nudge(&fresh);
        }
    }
}

pub fn wait_for(record: &Record, awaited: &Awaited, timeout: Option<Duration>) -> Result<Waited> {
    let _pin = record.pin();
    let deadline = timeout.map(|timeout| now() + timeout);
    let waited =
        |record: &Record, leader| Waited { job: record.job().clone(), leader, report: record.status.report.clone() };
    let leader = |record: &Record| {
        Some(Leader { pid: record.status.leader?, exit: record.status.exit }).filter(|leader| leader.exit.is_known())
    };
    let end = || {
        let report = super::wait(record, deadline.map(|deadline| now().until(deadline)))?;
        Ok(Waited { job: report.job.clone(), leader: report.leader, report: Some(report) })
    };
    match awaited {
        Awaited::End => end(),
        Awaited::Exit => {
            let generation = record.status.generation.max(1);
            let exited = watch(record, deadline, |fresh| {
                let exited = if fresh.status.generation > generation { fresh.status.previous } else { leader(fresh) };
                exited.map(|leader| waited(fresh, Some(leader)))
            });
            exited?.map_or_else(end, Ok)
        }
        Awaited::Ready => await_ready(record, deadline).map(|fresh| waited(&fresh, leader(&fresh))),
        Awaited::Check(check) => await_check(record, check, None, deadline).map(|fresh| waited(&fresh, leader(&fresh))),
    }
}

/// Where a running job listened when it became ready, if it is known that no member listens there now.
pub(super) fn lost_listener(record: &Record, members: &[Stat], described: &[Member]) -> Option<String> {
    let is_up = matches!(record.state(), State::Running | State::Kept) && !members.is_empty();
    let listener = record.status.listener.as_ref().filter(|_| is_up)?;
    let check = listener.parse().ok().filter(Check::is_network)?;
    // The usual case costs nothing more.
    let mut ports = described.iter().flat_map(|member| &member.ports);
    if matches!(check, Check::Port(wanted) if ports.any(|&port| wanted.is_none_or(|wanted| wanted == port))) {
        return None;
    }
    let verdict = net::check(&check, None, &HttpStatus::default(), Duration::ZERO, || members.to_vec());
    matches!(verdict, Verdict::NotListening | Verdict::WrongOwner { .. }).then(|| listener.clone())
}

/// Tries a check once.
pub fn attempt(record: &Record, check: &Check, deadline: Option<Moment>) -> Result<bool> {
    Ok(probe(record, check, None, deadline)?.result == Health::Healthy)
}

fn probe(record: &Record, check: &Check, statuses: Option<&HttpStatus>, deadline: Option<Moment>) -> Result<Probed> {
    let timeout = deadline.map_or(ATTEMPT, |deadline| now().until(deadline).max(Duration::from_millis(100)));
    super::probe_job(
        record,
        &Probe { check: check.clone(), http_status: statuses.cloned(), timeout: Some(Span(timeout)) },
    )
}

/// Adds to a timeout what was in the way.
fn explain(error: Error, why: &str) -> Error {
    if error.code == Code::Timeout { Error::new(Code::Timeout, format!("{error}: {why}")) } else { error }
}

fn await_ready(record: &Record, deadline: Option<Moment>) -> Result<Record> {
    let mut state = record.state();
    let ready = watch(record, deadline, |fresh| {
        state = fresh.state();
        matches!(state, State::Running | State::Kept).then(|| fresh.clone())
    });
    ready.map_err(|error| explain(error, &format!("its state is {state}")))?.ok_or_else(|| not_ready(record))
}

fn await_check(
    record: &Record,
    check: &Check,
    statuses: Option<&HttpStatus>,
    deadline: Option<Moment>,
) -> Result<Record> {
    let mut search = Search::new(&record.store, record.job(), 0);
    let (mut last, mut next_at, mut rest) = (String::new(), now(), Duration::from_millis(100));
    let mut passes = |fresh: &Record| {
        if let Check::Log(pattern) = check {
            let found = search.catch_up(pattern, deadline);
            last = found.map_or("the log could not be searched in time".to_owned(), |_| log::no_match_in(fresh));
            return Ok(found == Some(true));
        }
        if now() < next_at {
            return Ok(false);
        }
        let probed = probe(fresh, check, statuses, deadline)?;
        // Looking costs the job nothing. Requests and commands do, so they come less and less often.
        if probed.reason != Some(Why::NotListening) {
            (next_at, rest) = (now() + rest, (rest + rest / 4).min(Duration::from_secs(1)));
        }
        last = probed.detail;
        Ok(probed.result == Health::Healthy)
    };
    let passed = watch(record, deadline, |fresh| passes(fresh).map(|passes| passes.then(|| fresh.clone())).transpose());
    passed.map_err(|error| explain(error, &last))?.unwrap_or_else(|| Err(not_ready(record)))
}
