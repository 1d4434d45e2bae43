//! Waking another process without using its pid, so that a reused pid cannot lead to the wrong one.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use rustix::event::{EventfdFlags, eventfd};

const F_SETSIG: i32 = 10;

/// Wakes the process that made it. That process is also continued when the waker's last holder dies.
pub struct Waker {
    continuer: File,
    receiver: WakeReceiver,
}

/// The half that the maker keeps. It is readable after a wake-up.
pub struct WakeReceiver {
    pipe: File,
    wakes: File,
}

impl Waker {
    pub fn new() -> io::Result<Self> {
        let (pipe, continuer) = super::fd::pipe()?;
        let fd = pipe.as_raw_fd();
        // SAFETY: these only have the kernel send this process CONT whenever the pipe is written to or closed.
        unsafe {
            if libc::fcntl(fd, F_SETSIG, libc::SIGCONT) == 0 && libc::fcntl(fd, libc::F_SETOWN, libc::getpid()) == 0 {
                libc::fcntl(fd, libc::F_SETFL, libc::O_ASYNC | libc::O_NONBLOCK);
            }
        }
        let wakes = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into();
        Ok(Self { continuer, receiver: WakeReceiver { pipe, wakes } })
    }

    pub fn into_receiver(self) -> WakeReceiver {
        self.receiver
    }

    /// Wakes it from a poll.
    pub fn wake(&self) {
        let _ = (&self.receiver.wakes).write(&1_u64.to_ne_bytes());
    }

    /// Wakes it even if it is stopped.
    pub fn wake_even_if_stopped(&self) {
        let _ = super::fd::persist(|| (&self.continuer).write(&[0]));
        // The sleeper never reads, so the waking process keeps the pipe from filling.
        let _ = (&self.receiver.pipe).read(&mut [0]);
        self.wake();
    }
}

impl WakeReceiver {
    pub fn clear(&self) {
        let _ = (&self.wakes).read(&mut [0; 8]);
    }
}

impl AsFd for WakeReceiver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wakes.as_fd()
    }
}
