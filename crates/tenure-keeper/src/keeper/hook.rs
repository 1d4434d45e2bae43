//! `--on-end`: a nested job, whose front is a fork of the keeper.

use std::time::Duration;

use tenure_os::{Process, me, now, random};
use tenure_proto::{Exit, JobId, Moment, Signal, Span, Spec};

use super::Keeper;
use crate::messages::Note;
use crate::prepare::{Mode, Options};
use crate::role;

/// The hook's own grace and kill wait.
const HOOK_GRACE: Duration = Duration::from_secs(1);

impl Keeper {
    /// Returns a complaint if it failed.
    pub(super) fn run_hook(&mut self) -> Option<String> {
        if self.job.progress.is_hooked {
            // The keeper died meanwhile. The hook has lost its owner, and is on its way out.
            self.hook = Ok(self.job.progress.hook.filter(|&front| Process::child(front).is_some())?);
            self.await_hook(Some(now() + 3 * HOOK_GRACE));
            return None;
        }
        let spec = self.hook_spec()?;
        // Announced first: after a crash it is better not to have run than to run twice.
        self.note(Note::Hooked(None));
        self.above.flush_notes();
        self.publish();

        let id = JobId::from_random(random());
        let deadline = spec.timeout().map(|timeout| now() + timeout + 3 * HOOK_GRACE);
        let home = self.job.recorder.as_ref().map(|recorder| recorder.store().path().to_owned());
        let (job, parent_job) = (Some(id.clone()), Some(self.job.header.job.clone()));
        let options = Options { mode: Mode::Hook, cleanup: true, job, parent_job, home, ..Options::default() };
        let signals = self.job.signals.entry_state();
        let front = me::fork_apart(None, move || {
            let _ = me::rename(role::FRONT);
            signals.restore();
            crate::front::run(spec, options).status.as_code()
        });
        match front {
            Ok(front) => self.hook = Ok(front),
            Err(error) => return Some(format!("cannot start the --on-end hook: {error}")),
        }
        self.note(Note::Hooked(self.hook.ok()));
        self.above.flush_notes();
        self.await_hook(deadline);
        let how = match self.hook {
            Err(exit) if exit.success() => return None,
            Err(Exit { code: Some(124), .. }) => "timed out".to_owned(),
            Err(exit) => format!("failed with {exit}"),
            Ok(front) => {
                // Its keeper takes that as the loss of an owner.
                Process::child(front).into_iter().for_each(|front| drop(front.send(Signal::KILL)));
                "did not return".to_owned()
            }
        };
        let log = if self.job.recorder.is_some() { format!("; see `tenure logs {id}`") } else { String::new() };
        Some(format!("the --on-end hook {how}{log}"))
    }

    fn await_hook(&mut self, deadline: Option<Moment>) {
        // The hook's timeout allows only for the outer deadline that was known when it started.
        let mut heeded = self.outer_deadline;
        while let Ok(front) = self.hook
            && deadline.is_none_or(|deadline| now() < deadline)
        {
            let unheeded = self.outer_deadline.filter(|_| self.outer_deadline != heeded);
            let stop_at = unheeded.map(|outer| Moment(outer.0.saturating_sub(HOOK_GRACE)));
            if stop_at.is_some_and(|at| now() >= at) {
                heeded = self.outer_deadline;
                Process::child(front).into_iter().for_each(|front| drop(front.send(Signal::TERM)));
            } else {
                self.turn(deadline.into_iter().chain(stop_at).min());
            }
        }
    }

    fn hook_spec(&self) -> Option<Spec> {
        let (spec, header) = (&self.job.spec, &self.job.header);
        let (mut timeout, mut grace) = (spec.on_end_timeout()?.0, HOOK_GRACE);
        // An outer job's KILL comes a little after the deadline that it gave us.
        let left = self.outer_deadline.map(|deadline| now().until(deadline) + Duration::from_millis(100));
        if let Some(left) = left.filter(|&left| timeout.is_zero() || left < timeout + grace) {
            (timeout, grace) = (if timeout.is_zero() { left } else { left.min(timeout) }, Duration::ZERO);
        }
        let can_enter = me::may_enter(header.directory.as_path()).is_ok();
        Some(Spec {
            argv: spec.on_end.as_ref()?.argv(),
            workspace: Some(header.workspace.as_text().clone()),
            cwd: Some(if can_enter { header.directory.clone() } else { "/".into() }),
            env: spec.env.clone(),
            env_clear: spec.env_clear,
            timeout: Some(Span(timeout)),
            grace: Some(Span(grace)),
            kill_wait: Some(Span(HOOK_GRACE)),
            ..Spec::default()
        })
    }
}
