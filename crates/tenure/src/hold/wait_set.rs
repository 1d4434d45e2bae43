//! Sleeping between two looks.

use std::mem::ManuallyDrop;
use std::time::Duration;

use tenure_os::portable::BorrowedFd;
use tenure_os::{Poll, now};
use tenure_proto::{Moment, Result};

/// Lasts until a descriptor is readable or its other end has gone, or until the time is up.
#[derive(Default)]
pub struct WaitSet<'a> {
    pub fds: Vec<BorrowedFd<'a>>,
    pub at_most: Option<Duration>,
}

pub trait Watched {
    /// What to wait for after a look that gave no answer.
    fn wait_set(&self) -> WaitSet<'_>;
}

impl WaitSet<'_> {
    pub fn shorten(&mut self, at_most: Option<Duration>) {
        self.at_most = self.at_most.into_iter().chain(at_most).min();
    }

    pub fn wait(self, deadline: Option<Moment>) {
        let mut poll = Poll::default();
        self.fds.iter().for_each(|fd| _ = poll.readable(fd));
        poll.until(self.at_most.map(|span| now() + span)).until(deadline).wait();
    }
}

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
