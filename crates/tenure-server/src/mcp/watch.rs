//! The tools that only look at a job: `logs`, `wait` and `screen`.

use serde::Deserialize;
use serde_json::json;
use tenure_ops::Follower;
use tenure_proto::{Awaited, Check, Code, Error, Pattern, Result, Size, Text};
use tenure_service::log;

use super::answer::{self, Answer, USUAL_BYTES};
use super::scope::{Scope, Seconds, USUAL_WAIT, id};
use crate::rpc;
use crate::rpc::messages::{ReadParams, ScreenParams, WaitParams};

const USUAL_LINES: usize = 100;
const MAX_BYTES: usize = 64_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Logs {
    job: Text,
    lines: Option<usize>,
    after: Option<u64>,
    max_bytes: Option<usize>,
    wait_seconds: Option<Seconds>,
}

pub async fn logs(scope: &Scope, arguments: Logs) -> Result<Answer> {
    let limit = arguments.max_bytes.unwrap_or(USUAL_BYTES);
    if !(1..=MAX_BYTES).contains(&limit) {
        return Err(Error::usage(format!("max_bytes must be from 1 to {MAX_BYTES}")));
    }
    if arguments.lines.is_some() && arguments.after.is_some() {
        return Err(Error::usage("give lines for the end of the log or after to read on from a cursor, not both"));
    }
    let record = scope.find(&arguments.job)?;
    let end = || Follower::new(record.clone(), 0).end();
    let (after, lines) = match (arguments.after, end()) {
        (Some(after), end) if after > end => return Err(Error::usage(format!("after is past the log's end, {end}"))),
        (Some(after), _) => (after, None),
        (None, end) => (end.saturating_sub(limit as u64), Some(arguments.lines.unwrap_or(USUAL_LINES))),
    };
    let params = ReadParams {
        job: id(&record),
        workspace: Some(scope.flag()?),
        after: Some(after),
        lines,
        max_bytes: Some(Size(limit as u64)),
        wait: arguments.wait_seconds.map(|seconds| seconds.0),
        plain: None,
        until: None,
    };
    let mut output = rpc::jobs::read(&scope.connection, params).await?.output;
    let start = output.cursor - output.chunks.iter().map(|chunk| chunk.data.as_bytes().len() as u64).sum::<u64>();
    log::Plain::page(&record.store, record.job(), &mut output, limit);
    let (cursor, left) = (output.cursor, end().saturating_sub(output.cursor));
    let mut notes = Vec::new();
    if output.dropped_bytes > 0 {
        notes.push(format!("{} bytes before this are no longer in the log.", output.dropped_bytes));
    } else if lines.is_some() && start > 0 {
        let earlier = start.saturating_sub(limit as u64);
        notes.push(format!("Cut: {start} bytes come before this. Call logs with after {earlier} to go back."));
    }
    if left > 0 {
        notes.push(format!("Cut: {left} more bytes follow. Call logs with after {cursor}."));
    } else if cursor == 0 && record.can("restart") {
        notes.push("The job has written nothing.".to_owned());
    } else if cursor == 0 {
        notes.push("The log is empty. A job begun by `tenure run` writes to its caller, not to a log.".to_owned());
    }
    let mut facts = answer::job_now(&record);
    (facts["start"], facts["cursor"], facts["closed"]) = (start.into(), cursor.into(), output.closed.into());
    facts["note"] = json!(Some(notes.join(" ")).filter(|note| !note.is_empty()));
    Ok(Answer { output: Some(log::readable(&output)), ..Answer::new(facts) })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    job: Text,
    until: Option<Awaited>,
    after: Option<u64>,
    timeout_seconds: Option<Seconds>,
}

pub async fn wait(scope: &Scope, arguments: Wait) -> Result<Answer> {
    // A client may run this tool without asking anyone, since it is marked as read-only.
    if let Some(Awaited::Check(Check::Cmd(_))) = arguments.until {
        return Err(Error::usage("wait runs no commands; use end, exit, ready, port, http://... or log:REGEX"));
    }
    let record = scope.find(&arguments.job)?;
    let (awaited, after) = (arguments.until, arguments.after);
    let timeout = arguments.timeout_seconds.map_or(USUAL_WAIT, |seconds| seconds.0);
    if let (None, None, Some(command)) = (&awaited, after, scope.connection.shells.command(record.job())) {
        return super::shell::wait(&command, timeout).await;
    }
    let end = || Follower::new(record.clone(), 0).end();
    if after.is_some_and(|after| after > end()) {
        return Err(Error::usage(format!("after is past the log's end, {}", end())));
    }
    let (job, workspace) = (id(&record), Some(scope.flag()?));
    let params = WaitParams { job, workspace, awaited, after, timeout: Some(timeout) };
    let mut answer = match rpc::wait::wait(&scope.connection, params).await {
        Ok(_) => Answer::new(answer::job_now(&record)),
        Err(error) if error.code == Code::Timeout => error.into(),
        Err(error) => return Err(error),
    };
    // After a timeout, the caller's own cursor is still the one to wait from.
    answer.facts["cursor"] = json!((!answer.is_error).then(end));
    Ok(Answer { output: log::tail(&record.store, record.job()).map(|tail| answer::last_part(&tail)), ..answer })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Screen {
    job: Text,
    until: Option<Pattern>,
    settle_seconds: Option<Seconds>,
    timeout_seconds: Option<Seconds>,
}

pub async fn screen(scope: &Scope, arguments: Screen) -> Result<Answer> {
    let record = scope.find(&arguments.job)?;
    if record.header.window.is_none() {
        return Err(Error::new(Code::Unsupported, format!("job {} has no terminal; call logs", record.job())));
    }
    let params = ScreenParams {
        job: id(&record),
        workspace: Some(scope.flag()?),
        until: arguments.until,
        settle: arguments.settle_seconds.map(|seconds| seconds.0),
        timeout: Some(arguments.timeout_seconds.map_or(USUAL_WAIT, |seconds| seconds.0)),
    };
    let screen = rpc::console::screen(&scope.connection, params).await?;
    let mut facts = answer::job_now(&record);
    (facts["size"], facts["cursor"]) = (json!(screen.size), json!(screen.cursor));
    Ok(Answer { output: Some(answer::last_part(&screen.text)), ..Answer::new(facts) })
}
