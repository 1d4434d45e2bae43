//! `job/start`, and the notifications that follow it.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use tenure_ops::{Record, helper, workspace};
use tenure_os::portable::AsFd;
use tenure_proto::record::State;
use tenure_proto::{Awaited, Code, Error, IfRunning, Leader, Owner, Restart, Result, Spec, Text};
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::calls::Call;
use super::connection::{Connection, Phase, Work, shutting_down};
use super::keys::{Claim, Ticket};
use super::messages::{JobEnded, JobExited, JobStarted, StartParams};
use super::turns::Turn;
use super::waiter::{JobWaiter, look};
use super::watch::Topic;

/// How often a retry looks whether the first start is over.
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// Descriptors and the parent would be the server's, or its helper's.
pub fn read_spec(json: &str) -> Result<Spec> {
    let spec = Spec::from_json(json.as_bytes())?;
    let refuse = |why: String| Err(Error::new(Code::BadSpec, format!("bad spec: {why}")));
    if let Some(owner) = spec.owner.iter().find(|owner| !matches!(owner, Owner::None | Owner::Pid(_))) {
        return refuse(format!("the owner {owner} cannot be used through a server; give none, pid:N or no owner"));
    }
    if spec.report.is_some() || spec.events.is_some() {
        return refuse("report and events cannot be used through a server; use job/wait and job/ended".to_owned());
    }
    if spec.resizes.is_some() {
        return refuse("resizes cannot be used through a server; use job/start and job/resize".to_owned());
    }
    spec.validate().map(|()| spec)
}

/// Whether the start waits for more than the command's execution.
fn is_slow(spec: &Spec) -> bool {
    spec.service.ready.is_some() || matches!(spec.service.if_running, Some(IfRunning::Reuse | IfRunning::Replace))
}

/// Whether the start will wait for somebody else's job, which the end of the lease does not hurry.
fn will_reuse(connection: &Connection, spec: &Spec) -> bool {
    let holder = || {
        let name = spec.name.as_ref().filter(|_| spec.service.if_running == Some(IfRunning::Reuse))?;
        let directory = workspace::canonical(spec.cwd.as_ref().map_or(Path::new("."), Text::as_path)).ok()?;
        let workspace = workspace::choose(spec.workspace.as_ref(), &directory).ok()?;
        connection.server.watcher.find(name, Some(workspace.as_text())).ok()
    };
    holder().is_some_and(|holder| holder.is_live())
}

enum Admission {
    First(Turn, Option<Ticket>),
    Repeat(JobStarted),
}

async fn admit(connection: &Connection, spec: &Spec, key: Option<&str>) -> Result<Admission> {
    let server = &connection.server;
    loop {
        // The turn first, so that starts in the queue hold no descriptor.
        let kind = if is_slow(spec) { Work::Wait } else { Work::Start };
        let taken = connection.unless_closed(kind, async { Ok(connection.turns.take(kind).await) }).await?;
        match key.map(|key| server.keys.claim(key, spec)).transpose()? {
            None => return Ok(Admission::First(taken, None)),
            Some(Claim::First(ticket)) => return Ok(Admission::First(taken, Some(ticket))),
            Some(Claim::Done(result)) => return result.map(Admission::Repeat),
            Some(Claim::Taken) if connection.phase() == Phase::Emptied => return Err(shutting_down()),
            Some(Claim::Taken) => drop(taken),
        }
        sleep(RETRY_PAUSE).await;
    }
}

async fn launch(connection: &Connection, spec: Spec, taken: Turn, is_awaited: bool, call: &Call) -> Result<JobStarted> {
    let lease = spec.owner.is_empty().then(|| connection.owned.lease(is_awaited)).transpose()?;
    let read_end = lease.as_ref().map(|lease| lease.read_end.clone());
    let is_cancelled = call.flag();
    let start = move |_: &_| {
        let lease = read_end.as_deref().map(AsFd::as_fd);
        if is_slow(&spec) { helper::start_unless(&is_cancelled, spec, lease) } else { helper::start(&spec, lease) }
    };
    let started = taken.run(start).await?;
    let record = connection.server.watcher.find(&started.job.as_str().into(), None).ok();
    let pid = record.as_ref().and_then(|record| record.status.leader);
    if let Some(record) = record.filter(|_| lease.is_some() && !started.reused) {
        connection.owned.add(record);
    }
    Ok(JobStarted { job: started.job, pid, port: started.port, reused: started.reused })
}

