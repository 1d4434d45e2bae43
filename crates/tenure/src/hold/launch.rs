//! A job whose helper has not yet said whether it started. Dropping one of these ends the job, even one that was meant
//! to have no owner.

use std::io::{self, PipeReader, PipeWriter};
use std::process::Command;
use std::time::Duration;

use tenure_ops::helper::{self, Front, Helper, Name, Pipes, Reply};
use tenure_os::portable::AsFd;
use tenure_os::{host, now};
use tenure_proto::{Context, Error, JobId, Moment, Result, Stdin};

use super::wait_set::in_background;
use super::{Fate, Hold, Keeping, WaitSet, Watched, block};
use crate::Stdio;
use crate::plan::Plan;
use crate::stdio::Kind;

/// A helper answers in milliseconds, or after ten seconds if it waits for a name.
const PATIENCE: Duration = Duration::from_secs(60);

fn lease(plan: &Plan) -> Result<(Option<PipeReader>, Option<PipeWriter>)> {
    Ok((!plan.outlives_host).then(io::pipe).transpose().system("cannot make a pipe")?.unzip())
}

fn hold(id: JobId, front: Option<Front>, lease: Option<PipeWriter>) -> Hold {
    let mut hold = Hold::on(id);
    hold.fate = if lease.is_some() { Fate::End } else { Fate::GoOn };
    (hold.front, hold.lease) = (front, lease);
    hold
}

/// `tenure run`, until it says `started`.
pub struct Spawning {
    front: Option<Front>,
    lease: Option<PipeWriter>,
    name: Name,
    keeping: Keeping,
    deadline: Moment,
}

impl Spawning {
    pub fn begin(plan: &Plan, defaults: [Stdio; 3]) -> Result<(Self, Pipes)> {
        let (spec, (tie, lease)) = (plan.spec()?, lease(plan)?);
        let (front, name, pipes) = helper::begin_run(spec, tie.as_ref().map(AsFd::as_fd), |command| {
            connect(command, plan, defaults)?;
            (plan.prepare_helper)(command);
            Ok(())
        })?;
        let front = Some(front);
        Ok((Self { front, lease, name, keeping: plan.keeping.clone(), deadline: now() + PATIENCE }, pipes))
    }

    pub fn look(&mut self) -> Result<Option<Hold>> {
        let Some(front) = self.front.as_mut().map(Front::advance) else { return Ok(None) };
        if let Some((id, _)) = front.started.clone() {
            let mut hold = hold(id, self.front.take(), self.lease.take());
            hold.keeping = self.keeping.clone();
            return Ok(Some(hold));
        }
        // After a failure too, so that the name is free and nothing is left when the caller hears of it.
        if !front.helper.is_reaped() && now() < self.deadline {
            return Ok(None);
        }
        Err(front.why_not_started(&self.name))
    }
}

fn connect(command: &mut Command, plan: &Plan, defaults: [Stdio; 3]) -> io::Result<()> {
    let open = |number: usize| plan.stdio[number].as_ref().unwrap_or(&defaults[number]).open();
    command.stdin(open(0)?).stdout(open(1)?).stderr(open(2)?);
    if let Some(input) = &plan.input {
        // Unlike a pipe, it needs nobody to feed it.
        command.stdin(host::memory_file(input)?);
    }
    Ok(())
}

impl Watched for Spawning {
    fn wait_set(&self) -> WaitSet<'_> {
        let mut wait_set = self.front.as_ref().map(Front::wait_set).unwrap_or_default();
        wait_set.shorten(Some(now().until(self.deadline)));
        wait_set
    }
}

impl Drop for Spawning {
    fn drop(&mut self) {
        let Some(mut front) = self.front.take().filter(|front| !front.helper.is_reaped()) else { return };
        front.helper.terminate();
        in_background(move || {
            // TERM is not enough if the host ignores it, since the helper then does too.
            let answered = |front: &mut Front| {
                let front = front.advance();
                Ok((front.started.is_some() || front.helper.is_reaped()).then_some(()))
            };
            let _ = block(&mut front, answered);
            if let Some((id, _)) = front.started.clone() {
                hold(id, Some(front), None).own();
            }
        });
    }
}

/// `tenure start`, until it exits.
pub struct Starting {
    asked: Option<(Helper, Reply)>,
    lease: Option<PipeWriter>,
}

impl Starting {
    pub fn begin(plan: &Plan) -> Result<Self> {
        let mut spec = plan.spec()?;
        if plan.input.is_some() {
            return Err(Error::usage("a job in the background takes its input through a piped stdin and `send`"));
        }
        match plan.stdio.each_ref().map(|stdio| stdio.as_ref().map(|stdio| &stdio.0)) {
            [None | Some(Kind::Null), None, None] => {}
            [Some(Kind::Piped), None, None] => spec.service.stdin = Some(Stdin::Pipe),
            _ => {
                return Err(Error::usage(
                    "a job in the background has a log for its output, and a null or piped stdin",
                ));
            }
        }
        let (tie, lease) = lease(plan)?;
        let (child, reply) = helper::begin_start(spec, tie.as_ref().map(AsFd::as_fd))?;
        Ok(Self { asked: Some((Helper::new(child), reply)), lease })
    }

    pub fn look(&mut self) -> Result<Option<Hold>> {
        let Some((helper, reply)) = self.asked.take_if(|(helper, _)| helper.has_exited()) else { return Ok(None) };
        let started = reply.read(helper.status())?;
        Ok(Some(if started.reused { Hold::on(started.job) } else { hold(started.job, None, self.lease.take()) }))
    }
}

impl Watched for Starting {
    fn wait_set(&self) -> WaitSet<'_> {
        self.asked.as_ref().map(|(helper, _)| helper.wait_set()).unwrap_or_default()
    }
}

impl Drop for Starting {
    fn drop(&mut self) {
        let Some((mut helper, reply)) = self.asked.take() else { return };
        helper.terminate();
        in_background(move || {
            helper.reap();
            if let Ok(started) = reply.read(helper.status())
                && !started.reused
            {
                let _ = super::stop(&started.job, None);
            }
        });
    }
}
