//! The methods that act on one job that exists.

use std::rc::Rc;

use tenure_ops::{self as ops, Follower, Plain, Record};
use tenure_proto::answer::{JobInfo, Listing};
use tenure_proto::record::Request;
use tenure_proto::{Awaited, Code, Error, JobId, Result, Text};

use super::connection::{Connection, Work};
use super::messages::{
    Empty, JobStopped, ListParams, LogRead, PinParams, ReadParams, RestartParams, SignalParams, StopParams, Until,
};
use super::waiter::{JobWaiter, look};
use super::watch::Topic;

pub const MAX_READ_BYTES: usize = 1 << 20;
const USUAL_READ_BYTES: usize = 256 << 10;
/// Each chunk has an envelope, and the result has to fit in a line.
const MAX_CHUNKS: usize = 64 << 10;
const MAX_PINS: usize = 10_000;

pub fn find(connection: &Connection, job: &Text, workspace: &Option<Text>) -> Result<Record> {
    connection.server.watcher.find(job, workspace.as_ref())
}

pub async fn list(connection: &Rc<Connection>, params: ListParams) -> Result<Listing> {
    let record = params.job.map(|job| find(connection, &job, &params.workspace)).transpose()?;
    let list = move || match record {
        Some(record) => Ok(Listing { jobs: ops::describe(&[record])?, ..Listing::default() }),
        None => ops::list(params.workspace.as_ref(), &[], params.all.unwrap_or_default()),
    };
    connection.blocking(Work::Query, list).await
}

pub async fn read(connection: &Rc<Connection>, params: ReadParams) -> Result<LogRead> {
    let record = find(connection, &params.job, &params.workspace)?;
    let limit = params.max_bytes.map_or(USUAL_READ_BYTES, |size| size.0.min(MAX_READ_BYTES as u64) as usize);
    let read = |limit, until| {
        let mut follower = Follower::new(record.clone(), params.after.unwrap_or_default());
        params.lines.into_iter().for_each(|lines| follower.skip_to_last(lines));
        ops::read_until(&mut follower, limit, until)
    };
    let wait = params.wait.map(|span| span.0).unwrap_or_default();
    let mut waiter = JobWaiter::new(connection, &record, Topic::RecordAndLog, Some(wait));
    let mut until = if let Some(Until::Cursor(cursor)) = params.until { Some(cursor) } else { None };
    loop {
        if params.until.is_some() && until.is_none() && look(&record, &Awaited::Exit)?.is_some() {
            let record = record.clone();
            until = connection.blocking(Work::Request, move || ops::cursor_at_exit(&record)).await?;
        }
        // Nothing is awaited between this and the posting of a result, so only one is made for each gap.
        connection.room().await?;
        let mut output = Some(read(limit, until))
            .filter(|all| all.chunks.len() <= MAX_CHUNKS)
            .unwrap_or_else(|| read(MAX_CHUNKS, until));
        if output.is_news() || limit == 0 || !waiter.next().await? {
            if params.plain.unwrap_or_default() {
                Plain::page(&record.store, record.job(), &mut output, limit);
            }
            return Ok(LogRead { output, until });
        }
    }
}

pub async fn signal(connection: &Rc<Connection>, params: SignalParams) -> Result<Empty> {
    let record = find(connection, &params.job, &params.workspace)?;
    let signal = move || ops::signal(&record, params.signal, params.members.unwrap_or_default());
    connection.blocking(Work::Request, signal).await.map(|()| Empty {})
}

pub async fn restart(connection: &Rc<Connection>, params: RestartParams) -> Result<JobInfo> {
    let record = find(connection, &params.job, &params.workspace)?;
    connection.blocking(Work::Wait, move || ops::restart(&record)).await
}

pub async fn stop(connection: &Rc<Connection>, params: StopParams) -> Result<JobStopped> {
    let record = find(connection, &params.job, &params.workspace)?;
    let grace = params.grace.map(|span| span.0);
    // At once, so that only the answer waits for a turn. A second request changes nothing.
    if let Ok(Some(line)) = record.call() {
        let _ = line.send(&Request::Stop { grace_ms: grace.map(|grace| grace.as_millis() as u64) });
    }
    connection.blocking(Work::Stop, move || Ok(ops::stop_records(vec![record], grace).into())).await
}

fn id(params: &PinParams) -> Result<JobId> {
    params.job.as_os_str().to_str().and_then(|job| job.parse().ok()).ok_or_else(|| Error::usage("job must be an id"))
}

pub async fn pin(connection: &Rc<Connection>, params: PinParams) -> Result<Empty> {
    let (job, mut pins) = (id(&params)?, connection.pins.borrow_mut());
    if let Some((_, count)) = pins.get_mut(&job) {
        *count += 1;
        return Ok(Empty {});
    }
    if pins.len() == MAX_PINS {
        return Err(Error::new(Code::Busy, format!("a connection can pin {MAX_PINS} jobs; unpin one")));
    }
    let record = Some(find(connection, &params.job, &None)?).filter(|record| *record.job() == job);
    let record = record.ok_or_else(|| Error::new(Code::NoSuchJob, format!("no job has the id {job}")))?;
    pins.insert(job, (record.pin(), 1));
    Ok(Empty {})
}

pub async fn unpin(connection: &Rc<Connection>, params: PinParams) -> Result<Empty> {
    let (job, mut pins) = (id(&params)?, connection.pins.borrow_mut());
    if let Some((pin, count @ 2..)) = pins.remove(&job) {
        pins.insert(job, (pin, count - 1));
    }
    Ok(Empty {})
}
