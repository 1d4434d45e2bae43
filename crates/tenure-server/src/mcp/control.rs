//! The tools that change something: `stop`, `start`, `send` and `restart`.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;
use tenure_ops::{self as ops, Record};
use tenure_os::now;
use tenure_proto::{Check, Code, Error, IfRunning, Key, Owner, Port, Result, Span, Spec, Stdin, Text};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::answer::{self, Answer};
use super::scope::{Scope, Seconds, USUAL_WAIT, id};
use crate::rpc;
use crate::rpc::connection::Work;
use crate::rpc::messages::StopParams;

/// For work whose deadlines are the job's own, which may be far longer than a client waits.
pub const LONGEST_CALL: Duration = Duration::from_secs(50);
const SEND_PATIENCE: Duration = Duration::from_secs(10);

async fn in_time<T>(record: &Record, doing: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Err(Error::new(Code::Timeout, format!("job {} is still {doing}", record.job())));
    timeout(LONGEST_CALL, work).await.unwrap_or_else(late)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stop {
    job: Text,
    grace_seconds: Option<Seconds>,
}

pub async fn stop(scope: &Scope, arguments: Stop) -> Result<Answer> {
    let record = scope.find_other(&arguments.job)?;
    let grace = arguments.grace_seconds.map(|seconds| seconds.0);
    let params = StopParams { job: id(&record), workspace: Some(scope.flag()?), grace };
    let done = in_time(&record, "stopping", rpc::jobs::stop(&scope.connection, params)).await?;
    let mut facts = answer::job_now(&record);
    done.stopped.jobs.iter().for_each(|report| answer::add_report(&mut facts, report));
    facts["stopped"] = done.success.into();
    if !done.stopped.warnings.is_empty() {
        facts["warning"] = answer::clip(&done.stopped.warnings.join("; "), 1000).into();
    }
    if !done.success {
        facts["next"] = "Some of the job may still be running. Tell the user, and do not reach for kill.".into();
    }
    Ok(Answer { is_error: !done.success, ..Answer::new(facts) })
}

/// Not a whole spec: that could name another workspace, an owner, or processes to spare.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Start {
    command: String,
    name: Option<Text>,
    cwd: Option<Text>,
    env: Option<BTreeMap<String, String>>,
    port: Option<Port>,
    ready: Option<Check>,
    ready_timeout_seconds: Option<Seconds>,
    timeout_seconds: Option<Span>,
    input: Option<Input>,
    if_running: Option<IfRunning>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Input {
    None,
    Pipe,
    Terminal,
}

impl Start {
    fn spec(self, scope: &Scope) -> Result<Spec> {
        let env = self.env.unwrap_or_default();
        let ready_timeout = self.ready_timeout_seconds.map_or(USUAL_WAIT, |seconds| seconds.0);
        let mistakes = [
            (self.command.trim().is_empty(), "command is empty"),
            (env.keys().any(|name| name.is_empty() || name.contains('=')), "a name in env is empty or holds '='"),
            // To a spec, that means no timeout.
            (ready_timeout.0.is_zero(), "ready_timeout_seconds must be more than 0"),
            (self.if_running.is_some() && self.name.is_none(), "if_running needs name"),
        ];
        if let Some((_, message)) = mistakes.iter().find(|(is_made, _)| *is_made) {
            return Err(Error::usage(message));
        }
        let base = scope.workspace.directory().unwrap_or(Path::new("."));
        let mut spec = Spec {
            shell: Some(self.command.into()),
            workspace: Some(scope.flag()?),
            name: self.name,
            cwd: Some(self.cwd.map_or_else(|| base.into(), |cwd| base.join(cwd.as_path()).into())),
            env: env.iter().map(|(name, value)| format!("{name}={value}").into()).collect(),
            timeout: self.timeout_seconds,
            merge_output: true,
            owner: scope.options.keeps_jobs.then_some(Owner::None).into_iter().collect(),
            ..Spec::default()
        };
        let service = &mut spec.service;
        service.ready_timeout = self.ready.as_ref().map(|_| ready_timeout);
        (service.ready, service.port, service.if_running) = (self.ready, self.port, self.if_running);
        service.pty = self.input == Some(Input::Terminal);
        service.stdin = (self.input == Some(Input::Pipe)).then_some(Stdin::Pipe);
        spec.validate().map(|()| spec)
    }
}

pub async fn start(scope: &Rc<Scope>, arguments: Start) -> Result<Answer> {
    let spec = arguments.spec(scope)?;
    if let (Some(name), Some(IfRunning::Replace)) = (&spec.name, spec.service.if_running)
        && let Err(error) = scope.find_other(name)
        && error.code != Code::NoSuchJob
    {
        return Err(error);
    }
    // A task of its own, so that the connection follows the job also when the call is cancelled.
    let (connection, asked) = (scope.connection.clone(), spec.clone());
    let starting =
        spawn_local(async move { rpc::start::start_spec(&connection, spec, None, &Default::default()).await });
    let started = starting.await.expect("a panic aborts")?;
    let mut facts = answer::job(&scope.find(&started.job.as_str().into())?);
    facts["reused"] = started.reused.then_some(true).into();
    facts["warning"] = started.reused.then(|| tenure_ops::reuse_warning(&started.job, &asked)).flatten().into();
    Ok(Answer::new(facts))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Send {
    job: Text,
    text: Option<String>,
    paste: Option<bool>,
    keys: Option<Vec<Key>>,
    enter: Option<bool>,
    eof: Option<bool>,
}

pub async fn send(scope: &Scope, arguments: Send) -> Result<Answer> {
    let (text, mut keys) = (arguments.text.unwrap_or_default(), arguments.keys.unwrap_or_default());
    keys.extend(arguments.enter.filter(|&enter| enter).map(|_| Key::enter()));
    let eof = arguments.eof.unwrap_or_default();
    if text.is_empty() && keys.is_empty() && !eof {
        return Err(Error::usage("nothing to send: give text, keys, enter or eof"));
    }
    let record = scope.find_other(&arguments.job)?;
    if !record.can("input") {
        let why = format!("job {} takes no input; start it with input set to terminal or pipe", record.job());
        return Err(Error::new(Code::Unsupported, why));
    }
    let (place, target) = (scope.connection.writers.queue(record.job()).lock_owned().await, record.clone());
    let input = ops::Input { text: text.into(), is_paste: arguments.paste.unwrap_or_default(), keys, eof };
    let send = move || (ops::send(&target, &input, Some(now() + SEND_PATIENCE), &Default::default()), place).0;
    scope.connection.blocking(Work::Write, send).await?;
    Ok(Answer::new(answer::job_now(&record)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Restart {
    job: Text,
}

pub async fn restart(scope: &Scope, arguments: Restart) -> Result<Answer> {
    let record = scope.find_other(&arguments.job)?;
    let target = record.clone();
    let info = in_time(&record, "restarting", scope.connection.blocking(Work::Wait, move || ops::restart(&target)));
    let restarts = info.await?.generation - 1;
    let mut facts = answer::job_now(&record);
    facts["restarts"] = restarts.into();
    Ok(Answer::new(facts))
}
