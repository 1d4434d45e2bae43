//! `--on-end`: a nested job, whose front is a fork of the keeper.

use std::time::Duration;

use tenure_os::{me, random};
use tenure_proto::{Context, JobId, Result, Span, Spec};

use crate::ending::Ending;
use crate::job::Job;
use crate::machine::{HOOK_GRACE, NewHook};
use crate::mode::Mode;
use crate::role;
use crate::start::prepare::Options;

/// What a front does from start to end. The keeper is given it, since it is the front that makes keepers.
pub type RunFront = fn(Spec, Options) -> Ending;

pub fn start(job: &Job, run: RunFront, timeout: Duration, grace: Duration) -> Result<NewHook> {
    let header = &job.header;
    let can_enter = me::may_enter(header.directory.as_path()).is_ok();
    let spec = Spec {
        argv: job.spec.on_end.iter().flat_map(|hook| hook.argv()).collect(),
        workspace: Some(header.workspace.as_text().clone()),
        cwd: Some(if can_enter { header.directory.clone() } else { "/".into() }),
        env: job.spec.env.clone(),
        env_clear: job.spec.env_clear,
        user: job.spec.user.clone(),
        timeout: Some(Span(timeout)),
        grace: Some(Span(grace)),
        kill_wait: Some(Span(HOOK_GRACE)),
        ..Spec::default()
    };
    let id = JobId::from_random(random());
    let options = Options {
        mode: Mode::Hook,
        cleanup: true,
        job: Some(id.clone()),
        parent_job: Some(header.job.clone()),
        home: job.recorder.as_ref().map(|recorder| recorder.store().path().to_owned()),
        ..Options::default()
    };
    let signals = job.signals.entry_state();
    let front = me::fork_apart(None, move || {
        let _ = me::rename(role::FRONT);
        signals.restore();
        run(spec, options).status.as_code()
    });
    Ok(NewHook { front: front.system("cannot start the --on-end hook")?, log: job.recorder.is_some().then_some(id) })
}
