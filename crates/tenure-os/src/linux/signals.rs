//! Signals as input: all are blocked and read from a descriptor, so no handler runs and no disposition changes.

use std::fs::File;
use std::io::{self, Read};
use std::mem::{size_of, zeroed};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use syscalls::{Sysno, syscall};
use tenure_proto::Signal;

use super::check;
use crate::{Origin, Received};

fn bit(signal: Signal) -> u64 {
    1 << (signal.number() - 1)
}

/// The raw call, because the C library would drop the two signals that it reserves from a caller's mask.
fn mask(how: i32, set: u64) -> u64 {
    let mut old = 0_u64;
    // SAFETY: both pointers are to live sets of the size that is given.
    let _ = unsafe { syscall!(Sysno::rt_sigprocmask, how, &raw const set, &raw mut old, size_of::<u64>()) };
    old
}

fn dispose(signal: Signal, disposition: libc::sighandler_t) {
    // SAFETY: the disposition is SIG_DFL or SIG_IGN.
    unsafe { libc::signal(signal.number(), disposition) };
}

/// What the caller had set up, which the command must get.
#[derive(Debug, Clone, Copy)]
pub struct SignalState {
    blocked: u64,
    ignores_children: bool,
    resets_all: bool,
}

impl SignalState {
    /// Nothing blocked and nothing ignored, whatever the caller had.
    pub fn defaults() -> Self {
        Self { blocked: 0, ignores_children: false, resets_all: true }
    }

    /// Touches no memory but its stack, so the leader may call it before `exec`.
    pub fn restore(self) {
        if self.resets_all {
            // All zeros is the default action, in every architecture's layout.
            let action = [0_u64; 4];
            for number in 1..=64_usize {
                // SAFETY: the action is live and large enough. The kernel refuses it for KILL and STOP.
                let _ = unsafe { syscall!(Sysno::rt_sigaction, number, action.as_ptr(), 0, size_of::<u64>()) };
            }
        }
        if self.ignores_children {
            dispose(Signal::CHLD, libc::SIG_IGN);
        }
        mask(libc::SIG_SETMASK, self.blocked);
    }
}

/// How many forks lie between this process and the one that was executed.
static FORK_DEPTH: AtomicU32 = AtomicU32::new(0);

pub fn after_fork() {
    FORK_DEPTH.fetch_add(1, Ordering::Relaxed);
}

fn open_signalfd() -> io::Result<File> {
    let (all, flags) = (u64::MAX, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK);
    // SAFETY: the set is live and of the size that is given; the new descriptor has no other owner.
    unsafe {
        let fd = check(libc::syscall(libc::SYS_signalfd4, -1, &raw const all, size_of::<u64>(), flags))?;
        Ok(File::from_raw_fd(fd as i32))
    }
}

/// Every signal sent to this process. After a fork, each side reads its own.
pub struct Signals {
    fd: File,
    /// What [`FORK_DEPTH`] was in the process that opened it.
    opened_at: AtomicU32,
    entry: SignalState,
}

impl Signals {
    pub fn capture() -> io::Result<Self> {
        let fd = open_signalfd()?;
        let entry = SignalState {
            blocked: mask(libc::SIG_SETMASK, u64::MAX),
            ignores_children: Self::ignored(Signal::CHLD),
            resets_all: false,
        };
        if entry.ignores_children {
            // The kernel would reap children unseen, and their pids could be reused under us.
            dispose(Signal::CHLD, libc::SIG_DFL);
        }
        Ok(Self { fd, opened_at: FORK_DEPTH.load(Ordering::Relaxed).into(), entry })
    }

    /// Under gVisor a `signalfd` gives the signals of the process that opened it, so a forked one opens its own, under
    /// the same number. If it cannot, it tries again next time.
    fn own_fd(&self) -> &File {
        let forks = FORK_DEPTH.load(Ordering::Relaxed);
        // SAFETY: both descriptors are ours, and both stay open.
        let replace = |new: File| check(unsafe { libc::dup3(new.as_raw_fd(), self.fd.as_raw_fd(), libc::O_CLOEXEC) });
        if self.opened_at.load(Ordering::Relaxed) != forks && open_signalfd().and_then(replace).is_ok() {
            self.opened_at.store(forks, Ordering::Relaxed);
        }
        &self.fd
    }

