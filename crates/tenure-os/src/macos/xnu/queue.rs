//! A kqueue. Its descriptor is readable while it has events waiting.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::ptr::{null, null_mut};

use tenure_proto::Pid;

use super::super::Notice;
use crate::{check, me};

pub struct Queue {
    number: RawFd,
    /// A child does not inherit it, and may have used the number for something else.
    maker: Pid,
}

fn event(ident: usize, filter: i16, fflags: u32) -> libc::kevent {
    libc::kevent { ident, filter, flags: libc::EV_ADD | libc::EV_CLEAR, fflags, data: 0, udata: null_mut() }
}

impl Queue {
    pub fn new() -> io::Result<Self> {
        // SAFETY: it gives a new descriptor, which is close-on-exec.
        Ok(Self { number: check(unsafe { libc::kqueue() })?, maker: me::pid() })
    }

    fn add(&mut self, event: libc::kevent) -> io::Result<()> {
        // SAFETY: there is one change, and no room for events, so it does not wait.
        check(unsafe { libc::kevent(self.number, &event, 1, null_mut(), 0, null()) }).map(drop)
    }

    /// Fails for a process that has begun to exit.
    pub fn watch_process(&mut self, pid: Pid, with_forks: bool) -> io::Result<()> {
        self.add(event(pid as usize, libc::EVFILT_PROC, libc::NOTE_EXIT | if with_forks { libc::NOTE_FORK } else { 0 }))
    }

    /// Notices when nothing more can be written, or else when nothing more will come. Some devices cannot tell.
    pub fn watch_end(&mut self, fd: BorrowedFd<'_>, is_for_writing: bool) {
        let filter = if is_for_writing { libc::EVFILT_WRITE } else { libc::EVFILT_READ };
        let _ = self.add(event(fd.as_raw_fd() as usize, filter, 0));
    }

    pub(crate) fn take(&mut self) -> Vec<Notice> {
        let (mut events, at_once) = ([event(0, 0, 0); 64], libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: the count is the array's.
        let count = unsafe { libc::kevent(self.number, null(), 0, events.as_mut_ptr(), 64, &at_once) };
        let decode = |event: &libc::kevent| match event.filter {
            libc::EVFILT_PROC if event.fflags & libc::NOTE_EXIT != 0 => Some(Notice::Exited(event.ident as Pid)),
            libc::EVFILT_PROC => Some(Notice::Forked),
            _ => (event.flags & libc::EV_EOF != 0).then_some(Notice::Closed(event.ident as RawFd)),
        };
        events[..count.max(0) as usize].iter().filter_map(decode).collect()
    }
}

impl AsFd for Queue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: it is open until `self` is dropped.
        unsafe { BorrowedFd::borrow_raw(self.number) }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.maker == me::pid() {
            // SAFETY: nothing else owns it.
            unsafe { libc::close(self.number) };
        }
    }
}
