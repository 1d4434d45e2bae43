//! Carries out the steps of the contract through the Rust library: `contract-runner blocking` or `contract-runner tokio`.
//! `README.md` has the protocol.

use std::process::ExitStatus;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tenure::{Leftovers, Output, Query, Replace, Report, Result, State, Stream, Token};

/// What `on_output` was shown, of stdout and of stderr.
type Seen = Arc<Mutex<[Vec<u8>; 2]>>;

fn word(value: &Value) -> &str {
    value.as_str().expect("a string")
}

fn seconds(value: &Value) -> Duration {
    Duration::from_secs_f64(value.as_f64().expect("seconds"))
}

fn count(value: &Value) -> usize {
    value.as_u64().expect("a count") as usize
}

fn status(status: Option<ExitStatus>) -> Value {
    // As in "signal: 15 (SIGTERM)", which needs no platform's extension trait.
    let shown = status.map(|status| status.to_string()).unwrap_or_default();
    let signal = shown.split_once("(SIG").map(|(_, name)| name.trim_end_matches(')'));
    json!({"code": status.and_then(|status| status.code()), "signal": signal})
}

fn report(report: &Report) -> Value {
    let status = status(report.status);
    json!({
        "cause": report.cause, "outcome": report.outcome, "success": report.cleaned_up,
        "code": status["code"], "signal": status["signal"],
    })
}

fn result(step: &Value, output: &Output, seen: &Seen) -> Value {
    let is_text = step["text"] == true;
    let show = |bytes: &[u8]| if is_text { String::from_utf8_lossy(bytes).into() } else { STANDARD.encode(bytes) };
    let seen = seen.lock().unwrap();
    json!({
        "stdout": if is_text { output.stdout_text().into() } else { show(&output.stdout) },
        "stderr": if is_text { output.stderr_text().into() } else { show(&output.stderr) },
        "stdout_tail": show(&output.stdout_tail), "stderr_tail": show(&output.stderr_tail),
        "stdout_omitted": output.stdout_omitted, "stderr_omitted": output.stderr_omitted,
        "truncated": output.stdout_truncated || output.stderr_truncated || output.report.truncated,
        "timed_out": output.report.timed_out(),
        "report": report(&output.report),
        "seen": {"stdout": show(&seen[0]), "stderr": show(&seen[1])},
    })
}

