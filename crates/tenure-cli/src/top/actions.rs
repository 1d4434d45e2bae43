//! Stopping and restarting a job from `top`. Each action runs in a thread, on the very record that the user confirmed.

use std::thread::JoinHandle;
use std::time::Duration;

use tenure_ops::{self as ops, Record};
use tenure_os::now;
use tenure_proto::JobId;

use crate::show;

/// At the exit: long enough for a request to have reached its keeper.
const LAST_CHANCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Stop,
    Restart,
}

/// A line for the user, which is safe to print.
pub enum News {
    Good(String),
    Bad(String),
}

#[derive(Default)]
pub struct Actions(Vec<(Action, JobId, JoinHandle<News>)>);

fn perform(action: Action, record: Record) -> News {
    if action == Action::Restart {
        let label = show::label(record.header.name.as_ref(), record.job());
        return ops::restart(&record)
            .map_or_else(|error| News::Bad(error.message), |_| News::Good(label + ": restarted"));
    }
    // It may have crashed or ended while the question was open.
    let stopped = ops::stop_records(vec![record.reread().unwrap_or(record)], None);
    let text = show::stopped(&stopped);
    let text = console::strip_ansi_codes(&text);
    let line = text.lines().chain(stopped.warnings.iter().map(String::as_str)).collect::<Vec<_>>().join("; ");
    if stopped.success() && stopped.warnings.is_empty() { News::Good(line) } else { News::Bad(line) }
}

impl Actions {
    pub fn begin(&mut self, action: Action, record: Record) -> Option<News> {
        let job = record.job().clone();
        if self.0.iter().any(|(begun, on, _)| (*begun, on) == (action, &job)) {
            return Some(News::Good(format!("{job}: that is under way already")));
        }
        match std::thread::Builder::new().spawn(move || perform(action, record)) {
            Ok(thread) => self.0.push((action, job, thread)),
            Err(error) => return Some(News::Bad(format!("{job}: nothing was done: cannot start a thread: {error}"))),
        }
        None
    }

    pub fn is_busy(&self) -> bool {
        !self.0.is_empty()
    }

    /// Of those that have finished since the last call: the last failure, or else the last.
    pub fn news(&mut self) -> Option<News> {
        let finished = self.0.extract_if(.., |(.., thread)| thread.is_finished());
        finished
            .map(|(.., thread)| thread.join().expect("a panic aborts"))
            .max_by_key(|news| matches!(news, News::Bad(_)))
    }

    /// What the user would otherwise never learn.
    pub fn abandon(mut self) -> Vec<String> {
        let deadline = now() + LAST_CHANCE;
        while now() < deadline && self.0.iter().any(|(.., thread)| !thread.is_finished()) {
            std::thread::sleep(Duration::from_millis(5));
        }
        let failure = if let Some(News::Bad(line)) = self.news() { Some(line) } else { None };
        let unfinished = self.0.iter().map(|(action, job, _)| {
            let doing = if *action == Action::Stop { "stopping" } else { "restarting" };
            format!("job {job} was still {doing}; see `tenure ls`")
        });
        failure.into_iter().chain(unfinished).collect()
    }
}
