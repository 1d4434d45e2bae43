//! The methods that act on a workspace or a directory.

use std::rc::Rc;

use tenure_ops::{self as ops, Target};
use tenure_proto::answer::{Paused, Removed, Swept};
use tenure_proto::{Code, Error, Result, Text};

use super::connection::{Connection, Work};
use super::messages::{
    Empty, PauseParams, ReleaseParams, RemoveParams, ResumeParams, SweepParams, WorkspaceStopParams, WorkspaceStopped,
};

pub const MAX_BARRIERS: usize = 64;

pub async fn stop(connection: &Rc<Connection>, params: WorkspaceStopParams) -> Result<WorkspaceStopped> {
    let target = match (params.workspace, params.under, params.all.unwrap_or_default()) {
        (Some(workspace), None, false) => Target::Workspace(workspace),
        (None, Some(top), false) => Target::Under(top),
        (None, None, true) => Target::All,
        _ => return Err(Error::usage("give exactly one of workspace, under and all")),
    };
    // Before the stop, so that a refusal has ended nothing.
    let place = params.keep_barrier.unwrap_or_default().then(|| connection.barrier_places.clone().try_acquire_owned());
    let full = |_| Error::new(Code::Busy, format!("a connection can keep {MAX_BARRIERS} barriers; release one"));
    let place = place.transpose().map_err(full)?;
    let stop = move || ops::stop(&target, params.grace.map(|span| span.0), &mut |_| {});
    let (mut stopped, barriers) = connection.blocking(Work::Stop, stop).await?;
    if place.is_some() {
        barriers.insist(&mut stopped);
    }
    let barrier = place.filter(|_| stopped.success()).map(|place| {
        let number = connection.last_barrier.get() + 1;
        connection.last_barrier.set(number);
        connection.barriers.borrow_mut().insert(number, (barriers, place));
        number
    });
    Ok(WorkspaceStopped { stopped: stopped.into(), barrier })
}

pub async fn release(connection: &Rc<Connection>, params: ReleaseParams) -> Result<Empty> {
    connection.barriers.borrow_mut().remove(&params.barrier);
    Ok(Empty {})
}

fn some_or_all(workspace: Text, jobs: Option<Vec<Text>>) -> Target {
    match jobs {
        Some(jobs) => Target::Jobs { jobs, workspace: Some(workspace) },
        None => Target::Workspace(workspace),
    }
}

pub async fn pause(connection: &Rc<Connection>, params: PauseParams) -> Result<Paused> {
    let target = some_or_all(params.workspace, params.jobs);
    connection.blocking(Work::Request, move || ops::pause(&target, params.end_after.map(|span| span.0))).await
}

pub async fn resume(connection: &Rc<Connection>, params: ResumeParams) -> Result<Paused> {
    let target = some_or_all(params.workspace, params.jobs);
    connection.blocking(Work::Request, move || ops::resume(&target)).await
}

pub async fn sweep(connection: &Rc<Connection>, params: SweepParams) -> Result<Swept> {
    let SweepParams { directory, deleted, kill, grace } = params;
    let (deleted, grace) = (deleted.unwrap_or_default(), grace.map(|span| span.0));
    match kill.unwrap_or_default() {
        true => connection.blocking(Work::Stop, move || ops::end_strays(&directory, deleted, grace)).await,
        false if grace.is_some() => Err(Error::usage("grace needs kill")),
        false => connection.blocking(Work::Query, move || ops::strays(&directory, deleted)).await,
    }
}

pub async fn remove_worktree(connection: &Rc<Connection>, params: RemoveParams) -> Result<Removed> {
    let RemoveParams { path, force, occupants, grace } = params;
    let (force, occupants, grace) =
        (force.unwrap_or_default(), occupants.unwrap_or_default(), grace.map(|span| span.0));
    connection.blocking(Work::Stop, move || ops::remove_worktree(&path, force, occupants, grace, &mut |_| {})).await
}