pub async fn start(
    connection: &Rc<Connection>,
    StartParams { spec, key }: StartParams,
    call: &Rc<Call>,
) -> Result<JobStarted> {
    let spec = read_spec({ spec }.get())?;
    start_spec(connection, spec, key, call).await
}

pub async fn start_spec(
    connection: &Rc<Connection>,
    spec: Spec,
    key: Option<String>,
    call: &Rc<Call>,
) -> Result<JobStarted> {
    let restarts = spec.service.restart() != Restart::No;
    let started = match call.unless_cancelled(admit(connection, &spec, key.as_deref())).await? {
        Admission::Repeat(started) => started,
        Admission::First(taken, ticket) => {
            // An owned job ends with the lease, and so does its start.
            let is_owned = spec.owner.is_empty();
            let is_awaited = if is_owned { !will_reuse(connection, &spec) } else { !is_slow(&spec) };
            let (shared, call, _interest) = (connection.clone(), call.clone(), taken.interest());
            // A task of its own, so that the key gets its result also when the client is no longer there for it.
            let task = spawn_local(async move {
                let result = launch(&shared, spec, taken, is_awaited, &call).await;
                ticket.into_iter().for_each(|ticket| ticket.finish(&result));
                result
            });
            let result = async { task.await.expect("a panic aborts") };
            let result = if is_awaited { result.await } else { connection.unless_closed(Work::Wait, result).await };
            let was_cut = |error: &Error| {
                is_owned
                    && connection.phase() > Phase::Open
                    && matches!(error.code, Code::BadOwner | Code::NotRunning | Code::NotReady)
            };
            result.map_err(|error| if was_cut(&error) { shutting_down() } else { error })?
        }
    };
    // Nothing is awaited from here until the answer is posted, so it comes before the notifications.
    if let Ok(record) = connection.server.watcher.find(&started.job.as_str().into(), None)
        && connection.followed.borrow_mut().insert(started.job.clone())
    {
        let (shared, is_reused) = (connection.clone(), started.reused);
        connection.spawn(async move {
            let _ = follow(&shared, &record, restarts || is_reused).await;
            shared.followed.borrow_mut().remove(record.job());
        });
    }
    Ok(started)
}

/// Unless the job `may_restart`, its leader's exit is told while the other members still run.
async fn follow(connection: &Connection, record: &Record, may_restart: bool) -> Result<()> {
    let (job, mut has_exited) = (record.job(), false);
    let mut waiter = JobWaiter::new(connection, record, Topic::Record, None);
    // One that is stopping may be on its way to a restart that somebody asked for.
    let early_exit = || {
        let status = record.reread()?.status;
        let is_final = status.exit.is_known() && matches!(status.state, State::Running | State::Kept) && !may_restart;
        Some(Leader { pid: status.leader?, exit: status.exit }).filter(|_| is_final)
    };
    loop {
        let report = look(record, &Awaited::End)?.and_then(|waited| waited.report);
        if !has_exited && let Some(leader) = report.as_ref().map_or_else(early_exit, |report| report.leader) {
            has_exited = true;
            connection.notify(JobExited::METHOD, &JobExited { job: job.clone(), leader });
        }
        if let Some(report) = report {
            connection.owned.settle(&report);
            connection.notify(JobEnded::METHOD, &JobEnded { job: job.clone(), report });
            return Ok(());
        }
        waiter.next().await?;
    }
}

/// Forgets an owned job once it has ended, and tells the client nothing.
pub fn follow_quietly(connection: &Rc<Connection>, record: Record) {
    let shared = connection.clone();
    connection.spawn(async move {
        let mut waiter = JobWaiter::new(&shared, &record, Topic::Record, None);
        while let Ok(waited) = look(&record, &Awaited::End) {
            if let Some(report) = waited.and_then(|waited| waited.report) {
                return shared.owned.settle(&report);
            }
            if waiter.next().await.is_err() {
                return;
            }
        }
    });
}
