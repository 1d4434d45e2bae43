//! Signals as input for a server, which has threads and runs commands.
//!
//! This uses a handler, because `exec` resets handlers, whereas commands would inherit a signal mask. The handler
//! writes to a pipe, because sandboxes deny socket pairs.

use std::fs::File;
use std::io;
use std::os::fd::IntoRawFd;
use std::sync::atomic::{AtomicI32, Ordering};

use tenure_proto::Signal;

use super::{Poll, Signals, check};
use crate::os::own::{errno_location, number_of};

static WRITE_END: AtomicI32 = AtomicI32::new(-1);

extern "C" fn note(number: libc::c_int) {
    // SAFETY: write is async-signal-safe, the descriptor is never closed, and errno is this thread's.
    unsafe {
        let errno = *errno_location();
        libc::write(WRITE_END.load(Ordering::Relaxed), [number as u8].as_ptr().cast(), 1);
        *errno_location() = errno;
    }
}

/// There can be one in a process.
pub struct Caught(File);

impl Caught {
    /// A signal that the caller had ignored stays so.
    pub fn new(signals: &[Signal]) -> io::Result<Self> {
        let (read_end, write_end) = super::fd::pipe()?;
        WRITE_END.store(write_end.into_raw_fd(), Ordering::Relaxed);
        for signal in signals.iter().filter(|&&signal| !Signals::ignored(signal)) {
            // SAFETY: a zeroed action is a valid one, and the handler is async-signal-safe.
            check(unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                (action.sa_sigaction, action.sa_flags) = (note as *const () as usize, libc::SA_RESTART);
                libc::sigaction(number_of(*signal), &action, std::ptr::null_mut())
            })?;
        }
        Ok(Self(read_end))
    }

    /// Returns once one of the signals has come. Each signal ends one wait.
    pub fn wait(&self) {
        while !Poll::default().readable(&self.0).wait().has(&self.0) {}
        let _ = io::Read::read(&mut &self.0, &mut [0]);
    }

    pub fn watch(&self, poll: &mut Poll) {
        poll.readable(&self.0);
    }

    /// A signal that has come, without waiting. For those that every system numbers alike, such as INT, TERM and HUP.
    pub fn take(&self) -> Option<Signal> {
        let mut number = [0];
        Poll::default().readable(&self.0).peek().has(&self.0).then_some(())?;
        io::Read::read_exact(&mut &self.0, &mut number).ok()?;
        Signal::from_number(number[0].into())
    }
}
