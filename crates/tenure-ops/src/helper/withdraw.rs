//! A start that its caller can cancel.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tenure_os::host::Handover;
use tenure_os::portable::BorrowedFd;
use tenure_os::{fd, now};
use tenure_proto::answer::Started;
use tenure_proto::{Code, Context, Error, JobId, Result, Spec};

use super::{Front, Helper, Watched, hand_down, spawn_start};

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// For a keeper that is on its way to executing the command.
const PATIENCE: Duration = Duration::from_secs(15);

/// As [`start`](super::start). Once `is_cancelled`, it fails with `cancelled` as soon as the job that it began has ended.
pub fn start_unless(is_cancelled: &AtomicBool, mut spec: Spec, lease: Option<BorrowedFd<'_>>) -> Result<Started> {
    // The helper names the job only when it is ready. The events name it when it is executed.
    let (events, outlet) = fd::output_pipe().system("cannot make a pipe")?;
    let mut handover = Handover::default();
    spec.events = Some(format!("fd:{}", hand_down(&mut handover, outlet)?).into());
    let (child, reply) = spawn_start(handover, spec, lease)?;
    let mut front = Front::new(Helper::new(child), events);
    while !front.advance().helper.is_reaped() {
        if is_cancelled.load(Ordering::Relaxed) {
            return Err(withdraw(front));
        }
        front.wait_set().wait(Some(now() + LOOK_EVERY));
    }
    reply.read(front.helper.status())
}

fn withdraw(mut front: Front) -> Error {
    let deadline = now() + PATIENCE;
    front.helper.terminate();
    // The events end without `started` only if there is no job of this start's, and never will be.
    while front.advance().started.is_none() && !front.is_over() && now() < deadline {
        front.wait_set().wait(Some(deadline));
    }
    let has_ended = front.started.as_ref().map_or(front.is_over(), |(job, _)| stop(job));
    let deadline = now() + PATIENCE;
    while !front.helper.has_exited() && now() < deadline {
        front.helper.wait_set().wait(Some(deadline));
    }
    match (has_ended, front.started) {
        (true, _) => Error::new(Code::Cancelled, "the start was cancelled"),
        (false, Some((job, _))) => {
            Error::new(Code::NotStopped, format!("the start was cancelled, and job {job} is not proved to have ended"))
        }
        (false, None) => Error::new(Code::NotStopped, "the start was cancelled, and its helper did not answer"),
    }
}

fn stop(job: &JobId) -> bool {
    let record = crate::find_job(&job.as_str().into(), None).ok().filter(|record| record.job() == job);
    record.is_some_and(|record| crate::stop_records(vec![record], None).success())
}
