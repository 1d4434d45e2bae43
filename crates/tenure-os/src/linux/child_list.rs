//! Listing this process's children without a scan.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::atomic::{AtomicI32, Ordering};

use tenure_proto::{Pid, Signal};

use super::children::{Reaped, any, reap};

/// The kernel's list of this thread's children. It stays open, so reading it needs no free descriptor.
pub struct List(File);

static LAST_RESORT: AtomicI32 = AtomicI32::new(-1);

impl List {
    /// Fails on kernels that were built without the file.
    pub fn open() -> io::Result<Self> {
        File::open(format!("/proc/self/task/{}/children", super::me::pid())).map(Self)
    }

    pub fn read(&self) -> io::Result<Vec<Pid>> {
        let mut text = Vec::new();
        (&self.0).rewind()?;
        (&self.0).read_to_end(&mut text)?;
        Ok(super::facts::processes_in(&text))
    }

    /// Has an abort (no memory, or a bug) KILL every descendant first, for a process that nobody stands behind.
    pub fn kill_all_on_abort(&self) {
        use std::os::fd::IntoRawFd;
        let Ok(copy) = self.0.try_clone() else { return };
        LAST_RESORT.store(copy.into_raw_fd(), Ordering::Relaxed);
        // SAFETY: the handler allocates nothing. ABRT is blocked, so only `abort` itself can deliver it.
        unsafe { libc::signal(libc::SIGABRT, kill_all as extern "C" fn(i32) as libc::sighandler_t) };
    }
}

extern "C" fn kill_all(_: i32) {
    // SAFETY: the descriptor was leaked for this handler.
    let list = unsafe { std::os::fd::BorrowedFd::borrow_raw(LAST_RESORT.load(Ordering::Relaxed)) };
    let deadline = crate::now() + std::time::Duration::from_secs(5);
    let mut text = [0; 4096];
    while any() && crate::now() < deadline {
        let length = rustix::io::pread(list, &mut text, 0).unwrap_or(0);
        // A pid that the buffer cut short is no child of ours, or is one that must go too.
        for child in super::facts::numbers(&text[..length]).filter_map(super::Process::child) {
            let _ = child.send(Signal::KILL);
        }
        std::thread::yield_now();
        while matches!(reap(), Reaped::Child(..)) {}
    }
    super::me::exit(125);
}

/// Whether the kernel lists a process's children, so that finding them needs no scan.
pub fn lists_children() -> bool {
    List::open().is_ok()
}
