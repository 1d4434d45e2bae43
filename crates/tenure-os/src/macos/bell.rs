//! Waking another process. No pipe can send CONT here, so the ringer does, and its death does not continue anyone.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use tenure_proto::Signal;

use super::Process;

/// Wakes the process that made it.
pub struct Bell {
    maker: Process,
    ear: Ear,
}

/// The half that the maker keeps. It is readable after a knock.
pub struct Ear {
    knocks: File,
    /// The maker has it too, so that the pipe never ends.
    knocker: File,
}

impl Bell {
    pub fn new() -> io::Result<Self> {
        let (knocks, knocker) = crate::fd::pipe()?;
        Ok(Self { maker: Process::pin(crate::me::pid())?, ear: Ear { knocks, knocker } })
    }

    pub fn into_ear(self) -> Ear {
        self.ear
    }

    /// Wakes it from a poll.
    pub fn knock(&self) {
        let _ = (&self.ear.knocker).write(&[0]);
    }

    /// Wakes it even if it is stopped.
    pub fn ring(&self) {
        let _ = self.maker.send(Signal::CONT);
        self.knock();
    }
}

impl Ear {
    pub fn clear(&self) {
        let _ = (&self.knocks).read(&mut [0; 4096]);
    }
}

impl AsFd for Ear {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.knocks.as_fd()
    }
}
