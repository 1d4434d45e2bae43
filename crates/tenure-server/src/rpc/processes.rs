//! The methods for processes that tenure did not start.

use std::rc::Rc;

use tenure_ops as ops;
use tenure_proto::process::{Found, Probe, Probed, ProcessStopped, Replace, Replaced, Selectors};
use tenure_proto::{Error, Result};

use super::connection::{Connection, Work};
use super::jobs;
use super::messages::{ProbeParams, ProcessStopParams, ReplaceParams};

pub async fn find(connection: &Rc<Connection>, selectors: Selectors) -> Result<Found> {
    connection.blocking(Work::Query, move || ops::find(&selectors)).await
}

pub async fn probe(connection: &Rc<Connection>, params: ProbeParams) -> Result<Probed> {
    let ProbeParams { job, workspace, process, check, http_status, timeout } = params;
    let probe = Probe { check, http_status, timeout };
    match (job, process) {
        (Some(job), None) => {
            let record = jobs::find(connection, &job, &workspace)?;
            connection.blocking(Work::Wait, move || ops::probe_job(&record, &probe)).await
        }
        (None, Some(token)) if workspace.is_none() => {
            connection.blocking(Work::Wait, move || ops::probe_process(&token, &probe)).await
        }
        _ => Err(Error::usage("give either job, perhaps with workspace, or process")),
    }
}

pub async fn stop(connection: &Rc<Connection>, params: ProcessStopParams) -> Result<ProcessStopped> {
    connection.blocking(Work::Stop, move || ops::stop_process(&params.process, params.grace.map(|span| span.0))).await
}

pub async fn replace(connection: &Rc<Connection>, params: ReplaceParams) -> Result<Replaced> {
    let ReplaceParams {
        pid,
        port,
        argv_contains,
        exe,
        uid,
        parent,
        ready,
        http_status,
        unless_healthy,
        grace,
        timeout,
    } = params;
    let selectors = Selectors { pid, port, argv_contains, exe, uid, parent };
    let how = Replace { ready, http_status, unless_healthy, grace, timeout };
    connection.blocking(Work::Stop, move || ops::replace(&selectors, &how)).await
}
