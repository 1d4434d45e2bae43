//! The `run` tool, and `wait` for one of its commands.

use std::cell::RefCell;
use std::collections::HashMap;

use serde::Deserialize;
use serde_json::json;
use tenure_ops::shell::{CancelOnDrop, Command};
use tenure_proto::shell::{ShellCommand, ShellInput, ShellResult, ShellStatus};
use tenure_proto::{Error, Result, Size, Span, Text};

use super::answer::{Answer, USUAL_BYTES};
use super::scope::{Scope, Seconds};
use crate::rpc::shells;

const MAX_BYTES: usize = 64_000;
/// Many clients give up on a call after a minute, which would end the command.
const USUAL_YIELD: Span = Span::seconds(50);
const MAX_LEFT: usize = 20;

/// The connection's number for each shell that the client has named.
#[derive(Default)]
pub struct Names(RefCell<HashMap<String, u64>>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Run {
    command: String,
    name: Option<String>,
    cwd: Option<Text>,
    timeout_seconds: Option<Span>,
    yield_after_seconds: Option<Seconds>,
    max_bytes: Option<usize>,
    input: Option<ShellInput>,
}

pub async fn run(scope: &Scope, names: &Names, arguments: Run) -> Result<Answer> {
    let max_bytes = arguments.max_bytes.unwrap_or(USUAL_BYTES);
    if !(1..=MAX_BYTES).contains(&max_bytes) {
        return Err(Error::usage(format!("max_bytes must be from 1 to {MAX_BYTES}")));
    }
    // It fails if the workspace has become a link to another.
    scope.flag()?;
    let name = arguments.name.unwrap_or_else(|| "default".to_owned());
    let known = names.0.borrow().get(&name).copied();
    let directory = scope.workspace.directory().map(Text::from);
    let number =
        known.map_or_else(|| shells::add(&scope.connection, scope.workspace.clone(), directory.as_ref(), None), Ok)?;
    names.0.borrow_mut().insert(name, number);

    let command = ShellCommand {
        command: arguments.command.into(),
        cwd: arguments.cwd,
        timeout: arguments.timeout_seconds,
        max_output: Some(Size(max_bytes as u64)),
        input: arguments.input,
    };
    let command = scope.connection.shells.get(number)?.start(command, false)?;
    // A call that is cancelled drops this future.
    let guard = CancelOnDrop::new(&command);
    let answer = wait(&command, arguments.yield_after_seconds.map_or(USUAL_YIELD, |seconds| seconds.0)).await;
    guard.release();
    answer
}

pub async fn wait(command: &Command, yield_after: Span) -> Result<Answer> {
    let step = shells::next(command, Some(yield_after), false).await?;
    let cursor = step.cursor;
    let ShellResult { job, status, code, output, omitted_bytes, cwd, left_running, warnings } = step.into_result();
    let next = match status {
        ShellStatus::Running => Some("It goes on. Call wait with this job for the rest, or stop to end it."),
        ShellStatus::NeedsInput => Some("It is waiting for input. Call send with this job, and then wait."),
        ShellStatus::TimedOut => Some("All that it started was ended. For longer, raise timeout_seconds."),
        _ if !left_running.is_empty() => Some("These go on. logs, wait and stop reach them by this job."),
        _ => None,
    };
    let may_write_more = status.goes_on() || !left_running.is_empty();
    let left = left_running.iter().take(MAX_LEFT);
    let left: Vec<_> =
        left.map(|one| json!({"pid": one.pid, "name": one.name.to_string(), "ports": one.ports})).collect();
    let facts = json!({
        "job": job, "status": status, "code": code, "omitted_bytes": omitted_bytes, "cwd": cwd.to_string(),
        "left_running": left, "cursor": may_write_more.then_some(cursor),
        "warning": Some(warnings.join("; ")).filter(|warning| !warning.is_empty()), "next": next,
    });
    Ok(Answer { output: Some(output), ..Answer::new(facts) })
}
