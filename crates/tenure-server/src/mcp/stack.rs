//! The tools for the workspace's stack: `up`, `down` and `env`.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tenure_ops::stack::Search;
use tenure_proto::{Code, Error, Result, Text};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::answer::{self, Answer, USUAL_BYTES, clip};
use super::control::LONGEST_CALL;
use super::scope::{Scope, Seconds};
use crate::rpc::stacks::{self, StackDownParams, StackEnvParams, StackUpParams};

const MAX_LISTED: usize = 64;

/// Where the search for the file begins. A file of another workspace is refused.
fn directory(scope: &Scope, file: &Option<Text>) -> Result<Option<Text>> {
    let (directory, workspace) = (scope.flag()?, &scope.workspace);
    let search = Search { directory: Some(directory.clone()), file: file.clone() };
    if workspace.directory().is_none() || search.workspace()? != *workspace {
        return Err(Error::usage(format!("that stack would not be in this server's workspace, {workspace}")));
    }
    Ok(Some(directory))
}

/// The usual advice is for `start`.
fn failure(error: Error) -> Answer {
    let next = match error.code {
        Code::NotReady | Code::WrongOwner => {
            "Its last output follows, if it had any. Fix the cause, and call up again."
        }
        Code::BadSpec => "Nothing was done. Correct the file at that line, and call this again.",
        Code::NameTaken => "Nothing was done. If that job is yours, call stop on it, and then up again.",
        Code::Timeout => "It goes on. Call it again to wait for its end, or call logs.",
        _ => return error.into(),
    };
    let mut answer = Answer::from(error);
    answer.facts["next"] = next.into();
    answer
}

/// A task of its own, so that the work goes on when the call is cancelled or late.
async fn in_time<T: 'static>(what: &str, work: impl Future<Output = Result<T>> + 'static) -> Result<T> {
    match timeout(LONGEST_CALL, spawn_local(work)).await {
        Ok(done) => done.expect("a panic aborts"),
        Err(_) => Err(Error::new(Code::Timeout, format!("{what} is still under way"))),
    }
}

fn warning(warnings: &[String]) -> Value {
    (!warnings.is_empty()).then(|| clip(&warnings.join("; "), 1000)).into()
}

fn unlisted(count: usize) -> Value {
    count.checked_sub(MAX_LISTED).filter(|&more| more > 0).into()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Up {
    names: Option<Vec<String>>,
    file: Option<Text>,
}

pub async fn up(scope: &Rc<Scope>, Up { names, file }: Up) -> Result<Answer> {
    let (directory, detach) = (directory(scope, &file)?, Some(scope.options.keeps_jobs));
    let (connection, params) =
        (scope.connection.clone(), StackUpParams { directory, file, names, detach, ..Default::default() });
    Ok(in_time("up", async move { stacks::up(&connection, params, &Rc::default()).await }).await.map_or_else(
        failure,
        |up| {
            Answer::new(json!({
                "entries": up.entries[..up.entries.len().min(MAX_LISTED)],
                "entries_not_listed": unlisted(up.entries.len()),
                "stopped": Some(&up.stopped[..up.stopped.len().min(MAX_LISTED)]).filter(|names| !names.is_empty()),
                "warning": warning(&up.warnings),
            }))
        },
    ))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Down {
    names: Option<Vec<String>>,
    file: Option<Text>,
    grace_seconds: Option<Seconds>,
}

pub async fn down(scope: &Rc<Scope>, Down { names, file, grace_seconds }: Down) -> Result<Answer> {
    let (directory, grace) = (directory(scope, &file)?, grace_seconds.map(|seconds| seconds.0));
    let (connection, params) = (scope.connection.clone(), StackDownParams { directory, file, names, grace });
    Ok(in_time("down", async move { stacks::down(&connection, params).await }).await.map_or_else(failure, |done| {
        let jobs = done.stopped.jobs.iter().take(MAX_LISTED).map(|report| {
            let mut facts = json!({"job": report.job, "name": report.name});
            answer::add_report(&mut facts, report);
            facts
        });
        let facts = json!({
            "stopped": done.success,
            "jobs": jobs.collect::<Vec<_>>(),
            "jobs_not_listed": unlisted(done.stopped.jobs.len()),
            "skipped": Some(&done.stopped.skipped).filter(|jobs| !jobs.is_empty()),
            "warning": warning(&done.stopped.warnings),
            "next": (!done.success).then_some("Some of the stack may still run. Tell the user, and do not reach for kill."),
        });
        Answer { is_error: !done.success, ..Answer::new(facts) }
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Env {
    file: Option<Text>,
}

pub async fn env(scope: &Scope, Env { file }: Env) -> Result<Answer> {
    let params = StackEnvParams { directory: directory(scope, &file)?, file, env: None, env_clear: None };
    Ok(stacks::env(&scope.connection, params).await.map_or_else(failure, |found| {
        let (mut env, mut room) = (Map::new(), USUAL_BYTES);
        for (name, value) in &found.env {
            let value = json!(value);
            if let Some(left) = room.checked_sub(name.len() + value.to_string().len() + 4) {
                room = left;
                env.insert(name.clone(), value);
            }
        }
        let left_out = Some(found.env.len() - env.len()).filter(|&count| count > 0);
        Answer::new(json!({"env": env, "variables_not_listed": left_out}))
    }))
}