fn answer(result: Result<Value>) -> Value {
    result.unwrap_or_else(|error| json!({"error": error.code()}))
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// The two APIs differ by `.await`, and in how a call is cancelled.
macro_rules! runner {
    ($name:ident, $($api:ident)::+, $($wait:tt)*) => {
        mod $name {
            use $($api)::+::{Command, Job, Workspace, find, probe, replace};
            use tokio::sync::oneshot;

            use super::*;

            type Called = Result<(Value, Option<Job>)>;

            #[derive(Default)]
            pub struct Runner {
                workspace: Option<Workspace>,
                job: Option<Job>,
                pending: Option<(std::thread::JoinHandle<Option<Called>>, oneshot::Sender<()>)>,
                token: Option<Token>,
            }

            fn command(workspace: &Workspace, step: &Value, seen: Seen) -> Command {
                let words = step["command"].as_array().cloned().unwrap_or_else(|| vec![step["command"].clone()]);
                let mut command = workspace.command(word(&words[0]));
                command.args(words[1..].iter().map(word));
                for (option, value) in step.as_object().unwrap() {
                    match option.as_str() {
                        "op" | "command" | "pending" | "text" => continue,
                        "shell" if value == true => command.shell(),
                        "shell" => command.shell_with(word(value)),
                        "input" => command.input(STANDARD.decode(word(value)).unwrap()),
                        "cwd" => command.current_dir(word(value)),
                        "extra_env" => command.envs(value.as_object().unwrap().iter().map(|(k, v)| (k, word(v)))),
                        "name" => command.name(word(value)),
                        "time_limit" => command.time_limit(seconds(value)),
                        "grace" => command.grace(seconds(value)),
                        "leftovers" if value == "keep" => command.leftovers(Leftovers::Keep),
                        "leftovers" if value == "wait" => command.leftovers(Leftovers::Wait),
                        "merge_output" => command.merge_output(value == true),
                        "max_output" => command.max_output(count(value)),
                        "max_tail" => command.max_tail(count(value)),
                        "ready" => command.ready(word(value)),
                        "log_size" => command.log_size(count(value) as u64),
                        "on_output" => {
                            let seen = seen.clone();
                            command.on_output(move |stream, bytes| {
                                seen.lock().unwrap()[usize::from(stream == Stream::Stderr)].extend(bytes);
                            })
                        }
                        other => panic!("no option {other}"),
                    };
                }
                command
            }

            async fn call(workspace: Workspace, step: Value) -> Called {
                let seen = Seen::default();
                let command = command(&workspace, &step, seen.clone());
                if step["op"] == "start" {
                    return Ok((json!({}), Some(command.start()$($wait)*?)));
                }
                Ok((result(&step, &command.output()$($wait)*?, &seen), None))
            }

            impl Runner {
                fn take(&mut self, called: Called) -> Result<Value> {
                    let (answer, job) = called?;
                    if let Some(earlier) = job.and_then(|job| self.job.replace(job)) {
                        earlier.detach();
                    }
                    Ok(answer)
                }

                async fn call(&mut self, workspace: Workspace, step: Value) -> Result<Value> {
                    if step["pending"] != true {
                        return self.take(call(workspace, step).await);
                    }
                    let (cancel, cancelled) = oneshot::channel();
                    let work = async move {
                        tokio::select! {
                            called = call(workspace, step) => Some(called),
                            Ok(()) = cancelled => None,
                        }
                    };
                    self.pending = Some((std::thread::spawn(|| block_on(work)), cancel));
                    Ok(json!({}))
                }

                async fn cancel(&mut self, workspace: &Workspace) -> Result<Value> {
                    let (thread, cancel) = self.pending.take().unwrap();
                    let mut job = workspace.job("pending")$($wait)*?;
                    if stringify!($name) == "blocking" {
                        job.stop()$($wait)*?;
                    } else {
                        // Dropping the future only begins the stop.
                        cancel.send(()).unwrap();
                        job.wait_for_end()$($wait)*?;
                    }
                    thread.join().unwrap();
                    Ok(json!({}))
                }

                async fn follow(&self, step: &Value) -> Result<Value> {
                    let follow = self.job.as_ref().unwrap().follow(0)?;
                    let mut follow = if step["until_exit"] == true { follow.until_exit() } else { follow };
                    let (mut data, mut dropped_bytes) = (Vec::new(), 0);
                    while let Some(logs) = follow.next()$($wait)*.transpose()? {
                        data.extend(logs.bytes());
                        dropped_bytes += logs.dropped_bytes;
                    }
                    Ok(json!({"data": STANDARD.encode(data), "dropped_bytes": dropped_bytes}))
                }

                pub async fn step(&mut self, step: Value) -> Result<Value> {
                    if step["op"] == "open" {
                        self.workspace = Some(Workspace::named(word(&step["name"]))?);
                    }
                    let (workspace, job) = (self.workspace.clone().unwrap(), self.job.as_mut());
                    let query = || Query::new().argv_contains(word(&step["argv_contains"]));
                    Ok(match word(&step["op"]) {
                        "open" => json!({}),
                        // A workspace is only a name here, with nothing to close.
                        "close" | "stop_workspace" => workspace.stop()$($wait)*.map(|_| json!({}))?,
                        "run" | "start" => self.call(workspace, step).await?,
                        "join" => {
                            let called = self.pending.take().unwrap().0.join().unwrap();
                            self.take(called.unwrap())?
                        }
                        "cancel" => self.cancel(&workspace).await?,
                        "wait_for_exit" => status(Some(job.unwrap().wait_for_exit()$($wait)*?)),
                        "wait_for_end" => report(&job.unwrap().wait_for_end()$($wait)*?),
                        "stop" => report(&job.unwrap().stop()$($wait)*?),
                        "follow" => self.follow(&step).await?,
                        op @ ("pause" | "resume") => {
                            let is_pause = op == "pause";
                            if is_pause { workspace.pause()$($wait)*? } else { workspace.resume()$($wait)*? }
                            let jobs = workspace.jobs()$($wait)*?;
                            json!({"jobs": jobs.iter().filter(|job| (job.state == State::Paused) == is_pause).count()})
                        }
                        "find" => {
                            let found = find(query())$($wait)*?;
                            self.token = found.processes.first().map(|process| process.token.clone());
                            json!({"result": found.result, "pids": Vec::from_iter(found.processes.iter().map(|one| one.pid))})
                        }
                        "probe" => {
                            json!({"result": probe(self.token.as_ref().unwrap(), word(&step["check"]))$($wait)*?.result})
                        }
                        "replace" => {
                            let how = Replace::new(word(&step["ready"])).timeout(seconds(&step["timeout"]));
                            json!({"result": replace(query(), how)$($wait)*?.result})
                        }
                        other => panic!("no op {other}"),
                    })
                }
            }
        }
    };
}

runner!(blocking, tenure,);
runner!(asynchronous, tenure::tokio, .await);

fn main() {
    let is_blocking = std::env::args().nth(1).is_some_and(|api| api == "blocking");
    let (mut blocking, mut asynchronous) = (blocking::Runner::default(), asynchronous::Runner::default());
    for line in std::io::stdin().lines() {
        let step = serde_json::from_str(&line.unwrap()).unwrap();
        let result = if is_blocking { block_on(blocking.step(step)) } else { block_on(asynchronous.step(step)) };
        println!("{}", answer(result));
    }
}