    /// Stops reading this signal. A forked child reads it again.
    pub(super) fn leave_pending(&self, signal: Signal) -> io::Result<()> {
        let others = !bit(signal);
        // SAFETY: the set is live and of the size that is given, and the descriptor is a `signalfd`.
        check(unsafe {
            libc::syscall(libc::SYS_signalfd4, self.own_fd().as_raw_fd(), &raw const others, size_of::<u64>(), 0)
        })
        .map(drop)
    }

    pub fn entry_state(&self) -> SignalState {
        self.entry
    }

    /// Whether the caller had this signal ignored. It is still queued, because it is blocked.
    pub fn ignored(signal: Signal) -> bool {
        // SAFETY: with no new action, this only fills in a plain C structure.
        unsafe {
            let mut action: libc::sigaction = zeroed();
            libc::sigaction(signal.number(), null_mut(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
        }
    }

    /// A batch of pending signals. The descriptor stays readable if there are more.
    pub fn take(&self) -> Vec<Received> {
        const SIZE: usize = size_of::<libc::signalfd_siginfo>();
        let mut bytes = [0; 8 * SIZE];
        let length = self.own_fd().read(&mut bytes).unwrap_or(0);
        let decode = |bytes: &[u8]| {
            // SAFETY: the chunk is exactly one of these, and any bytes are a valid one.
            let info: libc::signalfd_siginfo = unsafe { std::ptr::read_unaligned(bytes.as_ptr().cast()) };
            let signal = Signal::from_number(info.ssi_signo as i32)?;
            let origin = match (info.ssi_code, signal) {
                (libc::SI_KERNEL, Signal::ALRM | Signal::VTALRM | Signal::PROF | Signal::XCPU) => Origin::Timer,
                (libc::SI_KERNEL, _) => Origin::Terminal,
                (1.., _) | (_, Signal::CHLD) => Origin::Internal,
                (libc::SI_QUEUE, Signal::TERM) => Origin::Deadline(Duration::from_millis(info.ssi_int.max(0) as u64)),
                _ if info.ssi_pid == super::me::pid() => Origin::Internal,
                _ => Origin::Process(info.ssi_pid),
            };
            Some(Received { signal, origin })
        };
        bytes[..length].chunks_exact(SIZE).filter_map(decode).collect()
    }

    /// Sends a signal to this process.
    pub fn raise(signal: Signal) {
        // SAFETY: the target is this process.
        unsafe { libc::kill(libc::getpid(), signal.number()) };
    }

    /// Stops this process with `signal` until it is continued, unless `cancelled` says otherwise.
    ///
    /// The signal is made pending before `cancelled` looks. A CONT discards a pending stop, so one that is sent at any
    /// time after the news that `cancelled` looks for cannot be missed.
    pub fn suspend(&self, signal: Signal, cancelled: impl FnOnce() -> bool) {
        Self::raise(signal);
        if cancelled() {
            Self::raise(Signal::CONT);
            return;
        }
        let ignored = Self::ignored(signal);
        dispose(signal, libc::SIG_DFL);
        mask(libc::SIG_UNBLOCK, bit(signal));
        mask(libc::SIG_BLOCK, bit(signal));
        if ignored {
            dispose(signal, libc::SIG_IGN);
        }
    }

    /// Ends this process by `signal`, without a core file. Returns only in PID 1.
    pub fn die_of(signal: Signal) {
        // Linux would drop the signal, and gVisor would let a KILL through.
        if super::me::pid() == 1 {
            return;
        }
        let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
        dispose(signal, libc::SIG_DFL);
        Self::raise(signal);
        mask(libc::SIG_UNBLOCK, bit(signal));
    }

    /// For a process that starts no job itself, and would rather have `EPIPE`.
    pub fn ignore_sigpipe() {
        dispose(Signal::PIPE, libc::SIG_IGN);
    }

    /// Undoes what Rust's runtime does to SIGPIPE, for a program that has one.
    pub fn restore_sigpipe() {
        dispose(Signal::PIPE, libc::SIG_DFL);
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.own_fd().as_fd()
    }
}
