//! Signals as input. There is no `signalfd`, so a handler notes each signal and writes to a pipe.
//!
//! Signals are blocked except while they are being waited for. So no other call is interrupted, a terminal can be
//! changed from the background, and a signal to a leader that is waiting to `exec` stays pending.

use std::fs::File;
use std::io::{self, Read};
use std::mem::zeroed;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};

use rustix::process::{Resource, Rlimit, setrlimit};
use tenure_proto::{Pid, Signal};

use super::own::{SIGNALS, errno_location, number_of};
use super::{facts, kernel, stopped};
use crate::{Origin, Received, me};

/// The pipe's read end and write end.
static PIPE: [AtomicI32; 2] = [const { AtomicI32::new(-1) }; 2];
/// These two have a bit for each of the kernel's numbers.
static PENDING: AtomicU32 = AtomicU32::new(0);
static WERE_IGNORED: AtomicU32 = AtomicU32::new(0);
static SENDERS: [AtomicI32; 32] = [const { AtomicI32::new(0) }; 32];
/// The next CONT ended a stop, so it is the caller's and not a waker's.
static WAS_SUSPENDED: AtomicBool = AtomicBool::new(false);

extern "C" fn note(number: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel gave a whole `siginfo_t`.
    #[cfg(target_os = "linux")]
    if kernel::quirks::would_not_send(unsafe { &*info }) {
        return;
    }
    PENDING.fetch_or(1 << number, Relaxed);
    // SAFETY: the kernel gave a whole `siginfo_t`, write is async-signal-safe, and errno is this thread's.
    unsafe {
        SENDERS[number as usize].store(kernel::sender(&*info), Relaxed);
        let errno = *errno_location();
        libc::write(PIPE[1].load(Relaxed), [0_u8].as_ptr().cast(), 1);
        *errno_location() = errno;
    }
}

fn ours() -> libc::sighandler_t {
    note as *const () as libc::sighandler_t
}

/// Not those of faults: POSIX does not say what becomes of a process that has them blocked.
fn catchable() -> impl Iterator<Item = i32> {
    const LEFT: [Signal; 7] =
        [Signal::KILL, Signal::STOP, Signal::SEGV, Signal::BUS, Signal::ILL, Signal::FPE, Signal::TRAP];
    SIGNALS.into_iter().filter(|(signal, _)| !LEFT.contains(signal)).map(|(_, number)| number)
}

fn set_of(numbers: impl IntoIterator<Item = i32>) -> libc::sigset_t {
    // SAFETY: zeroes are the empty set, and the pointer is to it.
    unsafe {
        let mut set = zeroed();
        numbers.into_iter().for_each(|number| _ = libc::sigaddset(&mut set, number));
        set
    }
}

/// Gives the mask as it was.
fn mask(how: i32, set: libc::sigset_t) -> libc::sigset_t {
    let mut old = set_of([]);
    // SAFETY: both pointers are to live sets.
    unsafe { libc::sigprocmask(how, &set, &mut old) };
    old
}

fn dispose(number: i32, handler: libc::sighandler_t) {
    // SAFETY: a zeroed action is a valid one, and the handler is SIG_DFL, SIG_IGN or `note`.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        (action.sa_sigaction, action.sa_mask) = (handler, set_of(catchable()));
        action.sa_flags = if handler == ours() { libc::SA_SIGINFO } else { 0 };
        libc::sigaction(number, &action, null_mut());
    }
}

fn disposition(number: i32) -> libc::sighandler_t {
    // SAFETY: with no new action, this only fills in a plain C structure.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(number, null(), &mut action);
        action.sa_sigaction
    }
}

/// Whether this is the descriptor of [`Signals`].
pub(super) fn is_pipe(number: RawFd) -> bool {
    number == PIPE[0].load(Relaxed)
}

/// Has the next [`Signals::take`] give a SIGCHLD. It wakes nobody.
pub(super) fn add_sigchld() {
    PENDING.fetch_or(1 << libc::SIGCHLD, Relaxed);
}

/// Runs `wait` with the signals let in, if it waits on their pipe.
pub(super) fn admitting<T>(mut awaited: impl Iterator<Item = RawFd>, wait: impl FnOnce() -> T) -> T {
    if !awaited.any(is_pipe) {
        return wait();
    }
    let blocked = mask(libc::SIG_UNBLOCK, set_of(catchable()));
    let result = wait();
    mask(libc::SIG_SETMASK, blocked);
    result
}

/// Gives a new child a pipe of its own under the same numbers, and none of its parent's signals.
pub fn after_fork() {
    PENDING.store(0, Relaxed);
    stopped::forget();
    let numbers = PIPE.each_ref().map(|number| number.load(Relaxed));
    let Some(Ok((read, write))) = (numbers[0] >= 0).then(crate::fd::pipe) else { return };
    for (end, number) in [read, write].iter().zip(numbers) {
        // SAFETY: the number is that of the same end of the old pipe, whose owner goes on with the new one.
        unsafe {
            libc::dup2(end.as_raw_fd(), number);
            libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC);
        }
    }
}

