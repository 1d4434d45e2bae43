//! Sleeping until a descriptor or a deadline needs attention.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use tenure_proto::Moment;

use crate::os::sleep::{HALF_CLOSED, poll};

const CLOSED: i16 = libc::POLLHUP | HALF_CLOSED | libc::POLLERR;

/// What to wake up for. With no deadline, the sleep costs nothing.
#[derive(Default)]
pub struct Poll {
    fds: Vec<libc::pollfd>,
    deadline: Option<Moment>,
}

/// What woke a [`Poll`].
pub struct Ready {
    fds: Vec<libc::pollfd>,
    /// The poll itself failed, for lack of memory or descriptors, so nothing is known.
    blind: bool,
}

impl Poll {
    fn add(&mut self, fd: impl AsFd, events: i16) -> &mut Self {
        self.fds.push(libc::pollfd { fd: fd.as_fd().as_raw_fd(), events, revents: 0 });
        self
    }

    pub fn readable(&mut self, fd: impl AsFd) -> &mut Self {
        self.add(fd, libc::POLLIN)
    }

    pub fn writable(&mut self, fd: impl AsFd) -> &mut Self {
        self.add(fd, libc::POLLOUT)
    }

    /// Wakes when the other end of a pipe or socket has gone, or has stopped writing.
    pub fn closed(&mut self, fd: impl AsFd) -> &mut Self {
        self.add(fd, HALF_CLOSED)
    }

    /// Wakes only when the other end has been closed altogether.
    pub fn broken(&mut self, fd: impl AsFd) -> &mut Self {
        self.add(fd, 0)
    }

    /// The earliest deadline counts.
    pub fn until(&mut self, deadline: impl Into<Option<Moment>>) -> &mut Self {
        self.deadline = self.deadline.into_iter().chain(deadline.into()).min();
        self
    }

    /// Looks, without sleeping.
    pub fn peek(&mut self) -> Ready {
        self.until(Moment::default()).wait()
    }

    pub fn wait(&mut self) -> Ready {
        let mut fds = std::mem::take(&mut self.fds);
        let left = self.deadline.map(|deadline| super::now().until(deadline));
        let blind = poll(&mut fds, left).is_err_and(|error| error.kind() != io::ErrorKind::Interrupted);
        if blind {
            std::thread::sleep(Duration::from_millis(5));
        }
        Ready { fds, blind }
    }
}

impl Ready {
    fn events(&self, fd: impl AsFd) -> i16 {
        let number = fd.as_fd().as_raw_fd();
        self.fds.iter().filter(|entry| entry.fd == number).fold(0, |events, entry| events | entry.revents)
    }

    /// Whether the descriptor is known to need attention.
    pub fn has(&self, fd: impl AsFd) -> bool {
        self.events(fd) != 0
    }

    /// Whether a call that does not block is worth trying.
    pub fn may_have(&self, fd: impl AsFd) -> bool {
        self.blind || self.has(fd)
    }

    pub fn is_closed(&self, fd: impl AsFd) -> bool {
        self.events(fd) & CLOSED != 0
    }
}
