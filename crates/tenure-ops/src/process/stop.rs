//! `stop --process`

use std::time::Duration;

use tenure_keeper::recovery::scan;
use tenure_os::{me, procfs};
use tenure_proto::process::{ProcessStopped, Why};
use tenure_proto::{Outcome, Policy, Reason, Result, Span, Token};

use super::Setback;
use super::target::{Target, token_machine};

/// TERM, and KILL after `grace`, for the token's process and no other: not even its children.
pub fn stop_process(token: &Token, grace: Option<Duration>) -> Result<ProcessStopped> {
    tenure_os::capabilities::PROCESS_TOKENS.require("stop --process")?;
    let pid = token.who.pid;
    let untouched = |outcome, Setback { why, detail }| {
        let detail = format!("{detail}; nothing was signalled");
        Ok(ProcessStopped { outcome, reason: Some(why), detail, pid, signal: None })
    };
    let target = match Target::prove(token, &token_machine()?) {
        Ok(target) => target,
        Err(setback) => {
            return untouched(if setback.is_gone() { Outcome::Empty } else { Outcome::Unverified }, setback);
        }
    };
    let who = format!("{} (pid {pid})", target.stat.name);
    if pid == 1 || pid == me::pid() || procfs::ancestors().iter().any(|ancestor| ancestor.pid == pid) {
        let detail = format!("{who} is PID 1, the caller or one of its ancestors");
        return untouched(Outcome::Survivors, Setback::new(Why::Protected, detail));
    }
    let Some(process) = target.process else {
        let detail =
            format!("{who} can be reached safely only with a pidfd, and there is none here (see `tenure doctor`)");
        return untouched(Outcome::Survivors, Setback::new(Why::NoPidfd, detail));
    };
    let policy = grace.map_or_else(Policy::default, |grace| Policy { grace: Span(grace), ..Policy::default() });
    let (signal, survival) = scan::end_one(process, target.stat, &policy);
    let (reason, what) = match (survival, signal) {
        (None, Some(signal)) => (None, format!("ended after {signal}")),
        (None, None) => (None, "has exited".into()),
        (Some(Reason::PermissionDenied), _) => (
            Some(Why::PermissionDenied),
            "may not be signalled by this user, or is outside the caller's signal fence".into(),
        ),
        (Some(Reason::Uninterruptible), _) => (Some(Why::Uninterruptible), "is stuck waiting in the kernel".into()),
        (Some(_), _) => (Some(Why::StillRunning), "is still there after KILL".into()),
    };
    let outcome = if survival.is_some() { Outcome::Survivors } else { Outcome::Empty };
    Ok(ProcessStopped { outcome, reason, detail: format!("{who} {what}"), pid, signal })
}
