//! Blocking until one of a state's `look` methods has an answer.

use std::mem::ManuallyDrop;
use std::time::Duration;

use tenure_ops::helper::Watched;
use tenure_os::now;
use tenure_proto::Result;

/// Looks until there is an answer.
pub fn block<S: Watched, T>(state: &mut S, look: impl Fn(&mut S) -> Result<Option<T>>) -> Result<T> {
    loop {
        match look(state)? {
            Some(answer) => return Ok(answer),
            None => state.wait_set().wait(None),
        }
    }
}

/// Looks until there is an answer, or the time is up.
pub fn block_for<S: Watched, T>(
    state: &mut S,
    timeout: Duration,
    look: impl Fn(&mut S) -> Result<Option<T>>,
) -> Result<Option<T>> {
    let deadline = now() + crate::plan::span(timeout).0;
    loop {
        match look(state)? {
            None if now() < deadline => state.wait_set().wait(Some(deadline)),
            answer => return Ok(answer),
        }
    }
}

/// For what a `Drop` cannot wait for.
pub fn in_background(work: impl FnOnce() + Send + 'static) {
    // With no thread to be had, the work is leaked: dropping it could close the lease of a job that is to go on.
    let work = ManuallyDrop::new(work);
    let thread = std::thread::Builder::new().name("tenure-reaper".to_owned());
    let _ = thread.spawn(move || ManuallyDrop::into_inner(work)());
}
