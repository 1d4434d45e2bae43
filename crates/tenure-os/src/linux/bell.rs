//! Waking another process without naming its pid, so that nobody else can be reached.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use rustix::event::{EventfdFlags, eventfd};

const F_SETSIG: i32 = 10;

/// Wakes the process that made it. That process is also continued when the bell's last holder dies.
pub struct Bell {
    rope: File,
    ear: Ear,
}

/// The half that the maker keeps. It is readable after a knock.
pub struct Ear {
    pipe: File,
    knocks: File,
}

impl Bell {
    pub fn new() -> io::Result<Self> {
        let (pipe, rope) = super::fd::pipe()?;
        let fd = pipe.as_raw_fd();
        // SAFETY: these only have the kernel send this process CONT whenever the pipe is written to or closed.
        unsafe {
            if libc::fcntl(fd, F_SETSIG, libc::SIGCONT) == 0 && libc::fcntl(fd, libc::F_SETOWN, libc::getpid()) == 0 {
                libc::fcntl(fd, libc::F_SETFL, libc::O_ASYNC | libc::O_NONBLOCK);
            }
        }
        let knocks = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into();
        Ok(Self { rope, ear: Ear { pipe, knocks } })
    }

    pub fn into_ear(self) -> Ear {
        self.ear
    }

    /// Wakes it from a poll.
    pub fn knock(&self) {
        let _ = (&self.ear.knocks).write(&1_u64.to_ne_bytes());
    }

    /// Wakes it even if it is stopped.
    pub fn ring(&self) {
        let _ = super::fd::persist(|| (&self.rope).write(&[0]));
        // The sleeper never reads, so the ringer keeps the pipe from filling.
        let _ = (&self.ear.pipe).read(&mut [0]);
        self.knock();
    }
}

impl Ear {
    pub fn clear(&self) {
        let _ = (&self.knocks).read(&mut [0; 8]);
    }
}

impl AsFd for Ear {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.knocks.as_fd()
    }
}
