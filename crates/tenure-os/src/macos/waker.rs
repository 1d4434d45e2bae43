//! Waking another process. On Linux a pipe sends it CONT, even when the writer dies. On macOS the waking process must
//! send CONT itself, so its death continues nobody.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use tenure_proto::Signal;

use super::Process;

/// Wakes the process that made it.
pub struct Waker {
    maker: Process,
    receiver: WakeReceiver,
}

/// The half that the maker keeps. It is readable after a wake-up.
pub struct WakeReceiver {
    wakes: File,
    /// The maker has it too, so that the pipe never ends.
    writer: File,
}

impl Waker {
    pub fn new() -> io::Result<Self> {
        let (wakes, writer) = crate::fd::pipe()?;
        Ok(Self { maker: Process::pin(crate::me::pid())?, receiver: WakeReceiver { wakes, writer } })
    }

    pub fn into_receiver(self) -> WakeReceiver {
        self.receiver
    }

    /// Wakes it from a poll.
    pub fn wake(&self) {
        let _ = (&self.receiver.writer).write(&[0]);
    }

    /// Wakes it even if it is stopped.
    pub fn wake_even_if_stopped(&self) {
        let _ = self.maker.send(Signal::CONT);
        self.wake();
    }
}

impl WakeReceiver {
    pub fn clear(&self) {
        let _ = (&self.wakes).read(&mut [0; 4096]);
    }
}

impl AsFd for WakeReceiver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wakes.as_fd()
    }
}