/// The kernel does not say that a signal is a terminal's. It is taken for one if the terminal could have sent it, and
/// the sender is outside the session, as whoever holds the terminal's other side is.
fn is_from_terminal(signal: Signal, sender: Pid) -> bool {
    let needs_foreground = match signal {
        Signal::INT | Signal::QUIT | Signal::TSTP | Signal::WINCH => true,
        Signal::TTIN | Signal::TTOU => false,
        _ => return false,
    };
    let foreground = File::open("/dev/tty").ok().and_then(|terminal| crate::terminal::foreground(&terminal));
    foreground.is_some_and(|group| (group == me::group()) == needs_foreground)
        && (!needs_foreground || sender == 0 || facts::session(sender).is_some_and(|session| session != me::session()))
}

/// What the caller had set up, which the command must get.
#[derive(Debug, Clone, Copy)]
pub struct SignalState {
    blocked: libc::sigset_t,
    ignored: u32,
}

impl SignalState {
    /// Nothing blocked and nothing ignored, whatever the caller had.
    pub fn defaults() -> Self {
        // SAFETY: all zeros is the empty set.
        Self { blocked: unsafe { std::mem::zeroed() }, ignored: 0 }
    }

    pub fn restore(self) {
        for number in catchable().filter(|&number| disposition(number) == ours()) {
            dispose(number, if self.ignored & 1 << number == 0 { libc::SIG_DFL } else { libc::SIG_IGN });
        }
        PIPE.iter().for_each(|number| number.store(-1, Relaxed));
        mask(libc::SIG_SETMASK, self.blocked);
    }
}

/// Every signal sent to this process. After a fork, each side reads its own. The process must have only one thread.
pub struct Signals {
    pipe: (File, File),
    entry: SignalState,
}

impl Signals {
    pub fn capture() -> io::Result<Self> {
        let pipe = crate::fd::pipe()?;
        let blocked = mask(libc::SIG_BLOCK, set_of(catchable()));
        let ignored = SIGNALS.iter().filter(|(signal, _)| Self::ignored(*signal)).map(|(_, number)| 1 << number).sum();
        WERE_IGNORED.store(ignored, Relaxed);
        PIPE.iter().zip([&pipe.0, &pipe.1]).for_each(|(number, end)| number.store(end.as_raw_fd(), Relaxed));
        catchable().for_each(|number| dispose(number, ours()));
        Ok(Self { pipe, entry: SignalState { blocked, ignored } })
    }

    pub fn entry_state(&self) -> SignalState {
        self.entry
    }

    /// Whether the caller had this signal ignored. It is still received.
    pub fn ignored(signal: Signal) -> bool {
        let number = number_of(signal);
        let now = disposition(number);
        now == libc::SIG_IGN || (now == ours() && WERE_IGNORED.load(Relaxed) & 1 << number != 0)
    }

    /// The pending signals.
    pub fn take(&self) -> Vec<Received> {
        admitting([self.pipe.0.as_raw_fd()].into_iter(), || {});
        let _ = (&self.pipe.0).read(&mut [0; 4096]);
        let pending = PENDING.swap(0, Relaxed);
        let decode = |(signal, number): (Signal, i32)| {
            let sender = SENDERS[number as usize].load(Relaxed) as Pid;
            let origin = match signal {
                Signal::CONT if WAS_SUSPENDED.swap(false, Relaxed) => Origin::Process(sender),
                // The sender of a signal that had to wait is not known, so these are known by their kind.
                Signal::CHLD | Signal::CONT | Signal::PIPE | Signal::XFSZ => Origin::Internal,
                _ if is_from_terminal(signal, sender) => Origin::Terminal,
                _ => Origin::Process(sender),
            };
            Received { signal, origin }
        };
        SIGNALS.into_iter().filter(|(_, number)| pending & 1 << number != 0).map(decode).collect()
    }

    /// Sends a signal to this process.
    pub fn raise(signal: Signal) {
        // SAFETY: the target is this process.
        unsafe { libc::kill(libc::getpid(), number_of(signal)) };
    }

    /// Stops this process with `signal` until it is continued, unless `cancelled` says otherwise.
    ///
    /// The signal is made pending before `cancelled` looks. A CONT discards a pending stop, so one that is sent at any
    /// time after the news that `cancelled` looks for cannot be missed.
    pub fn suspend(&self, signal: Signal, cancelled: impl FnOnce() -> bool) {
        let number = number_of(signal);
        Self::raise(signal);
        if cancelled() {
            return Self::raise(Signal::CONT);
        }
        dispose(number, libc::SIG_DFL);
        let blocked = mask(libc::SIG_UNBLOCK, set_of([number]));
        mask(libc::SIG_SETMASK, blocked);
        dispose(number, ours());
        WAS_SUSPENDED.store(true, Relaxed);
    }

    /// Ends this process by `signal`, without a core file.
    pub fn die_of(signal: Signal) {
        let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        dispose(number_of(signal), libc::SIG_DFL);
        Self::raise(signal);
        mask(libc::SIG_UNBLOCK, set_of([number_of(signal)]));
    }

    /// For a process that starts no job itself, and would rather have `EPIPE`.
    pub fn ignore_sigpipe() {
        dispose(libc::SIGPIPE, libc::SIG_IGN);
    }

    /// Undoes what Rust's runtime does to SIGPIPE, for a program that has one.
    pub fn restore_sigpipe() {
        dispose(libc::SIGPIPE, libc::SIG_DFL);
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        if PIPE[0].load(Relaxed) == self.pipe.0.as_raw_fd() {
            PIPE.iter().for_each(|number| number.store(-1, Relaxed));
        }
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.0.as_fd()
    }
}
