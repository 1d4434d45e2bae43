//! `job/wait`. Only an attempt at a network or command check takes a thread, and only while it runs.

use std::rc::Rc;
use std::time::Duration;

use tenure_ops::{self as ops, Record};
use tenure_proto::answer::Waited;
use tenure_proto::{Awaited, Check, Code, Error, Moment, Result};
use tenure_service::log::{self, Search};
use tokio::task::yield_now;

use super::connection::{Connection, Work};
use super::jobs::find;
use super::messages::WaitParams;
use super::waiter::{JobWaiter, look};
use super::watch::Topic;

/// Nothing tells when a port opens.
const ATTEMPT_EVERY: Duration = Duration::from_millis(50);

pub async fn wait(connection: &Rc<Connection>, params: WaitParams) -> Result<Waited> {
    let record = find(connection, &params.job, &params.workspace)?;
    let (awaited, timeout) = (params.awaited.unwrap_or_default(), params.timeout.map(|span| span.0));
    if params.after.is_some() && !matches!(awaited, Awaited::Check(Check::Log(_))) {
        return Err(Error::usage("after is only for a log: check"));
    }
    let topic = if matches!(awaited, Awaited::Check(Check::Log(_))) { Topic::RecordAndLog } else { Topic::Record };
    let mut waiter = JobWaiter::new(connection, &record, topic, timeout);
    let waited = match &awaited {
        Awaited::Check(check) => {
            let deadline = timeout.map(|timeout| tenure_os::now() + timeout);
            Box::pin(until_it_passes(connection, &record, check, params.after, deadline, &mut waiter)).await?
        }
        _ => loop {
            let waited = look(&record, &awaited)?;
            if waited.is_some() || !waiter.next().await? {
                break waited;
            }
        },
    };
    waited.ok_or_else(|| {
        let is_of_log = matches!(awaited, Awaited::Check(Check::Log(_)));
        let why = if is_of_log { format!(": {}", log::no_match_in(&record)) } else { String::new() };
        Error::new(Code::Timeout, format!("timed out waiting for job {} ({awaited}){why}", record.job()))
    })
}

/// `None` once the timeout has passed.
async fn until_it_passes(
    connection: &Connection,
    record: &Record,
    check: &Check,
    after: Option<u64>,
    deadline: Option<Moment>,
    waiter: &mut JobWaiter<'_>,
) -> Result<Option<Waited>> {
    let mut search = Search::new(&record.store, record.job(), after.unwrap_or(0));
    loop {
        // Before the attempt: if the job had ended by then, its log was searched to the end.
        let liveness = look(record, &Awaited::Ready);
        let (passes, has_more) = match check {
            Check::Log(pattern) => search.advance(pattern).map_or((false, false), |is_found| (is_found, true)),
            _ if liveness.is_err() => (false, false),
            _ => {
                let (record, check) = (record.clone(), check.clone());
                (connection.blocking(Work::Wait, move || ops::attempt(&record, &check, deadline)).await?, false)
            }
        };
        if passes {
            let so_far = look(record, &Awaited::Exit)?;
            return Ok(Some(so_far.unwrap_or_else(|| Waited {
                job: record.job().clone(),
                leader: None,
                report: None,
            })));
        }
        let goes_on = if has_more {
            yield_now().await;
            waiter.next_within(Duration::ZERO).await?
        } else {
            liveness?;
            if let Check::Log(_) = check { waiter.next().await? } else { waiter.next_within(ATTEMPT_EVERY).await? }
        };
        if !goes_on {
            return Ok(None);
        }
    }
}
