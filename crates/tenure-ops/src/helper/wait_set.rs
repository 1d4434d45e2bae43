//! The descriptors and the deadline to sleep on between two non-blocking checks.

use std::time::Duration;

use tenure_os::portable::BorrowedFd;
use tenure_os::{Poll, now};
use tenure_proto::Moment;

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
